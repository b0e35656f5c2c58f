"""TensorRT-LLM's hang detector, which prints each thread's stack outermost frame first."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from parsers.facts import Fact, Stack
from parsers.frames import frame
from parsers.lines import Line
from parsers.pattern import Pattern
from parsers.producers.detectors import ENGINE, killing

_FRAME = re.compile(r' *File "([^"]{1,400})", line (\d{1,9}), in (\S+)')
_LONGEST_STACK = 400


@dataclass(kw_only=True, slots=True, eq=False)
class ThreadHeader(Fact):
    pass


def assemble(headers: Sequence[ThreadHeader], _: object, lines: Sequence[Line]) -> Iterator[Stack]:
    """A rank's work is done in its executor's thread."""
    for header in headers:
        rows = list(_rows_below(header.line, lines))[::-1]
        frames = [frame(match[1], int(match[2]), match[3]) for _, match in rows]
        if any("_executor_loop" in each.function for each in frames):
            yield Stack(line=header.line, frames=frames, lines=[line for line, _ in rows])


def _rows_below(header: Line, lines: Sequence[Line]) -> Iterator[tuple[Line, re.Match[str]]]:
    start = bisect_right(lines, header.position, key=lambda line: line.position)
    for line in lines[start : start + _LONGEST_STACK]:
        if match := _FRAME.match(line.body):
            yield line, match
        elif not line.is_indented:
            return


PATTERNS = [
    Pattern(
        partial(killing, ENGINE),
        ["Hang detected "],
        r"Hang detected (?:after (?P<seconds>\d{1,9})(?:\.\d+)? seconds|on rank \d+ in PyExecutor)",
        {"[TRT-LLM] [RANK 1] [E] Hang detected after 300 seconds.": {"seconds": 300}, "[TRT-LLM] [E] Hang detected on rank 1 in PyExecutor; hard-killing and propagating to peer ranks.": {}},
        numbered=True,
    ),
    Pattern(ThreadHeader, [" stack trace:"], r"\[TRT-LLM\].{0,60}Thread \d+ stack trace:", {"[TRT-LLM] [RANK 1] [E] Thread 1403 stack trace:": {}}, numbered=True),
]  # fmt: skip
