from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import exclude, kernel_log, learn
from app.catalogue.entry import Wording, cite, entry
from app.catalogue.frameworks import uses
from app.catalogue.phrases import who
from app.wording import listed


@entry("node-failure", "The scheduler lost a node", "scheduler", "replace-node", words_notes=True)
def node_failure(cause: Cause, analysis: Analysis) -> Wording:
    """The scheduler reports a lost node. The node in Slurm's CANCELLED line is the step's first, not the lost one."""
    hosts, lost = list(cause.node.hosts), cause.node.processes
    unnamed = "These logs do not say which node. The one in the CANCELLED line is only the first of the step."
    return Wording(
        summary=f"The scheduler lost {listed(hosts) or 'a node'}",
        detail=f"It ran {who(lost)}." if lost else "" if hosts else unnamed,
        evidence=[cite(cause.node.facts)],
        advice=[
            exclude(analysis, hosts),
            learn("Ask the scheduler what happened to it.", "sinfo -R" if uses(analysis.run, "Slurm") else None),
            kernel_log(hosts, "xid|panic|mce|oom"),
        ],
        action=None if hosts else "retry",
        why_not_cause="The job had already failed.",
    )
