"""The report: the one model that the page, the JSON, Markdown and the terminal all render.

Programs read it and storage keeps it, so a field may be added, with a default, but never renamed or removed.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

Confidence = Literal["high", "medium", "low"]
Action = Literal["fix-code", "fix-config", "retry", "replace-node", "collect-evidence", "none"]
Role = Literal["cause", "consequence", "note"]
Phase = Literal[
    "",
    "starting",
    "preparing",
    "downloading",
    "restoring",
    "compiling",
    "loading",
    "training",
    "evaluating",
    "generating",
    "saving",
    "logging",
    "epoch-end",
    "exiting",
]
UnsafeReason = Literal["unfinished", "after-nan", "unreadable"]
ChangeKind = Literal["transport", "version", "nccl", "setting", "world-size", "hosts", "pace", "warning", "line"]
AdviceKind = Literal["fix", "workaround", "learn"]
LaneRole = Literal["culprit", "suspect", "rank", "launcher", "shared"]
LaneState = Literal["finished", "running", "starting", "waiting", "absent", "failed", "stopped", "silent", "no-output"]
MomentKind = Literal[
    "first-line",
    "first-progress",
    "last-progress",
    "phase",  # Its label is the `Phase` that begins, or is empty where one ends.
    "checkpoint",
    "slow",  # From here on it kept the others waiting.
    "wait",  # It entered an operation that it never left.
    "absence",  # Its peers began to wait for it.
    "warning",
    "error",
    "timeout",
    "finish",
    "exit",
    "last-line",
]


class Evidence(BaseModel):
    file: str
    line: int | None = Field(description="Counts from 1. Null for a dump, which has no lines.")
    record: str = Field("", description="Where it is in an export or a notebook, as `record 12` or `cell 3`.")
    text: str
    note: str = Field("", description="What the line shows.")
    rank: int | None = None
    highlights: list[tuple[int, int]] = Field([], description="The telling parts of `text`, as [start, end).")
    similar: int = Field(0, description="How many more lines say the same.")

    @property
    def quote(self) -> str:
        start, end = self.highlights[0] if self.highlights else (0, len(self.text))
        return self.text[start:end] + "…" * bool(self.text[end:].strip())


class Advice(BaseModel):
    kind: AdviceKind
    text: str = Field(description="A sentence or two, with code in `backticks`.")
    command: str | None = Field(None, description="Something to copy: a shell line or a line of Python.")


class Camp(BaseModel):
    """Ranks that agree with each other."""

    label: str
    ranks: list[int]
    count: int = Field(description="Processes in the camp, those of unknown rank included.")
    odd: bool = False
    frames: list[str] = Field([], description="Their stack, innermost first, where it is known.")
    evidence: Evidence | None = None


class Comparison(BaseModel):
    """Who ran what, who believes what, or who stands where."""

    kind: Literal["operations", "world-sizes", "stacks", "models", "hosts"]
    title: str
    camps: list[Camp]


class WaitLink(BaseModel):
    """One stalled operation in the chain of waits. The chain runs from the furthest victims to the culprit."""

    operation: str
    group: str
    waiting: list[int]
    waiting_for: list[int] = Field(description="Empty where the logs do not show it.")


class SourceExcerpt(BaseModel):
    """The lines around the culprit's own frame, from a source file in the upload."""

    file: str
    line: int = Field(description="The frame's.")
    first_line: int
    lines: list[str]


class Finding(BaseModel):
    id: str
    title: str = Field(description="The name of the catalogue entry.")
    role: Role
    ranks: list[int]
    hosts: list[str] = []
    attempt: int = 0
    summary: str
    detail: str = ""
    sign: str = Field("", description="The catalogue's sign that chose the first remedy, if one did.")
    why_not_cause: str = Field("", description="For a consequence or a note.")
    harmless: bool = Field(False, description="A note whose lines the baseline's good run printed too.")
    remedies: list[str] = Field(description="`advice` as plain sentences.")
    advice: list[Advice] = []
    evidence: list[Evidence]
    source: SourceExcerpt | None = None
    comparison: Comparison | None = None
    wait_chain: list[WaitLink] = []


class Verdict(BaseModel):
    cause: str
    confidence: Confidence
    action: Action
    summary: str
    culprit_ranks: list[int]
    culprit_hosts: list[str] = Field(description="Only where there is evidence about the host itself.")
    suspect_ranks: list[int]
    why: str = Field("", description="One sentence. Empty where the logs do not show it.")
    phase: Phase = Field(
        "", description="What the culprit, or the job, was doing. Empty where the logs do not show it."
    )
    detail: str = ""
    launcher_note: str = Field("", description="Set when the launcher blames a victim.")
    caveats: list[str] = Field([], description="What the input lacks, and so what the verdict may miss.")
    attempt: int = Field(0, description="The attempt that the verdict is about.")
    step: int | None = Field(None, description="The last training step that the job reported.")
    fingerprint: str = Field(
        "",
        description="Equal for jobs that failed the same way, whatever the ranks and times. "
        "Empty where the logs hold too little to tell.",
    )


class SlowRank(BaseModel):
    rank: int
    since_step: int | None
    seconds: float = Field(description="For how long it kept the others waiting, in a usual round since.")
    part: str = Field("", description="The script's own name for the part of the step that took long.")


class Slowdown(BaseModel):
    since_step: int
    before: float = Field(description="Seconds a step.")
    after: float


