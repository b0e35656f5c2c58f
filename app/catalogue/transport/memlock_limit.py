from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, learn
from app.catalogue.entry import Wording, cite, entry
from app.catalogue.phrases import on_hosts


@entry("memlock-limit", "Memory could not be pinned", "transport", "fix-config")
def memlock_limit(cause: Cause, analysis: Analysis) -> Wording:
    """NCCL could not register memory with the network adapter. "Cannot allocate memory" here means a limit."""
    return Wording(
        summary=f"NCCL could not pin memory for the network{on_hosts(cause.node.processes)}",
        detail="The limit on locked memory is probably too low. The host itself need not be short of memory.",
        evidence=[cite(cause.node.facts)],
        advice=[
            fix(
                "Lift the limit where the job starts: "
                "under Docker `--ulimit memlock=-1`, under Slurm `--propagate=NONE`.",
                "ulimit -l unlimited",
            ),
            learn(
                "Check it inside a launched process. Editing limits.conf alone often does not reach it.",
                "grep locked /proc/self/limits",
            ),
        ],
    )
