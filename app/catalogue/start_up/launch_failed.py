from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, learn
from app.catalogue.entry import Wording, cite, entry
from app.wording import code, shortened


@entry("launch-failed", "The job could not be launched", "start-up", "fix-config")
def launch_failed(cause: Cause, analysis: Analysis) -> Wording:
    """The program never ran: a missing script or command, bad arguments, or a launcher that could start no tasks."""
    quote = cause.node.facts[0].quote
    return Wording(
        summary=f"The job could not be launched: {code(shortened(quote))}",
        detail="No training code ran, so nothing about NCCL or the GPUs is at fault.",
        evidence=[cite(cause.node.facts)],
        advice=[
            fix("Check the command, its arguments and the working directory, as the job sees them on every node."),
            learn("Try the same command as one process in the job's own environment."),
        ],
    )
