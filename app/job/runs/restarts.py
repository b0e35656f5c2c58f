"""Splits the lines of one launch into attempts. An attempt ends where the same place starts again."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

from app.job.places import path_facts, place_of
from app.job.runs.attempt import LONGEST_TEARDOWN, Attempt
from parsers.facts import Exit, Fact, Mark, Stop, Trouble
from parsers.lines import Line

Stream = tuple[str, str]  # A file, and a place in it.
Item = Fact | Line
_POSITION = attrgetter("position")
_SIGNS_PER_GAP = 4
_SECONDS_OF_A_TEARDOWN = 60


def attempt_finder(lines: Sequence[Line], facts: Sequence[Fact]) -> Callable[[Line], int]:
    numbered = {file: n for file in {line.file for line in lines} if (n := path_facts(file).attempt) is not None}
    ends = _ends(lines, facts, max(numbered.values(), default=0))
    last = max([0, *map(len, ends.values()), *numbered.values()])
    if last == 0:
        return lambda _: 0
    # A line of no restarted stream, such as the scheduler's, is of a later attempt once any stream is.
    ordered = sorted(ends.items(), key=lambda item: (len(item[1]), -item[1][-1].position))
    by_file = {file: stops for (file, _), stops in ordered}
    ended = (fact for fact in facts if isinstance(fact, Exit | Stop) and fact.pid and _stream(fact.line) in ends)
    pids = {fact.pid: _count_before(ends[_stream(fact.line)], fact.line) for fact in ended}
    by_time = _by_time(
        [line for line in lines if line.file not in by_file],
        _starts(lines, max(ends.values(), key=len, default=[])),
        last,
    )

    def attempt(line: Line) -> int:
        if line.file in numbered:
            return numbered[line.file]
        if line.file in by_file:
            own = ends.get(_stream(line), [])
            count = _count_before(own, line)
            return count if count < len(own) else max(count, _count_before(by_file[line.file], line))
        return pids[line.speaker.pid] if line.speaker.pid in pids else by_time.get(line, last)

    return attempt


def _stream(line: Line) -> Stream:
    """Ray starts the workers of all nodes together."""
    return line.file, path_facts(line.file).source if line.speaker.worker_pid else place_of(line.speaker)


def line_of(item: Item) -> Line:
    return item if isinstance(item, Line) else item.line


def _count_before(ends: list[Line], line: Line) -> int:
    return bisect_left(ends, line.position, key=_POSITION)


def _starts(lines: Sequence[Line], ends: Sequence[Line]) -> list[float]:
    """Halfway between each attempt's last stamp and the next one's first, where all have both."""
    timed = [line for line in lines if ends and line.file == ends[0].file and line.time]
    places = [bisect_left(timed, end.position + 1, key=_POSITION) for end in ends]
    times = [line.time or 0 for line in timed]
    return [(times[at - 1] + times[min(at, len(times) - 1)] + 1) / 2 for at in places] if all(places) else []


def _by_time(lines: Sequence[Line], starts: Sequence[float], last: int) -> dict[Line, int]:
    """For files that show no restart of their own. A line with no time goes with the stamp above it, or the first."""
    usable = [line for line in lines if line.kind != "system"] if len(starts) == last else []
    current = {line.file: bisect_left(starts, line.time) for line in reversed(usable) if line.time}
    attempts = {}
    for line in usable:
        attempts[line] = current[line.file] = (
            bisect_left(starts, line.time) if line.time else current.get(line.file, last)
        )
    return attempts


def _ends(lines: Sequence[Line], facts: Sequence[Fact], known: int) -> dict[Stream, list[Line]]:
    """For each stream that was restarted, the last line of each attempt but the last."""
    streams: dict[Stream, list[Item]] = defaultdict(list)
    signs: dict[str, list[Fact]] = defaultdict(list)  # What a scheduler says is about every stream of its file.
    for fact in facts:
        if fact.by == "scheduler" and isinstance(fact, Exit | Stop):
            signs[fact.line.file].append(fact)
        if fact.by != "system":
            streams[_stream(fact.line)].append(fact)
    rounds = [(line, line.round.loop.likeness) for line in lines if line.round and line.round.loop.gives_step]
    least = max([4, *(likeness for _, likeness in rounds)]) - 1
    for line in (line for line, likeness in rounds if likeness >= least):
        streams[_stream(line)].append(line)
    marked = {
        _stream(fact.line)
        for fact in facts
        if (isinstance(fact, Exit | Stop | Mark) and fact.tag != "connected") or fact.pid
    }
    ends = {}
    for stream, items in streams.items():
        items.sort(key=lambda item: line_of(item).position)
        if stream in marked or any(sign.line.position < line_of(items[-1]).position for sign in signs[stream[0]][:1]):
            ends[stream] = list(_restarts(_with_signs(items, signs[stream[0]]), known))
    ends = {stream: found for stream, found in ends.items() if found}
    return ends | _across_files(streams, _teardowns(facts), ends)


def _with_signs(items: Sequence[Item], signs: Sequence[Fact]) -> list[Item]:
    """The first and the last few of each run of them, since a large job has as many of those as it has streams."""
    merged: list[Item] = []
    seen = 0
    for item in items:
        upto = bisect_left(signs, line_of(item).position, seen, key=lambda sign: sign.line.position)
        merged += [*signs[seen:upto][:1], *signs[max(seen + 1, upto - _SIGNS_PER_GAP) : upto], item]
        seen = upto + (upto < len(signs) and signs[upto] is item)
    return [*merged, *signs[seen : seen + _SIGNS_PER_GAP]]


def _restarts(items: Sequence[Item], known: int) -> Iterator[Line]:
    """`known` is how many restarts the folders of a --log-dir show, where the launcher's own log may show none."""
    is_summarised = any(isinstance(item, Fact) and item.tag in ("root-cause", "last-words") for item in items)
    attempt, count = Attempt(is_summarised), 0
    for index, item in enumerate(items):
        if end := attempt.boundary(item):
            yield end
            attempt, count = Attempt(is_summarised), count + 1
            for missed in items[
                bisect_left(items, end.position + 1, hi=index, key=lambda item: line_of(item).position) : index
            ]:
                attempt.add(missed)
        attempt.add(item)
    if attempt.stop and attempt.end and count < known and not is_summarised:
        yield attempt.end


