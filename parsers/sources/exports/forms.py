"""The forms of an export. Each gives flat records, and JSON lines also the plain lines between them."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import BytesIO
from itertools import chain

from parsers.sources.exports.names import MESSAGES, TIMES, leaf
from parsers.sources.exports.records import Record, records_in
from parsers.sources.json_events import BadJson, events_of
from parsers.sources.stream import whole_lines

Form = Callable[[Iterable[bytes], bool], Iterator[Record | str]]  # The flag says that the bytes are the whole file.
MALFORMED = (BadJson, csv.Error)

LONGEST_LINE = 16 * 1024**2
_JSON_LINE = re.compile(rb'(?m)^\{ ?".*\}\r?$')
_TIMED_LINE = re.compile(rb"(?m)^(\d{13,19})\t(?:[\dTZ:.+-]{20,35}\t)?(.*)")
_HEADING = re.compile(r"[\w@ .()/\[\]-]{1,80}")
_LINES_JUDGED = 8 * 1024

csv.field_size_limit(LONGEST_LINE)


def form_of(head: bytes) -> Form | None:
    if _JSON_LINE.search(head, 0, _LINES_JUDGED) and not head.lstrip().startswith((b"[\n", b"[{", b"[\r")):
        return json_lines
    if re.match(rb'\s*(?:\[\s*){0,3}(?:\{\s*"|"\d{10})', head):
        return json_document
    if len(_TIMED_LINE.findall(head, 0, _LINES_JUDGED)) > 1 and head.startswith((b"Common labels", b"Line limit")):
        return _grafanas_text
    first = head[:_LINES_JUDGED].partition(b"\n")[0].decode(errors="replace").strip()
    for delimiter in ",;\t":
        names = [name.strip('" ') for name in first.split(delimiter)]
        is_a_heading = len(names) > 1 and all(_HEADING.fullmatch(name) and not name[0].isdigit() for name in names)
        if is_a_heading and any(leaf(name) in (*MESSAGES, *TIMES) for name in names):
            return partial(_table, delimiter)
    return None


def json_document(chunks: Iterable[bytes], is_whole: bool) -> Iterator[Record]:
    return records_in(events_of(chunks, is_whole))


def json_lines(chunks: Iterable[bytes], _: bool) -> Iterator[Record | str]:
    for line in _lines(chunks):
        try:
            records: list[Record | str] = [*json_document([line], True)] if line.startswith(b"{") else []
        except BadJson:
            records = []
        yield from records or [line.decode(errors="replace").rstrip("\r\n")]


def _table(delimiter: str, chunks: Iterable[bytes], _: bool) -> Iterator[Record | str]:
    rows = csv.reader((line.decode(errors="replace") for line in _lines(chunks)), delimiter=delimiter)
    names = next(rows)
    for row in filter(None, rows):
        is_a_record = len(row) == len(names)
        yield (
            {name: cell for name, cell in zip(names, row, strict=True) if cell} if is_a_record else delimiter.join(row)
        )


def _grafanas_text(chunks: Iterable[bytes], _: bool) -> Iterator[Record]:
    for line in filter(None, map(_TIMED_LINE.match, _lines(chunks))):
        yield {"timestamp": line[1].decode(), "line": line[2].decode(errors="replace")}


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    return chain.from_iterable(map(BytesIO, whole_lines(chunks, LONGEST_LINE)))
