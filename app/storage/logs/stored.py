"""All the logs of one diagnosis."""

from collections.abc import Iterator, Sequence
from itertools import islice

from app.report import FileInfo, Lane
from app.storage.logs.pack import Pack
from app.storage.logs.queries import Filter, Line, Page, RanksOf
from app.storage.logs.table import FileTable, UnknownFile
from app.storage.logs.walk import Walk
from parsers.sources import Document, Intake

MOST_LINES = 2000
_EVERYTHING = Filter()


class StoredLogs:
    def __init__(self, packs: Sequence[Pack], ranks_of: RanksOf | None = None) -> None:
        """`ranks_of(file_name, lines, their_numbers)` gives each line's global rank. Without it, no line has one."""
        self._table = FileTable(packs)
        self._ranks_of = ranks_of
        self.line_count = self._table.line_count
        self.masked_secrets = sum(pack.contents.masked_secrets for pack in packs)

    def documents(self, intake: Intake) -> Iterator[Document]:
        for pack, names in self._named_packs():
            intake.problems += pack.contents.problems
            yield from pack.documents(names, intake)

    def files(self) -> list[FileInfo]:
        return [
            FileInfo(name=name, kind="dump" if number in pack.contents.dumps else "log", bytes=size, lines=lines)
            for pack, names in self._named_packs()
            for number, (name, size, lines) in enumerate(
                zip(names, pack.contents.sizes, pack.contents.lines, strict=True)
            )
        ]

    def around(self, file: str, line: int, only: Filter = _EVERYTHING, count: int = 200) -> Page:
        """Half of `count` lines before that line, and the rest from it on."""
        places, count = self._table.places(file), min(count, MOST_LINES)
        cursor = places.start + max(min(line, len(places)) - 1, 0)
        before, earlier = self._walk(cursor, only, count // 2, backwards=True)
        after, later = self._walk(cursor, only, count - count // 2, backwards=False)
        return Page(lines=before + after, earlier=earlier, later=later)

    def after(self, cursor: int | None, only: Filter = _EVERYTHING, count: int = 200) -> Page:
        cursor = cursor or 0
        lines, later = self._walk(cursor, only, count, backwards=False)
        return Page(lines=lines, earlier=self._walk(cursor, only, 0, backwards=True)[1], later=later)

    def before(self, cursor: int | None, only: Filter = _EVERYTHING, count: int = 200) -> Page:
        cursor = self.line_count if cursor is None else cursor
        lines, earlier = self._walk(cursor, only, count, backwards=True)
        return Page(lines=lines, earlier=earlier, later=self._walk(cursor, only, 0, backwards=False)[1])

    def last_lines(self, lane: Lane, count: int = 40) -> Page:
        """From the file that the lane ends in."""
        last = next((moment.file for moment in lane.moments if moment.kind == "last-line" and moment.line), None)
        return self.lines_of(lane, last, count) if last else Page(lines=[], earlier=None, later=None)

    def lines_of(self, lane: Lane, file: str, count: int) -> Page:
        """The report knows where the lane ends, which may be gigabytes before the log does, or in an earlier attempt.

        A lane of unknown rank gets all that the file has up to there.
        """
        places = self._table.places(file)
        last = next((m.line for m in lane.moments if m.kind == "last-line" and m.file == file), None)
        first, end = dict(zip(lane.sources, lane.extents, strict=False)).get(file, (1, len(places)))
        # The last line is the lane's on the report's word, whatever its prefix says.
        closing = self.around(file, last, Filter(files=[file]), 1).lines if last else []
        cursor = places.start + (last - 1 if last else end)
        page = self.before(cursor, Filter(files=[file], rank=lane.rank), count - len(closing))
        lines = [line for line in page.lines if line.number >= first] + closing
        later = cursor + len(closing)
        return Page(lines=lines, earlier=page.earlier, later=later if later < places.stop else None)

    def count(self, only: Filter) -> tuple[int, bool]:
        """How many lines match, and whether that is all of them."""
        lines, later = self._walk(0, only, MOST_LINES, backwards=False)
        return len(lines), later is None

    def place_of(self, file: str) -> tuple[int, int]:
        """The number of its pack, and its own in that."""
        for place, (_, names) in enumerate(self._named_packs()):
            if file in names:
                return place, names.index(file)
        raise UnknownFile(file)

    def _walk(self, cursor: int, only: Filter, count: int, *, backwards: bool) -> tuple[list[Line], int | None]:
        walk = Walk(self._table, self._ranks_of, only, backwards=backwards)
        return walk.run(max(min(cursor, self.line_count), 0), min(count, MOST_LINES))

    def _named_packs(self) -> Iterator[tuple[Pack, list[str]]]:
        names = iter(self._table.names)
        return ((pack, list(islice(names, len(pack.contents.names)))) for pack in self._table.packs)