def _across_files(
    streams: dict[Stream, list[Item]], teardowns: dict[str, list[tuple[float, Line]]], ends: dict[Stream, list[Line]]
) -> dict[Stream, list[Line]]:
    """A job's stops may go to its .err, while its ranks start afresh in its .out."""
    restarted = {file: len(found) for (file, _), found in ends.items()}
    stopping = {path_facts(file).source: file for file in teardowns}
    added: dict[Stream, list[Line]] = {}
    for stream, items in streams.items():
        sibling = stopping.get(path_facts(stream[0]).source, stream[0])
        if sibling == stream[0] or stream[0] in restarted:
            continue
        fresh, stops = list(_fresh_starts(items)), teardowns[sibling]
        if len(fresh) == restarted.get(sibling):
            added[stream] = [end for end, _ in fresh]
        elif between := {
            end: stop for end, start in fresh for time, stop in stops if (end.time or 0) - 1 <= time < start
        }:
            added[stream] = list(between)
            added.update({} if sibling in restarted else {_stream(stops[0][1]): list(between.values())})
    return added


def _fresh_starts(items: Sequence[Item]) -> Iterator[tuple[Line, float]]:
    """The line before each, and a time by which the new start had come and had not ended."""
    attempt = Attempt(is_summarised=True)
    for index, item in enumerate(items):
        if attempt.repeats(item):
            end, own = line_of(items[index - 1]), line_of(item).time
            later = next((time for other in items[index:] if (time := line_of(other).time)), 0)
            yield end, own or later - LONGEST_TEARDOWN
            attempt = Attempt(is_summarised=True)
        attempt.add(item)


def _teardowns(facts: Sequence[Fact]) -> dict[str, list[tuple[float, Line]]]:
    """By file: about when each run of exits and stops began, and its last line."""
    found: dict[str, list[tuple[float, Line]]] = defaultdict(list)
    times: dict[str, float] = {}
    open_in: set[str] = set()
    for fact in facts:
        line = fact.line
        time = times[line.file] = line.time or times.get(line.file, 0)
        if isinstance(fact, Exit | Stop) and fact.by != "worker":
            goes_on = line.file in open_in and not 0 < found[line.file][-1][0] < time - _SECONDS_OF_A_TEARDOWN
            found[line.file].append(((found[line.file].pop()[0] if goes_on else 0) or time, line))
            open_in.add(line.file)
        elif isinstance(fact, Trouble):
            open_in.discard(line.file)
    return {file: [(time, line) for time, line in runs if time] for file, runs in found.items()}
