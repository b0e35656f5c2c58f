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
_LEAST_POINTS, _ENOUGH_POINTS = 3, 12
_SPEAKERS_TRIED = 32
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
    return timed if len(timed) >= min(len(own), _ENOUGH_POINTS) else own


def _losses(run: Run, halt: Line) -> _Values:
    """From whoever prints the most different ones: a pipeline's early stages print a placeholder."""
    lines = [line for line in run.work.rounds if line.round and halt.round and line.round.loop is halt.round.loop]
    speakers = list(dict.fromkeys([halt.speaker, *(line.speaker for line in lines)]))
    heard = {*speakers[:_SPEAKERS_TRIED], *speakers[-_SPEAKERS_TRIED:]}
    beside = list(_named_losses([line for line in lines if line.speaker in heard]))
    if len(beside) < _LEAST_POINTS:  # As where a bar counts the steps, and lines between give the loss.
        beside = list(_named_losses([line for line in run.lines if "loss" in line.template.lower()]))
    alike = group_by(beside, lambda pair: (pair[0].speaker, pair[0].round.loop if pair[0].round else pair[0].template))
    return max(
        alike, key=lambda own: (2 * len({v for _, v in own}) > len(own), len(own), own[-1][0] is halt), default=[]
    )


def _named_losses(lines: Sequence[Line]) -> Iterator[tuple[Line, float]]:
    return ((line, float(found[1])) for line in lines if (found := _LOSS.search(line.text, line.body_start)))


def _finite(value: float) -> float | None:
    return float(f"{value:.4g}") if isfinite(value) else None
