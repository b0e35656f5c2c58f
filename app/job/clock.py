"""Puts all lines on one clock, with missing years and days supplied and zones and skew taken out, and orders them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache, reduce
from statistics import median_low

from app.job.process import F, Process, short_host
from parsers.facts import Stop, Wait
from parsers.lines import Line, Stamp

_DAY = 86400
_TOLERANCE = 1
_SOME_LEAP_YEAR = 2000
_NOTICEABLE_SKEW = 20
_ZONE_STEP = 1800
_START_SPREAD = 120


def set_times(lines: Sequence[Line]) -> bool:
    """Gives each stamped line its time, and says whether any stamp had a year."""
    stamps = [line.stamp for line in lines if line.stamp]
    dated = [time for stamp in stamps if stamp.year and (time := stamp.in_year(stamp.year))]
    yearless = (stamp.in_year(_SOME_LEAP_YEAR) for stamp in stamps if stamp.month)
    reference = median_low(dated) if dated else next(yearless, None) or 0
    zone = next((stamp.zone for stamp in stamps if stamp.zone is not None), 0)
    last: dict[str, int] = {}
    for line in lines:
        if stamp := line.stamp:
            last[line.file] = time = _nearest(stamp, last.get(line.file, reference) // 3600 * 3600)
            line.time = time if stamp.zone is None else time - stamp.zone + zone
    return bool(dated)


@lru_cache(maxsize=4096)
def _nearest(stamp: Stamp, reference: int) -> int:
    if stamp.month is None:
        # Time runs forward, so a time of day well before the last one is the next day's.
        return reference - 7200 + (stamp.seconds - reference + 7200) % _DAY
    year = datetime.fromtimestamp(reference, UTC).year
    years = [stamp.year] if stamp.year else [year, year - 1, year + 1]
    times = [time for candidate in years if (time := stamp.in_year(candidate)) is not None]
    return min(times, key=lambda time: abs(time - reference), default=reference)


def before(first: Line, second: Line) -> bool:
    """Whether the logs show that one line came before another. Often they show neither order."""
    if first.file == second.file and not is_dated(first, second):
        return first.position < second.position
    return first.latest is not None and second.earliest is not None and first.latest + _TOLERANCE < second.earliest


def is_dated(first: Line, second: Line) -> bool:
    """Their own stamps order them, so no buffer can have swapped them."""
    return first.time is not None and second.time is not None and abs(first.time - second.time) > _TOLERANCE


def earliest(facts: Iterable[F]) -> F | None:
    """The first, unless a later one is shown to have come before it."""
    rest = iter(facts)
    first = next(rest, None)
    return first and reduce(lambda best, fact: fact if before(fact.line, best.line) else best, rest, first)


def latest(lines: Iterable[Line]) -> Line | None:
    return max(lines, key=lambda line: (line.earliest or 0, line.position), default=None)


def set_bounds(lines: Sequence[Line]) -> None:
    """A script's own line may have sat in a buffer, so what stands above it need not be earlier."""
    above: dict[str, float] = {}
    for line in lines:
        if line.time is not None:
            above[line.file] = line.earliest = line.time
        elif line.kind != "script" and line.kind != "system":
            line.earliest = above.get(line.file)
    below: dict[str, float] = {}
    for line in reversed(lines):
        if line.time is not None:
            below[line.file] = line.time
        if line.file in below:
            line.latest = max(below[line.file], line.earliest or 0)


def remove_skew(processes: Sequence[Process]) -> dict[int, list[str]]:
    """Shifts the hosts whose clocks are off, and says which are ahead by how many seconds.

    Ranks enter a collective together and launchers start together, so those moments show a clock's offset. A host can
    also just be late, which is why one moment alone counts only where the file's order or a time zone bears it out.
    """
    hosts: dict[str, list[Process]] = defaultdict(list)
    for process in processes:
        if process.lines:
            hosts[process.host or process.place].append(process)
    entered, files = _entry_times(processes)
    started = {host: min(times) for host, ps in hosts.items() if (times := _start_times(ps)) and _ran_workers(ps)}
    by_entry, by_start = _offsets(entered), _offsets(started)
    cancels = _cancels_by_host(processes)
    shifted: dict[int, list[str]] = defaultdict(list)
    for host, on_host in hosts.items():
        entry, start = by_entry.get(host, 0), by_start.get(host, 0)
        zone = round(start / _ZONE_STEP) * _ZONE_STEP
        if abs(entry) > _NOTICEABLE_SKEW and (len(files) == 1 or abs(entry - start) < _NOTICEABLE_SKEW):
            offset = entry
        elif abs(zone) >= 3600 and abs(start - zone) < _START_SPREAD and host not in by_entry:
            offset = zone
        else:
            continue
        shifted[round(offset)].append(host)
        lines = {line for process in on_host for line in process.lines} | cancels.get(host, set())
        for line in (line for line in lines if line.time is not None):
            line.time = (line.time or 0) - offset
    return shifted


def _cancels_by_host(processes: Sequence[Process]) -> dict[str, set[Line]]:
    """Slurm's own lines belong to no node's lane, yet each has the time of one node."""
    cancels: dict[str, set[Line]] = defaultdict(set)
    for cancel in (cancel for process in processes if process.host is None for cancel in process.all(Stop)):
        cancels[short_host(cancel.host or "")].add(cancel.line)
    return cancels


def _ran_workers(processes: list[Process]) -> bool:
    return any(process.kind == "worker" for process in processes)


def _start_times(processes: list[Process]) -> list[float]:
    """Of the files that hold workers' or a launcher's lines: a kernel log begins long before the job."""
    files = {line.file for process in processes if process.kind == "worker" for line in process.lines}
    return [line.time for process in processes for line in process.lines if line.time and line.file in files]


def _entry_times(processes: Sequence[Process]) -> tuple[dict[str, float], set[str]]:
    timed = (
        (p, [w for w in p.all(Wait) if w.line.time and w.waited and w.sequence])
        for p in processes
        if p.kind == "worker"
    )
    timeouts = [(process, waits[0]) for process, waits in timed if waits]
    common = Counter(timeout.sequence for _, timeout in timeouts).most_common(1)
    times: dict[str, list[float]] = defaultdict(list)
    for process, timeout in timeouts:
        if timeout.sequence == common[0][0]:
            times[process.host or process.place].append((timeout.line.time or 0) - (timeout.waited or 0))
    return {host: median_low(values) for host, values in times.items()}, {timeout.line.file for _, timeout in timeouts}


def _offsets(times: dict[str, float]) -> dict[str, float]:
    usual = median_low(times.values()) if len(times) > 2 else next(iter(times.values()), 0)
    return {host: time - usual for host, time in times.items()}
