from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, kernel_log, learn
from app.catalogue.entry import Wording, entry
from app.catalogue.failures import IN_A_PHASE, own_failure
from app.catalogue.frameworks import uses
from app.catalogue.phrases import hosts_of, one_or_many


@entry("rank-killed", "A rank was killed", "rank died", "collect-evidence", signs=IN_A_PHASE)
def rank_killed(cause: Cause, analysis: Analysis) -> Wording:
    """A rank got SIGKILL, and the logs do not say from whom. Most often it is the kernel, for lack of host memory.

    A SIGKILL that the launcher or the scheduler sent while ending the job does not count.
    """
    killed = cause.node.workers
    advice = [
        kernel_log(hosts_of(killed), "killed process|out of memory"),
        *(
            [learn("Ask Slurm how much memory it used.", "sacct -j JOBID -o JobID,State,ExitCode,MaxRSS,ReqMem")]
            if uses(analysis.run, "Slurm")
            else []
        ),
        fix(
            "If it was memory, give the job more RAM, or use fewer loader workers and less CPU offload. "
            "It is not GPU memory."
        ),
    ]
    detail = "The logs do not say who sent it. The usual sender is the kernel, when host memory runs out." * (
        cause.role == "cause"
    )
    return own_failure(cause, analysis, f"{one_or_many(killed, 'was', 'were')} killed by SIGKILL", advice, detail)
