from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import catch_the_stacks, fix, learn, uses_slurm, workaround
from app.catalogue.endings import ended_from_outside
from app.catalogue.entry import Wording, entry


@entry("time-limit", "The job reached its time limit", "scheduler", "fix-config")
def time_limit(cause: Cause, analysis: Analysis) -> Wording:
    """The scheduler ended a job that was still making progress.

    A limit that ends a job which had long been hung, or had already failed, is only a consequence.
    """
    advice = [fix("Ask for more time, or save checkpoints and resume in a new job.")]
    if uses_slurm(analysis):
        advice.append(
            workaround("Have Slurm warn the job in time to save and requeue.", "#SBATCH --signal=USR1@300 --requeue")
        )
    if cause.role == "cause" and not analysis.run.ending.worked_to_the_end:
        check = "First rule out a hang, which more time would not cure. This tells the two apart:"
        advice.insert(0, learn(check, catch_the_stacks().command))
    return ended_from_outside(cause, analysis, "The job reached its time limit", advice)
