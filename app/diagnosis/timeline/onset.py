"""When the trouble began, and from that when each wait did and when an error with no time came."""

from dataclasses import replace
from functools import cached_property

from app.diagnosis.explanation import Explanation
from app.diagnosis.timeline.ruler import Ruler, bounds, guess, not_after, not_before
from app.job.clock import latest
from app.job.process import Process
from app.report import Moment
from parsers.facts import Fact, Trouble, Wait
from parsers.lines import Line

_CLOCKS_APART = 600
_ENDINGS = {"timeout": "timed out", "lost-peer": "connection lost", "abort": "aborted", "mismatch": "mismatch found"}
_SUDDEN = ("outside", "failed", "died", "stop", "lead")


class Onset:
    def __init__(self, explanation: Explanation, ruler: Ruler) -> None:
        self._ruler, self._run = ruler, explanation.analysis.run
        halt, verdict = self._run.work.halt, explanation.verdict
        self.halt = ruler.moment("last-progress", halt) if halt else None
        self._waits = [waiter.wait for waiter in explanation.analysis.waiters]
        self._measured = min(filter(None, map(self._measured_start, self._waits)), default=None)
        cited = verdict.wording.evidence[0].line if verdict.wording.evidence else None
        node, is_a_fault = verdict.cause.node, verdict.entry.family != "none"
        self.stall: Moment | None = None
        if is_a_fault and cited and node.kind in _SUDDEN:
            self.stall = self._failure(next(iter(node.facts), None), cited)
        elif self._waits or is_a_fault:
            self.stall = self._standstill(cited)

    def error(self, fact: Fact, process: Process | None, label: str) -> Moment:
        """It came when its peers began to wait; or else just before its process ended; or else with the last round."""
        moment = self._ruler.moment("error", fact.line, label)
        if isinstance(fact, Trouble) and fact.threatens == "results":  # Training went on.
            return moment
        not_before(moment, self.halt)
        exit = process.exit.line.time if process and process.exit and process.died else None
        if moment.between and exit is not None and moment.between[0] <= exit < moment.between[1]:
            moment.between = moment.between[0], exit
        guess(moment, self._measured or exit or moment.time)
        return moment

    def wait(self, wait: Wait) -> list[Moment]:
        """Its start, and its end if it had one."""
        assert self.stall
        sequence = None if wait.is_p2p else wait.sequence
        start = self.since_the_stall(Moment("wait", 0, label=f"waiting in {wait.what}", collective=sequence))
        if (measured := self._measured_start(wait)) is not None:
            start.time, start.inferred, start.between = measured, False, None
        if not wait.ended:
            return [start]
        end = self._ruler.moment("timeout" if wait.ended == "timeout" else "error", _end_of(wait), _ENDINGS[wait.ended])
        not_before(end, start)
        end.order = max(end.order, start.order + 1)
        if wait.waited and start.time is not None:
            guess(end, start.time + wait.waited)
        elif end.time is not None:
            guess(end, max(end.time, self._first_timeout))
        if start.between and wait.waited and end.time is not None:
            start.time, start.between = (
                end.time - wait.waited,
                (bounds(end)[0] - wait.waited, bounds(end)[1] - wait.waited),
            )
        not_after(start, end)
        if start.time is not None and end.time is not None:
            start.time = min(start.time, end.time)
        return [start, end]

    def since_the_stall(self, moment: Moment) -> Moment:
        """For what no line of its own dates."""
        stall = self.stall or self.halt or Moment("wait", 0, self._ruler.start if self._ruler.is_timed else None)
        moment.order, moment.time, moment.inferred = stall.order, stall.time, True
        if self._ruler.is_timed and stall.time is not None:
            earliest = min(bounds(self.halt or stall)[0], stall.time)
            moment.between = earliest, max(bounds(stall)[1], stall.time)
        return moment

    @cached_property
    def _first_timeout(self) -> float:
        """In a hang, that is what begins to break connections."""
        if not self.stall or self.stall.kind != "wait" or self.stall.time is None:
            return 0
        return self.stall.time + min((wait.waited for wait in self._waits if wait.waited), default=0)

    def _measured_start(self, wait: Wait) -> float | None:
        end = _end_of(wait).time
        if end is not None and wait.waited:
            return end - wait.waited
        span = self._run.time_range
        # A dump's clock is UTC, which the logs' need not be.
        is_near = wait.since and (not span or span[0] - _CLOCKS_APART <= wait.since <= span[1] + _CLOCKS_APART)
        return wait.since if is_near else None

    def _failure(self, fact: Fact | None, cited: Line) -> Moment:
        """Launchers and kernels report late, so a peer's wait may show that it came earlier."""
        is_lasting = isinstance(fact, Trouble) and fact.threatens == "results"
        if fact is None or is_lasting or fact.line not in self._run.processes.owners:
            return self._ruler.moment("error", cited, "failure")
        moment = self.error(fact, self._run.process_of(fact), "failure")
        ends = [self._ruler.moment("error", _end_of(wait)) for wait in self._waits if wait.ended]
        earliest = min([*filter(None, [self._measured]), *(bounds(end)[1] for end in ends if end.time)], default=None)
        if earliest is not None and (moment.time is None or earliest < moment.time):
            moment.time, moment.inferred, moment.between = earliest, False, None
        return moment

    def _standstill(self, cited: Line | None) -> Moment | None:
        """Work stops at some time after its last sign, and only some evidence says when."""
        ends = [self._ruler.moment("timeout", _end_of(wait)) for wait in self._waits]
        ends = ends or [self._ruler.moment("timeout", line) for line in filter(None, [cited])]
        if not ends:
            return None
        finish = self._run.ending.finish
        sign = self._ruler.moment("finish", finish) if finish else self.halt or self._last_sign(ends)
        not_before(sign, self.halt)
        sequence = next((wait.sequence for wait in self._waits if wait.sequence and not wait.is_p2p), None)
        stall = Moment("wait", sign.order, self._measured, self._measured is None, "stall begins", sequence)
        if self._measured is None and self._ruler.is_timed:
            waited = [wait.waited or 0 for wait in self._waits] or [0]
            last = min(bounds(end)[1] - seconds for end, seconds in zip(ends, waited, strict=True))
            stall.time = min(sign.time or 0, last)
            stall.between = min(bounds(sign)[0], last), max(min(last, self._next_round_due(sign)), stall.time)
        return stall

    def _last_sign(self, ends: list[Moment]) -> Moment:
        """Of a job that never trained: the line of a worker's before the first complaint, or the complaint."""
        first, troubles = min(ends, key=lambda end: end.order), self._run.facts(Trouble)
        complaints = {line for fact in troubles for line in (fact.line, *fact.chain, *fact.frame_lines)}
        quiet = (line for line in self._run.lines if line.kind in ("script", "nccl") and line not in complaints)
        line = latest(
            line for line in quiet if self._ruler.order(line) < first.order and (line.time or 0) <= bounds(first)[1]
        )
        return self._ruler.moment("wait", line) if line else replace(first, order=max(first.order - 1, 0))

    def _next_round_due(self, sign: Moment) -> float:
        pace = self._run.work.longest_pause
        return bounds(sign)[1] + pace if pace else self._ruler.end


def _end_of(wait: Wait) -> Line:
    """A wait that a dump shows ends on a line of the log."""
    return wait.chain[-1] if wait.line.number is None and wait.chain else wait.line
