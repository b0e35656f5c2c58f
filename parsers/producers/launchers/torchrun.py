"""torchrun's agent: the signals that it sends and gets, and its summary of failed workers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from parsers.facts import Exit, Fact, Mark, Stop, Trouble
from parsers.pattern import Pattern, RegexAnchor

_LOGGER = re.compile(r"[IWE]\d{4} [\d:.]+ +(\d+) ")


def _by_agent(kind: type[Fact], /, **fields: Any) -> Fact:
    """The pid or thread id in the logger's prefix tells agents apart in a merged log."""
    match = _LOGGER.search(fields["line"].text)
    return kind(by="launcher", agent=match[1] if match else None, **fields)


def _worker_failed(code: int, **fields: Any) -> Fact:
    return _by_agent(Exit, tag="first-failure", code=code, **fields)


def _signalled(signal: int | None, **fields: Any) -> Fact:
    return _by_agent(Stop, tag="job-cancelled", signal=signal, **fields)


@dataclass(kw_only=True, slots=True, eq=False)
class SummaryField(Fact):
    heading: bool = False
    code: int | None = None
    has_traceback: bool = False


def assemble(fields: Sequence[SummaryField], others: Sequence[Fact], _: object) -> Iterator[Exit]:
    """The summary's entries. A traceback that an entry quotes is given that entry's rank."""
    quotable = {fact.chain[0].position: fact for fact in others if isinstance(fact, Trouble) and fact.chain}
    seen: dict[tuple[str, str], dict[str, Any]] = {}
    latest: dict[tuple[str, str], Exit] = {}
    for part in fields:
        part.line.kind, stream = "launcher", part.line.speaker.stream
        values = seen.setdefault(stream, {"tag": "summary"})
        if part.heading:
            values["tag"] = "root-cause"
        elif part.has_traceback and stream in latest and (quoted := quotable.get(part.line.position)):
            quoted.rank, quoted.handling = latest[stream].rank, "uncaught"
        elif part.host:
            values["host"] = part.host
        elif part.rank is not None:
            values |= {"rank": part.rank, "local_rank": part.local_rank}
        elif part.code is not None and "rank" in values:
            latest[stream] = Exit(
                line=part.line,
                highlight=part.highlight,
                by="launcher",
                code=part.code,
                pid=part.pid,
                **seen.pop(stream),
            )
            yield latest[stream]


PATTERNS = [
    Pattern(
        partial(_by_agent, Mark, kind="start"),
        ["Setting OMP_NUM_THREADS environment", "Starting elastic_operator"],
        r"Setting OMP_NUM_THREADS environment variable for each process|Starting elastic_operator",
        {"Setting OMP_NUM_THREADS environment variable for each process to be 1 in default": {}},
        numbered=True,
    ),
    Pattern(
        partial(_by_agent, Stop),
        ["closing signal", "forcefully exiting via", "Terminating process"],
        r"Sending process (?P<pid>\d+) closing signal \w+|Unable to shutdown process (?P<pid__2>\d+) via|Terminating process (?P<pid__3>\d+) via signal \w+",
        {"Sending process 2743 closing signal SIGTERM": {"pid": 2743}, "Unable to shutdown process 2743 via 15, forcefully exiting via 9": {"pid": 2743}},
        numbered=True,
        ends_run=True,
    ),
    Pattern(
        _worker_failed,
        ["failed (exitcode"],
        r"failed \(exitcode: ?(?P<code>-?\d+)\) local_rank: ?(?P<local_rank>\d+)(?: \(pid: (?P<pid>\d+)\))?",
        {"failed (exitcode: -6) local_rank: 2 (pid: 2684) of binary: /opt/bin/python": {"signal": 6, "local_rank": 2, "pid": 2684}},
        numbered=True,
        ends_run=True,
    ),
    Pattern(
        _signalled,
        ["death signal, shutting down", "got signal: ", "Main process received", "closing signal SIGHUP", "closing signal SIGINT"],
        r"Received (?P<signal>[\w.]+) death signal|SignalException: Process \d+ got signal: (?P<signal__2>\d+)|Main process received (?P<signal__3>SIG\w+)|closing signal (?P<signal__4>SIGHUP|SIGINT)",
        {"Received Signals.SIGTERM death signal, shutting down workers": {"signal": 15}, "api.SignalException: Process 2106 got signal: 1": {"signal": 1}},
    ),
    Pattern(
        partial(_by_agent, Mark, kind="restart"),
        ["will restart worker group"],
        r"will restart worker group",
        {"[default] Worker group FAILED. 2/3 attempts left; will restart worker group": {}},
        ends_run=True,
    ),
    Pattern(
        partial(_by_agent, Exit, code=0),
        ["worker group successfully finished", "Local worker group finished (WorkerState.SUCC"],
        r"worker group successfully finished|Local worker group finished \(WorkerState.SUCC",
        {"[default] worker group successfully finished. Waiting 300 seconds for other agents to finish.": {}},
    ),
    Pattern(
        SummaryField,
        ["Root Cause (first", RegexAnchor(r"host +: "), RegexAnchor(r"time +: \d{4}-"), "(local_rank: ", RegexAnchor(r"exitcode *: -?\d+ \(pid"), RegexAnchor(r"traceback ?: Traceback")],
        r"(?P<heading>Root Cause \(first observed failure\))|\btime +: \d{4}-|\bhost(?: {6}| ): (?P<host>[\w.-]+)$|\brank *: (?P<rank>\d+) \(local_rank: (?P<local_rank>\d+)\)"
        r"|(?<!\()exitcode *: (?P<code>-?\d+) \(pid: (?P<pid>\d+)\)|(?P<has_traceback>traceback ?: Traceback)",
        {"  rank      : 18 (local_rank: 2)": {"rank": 18, "local_rank": 2}, "  exitcode  : -15 (pid: 2078)  (SIGTERM)": {"code": -15, "pid": 2078}, "  host      : gpu053.example": {"host": "gpu053.example"}},
        numbered=True,
    ),
]  # fmt: skip
