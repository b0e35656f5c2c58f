"""The eleven kinds of fact that logs give, whichever program printed them and in whatever words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Literal

from parsers.frames import Frame, Thread, blocking_call
from parsers.lines import Line

WORLD = "default"  # The group of all ranks.
STORE = "the store"  # The operation of a wait for a key.
COALESCED_COLLECTIVE = "a coalesced collective"
MESSAGE_LINES = 4  # How far below its first line a message may go on.

# Linux's numbers, whatever system reads the logs.
SIGNALS = {1: "SIGHUP", 2: "SIGINT", 3: "SIGQUIT", 4: "SIGILL", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE", 9: "SIGKILL"}
SIGNALS |= {10: "SIGUSR1", 11: "SIGSEGV", 12: "SIGUSR2", 13: "SIGPIPE", 15: "SIGTERM"}
SIGABRT, SIGKILL = 6, 9

# A launcher runs one node's ranks. A scheduler stands outside all nodes. The system is a kernel or an inspecting tool.
Voice = Literal["worker", "launcher", "scheduler", "system"]
Handling = Literal[
    "uncaught",  # It is shown to have ended its process.
    "top-level",  # Its traceback starts at the entry point, as an uncaught one does.
    "logged",  # A library reports it as an error.
    "caught",  # A handler printed its traceback, or the traceback's start is missing.
    "mentioned",  # It stands in a warning, or in a sentence of the script's.
]


@dataclass(kw_only=True, slots=True, eq=False)
class Fact:
    """It is about whoever printed it, unless `rank`, `local_rank`, `pid` or `host` name someone."""

    line: Line
    highlight: tuple[int, int] = (0, 0)
    tag: str = ""
    details: Mapping[str, str] = field(default_factory=dict)  # For wording only.
    by: Voice = "worker"
    agent: str | None = None  # Tells launchers apart in a merged log.
    rank: int | None = None
    local_rank: int | None = None
    pid: int | None = None
    host: str | None = None

    @property
    def quote(self) -> str:
        return self.line.text[slice(*self.highlight)].strip()


@dataclass(kw_only=True, slots=True, eq=False)
class Identity(Fact):
    address: str | None = None
    gpu: int | None = None
    bus_id: str | None = None


@dataclass(kw_only=True, slots=True, eq=False)
class InGroup(Fact):
    group: str | None = None  # WORLD, an id, or None where the line names no group.
    description: str | None = None
    group_rank: int | None = None
    group_size: int | None = None


@dataclass(kw_only=True, slots=True, eq=False)
class Membership(InGroup):
    """With a `rank` and a `group_size`, it is that rank's answer to the roll call that `tag` names."""

    members: Sequence[int] = ()
    is_asked_for: bool = False  # By a command line, which need not be what ran.


@dataclass(kw_only=True, slots=True, eq=False)
class Trouble(InGroup):
    """What a `Wait` and an `Error` share: either may be an exception."""

    handling: Handling = "logged"
    frames: Sequence[Frame] = ()  # Innermost first.
    frame_lines: Sequence[Line] = ()  # One for each frame, where they are in a log.
    chain: Sequence[Line] = ()  # The lines of every exception in its traceback.
    address: str | None = None  # Of the other end of a connection.
    # What can hold a job up only before its ranks have met, or before its first collective has run, is got over by
    # that. What spoils its results is got over only by more training.
    threatens: Literal["joining", "connecting", "results"] | None = None


@dataclass(kw_only=True, slots=True, eq=False)
class Wait(Trouble):
    """A call that needs other ranks, and did not return. Ranks in it count within the group."""

    ended: Literal["timeout", "lost-peer", "mismatch", "abort"] | None = None
    sequence: int | None = None
    operation: str = ""
    size: str = ""
    waited: float | None = None
    since: float | None = None  # Seconds since 1970, UTC.
    started: bool = False  # On the GPU.
    is_repeat: bool = False  # The process had printed it before.
    peer: int | None = None  # The other side of a send or receive, or the rank that it differs from.
    missing: Sequence[int] = ()
    names_all: bool = True  # False where `missing` is only the first that did not answer.
    is_announced: bool = False  # Every member says so as it enters, and not only when a timer runs out.
    others_agree: bool = False  # With `peer`: only a member that differs from it reports a mismatch.

    @property
    def gave_up(self) -> bool:
        """It ended for a reason that it gives itself."""
        return self.ended not in (None, "abort") and self.handling != "mentioned"

    @property
    def is_p2p(self) -> bool:
        return self.operation in ("send", "recv", "coalesced")

    @property
    def is_barrier(self) -> bool:
        """NCCL has none, so PyTorch reduces one element."""
        return self.operation.endswith("barrier") or (self.operation == "all_reduce" and self.size == "1 element")

    @property
    def is_one_sided(self) -> bool:
        """One member can finish it while others have not begun."""
        return self.is_p2p or self.operation in ("broadcast", "reduce", "gather", "scatter")

    @property
    def signature(self) -> tuple[str, str]:
        """What all members must agree on. In most operations sizes may differ by design."""
        is_even = self.operation in (
            "all_reduce",
            "broadcast",
            "reduce",
            COALESCED_COLLECTIVE,
        ) or self.operation.endswith("_tensor")
        return self.operation, self.size if is_even or self.ended == "mismatch" else ""

    @property
    def what(self) -> str:
        return (self.operation or "a collective") + (f" #{self.sequence}" if self.sequence and not self.is_p2p else "")


