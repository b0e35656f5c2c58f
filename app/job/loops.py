"""Which of a run's loops is its training, how far that got, and at what pace."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from statistics import median

from app.job.clock import before, latest
from parsers.facts import Wait
from parsers.lines import Line, Loop, Round

_TICKS_OF_A_MONITOR = 3
_BURST_SECONDS = 1


def round_of(line: Line) -> Round:
    assert line.round is not None
    return line.round


def distinct(rounds: Sequence[Line]) -> list[Line]:
    """The first printing of each, since a bar draws one round many times."""
    return [next(alike) for _, alike in groupby(rounds, lambda line: round_of(line).count)]


@dataclass(eq=False)
class Phase:
    """The rounds that one loop printed in one run."""

    loop: Loop
    rounds: list[Line]

    @cached_property
    def last(self) -> Line:
        """The furthest that any process got. A slower one's buffer may land below it."""
        lasts = list({line.speaker: line for line in self.rounds}.values())
        if self.restarts:
            return latest(lasts) or lasts[-1]
        return max(self.rounds, key=lambda line: (round_of(line).count, line.time or 0, line.position))

    @cached_property
    def own_rounds(self) -> list[Line]:
        """Those of the process that got furthest."""
        return [line for line in self.rounds if line.speaker is self.last.speaker]

    @cached_property
    def voices(self) -> int:
        return len({line.speaker for line in self.rounds})

    @cached_property
    def restarts(self) -> bool:
        counts: dict[object, int] = {}
        for line in self.rounds:
            if 2 * round_of(line).count < counts.get(line.speaker, 0):
                return True
            counts[line.speaker] = round_of(line).count
        return False

    @property
    def is_burst(self) -> bool:
        """A schedule or a table is printed all at once."""
        first, last = self.rounds[0].time, self.rounds[-1].time
        is_at_once = first is not None and last is not None and abs(last - first) <= _BURST_SECONDS
        return is_at_once and not self.loop.is_hinted and not (self.loop.is_noisy and self.voices > 1)

    def seconds_after(self, line: Line) -> int:
        """What its bars counted from that line on."""
        seconds = reached = count = 0
        for each in (each for each in self.own_rounds if each.file == line.file):
            drawn = round_of(each)
            reached, count = 0 if 2 * drawn.count < count else reached, drawn.count
            gained = max((drawn.elapsed or 0) - reached, 0)
            seconds, reached = seconds + (gained if each.position > line.position else 0), reached + gained
        return seconds

    def ticks_through(self, waits: Sequence[Wait]) -> bool:
        spans = [
            (wait.line.time - 0.9 * wait.waited, wait.line.time)
            for wait in (*waits[:1], *waits[-1:])
            if wait.line.time and wait.waited
        ]
        during = (line.weight for line in self.own_rounds for start, end in spans if start < (line.time or 0) < end)
        return sum(during) >= 2 * _TICKS_OF_A_MONITOR

    def ticks_beside(self, other: "Phase") -> bool:
        """It ran beside the other loop, and went on when that had stopped."""
        after = sum(line.weight for line in self.own_rounds if before(other.last, line))
        return not self.loop.is_bounded and after >= _TICKS_OF_A_MONITOR and before(self.rounds[0], other.last)


