"""The words that a rank's own failures share: who, with what message, and what became of the rest."""

from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.entry import Wording, cite
from app.catalogue.phrases import aftermath, everyone_or_who, sentences
from app.catalogue.signs import Sign
from app.report import Advice
from parsers.facts import Error
from parsers.frames import user_frame

IN_A_PHASE = [
    Sign(shows="", during=["starting", "training"], why=""),  # That much is no reason.
    Sign(shows="", when=lambda clues: clues.phase, why="It happened while {doing}{after}"),
]


def errors_of(cause: Cause) -> list[Error]:
    return [fact for fact in cause.node.facts if isinstance(fact, Error)]


def detail_of(cause: Cause, name: str) -> str:
    return next((fact.details[name] for fact in cause.node.facts if fact.details.get(name)), "")


def own_failure(cause: Cause, analysis: Analysis, did: str, advice: list[Advice], detail: str = "") -> Wording:
    """`did` ends the sentence that begins with who."""
    failed, workers = cause.node.processes, cause.node.workers
    frame = next((user_frame(error.frames) for error in errors_of(cause)[:1] if error.by == "worker"), None)
    guessed = any(worker.is_guessed for worker in workers)
    return Wording(
        summary=f"{everyone_or_who(analysis, workers or [p for p in failed if errors_of(cause)])} {did}",
        detail=sentences(
            detail,
            frame and f"It surfaced in `{frame}`.",
            "The message names no rank, so that is inferred from what the other ranks say." if guessed else "",
            aftermath(analysis, failed) if workers and cause.role == "cause" else "",
        ),
        evidence=[cite(cause.node.facts)],
        advice=advice,
    )