class Training(BaseModel):
    """What was lost, and what had gone wrong on the way. Each is null where the logs do not establish it."""

    checkpoint: str | None = Field(None, description="The last one written whole, as the log names it.")
    checkpoint_step: int | None = None
    checkpoint_evidence: Evidence | None = None
    unsafe_checkpoint: str | None = Field(None, description="A later one, not to be resumed from.")
    unsafe_reason: UnsafeReason | None = None
    lost_seconds: float | None = Field(None, description="From the checkpoint to the end of a job that did not finish.")
    lost_gpu_hours: float | None = Field(None, description="That time on one GPU for each rank.")
    slow_ranks: list[int] = Field([], description="Those that kept the others waiting, round after round.")
    slow_rank_details: list[SlowRank] = []
    slowdown: Slowdown | None = None
    nan_since_step: int | None = Field(None, description="Where the loss went NaN, if it never recovered.")


class Change(BaseModel):
    """One thing in which the job differs from its baseline."""

    what: str
    kind: ChangeKind
    before: str | None = Field(description="Null where the baseline did not print it.")
    after: str | None = Field(description="Null where this job did not print it.")
    before_line: Evidence | None = Field(None, description="In the baseline's logs.")
    after_line: Evidence | None = None


class Baseline(BaseModel):
    """The run that `changes` start from."""

    cause: str = Field(description="Its own verdict.")
    more_changes: int = Field(0, description="How many less suspicious ones were left out.")
    harmless: list[Evidence] = Field([], description="This job's warnings that the good run printed too.")


# Lanes and moments are plain dataclasses because a large job has a hundred thousand of them.
@dataclass(slots=True)
class Moment:
    """A point on a lane.

    `time` is the logs' own wall clock as seconds since 1970, read as if it were UTC, with hosts' skew removed.
    Where the logs give none, it is a guess inside `between`. `order` is its place when all files are read as one, and
    is always there. In the later lanes of a large story only the last line has its `text`, and phases are left out.
    """

    kind: MomentKind
    order: int
    time: float | None = None
    inferred: bool = False
    label: str = ""
    collective: int | None = None
    file: str | None = None
    line: int | None = None
    text: str = ""
    between: tuple[float, float] | None = None


@dataclass(slots=True)
class Lane:
    """A rank, a process of unknown rank, the launchers, or (`shared`) the lines that name no process.

    Lanes with one `story` number went through the same things and can be shown as one.
    """

    name: str
    role: LaneRole
    state: LaneState
    story: int
    doing: str = ""
    rank: int | None = None
    host: str | None = None
    local_rank: int | None = None
    pid: int | None = None
    gpu: int | None = None
    bus_id: str | None = None
    lines: int = 0
    last_step: int | None = None
    end: str = ""
    sources: list[str] = field(default_factory=list)
    moments: list[Moment] = field(default_factory=list)
    verdict: str = ""  # On a culprit: what it did.
    operation: str = ""  # The one that it waited in.
    waited: float | None = None  # Seconds, by its own report.
    extents: list[tuple[int, int]] = field(default_factory=list)  # Its first and last line in each of `sources`.
    stack: list[str] = field(default_factory=list)  # Innermost first.
    collectives: list[str] = field(default_factory=list)  # Its last, by a dump.
    like: int | None = None  # The rank whose moments stand for its own, of which it has only the last line.


class Point(NamedTuple):
    order: int
    time: float | None
    step: int | None
    value: float | None  # None for a NaN or an infinity.


class Curve(BaseModel):
    kind: Literal["pace", "loss"] = Field(description="`pace` is in seconds a step.")
    points: list[Point] = Field(description="Each is [order, time, step, value].")


class Attempt(BaseModel):
    """One run of the workers. A job that was never restarted has one."""

    number: int = Field(description="Counts from 0.")
    cause: str
    summary: str
    timed: bool = Field(description="False when the logs have too few timestamps, and lanes run in log order.")
    stall: Moment | None = Field(None, description="Where the trouble began.")
    lanes: list[Lane] = Field(description="Culprits, suspects, the other ranks in order, then the rest.")
    is_restart: bool = Field(False, description="It is the attempt before it, started again.")
    course: list[Moment] = Field([], description="Of the job as a whole: its phases, progress and checkpoints.")
    curves: list[Curve] = []


class FileInfo(BaseModel):
    name: str
    kind: Literal["log", "dump"]
    bytes: int
    lines: int | None


class FileProblem(BaseModel):
    name: str
    kind: Literal["skipped", "truncated"]
    reason: str


class Report(BaseModel):
    schema_version: int = 1
    world_size: int | None
    verdict: Verdict
    findings: list[Finding] = Field(description="The verdict's finding first, then other causes, consequences, notes.")
    training: Training | None = Field(None, description="Null in a report that an older release stored.")
    changes: list[Change] | None = Field(None, description="The most suspicious first. Null without a baseline.")
    baseline: Baseline | None = None
    hosts: list[str] = []
    frameworks: list[str] = Field([], description="Those that the logs show, which the advice is chosen for.")
    versions: dict[str, str] = Field({}, description="Of PyTorch, NCCL and CUDA, where the logs show them.")
    attempts: list[Attempt] = []
    missing_ranks: list[int] = Field([], description="Ranks from which the upload has nothing.")
    clock_notes: list[str] = Field([], description="Corrections made to timestamps.")
    year_known: bool = Field(True, description="False when no timestamp has a year, so the times' year is arbitrary.")
    files: list[FileInfo] = []
    file_problems: list[FileProblem] = []
    masked_secrets: int = 0
    catalogue_version: str = ""
    name: str | None = Field(None, description="The job's. Only in a download: the API has it beside the report.")
    ci_url: str | None = Field(None, description="Only in a download too.")
