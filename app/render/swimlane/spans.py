"""What a lane was doing between its moments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from app.report import Attempt, Lane, Moment

# `alive` is all that can be said of a process that shows neither progress nor a wait.
SpanKind = Literal["startup", "running", "phase", "slow", "alive", "waiting", "silent", "unknown"]

_TROUBLE = ("wait", "absence", "error", "timeout", "finish", "exit")
_PHASE_WORDS = {"restoring": "loading a checkpoint", "preparing": "preparing data", "loading": "loading data"}


@dataclass(slots=True)
class Span:
    """`start` and `end` index the lane's moments. None is the edge of the picture."""

    kind: SpanKind
    start: int | None
    end: int | None
    label: str
    inferred: bool


def with_the_job(lane: Lane, attempt: Attempt) -> Lane:
    """Ranks train together, so one that got as far as the trouble trained too, although only another one printed."""
    kinds = {moment.kind for moment in lane.moments}
    trouble = next((moment for moment in lane.moments if moment.kind in _TROUBLE), None)
    trouble = trouble or (attempt.course[-1] if attempt.course and lane.state == "running" else None)
    shared = [moment for moment in attempt.course if moment.kind in ("first-line", "first-progress", "last-progress")]
    if "first-progress" in kinds or not trouble or lane.role in ("launcher", "shared") or not shared:
        return lane

    def place(moment: Moment) -> float:
        return (moment.time or 0) if attempt.timed else moment.order

    borrowed = [
        Moment(moment.kind, min(moment.order, trouble.order), moment.time, inferred=True, between=moment.between)
        for moment in shared
        if place(moment) <= place(trouble)
    ]
    if len(borrowed) == 2:  # It failed while the others went on.
        borrowed.append(Moment("last-progress", trouble.order, trouble.time, inferred=True, between=trouble.between))
    own = [moment for moment in lane.moments if moment.kind != "first-line" or not borrowed]
    return replace(lane, moments=sorted([*borrowed, *own], key=place))


def spans_of(lane: Lane) -> list[Span]:
    moments = lane.moments
    if not moments:
        kinds: dict[str, SpanKind] = {"waiting": "waiting", "absent": "silent"}
        return [Span(kinds.get(lane.state, "unknown"), None, None, lane.doing or lane.state.replace("-", " "), True)]
    spans = []
    for (kind, label), alike in groupby(enumerate(_doings(lane)), lambda pair: pair[1]):
        start, *others = (index for index, _ in alike)
        end = max([start, *others]) + 1
        if kind == "running" and (others or end < len(moments)):
            is_inferred = any(moment.inferred for moment in moments if moment.kind.endswith("-progress"))
            spans.append(Span(kind, start, min(end, len(moments) - 1), label, is_inferred))
        elif kind and end < len(moments):
            spans.append(Span(kind, start, end, label, moments[start].inferred or moments[end].inferred))
        elif kind in ("waiting", "silent") and not (lane.role == "shared" and others):
            # Nothing shows that a wait or a silence with no end lasted as long as the logs do.
            spans.append(Span(kind, start, None, label, inferred=True))
        elif kind and others:
            spans.append(Span(kind, start, end - 1, label, moments[start].inferred or moments[-1].inferred))
    return spans


def _doings(lane: Lane) -> list[tuple[SpanKind | None, str]]:
    """After each moment. A wait or a silence hides a phase, and a phase hides the rounds around it."""
    moments, doings = lane.moments, list[tuple[SpanKind | None, str]]()
    base: tuple[SpanKind | None, str] = (None, "")
    over = base
    for index, moment in enumerate(moments):
        is_stuck = over[0] in ("waiting", "silent")
        match moment.kind:
            case "exit":
                return doings + [(None, "")] * (len(moments) - index)
            case "first-line" if base[0] is None:
                base = ("startup", "start-up") if _is_starting(lane, moments[index + 1 :]) else ("alive", "")
            case "first-progress":
                base, over = ("running", "training"), over if is_stuck else (None, "")
            case "slow" if base[0] == "running" and lane.role != "shared":
                base = "slow", moment.label
            case "last-progress":
                base = "alive", ""
            case "phase" if not is_stuck:
                over = ("phase", _PHASE_WORDS.get(moment.label, moment.label)) if moment.label else (None, "")
            case "wait":
                over = "waiting", moment.label
            case "absence":
                over = "silent", moment.label
            case "error" | "timeout" | "finish" if over[0] != "silent" and not (moment.kind == "finish" and is_stuck):
                base, over = base if base[0] in ("running", "slow") and not is_stuck else ("alive", ""), (None, "")
        doings.append(over if over[0] else base)
    return doings


def _is_starting(lane: Lane, later: Sequence[Moment]) -> bool:
    news = next((moment.kind for moment in later if moment.kind in ("first-progress", *_TROUBLE)), None)
    return lane.state == "starting" or news == "first-progress"
