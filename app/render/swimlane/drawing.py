"""One row's bars and marks, with their captions and their places on each axis."""

import re
from collections.abc import Mapping
from typing import Any

from app.render.quoting import printable
from app.render.swimlane.axes import Axis, TimeAxis
from app.render.swimlane.spans import Span, spans_of
from app.report import Lane, Moment
from app.wording import duration, shortened

Json = dict[str, Any]
LONGEST_TEXT = 400
_MARKED = ("checkpoint", "warning", "error", "finish", "exit")
_SHORTER_ENDS = {"stopped by its launcher": "stopped", "ended by ranklane": "ended"}


class Drawing:
    """A caption is a list of wordings, the fullest first: the browser takes the first that fits."""

    def __init__(self) -> None:
        self._moments: list[Json] = []
        self._bars: list[Json] = []
        self._marks: list[Json] = []

    def add(self, lane: Lane, axes: Mapping[str, Axis], is_the_job: bool = False, tint: int = 0) -> "Drawing":
        first, spans = len(self._moments), spans_of(lane)
        places = {name: axis.places(lane.moments) for name, axis in axes.items()}
        places = {name: [round(x, 6) for x in xs] for name, xs in places.items() if xs or not lane.moments}
        telling = _telling(lane, spans)
        for span in spans:
            ends = {
                name: [0 if span.start is None else xs[span.start], 1 if span.end is None else xs[span.end]]
                for name, xs in places.items()
            }
            source = _source(lane, span)
            self._bars.append(
                {
                    "kind": "stalled" if is_the_job and span.kind == "silent" else span.kind,
                    "tint": tint if span.kind == "waiting" else 0,
                    "inferred": span.inferred,
                    "words": _cleaned(_bar_words(lane, span, span is telling, is_the_job)),
                    "telling": span is telling,
                    "moment": None if source is None else first + source,
                    "places": ends,
                }
            )
        checkpoints = [moment for moment in lane.moments if moment.kind == "checkpoint"]
        for index, moment in enumerate(lane.moments):
            # An outsider's warning is only evidence, and the job's is on its chart.
            is_aside = moment.kind == "warning" and lane.role in ("launcher", "shared")
            if moment is telling or (moment.kind in _MARKED and not is_aside):
                is_mute = moment.kind == "checkpoint" and moment is not checkpoints[-1]
                self._marks.append(
                    {
                        "kind": "restart" if is_the_job and moment.kind == "exit" else moment.kind,
                        "words": [] if is_mute else _cleaned(_mark_words(lane, moment, moment is telling)),
                        "telling": moment is telling,
                        "moment": first + index,
                        "places": {name: xs[index] for name, xs in places.items()},
                        "doubt": _doubt(moment, axes.get("time")),
                    }
                )
        self._moments += map(_moment, lane.moments)
        return self

    def as_json(self) -> Json:
        return {"bars": self._bars, "marks": self._marks, "moments": self._moments}


def _telling(lane: Lane, spans: list[Span]) -> Span | Moment | None:
    """Where it left its peers' path, which is where its own story is written."""
    if lane.role in ("launcher", "shared"):
        return None
    last: dict[str, Moment] = {moment.kind: moment for moment in lane.moments}
    if "warning" in last and last["warning"].label == lane.doing:
        return last["warning"]
    if stuck := next((span for span in spans if span.kind in ("waiting", "silent", "unknown")), None):
        return stuck
    kinds = ("error", "finish", "exit", "last-progress", "last-line")
    return next((last[kind] for kind in kinds if kind in last), None)


def _bar_words(lane: Lane, span: Span, is_telling: bool, is_the_job: bool) -> list[str]:
    ended = None if span.end is None else lane.moments[span.end]
    if span.kind in ("startup", "running") and not is_the_job:
        return []
    if span.kind == "running" and ended and ended.kind == "last-progress" and ended.label:
        return [f"training, to {ended.label}", f"to {ended.label}"]
    said = [lane.verdict, lane.verdict.partition(":")[0]] if is_telling and lane.verdict else []
    also = lane.doing.partition("; ")[2] if is_telling else ""
    said = said or [f"{span.label}; {also}" if also and also not in span.label else span.label]
    length = (
        _length(lane, span)
        if span.kind in ("waiting", "silent") or (span.kind == "phase" and not span.inferred)
        else ""
    )
    if not length:
        return [*said, span.label]
    outcome = [f"{said[0]} · {length}, then timed out"] if ended and ended.kind == "timeout" else []
    briefly = (
        said
        if lane.verdict or span.kind != "waiting"
        else [f"{span.label.removeprefix('waiting in ')} · {length}", f"waiting {length}"]
    )
    return [*outcome, f"{said[0]} · {length}", *briefly]


def _length(lane: Lane, span: Span) -> str:
    if span.start is None or span.end is None:
        return ""
    if span.kind == "waiting" and lane.waited:
        return duration(lane.waited)
    start, end = lane.moments[span.start], lane.moments[span.end]
    if start.time is None or end.time is None or end.time - start.time < 2:
        return ""
    return "about " * span.inferred + duration(end.time - start.time)


def _mark_words(lane: Lane, moment: Moment, is_telling: bool) -> list[str]:
    if not is_telling:
        return [moment.label, _SHORTER_ENDS.get(moment.label, re.split(" from | after ", moment.label)[0])]
    story = lane.doing or lane.state.replace("-", " ")
    if moment.kind == "exit" and story.startswith("stopped") and ";" not in story:
        return [moment.label, story, "stopped"]
    is_news = moment.kind == "exit" and moment.label not in f"{lane.verdict} {story}" and "stopped" not in moment.label
    return [f"{lane.verdict or story} · {moment.label}" * is_news, lane.verdict, story]


def _source(lane: Lane, span: Span) -> int | None:
    """The start of a wait has no line of its own: it is known from the line that ends it."""
    ends = [index for index in (span.start, span.end) if index is not None]
    return next((index for index in ends if lane.moments[index].file), next(iter(ends), None))


def _doubt(moment: Moment, axis: Axis | None) -> list[float] | None:
    is_doubtful = moment.between and isinstance(axis, TimeAxis)
    return [round(axis.scale(time), 6) for time in moment.between or ()] if axis and is_doubtful else None


def _cleaned(wordings: list[str]) -> list[str]:
    return list(dict.fromkeys(_words(words) for words in wordings if words))


def _words(text: str) -> str:
    return shortened(printable(text).replace("`", ""), LONGEST_TEXT)


def _moment(moment: Moment) -> Json:
    return {
        "kind": moment.kind,
        "time": moment.time,
        "inferred": moment.inferred,
        "between": moment.between,
        "label": _words(moment.label),
        "file": moment.file,
        "line": moment.line,
        "text": shortened(printable(moment.text), LONGEST_TEXT),
    }
