"""NCCL's RAS reports, as `ncclras` prints them in text and JSON. Ranks count within a communicator."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from parsers.facts import Exit, Fact, Membership, Position
from parsers.lines import Line
from parsers.pattern import Pattern, RegexAnchor
from parsers.producers.names import operation_name


@dataclass(kw_only=True, slots=True, eq=False)
class RasPart(Fact):
    report: bool = False
    row: int | None = None  # In the table of communicators, which gives the `size` that a heading leaves out.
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
    """A rank that a report names. With no `count` it does not answer."""

    peers_count: int | None = None  # The highest in its communicator.

    @property
    def process(self) -> tuple[str | None, int | None]:
        return self.address, self.pid

    @property
    def is_behind(self) -> bool:
        return self.count is not None and self.count < (self.peers_count or 0)


def assemble(parts: Sequence[RasPart], *_: object) -> Iterator[Fact]:
    """A healthy job's ranks are often a call apart, so a count is steady only if a second report repeats it."""
    tables = [part for part in parts if part.size and not isinstance(part, RasRank)]
    yield from (Membership(line=part.line, by="system", tag="ras", group_size=part.size) for part in tables)
    ranks = [
        *(part for part in parts if isinstance(part, RasRank)),
        *_named(part for part in parts if not isinstance(part, RasRank)),
    ]
    reports, at_fault = len({part.line.file for part in tables}), _at_fault(ranks)
    readings = Counter((ras.comm_id, ras.group_rank, ras.operation, ras.count) for ras in ranks)
    ranks = sorted((ras for ras in ranks if ras.process in at_fault), key=lambda ras: ras.is_behind)
    for ras in {(ras.comm_id, ras.group_rank, ras.pid): ras for ras in ranks}.values():
        who: dict[str, Any] = {
            "line": ras.line,
            "highlight": ras.highlight,
            "by": "system",
            "tag": "ras",
            "pid": ras.pid,
            "host": ras.address,
        }
        yield Membership(group=ras.comm_id, group_rank=ras.group_rank, group_size=ras.size, **who)
        is_steady = readings[ras.comm_id, ras.group_rank, ras.operation, ras.count] > 1
        if ras.count is None:
            yield Exit(**who)
        elif ras.is_behind and (is_steady or reports < 2):
            details = {"operation": operation_name(ras.operation or "collective")}
            yield Position(
                group=ras.comm_id,
                queued=ras.count,
                peers_queued=ras.peers_count,
                is_steady=is_steady,
                details=details,
                **who,
            )


def _at_fault(ranks: Sequence[RasRank]) -> set[tuple[str | None, int | None]]:
    """One that is ahead in some communicator waits there. The one that it waits for is behind in most of them."""
    waiting = {ras.process for ras in ranks if ras.count is not None and ras.count == ras.peers_count}
    lags = Counter(process for process, _ in {(ras.process, ras.comm_id) for ras in ranks if ras.is_behind})
    lags = Counter({process: count for process, count in lags.items() if process not in waiting})
    most = max(lags.values(), default=0)
    return {ras.process for ras in ranks if ras.count is None or lags[ras.process] == most > 0}


def _named(parts: Iterable[RasPart]) -> Iterator[RasRank]:
    sizes: dict[int | None, int | None] = {}
    heading: RasPart | None = None
    section: list[RasPart] = []
    for part in parts:
        if part.size:
            sizes[part.row] = part.size
        elif part.report or part.comm_id or part.state or part.operation:
            yield from _of_section(section, heading, sizes)
            heading, section = None if part.report else part if part.comm_id else heading, [part]
        else:
            section.append(part)
    yield from _of_section(section, heading, sizes)


def _of_section(
    section: Sequence[RasPart], heading: RasPart | None, sizes: Mapping[int | None, int | None]
) -> Iterator[RasRank]:
    """A line that gives no count has that of the line above it."""
    counts = [part.count or 0 for part in section if part.count is not None or part.none_launched]
    is_missing = any(part.state and "status" not in part.state for part in section[:1])
    count = None
    for part in section:
        count = part.count or 0 if part.count is not None or part.none_launched else count
        if (part.group_rank is not None or part.pid) and (is_missing or count is not None):
            yield RasRank(
                line=part.line,
                highlight=part.highlight,
                comm_id=heading.comm_id if heading else None,
                size=sizes.get(heading.row) if heading else None,
                group_rank=part.group_rank,
                pid=part.pid,
                address=part.address,
                operation=section[0].operation,
                count=count,
                peers_count=max(counts, default=None),
            )


def read_json(data: Any, line: Line) -> Iterator[Fact]:
    communicators = data["communicators"]
    largest = max((int(comm["size"]) for comm in communicators), default=0)
    yield RasPart(line=line.saying("RAS report"), size=largest)
    ranks = [ras for comm in communicators for ras in _json_ranks(comm, line)]
    at_fault = _at_fault(ranks)
    yield from (ras for ras in ranks if ras.process in at_fault)
    # Their numbers in the world's communicator are their global ranks.
    for comm in (comm for comm in communicators if int(comm["size"]) == largest):
        members = (entry for entry in comm["ranks"] if (str(entry["host"]), int(entry["pid"])) in at_fault)
        yield from (_json_rank(entry, comm, line, "is a member", count=0) for entry in members)


def _json_ranks(comm: Any, line: Line) -> Iterator[RasRank]:
    yield from (_json_rank(entry, comm, line, "does not answer") for entry in comm.get("missing_ranks", []))
    ranks = comm["ranks"]
    for operation in ranks[0]["collective_counts"] if ranks else ():
        counts = [int(entry["collective_counts"][operation]) for entry in ranks]
        lead = max(counts)
        for entry, count in zip(ranks, counts, strict=True) if min(counts) < lead else ():
            state = f"has launched {count} {operation} calls, others {lead}"
            yield _json_rank(entry, comm, line, state, operation=operation, count=count, peers_count=lead)


def _json_rank(entry: Any, comm: Any, line: Line, state: str, **counts: Any) -> RasRank:
    comm_id = str(comm["hash"]).removeprefix("0x")
    text = f"communicator {comm_id}: rank {entry['rank']} (pid {entry['pid']} on {entry['host']}) {state}"
    return RasRank(
        line=line.saying(text),
        comm_id=comm_id,
        size=int(comm["size"]),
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
        r"^(?P<report>Job summary)$|^ +(?P<row>\d+) +\d+ +\d+ +[\d-]+ +(?P<size>\d+) +\d+ +[A-Z,]+ +[A-Z,]+$|^#(?P<row__2>\d+)-\d+ \((?P<comm_id>[\da-f]+)\) |(?P<state>considered dead|Missing communicator data|have different status)|ranks have different (?P<operation>\w+) operation counts"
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
