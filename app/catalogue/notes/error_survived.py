from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import learn
from app.catalogue.entry import Wording, cite, entry
from app.wording import code
from parsers.facts import Error

_SEQUELS = {
    "training": "The job made progress afterwards.",
    "start-up": "The ranks went on with their start-up afterwards.",
    "finish": "The job finished all the same.",
}


@entry("error-survived", "An error that the job outlived", "notes", "none")
def error_survived(cause: Cause, analysis: Analysis) -> Wording:
    """An exception was printed, and the job went on. It was caught, so it is no cause, however alarming it looks."""
    first = cause.node.facts[0]
    name = code(first.type) if isinstance(first, Error) and first.type else "an error"
    return Wording(
        summary=f"The job {'outlived' if cause.reason in _SEQUELS else 'printed'} {name}",
        evidence=[cite(cause.node.facts)],
        advice=[learn("If a rank handles an error by skipping a step, make sure that all ranks skip it together.")],
        why_not_cause=_SEQUELS.get(cause.reason, "Nothing shows that it ended a rank."),
    )
