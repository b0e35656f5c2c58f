"""Mends a log that was copied from a terminal, which broke every long line at its own width or at the space before."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple
from unicodedata import east_asian_width

_SAMPLE_BYTES = 32 * 1024
_WIDTHS = range(40, 500)
_MOST_ROWS = 200
_STARTS_A_LINE = re.compile(
    r"\s*$| {4}|\s*\d+: |\[(?:rank\d|default\d|pod/|record |cell |[IWEF][\d ]|\d+,\d|\d{4}-)|[IWE]\d{4} \d"
    r"|\d{4}-\d\d-\d\d[ T]|[\w.-]+:\d+:\d+ \["
    r"|Traceback |\s+File \"|\(\w+ pid=|(?:INFO|WARNING|ERROR)[: ]|[\w.]+Error: |(?:srun|slurmstepd): "
    r"|terminate called|frame #"
)
_RULE = re.compile(r"[=*-]{8}")
_TELLING = re.compile(r"\[rank\d|\.cpp:\d|Error|NCCL|torch|slurmstepd|srun: ")


class _Wrap(NamedTuple):
    width: int
    at_spaces: bool

    def is_full(self, row: str) -> bool:
        """A wide character fills two cells, and a selector none; `fold` counts bytes."""
        if row.isascii():
            return len(row) == self.width
        wide = sum(east_asian_width(character) == "W" or character == "\ufe0f" for character in row)
        return len(row) - wide <= self.width <= len(row) + wide + 1 or self.width - 3 <= len(row.encode()) <= self.width

    def joint(self, first: str, row: str, following: str) -> str | None:
        """What was between the two rows, if the second goes on with the first. Some terminals drop a last space."""
        if row.endswith("   ") or not row or not _continues(first, row, following):
            return None
        if self.at_spaces:
            is_cut = (
                _overflows(row, following, self.width) if row.endswith(" ") else self.is_full(row) and " " not in row
            )
            return "" if is_cut else None
        return "" if self.is_full(row) else " " if self.is_full(f"{row} ") else None


def _continues(first: str, row: str, following: str) -> bool:
    """A row that begins as its line does has a prefix of its own."""
    if _RULE.match(row) or _RULE.match(following):
        return set(row + following) == {row[0]}
    is_alike = re.sub(r"\d", "", first[:4]) == re.sub(r"\d", "", following[:4])
    return not (is_alike or _STARTS_A_LINE.match(following)) or row.count("***") == following.count("***") == 1


def _wrap_of(sample: bytes) -> _Wrap | None:
    """No row is longer than the width, and what follows most of those that fill it is no new line."""
    if max(map(len, sample.split(b"\n"))) >= 4 * _WIDTHS.stop:
        return None
    rows = sample.decode(errors="ignore").replace("\r\n", "\n").split("\n")
    width = max((len(row) for row in rows if row.isascii() and "\r" not in row), default=0)
    if width not in _WIDTHS:
        return None
    pairs = [pair for pair in pairwise(rows) if not (_RULE.match(pair[0]) or pair[0].endswith("  "))]
    spaced = [(row, after) for row, after in pairs if row.endswith(" ") and _overflows(row, after, width)]
    full = [(row, after) for row, after in pairs if len(row) == width]
    at_spaces = sum(_continues(row, row, after) and len(row) < width for row, after in spaced) > len(full) // 20
    full = [*spaced, *(pair for pair in full if " " not in pair[0])] if at_spaces else full
    broken = [(row, after) for row, after in full if _continues(row, row, after) and not row.endswith(".")]
    # A script's longest line is often followed by a plain one, but a terminal breaks a stamped or fatal line.
    telling = [(row, after) for row, after in broken if _TELLING.search(row) or _STARTS_A_LINE.match(row)]
    are_unlike = len({re.sub(r"\d+", "", after) for _, after in broken}) > 1
    is_mid_sentence = all(re.match(r" ?[a-z\d(]", after) for _, after in broken)
    is_sure = is_mid_sentence and (are_unlike or any(_TELLING.search(row) for row, _ in broken))
    is_wrapped = telling and len(broken) >= max(2 if is_sure else 3, 0.6 * len(full)) and (are_unlike or is_sure)
    return _Wrap(width, at_spaces) if is_wrapped or any(_is_left_open(*pair) for pair in telling) else None


def _overflows(row: str, following: str, width: int) -> bool:
    """The next word would not have fitted."""
    return len(row.encode()) + len(following.partition(" ")[0].encode()) >= width


def _is_left_open(row: str, following: str) -> bool:
    return row.count("***") == following.count("***") == 1 or (
        row.count("(") > row.count(")") and following.count(")") > following.count("(")
    )


def unwrapped(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """A log's long lines may all be at its end, so that is judged too."""
    chunk, is_first = next(chunks, b""), True
    while chunk:
        following = next(chunks, b"")
        ends = [chunk[:_SAMPLE_BYTES]] * is_first
        ends += [chunk[-_SAMPLE_BYTES:]] * (not following and (len(chunk) > _SAMPLE_BYTES or not is_first))
        if ends and (wrap := _wrap_of(b"\n".join(ends))):
            yield from _joined(chain([chunk, following], chunks), wrap)
            return
        yield chunk
        chunk, is_first = following, False


def _joined(chunks: Iterable[bytes], wrap: _Wrap) -> Iterator[bytes]:
    """Each line whole on its first row, with its other rows left empty so that line numbers hold."""
    held, line = "", ""
    rows: list[str] = []
    for chunk in chunks:
        *complete, held = (held + chunk.decode()).split("\n")
        lines = []
        for row in (row.removesuffix("\r") for row in complete):
            joint = wrap.joint(rows[0], rows[-1].rpartition("\r")[2], row) if 0 < len(rows) < _MOST_ROWS else None
            if joint is None:
                lines.append(line + "\n" * len(rows))
                line, rows = "", []
            line += (joint or "") + row
            rows.append(row)
        if len(held) > _SAMPLE_BYTES:
            lines.append(line + "\n" * len(rows) + held)
            held, line, rows = "", "", []
        yield "".join(lines).encode()
    joint = wrap.joint(rows[0], rows[-1], held) if rows and held else None
    yield (line + ("\n" * len(rows) + held if joint is None else joint + held + "\n" * len(rows))).encode()
