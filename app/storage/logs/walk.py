"""Walks the stored lines in one direction, until it has enough of them or has done its share of work."""

from typing import TypeVar

import polars as pl

from app.storage.logs.queries import LONGEST_SHOWN, Filter, Line, RanksOf, matching_rows, severity, shown
from app.storage.logs.table import FileTable

# Work is counted in bytes unpacked and searched; the other steps are priced by how they compare with that.
WORK_PER_QUERY = 256 * 1024**2
_WORK_PER_CALL = 2 * 1024**2
_WORK_PER_LINE_JUDGED = 200
_WORK_PER_LINE_ATTRIBUTED = 1000
_MOST_FRAMES_AT_ONCE = 16

_Item = TypeVar("_Item")


class Walk:
    def __init__(self, table: FileTable, ranks_of: RanksOf | None, only: Filter, *, backwards: bool) -> None:
        self._table, self._ranks_of, self._only, self._backwards = table, ranks_of, only, backwards
        self._lines: list[Line] = []
        self._wanted = 0
        self._work = 0

    def run(self, cursor: int, count: int) -> tuple[list[Line], int | None]:
        """Up to `count` lines in the order of the log, and the cursor to go on from."""
        self._wanted = count
        stretches = self._table.stretches(self._only.files) or [range(self._table.line_count)]
        for stretch in self._in_order(stretches):
            frames = 1
            while left := self._beyond(cursor, stretch):
                if self._is_done():
                    return self._in_order(self._lines), cursor
                cursor = self._take_block(left, frames)
                frames = min(2 * frames, _MOST_FRAMES_AT_ONCE)
        return self._in_order(self._lines), None

    def _take_block(self, left: range, frames: int) -> int:
        place = left[-1] if self._backwards else left[0]
        pack, places = self._table.pack_at(place)
        left = _common(left, places)
        goal = left[0] if self._backwards else left[-1]
        block = pack.block(place - places.start, goal - places.start, frames, self._only.needle)
        first = places.start + block.first_line
        seen = _common(left, range(first, places.start + block.end_line))
        self._work += _WORK_PER_CALL + block.bytes_unpacked
        rows = matching_rows(block.text, first, seen, self._only)
        if rows is not None:
            self._work += _WORK_PER_LINE_JUDGED * (block.end_line - block.first_line)
            rows = rows.reverse() if self._backwards else rows
            while not rows.is_empty():
                taken = self._take_from_one_file(rows)
                last, rows = rows["place"][taken - 1], rows[taken:]
                if self._is_done():
                    return int(last if self._backwards else last + 1)
        return seen.start if self._backwards else seen.stop

    def _take_from_one_file(self, rows: pl.DataFrame) -> int:
        """How many of the rows it has dealt with."""
        name, places = self._table.file_at(rows["place"][0])
        missing = self._wanted - len(self._lines)
        rows = rows.filter(pl.col("place").is_between(places[0], places[-1]))
        rows = rows.head(missing) if self._only.rank is None else rows
        self._work += _WORK_PER_CALL + _WORK_PER_LINE_ATTRIBUTED * rows.height
        numbers = rows["place"] - places.start + 1
        ranks = self._ranks_of(name, rows["text"].str.head(LONGEST_SHOWN), numbers) if self._ranks_of else None
        rows = rows.with_columns(rank=ranks if ranks is not None else pl.lit(None, pl.Int64)).with_row_index()
        kept = (rows if self._only.rank is None else rows.filter(pl.col("rank") == self._only.rank)).head(missing)
        self._lines += (
            Line(
                file=name,
                number=place - places.start + 1,
                text=shown(text, self._only.search),
                rank=rank,
                severity=grade,
                shortened=len(text) > LONGEST_SHOWN,
            )
            for place, text, rank, grade in kept.select("place", "text", "rank", grade=severity()).iter_rows()
        )
        return int(kept["index"][-1]) + 1 if kept.height == missing else rows.height

    def _is_done(self) -> bool:
        return len(self._lines) >= self._wanted or self._work >= WORK_PER_QUERY

    def _beyond(self, cursor: int, places: range) -> range:
        return _common(places, range(cursor) if self._backwards else range(cursor, places.stop))

    def _in_order(self, items: list[_Item]) -> list[_Item]:
        return items[::-1] if self._backwards else items


def _common(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))
