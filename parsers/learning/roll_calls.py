"""Finds a line that every process prints, with one number that runs through its ranks and one that is their count."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from parsers.facts import Fact, Identity, Membership
from parsers.learning import hints
from parsers.learning.templates import Column, Table
from parsers.lines import LARGEST_RANK, Line

_MOST_REPEATS = 8  # Once in each run.
_LEAST_PID = 30
_SECONDS_TO_START = 600


def roll_calls(tables: Sequence[Table], facts: Sequence[Fact], prefix: Collection[Column]) -> Iterator[Fact]:
    known = {fact.line for fact in facts if isinstance(fact, Identity)}
    stated = max((f.group_size or 0 for f in facts if isinstance(f, Membership) and not f.is_asked_for), default=0)
    heard = {fact.line.speaker.rank for fact in facts} | {fact.rank for fact in facts}
    least = max(stated, *(rank + 1 for rank in heard if rank is not None), 0)
    # A host's name may make the lines' words differ, so only those next to the number must agree.
    candidates: dict[tuple[str, str, int], list[Column]] = defaultdict(list)
    for table in (table for table in tables if table.lines[0] not in known and not table.is_listing):
        for column in (column for column in table.columns if column.integers):
            candidates[column.label, column.next_word, len(table.columns) - column.index].append(column)
    alone = [[column] for columns in candidates.values() if 1 < len(columns) <= _MOST_REPEATS for column in columns]
    calls = [
        call for columns in (*candidates.values(), *alone) if (call := _call(columns, least, columns[0] in prefix))
    ]
    size, claims = max(calls, key=lambda call: (len({rank for _, rank in call[1]}), call[0]), default=(0, []))
    exact = (
        f.group_size
        for f in facts
        if isinstance(f, Membership) and f.tag.startswith(("introduction", "stated", "lightning"))
    )
    if set(exact) <= {None, size}:
        pids = _pids({line for line, _ in claims}, tables, {fact.pid or fact.line.speaker.pid for fact in facts})
        for line, rank in claims:
            yield Identity(line=line, tag="introduction", rank=rank, pid=pids.get(line))
            yield Membership(line=line, tag="introduction: learnt", rank=rank, group_size=size)


def _pids(lines: set[Line], tables: Sequence[Table], known: set[int | None]) -> dict[Line, int]:
    """A number in the roll call is a pid if a launcher names one of its values as such."""
    columns = (column for table in tables if table.lines[0] in lines for column in table.columns if column.integers)
    column = next(
        (
            c
            for c in columns
            if len(set(c.integers or ())) > 1 and min(c.integers or ()) > _LEAST_PID and known & set(c.integers or ())
        ),
        None,
    )
    return dict(zip(column.table.lines, column.integers or (), strict=True)) if column else {}


def _call(columns: Sequence[Column], least: int, is_prefix: bool) -> tuple[int, list[tuple[Line, int]]] | None:
    counts = Counter(value for column in columns for value in column.integers or ())
    if len(counts) < 2 or max(counts.values()) > _MOST_REPEATS or not (size := _size(columns, counts)) or size < least:
        return None
    first = int(size in counts)
    cells = [
        (line, value - first) for c in columns for line, value in zip(c.table.lines, c.integers or (), strict=True)
    ]
    cells.sort(key=lambda cell: cell[0].position)
    main = columns[0]
    is_a_counter = not is_prefix and (hints.STEP.search(main.label) or hints.EPOCH.search(main.label))
    if _is_local(cells) or main.label.startswith(("local", "node")) or is_a_counter:
        return None
    is_whole = len(counts) == size
    by_stream = len({(line.speaker.stream, rank) for line, rank in cells}) == len(
        {line.speaker.stream for line, _ in cells}
    )
    in_disorder = any(later not in (earlier + 1, 0) for (_, earlier), (_, later) in pairwise(cells)) or cells[0][1] > 0
    is_chore = hints.CHORE.search(main.label)
    at_once = is_whole and size == least and not first and not is_chore
    is_of_processes = is_prefix or by_stream or hints.PROCESS.search(main.label) or at_once
    is_once_each = max(counts.values()) == 1 and not any(
        len(set(c.decimals)) > 1 for c in main.table.columns[main.index :]
    )
    return (size, cells) if is_of_processes or (in_disorder and is_whole and is_once_each and not is_chore) else None


def _size(columns: Sequence[Column], counts: Counter[int]) -> int | None:
    """The constant that the values fill. Where some are missing, it must stand right after them."""
    constants = [
        {
            other.integers[0]
            for other in column.table.columns
            if other is not column and other.stands_alone and other.integers and len(set(other.integers)) == 1
        }
        for column in columns
    ]
    shared, lowest, highest = set.intersection(*constants), min(counts), max(counts)
    if len(counts) in shared and lowest <= 1 and highest == lowest + len(counts) - 1:
        return len(counts)
    total = columns[0].total
    size = total.integers[0] if total and total.integers else 0
    # With neither end present, it cannot be told whether they count from 0 or from 1.
    return size if size in shared and size <= LARGEST_RANK and (lowest == 0) != (highest == size) else None


def _is_local(cells: Sequence[tuple[Line, int]]) -> bool:
    """It contradicts a rank that its line has already, or streams that run side by side give the same number."""
    if any(said not in (None, rank) for line, rank in cells for said in (line.speaker.rank, line.speaker.said_rank)):
        return True
    lowest = min(rank for _, rank in cells)
    firsts = {line.speaker.stream: line.stamp for line, rank in reversed(cells) if rank == lowest}.values()
    times = sorted((stamp.in_year(2000) or 0) if stamp else 0 for stamp in firsts)
    return any(later - earlier < _SECONDS_TO_START for earlier, later in pairwise(times))
