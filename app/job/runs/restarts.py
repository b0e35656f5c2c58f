"""Splits the lines of one launch into attempts. An attempt ends where the same place starts again."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

from app.job.places import path_facts, place_of
from app.job.runs.attempt import Attempt
from parsers.facts import Exit, Fact, Mark, Stop, Trouble
from parsers.lines import Line

Stream = tuple[str, str]  # A file, and a place in it.
_POSITION = attrgetter("position")
_SIGNS_PER_ITEM = 3


def attempt_finder(lines: Sequence[Line], facts: Sequence[Fact]) -> Callable[[Line], int]:
    numbered = {file: n for file in {line.file for line in lines} if (n := path_facts(file).attempt) is not None}
    ends = _ends(lines, facts, max(numbered.values(), default=0))
    last = max([0, *map(len, ends.values()), *numbered.values()])
    if last == 0:
        return lambda _: 0
    longest = max(ends.values(), key=len, default=[])
    by_file = {file: stops for (file, _), stops in sorted(ends.items(), key=lambda item: len(item[1]))}
    pids = {
        fact.pid: _count_before(ends[_stream(fact.line)], fact.line)
        for fact in facts
        if isinstance(fact, Exit | Stop) and fact.pid and _stream(fact.line) in ends
    }
    times = [end.time or end.earliest or 0 for end in longest]

    def attempt(line: Line) -> int:
        if line.file in numbered:
            return numbered[line.file]
        if line.file in by_file:
            return _count_before(ends.get(_stream(line), by_file[line.file]), line)
        if line.speaker.pid in pids:
            return pids[line.speaker.pid or 0]
        is_timed = line.time is not None and len(times) == last and all(times) and line.kind != "system"
        return bisect_left(times, line.time or 0) if is_timed else last

    return attempt


def _stream(line: Line) -> Stream:
    return line.file, place_of(line.speaker)


def _line(item: Fact | Line) -> Line:
    return item if isinstance(item, Line) else item.line


def _count_before(ends: list[Line], line: Line) -> int:
    return bisect_left(ends, line.position, key=_POSITION)


def _ends(lines: Sequence[Line], facts: Sequence[Fact], known: int) -> dict[Stream, list[Line]]:
    """For each stream that was restarted, the last line of each attempt but the last."""
    streams: dict[Stream, list[Fact | Line]] = defaultdict(list)
    signs: dict[str, list[Fact]] = defaultdict(list)  # What a scheduler says is about every stream of its file.
    for fact in facts:
        if fact.by == "scheduler" and isinstance(fact, Exit | Stop):
            signs[fact.line.file].append(fact)
        elif fact.by != "system":
            streams[_stream(fact.line)].append(fact)
    for line in lines:
        if line.round and line.round.loop.gives_step and line.round.loop.likeness >= 3:
            streams[_stream(line)].append(line)
    for items in streams.values():
        items.sort(key=lambda item: _line(item).position)
    marked = {_stream(fact.line) for fact in facts if _may_part_attempts(fact)}
    ends = {
        stream: list(_restarts(items, signs[stream[0]], known))
        for stream, items in streams.items()
        if stream in marked or any(sign.line.position < _line(items[-1]).position for sign in signs[stream[0]][:1])
    }
    ends = {stream: found for stream, found in ends.items() if found}
    return ends | _across_files(streams, facts, ends)


def _may_part_attempts(fact: Fact) -> bool:
    return isinstance(fact, Exit | Stop) or (isinstance(fact, Mark) and fact.kind != "joined") or fact.pid is not None


def _restarts(items: Sequence[Fact | Line], signs: Sequence[Fact], known: int) -> Iterator[Line]:
    """`known` is how many restarts the folders of a --log-dir show, where the launcher's own log may show none."""
    is_summarised = any(isinstance(item, Fact) and item.tag in ("root-cause", "last-words") for item in items)
    attempt, count, seen = Attempt(), 0, 0
    for item in items:
        if seen < len(signs) and signs[seen].line.position < _line(item).position:
            upto = bisect_left(signs, _line(item).position, seen, key=lambda sign: sign.line.position)
            for sign in (signs[seen], *signs[max(seen + 1, upto - _SIGNS_PER_ITEM) : upto]):
                attempt.add(sign)
            seen = upto
        if attempt.is_followed_by(item, is_summarised) and (end := attempt.end or attempt.last):
            yield end
            attempt, count = Attempt(), count + 1
        attempt.add(item)
    if attempt.stop and attempt.end and count < known and not is_summarised:
        yield attempt.end


def _across_files(
    streams: dict[Stream, list[Fact | Line]], facts: Sequence[Fact], ends: dict[Stream, list[Line]]
) -> dict[Stream, list[Line]]:
    """A job's stops may go to its .err, while its ranks start afresh in its .out."""
    teardowns = _teardowns(facts)
    restarted = {file: len(found) for (file, _), found in ends.items()}
    added: dict[Stream, list[Line]] = {}
    for stream, items in streams.items():
        siblings = [file for file in teardowns.get(path_facts(stream[0]).source, {}) if file != stream[0]]
        if stream[0] in restarted or not siblings:
            continue
        stops = teardowns[path_facts(stream[0]).source][siblings[0]]
        fresh = list(_fresh_starts(items))
        if len(fresh) == restarted.get(siblings[0]):
            added[stream] = [end for end, _ in fresh]
            continue
        between = [
            (end, stop)
            for end, start in fresh
            for time, stop in stops
            if end.time and start.time and end.time - 1 <= time < start.time
        ]
        if between := list(dict(between).items()):
            added[stream] = [end for end, _ in between]
            if siblings[0] not in restarted:
                added[_stream(between[0][1])] = [stop for _, stop in between]
    return added


def _fresh_starts(items: Sequence[Fact | Line]) -> Iterator[tuple[Line, Line]]:
    attempt, previous = Attempt(), None
    for item in items:
        if previous and attempt.repeats(item):
            yield previous, _line(item)
            attempt = Attempt()
        attempt.add(item)
        previous = _line(item)


def _teardowns(facts: Sequence[Fact]) -> dict[str, dict[str, list[tuple[float, Line]]]]:
    """By source and file: when each run of exits and stops began, and its last line."""
    found: dict[str, dict[str, list[tuple[float, Line]]]] = defaultdict(lambda: defaultdict(list))
    open_in: set[str] = set()
    for fact in facts:
        line = fact.line
        if isinstance(fact, Exit | Stop) and fact.by != "worker":
            runs = found[path_facts(line.file).source][line.file]
            began = runs[-1][0] if runs else 0
            if line.file in open_in and not (began and line.time and line.time > began + 60):
                runs[-1] = began or line.time or 0, line
            else:
                runs.append((line.time or 0, line))
            open_in.add(line.file)
        elif isinstance(fact, Trouble):
            open_in.discard(line.file)
    return found
