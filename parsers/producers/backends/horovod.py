"""Horovod's stall inspector, which runs on rank 0 and lists the ranks that have not submitted a tensor."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from parsers.facts import Fact, Wait
from parsers.lines import Line
from parsers.pattern import Pattern
from parsers.producers.detectors import JOB, killing

# The rank at its start looks like srun's label, so it is searched for in the whole line.
_ROW = re.compile(r"(\d{1,6})!?: \[[^\]]*\]?$")
_MOST_ROWS = 4096

_named = partial(Wait, tag="horovod", handling="mentioned", operation="a Horovod collective")


@dataclass(kw_only=True, slots=True, eq=False)
class StallHeader(Fact):
    pass


def assemble(headers: Sequence[StallHeader], _: object, lines: Sequence[Line]) -> Iterator[Wait]:
    """Each report replaces the one before it."""
    latest = {header.line.file: header for header in headers}
    for header in headers:
        start = bisect_right(lines, header.line.position, key=lambda line: line.position)
        for line in lines[start : start + _MOST_ROWS]:
            if not (row := _ROW.search(line.text[:2000])):
                break
            line.kind = "library"
            if header is latest[header.line.file]:
                yield _named(line=line, highlight=row.span(), missing=(int(row[1]),))


PATTERNS = [
    Pattern(StallHeader, ["Missing ranks:", "Stalled ranks:"], r"(?:^|deadlock\. )(?:Missing|Stalled) ranks:$", {"Missing ranks:": {}, "Stalled ranks:": {}}),
    Pattern(_named, ["[missing ranks: "], r"\S+ \[missing ranks: (?P<missing>[\d, ]+)\]", {"HorovodAllreduce_1 [missing ranks: 2, 5]": {"missing": (2, 5)}}, numbered=True),
    Pattern(partial(Wait, tag="horovod", handling="mentioned"), ["tensors were submitted to be reduced"], r"One or more tensors were submitted to be reduced", {"One or more tensors were submitted to be reduced, gathered or broadcasted by subset of ranks": {}}),
    Pattern(partial(killing, JOB), ["is stalled for longer than"], r"is stalled for longer than (?P<seconds>\d{1,9}) seconds\. Will shutdown", {'One or more rank (marked by "!") is stalled for longer than 120 seconds. Will shutdown.': {"seconds": 120}}),
]  # fmt: skip
