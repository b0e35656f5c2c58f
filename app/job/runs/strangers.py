"""Sorts files into jobs that cannot be one: they are days apart, or they disagree about the same rank."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from math import inf

from app.job.places import path_facts
from parsers.facts import WORLD, Error, Exit, Fact, Identity, Mark, Membership, Stop, Trouble
from parsers.lines import Line

_ZONES_APART = 26 * 3600
_LAUNCH_SPREAD = 3600
_MOST_JOBS = 50


@dataclass(eq=False)
class _Job:
    """At first one source, such as a job's .out and .err."""

    name: str = ""
    files: set[str] = field(default_factory=set)
    ranks: set[int] = field(default_factory=set)
    sizes: set[int] = field(default_factory=set)
    claims: dict[Hashable, set[Hashable]] = field(default_factory=lambda: defaultdict(set))  # Each is so once a run.
    first: float = inf
    last: float = -inf
    has_start: bool = False
    has_end: bool = False
    has_trained: bool = False

    def add(self, other: "_Job") -> None:
        self.files |= other.files
        self.ranks |= other.ranks
        self.sizes |= other.sizes
        for key, values in other.claims.items():
            self.claims[key] |= values
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        self.has_start |= other.has_start
        self.has_end |= other.has_end
        self.has_trained |= other.has_trained

    def is_over_before(self, other: "_Job") -> bool:
        """A log's stamps may cover only a part of its job, so one of the two must show where that began or ended."""
        return (self.has_end or other.has_start) and -inf < self.last < other.first - _ZONES_APART < inf

    def cannot_hold(self, source: "_Job") -> bool:
        differ = (key in self.claims and self.claims[key].isdisjoint(values) for key, values in source.claims.items())
        sizes_differ = bool(self.sizes and source.sizes) and self.sizes.isdisjoint(source.sizes)
        are_apart = self.is_over_before(source) or source.is_over_before(self)
        # Two nodes of one launch may be given the same ranks by mistake, and then neither trains.
        are_together = self.first - _LAUNCH_SPREAD < source.last and source.first - _LAUNCH_SPREAD < self.last
        may_be_muddled = (are_together or -inf in (self.last, source.last)) and not (
            self.has_trained or source.has_trained
        )
        disagree = any(differ) or (sizes_differ and not self.ranks.isdisjoint(source.ranks))
        return are_apart or (disagree and not may_be_muddled)


def jobs_of(lines: Sequence[Line], facts: Sequence[Fact]) -> list[set[str]]:
    """Each one's files, the latest job last. What contradicts no job goes with the one whose name is most like it."""
    jobs: list[_Job] = []
    for source in sorted(_sources(lines, facts), key=lambda source: (not source.claims, source.first == inf)):
        fitting = [job for job in jobs if not job.cannot_hold(source)] or jobs[_MOST_JOBS - 1 :]
        if fitting:
            max(fitting, key=lambda job: (_likeness(job.name, source.name), job.last)).add(source)
        else:
            jobs.append(source)
    are_dated = all(job.last > -inf for job in jobs)
    return [job.files for job in sorted(jobs, key=lambda job: job.last if are_dated else 0)]


def _likeness(name: str, other: str) -> int:
    return next((n for n, (a, b) in enumerate(zip(name, other, strict=False)) if a != b), min(len(name), len(other)))


def _sources(lines: Sequence[Line], facts: Sequence[Fact]) -> list[_Job]:
    sources: dict[str, _Job] = defaultdict(_Job)
    of_file = {file: sources[path_facts(file).source] for file in dict.fromkeys(line.file for line in lines)}
    for file, source in of_file.items():
        source.name = file
        source.files.add(file)
    for line in lines:
        source = of_file[line.file]
        source.has_trained |= bool(line.round and line.round.loop.may_be_training)
        if line.speaker.rank is not None:
            source.ranks.add(line.speaker.rank)
        # A kernel log begins long before the job, and a time of day alone says nothing of the day.
        if line.time and line.kind != "system" and line.stamp and line.stamp.month:
            source.first, source.last = min(source.first, line.time), max(source.last, line.time)
    for fact in (fact for fact in facts if fact.by != "system" and fact.line.number):
        source = of_file[fact.line.file]
        source.ranks.update([] if fact.rank is None else [fact.rank])
        is_dated = fact.line.time is not None
        source.has_start |= is_dated and (
            isinstance(fact, Identity | Membership) or (isinstance(fact, Mark) and fact.kind == "start")
        )
        source.has_end |= is_dated and (
            isinstance(fact, Exit | Stop) or (isinstance(fact, Mark) and fact.kind == "finish" and not fact.is_vague)
        )
        if isinstance(fact, Membership) and fact.group_size and _is_of_the_world(fact):
            source.sizes.add(fact.group_size)
        # The launches of a --log-dir tree are told apart by more than this.
        for key, value in _claims(fact) if path_facts(fact.line.file).attempt is None else ():
            source.claims[key].add(value)
    return list(sources.values())


def _is_of_the_world(fact: Membership) -> bool:
    return not fact.is_asked_for and (fact.group == WORLD or (fact.group is None and fact.tag != "init"))


def _claims(fact: Fact) -> Iterator[tuple[Hashable, Hashable]]:
    """A wrapper's pid is not its worker's, so only facts of one kind are compared."""
    if isinstance(fact, Identity | Exit) and fact.rank is not None and fact.pid:
        yield (type(fact).__name__, fact.by, fact.rank), fact.pid
    # A rank has one standard error, where these go.
    rank = fact.line.speaker.rank
    if rank is not None and isinstance(fact, Trouble) and (fact.handling == "uncaught" or fact.tag == "watchdog"):
        yield rank, fact.type if isinstance(fact, Error) else fact.tag
