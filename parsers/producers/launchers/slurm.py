"""Slurm's slurmstepd, srun and sacct, and what other schedulers say when they end a job."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from parsers.facts import Error, Exit, Fact, Stop
from parsers.lines import Line
from parsers.pattern import Pattern, RegexAnchor, numbers, signal_number

_MOST_LOST_HOSTS = 64
_out_of_memory = partial(Error, by="scheduler", tag="host-oom", is_external=True)
_node_lost = partial(
    Error, by="scheduler", tag="node-failure", scope="host", is_external=True, effects=("rank-killed",)
)
_time_limit = partial(Stop, by="scheduler", tag="time-limit", has_reason=True)
_cancelled = partial(Stop, by="scheduler", tag="job-cancelled")


def _cancel(reason: str = "", host: str | None = None, **fields: Any) -> Stop:
    """Its host is the step's first node, which wrote the line by its own clock and is not at fault.

    From Slurm 25.05 every cancel gives a reason, even one that says no more than a bare cancel did.
    """
    fields["details"] |= {"reason": reason, "scheduler": "Slurm"}
    is_requeue = reason in ("JOB REQUEUE", "PREEMPTION", "NODE FAILURE")
    make = _time_limit if reason == "TIME LIMIT" else _cancelled
    return make(
        host=host,
        has_reason=reason not in ("", "SIGNAL", "TASK FAILURE"),
        is_requeue=is_requeue,
        is_of_step="STEP" in fields["line"].text,
        **fields,
    )


def _nodes_lost(host: str | None = None, **fields: Any) -> Iterator[Fact]:
    yield from (_node_lost(host=each, **fields) for each in (_expanded(host) if host else [None]))


def _expanded(hostlist: str) -> list[str]:
    """`gpu[01-03],cpu7` as its hosts."""
    hosts: list[str] = []
    for stem, ranges, rest in re.findall(r"([^,\[]+)(?:\[([\d,-]+)\]([^,]*))?", hostlist):
        digits = len(re.split("[,-]", ranges)[0])
        hosts += [f"{stem}{number:0{digits}}{rest}" for number in numbers(ranges)] if ranges else [stem]
        if len(hosts) > _MOST_LOST_HOSTS:
            return [hostlist]
    return hosts


def _tasks_exited(
    tasks: Sequence[int], host: str, outcome: str, code: int | None = None, **fields: Any
) -> Iterator[Fact]:
    fields["details"]["scheduler"] = "Slurm"
    one_host = None if "[" in host or "," in host else host
    yield Exit(
        by="scheduler",
        tasks=tasks,
        host=one_host,
        code=code,
        signal=signal_number(outcome) if code is None else None,
        **fields,
    )
    if outcome == "Out Of Memory":
        yield _out_of_memory(**fields)


@dataclass(kw_only=True, slots=True, eq=False)
class Accounted(Fact):
    job: str
    step: str = ""
    state: str


_STATES: dict[str, Callable[..., Fact]] = {  # The most telling first.
    "OUT_OF_ME": _out_of_memory,
    "NODE_FAIL": _node_lost,
    "TIMEOUT": _time_limit,
    "PREEMPTED": partial(_cancelled, has_reason=True),
    "FAILED": partial(Exit, by="scheduler"),
    "CANCELLED": _cancelled,
    "COMPLETED": partial(Exit, by="scheduler", code=0),
}


def assemble(rows: Sequence[Accounted], _: object, lines: Sequence[Line]) -> Iterator[Fact]:
    """How sacct says that this job ended: the one whose id a log's name has, or else the last."""
    ids = {id for file in {line.file for line in lines} for id in re.findall(r"(?<!\d)(?=(\d+(?:_\d+)?))", file)}
    ids |= {id.partition("_")[0] for id in ids}
    named = [row.job for row in rows if row.job in ids]
    rows = [row for row in rows if row.job == (named[-1] if named else rows[-1].job)]
    if any(row.state == "COMPLETED" and row.step.isdigit() for row in rows):
        rows = [row for row in rows if not (row.step and row.state == "CANCELLED")]  # A monitor beside the job.
    row = min(rows, key=lambda row: list(_STATES).index(row.state))
    yield _STATES[row.state](
        line=row.line, highlight=row.highlight, details={"reason": row.state, "scheduler": "Slurm"}
    )


