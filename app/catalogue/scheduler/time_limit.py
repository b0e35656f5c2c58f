from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import catch_the_stacks, fix, workaround
from app.catalogue.endings import ended_from_outside
from app.catalogue.entry import Wording, entry
from app.catalogue.frameworks import uses
from app.catalogue.notes import pacing
from app.job.run import Run
from app.report import Advice

_IS_IT_HUNG = "If that reports a stall, more time would not have helped; if not, the job only needs longer."


@entry("time-limit", "The job reached its time limit", "scheduler", "fix-config")
def time_limit(cause: Cause, analysis: Analysis) -> Wording:
    """The scheduler ended a job that was still making progress.

    A limit that ends a job which had long been hung, or had already failed, is only a consequence.
    """
    run = analysis.run
    wording = ended_from_outside(cause, analysis, "The job reached its time limit", _advice(run))
    slow = pacing.lag_wording(run) if run.lags else run.slowdown and pacing.slowdown_wording(run.slowdown, False)
    if slow and cause.role == "cause":
        wording.why, wording.phase = slow.summary, "training"
        wording.evidence, wording.advice = slow.evidence + wording.evidence, slow.advice + wording.advice
    return wording


def _advice(run: Run) -> list[Advice]:
    if run.checkpoints.can_resume:
        advice = [fix("Resume from the last checkpoint in a new job.")]
    else:
        advice = [fix("Ask for more time, or save a checkpoint well before the limit and resume from that.")]
    if uses(run, "Slurm"):
        # torchrun dies of a SIGUSR1 without passing it on, so only the batch shell may get it.
        warn = (
            "To save just before the limit, have Slurm signal only the batch script, and have the loop save and stop "
            "once that file exists. Start `srun` with `&`, then `wait`, so that the trap can run."
        )
        advice.append(workaround(warn, "#SBATCH --signal=B:USR1@300\ntrap 'touch save-now; wait' USR1"))
    return advice if run.ending.worked_to_the_end else [catch_the_stacks(_IS_IT_HUNG), *advice]
