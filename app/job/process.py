"""A process of the job, with its lines and the facts about it."""

from dataclasses import dataclass, field
from typing import Literal, TypeVar

from parsers.facts import SIGKILL, Exit, Fact, Mark, Stop
from parsers.lines import Line, Twin

F = TypeVar("F", bound=Fact)


@dataclass(slots=True, eq=False)
class Process:
    """A worker; or, for one place, its launcher or the `shared` lines that name no process."""

    kind: Literal["worker", "launcher", "shared"] = "worker"
    place: str = ""
    rank: int | None = None
    local_rank: int | None = None
    host: str | None = None
    pid: int | None = None
    gpu: int | None = None
    bus_id: str | None = None
    label: str | None = None
    is_guessed: bool = False  # Some of its lines are its own only by elimination.
    exit: Exit | None = None
    signalled: Stop | None = None  # Its launcher found it alive and told it to stop.
    lines: list[Line] = field(default_factory=list)
    rounds: list[Line] = field(default_factory=list)  # Of training.
    facts: list[Fact] = field(default_factory=list)
    twin: Twin | None = None
    model: "Process | None" = None  # Of a twin, which shares its lines, rounds and facts.
    twins: list["Process"] = field(default_factory=list)

    @property
    def name(self) -> str:
        if self.rank is not None:
            return f"rank {self.rank}"
        where = f" on {self.host}" if self.host else ""
        if self.local_rank is not None:
            return f"local rank {self.local_rank}{where}"
        if self.label:
            return f"{self.label}{where}"
        return f"process {self.pid}{where}" if self.pid else f"a process{where}"

    def all(self, kind: type[F]) -> list[F]:
        return [fact for fact in self.facts if isinstance(fact, kind)]

    def marks(self, kind: str) -> list[Mark]:
        return [fact for fact in self.facts if isinstance(fact, Mark) and fact.kind == kind]

    @property
    def was_heard_of(self) -> bool:
        return bool(self.lines or self.exit or self.signalled)

    @property
    def died(self) -> bool:
        """It ended badly, and not because it was told to."""
        if self.exit is None or self.exit.is_clean or self.exit.is_stop:
            return False
        return not (self.signalled and self.exit.signal == SIGKILL)


def short_host(name: str) -> str:
    """Producers disagree on domains, so a host goes by its first label. An address stays whole."""
    return name if name[:1].isdigit() or ":" in name else name.partition(".")[0]
