"""Tells which files were written by one launch of the job, where a folder holds the logs of several."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from app.job.places import path_facts
from parsers.facts import Fact, Identity, Mark, Trouble
from parsers.lines import Line

_JOB_ID = re.compile(r"slurm[-_.](\d+)|\.[oe](\d+)$")
_SECONDS_BETWEEN = 5
_ZONES_APART = 14 * 3600


@dataclass
class _Launch:
    files: set[str] = field(default_factory=set)
    times: list[float] = field(default_factory=list)
    ranks: set[int | None] = field(default_factory=set)
    job_id: int | None = None
    folder: str = ""
    last_count: int | None = None  # Nodes that train together get equally far.
    has_start: bool = False
    has_course: bool = False  # It trained, or something went wrong.

    def add_start(self, line: Line) -> None:
        """A log whose start has no time may have begun long before its first stamp."""
        self.has_start |= line.time is not None or bool(_JOB_ID.search(line.file))

    def add(self, other: "_Launch") -> None:
        self.files |= other.files
        self.ranks |= other.ranks
        self.times += other.times
        self.times = [min(self.times), max(self.times)] if self.times else []

    def is_over_before(self, other: "_Launch") -> bool:
        """Other ranks are another node's, whose clock may be in another zone."""
        own, theirs = self.ranks - {None}, other.ranks - {None}
        if own and theirs and own.isdisjoint(theirs):
            return False
        if not (self.times and other.times):
            return None not in (self.job_id, other.job_id) and self.job_id != other.job_id
        is_same_job = not (own and theirs) and self.job_id == other.job_id and self.last_count == other.last_count
        needed = _SECONDS_BETWEEN if (own and theirs) or self.folder == other.folder else _ZONES_APART
        return self.times[-1] + needed < other.times[0] and not is_same_job


def launch_of_files(lines: Sequence[Line], facts: Sequence[Fact]) -> dict[str, int]:
    sources = _sources(lines, facts)
    whole = [source for source in sources if source.has_start and source.has_course]
    is_timed = all(source.times for source in whole)
    launches: list[_Launch] = []
    for source in sorted(whole, key=lambda source: source.times[0] if is_timed else source.job_id or 0):
        if launches and not launches[-1].is_over_before(source):
            launches[-1].add(source)
        else:
            launches.append(source)
    numbers = {file: number for number, launch in enumerate(launches) for file in launch.files}
    for source in sources:
        fitting = (
            number
            for number, launch in enumerate(launches[:-1])
            if (source.job_id and source.job_id == launch.job_id)
            or (source.times and launch.times and source.times[-1] <= launch.times[-1] + _SECONDS_BETWEEN)
        )
        fits = next(fitting, max(len(launches) - 1, 0))
        numbers.update({file: fits for file in source.files if file not in numbers})
    return numbers


def _sources(lines: Sequence[Line], facts: Sequence[Fact]) -> list[_Launch]:
    files: dict[str, _Launch] = defaultdict(_Launch)
    for line in lines:
        file = files[line.file]
        file.ranks.add(line.speaker.said_rank if line.speaker.rank is None else line.speaker.rank)
        if line.time is not None and line.kind != "system":
            file.times.append(line.time)
        if line.round and line.round.loop.may_be_training:
            file.has_course, file.last_count = True, line.round.count
            file.add_start(line)
    for fact in facts:
        file = files[fact.line.file]
        file.ranks.add(fact.rank)
        if isinstance(fact, Identity) or (isinstance(fact, Mark) and fact.kind == "start"):
            file.add_start(fact.line)
        file.has_course |= isinstance(fact, Trouble) and fact.by != "system" and fact.handling != "mentioned"
    sources: dict[str, _Launch] = defaultdict(_Launch)
    for name, file in files.items():
        job_id = _JOB_ID.search(name)
        source = sources[path_facts(name).source + (job_id[2] or "" if job_id else "")]
        file.files = {name}
        source.add(file)
        source.folder, source.last_count = (
            path_facts(name).source.rpartition("/")[0],
            file.last_count or source.last_count,
        )
        source.job_id = int((job_id[1] or job_id[2])[:18]) if job_id else None
        source.has_start, source.has_course = source.has_start or file.has_start, source.has_course or file.has_course
    return list(sources.values())
