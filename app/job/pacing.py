"""Whether a run slowed down, and which ranks kept the others waiting round after round."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import median
from typing import TYPE_CHECKING

from app.job.loops import distinct, round_of
from app.job.process import Process
from parsers.lines import Line

if TYPE_CHECKING:
    from app.job.run import Run

_LEAST_ROUNDS = 5
_GOOD_PART = 0.2  # Of a round.
_MUCH = 1.5
_LEAST_LATENESS = 2  # Stamps are read to the second.
_LEAST_WINDOW = 4
_LEAST_WINDOWS = 3

_Round = Mapping[Process, Line]


@dataclass(frozen=True)
class Lag:
    process: Process
    since: Line  # Its first slow round.
    peer: Line  # A peer's line of that round.
    seconds: float  # In a usual round since.
    label: str  # The script's name for the part that took long, if it times its parts.


@dataclass(frozen=True)
class Slowdown:
    since: Line
    before: float  # Seconds a step.
    after: float


def lags(run: "Run") -> list[Lag]:
    rounds = _shared_rounds(run)
    found: dict[Process, Lag] = {}
    for lag in (*_by_timings(rounds), *_by_stamps(run, rounds)):
        if not (round_of(lag.since).loop.is_staged and lag.since in rounds[0].values()):
            found.setdefault(lag.process, lag)
    speaking = {process for each in rounds for process in each}
    return sorted(found.values(), key=lambda lag: lag.process.rank or 0) if 2 * len(found) <= len(speaking) else []


def _shared_rounds(run: "Run") -> list[_Round]:
    """In order, each with the ranks that printed it."""
    rounds: dict[tuple[int, int], dict[Process, Line]] = defaultdict(dict)
    for process in (worker for worker in run.read_workers if worker.rank is not None and len(worker.rounds) > 1):
        lines, epoch = distinct(process.rounds), 0
        for previous, line in zip([lines[0], *lines], lines, strict=False):
            epoch += round_of(line).count < round_of(previous).count
            rounds[epoch, round_of(line).count][process] = line
    shared: list[_Round] = [rounds[key] for key in sorted(rounds) if len(rounds[key]) > 1]
    return shared if len(shared) >= _LEAST_ROUNDS else []


def _by_timings(rounds: Sequence[_Round]) -> Iterator[Lag]:
    """It spends on one part what its peers do not, or they spend on waiting what it does not."""
    labels = {t.label: t.is_waiting for each in rounds[-1:] for line in each.values() for t in round_of(line).timings}
    for label, is_waiting in sorted(labels.items(), key=lambda item: item[1]):
        excesses = []
        for each in rounds:
            timings = [(process, timing) for process, line in each.items() for timing in round_of(line).timings]
            spent = {process: timing.seconds for process, timing in timings if timing.label == label}
            whole = max((timing.seconds for _, timing in timings), default=0)
            excesses.append(_standing_out(spent, is_waiting, _GOOD_PART * whole))
        yield from _lasting(rounds, excesses, "" if is_waiting else label)


def _standing_out(spent: Mapping[Process, float], is_waiting: bool, least: float) -> dict[Process, float]:
    ordered = sorted(spent.values(), reverse=is_waiting)
    usual = ordered[(len(ordered) - 1) // 2] if ordered else 0
    pairs = {process: (usual, own) if is_waiting else (own, usual) for process, own in spent.items()}
    return {
        process: more - less for process, (more, less) in pairs.items() if more > _MUCH * less and more - less > least
    }


def _by_stamps(run: "Run", rounds: Sequence[_Round]) -> Iterator[Lag]:
    """It prints its rounds late. A clock's offset looks the same, unless peers share its clock or the job slowed."""
    least = max(_LEAST_LATENESS, _GOOD_PART * (run.work.pace or 0))
    beside, overall = [], []
    for each in rounds:
        times = {process: line.time for process, line in each.items() if line.time is not None}
        nodes: dict[object, dict[Process, float]] = defaultdict(dict)
        for process, time in times.items():
            nodes[process.host or (process if process.local_rank is None else process.place)][process] = time
        beside.append({p: late for node in nodes.values() for p, late in _lateness(node).items() if late >= least})
        overall.append(_lateness(times))
    yield from _lasting(rounds, beside, "")
    if overall and (slowed := run.slowdown):
        offsets = overall[0]
        grown = [{p: late - offsets[p] for p, late in each.items() if p in offsets} for each in overall]
        lasting = _lasting(rounds, [{p: late for p, late in each.items() if late >= least} for each in grown], "")
        yield from (lag for lag in lasting if abs((lag.since.time or 0) - (slowed.since.time or 0)) <= 15 * least)


