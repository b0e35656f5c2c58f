from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, learn
from app.catalogue.entry import Wording, cite, entry
from app.catalogue.failures import IN_A_PHASE, own_failure
from app.catalogue.frameworks import uses
from app.catalogue.phrases import who
from app.wording import sentence


@entry("host-oom", "The host ran out of memory", "rank died", "fix-config", signs=IN_A_PHASE)
def host_oom(cause: Cause, analysis: Analysis) -> Wording:
    """The host's memory ran out, not the GPU's: the kernel or the scheduler killed a process, or an allocation failed.

    Slurm says so only when the step ends, after all the consequences. A kernel log counts when its pid is one of the
    job's, or its time falls within the job.
    """
    advice = [
        fix("Give the job more RAM.", "#SBATCH --mem=0" if uses(analysis.run, "Slurm") else None),
        fix(
            "Or use less: fewer loader workers, less prefetching and CPU offload, "
            "and no full copy of the dataset or checkpoint in every rank."
        ),
        learn(
            "This is host memory, so a smaller share of GPU memory will not help. "
            "If it grew over hours, look for a list that keeps tensors."
        ),
    ]
    if cause.node.kind != "outside":
        return own_failure(cause, analysis, "ran out of host memory", advice)
    killed = cause.node.workers
    wording = own_failure(cause, analysis, "was killed for lack of host memory", advice)
    if len(killed) != 1 or not killed[0].exit or not killed[0].exit.signal:
        wording.summary = f"The host ran out of memory{f', which ended {who(killed)}' if killed else ''}"
    exits = (worker.exit for worker in killed[:1] if worker.exit and worker.exit.line is not cause.node.line)
    wording.evidence += [cite(exit, f"{sentence(killed[0].name)} ended") for exit in exits]
    return wording
