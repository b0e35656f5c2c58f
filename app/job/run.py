"""One run of a job's workers: its processes, groups and loops, and the facts about them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from app.job.checkpoints import Checkpoints
from app.job.clock import remove_skew, set_bounds
from app.job.contradictions import contradictions
from app.job.coverage import Coverage
from app.job.ending import Ending
from app.job.groups import Groups
from app.job.halt import Halt
from app.job.identity import identify
from app.job.index import FactIndex, group_by
from app.job.loops import Work
from app.job.pacing import Lag, Slowdown, lags, slowdown
from app.job.places import host_in_path
from app.job.process import Process, short_host
from app.job.world import World, world_of
from parsers.facts import Fact, Mark, Membership, Position, Trouble, Wait
from parsers.lines import Line, Twin

_KERNEL_TOLERANCE = 300  # The times that dmesg works out drift.
_LONGEST_TIMEOUT = 1800
_EXCERPT = 600

_LONGEST_WAIT_TO_RESTART = 7 * 86400


class Run:
    """Nothing changes it once it is built."""

    def __init__(
        self,
        lines: Sequence[Line],
        facts: Sequence[Fact],
        number: int,
        previous: "Run | None",
        exit_code: int | None,
        is_partial: bool,
        twins: Sequence[Twin],
    ) -> None:
        self.number = number
        self.previous = previous
        self.exit_code = exit_code  # As the sender gives it.
        self.is_partial = is_partial  # More of its logs are still to come.
        self.facts = FactIndex(facts)
        self.world: World = world_of(
            self.facts, {line.speaker for line in lines}, previous.world.size if previous else None
        )
        self.processes = identify(lines, self.facts, self.world.size, twins)
        self.workers, self.others = self.processes.workers, self.processes.others
        self.read_workers = [worker for worker in self.workers if worker.model is None]
        self.by_rank = {worker.rank: worker for worker in self.workers if worker.rank is not None}
        self.lines = list(self.processes.owners)
        self.skew = remove_skew([*self.read_workers, *self.others])
        set_bounds(lines)
        is_starting = any(
            (t.threatens == "joining" and (t.chain or isinstance(t, Wait))) or t.tag == "init"
            for t in self.facts(Trouble)
        )
        never_met = is_starting and (not self._signs_of_meeting or any(wait.tag == "init" for wait in self.facts(Wait)))
        self.work = Work(self.lines, [wait for wait in self.facts(Wait) if wait.waited], never_met)
        for line in self.work.rounds:
            self.processes.owners[line].rounds.append(line)
        if len(self.lines) < len(lines):
            self.facts = FactIndex(fact for fact in facts if fact.line in self.processes.owners)
            self.world = replace(
                self.world, roll_call=[c for c in self.world.roll_call if c in self.processes.subjects]
            )
        if implied := list(contradictions(self, previous)):
            for error, source in implied:
                self.processes.subjects[error] = self.process_of(source)
            self.facts = FactIndex([*self.facts.all, *(error for error, _ in implied)])
        self.groups = Groups(self.read_workers, self.world.size)
        self.ending = Ending(self.processes, self.facts, self.work, self.world.size)
        self.coverage = Coverage(self)
        self.checkpoints = Checkpoints(self)
        self.halt = Halt(self)
        for error in self.halt.were_caught():
            error.handling = "caught"

    @property
    def is_a_restart(self) -> bool:
        """The run before it may as well be another job's, which was left in the folder."""
        if self.previous is None:
            return False
        earlier, own = self.previous.time_range, self.time_range
        is_soon = not (earlier and own) or own[0] - earlier[1] < _LONGEST_WAIT_TO_RESTART
        return is_soon and self.previous.world.size in (None, self.world.size)

    @cached_property
    def last_all_clear(self) -> list[Line]:
        """An engine's last sign of work, if it gave one."""
        return [mark.line for mark in self.facts.tagged("all-clear")[-1:]]

    def process_of(self, fact: Fact) -> Process:
        """Whom it is about."""
        return self.processes.subjects[fact]

    def processes_of(self, facts: Iterable[Fact]) -> list[Process]:
        """With their twins, who said the same."""
        processes = list(map(self.process_of, facts))
        return [*processes, *(twin for process in dict.fromkeys(processes) for twin in process.twins)]

    def worker_of(self, line: Line) -> Process | None:
        """The worker that printed it, where that is known."""
        process = self.processes.owners.get(line)
        return process if process and process.kind == "worker" else None

    def line_below(self, line: Line) -> Line | None:
        """The indented line that goes on with it, such as a frame's source."""
        owner = self.processes.owners.get(line)
        below = (each for each in (owner.lines if owner else ()) if each.number == (line.number or 0) + 1)
        return next((each for each in below if each.file == line.file and each.body.startswith(("   ", "\t"))), None)

    @cached_property
    def hosts(self) -> dict[str, list[Process]]:
        hosts: dict[str, list[Process]] = {host: [] for host in self.processes.place_hosts.values()}
        for worker in self.workers:
            if worker.host:
                hosts.setdefault(worker.host, []).append(worker)
        return hosts

    def host_at(self, address: str) -> str:
        """The host behind an address, or behind the name of one of its interfaces."""
        name = short_host(self.processes.hosts_by_address.get(address, address))
        return next((host for host in (name, name.rpartition("-")[0]) if host in self.hosts), name)

    def host_of(self, fact: Fact) -> str | None:
        if fact.host:
            return short_host(fact.host)
        if fact.by != "system":
            return self.process_of(fact).host if fact.by == "worker" else None
        return host_in_path(fact.line.file, set(self.hosts)) or (
            next(iter(self.hosts)) if len(self.hosts) == 1 else None
        )

    @property
    def signs_of_meeting(self) -> list[Line]:
        """Lines that are printed only once the ranks have found each other."""
        return [*self._signs_of_meeting, *self.work.rounds[-1:]]

    @cached_property
    def _signs_of_meeting(self) -> list[Line]:
        return [
            fact.line
            for fact in self.facts.all
            if isinstance(fact, Position)
            or (isinstance(fact, Mark) and fact.kind == "joined")
            or (isinstance(fact, Membership) and fact.group is not None)
            or (isinstance(fact, Trouble) and fact.handling == "uncaught" and fact.line.speaker.rank is not None)
            or (isinstance(fact, Wait) and (fact.sequence is not None or fact.tag in ("gloo", "unpublished-id")))
        ]

    @property
    def has_met(self) -> bool:
        return bool(self._signs_of_meeting or self.work.rounds)

    @cached_property
    def has_connected(self) -> bool:
        """A collective has completed."""
        return bool(self.work.rounds) or any((wait.sequence or 0) > 1 for wait in self.facts(Wait))

    @cached_property
    def slowdown(self) -> Slowdown | None:
        return slowdown(self)

    @cached_property
    def lags(self) -> list[Lag]:
        return lags(self)

    @cached_property
    def excerpt(self) -> list[Line]:
        """Enough lines to tell what the job is made of: the first and last of each kind, and a script's only once."""
        kinds = group_by({line.template or line: line for line in self.lines}.values(), lambda line: line.kind)
        return [line for alike in kinds for line in dict.fromkeys([*alike[:_EXCERPT], *alike[-_EXCERPT:]])]

    @cached_property
    def time_range(self) -> tuple[float, float] | None:
        times = [line.time for line in self.lines if line.time and line.kind != "system"]
        return (min(times), max(times)) if times else None

    def was_running_at(self, line: Line) -> bool | None:
        """For a line of a kernel log, which goes back to long before the job. None when it cannot be told."""
        if line.time is None or self.time_range is None:
            return None
        start, end = self.time_range
        # A job that made progress after it was not ended by it; an excerpt may begin long after the stall.
        start = self.work.halted_at or start - _LONGEST_TIMEOUT
        start, end = start - _KERNEL_TOLERANCE, end + _KERNEL_TOLERANCE
        if start <= line.time <= end:
            return True
        # A container's log is in UTC, and the kernel's in a local time of unknown zone.
        in_doubt = self._is_in_utc and line.stamp is not None and line.stamp.zone is None
        return None if in_doubt and any(start <= line.time + hours * 3600 <= end for hours in range(-14, 13)) else False

    @cached_property
    def _is_in_utc(self) -> bool:
        return any(line.stamp and line.stamp.zone == 0 for line in self.lines if line.kind != "system")