def _lateness(times: Mapping[Process, float]) -> dict[Process, float]:
    usual = sorted(times.values())[(len(times) - 1) // 2] if times else 0
    return {process: time - usual for process, time in times.items()}


def _lasting(rounds: Sequence[_Round], excesses: Sequence[Mapping[Process, float]], label: str) -> Iterator[Lag]:
    """Those that stand out in four rounds of five, from some round to the end or for a third of the run."""
    places: dict[Process, list[int]] = defaultdict(list)
    for place, excess in enumerate(excesses):
        for process in excess:
            places[process].append(place)
    for process, slow in places.items():
        dense = (at for at, place in enumerate(slow) if len(slow) - at >= 0.8 * (slow[-1] - place + 1))
        stretch = slow[next(at for at in dense if at + 1 == len(slow) or slow[at + 1] - slow[at] <= 2) :]
        if len(stretch) >= _LEAST_ROUNDS and (stretch[-1] >= len(rounds) - 2 or 3 * len(stretch) >= len(rounds)):
            first = rounds[stretch[0]]
            peer = next(line for other, line in first.items() if other not in excesses[stretch[0]])
            yield Lag(process, first[process], peer, median(excesses[place][process] for place in stretch), label)


def slowdown(run: "Run") -> Slowdown | None:
    """The round from which steps took much longer, up to the end. One evaluation or save does not make it so."""
    windows = list(timed_windows(distinct(run.work.own_rounds))) if run.work.step is not None else []
    paces = [pace for _, pace in windows]
    if len(paces) < 2 * _LEAST_WINDOWS:
        return None
    usual, latest = median(paces[: max(len(paces) // 4, _LEAST_WINDOWS)]), median(paces[-_LEAST_WINDOWS:])
    # The onset is where the most windows before it are fast and the most after it are slow.
    balances = list(accumulate((1 if pace < (usual + latest) / 2 else -1 for pace in paces), initial=0))
    onset = max(range(1, len(paces) - _LEAST_WINDOWS + 1), key=balances.__getitem__)
    earlier, later = median(paces[:onset]), median(paces[onset:])
    is_steady = sorted(paces[onset:])[(len(paces) - onset) // 5] > 1.2 * earlier
    sizes = [round_of(line).size or 1 for line, _ in windows]
    growth = max(median(sizes[onset:]) / median(sizes[:onset]), 1)  # A larger batch rightly takes longer.
    return Slowdown(windows[onset][0], earlier, later) if is_steady and later > _MUCH * growth * earlier else None


def timed_windows(rounds: Sequence[Line], least: float = _LEAST_WINDOW) -> Iterator[tuple[Line, float]]:
    """Stretches that are long enough to time, each with its first round and its seconds a step."""
    seconds, steps, first = 0.0, 0, None
    for earlier, later in pairwise(rounds):
        start, end = (line.time if later.time else round_of(line).elapsed for line in (earlier, later))
        count = round_of(later).count - round_of(earlier).count
        if start is not None and end is not None and end >= start and count > 0:
            seconds, steps, first = seconds + end - start, steps + count, first or later
        if first and seconds >= least:
            yield first, seconds / steps
            seconds, steps, first = 0, 0, None
