"""Splits a block into records: lines, the parts of a line between carriage returns, and slices of a very long line."""

import re
from collections.abc import Sequence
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


def records(pieces: Sequence[bytes]) -> tuple[bytes, pl.DataFrame]:
    """The cleaned bytes, and for each record its `text`, the offset of its `end`, its `piece`, and `starts_line`."""
    cleaned = [_cleaned(piece) for piece in pieces]
    data, frame = _split(cleaned)
    if frame["text"].str.len_bytes().gt(LONGEST_RECORD + 1).any():
        data, frame = _split(
            [b"\n".join(b"\n\r ".join(slices(line)) for line in piece.split(b"\n")) for piece in cleaned]
        )
    if b"\r" not in data:
        return data, frame.with_columns(starts_line=True)
    text = pl.col("text")
    return data, frame.with_columns(starts_line=~text.str.starts_with("\r"), text=text.str.strip_prefix("\r "))


def _split(pieces: Sequence[bytes]) -> tuple[bytes, pl.DataFrame]:
    data = b"".join(pieces)
    frame = pl.read_lines(data, name="text").with_columns(end=(pl.col("text").str.len_bytes() + 1).cum_sum())
    piece_ends = pl.Series(list(accumulate(map(len, pieces))), dtype=frame["end"].dtype)
    firsts = frame["end"].search_sorted(piece_ends[:-1], side="right")
    marks = pl.zeros(frame.height, pl.UInt32, eager=True).scatter(firsts, 1)
    return data, frame.with_columns(piece=marks.cum_sum())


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
