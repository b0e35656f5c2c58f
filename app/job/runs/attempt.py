"""Follows one stream through one attempt of a job, until something shows that the next has begun."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from parsers.facts import Exit, Fact, Identity, Mark, Membership, Stop, Trouble, Wait
from parsers.lines import Line

_SECONDS_TO_RESTART = 5
_LONGEST_GRACE = 300
_LEAST_REQUEUE = 150
_ZONE_STEP = 1800
LONGEST_TEARDOWN = 3600
_SUMMARIES = ("root-cause", "mpirun")  # A launcher's last word.


@dataclass
class Attempt:
    is_summarised: bool  # Somewhere in the stream, its launcher gives up.
    stop: Fact | None = None  # The latest sign that its workers were being ended.
    end: Line | None = None  # The last line of that teardown, or of a task's exit or a script's finish.
    _last: Line | None = None  # Its last line of work or trouble.
    _time: float | None = None
    _exit: Line | None = None
    _exit_before_more: Line | None = None  # The last exit after which workers spoke again.
    _has_worked: bool = False
    _is_requeued: bool = False
    _has_given_up: bool = False
    _is_old_agents: bool = False  # The latest stop is by another launcher that ran beside the one that gave up.
    _starts: dict[Hashable, int | None] = field(default_factory=dict)  # With the pid that each gave.
    _endings: set[Hashable] = field(default_factory=set)
    _counts: dict[Hashable, Line] = field(default_factory=dict)
    _resetting: set[Hashable] = field(default_factory=set)
    _agents: set[str] = field(default_factory=set)
    _failed_agents: set[str] = field(default_factory=set)
    _rounds_since_stop: int = 0

    def boundary(self, item: Fact | Line) -> Line | None:
        """This attempt's last line, if the item is of a later one.

        Buffered output also lands after a stop, so it takes more than a later line to show a new start.
        """
        if isinstance(item, Line):
            return self.end if self.end and self._is_new_work(item) else None
        if self._exit_before_more and not self._is_old_agents and not self._endings.isdisjoint(_once_per_end(item)):
            return self._exit_before_more
        return (self.end or self._last) if self._is_new_start(item) else None

    def repeats(self, item: Fact | Line) -> bool:
        """It is something that a run does only at its start, and this one has done."""
        if isinstance(item, Fact):
            return _once_per_start(item) in self._starts
        key, now = _counter(item), item.round
        earlier = self._counts[key].round if key in self._counts and key not in self._resetting else None
        if not (earlier and now):
            return False
        return now.count < earlier.count and not (
            now.loop.is_nested and earlier.total and earlier.count > 0.9 * earlier.total
        )

    def _is_new_start(self, fact: Fact) -> bool:
        if isinstance(fact, Mark) and fact.kind == "restart":
            return self.stop is not None
        if isinstance(fact, Mark) and fact.kind == "start":
            return bool((self._has_worked and self.stop) or ((self._has_worked or self._exit) and self.repeats(fact)))
        if isinstance(fact, Stop) or fact.tag == "first-failure":
            return bool(
                fact.pid and ((fact.agent and fact.agent in self._failed_agents) or self._outlives_a_requeue(fact))
            )
        if not self.repeats(fact):
            return self._is_long_over(fact.line) and not isinstance(fact, Wait | Exit) and fact.by == "worker"
        if fact.tag == "init":  # A job may make another communicator of the same size at any time.
            return bool(self.stop or self._exit)
        return self.end is not None or (
            fact.pid not in (None, self._starts[_once_per_start(fact)]) and self._last is not None
        )

    def _outlives_a_requeue(self, fact: Fact) -> bool:
        """Slurm kills within its grace time, and holds a requeued job back. Its clock may be in another zone."""
        stop = self.stop
        if not (isinstance(stop, Stop) and stop.is_requeue and stop.line.time and fact.line.time):
            return False
        later = fact.line.time - stop.line.time
        return later > 0 and _LEAST_REQUEUE < later % _ZONE_STEP < _ZONE_STEP - _LEAST_REQUEUE

    def _is_long_over(self, line: Line) -> bool:
        return self._has_exited(line) and self._time is not None and (line.time or 0) > self._time + LONGEST_TEARDOWN

    def _has_exited(self, line: Line) -> bool:
        """A task lives on when others have ended."""
        return self._exit is not None and (line.speaker.task is None or line.speaker.task in self._endings)

    def _is_new_work(self, line: Line) -> bool:
        stop, previous, goes_back = self.stop, self._counts.get(_counter(line)), self.repeats(line)
        if line.time is not None and previous and previous.time is not None and line.time < previous.time:
            return False
        if stop and stop.line.time is not None and line.time is not None:
            # A job may train on through its grace time, and a monitor ticks on whatever happens.
            may_go_on = (not stop.pid and not self._exit) or not (line.round and line.round.loop.is_hinted)
            since = max(stop.line.time, previous.time or 0) if previous and may_go_on else stop.line.time
            return line.time > since + (_LONGEST_GRACE if may_go_on and not goes_back else _SECONDS_TO_RESTART)
        if goes_back and (self._exit or self._is_requeued or line.time is not None):
            return True
        if self._is_long_over(line):
            return True
        # A dying progress bar draws itself once or twice more.
        goes_on = not (line.round and line.round.loop.is_bar) or self._rounds_since_stop > 1
        return goes_on and bool((self._failed_agents and not self.is_summarised) or (self._is_requeued and self._exit))

    def add(self, item: Fact | Line) -> None:
        if isinstance(item, Line):
            if self.repeats(item):
                self._resetting.add(_counter(item))
            self._counts[_counter(item)], self._has_worked = item, True
            self._rounds_since_stop += 1
            self._add_work(item)
            return
        self._time = item.line.time or self._time
        if item.agent and self._exit is None:
            self._agents.add(item.agent)
        if key := _once_per_start(item):
            self._starts.setdefault(key, item.pid)
        elif isinstance(item, Stop) or item.tag == "first-failure":
            self._is_old_agents = self._has_given_up and item.agent in self._agents
            if item.pid and self._has_given_up and self.end is self._exit:
                self._exit_before_more = self._exit
            self.stop, self.end, self._rounds_since_stop = item, item.line, 0
            self._is_requeued |= isinstance(item, Stop) and item.is_requeue
            if item.tag == "first-failure":
                self._failed_agents.add(item.agent or "")
        elif isinstance(item, Exit):
            self.end = self._exit = item.line
            self._endings.update(_once_per_end(item))
            self._has_given_up |= item.tag in _SUMMARIES
        elif isinstance(item, Mark) and item.kind == "finish":
            self.end = self.end or item.line
        elif isinstance(item, Trouble) and item.handling != "mentioned":
            self._add_work(item.line)

    def _add_work(self, line: Line) -> None:
        self._last, self._time = line, line.time or self._time
        self._exit_before_more = self._exit if self._has_exited(line) else None


def _who(line: Line) -> Hashable:
    """Its speaker, less the pids that change from run to run."""
    speaker = line.speaker
    return speaker.rank, speaker.said_rank, speaker.local_rank, speaker.mpi_rank


def _counter(line: Line) -> Hashable:
    return _who(line), line.template if line.round and line.round.loop.is_bar else line.round and line.round.loop


def _once_per_start(fact: Fact) -> Hashable:
    if isinstance(fact, Identity) and fact.rank is not None:
        return fact.rank, fact.line.template, fact.tag
    if isinstance(fact, Membership) and fact.tag == "init":
        return fact.line.speaker.host, fact.group_rank, fact.group_size
    if isinstance(fact, Membership) and fact.rank is None and fact.line.template:
        return _who(fact.line), fact.line.template
    return "start" if isinstance(fact, Mark) and fact.kind == "start" else None


def _once_per_end(fact: Fact) -> list[Hashable]:
    if not isinstance(fact, Exit):
        return []
    return [(fact.tag, fact.host)] if fact.tag in _SUMMARIES else list(fact.tasks[:64])
