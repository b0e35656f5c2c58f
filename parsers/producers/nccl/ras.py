"""NCCL's RAS reports, as `ncclras` prints them in text and JSON. Ranks count within a communicator."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from parsers.facts import Exit, Fact, Membership, Position
from parsers.lines import Line
from parsers.pattern import Pattern, RegexAnchor
from parsers.producers.names import operation_name


@dataclass(kw_only=True, slots=True, eq=False)
class RasPart(Fact):
    report: bool = False
    comm_id: str | None = None
    state: str | None = None
    size: int | None = None
    operation: str | None = None
    group_rank: int | None = None
    count: int | None = None
    none_launched: bool = False
    address: str | None = None


@dataclass(kw_only=True, slots=True, eq=False)
class RasRank(RasPart):
    """A rank that a report singles out: it is behind the others or, with no `count`, does not answer."""

    peers_count: int | None = None


def assemble(parts: Sequence[RasPart], *_: object) -> Iterator[Fact]:
    """A healthy job's ranks are often a call apart, so a count is steady only if a second report repeats it."""
    yield from (Membership(line=part.line, by="system", tag="ras", group_size=part.size) for part in parts if part.size)
    ranks = [
        *(part for part in parts if isinstance(part, RasRank)),
        *_singled_out(p for p in parts if not isinstance(p, RasRank)),
    ]
    reports = len({part.line.file for part in parts if part.size})
    readings = Counter((ras.comm_id, ras.group_rank, ras.operation, ras.count) for ras in ranks)
    for ras in {(ras.comm_id, ras.group_rank, ras.pid): ras for ras in ranks}.values():
        who: dict[str, Any] = {
            "line": ras.line,
            "highlight": ras.highlight,
            "by": "system",
            "tag": "ras",
            "pid": ras.pid,
            "host": ras.address,
        }
        yield Membership(group=ras.comm_id, group_rank=ras.group_rank, **who)
        is_steady = readings[ras.comm_id, ras.group_rank, ras.operation, ras.count] > 1
        if ras.count is None:
            yield Exit(**who)
        elif is_steady or reports < 2:
            details = {"operation": operation_name(ras.operation or "collective")}
            yield Position(
                group=ras.comm_id,
                queued=ras.count,
                peers_queued=ras.peers_count,
                is_steady=is_steady,
                details=details,
                **who,
            )


def _singled_out(parts: Iterable[RasPart]) -> Iterator[RasRank]:
    comm_id, operation, missing = None, None, False
    lead: int | None = None
    count: int | None = None
    for part in parts:
        if part.report:
            comm_id = None
        elif part.comm_id or part.state or part.operation:
            comm_id, operation, lead, count = part.comm_id or comm_id, part.operation, None, None
            missing = bool(part.state) and "status" not in str(part.state)
        elif part.count is not None or part.none_launched:
            count = part.count or 0
            lead = count if lead is None else lead  # The most common count comes first.
        if (part.group_rank is not None or part.pid) and (missing or (count or 0) < (lead or 0)):
            yield RasRank(
                line=part.line,
                highlight=part.highlight,
                comm_id=comm_id,
                group_rank=part.group_rank,
                pid=part.pid,
                address=part.address,
                operation=operation,
                count=count,
                peers_count=lead,
            )


def read_json(data: Any, line: Line) -> Iterator[Fact]:
    communicators = data["communicators"]
    yield RasPart(line=line.saying("RAS report"), size=max((int(comm["size"]) for comm in communicators), default=0))
    for comm in communicators:
        comm_id, ranks = str(comm["hash"]).removeprefix("0x"), comm["ranks"]
        yield from (_json_rank(entry, comm_id, line, "does not answer") for entry in comm.get("missing_ranks", []))
        for operation in ranks[0]["collective_counts"] if ranks else ():
            lead = max(int(entry["collective_counts"][operation]) for entry in ranks)
            for entry in ranks:
                if (count := int(entry["collective_counts"][operation])) < lead:
                    state = f"has launched {count} {operation} calls, others {lead}"
                    yield _json_rank(entry, comm_id, line, state, operation=operation, count=count, peers_count=lead)


def _json_rank(entry: Any, comm_id: str, line: Line, state: str, **counts: Any) -> RasRank:
    text = f"communicator {comm_id}: rank {entry['rank']} (pid {entry['pid']} on {entry['host']}) {state}"
    return RasRank(
        line=line.saying(text),
        comm_id=comm_id,
        group_rank=int(entry["rank"]),
        pid=int(entry["pid"]),
        address=str(entry["host"]),
        **counts,
    )


_LAUNCHED = r"(?:launched up to operation (?P<count>\d+)|(?P<none_launched>not launched any operations))"


PATTERNS = [
    Pattern(
        RasPart,
        ["Job summary", RegexAnchor(r"\d +(?:RUNNING|INIT|FINALIZE|ABORT)"), RegexAnchor(r"\) (?:INCOMPLETE|MISMATCH|ERROR) *\n"), "considered dead", "Missing communicator data", "Communicator ranks have different", "launched up to operation", "not launched any operations", "managed by process", "managing GPU"],
        r"^(?P<report>Job summary)$|^ +\d+ +\d+ +\d+ +[\d-]+ +(?P<size>\d+) +\d+ +[A-Z,]+ +[A-Z,]+$|^#\d+-\d+ \((?P<comm_id>[\da-f]+)\) |(?P<state>considered dead|Missing communicator data|have different status)|ranks have different (?P<operation>\w+) operation counts"
        rf"|^ *(?:\d+ ranks have |Rank (?P<group_rank>\d+) (?:has )?){_LAUNCHED}?(?:.{{0,60}}?-- GPU \d+.{{0,20}}? managed by process (?P<pid>\d+) on node (?P<address>\S+))?"
        r"|^ *Process (?P<pid__2>\d+) on node (?P<address__2>\S+) managing GPUs? \d+",
        {
            "  Rank 26 has launched up to operation 7325 -- GPU 2 managed by process 1479 on node 10.3.1.1": {"group_rank": 26, "count": 7325, "pid": 1479},
            "  31 ranks have launched up to operation 7330": {"count": 7330},
            "#0-0 (479c803c63a56c0c) MISMATCH": {"comm_id": "479c803c63a56c0c"},
            "    0         1         4         8        32        32   RUNNING  MISMATCH": {"size": 32},
        },
        numbered=True,
    ),
]  # fmt: skip