class Work:
    def __init__(self, lines: Sequence[Line], waits: Sequence[Wait], never_met: bool) -> None:
        rounds: dict[Loop, list[Line]] = defaultdict(list)
        for line in lines:
            if line.round and line.kind == "script":
                rounds[line.round.loop].append(line)
        phases = [phase for loop, own in rounds.items() if not (phase := Phase(loop, own)).is_burst]
        # Ranks move together, so what ticks while they wait, or although they never met, is not their training.
        idle = [phase for phase in phases if not phase.loop.is_hinted and (never_met or phase.ticks_through(waits))]
        self.training = _training([phase for phase in phases if phase not in idle])
        self.monitors = {phase.loop for phase in phases if phase.loop.is_monitor or self._is_monitor(phase)}
        self.monitors |= {phase.loop for phase in idle if not phase.loop.is_bounded}
        self.phases = [phase for phase in phases if phase.loop not in self.monitors]
        self.rounds = self._all_rounds(self.training) if self.training else []
        self.halt = self.training.last if self.training else None  # The last round of training by any rank.
        self.halted_at = self.halt.time if self.halt else None
        self.own_rounds = self.training.own_rounds if self.training else []

    def _all_rounds(self, training: Phase) -> list[Line]:
        """Ranks may word one counter differently, as where only a pipeline's last stage has a loss."""
        speakers, last = {line.speaker for line in training.rounds}, round_of(training.last)
        alike = (
            p
            for p in self.phases
            if p.loop.gives_step and (p.loop.label, round_of(p.last).total) == (last.loop.label, last.total)
        )
        others = [line for phase in alike for line in phase.rounds if line.speaker not in speakers]
        return sorted([*training.rounds, *others], key=lambda line: line.position)

    def _is_monitor(self, phase: Phase) -> bool:
        return self.training is not None and not phase.loop.is_hinted and phase.ticks_beside(self.training)

    @cached_property
    def step(self) -> int | None:
        """Other lines may give the same counter, and later than the loop's own last round."""
        if self.training is None:
            return None
        if not self.training.loop.gives_step:  # Its losses may come without a counter, beside a bar that has one.
            beside = (p for p in self.phases if p.loop.gives_step and not before(p.last, self.training.rounds[0]))
            return next((round_of(phase.last).count for phase in beside), None)
        last = round_of(self.training.last)
        later = (round_of(phase.last) for phase in self.phases if not before(phase.last, self.training.last))
        stride = max((round_of(b).count - round_of(a).count for a, b in pairwise(self.training.own_rounds)), default=0)
        same = (
            other.count
            for other in later
            if other.loop.gives_step
            and other.count <= last.count + stride
            and (other.total == last.total if other.total and last.total else other.loop.label == last.loop.label != "")
        )
        return max([last.count, *same])

    @cached_property
    def trainings(self) -> list[Phase]:
        """A job may count its training in several ways at once, as with a bar and a line."""
        others = (p for p in self.phases if p.loop.gives_step and p.loop.likeness >= 3 and p is not self.training)
        # A remark that names its step now and then is no count.
        return (
            [self.training, *(p for p in others if 2 * len(p.own_rounds) >= len(self.own_rounds) > 1)]
            if self.training
            else []
        )

    @cached_property
    def advances(self) -> list[Line]:
        """Where each of those last moved."""
        return [distinct(phase.own_rounds)[-1] for phase in self.trainings]

    @cached_property
    def _pauses(self) -> list[float]:
        timed = [(line.time, line) for line in self.own_rounds if line.time is not None]
        return [(end - start) / line.weight for (start, _), (end, line) in pairwise(timed) if end >= start]

    @cached_property
    def pace(self) -> float | None:
        """The usual time between rounds."""
        return median(self._pauses) or sum(self._pauses) / len(self._pauses) if self._pauses else None

    @property
    def longest_pause(self) -> float:
        return max(self._pauses, default=0)

    def is_ticking(self, lines: Sequence[Line]) -> set[str]:
        """The templates that go on being printed after the halt, and count nothing."""
        after = [line for line in lines if self.halt and line.template and not line.round and before(self.halt, line)]
        times = Counter(template for template, _ in {(line.template, line.time or line.position) for line in after})
        return {template for template, count in times.items() if count >= _TICKS_OF_A_MONITOR}

    @cached_property
    def is_complete(self) -> bool:
        """Its counter reached its total, in the last epoch, and no phase is left open."""
        if not (self.training and round_of(self.training.last).is_last):
            return False
        others = [phase for phase in self.phases if phase is not self.training]
        outer = [
            phase
            for phase in others
            if not phase.loop.gives_step and phase.loop.likeness > 0 and round_of(phase.last).total
        ]
        later = [phase for phase in others if round_of(phase.last).total and before(self.training.last, phase.last)]
        # Every epoch and every evaluation has a full bar.
        is_outermost = (
            self.training.loop.is_nested or bool(outer) or not (self.training.restarts or self.training.loop.is_bar)
        )
        return is_outermost and all(round_of(phase.last).is_last for phase in (*outer, *later))


def _training(phases: Sequence[Phase]) -> Phase | None:
    def merit(phase: Phase) -> tuple[object, ...]:
        return phase.loop.gives_step and phase.loop.likeness >= 3, phase.loop.likeness, phase.voices, not phase.restarts

    candidates = [phase for phase in phases if phase.loop.may_be_training]
    best = max(map(merit, candidates), default=None)
    equals = [phase for phase in candidates if merit(phase) == best][-8:]
    working = [
        p for p in equals if p.loop.is_hinted or not any(p.ticks_beside(other) for other in equals if other is not p)
    ]
    return min(working, key=lambda phase: sum(before(phase.last, other.last) for other in working), default=None)
