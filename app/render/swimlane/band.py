"""The rows above the lanes: the whole job's band and its curves, with the attempts that it was restarted after."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from app.render.swimlane.axes import Axis, StoryAxis, story_axes
from app.render.swimlane.drawing import Drawing, Json
from app.render.swimlane.spans import spans_of
from app.report import Attempt, Curve, Lane, Moment, Point
from app.wording import counted, seconds

_MOST_EARLIER = 4
_ROOM_FOR_EARLIER = 0.26
_VISIBLE = 0.003
_TITLES = {"pace": "time per step", "loss": "loss"}


def job_lane(attempt: Attempt) -> Lane:
    return Lane("whole job", "shared", "running", -1, moments=attempt.course)


@dataclass
class _Part:
    attempt: Attempt
    axes: dict[str, Axis]


class Band:
    def __init__(self, attempt: Attempt, attempts: Sequence[Attempt]) -> None:
        self._attempt, earlier = attempt, attempts[: attempt.number]
        self._next = next((each for each in attempts[attempt.number + 1 :][:1] if each.is_restart), None)
        restarts = [each.is_restart for each in reversed([*earlier, attempt])]
        self._restarts = [*restarts, False].index(False)
        self._earlier = [each for each in earlier[len(earlier) - min(self._restarts, _MOST_EARLIER) :] if each.course]
        self.left = _ROOM_FOR_EARLIER if self._earlier and attempt.course else 0

    def rows(self, axes: Sequence[Axis]) -> list[Json]:
        if not self._attempt.course:
            return []
        story = {axis.name: axis for axis in axes if isinstance(axis, StoryAxis)}
        parts, width = [], self.left / max(len(self._earlier), 1)
        for place, each in enumerate(self._earlier):
            axis = story_axes(each, [job_lane(each)], place * width, (place + 1) * width - 0.012)[0]
            parts.append(_Part(each, dict.fromkeys(story, axis)))
        parts.append(_Part(self._attempt, dict(story)))
        return [self._band(parts), *filter(None, (_chart(kind, parts, self._attempt) for kind in _TITLES))]

    def _band(self, parts: Sequence[_Part]) -> Json:
        drawing = Drawing()
        for part in parts:
            attempt = part.attempt
            moments = [moment for moment in attempt.course if moment.kind != "phase" or attempt is self._attempt]
            if attempt is not self._attempt or self._next:
                label = f"restarted after {attempt.cause}"
                moments.append(replace(moments[-1], kind="exit", label=label, file=None, line=None, text=""))
            drawing.add(replace(job_lane(attempt), moments=moments), part.axes, is_the_job=True)
        where = counted(self._restarts, "restart") if self._restarts else ""
        places = next(iter(parts[-1].axes.values())).places(self._attempt.course)
        spans = (span for span in spans_of(job_lane(self._attempt)) if span.kind == "phase")
        phases = Counter(span.label for span in spans if places[span.end or -1] - places[span.start or 0] > _VISIBLE)
        row = {"key": "job", "label": "whole job", "where": where, "role": "job", "count": 1}
        return row | {"phases": ", ".join(phase for phase, _ in phases.most_common())} | drawing.as_json()


def _chart(kind: str, parts: Sequence[_Part], shown: Attempt) -> Json | None:
    curves = [(curve, part) for part in parts for curve in part.attempt.curves if curve.kind == kind]
    values = sorted(point.value for curve, _ in curves for point in curve.points if point.value is not None)
    if not values:
        return None
    # One spike, such as a first step that compiles, must not flatten the rest.
    usual_high = values[-1 - len(values) // 20]
    low = 0 if kind == "pace" else values[0]
    high = min(values[-1], usual_high + (usual_high - low) / 2) if usual_high > low else max(values[-1], low + 1)
    lines = [_line(curve, part, low, high * 1.25 if kind == "pace" else high) for curve, part in curves]
    return {"key": kind, "label": _TITLES[kind], "where": _ends(curves), "role": "chart", "lines": lines} | {
        "notes": _notes(kind, shown, parts[-1].axes)
    }


def _line(curve: Curve, part: _Part, low: float, high: float) -> Json:
    def words(point: Point) -> str:
        return ("" if point.step is None else f"step {point.step:,}: ") + _shown(curve, point.value)

    axes = {name: axis for name, axis in part.axes.items() if isinstance(axis, StoryAxis)}
    return {
        "places": {name: [round(axis.place(point), 5) for point in curve.points] for name, axis in axes.items()},
        "heights": [
            None if p.value is None else round(min((p.value - low) / (high - low), 1), 3) for p in curve.points
        ],
        "words": list(map(words, curve.points)),
    }


def _ends(curves: Sequence[tuple[Curve, _Part]]) -> str:
    """Such as `9.81 → 2.14`. A pace is taken a little inside, where no warm-up or last save shows."""
    first, last = curves[0][0], curves[-1][0]
    start, end = first.points[0].value, last.points[-1].value
    if first.kind == "pace":
        start, end = _median(first.points[:5]), _median(last.points[-5:])
        if 0.8 * start <= end <= 1.25 * start:
            return f"about {_shown(last, _median(last.points))}"
    return f"{_shown(first, start)} → {_shown(last, end)}"


def _median(points: Sequence[Point]) -> float:
    return sorted(point.value or 0 for point in points)[len(points) // 2]


def _shown(curve: Curve, value: float | None) -> str:
    return "NaN" if value is None else seconds(value) if curve.kind == "pace" else f"{value:.3g}"


def _notes(kind: str, attempt: Attempt, axes: dict[str, Axis]) -> list[Json]:
    """Where the curve turned bad. It is drawn in red from there on."""
    turns: list[tuple[Moment, str]] = [
        (moment, moment.label) for moment in attempt.course if moment.kind == ("slow" if kind == "pace" else "warning")
    ]
    if kind == "pace":
        turns += [(m, f"{lane.name} is slow") for lane in attempt.lanes for m in lane.moments if m.kind == "slow"][:1]
    if not turns:
        return []
    places = {name: min(axis.places([moment])[0] for moment, _ in turns) for name, axis in axes.items()}
    return [{"places": places, "text": "; ".join(text for _, text in turns)}]
