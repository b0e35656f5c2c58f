from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, learn, uses_slurm
from app.catalogue.endings import ended_from_outside
from app.catalogue.entry import Wording, entry
from parsers.facts import Stop

_SENDERS = {1: "The job was hung up on: its terminal closed", 2: "The job was interrupted with Ctrl-C"}


@entry("job-cancelled", "The job was stopped from outside", "scheduler", "retry")
def job_cancelled(cause: Cause, analysis: Analysis) -> Wording:
    """The job was preempted, evicted, cancelled, interrupted or hung up on. No rank is to blame.

    Schedulers also cancel the other nodes when one fails, and people cancel a job that hangs; then it is a consequence.
    """
    stops = cause.node.facts
    number = next((stop.signal for stop in stops if isinstance(stop, Stop) and stop.signal), 15)
    preempted = any(stop.details.get("reason", "").startswith("PREEMPT") for stop in stops)
    advice = [fix("Run it again from its last checkpoint, and save often enough that little is lost.")]
    if number == 1:
        advice.insert(0, fix("Start it under tmux or as a batch job. `nohup` does not shield torchrun from SIGHUP."))
    elif not preempted and number != 2:
        command = "sacct -j JOBID -o JobID,State%30,Reason" if uses_slurm(analysis) else None
        advice.append(learn("If nobody cancelled it, ask the scheduler why.", command))
    summary = "The job was preempted" if preempted else _SENDERS.get(number, "The job was stopped from outside")
    return ended_from_outside(cause, analysis, summary, advice)
