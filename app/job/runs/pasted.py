"""Tells which of a post's excerpts are of one run. A post often shows a good run beside the bad one, in any order."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf
from typing import TypeVar

from parsers.facts import Exit, Fact, Identity, Mark, Membership, Trouble
from parsers.lines import Line

T = TypeVar("T")


@dataclass
class _Shown:
    """What an excerpt, or a run so far, shows."""

    starts: set[Hashable] = field(default_factory=set)  # What a rank says once.
    counts: list[int] = field(default_factory=list)
    has_output: bool = False
    has_trouble: bool = False
    has_finished: bool = False

    def add(self, other: "_Shown") -> None:
        self.starts |= other.starts
        self.counts += other.counts
        self.has_output |= other.has_output
        self.has_trouble |= other.has_trouble
        self.has_finished |= other.has_finished

    def cannot_go_on_with(self, other: "_Shown") -> bool:
        goes_back = bool(self.counts and other.counts) and other.counts[0] <= self.counts[0]
        goes_well = other.has_finished or (bool(other.counts) and not other.has_trouble)
        is_unlike = goes_well and (self.has_trouble or (other.has_finished and not self.counts and self.has_output))
        return bool(self.starts & other.starts) or goes_back or is_unlike or (self.has_finished and other.has_output)


def pasted_run_finder(lines: Sequence[Line], facts: Sequence[Fact]) -> Callable[[Line], int]:
    marks = [fact for fact in facts if isinstance(fact, Mark) and fact.kind == "excerpt"]
    starts: list[float] = []
    run, launch = _Shown(), None
    for mark, (start, end) in zip(marks, pairwise([*(mark.line.position for mark in marks), inf]), strict=False):
        excerpt = _shown(
            [line for line in _between(lines, start, end, lambda line: line.position) if line.file == mark.line.file],
            [f for f in _between(facts, start, end, lambda fact: fact.line.position) if f.line.file == mark.line.file],
        )
        if mark.tag == "pasted-launch" and run.has_output:
            launch = start
        elif excerpt.has_output:
            is_new = run.starts & excerpt.starts if mark.tag == "pasted-part" else run.cannot_go_on_with(excerpt)
            if is_new or (launch and (excerpt.starts or excerpt.counts or not run.starts)):
                starts.append(launch or start)
                run = _Shown()
            run.add(excerpt)
            launch = None
    return lambda line: bisect_right(starts, line.position)


def _between(items: Sequence[T], start: float, end: float, key: Callable[[T], int]) -> Sequence[T]:
    return items[bisect_left(items, start, key=key) : bisect_left(items, end, key=key)]


def _shown(lines: Sequence[Line], facts: Sequence[Fact]) -> _Shown:
    starts: set[Hashable] = {(f.rank, f.tag) for f in facts if isinstance(f, Identity) and f.rank is not None}
    inits = (fact for fact in facts if isinstance(fact, Membership) and fact.tag == "init")
    return _Shown(
        starts | {(init.line.speaker.host, init.group_rank) for init in inits},
        [line.round.count for line in lines if line.round and line.round.loop.may_be_training],
        has_output=any(line.kind != "launcher" for line in lines) or len(lines) > 1,
        has_trouble=any(
            (isinstance(f, Trouble) and f.handling != "mentioned") or (isinstance(f, Exit) and not f.is_clean)
            for f in facts
        ),
        has_finished=any(isinstance(fact, Mark) and fact.kind == "finish" for fact in facts),
    )
