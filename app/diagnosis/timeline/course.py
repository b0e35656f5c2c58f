"""What a process, or the job, did before any trouble: its start, its rounds, its other phases and its checkpoints."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from app.analysis import Analysis
from app.catalogue.phases import phase_of
from app.catalogue.rank_died.loss_nan import lasting_nan
from app.diagnosis.timeline.onset import Onset
from app.diagnosis.timeline.ruler import Ruler, not_after, not_before
from app.job.clock import before
from app.job.loops import distinct
from app.job.process import Process
from app.report import Moment, Phase
from app.wording import duration, seconds
from parsers.lines import Line

_MOST_PHASES = 40
_MOST_CHECKPOINTS = 40
_LEAST_STANDSTILL = 60
_OF_START_UP = ("downloading", "restoring", "compiling", "preparing", "loading")
_OF_TRAINING = ("evaluating", "generating", "saving", "compiling", "restoring", "preparing")
# Settings and warnings use the words of phases too.
_TALK = re.compile(r"(?i)warn|^\W*[\w.-]+['\"]? *(?:=|\.\.\.|: \S+$)|namespace\(|^\s")


class Courses:
    def __init__(self, analysis: Analysis, ruler: Ruler) -> None:
        self._analysis, self._run, self._ruler = analysis, analysis.run, ruler
        saves = (mark for save in self._run.checkpoints.saves for mark in save.marks)
        self._saving: dict[Line, Phase] = {mark.line: "saving" if mark.kind == "saving" else "" for mark in saves}
        self._said: dict[tuple[str, bool], Phase | None] = {}

    def of_the_job(self, onset: Onset) -> list[Moment]:
        run, ruler = self._run, self._ruler
        if not (run.work.halt or (run.lines and (ruler.is_timed or run.checkpoints.saves))):
            return []
        teller = (
            run.processes.owners.get(run.work.halt)
            if run.work.halt
            else max(
                [*run.workers, *run.others], key=lambda process: sum(line.kind == "script" for line in process.lines)
            )
        )
        start, end = (ruler.start, ruler.end) if ruler.is_timed else (None, None)
        moments = [Moment("first-line", 0, start), Moment("last-line", ruler.last_order + 1, end)]
        if run.work.halt:
            is_in_epochs = run.work.training is not None and run.work.training.restarts
            moments += self.progress([run.work.own_rounds[0], run.work.halt])
            moments[-1].label = (
                "" if run.work.step is None else f"step {run.work.step:,}{' of an epoch' * is_in_epochs}"
            )
            if not run.coverage.has_start:
                moments[0] = replace(moments[2], kind="first-line", label="")
        moments += [*(self.phases(teller) if teller else ()), *self._events()]
        stall = onset.stall
        for moment in moments[2:] if stall and onset.halt and stall.order >= onset.halt.order else ():
            if moment.kind != "finish":
                not_after(moment, stall)
        return ruler.in_order([*moments, *self._standstill(onset)])

    def progress(self, rounds: Sequence[Line]) -> list[Moment]:
        if not rounds:
            return []
        first = self._ruler.moment("first-progress", rounds[0], _step(rounds[0]))
        last = self._ruler.moment("last-progress", rounds[-1], _step(rounds[-1]))
        not_after(first, last)
        first.order = min(first.order, max(last.order - 1, 0))  # A bar may draw all its rounds on one line.
        return [first, last]

    def phases(self, process: Process) -> list[Moment]:
        """Where each begins and ends, in the file that holds the process's own words."""
        lines = [line for line in process.lines if line.kind == "script" or line in self._saving]
        files = Counter(line.file for line in process.rounds or lines).most_common(1)
        changes = list(self._changes([line for line in lines if line.file == files[0][0]], process))
        return changes[-2 * _MOST_PHASES :]

    def _changes(self, lines: Sequence[Line], process: Process) -> Iterator[Moment]:
        rounds, redrawn = set(distinct(process.rounds)), set(process.rounds)
        current: Phase = ""
        begun, last, is_training = None, None, False
        for line in lines:
            if line in rounds:
                is_training = True
                if current and begun and last:
                    yield self._end_before_a_round(begun, last, line)
                current = ""
                continue
            if line in redrawn or (line.round and line.round.loop in self._run.work.monitors):
                continue
            said = self._phase(line, is_training or any(before(first, line) for first in self._run.work.rounds[:1]))
            # Only a round of training shows that a phase went on through lines that say nothing of it.
            phase = (current if is_training else "") if said is None else said
            if phase != current:
                yield (begun := self._ruler.moment("phase", line, phase))
                begun.inferred |= said is None
            current, last = phase, line

    def _phase(self, line: Line, is_training: bool) -> Phase | None:
        if line in self._saving:
            return self._saving[line]
        key = line.template or line.body, bool(line.round and line.round.is_last)
        if key not in self._said:
            self._said[key] = None if not line.round and _TALK.search(line.body) else phase_of(line)
        phase = self._said[key]
        is_likely = phase in (_OF_TRAINING if is_training else _OF_START_UP) or (line.round and phase != "logging")
        return phase if is_likely or not phase else None

    def _end_before_a_round(self, begun: Moment, last: Line, round: Line) -> Moment:
        """That round's own steps came after it. Where rounds were thinned out, only its last line shows its end."""
        end, next_round = self._ruler.moment("phase", last), self._ruler.moment("phase", round)
        end = Moment("phase", end.order, end.time, True, between=end.between)
        if round.weight == 1:
            end.order = next_round.order
            if end.time is not None and next_round.time is not None and next_round.time > end.time:
                end.between = end.time, next_round.time
                end.time = max(end.time, next_round.time - (self._run.work.pace or 0))
        not_before(end, begun)
        return end

    def lag(self, process: Process) -> list[Moment]:
        return [
            self._ruler.moment(
                "slow", lag.since, f"{seconds(lag.seconds)} late each round" + f", in {lag.label}" * bool(lag.label)
            )
            for lag in self._run.lags
            if lag.process is process
        ]

    def _events(self) -> Iterator[Moment]:
        at, run = self._ruler.moment, self._run
        for save in [save for save in run.checkpoints.saves if save.is_whole][-_MOST_CHECKPOINTS:]:
            yield at("checkpoint", save.marks[-1].line, "checkpoint" + ("" if save.step is None else f" {save.step:,}"))
        if run.slowdown:
            slowed = run.slowdown
            yield at("slow", slowed.since, f"slowed from {seconds(slowed.before)} to {seconds(slowed.after)} a step")
        if nan := lasting_nan(self._analysis):
            yield at("warning", nan, "NaN" + f" from {_step(nan)}" * bool(_step(nan)))
        if run.ending.finish:
            finish = at("finish", run.ending.finish, "finished")
            not_before(finish, at("finish", run.work.halt) if run.work.halt else None)
            yield finish

    def _standstill(self, onset: Onset) -> list[Moment]:
        """From the stall, or from a last round that is long before the end of the logs."""
        run, stall, halt = self._run, onset.stall, onset.halt
        quiet = f" for {duration(run.ending.quiet)}" if run.ending.quiet and not self._ruler.is_timed else ""
        if run.ending.finish or run.ending.clean_exit:
            is_stuck = stall and stall.kind == "wait"
            return [_unsourced(stall, f"did not exit{quiet}")] if stall and is_stuck else []
        least = max(_LEAST_STANDSTILL, 3 * run.work.longest_pause)
        is_long = quiet or (halt and halt.time and self._ruler.end - halt.time > least)
        since = stall if stall and stall.kind == "wait" else halt if is_long else None
        if since and halt and (since.time or 0, since.order) < (halt.time or 0, halt.order):
            since = halt
        return [_unsourced(since, f"no progress{quiet}")] if since else []


def _unsourced(moment: Moment, label: str) -> Moment:
    return replace(moment, kind="absence", label=label, file=None, line=None, text="")


def step_of(line: Line) -> int | None:
    return line.round.count if line.round and line.round.loop.gives_step else None


def _step(line: Line) -> str:
    return "" if (step := step_of(line)) is None else f"step {step:,}"
