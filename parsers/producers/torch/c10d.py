"""ProcessGroupNCCL: the watchdog, its counters, and the warnings about barriers and communicators."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from parsers.facts import COALESCED_COLLECTIVE, WORLD, Error, Fact, Identity, Mark, Membership, Position, Wait
from parsers.lines import LARGEST_RANK, Line
from parsers.pattern import Pattern
from parsers.producers.names import group_key, operation_name

_GROUP = re.compile(r"\[PG (?:ID \d+ PG )?(?:GUID )?(\w+) ?(?:\(([^)]{0,200})\))? ?Rank (\d{1,6})\]")
_RANK = re.compile(r"Rank (\d{1,6})\]?(?: +(?:Watch|NCCL|Some|To av|using|Work|Coll|Heart)| *$)")
_COUNTER = r"-?\d+"


def _group(line: Line) -> dict[str, Any]:
    if match := _GROUP.search(line.text):
        return {"group": group_key(match[1], match[2]), "description": match[2], "group_rank": int(match[3])}
    match = _RANK.search(line.text)
    return {"group_rank": int(match[1]) if match else None}


def _wait(sequence: int | None = None, timed_out: bool = False, **fields: Any) -> Wait:
    """The watchdog ends a process in the same words over a timeout, a CUDA error and a network error."""
    return Wait(sequence=sequence, ended="timeout" if timed_out else "abort", **_group(fields["line"]), **fields)


def _timeout(
    operation: str = "",
    numel_in: int = 0,
    numel_out: int = 0,
    sequence: int | None = None,
    waited: float | None = None,
    **fields: Any,
) -> Wait:
    few, many = (numel_out, numel_in) if "REDUCE_SCATTER" in operation else (numel_in, numel_out)
    # An all-gather's or a reduce-scatter's element counts give away the size of its group.
    gathers = "ALLGATHER" in operation or "REDUCE_SCATTER" in operation
    group_size = many // few if gathers and 0 < few < many <= few * LARGEST_RANK and many % few == 0 else None
    size = f"{numel_in:,} element{'s' * (numel_in != 1)}" if 0 < numel_in < 2**63 else ""
    # Only one without sizes may be a batch of sends and receives.
    name = COALESCED_COLLECTIVE if operation == "COALESCED" and size else operation_name(operation)
    is_repeat = "exception" in fields["line"].text or "what()" in fields["line"].text
    return _wait(
        sequence,
        True,
        is_repeat=is_repeat,
        tag="watchdog",
        operation=name,
        size=size,
        group_size=group_size,
        waited=waited,
        **fields,
    )


def _dump_signal(queued: int, completed: int, own_failure: bool = False, **fields: Any) -> Iterator[Fact]:
    """The counters are those of the process's first group, whichever group timed out. Sends and receives write to them too."""
    tag: dict[str, Any] = {**_group(fields["line"]), "group": WORLD}
    yield Position(queued=max(queued, 0), completed=max(completed, 0), counts_transfers=True, **tag, **fields)
    yield Wait(ended="abort", handling="logged" if own_failure else "mentioned", **fields)


def _barrier_guess(gpu: int | None = None, **fields: Any) -> Iterator[Fact]:
    yield Error(
        tag="barrier-device-unknown",
        scope="set-up",
        handling="mentioned",
        threatens="connecting",
        gpu=gpu,
        **_group(fields["line"]),
        **fields,
    )
    yield Mark(kind="joined", **fields)


def _id_wait(
    group_rank: int,
    key: str,
    store_alive: bool = False,
    store_key: str = "",
    waited: float | None = None,
    **fields: Any,
) -> Wait:
    """A group's first call waits for its first rank to publish the communicator's id."""
    is_pair = ":" in key or "[" in key
    return Wait(
        tag="unpublished-id",
        ended="timeout" if store_alive else "lost-peer",
        group=None if "default_pg" in store_key else store_key or None,
        description="pair" if is_pair else None,
        group_rank=group_rank,
        missing=(0,) if store_alive and not is_pair else (),
        names_all=False,
        waited=waited,
        **fields,
    )


def _created(group_size: int, rank: int, **fields: Any) -> Iterator[Fact]:
    yield Identity(rank=rank, **fields)
    yield Membership(group_size=group_size, **_group(fields["line"]), **fields)


