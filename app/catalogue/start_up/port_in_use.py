from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix
from app.catalogue.entry import Wording, cite, entry
from app.catalogue.failures import detail_of
from app.catalogue.frameworks import uses


@entry("port-in-use", "The store's port was taken", "start-up", "fix-config")
def port_in_use(cause: Cause, analysis: Analysis) -> Wording:
    """The store could not bind its port: an earlier run still holds it, or two launchers run on one node."""
    port = detail_of(cause, "port")
    job_id = "SLURM_JOB_ID" if uses(analysis.run, "Slurm") else "JOB_ID"
    return Wording(
        summary=f"{f'Port {port}' if port else 'The port of the store'} was already in use",
        detail="Another job or an earlier run holds it, or two launchers were started on one node.",
        evidence=[cite(cause.node.facts)],
        advice=[
            fix(
                "See what holds the port, and end it if it is left from an earlier run.",
                f"ss -ltnp 'sport = :{port or 29500}'",
            ),
            fix(
                "Give each job its own port, and the same one on all of its nodes: derive it from the job's id.",
                f"torchrun --master-port $((20000 + {job_id} % 10000)) …",
            ),
            fix("On a single node, let torchrun find a free port.", "torchrun --standalone …"),
            fix("Start one launcher on each node: under Slurm, `--ntasks-per-node=1` with torchrun."),
        ],
    )
