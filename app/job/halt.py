"""Whether the job went on after an error or a timeout. Ranks move together, so two more rounds mean that it did."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, takewhile
from typing import TYPE_CHECKING, Literal

from app.job.clock import before, is_dated
from app.job.loops import round_of
from app.job.process import Process
from parsers.facts import Error, Exit, Stack, Trouble, Wait
from parsers.frames import Frame
from parsers.lines import Line

if TYPE_CHECKING:
    from app.job.run import Run

Sequel = Literal["training", "start-up", "finish"]
_FATAL = ("uncaught", "top-level")
_BUFFER_BYTES = 8192
_SECONDS_TO_FAIL = 10


def _entry(frames: Sequence[Frame]) -> list[tuple[str, int]]:
    """Its outermost call, which an uncaught error would have left. Each tool shortens paths in its own way."""
    return [(frame.function, frame.line) for frame in frames[-1:]]


def _died_with_a_code(process: Process) -> bool:
    return process.died and bool(process.exit and process.exit.code)


class Halt:
    def __init__(self, run: "Run") -> None:
        self._run = run
        self._last_rounds: dict[Process | None, list[Line]] = {}

    def outlived(self, trouble: Trouble) -> Sequel | None:
        """What the job is shown to have done afterwards, if anything."""
        # A kernel's times drift, so they are held against the job's with more leeway elsewhere.
        rounds = [] if trouble.by == "system" else self._rounds_of(self._run.process_of(trouble))
        if (
            len(rounds) == 2
            and all(before(trouble.line, line) for line in rounds)
            and not self._may_be_flushed(trouble, rounds)
        ):
            return "training"
        if trouble.handling == "uncaught" or trouble.threatens == "results" or trouble.by == "scheduler":
            return None
        if self._started_after(trouble):
            return "start-up"
        ending = self._run.ending
        if ending.bad_exits or self._run.exit_code:
            return None
        if ending.clean_exit or self._run.exit_code == 0:
            return "finish"
        finish = ending.finish
        if finish and trouble.handling == "top-level" and self._went_unreported(trouble.line):
            return "finish"
        if finish is None or before(finish, trouble.line):
            return None
        # A batch script goes on to print "done" whatever became of the training before it.
        is_grave = trouble.handling == "top-level" or (isinstance(trouble, Wait) and trouble.handling != "mentioned")
        own = [mark for mark in self._run.process_of(trouble).marks("finish") if before(trouble.line, mark.line)]
        is_its_own = any(not mark.is_vague or self._run.worker_of(mark.line) for mark in own)
        return "finish" if is_its_own or not is_grave else None

    def _went_unreported(self, line: Line) -> bool:
        """A launcher that writes to its file saw no worker fail, while the script's logger went on."""
        return line.position < self._last_logged.get(line.file, -1)

    @cached_property
    def _last_logged(self) -> dict[str, int]:
        """In each file that a launcher writes to, the position of the script's last line with a time."""
        files = {fact.line.file for fact in self._run.facts.by("launcher")}
        logged = (line for line in self._run.lines if line.kind == "script" and line.time and line.file in files)
        return {line.file: line.position for line in logged}

    def were_caught(self) -> list[Error]:
        """Tracebacks that begin at the entry point, at no known time, although the job ended in some other way.

        A script's rounds and its tracebacks often go to two files, with no times that would order them.
        """
        run, halt = self._run, self._run.work.halt
        raised = [
            error
            for error in run.facts(Error)
            if error.handling in _FATAL and error.by == "worker" and not error.is_echo
        ]
        unplaced = [
            e
            for e in raised
            if e.handling == "top-level"
            and halt
            and not before(halt, e.line)
            and e.line.file != halt.file
            and not any(last.file == e.line.file and before(last, e.line) for last in run.process_of(e).rounds[-1:])
        ]
        lasts = {(run.process_of(error), error.line.file): error for error in raised}
        would_tell = bool(
            run.facts.by("launcher") or any(line.speaker.task is not None for line in run.work.rounds[:1])
        )

        def ended_it(error: Error) -> bool:
            process = run.process_of(error)
            last = lasts[process, error.line.file]
            still_runs = any(_entry(stack.frames) == _entry(error.frames) for stack in process.all(Stack))
            if still_runs or (last.tag, last.type) != (error.tag, error.type):
                return False
            if process.exit or process.signalled:
                return _died_with_a_code(process)
            return (
                self._has_unexplained_exit
                if process.kind != "worker" and run.ending.bad_exits
                else not (self._ended_otherwise or would_tell)
            )

        return [error for error in unplaced if not ended_it(error)]

    def is_after(self, line: Line) -> bool:
        """It is shown to follow the last round; or there were no rounds."""
        halt = self._run.work.halt
        return halt is None or before(halt, line)

    def was_missed_by(self, time: float | None) -> bool | None:
        """Whether the job had already missed a round by then. None where that cannot be told."""
        work = self._run.work
        if not (work.halted_at and time) or work.pace is None:
            return None
        return time - work.halted_at > max(2 * work.pace, work.longest_pause) + _SECONDS_TO_FAIL

    def _rounds_of(self, author: Process) -> list[Line]:
        """Its last two rounds, or the job's. One proves little: peers may be a step ahead, and a bar redraws itself."""
        process = author if author.kind == "worker" and author.rounds else None
        if process not in self._last_rounds:
            rounds = process.rounds if process else self._run.work.own_rounds
            earlier = next(
                (line for line in reversed(rounds) if round_of(line).count != round_of(rounds[-1]).count), None
            )
            self._last_rounds[process] = ([earlier] if earlier else []) + rounds[-1:]
        return self._last_rounds[process]

    def _may_be_flushed(self, trouble: Trouble, rounds: list[Line]) -> bool:
        """A dying process writes out its buffered output below its error. A logger, which gives times, buffers none."""
        process, ending = self._run.process_of(trouble), self._run.ending
        if (
            process.kind == "worker"
            and process.died
            and isinstance(trouble, Wait)
            and trouble.line.file != rounds[0].file
        ):
            return not process.rounds  # Its own end outweighs another host's clock.
        if is_dated(trouble.line, rounds[0]) or trouble.handling in ("caught", "mentioned"):
            return False
        is_untimed, is_fatal = rounds[0].time is None, trouble.handling in _FATAL
        if round_of(rounds[0]).loop.is_bar and trouble.handling != "uncaught" and self._draws_on(trouble.line):
            return False
        if process.kind == "worker":
            explains_an_exit = is_fatal and _died_with_a_code(process)
        else:
            explains_an_exit = is_fatal and trouble is self._last_fatal and self._has_unexplained_exit
        if trouble.handling == "uncaught":
            was_alive = not is_untimed and (ending.worked_to_the_end or (process.signalled and not process.died))
            return explains_an_exit or not was_alive
        is_last_word = (
            (process.died and bool(process.exit and process.exit.is_wordless))
            or (isinstance(trouble, Wait) and not ending.finish)
            or (is_fatal and not self._ended_otherwise)
        )
        return (explains_an_exit and is_untimed) or (
            (explains_an_exit or (is_untimed and is_last_word)) and self._fits_a_buffer(trouble.line)
        )

    def _draws_on(self, line: Line) -> bool:
        """A bar is never buffered, although it may be a step or two behind when it closes."""
        return len({round_of(later).count for later in self._run.work.own_rounds[-8:] if before(line, later)}) > 2

    def _fits_a_buffer(self, line: Line) -> bool:
        later = takewhile(lambda each: before(line, each), reversed(self._run.work.own_rounds))
        sizes = accumulate(each.weight * len(each.body) for each in later)
        return all(size <= _BUFFER_BYTES * max(self._run.world.size or 0, 2) for size in sizes)

    @cached_property
    def _last_fatal(self) -> Trouble | None:
        return next(
            (error for error in reversed(self._run.facts(Error)) if error.handling in _FATAL and error.by == "worker"),
            None,
        )

    @cached_property
    def _ended_otherwise(self) -> bool:
        run = self._run
        told = any(t.handling == "uncaught" or (isinstance(t, Wait) and t.ended) for t in run.facts(Trouble))
        return told or bool(run.ending.finish or run.ending.stops or any(exit.signal for exit in run.ending.bad_exits))

    @cached_property
    def _has_unexplained_exit(self) -> bool:
        """An exit code comes with a traceback."""
        exits: list[Exit] = [exit for exit in self._run.ending.bad_exits if exit.code]
        processes = [self._run.process_of(exit) for exit in exits]
        troubled = {self._run.process_of(t) for t in self._run.facts(Trouble) if t.handling != "mentioned"}
        return any(p not in troubled if p.kind == "worker" else not self._ended_otherwise for p in processes)

    def _started_after(self, trouble: Trouble) -> bool:
        """The ranks passed a step of their start-up that it would have kept them from."""
        if trouble.threatens == "connecting":
            # A barrier that guessed wrong may itself complete.
            is_guess = trouble.tag == "barrier-device-unknown" and not self._run.work.rounds
            has_passed = any((wait.sequence or 0) > 1 + is_guess for wait in self._run.facts(Wait))
            return (has_passed or bool(self._run.work.rounds)) and not before(self._last_sign_of_life, trouble.line)
        if trouble.threatens == "joining" and (trouble.handling != "top-level" or trouble.by != "worker"):
            return self._run.has_met and not before(self._last_sign_of_life, trouble.line)
        is_anonymous = self._run.process_of(trouble).kind != "worker"
        return (
            isinstance(trouble, Error)
            and not trouble.is_external
            and not any(before(first, trouble.line) for first in self._run.work.rounds[:1])
            and any(before(trouble.line, line) for line in self._milestones[: 1 + is_anonymous] if line)
        )

    @cached_property
    def _milestones(self) -> list[Line | None]:
        """Where all ranks had connected, and where the first of a full roll call answered."""
        world = self._run.world
        connected = next((mark.line for mark in self._run.facts.tagged("connected")), None)
        return [connected, world.roll_call[0].line if world.roll_call and not world.never_claimed else None]

    @cached_property
    def _last_sign_of_life(self) -> Line:
        return max(self._run.signs_of_meeting, key=lambda line: (line.earliest or 0, line.position))
