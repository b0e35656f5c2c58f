"""The time that a step took, and the loss, through one run."""

import re
from collections.abc import Iterator, Sequence
from math import ceil, isfinite

from app.diagnosis.timeline.course import step_of
from app.diagnosis.timeline.ruler import Ruler
from app.job.index import group_by
from app.job.loops import distinct, round_of
from app.job.pacing import timed_windows
from app.job.run import Run
from app.report import Curve, Point
from parsers.lines import Line

_MOST_POINTS = 150
_LEAST_POINTS = 3
_LEAST_WINDOW = 4  # Stamps are read to the second.
_LOSS = re.compile(
    r"(?i)(?<!val[_/ ])(?<!eval[_/ ])(?<!test[_/ ])(?<!valid[_/ ])(?<!validation )loss(?!.?scal)\w{0,8}['\"]?[ :=]+"
    r"(?:tensor\(|['\"])?(-?\d{1,12}\.\d+(?:e[-+]?\d{1,3})?|-?\d(?:e[-+]?\d{1,3})?(?![\w.])|nan|-?inf)"
)

_Values = list[tuple[Line, float]]


def curves_of(run: Run, ruler: Ruler) -> list[Curve]:
    def points(values: _Values) -> list[Point]:
        # The last is kept, since what went wrong shows at the end.
        kept = values[:: -ceil(len(values) / _MOST_POINTS) or 1][::-1]
        return [Point(ruler.order(at), ruler.time(at), step_of(at), _finite(value)) for at, value in kept]

    if run.work.halt is None:
        return []
    pace, loss = _paces(run), _losses(run, run.work.halt)
    curves = [Curve(kind="pace", points=points(pace)), Curve(kind="loss", points=points(loss))]
    return [curve for curve in curves if len({(point.order, point.time) for point in curve.points}) >= _LEAST_POINTS]


def _paces(run: Run) -> _Values:
    """By the clock, or else by the longest of the script's own timings."""
    rounds = distinct(run.work.own_rounds)
    if step_of(rounds[0]) is None:
        return []
    length = (rounds[-1].time or 0) - (rounds[0].time or 0) if rounds[0].time else 0
    timed = list(timed_windows(rounds, max(_LEAST_WINDOW, length / _MOST_POINTS)))
    own = [(line, max(each.seconds for each in timings)) for line in rounds if (timings := round_of(line).timings)]
    return timed if len(timed) >= _LEAST_POINTS else own


def _losses(run: Run, halt: Line) -> _Values:
    """Beside the step's counter, or else in the commonest line that gives one, as where a bar counts the steps."""
    if len(beside := list(_named_losses(run.work.own_rounds))) >= _LEAST_POINTS:
        return (
            list({round_of(line).count: (line, value) for line, value in beside}.values())
            if _never_restarts(run)
            else beside
        )
    lines = [line for line in run.lines if line.template and "loss" in line.template.lower()]
    alike = group_by(_named_losses(lines), lambda pair: (pair[0].speaker, pair[0].template))
    return max(alike, key=lambda values: (len(values), values[0][0].file == halt.file), default=[])


def _never_restarts(run: Run) -> bool:
    return run.work.training is not None and not run.work.training.restarts


def _named_losses(lines: Sequence[Line]) -> Iterator[tuple[Line, float]]:
    return ((line, float(found[1])) for line in lines if (found := _LOSS.search(line.text, line.body_start)))


def _finite(value: float) -> float | None:
    return float(f"{value:.4g}") if isfinite(value) else None
