"""The points that mark a lane: its first and last lines, its progress, its wait, its error and its end."""

from collections.abc import Sequence

from app.diagnosis.explanation import Explanation
from app.diagnosis.ruler import Ruler
from app.diagnosis.states import LaneEnd, LaneEnds
from app.job.process import Process
from app.report import Moment, MomentKind
from app.wording import shortened
from parsers.facts import Error, Exit, Stack, Stop, Trouble, Wait
from parsers.lines import Line

_MOST_OUTSIDE_MARKS = 12
_NOT_WORDS = ("frame #", "Exception raised from", "<omitting", "=====", "-----")
_CLOCKS_APART = 600
_ENDINGS = {"lost-peer": "connection lost", "abort": "aborted"}


class Moments:
    def __init__(self, explanation: Explanation, ends: LaneEnds) -> None:
        self._analysis, self._ends = explanation.analysis, ends
        self._run = run = explanation.analysis.run
        verdict = explanation.verdict
        self._cause = (
            verdict.wording.evidence[0].line if verdict.entry.family != "none" and verdict.wording.evidence else None
        )
        self._cited = {
            c.line: (c, found.cause.role) for found in reversed(explanation.findings) for c in found.wording.evidence
        }
        self.ruler = Ruler(run)
        self._dumps = {stack.line.file for stack in run.facts(Stack) if not stack.line.speaker.is_named}
        if self._dumps:
            self._dumps -= {line.file for line in run.work.rounds} | {fact.line.file for fact in run.facts(Trouble)}
        self._wait_starts = {
            waiter.process: self._wait_start(waiter.process, waiter.wait) for waiter in self._analysis.waiters
        }
        self.stall = self._stall()

    def of_worker(self, worker: Process, ending: LaneEnd) -> list[Moment]:
        at = self.ruler.moment
        course = self._course(worker.lines, worker.rounds)
        marks = [at("finish", mark.line, "finished") for mark in worker.marks("finish")[-1:]]
        marks += [
            at("warning", e.line, "guessed its GPU") for e in worker.all(Error) if e.tag == "barrier-device-unknown"
        ][:1]
        trouble = self._wait_moments(worker, ending.wait, ending.doing) if ending.wait else []
        if ending.state == "absent" and (stall := self.stall):
            inferred = self._analysis.states.of[worker].state != "behind"
            trouble.append(Moment("absence", stall.order, stall.time, inferred, ending.doing, self._ends.missed))
        if ending.error:
            trouble.append(at("error", ending.error.line, ending.doing))
        _move_before(course, trouble)
        return self.ruler.in_order([*course, *marks, *trouble, *self._exit(worker, ending, trouble)])

    def of_outsiders(self, lines: Sequence[Line], rounds: Sequence[Line]) -> list[Moment]:
        """For the launchers, or the lines that name no process: only what the findings cite is marked."""
        own = [line for line in lines if line.kind != "system" or not self._run.time_range]
        moments = self._course(own or lines, rounds)
        bad = {
            fact.line
            for fact in self._run.facts.all
            if fact.line in self._cited
            and (isinstance(fact, Trouble | Exit) or (isinstance(fact, Stop) and not fact.pid))
        }
        cited = [self._cited[line] for line in lines if line in self._cited and not line.round]
        for citation, role in [pair for pair in cited if pair[1] != "note" or pair[0].line.kind != "system"][
            :_MOST_OUTSIDE_MARKS
        ]:
            line, is_finish = citation.line, citation.line is self._run.ending.finish
            kind: MomentKind = "finish" if is_finish else "error" if line in bad and role != "note" else "warning"
            if is_finish or citation.highlight[1]:
                label = "finished" if is_finish else shortened(line.text[slice(*citation.highlight)], 40)
                moments.append(self.ruler.moment(kind, line, label))
        return self.ruler.in_order(moments)

    def _stall(self) -> Moment | None:
        first = min(self._wait_starts.values(), key=lambda moment: (moment.time or 0, moment.order), default=None)
        timed_out = any(waiter.wait.ended == "timeout" for waiter in self._analysis.waiters)
        if first and (timed_out or self._ends.absent or self._cause is None):
            return Moment("wait", first.order, first.time, first.inferred, "stall begins", first.collective)
        return self.ruler.moment("error", self._cause, "failure") if self._cause else None

    def _wait_start(self, process: Process, wait: Wait) -> Moment:
        """It entered the operation some time after the last round; only some evidence says when."""
        last_round, line, end = process.rounds[-1] if process.rounds else self._run.work.halt, wait.line, _end_of(wait)
        since, span = wait.since, self._run.time_range
        if since and span and not span[0] - _CLOCKS_APART <= since <= span[1] + _CLOCKS_APART:
            since = None  # A dump's clock is UTC, which the logs' need not be.
        since = end.time - wait.waited if end.time and wait.waited else since
        if last_round and wait.ended != "lost-peer":
            is_earlier = self.ruler.order(last_round) < self.ruler.order(line)
            line = last_round if is_earlier or wait.ended is None or line.number is None else line
        time = since or self.ruler.time(line)
        if since is None and time and wait.waited and line is wait.line:
            time -= wait.waited
        if since is None and time and last_round and last_round.time:
            time = max(time, last_round.time)
        sequence = None if wait.is_p2p else wait.sequence
        return Moment("wait", self.ruler.order(line), time, since is None, f"waiting in {wait.what}", sequence)

    def _wait_moments(self, worker: Process, wait: Wait, doing: str) -> list[Moment]:
        moments = [self._wait_starts[worker]]
        if wait.ended == "timeout":
            moments.append(end := self.ruler.moment("timeout", _end_of(wait), "timed out"))
            if end.inferred and end.time and moments[0].time:
                end.time = max(end.time, moments[0].time + (wait.waited or 0))
        elif wait.ended:
            moments.append(self.ruler.moment("error", _end_of(wait), _ENDINGS.get(wait.ended, doing)))
        return moments

    def _exit(self, worker: Process, ending: LaneEnd, trouble: Sequence[Moment]) -> list[Moment]:
        fact = worker.exit if worker.exit and not (worker.signalled and worker.exit.is_stop) else worker.signalled
        if fact is None:
            return []
        moment = self.ruler.moment("exit", fact.line, ending.end)
        if moment.inferred:
            moment.time = max([moment.time or 0, *(earlier.time or 0 for earlier in trouble)]) or None
        moment.inferred |= bool(worker.exit and worker.exit.is_inferred)
        return [moment]

    def _course(self, lines: Sequence[Line], rounds: Sequence[Line]) -> list[Moment]:
        at, moments = self.ruler.moment, []
        said = [line for line in lines if line.number and line.file not in self._dumps]
        if said and said[0].file != said[-1].file:
            said.sort(key=self.ruler.order)
        if last := next((line for line in reversed(said) if not line.body.startswith(_NOT_WORDS)), None):
            moments += [at("first-line", said[0]), at("last-line", last)]
        if rounds:
            moments.append(at("first-progress", rounds[0], _step(rounds[0])))
            moments.append(at("last-progress", rounds[-1], _step(rounds[-1])))
        return moments


def _end_of(wait: Wait) -> Line:
    """A wait that a dump shows ends on a line of the log."""
    return wait.chain[-1] if wait.line.number is None and wait.chain else wait.line


def _move_before(course: Sequence[Moment], trouble: Sequence[Moment]) -> None:
    """Buffered progress lands after the error that ended it."""
    if failed := next((moment for moment in trouble if moment.kind in ("error", "timeout")), None):
        for steps_back, moment in enumerate(reversed([moment for moment in course if moment.kind != "last-line"]), 1):
            if moment.order > failed.order and moment.time is None:
                moment.order, moment.inferred = max(failed.order - steps_back, 0), True


def step_of(line: Line) -> int | None:
    return line.round.count if line.round and line.round.loop.gives_step else None


def _step(line: Line) -> str:
    return "" if (step := step_of(line)) is None else f"step {step:,}"
