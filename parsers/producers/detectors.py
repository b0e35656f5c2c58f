"""What hang detectors have in common. One sees only that there was no progress, so it shows nobody to be waiting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from parsers.facts import Fact, Mark, Stop

ENGINE, JOB = "engine-worker-stalled", "watchdog-timeout"


@dataclass(kw_only=True, slots=True, eq=False)
class Alarm(Mark):
    """A warning that its `source` may take back, or the line that does so."""

    source: str
    is_all_clear: bool = False


def warning(tag: str, source: str, seconds: float = 60, **fields: Any) -> Alarm:
    return Alarm(kind="stall", tag=tag, source=source, seconds=seconds, **fields)


def all_clear(source: str, **fields: Any) -> Alarm:
    return Alarm(kind="remark", tag="all-clear", source=source, is_all_clear=True, **fields)


def killing(tag: str, seconds: float = 300, **fields: Any) -> Iterator[Fact]:
    """It ends the job, so the deaths that follow are its own work."""
    yield Mark(kind="stall", tag=tag, seconds=seconds, **fields)
    yield Stop(tag="job-cancelled", **fields)


def assemble(alarms: Sequence[Alarm], *_: object) -> Iterator[Alarm]:
    """Those that stand, and the last all-clear."""
    cleared = {(alarm.source, alarm.line.file): alarm.line.position for alarm in alarms if alarm.is_all_clear}
    return (alarm for alarm in alarms if alarm.line.position >= cleared.get((alarm.source, alarm.line.file), -1))
