"""How a run ended: whether it said that it was done, was stopped from outside, or had long been quiet."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from math import inf

from app.job.clock import before, earliest, latest
from app.job.identity import Processes
from app.job.index import FactIndex
from app.job.loops import Work, round_of
from parsers.facts import SIGKILL, Exit, Fact, Identity, Mark, Stop
from parsers.lines import Line

_LEAST_STALL = 300
_PACES_MISSED = 8
_SECONDS_TO_CLEAR_UP = 60
_LONGEST_GRACE = 600
_LONGEST_SET_UP = 3600


class Ending:
    def __init__(self, processes: Processes, facts: FactIndex, work: Work, world_size: int | None) -> None:
        self._processes, self._facts, self._work, self._world_size = processes, facts, work, world_size
        self._output = [line for line in processes.owners if line.kind == "script"]

    @cached_property
    def finish(self) -> Line | None:
        """The line that shows the work to be done: the script's own word, or else the last of its rounds."""
        said = latest(
            mark.line for mark in self._facts.marks("finish") if not mark.is_vague or self._is_near_the_end(mark)
        )
        if said and not self._goes_on_after(said):
            return said
        halt = self._work.halt
        return halt if halt and self._work.is_complete and self._ranks_end_alike(halt) else None

    def _is_near_the_end(self, mark: Mark) -> bool:
        if self._work.halt is None:
            return not any(
                before(mark.line, line) and line.template != mark.line.template for line in self._output[-2:-1]
            )
        last = round_of(self._work.halt)
        return (
            last.total is None
            or bool(self._work.training and self._work.training.restarts)
            or 2 * last.count > last.total
        )

    def _goes_on_after(self, said: Line) -> bool:
        """With two more rounds, or with setting up for more."""
        halt = self._work.halt
        starts = [fact.line for fact in self._facts(Identity) if fact.by == "worker" and fact.rank is not None][-1:]
        starts += [fact.line for fact in self._facts.tagged("init")][-1:]
        if any(before(said, start) and (halt is None or before(halt, start)) for start in starts):
            return True
        trainings = [phase for phase in self._work.phases if phase.loop.may_be_training and phase.loop.likeness >= 3]
        # A finished bar draws itself again.
        later = ({round_of(line).count for line in phase.own_rounds[-8:] if before(said, line)} for phase in trainings)
        return any(len(counts) > 1 for counts in later)

    def _ranks_end_alike(self, halt: Line) -> bool:
        """Jobs hang in their last save, where the rank that saves has not yet said what the others have."""
        if any(before(halt, mark.line) and mark.line is self._output[-1] for mark in self._facts.marks("phase")):
            return False
        speaking = [worker for worker in self._processes.workers if worker.rounds]
        lasts = (next((line.template for line in reversed(w.lines) if line.template), "") for w in speaking)
        return (
            all(round_of(worker.rounds[-1]).is_last for worker in speaking) and len(set(lasts) - {halt.template}) <= 1
        )

    @cached_property
    def clean_exit(self) -> Exit | None:
        """Of the whole job, or of every worker."""
        clean = [exit for exit in self._facts(Exit) if exit.is_clean]
        whole = [exit for exit in clean if exit.pid is None]
        return next(iter(whole or (clean if len(clean) >= (self._world_size or 1) else [])), None)

    @cached_property
    def bad_exits(self) -> list[Exit]:
        """Each worker's, and those that name none."""
        workers = dict.fromkeys(worker.exit for worker in self._processes.workers if worker.exit)
        unowned = (exit for exit in self._facts(Exit) if self._processes.subjects[exit].kind != "worker")
        return [exit for exit in (*workers, *unowned) if not exit.is_clean and not self._clears_up(exit)]

    @cached_property
    def stops(self) -> list[Stop]:
        """What told the whole job to end, the earliest first."""
        stops = [stop for stop in self._facts(Stop) if stop.pid is None and not self._clears_up(stop)]
        first = earliest(stops)
        return sorted(stops, key=lambda stop: stop is not first)

    def _clears_up(self, fact: Fact) -> bool:
        """A batch script that ends kills what it left in the background, and so does Slurm."""
        if self.finish is None:
            return False
        if isinstance(fact, Exit):
            return fact.tag == "shell-job" and fact.signal == SIGKILL and before(self.finish, fact.line)
        soon = 0 <= (fact.line.time or 0) - (self.finish.time or inf) < _SECONDS_TO_CLEAR_UP
        # Whoever ends a job that hangs at its exit cancels all of it, and not one step.
        soon |= self.finish.time is None and self._are_all_stops_of_steps
        return isinstance(fact, Stop) and fact.is_of_step and not fact.has_reason and soon

    @cached_property
    def _are_all_stops_of_steps(self) -> bool:
        return all(stop.is_of_step for stop in self._facts(Stop))

    @cached_property
    def stopped_at(self) -> float | None:
        """A stop that is dated long before the halt is on another clock."""
        # DeepSpeed's launcher kills its workers both when one has failed and when it is itself told to stop.
        ends: Sequence[Fact] = [*self.stops, *([] if self.bad_exits else self._facts.marks("winding-up"))]
        soonest = (self._work.halted_at or -inf) - _LONGEST_GRACE
        return next((time for end in ends if (time := end.line.time) and time > soonest), None)

    @cached_property
    def last_activity(self) -> Line | None:
        """The last thing that the job itself printed before it was stopped. Monitors tick on through a hang."""
        ticking, monitors = self._work.is_ticking(self._output), self._work.monitors
        end = (self.stopped_at or inf) - 2
        active = [
            line
            for line in self._processes.owners
            if line.kind in ("script", "nccl", "collective")
            and (line.time or 0) < end
            and line.template not in ticking
            and not (line.round and line.round.loop in monitors)
        ]
        last = max((line for line in active if line.time), key=lambda line: line.time or 0, default=None)
        untimed = [line for line in active if line.time is None and line.template and not (last and before(line, last))]
        repeats = Counter(line.template for line in untimed if last and before(last, line))
        # Progress without times may have gone on to the very end.
        loops = [
            line for line in untimed if (line.round and line.round.loop.may_be_training) or repeats[line.template] > 2
        ]
        return loops[-1] if loops else last

    @cached_property
    def alarms(self) -> list[Mark]:
        """What watchers said of a stall that no more training followed."""
        signs = [*filter(None, [self._work.halt]), *(mark.line for mark in self._facts.tagged("went-on")[-1:])]
        return [mark for mark in self._facts.marks("stall") if not any(before(mark.line, sign) for sign in signs)]

    @cached_property
    def quiet(self) -> float | None:
        """For how long the job had done nothing when it was stopped, if that is far longer than was usual."""
        work, last = self._work, self.last_activity
        if self.alarms:
            return self.alarms[-1].seconds
        if self.stopped_at and last and last.time is None and (span := self._span_of_the_bars):
            # Bars leave out what was done before and between them.
            between = 0.5 if work.training and work.training.restarts else 0.05
            quiet = self.stopped_at - span[1]
            return quiet if quiet > _LONGEST_SET_UP + between * (span[1] - span[0]) else None
        if self.stopped_at is None or last is None or last.time is None or (work.halted_at and work.pace is None):
            return None
        quiet = self.stopped_at - last.time
        return quiet if quiet > max(_LEAST_STALL, _PACES_MISSED * (work.pace or 0), 2 * work.longest_pause) else None

    @cached_property
    def _span_of_the_bars(self) -> tuple[float, float] | None:
        """A bar has no time of day, so this is the last stamp above it, and that plus all that bars counted since."""
        halt = self._work.halt
        if halt is None or halt.time is not None or round_of(halt).elapsed is None:
            return None
        above = (line for line in self._processes.owners if line.time and line.kind != "system" and before(line, halt))
        stamp = max(above, key=lambda line: line.position, default=None)
        if stamp is None or stamp.time is None:
            return None
        return stamp.time, stamp.time + sum(phase.seconds_after(stamp) for phase in self._work.phases)

    @cached_property
    def worked_to_the_end(self) -> bool:
        """Times show that the job was still training when it was stopped."""
        work = self._work
        if self.stopped_at and (span := self._span_of_the_bars):
            return self.stopped_at - span[1] <= max(_LEAST_STALL, 0.02 * (span[1] - span[0]))
        if self.stopped_at is None or work.halted_at is None or work.pace is None:
            return False
        return self.stopped_at - work.halted_at <= max(_SECONDS_TO_CLEAR_UP, 3 * work.pace, work.longest_pause)
