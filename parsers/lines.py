"""A kept line, who printed it and when, and its place in a loop."""

from calendar import timegm
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from typing import Literal, NamedTuple

KEY_SEPARATOR = "\x1f"
LARGEST_RANK = 2**18

# A `script` line is in the job's own words. All others are known to be some other program's.
LineKind = Literal["script", "nccl", "collective", "library", "launcher", "system"]


@dataclass(slots=True, eq=False)
class Speaker:
    """The numbers and names in front of a line, as printed. Which of them are global ranks is for `app.job` to say."""

    file: str
    key: str = ""
    rank: int | None = None
    local_rank: int | None = None
    task: int | None = None
    mpi_rank: int | None = None
    node: str | None = None
    name: str | None = None
    worker_pid: int | None = None
    host: str | None = None
    pid: int | None = None
    said_rank: int | None = None
    said_size: int | None = None  # As in "[rank 3/8]".
    is_learnt: bool = False  # Its `said_rank` is from a prefix of the script's own, which `key` does not hold.
    twins: int = 0  # How many unread tasks printed each of its lines too.

    @property
    def is_named(self) -> bool:
        return bool(self.key.strip(KEY_SEPARATOR))

    @property
    def stream(self) -> tuple[str, str]:
        """Equal on all the lines of one message that spans several."""
        return self.file, self.key.rsplit(KEY_SEPARATOR, 2)[0].replace(" ", "")


@dataclass(slots=True, eq=False)
class Twin:
    """An srun task that printed just what its `model` did, within seconds of it. Its own lines are not read."""

    task: int
    model: int
    host: str | None
    pid: int | None
    address: str | None
    keys: list[str]  # Of its speakers.
    extents: dict[str, tuple[int, int]] = field(default_factory=dict)  # Its first and last line in each file.


@dataclass(frozen=True, slots=True)
class Stamp:
    year: int | None
    month: int | None
    day: int | None
    seconds: int
    zone: int | None = None

    def in_year(self, year: int) -> int | None:
        """Seconds since 1970 as if the clock were UTC, or None where that year has no such day."""
        midnight = _midnight(year, self.month or 1, self.day or 1)
        return None if midnight is None else midnight + self.seconds


@lru_cache(maxsize=1024)
def _midnight(year: int, month: int, day: int) -> int | None:
    try:
        return timegm(date(year, month, day).timetuple())
    except ValueError:
        return None


@dataclass(slots=True, eq=False)
class Loop:
    """Lines that print one rising counter."""

    label: str  # The word before its counter.
    likeness: int  # To training: what its structure and its words say for that, less what they say against.
    gives_step: bool  # False for epochs, downloads and the like.
    is_bar: bool = False
    is_bounded: bool = False  # It has a total, or starts over. A monitor does neither.
    is_nested: bool = False  # Its lines have an outer counter too.
    is_hinted: bool = False  # Its words are those of training, so it counts even if it was printed in a burst.
    is_monitor: bool = False  # By its words.
    is_staged: bool = False  # Its ranks are a pipeline's stages, which differ by design.
    is_noisy: bool = False  # A number after its counter goes up and down.

    @property
    def may_be_training(self) -> bool:
        return self.likeness >= 3 or self.gives_step


class Timing(NamedTuple):
    """How long a part of a round took, by the script's own measure."""

    label: str
    seconds: float
    is_waiting: bool  # For other ranks.


@dataclass(slots=True, eq=False)
class Round:
    """One printing of a loop."""

    loop: Loop
    count: int
    is_last: bool = False  # Its counter, and any outer one, is at its total.
    total: int | None = None
    elapsed: int | None = None  # The seconds since a bar began.
    timings: Sequence[Timing] = ()
    size: int = 1  # Its batch size times its sequence length, as far as it gives them.


@dataclass(slots=True, eq=False)
class Line:
    """It stands for `weight` lines of its speaker and template: itself, and those thinned out before it."""

    speaker: Speaker
    number: int | None
    position: int
    text: str
    body_start: int = 0
    kind: LineKind = "script"
    weight: int = 1
    stamp: Stamp | None = None
    time: float | None = None  # Set by `app.job`, which knows the year and the hosts' clocks.
    earliest: float | None = None  # Its time; or else it lies between the nearest times in its file.
    latest: float | None = None
    template: str = ""  # A script's line without its numbers.
    round: Round | None = None
    file: str = field(init=False)

    def __post_init__(self) -> None:
        self.file = self.speaker.file

    @property
    def body(self) -> str:
        """The text after its platform prefixes."""
        return self.text[self.body_start :]

    @property
    def is_indented(self) -> bool:
        """It goes on with the message above it."""
        return self.text.startswith((" ", "\t"), self.body_start)

    def saying(self, text: str) -> "Line":
        """A dump has no lines, so its parts are put into words."""
        return Line(self.speaker, None, self.position, text, kind="library")
