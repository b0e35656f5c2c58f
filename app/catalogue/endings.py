"""The words that the endings from outside share: such an ending is a cause only if nothing was wrong before."""

from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.entry import Wording, cite
from app.report import Advice
from app.wording import duration
from parsers.lines import Line


def ended_from_outside(cause: Cause, analysis: Analysis, summary: str, advice: list[Advice]) -> Wording:
    ending, halt = analysis.run.ending, analysis.run.work.halt
    wording = Wording(summary, [cite(cause.node.facts[0])], advice=advice, why_not_cause="The job had already failed.")
    if cause.role != "cause":
        if ending.quiet:
            wording.why_not_cause = f"The job had made no progress for {duration(ending.quiet)} by then."
    elif halt:
        wording.detail = _how_it_stood(analysis, halt)
        wording.evidence.append(cite(halt, "Its last progress"))
    else:
        wording.detail = "The logs show no training, so they cannot tell whether it was working or hung."
    return wording


def _how_it_stood(analysis: Analysis, halt: Line) -> str:
    ending = analysis.run.ending
    if ending.worked_to_the_end:
        return "It was still making progress."
    if halt.time is None or ending.stopped_at is None:
        return "Nothing shows that it had stalled, but its progress or its end has no time."
    pause = duration(max(ending.stopped_at - halt.time, 0))
    return f"Its last progress was {pause} earlier, which does not prove a stall."