@dataclass(kw_only=True, slots=True, eq=False)
class Position(InGroup):
    """How many of a group's collectives a process has queued, and how many of them have completed."""

    queued: int
    completed: int | None = None
    peers_queued: int | None = None
    is_steady: bool = True  # False for one glimpse of a job that may be running, when ranks are often a call apart.
    is_whole: bool = False  # Its source would show any call that is in flight, in any group.
    counts_transfers: bool = False  # Sends and receives write their own numbers to the same counters.
    calls: Mapping[int, Wait] = field(default_factory=dict)  # What it ran under each number, where that is known.


@dataclass(kw_only=True, slots=True, eq=False)
class Error(Trouble):
    """One without a `tag` is an exception that no pattern knows."""

    # A `port` is the reporter's own end of a link. A fault of `set-up` is no rank's.
    scope: Literal["process", "gpu", "host", "link", "port", "set-up"] = "process"
    type: str = ""
    message: str = ""
    gpu: int | None = None
    bus_id: str | None = None
    precision: int = 2  # 1 where a more specific error often comes with it. 0 where it says only that a call failed.
    is_echo: bool = False  # Another process's end causes it too.
    is_external: bool = False  # It comes from outside the job's code, and strikes processes.
    effects: Sequence[str] | None = None  # The tags of the failures that it can cause. None for any.


def as_wait(error: Error, ended: Literal["timeout", "lost-peer"]) -> Wait:
    """An exception that turns out to be a victim's."""
    shared = {each.name: getattr(error, each.name) for each in fields(Trouble)}
    return Wait(ended=ended, operation=blocking_call(error.frames), **shared)


@dataclass(kw_only=True, slots=True, eq=False)
class Stack(Fact):
    """A process's main thread, innermost frame first, with the line that shows each frame."""

    frames: Sequence[Frame]
    lines: Sequence[Line]
    others: list[Thread] = field(default_factory=list)  # Its other threads, and its loader workers.


@dataclass(kw_only=True, slots=True, eq=False)
class Exit(Fact):
    """It came no later than its line: launchers report late. With no subject it is the whole job's, or anyone's."""

    code: int | None = None
    signal: int | None = None
    tasks: Sequence[int] = ()
    is_inferred: bool = False

    def __post_init__(self) -> None:
        # A signal n shows as -n, as 128+n through a shell, and as 256-n through a wrapper that passes -n on.
        code = self.code
        number = next((n for n in SIGNALS if code in (-n, 128 + n) or (code == 256 - n and n > 5)), None)
        if number or self.signal:
            self.code, self.signal = None, self.signal or number

    @property
    def is_clean(self) -> bool:
        return self.code == 0

    @property
    def is_wordless(self) -> bool:
        """An exit code or an abort: a rank's own error ends it so, and so does a wait that fails."""
        return self.signal in (None, SIGABRT)

    @property
    def is_stop(self) -> bool:
        """It was asked to end."""
        return self.signal in (1, 2, 15)

    def __str__(self) -> str:
        if self.signal:
            return SIGNALS.get(self.signal, f"signal {self.signal}")
        return "failed" if self.code is None else f"exit code {self.code}"


@dataclass(kw_only=True, slots=True, eq=False)
class Stop(Fact):
    """With a `pid`, a launcher found that worker alive and told it to end. Without, the whole job was told to."""

    signal: int | None = None
    has_reason: bool = False
    is_requeue: bool = False  # The job may be started again.
    is_of_step: bool = False  # Of one step of a batch job, which may be a monitor's.


@dataclass(kw_only=True, slots=True, eq=False)
class Mark(Fact):
    kind: Literal[
        "start",
        "joined",  # The ranks have found each other.
        "restart",
        "phase",  # Something begins that the script will say more of.
        "saving",  # Of a checkpoint.
        "saved",
        "deleted",
        "finish",
        "leaving",  # A process is on its way out, for whatever reason.
        "winding-up",  # A launcher is ending its workers.
        "stall",  # A watcher saw no output for `seconds`.
        "excerpt",  # A stretch of pasted output begins.
        "remark",  # It decides nothing, and a report may show it.
    ]
    is_vague: bool = False  # It may be about any one part of the job.
    seconds: float | None = None
    path: str = ""
    step: int | None = None


@dataclass(kw_only=True, slots=True, eq=False)
class Setting(Fact):
    name: str
    value: str = ""


@dataclass(kw_only=True, slots=True, eq=False)
class Gap(Fact):
    """Lines are missing from its file."""

    hides_ranks: bool = False  # A rank's only report may be among them, so its silence proves nothing.
