from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, learn
from app.catalogue.endings import ended_from_outside
from app.catalogue.entry import Wording, entry
from app.catalogue.frameworks import uses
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
    again = "Run it again, and have it keep a checkpoint as it goes." if analysis.run.work.rounds else "Run it again."
    advice = [fix("Resume it from its last checkpoint." if analysis.run.checkpoints.can_resume else again)]
    if number == 1:
        advice.insert(0, fix("Start it under tmux or as a batch job. `nohup` does not shield torchrun from SIGHUP."))
    elif not preempted and number != 2:
        command = "sacct -j JOBID -o JobID,State%30,Reason" if uses(analysis.run, "Slurm") else None
        advice.append(learn("If nobody cancelled it, ask the scheduler why.", command))
    stopped = "The job was stopped from outside" if cause.role == "cause" else "The rest of the job was then ended"
    summary = "The job was preempted" if preempted else _SENDERS.get(number, stopped)
    return ended_from_outside(cause, analysis, summary, advice)
