"""Places lines on the swimlane's two axes: wall time where the logs give it, and log order, which they always do.

A line with no time lies `between` two that have one. What else is known to be before or after it narrows that.
"""

from collections import defaultdict
from itertools import pairwise
from typing import get_args

from app.job.run import Run
from app.report import Moment, MomentKind
from parsers.facts import Wait
from parsers.lines import Line

_LONGEST_TEXT = 300
_KINDS = {kind: index for index, kind in enumerate(get_args(MomentKind))}


class Ruler:
    def __init__(self, run: Run) -> None:
        files: dict[str, list[Line]] = defaultdict(list)
        for line in run.lines:
            files[line.file].append(line)
        span, first = run.time_range, run.work.rounds[:1]
        timed_work = not first or first[0].time is not None
        self.is_timed = span is not None and (span[1] > span[0] or all(line.time for line in run.lines)) and timed_work
        self.start: float = span[0] if span else 0
        self.end: float = span[1] if span else 0
        if run.work.halted_at:  # A timeout with no time shows that the logs go on past their last one.
            waited = max((wait.waited or 0 for wait in run.facts(Wait) if wait.line.time is None), default=0)
            self.end = max(self.end, run.work.halted_at + waited)
        # Files of one job run side by side, so each is stretched to the length of the longest.
        numbers = {file: (lines[0].number or 1, lines[-1].number or 1) for file, lines in files.items()}
        self.last_order = max((last - first + 1 for first, last in numbers.values()), default=1)
        self._stretch = {file: (a - 1, self.last_order / max(b - a + 1, 1)) for file, (a, b) in numbers.items()}
        self._bounds: dict[Line, tuple[float, float]] = {}
        for lines in files.values() if self.is_timed else ():
            self._bound(lines)

    def _bound(self, lines: list[Line]) -> None:
        """A script's line may land long after its time, so it bounds only the script's other lines above it."""
        stamps, time = [], 0.0
        for line in lines:
            stamps.append(time := line.time or time)
        any_below = other_below = self.end
        for line, above in reversed(list(zip(lines, stamps, strict=True))):
            if line.time is not None:
                any_below, other_below = line.time, other_below if line.kind == "script" else line.time
                continue
            earliest = min(max(above, self.start), self.end)  # A kernel's log begins long before the job.
            latest = min(any_below if line.kind == "script" else other_below, self.end)
            self._bounds[line] = earliest, max(latest, earliest)

    def order(self, line: Line) -> int:
        skipped, stretch = self._stretch.get(line.file, (0, 1))
        return max(round((line.number - skipped) * stretch), 0) if line.number else self.last_order

    def time(self, line: Line) -> float | None:
        return line.time if line.time is not None or not self.is_timed else self._between(line)[0]

    def moment(self, kind: MomentKind, line: Line, label: str = "") -> Moment:
        between = self._between(line) if self.is_timed and line.time is None else None
        time, text = between[0] if between else line.time, line.text[:_LONGEST_TEXT]
        return Moment(kind, self.order(line), time, bool(between), label, None, line.file, line.number, text, between)

    def _between(self, line: Line) -> tuple[float, float]:
        return self._bounds.get(line, (self.start, self.end))

    def in_order(self, moments: list[Moment]) -> list[Moment]:
        if not self.is_timed:
            return sorted(moments, key=lambda moment: (moment.order, _KINDS[moment.kind]))
        moments = sorted(moments, key=lambda moment: (moment.time or 0, _KINDS[moment.kind], moment.order))
        for later, earlier in pairwise(reversed(moments)):
            earlier.order = min(earlier.order, later.order)
        return moments


def bounds(moment: Moment) -> tuple[float, float]:
    return moment.between or (moment.time or 0, moment.time or 0)


def guess(moment: Moment, time: float | None) -> None:
    """As near to that time as it can have been."""
    if moment.between and time is not None:
        moment.time = min(max(time, moment.between[0]), moment.between[1])


def not_before(moment: Moment, other: Moment | None) -> None:
    """A later line of its own file still bounds it."""
    if other is None:
        return
    moment.order = max(moment.order, other.order)
    if moment.between and other.time is not None:
        earliest, latest = moment.between
        moment.between = min(max(earliest, bounds(other)[0]), latest), latest
        guess(moment, max(moment.time or 0, other.time))


def not_after(moment: Moment, other: Moment | None) -> None:
    """An earlier line of its own file does not bound it, since it may have sat in a buffer."""
    if other is None:
        return
    moment.order = min(moment.order, other.order)
    if moment.between and other.time is not None:
        latest = min(moment.between[1], bounds(other)[1])
        moment.time = min(moment.time or 0, other.time)
        moment.between = min(moment.between[0], moment.time), latest
