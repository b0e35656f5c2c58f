"""Sorts an export's entries by source and time, in a temporary database, since there may be more than fit in memory."""

import sqlite3
from collections.abc import Iterator

from parsers.sources.exports.fields import Entry
from parsers.sources.intake import Intake

_BATCH = 2048


class Sorter:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("create table entry (number integer primary key, source int, time int, text blob)")
        self._batch: list[tuple[int, int, int, bytes]] = []
        self._sources: dict[str, int] = {}
        self._last_times: dict[int, int] = {}
        self._count = self._trend = 0
        self._has_plain_lines = False

    def add(self, entry: Entry) -> None:
        self._count += 1
        self._has_plain_lines |= entry.source is None and bool(entry.text)
        if not entry.text and entry.source is None:
            return
        if (name := entry.source or "") not in self._sources:
            if self._sources:
                self._intake.count_file()
            self._sources[name] = len(self._sources)
        source = self._sources[name]
        last = self._last_times.get(source, 0)
        time = self._last_times[source] = entry.time.nanoseconds if entry.time else last
        self._trend += (time > last) - (time < last) if last else 0
        prefix = f"[record {self._count}] {f'{entry.time.stamp} ' if entry.time else ''}"
        text = prefix + entry.text.replace("\n", f"\n{prefix}") + "\n"
        self._intake.count_bytes(len(prefix) * entry.text.count("\n"))
        self._batch.append((self._count, source, time, text.encode(errors="replace").replace(b"\x00", b"")))
        if len(self._batch) == _BATCH:
            self._flush()

    def sources(self) -> list[str]:
        """Plain lines have neither a source nor a time, so a file with any is a log as it stands."""
        self._flush()
        self._database.execute("create index by_time on entry (source, time)")
        return [""] if self._has_plain_lines else sorted(self._sources)

    def text_of(self, source: str) -> Iterator[bytes]:
        """Records of one instant, such as a traceback's, run in the direction of the rest."""
        if self._has_plain_lines:
            rows = self._database.execute("select text from entry order by number")
        else:
            query = "select text from entry where source = ? order by time, number * ?"
            rows = self._database.execute(query, (self._sources[source], -1 if self._trend < 0 else 1))
        while batch := rows.fetchmany(_BATCH):
            yield b"".join(text for (text,) in batch)

    def close(self) -> None:
        self._database.close()

    def _flush(self) -> None:
        self._database.executemany("insert into entry values (?, ?, ?, ?)", self._batch)
        self._batch.clear()
