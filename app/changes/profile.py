"""What is kept of a run for comparing it with another. It is stored, so a new field needs a default."""

from pydantic import BaseModel

from app.report import ChangeKind, Evidence


class Value(BaseModel):
    kind: ChangeKind
    text: str
    lasting: str  # The text without what differs on every run.
    source: str  # A setting is missed only in a run that printed others from the same source.
    line: Evidence | None = None


class Printed(BaseModel):
    """The lines of one wording, by the first of them."""

    line: Evidence  # Its highlight is the message.
    step: int | None  # After which it came: -1 before training, and None where that is not known.
    is_warning: bool = False
    is_told: bool = False  # As a setting, as progress, or as the failure itself.


class Profile(BaseModel):
    cause: str
    world_size: int | None
    hosts: list[str]
    values: dict[str, Value]
    lines: dict[str, Printed]
    is_whole: bool  # No wording was left out for lack of room.
    cited: dict[str, str]  # The wording of each line that the report's findings cite, by its place.
    last_step: int | None
    pace: float | None  # Seconds a step.
    pace_line: Evidence | None


def place_of(line: Evidence) -> str:
    return f"{line.file}:{line.line}"