PATTERNS = [
    Pattern(
        _cancel,
        [" CANCELLED AT "],
        r"(?:ON (?P<host>\S+) )?(?P<highlight>CANCELLED AT (?P<time>\d{4}-\d\d-\d\dT[\d:]{8})?\S*(?: DUE (?:TO|to) (?P<reason>SIGNAL|[A-Z]+(?: [A-Z]+)?))?)",
        {"slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2024-11-30T02:10:18 DUE TO TIME LIMIT ***": {"reason": "TIME LIMIT"}, "*** STEP 7.0 ON n1 CANCELLED AT 2024-11-30T02:10:18 ***": {"reason": ""}, "[2026-06-22T16:30:51.332] error: *** STEP 7.0 ON n1 CANCELLED AT 2026-06-22T16:30:51 DUE to SIGNAL Killed ***": {"has_reason": False}},
        ends_run=True,
    ),
    Pattern(
        _time_limit,
        ["job killed: walltime", "TERM_RUNLIMIT", "DeadlineExceeded", "has exceeded the maximum execution time", "execution took longer than", "MaxRuntimeExceeded", "user-provided time limit"],
        r"PBS: job killed: walltime|TERM_RUNLIMIT|(?:[Rr]eason: +|Warning +)DeadlineExceeded|has exceeded the maximum execution time|Job failed: execution took longer than|MaxRuntimeExceeded|The user-provided time limit for job execution has been reached",
        {"=>> PBS: job killed: walltime 3620 exceeded limit 3600": {"tag": "time-limit"}, "The user-provided time limit for job execution has been reached:": {}},
    ),
    Pattern(
        _cancelled,
        ["The operation was canceled.", "received a shutdown signal", "TERM_OWNER", "TERM_PREEMPT", "Evicted", "srun: forcing job termination", "srun: sending Ctrl-C", "Received SIGTERM"],
        r"^(?:Error: )?The operation was canceled\.|The runner has received a shutdown signal|TERM_(?:OWNER|PREEMPT)|(?:[Rr]eason: +|Warning +)Evicted|srun: (?:forcing job termination|sending Ctrl-C)|Received SIGTERM: \d+",
        {"Error: The operation was canceled.": {"has_reason": False}, "[rank: 0] Received SIGTERM: 15": {}},
        near_misses=["srun: interrupt (one more within 1 sec to abort)"],
    ),
    Pattern(partial(Exit, by="scheduler", is_inferred=True), ["DUE TO TASK FAILURE"], r"DUE TO TASK FAILURE", {"*** STEP 7.0 ON n1 CANCELLED AT 2026-07-08T10:10:57 DUE TO TASK FAILURE ***": {"code": None}}),
    Pattern(
        _nodes_lost,
        ["Node failure on", "DUE TO NODE FAILURE", "has lost communication with a remote daemon"],
        r"Node failure on (?P<host>\S+)|DUE TO NODE FAILURE|has lost communication with a remote daemon",
        {"srun: error: Node failure on node37": {"host": "node37"}},
    ),
    Pattern(
        _out_of_memory,
        ["oom-kill event", "oom_kill event", "Exceeded job memory limit", "Exceeded step memory limit", "exceeded memory limit", "TERM_MEMLIMIT", "job killed: mem"],
        r"Detected \d+ oom[-_]kill event|Exceeded (?:job|step) memory limit|exceeded memory limit \(|TERM_MEMLIMIT|PBS: job killed: mem",
        {"slurmstepd: error: Detected 1 oom_kill event in StepId=7.0. Some of the step tasks have been OOM Killed.": {}},
    ),
    Pattern(
        _tasks_exited,
        ["srun: error: "],
        r"srun: error: (?P<host>[\w.,\[\]-]+): tasks? (?P<tasks>[\d,-]+): (?P<outcome>(?P<highlight>Exited with exit code (?P<code>\d+)|[A-Z][\w ]+))",
        {"srun: error: n2: tasks 8,10-11: Aborted (core dumped)": {"tasks": (8, 10, 11), "signal": 6}, "srun: error: n1: task 0: Exited with exit code 134": {"signal": 6}},
        numbered=True,
    ),
    Pattern(
        Accounted,
        [RegexAnchor(r"[ |](?:COMPLETED|FAILED|TIMEOUT|NODE_FAIL|PREEMPTED|CANCELLED|OUT_OF_ME)")],
        r"^ *(?P<job>\d{2,}(?:_\d+)?)(?:\.(?P<step>[\w+]+))?[ |](?=.*[ |]\d+:\d+(?:[ |]|$))(?:.{0,300}?[ |])?(?P<state>(?P<highlight>COMPLETED|FAILED|TIMEOUT|NODE_FAIL|PREEMPTED|CANCELLED|OUT_OF_ME))",
        {"4242.0         python      gpu   8 OUT_OF_ME+    0:125 ": {"job": "4242", "step": "0", "state": "OUT_OF_ME"}, "4242|train|TIMEOUT|0:0|": {"state": "TIMEOUT"}},
        numbered=True,
    ),
]  # fmt: skip
