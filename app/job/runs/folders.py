"""Tells which files were written by one launch of the job, where a folder holds the logs of several."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from app.job.index import group_by
from app.job.places import path_facts
from app.job.runs.strangers import jobs_of
from parsers.facts import Fact, Identity, Mark, Trouble
from parsers.lines import Line

_JOB_ID = re.compile(r"slurm[-_.](\d+)|\.[oe](\d+)$")
_SECONDS_BETWEEN = 5
_NEAR_THE_END = 600
_ZONES_APART = 14 * 3600


@dataclass(eq=False)
class _Launch:
    """At first one source, such as a job's .out and .err; then all that ran together."""

    name: str = ""
    files: set[str] = field(default_factory=set)
    times: list[float] = field(default_factory=list)
    ranks: set[int] = field(default_factory=set)
    job_id: int | None = None
    last_count: int | None = None  # Nodes that train together get equally far.
    is_tree: bool = False  # Of a --log-dir, which gets a new one at every launch.
    is_rival: bool = False  # Another launch's tree stands beside it.
    has_start: bool = False  # With a time, for without one it may have begun long before its first stamp.
    has_course: bool = False  # It trained, or something went wrong.

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def is_whole(self) -> bool:
        return (self.has_start and self.has_course) or (self.is_rival)

    def add(self, other: "_Launch") -> None:
        self.files |= other.files
        self.ranks |= other.ranks
        self.times = _span([*self.times, *other.times])

    def is_over_before(self, other: "_Launch") -> bool:
        """Other ranks are another node's, whose clock may be in another zone."""
        know_ranks = bool(self.ranks and other.ranks)
        if know_ranks and self.ranks.isdisjoint(other.ranks):
            return False
        if not (self.times and other.times):
            return None not in (self.job_id, other.job_id) and self.job_id != other.job_id
        is_same_job = not know_ranks and self.job_id == other.job_id and self.last_count == other.last_count
        is_same_clock = know_ranks or self.folder == other.folder
        gap = min(other.times) - max(self.times)
        return gap > (_SECONDS_BETWEEN if is_same_clock else _ZONES_APART) and not is_same_job


@dataclass(frozen=True)
class Launches:
    numbers: dict[str, int]  # By file.
    unordered: list[str]  # Folders that hold the same ranks, with nothing to say which launch came last.


def launches_of(lines: Sequence[Line], facts: Sequence[Fact]) -> Launches:
    if len(files := {line.file for line in lines}) < 2:
        return Launches(dict.fromkeys(files, 0), [])
    if len(jobs := jobs_of(lines, facts)) == 1:
        return _launches_of_a_job(lines, facts)
    numbers: dict[str, int] = {}
    for own in jobs:
        first = max(numbers.values(), default=-1) + 1
        last = _launches_of_a_job([n for n in lines if n.file in own], [f for f in facts if f.line.file in own])
        numbers |= {file: first + number for file, number in last.numbers.items()}
    return Launches(numbers, last.unordered)


def _launches_of_a_job(lines: Sequence[Line], facts: Sequence[Fact]) -> Launches:
    sources = _sources(lines, facts)
    unordered = _date_trees(sources)
    whole = [source for source in sources if source.is_whole]
    is_timed = all(source.times for source in whole)
    launches: list[_Launch] = []
    for source in sorted(whole, key=lambda source: min(source.times) if is_timed else source.job_id or 0):
        if launches and not launches[-1].is_over_before(source):
            launches[-1].add(source)
        else:
            launches.append(source)
    numbers = {file: number for number, launch in enumerate(launches) for file in launch.files}
    ends = [max(launch.times, default=0) + _SECONDS_BETWEEN for launch in launches[:-1]]
    for source in (source for source in sources if not source.is_whole):
        fitting = (
            number
            for number, end in enumerate(ends)
            if (source.job_id and source.job_id == launches[number].job_id) or 0 < max(source.times, default=0) <= end
        )
        numbers.update(dict.fromkeys(source.files, next(fitting, len(ends))))
    return Launches(numbers, unordered)


def _span(times: Sequence[float]) -> list[float]:
    return [min(times), max(times)] if times else []


def _date_trees(sources: Sequence[_Launch]) -> list[str]:
    """Trees that hold one rank, or trained to different steps, are rivals. One with no times is last if no other is."""
    end = max((time for source in sources for time in source.times), default=0)
    unordered: list[str] = []
    for siblings in group_by((source for source in sources if source.is_tree), lambda tree: tree.folder):
        claims, counts = (
            Counter(rank for tree in siblings for rank in tree.ranks),
            [t.last_count for t in siblings if t.last_count],
        )
        trained_apart = max(counts, default=0) > 1.1 * min(counts, default=0) + 2
        rivals = [t for t in siblings if any(claims[rank] > 1 for rank in t.ranks) or (t.last_count and trained_apart)]
        timeless = [tree for tree in rivals if not tree.times]
        is_taken = any(max(tree.times) > end - _NEAR_THE_END for tree in rivals if tree.times)
        if len(timeless) > 1 and not is_taken:
            unordered += (tree.name for tree in timeless)
            continue
        for tree in rivals:
            tree.times, tree.is_rival = tree.times or [1 if is_taken else end], True
    undated = (tree.name for tree in sources if tree.is_tree and tree.has_course and not tree.times)
    return list(dict.fromkeys([*unordered, *undated])) if any(tree.is_rival for tree in sources) else unordered


def _sources(lines: Sequence[Line], facts: Sequence[Fact]) -> list[_Launch]:
    sources: dict[str, _Launch] = defaultdict(_Launch)
    of_file = {}
    for file in dict.fromkeys(line.file for line in lines):
        path, job_id = path_facts(file), _JOB_ID.search(file)
        of_file[file] = source = sources[path.source + (job_id[2] or "" if job_id else "")]
        source.name, source.is_tree = path.source, path.attempt is not None
        source.job_id = int((job_id[1] or job_id[2])[:18]) if job_id else None
        source.has_start = job_id is not None
        source.files.add(file)
    for line in lines:
        source, speaker = of_file[line.file], line.speaker
        if (rank := speaker.said_rank if speaker.rank is None else speaker.rank) is not None:
            source.ranks.add(rank)
        if line.time is not None and line.kind != "system":
            source.times.append(line.time)
        if line.round and line.round.loop.may_be_training:
            source.has_course, source.last_count = True, line.round.count
            source.has_start |= line.time is not None
    for fact in facts:
        source = of_file[fact.line.file]
        source.ranks.update([] if fact.rank is None else [fact.rank])
        if isinstance(fact, Identity) or (isinstance(fact, Mark) and fact.kind == "start"):
            source.has_start |= fact.line.time is not None
        source.has_course |= isinstance(fact, Trouble) and fact.by != "system" and fact.handling != "mentioned"
    for source in sources.values():
        source.times = _span(source.times)
    return list(sources.values())
