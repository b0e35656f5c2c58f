"""The points that mark a lane: its first and last lines, its course, its wait, its error and its end."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from app.diagnosis.explanation import Explanation
from app.diagnosis.timeline.course import Courses
from app.diagnosis.timeline.onset import Onset
from app.diagnosis.timeline.ruler import Ruler, bounds, guess, not_after, not_before
from app.diagnosis.timeline.states import LaneEnd
from app.job.process import Process
from app.report import Lane, Moment, MomentKind
from app.wording import shortened
from parsers.facts import Error, Exit, Membership, Stack, Stop, Trouble, Wait
from parsers.lines import Line

_MOST_OUTSIDE_MARKS = 12
_TROUBLE: tuple[MomentKind, ...] = ("error", "timeout")
_NOT_WORDS = ("frame #", "Exception raised from", "<omitting", "=====", "-----")


class Moments:
    def __init__(self, explanation: Explanation, ruler: Ruler, onset: Onset, courses: Courses) -> None:
        self.ruler, self.onset, self._courses = ruler, onset, courses
        self._run = run = explanation.analysis.run
        self._cited = {
            c.line: (c, found.cause.role) for found in reversed(explanation.findings) for c in found.wording.evidence
        }
        self._dumps = {stack.line.file for stack in run.facts(Stack) if not stack.line.speaker.is_named}
        if self._dumps:
            self._dumps -= {line.file for line in run.work.rounds} | {fact.line.file for fact in run.facts(Trouble)}

    def of_worker(self, worker: Process, ending: LaneEnd, with_phases: bool) -> list[Moment]:
        at = self.ruler.moment
        progress, trouble = self._courses.progress(worker.rounds), self._trouble(worker, ending)
        finish = [at("finish", mark.line, "finished") for mark in worker.marks("finish")[-1:]]
        if not finish and ending.state == "finished" and not worker.exit and self._run.ending.finish:
            finish = [replace(at("finish", self._run.ending.finish, "finished"), inferred=True)]
        for moment in (*finish, *trouble):
            not_before(moment, progress[-1] if progress and moment.kind != "wait" else None)
        course = [*progress, *self._courses.lag(worker), *(self._courses.phases(worker) if with_phases else ())]
        course += [
            at("warning", e.line, "guessed its GPU") for e in worker.all(Error) if e.tag == "barrier-device-unknown"
        ][:1]
        for moment in course if trouble else ():
            if moment.time is None or moment.between:
                not_after(moment, trouble[0])
        printed = [moment for moment in (*course, *finish, *trouble) if moment.line]
        moments = [*self._first_and_last(worker.lines, printed), *course, *finish, *trouble]
        return self.ruler.in_order([*moments, *self._exit(worker, ending, moments, trouble)])

    def of_outsiders(self, lines: Sequence[Line], rounds: Sequence[Line]) -> list[Moment]:
        """For the launchers, or the lines that name no process: only what the findings cite is marked."""
        bad = {
            fact.line: fact
            for fact in self._run.facts.all
            if fact.line in self._cited and isinstance(fact, Trouble | Exit | Stop) and _is_bad(fact)
        }
        cited = [self._cited[line] for line in lines if line in self._cited and not line.round]
        cited = [pair for pair in cited if pair[1] != "note" or pair[0].line.kind != "system"]
        moments = self._courses.progress(rounds)
        for citation, role in cited[:_MOST_OUTSIDE_MARKS]:
            line, label = citation.line, shortened(citation.line.text[slice(*citation.highlight)], 60)
            if line is self._run.ending.finish:
                moments.append(self.ruler.moment("finish", line, "finished"))
            elif label and line in bad and role != "note":
                moments.append(self._outside_error(bad[line], label, is_the_cause=role == "cause"))
            elif label:
                moments.append(self.ruler.moment("warning", line, label))
                not_before(moments[-1], self.onset.stall if line.kind == "system" and role != "note" else None)
        own = [line for line in lines if line.kind != "system" or not self._run.time_range]
        return self.ruler.in_order([*self._first_and_last(own or lines, moments), *moments])

    def claim(self, claim: Membership, lane: Lane) -> Moment:
        """It came before anything that went wrong."""
        moment = self.ruler.moment("warning", claim.line, lane.doing)
        for later in (later for later in lane.moments if later.kind != "first-line"):
            not_after(moment, later)
        return moment

    def _outside_error(self, fact: Trouble | Exit | Stop, label: str, is_the_cause: bool) -> Moment:
        moment = self.onset.error(fact, None, label)
        not_before(moment, None if is_the_cause and not isinstance(fact, Wait) else self.onset.stall)
        if isinstance(fact, Wait) and fact.waited and self.onset.stall and self.onset.stall.time:
            guess(moment, self.onset.stall.time + fact.waited)
        return moment

    def _trouble(self, worker: Process, ending: LaneEnd) -> list[Moment]:
        onset = self.onset
        trouble = onset.wait(ending.wait) if ending.wait else []
        if ending.error:
            trouble.append(onset.error(ending.error, worker, ending.doing))
        elif ending.unseen:
            trouble.append(
                onset.since_the_stall(Moment(ending.unseen, 0, label=ending.doing, collective=ending.missed))
            )
        for earlier, later in pairwise(trouble):
            not_before(later, earlier)
        return trouble

    def _exit(self, worker: Process, ending: LaneEnd, others: list[Moment], trouble: list[Moment]) -> list[Moment]:
        """A signal is only the start of an end, so whatever is shown to be later moves the exit."""
        fact = worker.exit if worker.exit and not (worker.signalled and worker.exit.is_stop) else worker.signalled
        fact = fact or (next(iter(self._run.ending.stops), None) if ending.state == "stopped" else None)
        if fact is None:
            return []
        exit = self.ruler.moment("exit", fact.line, ending.end or "stopped")
        for earlier in (self.onset.halt, *trouble) if not worker.marks("finish") else trouble:
            not_before(exit, earlier)
        shown = [bounds(each)[0] for each in others if each.time and (not each.between or each.kind in _TROUBLE)]
        if exit.time is not None and (last := max(shown, default=0)) > exit.time:
            exit.time, exit.inferred, exit.between = last, True, (last, max(last, bounds(exit)[1]))
        exit.inferred |= bool(worker.exit and worker.exit.is_inferred)
        for moment in others:
            not_after(moment, exit)
        return [exit]

    def _first_and_last(self, lines: Sequence[Line], printed: Sequence[Moment]) -> list[Moment]:
        """Of several files, one that has no times ends no earlier than the trouble in it."""
        said = [line for line in lines if line.number and line.file not in self._dumps]
        firsts = {line.file: line for line in reversed(said)}.values()
        lasts = {line.file: line for line in said if not line.body.startswith(_NOT_WORDS)}.values()
        if not lasts:
            return []
        ends = []
        for line in lasts:
            end, beside = self.ruler.moment("last-line", line), [each for each in printed if each.file == line.file]
            for moment in beside:
                not_before(end, moment)
            is_troubled = any(moment.kind in _TROUBLE for moment in beside)
            ends.append(((end.time or 0) * self.ruler.is_timed, is_troubled, line.kind != "nccl", end.order, end))
        first = min((self.ruler.moment("first-line", line) for line in firsts), key=lambda m: (m.time or 0, m.order))
        last = max(ends, key=lambda end: end[:-1])[-1]
        for moment in (*printed, last):
            not_after(first, moment)
        # A launcher's summary gives the times of what happened earlier.
        is_reversed = self.ruler.is_timed and (last.time or 0) < (first.time or 0)
        return [replace(last, kind="first-line") if is_reversed else first, last]


def _is_bad(fact: Trouble | Exit | Stop) -> bool:
    """A launcher's signal to one rank only shows that rank to be alive."""
    return not (isinstance(fact, Exit) and fact.is_clean) and not (isinstance(fact, Stop) and fact.pid)
