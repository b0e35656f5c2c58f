"""Finds a prefix of the script's own, such as `[GPU2]` or `w3`, that tells its ranks apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from parsers.facts import Fact, Membership
from parsers.learning.templates import Column, Table, opening_of
from parsers.lines import Line, Speaker

_NUMBERS_LOOKED_AT = 5
_LONGEST_LEAD = 60
_IN_A_PATH = re.compile(r"[./]#|#[._]")


def learn_prefix(tables: Sequence[Table], lines: Sequence[Line], facts: Sequence[Fact]) -> set[Column]:
    """Gives the lines that have it speakers of their own, and returns its columns."""
    candidates: dict[tuple[str, str], list[Column]] = defaultdict(list)
    for table in (table for table in tables if not table.is_listing):
        for column in [column for column in table.columns if column.integers][:_NUMBERS_LOOKED_AT]:
            if len(column.place) <= _LONGEST_LEAD and not _IN_A_PATH.search(f"{column.before[-1:]}#{column.after[:1]}"):
                candidates[column.label or column.before[-1:], column.after[:1]].append(column)
    sizes = {
        fact.group_size for fact in facts if isinstance(fact, Membership) and fact.group_size and not fact.is_asked_for
    }
    found = [(columns, first) for columns in candidates.values() if (first := _first_value(columns, sizes)) is not None]
    if not found:
        return set()
    columns, first = max(found, key=lambda pair: (len(_cells(pair[0])), len({value for _, value in _cells(pair[0])})))
    speakers: dict[tuple[Speaker, int], Speaker] = {}
    for line, value in (*_cells(columns), *_quoting(lines, columns)):
        if line.speaker.rank is None and line.speaker.said_rank is None:
            key = line.speaker, value
            speakers[key] = speakers.get(key) or replace(line.speaker, said_rank=value - first, is_learnt=True)
            line.speaker = speakers[key]
    return set(columns)


def _quoting(lines: Sequence[Line], prefix: Sequence[Column]) -> list[tuple[Line, int]]:
    """A script also logs its libraries' messages under its prefix."""
    places, values = {column.place for column in prefix}, {value for _, value in _cells(prefix)}
    openings = (opening_of(line, 2 * _LONGEST_LEAD) for line in lines if line.kind == "library")
    columns = [column for table in openings for column in table.columns if column.place in places and column.integers]
    return [(line, value) for line, value in _cells(columns) if value in values]


def _cells(columns: Sequence[Column]) -> list[tuple[Line, int]]:
    return [cell for column in columns for cell in zip(column.table.lines, column.integers or (), strict=True)]


def _first_value(columns: Sequence[Column], sizes: set[int]) -> int | None:
    """0 or 1, if the values are the job's ranks counted from there."""
    counts = Counter(value for column in columns for value in column.integers or ())
    first, size = min(counts), len(counts)
    if first > 1 or size < 2 or max(counts) != first + size - 1 or counts.total() <= size:
        return None
    is_stated = size in sizes or any(
        size in set(other.integers or ()) and len(set(other.integers or ())) == 1
        for column in columns
        if len(set(column.integers or ())) == size
        for other in column.table.columns
    )
    if size < max(sizes, default=0) or (first and not is_stated):
        return None  # A number on each node, or in each group.
    cells = sorted(_cells(columns), key=lambda cell: cell[0].position)
    if any(line.speaker.rank is not None and line.speaker.rank != value - first for line, value in cells):
        return None
    in_step = any(map(_keep_step, columns))
    if len(columns) == 1 and not in_step:
        return None  # One field of one message, such as a roll call's local rank.
    voices = {(line.speaker.stream, value) for line, value in cells}
    if len(voices) == len({stream for stream, _ in voices}):
        return first  # Each stream keeps to one value.
    if len(voices) >= 2 * size or counts.total() < 2 * size:
        return None
    values = [value for _, value in cells]
    falls = sum(later < earlier for earlier, later in pairwise(values))
    # A loop over devices or layers is always in order, and an outer counter never goes back.
    in_disorder = sum(later not in (earlier, earlier + 1, first) for earlier, later in pairwise(values)) > 1
    return (
        first
        if falls and ((in_step and (is_stated or columns[0].total is None)) or (in_disorder and len(columns) > 1))
        else None
    )


def _keep_step(column: Column) -> bool:
    """A number after it rises, and each of the prefix's values prints it once."""
    ranks = column.integers or []
    for later in column.table.columns[column.index + 1 :]:
        counts = later.integers or []
        pairs = list(zip(ranks, counts, strict=False))
        if 2 < len(set(counts)) < 0.75 * len(counts):
            last: dict[int, int] = {}
            rises = 0
            for rank, count in pairs:
                rises, last[rank] = rises + (count > last.get(rank, -1)), count
            if rises > 0.8 * len(pairs):
                return True
    return False
