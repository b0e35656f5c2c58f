"""Splits a block into records: lines, the parts of a line between carriage returns, and slices of a very long line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import polars as pl

from parsers.escapes import ESCAPES
from parsers.scan.drawings import BOX_DRAWING, undrawn

LONGEST_RECORD = 16 * 1024
_SLICE = LONGEST_RECORD - 16
_OVERLAP = 2 * 1024  # Slices overlap, so that a message that one of them cuts is whole in the next.

_ESCAPES = re.compile(ESCAPES.encode())
_TYPESET = {"\xa0": " ", "\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"'}  # By a forum or a chat.
_CLOUDWATCH = {b"#033[": b"\x1b[", b"#015": b"\r", b"#011": b"\t"}


@dataclass(frozen=True)
class Records:
    data: bytes  # Cleaned.
    text: pl.Series
    ends: pl.Series  # Each record's, as an offset into `data`.
    firsts: pl.Series  # Each piece's first record.
    continuations: pl.Series  # The records that go on with a line.


def records(pieces: Sequence[bytes]) -> Records:
    return _split([_cleaned(piece) for piece in pieces])


def _split(pieces: Sequence[bytes], is_sliced: bool = False) -> Records:
    data = b"".join(pieces)
    text = pl.read_lines(data, name="text").to_series()
    lengths = text.str.len_bytes()
    if not is_sliced and lengths.gt(LONGEST_RECORD + 1).any():
        return _split(list(map(_sliced, pieces)), is_sliced=True)
    ends = (lengths + 1).cum_sum()
    firsts = ends.search_sorted(pl.Series([0, *accumulate(map(len, pieces[:-1]))], dtype=ends.dtype), side="right")
    if b"\r" not in data:
        return Records(data, text, ends, firsts, firsts.clear())
    return Records(data, text.str.strip_prefix("\r "), ends, firsts, text.str.starts_with("\r").arg_true())


def _sliced(piece: bytes) -> bytes:
    return b"\n".join(b"\n\r ".join(slices(line)) for line in piece.split(b"\n"))


def _cleaned(data: bytes) -> bytes:
    """No colours, a newline at the end, and \\r only as the first byte of a record that goes on with a line."""
    if b"#" in data:
        for escaped, character in _CLOUDWATCH.items():
            data = data.replace(escaped, character)
    if b"\x1b" in data:
        data = _ESCAPES.sub(b"", data)
    if b"\xc2" in data or b"\x80" in data:
        for typeset, plain in _TYPESET.items():
            data = data.replace(typeset.encode(), plain.encode())
    if BOX_DRAWING in data:
        data = undrawn(data)
    if not data.endswith(b"\n"):
        data += b"\n"
    if b"\r" in data:
        # The space keeps the line reader from taking \r for half of a line end.
        data = re.sub(rb"\r+", b"\r", data) if b"\r\r" in data else data
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n\r ")
    return data


def slices(record: bytes) -> list[bytes]:
    """Each is short enough to be a record, and starts at the start of a character."""
    starts = range(0, max(len(record) - _OVERLAP, 1), _SLICE - _OVERLAP)
    return [record[_character_start(record, start) : _character_start(record, start + _SLICE)] for start in starts]


def _character_start(data: bytes, offset: int) -> int:
    while 0 < offset < len(data) and data[offset] & 0xC0 == 0x80:
        offset -= 1
    return offset
