"""The three ways to lay moments out from left (0) to right (1): wall time, log order and collective number."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate

from app.render.swimlane.scale import Joint, Scale, fit_scale
from app.report import Attempt, Lane, Moment, Point

# A collective is a slot one wide, so that waiting in it has a length.
_SLOT_PLACES = {"error": 0.75, "timeout": 0.75, "last-line": 0.75, "exit": 0.95}
# The rest is for captions, and for waits that have no end.
_RIGHT_OF_A_HANG, _RIGHT_OF_A_CRASH, _RIGHT_OF_AN_OPEN_END = 0.9, 0.7, 0.55
_ROOM_TO_WAIT = 0.03


class Axis(ABC):
    name: str
    title: str
    scale: Scale
    stall: float | None = None

    @abstractmethod
    def places(self, moments: Sequence[Moment]) -> list[float]:
        """One for each moment of a lane, or none if it has no place on this axis."""


class StoryAxis(Axis):
    """It gives each part of the story its room: start-up, training, the wait, and what came after."""

    waits_take = 0.6  # Of what follows the stall.

    @abstractmethod
    def value(self, of: Moment | Point) -> float: ...

    def __init__(self, attempt: Attempt, shown: Sequence[Lane], left: float = 0, right: float | None = None) -> None:
        moments = self._moments = _moments(attempt, shown)
        stall = self.value(attempt.stall) if attempt.stall else None
        values = [*map(self.value, moments), *([] if stall is None else [stall])]
        low, high = min(values, default=0), max(values, default=0)
        silence = next((self.value(moment) for moment in attempt.course if moment.kind == "absence"), None)
        if silence is not None and not any(moment.kind == "wait" for moment in moments):
            stall = min(silence, high if stall is None else stall)
        began = min((self.value(moment) for moment in moments if moment.kind == "first-progress"), default=None)
        waits = [self.value(m) for m in moments if m.kind == "timeout" and stall is not None and self.value(m) > stall]
        is_a_hang = bool(waits) or any(moment.kind in ("wait", "absence") for moment in moments)
        joints = []
        if stall is not None:
            least = 0.3 if began is None else 0.45
            joints.append(Joint(stall, least, 0.6) if is_a_hang else Joint(stall, 0.75, 0.92))
            joints += [Joint(min(waits), self.waits_take, 1)] if waits else []
        if began is not None and (stall is None or began < stall):
            joints.append(Joint(began, 0, 0.3))
        if right is None:
            is_open = is_a_hang and stall == high
            right = _RIGHT_OF_AN_OPEN_END if is_open else _RIGHT_OF_A_HANG if is_a_hang else _RIGHT_OF_A_CRASH
            right = _RIGHT_OF_A_HANG if stall is None else left + 0.15 if is_open and low == high else right
        self.scale = fit_scale(low, high, joints, left + _ROOM_TO_WAIT * (stall == low), right)
        self.stall = None if stall is None else self.scale(stall)

    def place(self, of: Moment | Point) -> float:
        return self.scale(self.value(of))

    def places(self, moments: Sequence[Moment]) -> list[float]:
        return _rising(map(self.place, moments))


class TimeAxis(StoryAxis):
    name, title = "time", "Wall time"

    @cached_property
    def _timed(self) -> list[tuple[int, float]]:
        return sorted((moment.order, moment.time) for moment in self._moments if moment.time is not None)

    def value(self, of: Moment | Point) -> float:
        if of.time is not None:
            return of.time
        return self._timed[max(bisect_right(self._timed, (of.order, float("inf"))) - 1, 0)][1]


class OrderAxis(StoryAxis):
    name, title = "order", "Log order"
    waits_take = 0.8

    def value(self, of: Moment | Point) -> float:
        return of.order


class CollectiveAxis(Axis):
    name, title = "collective", "Collective number"

    def __init__(self, numbers: Sequence[int]) -> None:
        first = min(numbers)
        self.scale = fit_scale(min(first - 1, 0), max(numbers) + 1, [Joint(first, 0.3, 0.3)], 0, _RIGHT_OF_A_HANG)
        self.stall = self.scale(first)

    def places(self, moments: Sequence[Moment]) -> list[float]:
        at = next((at for at, moment in enumerate(moments) if moment.collective is not None), None)
        if at is None:
            return []
        number = moments[at].collective or 0
        before = [number if moment.kind == "last-progress" else 0 for moment in moments[:at]]
        return _rising(map(self.scale, [*before, *(number + _SLOT_PLACES.get(m.kind, 0) for m in moments[at:])]))


def story_axes(attempt: Attempt, shown: Sequence[Lane], left: float = 0, right: float | None = None) -> list[StoryAxis]:
    """Those that the logs support, the best first."""
    has_times = attempt.timed and any(moment.time is not None for moment in _moments(attempt, shown))
    return [kind(attempt, shown, left, right) for kind in ([TimeAxis, OrderAxis] if has_times else [OrderAxis])]


def collective_axes(shown: Sequence[Lane]) -> list[CollectiveAxis]:
    numbers = [moment.collective for lane in shown for moment in lane.moments if moment.collective is not None]
    return [CollectiveAxis(numbers)] if numbers else []


def _moments(attempt: Attempt, shown: Sequence[Lane]) -> list[Moment]:
    return [*attempt.course, *(moment for lane in shown for moment in lane.moments)]


def _rising(places: Iterable[float]) -> list[float]:
    return list(accumulate(places, max))
