"""The terms of the analysis: a process's state, an unfinished operation, and the causal graph's nodes and edges."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Literal

from app.job.process import Process
from parsers.facts import Error, Exit, Fact, Wait
from parsers.lines import Line

State = Literal["waiting", "failed", "died", "left", "behind", "stopped", "unseen"]
Kind = Literal[
    "outside",
    "failed",
    "died",
    "left",
    "behind",
    "silent",
    "unseen",
    "cycle",
    "operation",
    "waiting",
    "stop",
    "stall",
    "lead",
    "finish",
]
Basis = Literal["check", "operations", "numbers", "call-sites", "rank-0-only", "threads"]
Relation = Literal["holds up", "blocks", "strikes", "precedes", "ends"]


class Proof(IntEnum):
    SHOWN = 0
    INFERRED = 1
    UNSEEN = 2  # The trouble is shown, and its origin is not in the logs.
    LEAD = 3


@dataclass(slots=True, eq=False)
class ProcessState:
    """`fact` is what shows it. The lines that name no process may hold several processes' states."""

    process: Process
    state: State
    fact: Fact | None = None
    is_shown: bool = True

    @property
    def wait(self) -> Wait:
        assert isinstance(self.fact, Wait)
        return self.fact


@dataclass(eq=False)
class Operation:
    """What some members of a group are in, and cannot leave."""

    waiters: list[ProcessState]
    members: Sequence[int] | None
    lacks: list[Process]

    @cached_property
    def first(self) -> Wait:
        """The earliest call, from the most exact report."""
        waits = (waiter.wait for waiter in self.waiters)
        return min(waits, key=lambda w: (w.sequence is None, w.sequence or 0, not w.operation, w.ended != "timeout"))

    @property
    def is_exact(self) -> bool:
        return self.first.sequence is not None and self.first.group is not None


@dataclass
class Divergence:
    """Members of a group that are in different calls."""

    basis: Basis
    variants: list[list[ProcessState]]  # The commonest first.
    odd: list[Process]
    named: list[Process] = field(default_factory=list)  # Their peers name them, and they say nothing themselves.
    is_complete: bool = False


@dataclass(eq=False)
class Node:
    kind: Kind
    tag: str  # What the catalogue knows it by.
    facts: Sequence[Fact] = ()
    processes: Sequence[Process] = ()
    proof: Proof = Proof.SHOWN
    operations: Sequence[Operation] = ()
    divergence: Divergence | None = None
    hosts: Sequence[str] = ()  # Only on evidence about the host itself.

    @property
    def line(self) -> Line | None:
        return self.facts[0].line if self.facts else None

    @cached_property
    def workers(self) -> list[Process]:
        return [process for process in dict.fromkeys(self.processes) if process.kind == "worker"]

    @cached_property
    def weight(self) -> int:
        """A failure that another's end causes too weighs less than one's own, and least if it has no words."""
        return max(map(_weight, self.facts), default=0)


OWN_WEIGHT = 4


def _weight(fact: Fact) -> int:
    if isinstance(fact, Exit):
        return 0 if fact.is_wordless else OWN_WEIGHT
    if isinstance(fact, Error) and fact.is_echo:
        return 1 + (fact.precision > 0) + (fact.precision > 1 and bool(fact.tag))
    return OWN_WEIGHT


@dataclass(frozen=True)
class Edge:
    cause: Node
    relation: Relation
    effect: Node


@dataclass(eq=False)
class Cause:
    """A node's part in the verdict."""

    node: Node
    role: Literal["cause", "consequence", "note"]
    confidence: Literal["high", "medium", "low"] = "medium"
    culprits: Sequence[Process] = ()
    suspects: Sequence[Process] = ()
    reason: str = ""  # Why a note is no more than that.
