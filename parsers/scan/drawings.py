"""Turns the tracebacks that rich and loguru draw into Python's own, on the same lines.

Both quote source and variables that the job never printed, and rich wraps its paths and its message.
"""

import re
from dataclasses import dataclass

BOX_DRAWING = b"\x94"  # The second byte of its characters. One byte is far quicker to search for than two.

_VALUES = re.compile(r"(?m)^[^│└\n]{0,200} {4}[│ ]*└ .*$")
_TOP = re.compile(r"(.{0,200}?)╭─+ Traceback \(most recent call last\) ─+╮")
_FRAME = re.compile(r"(.+):(\d+) ?in ?(\S+)")
_QUOTED = re.compile(r"(?:❱| ) +\d+(?: |$)|[╭│╰]")
_LONGEST_PATH = 600


@dataclass
class _Box:
    width: int
    first: int = 0  # The row on which the frame's heading, or the message, began.
    text: str = ""
    last: str = ""  # The message's latest row.
    is_closed: bool = False


def undrawn(data: bytes) -> bytes:
    text = data.decode(errors="replace")
    text = _VALUES.sub("", text) if "└ " in text else text
    if "─ Traceback (most" not in text:
        return text.encode()
    rows = text.split("\n")
    boxes: dict[str, _Box] = {}  # By their lines' prefix, since ranks draw at once.
    for index, row in enumerate(rows):
        if top := "╭" in row and _TOP.match(row):
            boxes[_without_times(top[1])] = _Box(top.end() - top.end(1))
            rows[index] = f"{top[1]}Traceback (most recent call last):"
        elif (edge := re.search("[│╰]", row[:200])) and (box := boxes.get(_without_times(row[: edge.start()]))):
            _read_row(box, rows, index, edge.start())
        elif boxes and (prefix := _prefix_among(boxes, row)) is not None and boxes[prefix].is_closed:
            goes_on = _read_message(boxes[prefix], rows, index, len(prefix))
            if not goes_on:
                del boxes[prefix]
    return "\n".join(rows).encode()


def _without_times(prefix: str) -> str:
    """It keeps its length."""
    return re.sub(r"\d[\d:.,T-]{7,}|(?<=\[record )\d+", lambda time: "0" * len(time[0]), prefix)


def _prefix_among(boxes: dict[str, _Box], row: str) -> str | None:
    start = _without_times(row[:200])
    ends = (len(start), *(match.end() for match in re.finditer(r"[ :\]]", start)), 0)
    return next((start[:end] for end in sorted(ends, reverse=True) if start[:end] in boxes), None)


def _read_row(box: _Box, rows: list[str], index: int, start: int) -> None:
    prefix, drawn = rows[index][:start], rows[index][start:].rstrip()
    inside, rows[index] = drawn[2:-1].rstrip(), ""
    box.is_closed = drawn.startswith("╰")
    if box.is_closed or not inside or _QUOTED.match(inside):
        box.text = ""
        return
    box.first, box.text = box.first if box.text else index, (box.text + inside)[-_LONGEST_PATH:]
    if frame := _FRAME.fullmatch(box.text):
        rows[box.first] = f'{prefix}  File "{frame[1]}", line {frame[2]}, in {frame[3]}'


def _read_message(box: _Box, rows: list[str], index: int, start: int) -> bool:
    """Whether the row is a part of it."""
    text = rows[index][start:].rstrip("\r")
    if box.last:
        if not text or len(text) > box.width or len(box.last.rstrip()) + len(text.split(" ")[0]) < box.width:
            return False
        is_cut = len(box.last) == box.width and " " not in box.last
        rows[box.first], rows[index] = rows[box.first].rstrip() + " " * (not is_cut) + text, ""
    else:
        box.first = index
    box.last = text
    return True