PATTERNS = [
    Pattern(
        _timeout,
        ["Watchdog caught", "WorkNCCL("],
        r"(?:Watchdog caught collective operation timeout: ?|Work (?=WorkNCCL.{0,300}timed out)|^(?=WorkNCCL.{0,300}ran for))"
        r"(?:Work[NHX]CCL\((?P<highlight>(?:SeqNum=(?P<sequence>\d+), ?)?(?:OpType=(?P<operation>[A-Z_]+)(?=[,)]))?)"
        r"(?:, ?NumelIn=(?P<numel_in>\d+), ?NumelOut=(?P<numel_out>\d+),)?"
        r"(?:.{0,200}?Timeout\(ms\)=(?P<waited>\d+)\))?(?: ?ran for (?P<waited__2>\d+) )?)?",
        {
            "[Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=41, OpType=_ALLGATHER_BASE, NumelIn=8, NumelOut=32, Timeout(ms)=600000) ran for 600012 milliseconds before timing out.": {"sequence": 41, "operation": "all_gather_into_tensor", "group_size": 4, "waited": 600.012},
            "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(OpType=BROADCAST, Timeout(ms)=1800000) ran for 1800500 milliseconds before timing out.": {"sequence": None, "waited": 1800.5},
            "[Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE, TensorShape=[4, 2], Timeout(ms)=9000) ran for 9001 milliseconds before timing out.": {"waited": 9.001},
            "[Rank 1] Watchdog caught collective operation timeout: WorkHCCL(SeqNum=7, OpType=ALLREDUCE, Timeout(ms)=1800000) ran for 1800500 milliseconds before timing out.": {"sequence": 7},
            "[Rank 2] Work WorkNCCL(SeqNum=9, OpType=SEND, NumelIn=1, NumelOut=1, Timeout(ms)=5000) timed out in blocking wait.": {"operation": "send", "waited": 5},
        },
        near_misses=["[Rank 2] Collective WorkNCCL(SeqNum=9, OpType=SEND, Timeout(ms)=5000) raised the following async exception: x"],
        numbered=True,
        cut_short=r"Watchdog caught(?!.* out)",
    ),
    Pattern(
        _timeout,
        ["Caught collective operation timeout", "collective operation timed out", "Operation timed out"],
        r"Caught collective operation timeout|timeout - collective operation timed out|RuntimeError: Operation timed out!",
        {"RuntimeError: Operation timed out!": {"operation": ""}},
    ),
    Pattern(
        _wait,
        ["last enqueued"],
        r"(?:(?P<timed_out>Timeout) at NCCL work|by watchdog at work(?: sequence id)?): (?P<sequence>\d+),? (?:PG status: )?"
        rf"(?P<highlight>last enqueued (?:NCCL )?work: {_COUNTER},.{{0,80}}? last completed (?:NCCL )?work: {_COUNTER})",
        {
            "[PG 0 Rank 2] Timeout at NCCL work: 5, last enqueued NCCL work: 6, last completed NCCL work: 4.": {"sequence": 5, "ended": "timeout"},
            "[PG ID 1 PG GUID 4(mesh_dp) Rank 0]  failure detected by watchdog at work sequence id: 1 PG status: last enqueued work: 1, last started work: -1 (), last completed work: -1": {"group": "4", "ended": "abort"},
        },
        numbered=True,
    ),
    Pattern(
        _dump_signal,
        ["Last enqueued NCCL work"],
        r"dump signal (?:due to a collective timeout )?from +(?:(?P<own_failure>this local rank)|rank -?\d+).{0,80}?"
        rf"(?P<highlight>Last enqueued NCCL work: (?P<queued>{_COUNTER}), last completed NCCL work: (?P<completed>{_COUNTER}))",
        {
            "Received a dump signal due to a collective timeout from  rank 3 and we will try our best to dump the debug info. Last enqueued NCCL work: 12, last completed NCCL work: 12.This is": {"queued": 12},
            "Received a dump signal from this local rank and will start to dump the debug info. Last enqueued NCCL work: 9, last completed NCCL work: 7.": {"queued": 9, "completed": 7},
            "Received a global dump signal from rank 1, and will start to dump the debug info. Last enqueued NCCL work: 9, last completed NCCL work: 9.": {"completed": 9},
        },
        numbered=True,
    ),
    Pattern(
        partial(_wait, tag="stuck-watchdog"),
        ["watchdog got stuck", "Heartbeat monitor timed out", "detects no heartbeat", "watchdog hang"],
        r"watchdog got stuck for \d+ ?seconds|Heartbeat monitor timed out|detects no heartbeat|due to ProcessGroupNCCL watchdog hang",
        {"ProcessGroupNCCL's watchdog got stuck for 480 seconds without making progress": {}, "[PG 5 Rank 0] Heartbeat monitor timed out! Process": {}},
        numbered=True,
    ),
    Pattern(
        _wait,
        ["Some NCCL operations have failed", "thread terminated with exception: CUDA", "thread terminated with exception: HIP", "thread terminated with exception: NCCL", "due to collective timeout or exception"],
        r"Some NCCL operations have failed or timed out|thread terminated with exception: (?:CUDA|HIP|NCCL)|due to collective timeout or exception",
        {"[Rank 1] Some NCCL operations have failed or timed out. Due to": {}, "[Rank 1] NCCL watchdog thread terminated with exception: CUDA error: x": {}},
    ),
    Pattern(partial(Mark, kind="remark", tag="interpreter-locked"), ["possible GIL induced hang"], r"Could not acquire GIL", {"Could not acquire GIL within 300 ms on exit, possible GIL induced hang": {}}),
    Pattern(
        partial(Wait, tag="desync-report", handling="mentioned"),
        ["but didn't join collective", "never joined any collectives"],
        r"\[(?P<missing>[\d, ]+)\] finished collective #\d+, but didn't join collective #(?P<sequence>\d+)|ranks \[(?P<missing__2>[\d, ]+)\] are the lagging ranks",
        {
            "\t   - [2, 5] finished collective #10, but didn't join collective #11 (count from 1)": {"missing": (2, 5), "sequence": 11},
            "\t - To our best knowledge, ranks [3] are the lagging ranks that caused this timeout. They never joined any collectives": {"missing": (3,)},
        },
        numbered=True,
    ),
    Pattern(
        _barrier_guess,
        ["to perform barrier as", "as device used by this process", "Guessing device ID"],
        r"using GPU (?P<gpu>\d+) (?:to perform barrier )?as devices? used by this process (?:is|are) currently unknown|Guessing device ID based on global rank",
        {
            "[PG ID 0 PG GUID 0 Rank 9]  using GPU 1 to perform barrier as devices used by this process are currently unknown. This": {"gpu": 1},
            "[PG ID 0 PG GUID 0 Rank 2]  using GPU 2 as device used by this process is currently unknown. This": {"gpu": 2},
            "Guessing device ID based on global rank. This can cause a hang": {"gpu": None},
        },
        numbered=True,
    ),
    Pattern(
        _barrier_guess,
        ["No device id is provided via", "barrier(): using the device"],
        r"No device id is provided via `init_process_group`|barrier\(\): using the device under current context",
        {"UserWarning: barrier(): using the device under current context. You can": {"gpu": None}},
    ),
    Pattern(
        _id_wait,
        ["ving ncclUniqueId"],
        r"(?P<highlight>\[(?P<group_rank>\d+)\] is setting up NCCL communicators? and retr(?:ie|ei)ving ncclUniqueId from (?:\[0\]|roots)).{0,60}? by key '(?P<key>[^']*)'"
        r"(?:.{0,200}?got error: (?P<store_alive>Socket Timeout|wait timeout after (?P<waited>\d+)ms(?:, keys: (?P<store_key>\S+))?))?",
        {
            "[1] is setting up NCCL communicator and retrieving ncclUniqueId from [0] via c10d key-value store by key '0', but store->get('0') got error: wait timeout after 600000ms, keys: /default_pg/0//cuda//0": {"group_rank": 1, "missing": (0,), "waited": 600},
            "[5] is setting up NCCL communicator and retrieving ncclUniqueId from [0] via c10d key-value store by key '2:5', but store->get('2:5') got error: Connection reset by peer": {"ended": "lost-peer"},
        },
        numbered=True,
    ),
    Pattern(partial(Wait, ended="abort"), ["NCCL communicator was aborted"], r"NCCL communicator was aborted", {"RuntimeError: NCCL communicator was aborted on rank 2. ": {}}),
    Pattern(
        partial(Error, tag="nccl", precision=0, is_echo=True),
        ["NCCL error", "NCCL Error"],
        r"NCCL [Ee]rror(?: in: \S+,|:| \d+:) (?P<summary>[a-zA-Z][^,(]{3,80})(?:.{0,80}?NCCL version (?P<version>[\d.]+\d))?",
        {
            "NCCL error in: ../ProcessGroupNCCL.cpp:1275, internal error, NCCL version 2.14.3": {"summary": "internal error", "version": "2.14.3"},
            "RuntimeError: NCCL error: unhandled cuda error (run with NCCL_DEBUG=INFO for details)": {"summary": "unhandled cuda error"},
            "NCCL error in: NCCLUtils.hpp:275, unhandled system error (run with NCCL_DEBUG=INFO for details)": {"summary": "unhandled system error"},
        },
    ),
    Pattern(
        _created,
        ["initialization options: size"],
        r"ProcessGroupNCCL initialization options: size: (?P<group_size>\d+), global rank: (?P<rank>\d+)",
        {"[PG ID 1 PG GUID 3 Rank 1] ProcessGroupNCCL initialization options: size: 4, global rank: 9, TIMEOUT(ms): 600000": {"rank": 9}},
        numbered=True,
    ),
    Pattern(
        partial(Mark, kind="leaving"),
        ["was not called before program exit", "has NOT been destroyed"],
        r"destroy_process_group\(\) was not called before program exit|process group has NOT been destroyed",
        {"WARNING: destroy_process_group() was not called before program exit, which": {}},
    ),
]  # fmt: skip
