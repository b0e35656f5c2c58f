"""What came only after the job had begun to end: after a wait was given up, or a process was told to stop."""

from collections.abc import Sequence

from app.job.clock import before
from app.job.process import Process
from app.job.run import Run
from parsers.facts import MESSAGE_LINES, SIGABRT, SIGKILL, Error, Exit, Fact, Trouble, Wait
from parsers.lines import Line


class Teardown:
    def __init__(self, run: Run, troubles: Sequence[Trouble]) -> None:
        self._stops = run.ending.stops
        alarms = {alarm.line for alarm in run.ending.alarms}
        self._kills = [stop.line for stop in self._stops if stop.line in alarms][:1]  # By a hang detector.
        self._stop_lines = {stop.line.file: stop.line for stop in reversed(self._stops)}
        lines = [wait.line for wait in troubles if isinstance(wait, Wait) and wait.ended == "timeout"]
        # The first in each file, and under None by the clock.
        self.timeouts: dict[str | None, Line] = {line.file: line for line in reversed(lines)}
        if timed := [line for line in lines if line.time]:
            self.timeouts[None] = min(timed, key=lambda line: line.time or 0)

    def follows_a_timeout(self, line: Line) -> bool:
        return any(first and before(first, line) for first in map(self.timeouts.get, (line.file, None)))

    def follows_the_stop(self, line: Line) -> bool:
        return any(
            before(stop.line, line) or before(self._stop_lines.get(line.file, stop.line), line)
            for stop in self._stops[:1]
        )

    def includes(self, error: Error, process: Process, gave_up: Wait | None, is_behind: bool) -> bool:
        if gave_up and not before(error.line, gave_up.line):
            # What broke a connection may be told only below the news that it broke.
            is_near = (error.line.number or 0) - (gave_up.line.number or 0) <= MESSAGE_LINES
            is_its_reason = (is_near or error.scope in ("link", "port")) and error.precision > 1 and not error.chain
            return not (gave_up.ended == "lost-peer" and is_its_reason)
        is_late, is_frail = self.follows_a_timeout(error.line), error.is_echo or error.precision < 2
        if process.signalled and before(process.signalled.line, error.line) and (is_frail or is_late):
            return True
        return self.follows_the_stop(error.line) or (is_late and (process.kind != "worker" or (is_behind and is_frail)))

    def provoked(self, exit: Exit) -> bool:
        """It is the work of whatever was ending the job, or of a watchdog whose words are missing."""
        if self.follows_the_stop(exit.line) or any(stop.tag == "ranklane" for stop in self._stops):
            return True
        if exit.signal in (SIGABRT, SIGKILL) and any(not before(exit.line, kill) for kill in self._kills):
            return True
        if exit.signal == SIGABRT:
            return not all(before(exit.line, timeout) for timeout in self.timeouts.values())
        # Only a launcher that lists its workers says which of them it went on to kill.
        is_listed = exit.signal == SIGKILL and exit.by == "launcher" and exit.pid is not None
        return exit.signal in (None, SIGKILL) and not is_listed and self.follows_a_timeout(exit.line)

    def precedes_the_stop(self, fact: Fact, stop: Line, has_reason: bool) -> bool:
        """With nothing to order them by, a stop that gives no reason is more likely the answer to a failure."""
        if isinstance(fact, Wait) and fact.ended == "timeout":  # It began long before it was reported.
            return not (stop.time and fact.line.time and fact.waited and fact.line.time - fact.waited > stop.time)
        if self.follows_the_stop(fact.line):
            return False
        is_own = not (fact.is_echo if isinstance(fact, Error) else has_reason if isinstance(fact, Exit) else True)
        return is_own or before(fact.line, stop) or (isinstance(fact, Wait) and fact.ended == "mismatch")
