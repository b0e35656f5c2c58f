"""Places lines on the swimlane's two axes: wall time where the logs give it, and log order, which they always do."""

from collections import defaultdict
from typing import get_args

from app.job.run import Run
from app.report import Moment, MomentKind
from parsers.lines import Line

_LONGEST_TEXT = 300
_KINDS = {kind: index for index, kind in enumerate(get_args(MomentKind))}


class Ruler:
    def __init__(self, run: Run) -> None:
        files: dict[str, list[Line]] = defaultdict(list)
        for line in run.lines:
            files[line.file].append(line)
        span = run.time_range
        first = run.work.rounds[:1]
        timed_work = not first or first[0].time is not None
        self.is_timed = span is not None and (span[1] > span[0] or all(line.time for line in run.lines)) and timed_work
        self._guesses: dict[Line, float] = {}
        longest = max((line.number or 0 for lines in files.values() for line in lines[-1:]), default=0)
        # Files of one job run side by side, so each is stretched to the length of the longest.
        self._end = max(longest, 1)
        self._stretch = {file: self._end / (lines[-1].number or 1) for file, lines in files.items()}
        for lines in files.values():
            if self.is_timed and span:
                self._guess_times(lines, span, lines[0].kind == "system")

    def _guess_times(self, lines: list[Line], span: tuple[float, float], is_outside: bool) -> None:
        """A line with no time is put at the last one before it in its file."""
        stamped = next((line.time for line in lines if line.time is not None), None)
        time = stamped or (span[0] if lines[0].kind == "nccl" or lines[0].round else span[1])
        for line in lines:
            if line.time is None:
                self._guesses[line] = min(max(time, span[0]), span[1]) if is_outside else time
            else:
                time = line.time

    def order(self, line: Line) -> int:
        return round(line.number * self._stretch.get(line.file, 1)) if line.number else self._end

    def time(self, line: Line) -> float | None:
        return self._guesses.get(line) if line.time is None else line.time

    def moment(self, kind: MomentKind, line: Line, label: str = "") -> Moment:
        inferred, text = self.is_timed and line.time is None, line.text[:_LONGEST_TEXT]
        return Moment(kind, self.order(line), self.time(line), inferred, label, None, line.file, line.number, text)

    def in_order(self, moments: list[Moment]) -> list[Moment]:
        if self.is_timed:
            return sorted(moments, key=lambda moment: (moment.time or 0, _KINDS[moment.kind]))
        return sorted(moments, key=lambda moment: (moment.order, _KINDS[moment.kind]))
