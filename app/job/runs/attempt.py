"""Follows one stream through one attempt of a job, until something shows that the next has begun."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from parsers.facts import Exit, Fact, Identity, Mark, Membership, Stop, Trouble
from parsers.lines import Line, Round

_SECONDS_TO_RESTART = 5
_LONGEST_GRACE = 300


@dataclass
class Attempt:
    last: Line | None = None  # Its last line of work, trouble or ending.
    stop: Fact | None = None  # The latest sign that its workers were being ended.
    end: Line | None = None  # The last line of that teardown, or of a task's exit or a script's finish.
    has_exited: bool = False
    has_worked: bool = False
    _starts: dict[Hashable, int | None] = field(default_factory=dict)  # With the pid that each gave.
    _counts: dict[Hashable, Round] = field(default_factory=dict)
    _resetting: set[Hashable] = field(default_factory=set)
    _failed_agents: set[str | None] = field(default_factory=set)
    _rounds_since_stop: int = 0
    _is_requeued: bool = False

    def is_followed_by(self, item: Fact | Line, is_summarised: bool) -> bool:
        """Buffered output also lands after a stop, so it takes more than a later line to show a new start."""
        if isinstance(item, Line):
            return self.end is not None and self._is_new_work(item, is_summarised)
        if isinstance(item, Mark) and item.kind == "restart":
            return self.stop is not None
        if (
            self.stop
            and item.pid
            and item.agent in self._failed_agents
            and (isinstance(item, Stop) or item.tag == "first-failure")
        ):
            return True
        if isinstance(item, Mark) and item.kind == "start":
            return (self.has_worked and (self.stop is not None or self.repeats(item))) or (
                self.has_exited and self.repeats(item)
            )
        if not self.repeats(item):
            return False
        if isinstance(item, Membership) and item.tag == "init":
            return self.stop is not None or self.has_exited
        has_new_pid = item.pid is not None and item.pid != self._starts[_once_per_start(item)]
        return self.end is not None or (has_new_pid and self.last is not None)

    def repeats(self, item: Fact | Line) -> bool:
        """It is something that a run does only at its start, and this one has done."""
        if isinstance(item, Fact):
            return _once_per_start(item) in self._starts
        key, now = _counter(item), item.round
        earlier = self._counts.get(key)
        if not (earlier and now) or key in self._resetting:
            return False
        return now.count < earlier.count and not (
            earlier.total and earlier.count > 0.9 * earlier.total and now.loop.is_nested
        )

    def _is_new_work(self, line: Line, is_summarised: bool) -> bool:
        stop = self.stop
        if stop and stop.line.time is not None and line.time is not None:
            # A job may train on through its grace time.
            in_grace = isinstance(stop, Stop) and not stop.pid and not self.has_exited and not self.repeats(line)
            return line.time > stop.line.time + (_LONGEST_GRACE if in_grace else _SECONDS_TO_RESTART)
        if (
            line.time is not None
            and self.end
            and self.last
            and self.last.time is not None
            and line.time < self.last.time
        ):
            return False
        if self.repeats(line) and (self.has_exited or self._is_requeued or line.time is not None):
            return True
        # A dying progress bar draws itself once or twice more.
        goes_on = not (line.round and line.round.loop.is_bar) or self._rounds_since_stop > 1
        return goes_on and (
            (bool(self._failed_agents) and not is_summarised) or (self._is_requeued and self.has_exited)
        )

    def add(self, item: Fact | Line) -> None:
        if isinstance(item, Line):
            self._add_round(item)
        elif key := _once_per_start(item):
            self._starts.setdefault(key, item.pid)
        elif isinstance(item, Stop) or item.tag == "first-failure":
            self.stop, self.end, self._rounds_since_stop = item, item.line, 0
            self._is_requeued |= isinstance(item, Stop) and item.is_requeue
            self._failed_agents.update([item.agent or ""] * (item.tag == "first-failure"))
        elif isinstance(item, Exit):
            self.end, self.has_exited = item.line, True
        elif isinstance(item, Mark) and item.kind == "finish":
            self.end = self.end or item.line
        elif isinstance(item, Trouble) and item.handling != "mentioned":
            self.last = item.line

    def _add_round(self, line: Line) -> None:
        key = _counter(line)
        if self.repeats(line):
            self._resetting.add(key)
        if line.round:
            self._counts[key] = line.round
        self.has_worked, self.last = True, line
        self._rounds_since_stop += 1


def _counter(line: Line) -> Hashable:
    return line.speaker, line.round and line.round.loop


def _once_per_start(fact: Fact) -> Hashable:
    speaker = fact.line.speaker
    if isinstance(fact, Identity) and fact.rank is not None:
        return (
            None
            if fact.tag == "" and fact.by == "worker" and fact.line.template
            else (fact.rank, speaker.key, fact.line.template, fact.tag)
        )
    if isinstance(fact, Membership) and fact.tag == "init":
        return speaker.host, fact.group_rank, fact.group_size
    if isinstance(fact, Membership) and fact.rank is None and fact.line.template and fact.line.speaker.is_named:
        return speaker.key, speaker.said_rank, fact.line.template
    return "start" if isinstance(fact, Mark) and fact.kind == "start" else None
