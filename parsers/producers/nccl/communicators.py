"""NCCL's communicators: who is in each, and how many collectives each member has asked for."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from parsers.facts import Fact, Identity, Mark, Membership, Position, Setting, Wait
from parsers.lines import Line
from parsers.pattern import Pattern
from parsers.producers.names import operation_name

_COLLECTIVE = re.compile(
    r"NCCL INFO (\w+): opCount \w+ .{0,80}?count (\d{1,18}) datatype (\d{1,3}) .{0,40}?comm (0x\w+)(?: \[nranks=(\d{1,7}))?"
)
_ANNOUNCES_BEFORE_MEETING = (2, 23)


@dataclass(kw_only=True, slots=True, eq=False)
class Communicator(Fact):
    pointer: str
    group_rank: int
    size: int
    gpu: int
    bus_id: str
    comm_id: str | None = None
    split: bool = False
    phase: str  # "Init START", "Init COMPLETE", "Destroy COMPLETE" or "Abort COMPLETE"


def assemble(parts: Sequence[Communicator], others: Sequence[Fact], lines: Sequence[Line]) -> Iterator[Fact]:
    yield from _members(parts)
    yield from _counts(parts, [line for line in lines if line.kind == "collective"])
    version = next((fact.value for fact in others if isinstance(fact, Setting) and fact.name == "NCCL"), None)
    if version is None or tuple(map(int, version.split(".")[:2])) >= _ANNOUNCES_BEFORE_MEETING:
        formed = {part.comm_id for part in parts if part.phase != "Init START"} | {None}
        for part in (part for part in parts if part.comm_id not in formed and not part.split):
            yield Wait(
                line=part.line,
                highlight=part.highlight,
                tag="init",
                group=part.comm_id,
                group_rank=part.group_rank,
                group_size=part.size,
                operation="communicator set-up",
                threatens="connecting",
                is_announced=True,
            )


def _key(line: Line, pointer: str) -> tuple[object, ...]:
    return line.file, line.speaker.host, line.speaker.pid, pointer


def _members(parts: Iterable[Communicator]) -> Iterator[Fact]:
    phases: dict[object, str] = {}
    for part in parts:
        key, is_init = _key(part.line, part.pointer), part.phase.startswith("Init")
        if key not in phases or (is_init and phases[key] != "Init START"):
            yield Identity(line=part.line, gpu=part.gpu, bus_id=part.bus_id)
            tag = "split" if part.split else "init" if is_init else "communicator"
            yield Membership(
                line=part.line,
                highlight=part.highlight,
                tag=tag,
                group=part.comm_id,
                group_rank=part.group_rank,
                group_size=part.size,
            )
        if part.phase == "Init COMPLETE":
            yield Mark(line=part.line, kind="joined", tag="connected")
        phases[key] = part.phase


def _counts(parts: Sequence[Communicator], lines: Sequence[Line]) -> Iterator[Fact]:
    """COLL lines are too many to be anchored: the scan counts them, and keeps the first and last of each kind."""
    inits: dict[object, list[Communicator]] = defaultdict(list)
    for part in (part for part in parts if lines and part.phase.startswith("Init")):
        inits[_key(part.line, part.pointer)].append(part)
    counts: dict[Communicator, int] = defaultdict(int)
    last: dict[Communicator, tuple[Line, re.Match[str]]] = {}
    sizes: dict[int, Line] = {}
    for line in lines:
        if match := _COLLECTIVE.search(line.text):
            sizes.setdefault(int(match[5] or 0), line)
            # Without its Init line the start of the log is missing, and so are some of the calls.
            init = next((i for i in reversed(inits[_key(line, match[4])]) if i.line.position < line.position), None)
            if init and match[1] not in ("Send", "Recv"):
                counts[init] += line.weight
                last[init] = line, match
    yield from (Membership(line=line, group_size=size) for size, line in sizes.items() if size)
    for init, (line, match) in last.items():
        where: dict[str, Any] = {
            "line": line,
            "highlight": match.span(1),
            "tag": "calls",
            "group": init.comm_id,
            "group_size": init.size,
        }
        call = Wait(
            sequence=counts[init],
            operation=operation_name(match[1]),
            size=f"{int(match[2]):,} elements of type {match[3]}",
            **where,
        )
        yield Position(queued=counts[init], is_steady=False, calls={counts[init]: call}, **where)


PATTERNS = [
    Pattern(
        Communicator,
        ["- Init START", "- Init COMPLETE", "- Destroy COMPLETE", "- Abort COMPLETE"],
        r"comm (?P<pointer>0x\w+) (?P<highlight>rank (?P<group_rank>\d+) nranks (?P<size>\d+)) cudaDev (?P<gpu>\d+)(?: nvmlDev \d+)? busId (?P<bus_id>[\da-f]+)"
        r"(?P<split> parent)?(?:.{0,80}?commId 0x(?P<comm_id>[\da-f]+))?.{0,100}?- (?P<phase>\w+ (?:START|COMPLETE))",
        {
            "NCCL INFO ncclCommInitRank comm 0x55a1 rank 3 nranks 8 cudaDev 3 nvmlDev 3 busId db000 commId 0x7be4 - Init START": {"group_rank": 3, "size": 8, "bus_id": "db000", "comm_id": "7be4", "phase": "Init START"},
            "NCCL INFO ncclCommSplit comm 0x55a2 rank 1 nranks 2 cudaDev 3 nvmlDev 3 busId db000 parent 0x55a1 splitCount 1 color 7 key 1- Init START": {"split": True},
            "NCCL INFO comm 0x55a1 rank 0 nranks 2 cudaDev 0 busId 1000 - Abort COMPLETE": {"comm_id": None, "phase": "Abort COMPLETE"},
        },
        numbered=True,
    ),
]  # fmt: skip
