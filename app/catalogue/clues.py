"""All that a sign may look at: one trail, and the job around it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from app.analysis import Analysis
from app.analysis.model import Cause
from app.analysis.silence import is_loopback
from app.analysis.trails import Trail, Trails
from app.catalogue.frameworks import uses
from app.catalogue.phases import PHASES, phase_in, phase_of
from app.catalogue.phrases import everyone_or_who, one_or_many, who
from app.job.clock import before
from app.job.loops import round_of
from app.job.run import Run
from app.report import Phase
from app.wording import code, shortened
from parsers.facts import Error, Mark, Wait
from parsers.frames import Frame, Thread, user_frame
from parsers.lines import Line

_WAITS_FOR_A_THREAD = re.compile(r"threading\.py|queue\.py|concurrent/futures")
_DETAIL = re.compile(r"^\s|[\]:>] {2,}\S")
_VOICES, _LINES_BACK = 256, 200
_WORK_OF_THREADS = ("saving", "downloading", "compiling")


@dataclass
class Case:
    """A cause, and the run in which it stands."""

    cause: Cause
    analysis: Analysis

    @property
    def run(self) -> Run:
        return self.analysis.run

    @property
    def is_a_failure(self) -> bool:
        return self.cause.node.kind in ("failed", "died", "outside")

    @cached_property
    def trails(self) -> Trails:
        return Trails(self.run, self.analysis.states, self.cause)

    @cached_property
    def last_lines(self) -> list[Line]:
        """Each process's before the trouble, unless that says that something has ended or is long past."""
        run, teardown = self.run, self.analysis.states.teardown
        trouble = next((fact.line for fact in self.cause.node.facts), None)
        lasts: list[Line] = []
        for process in (*run.workers[:_VOICES], *run.others[:_VOICES]):
            said = (line for line in process.lines[: -_LINES_BACK - 1 : -1] if line.template and not line.is_indented)
            lasts += islice((line for line in said if not teardown.follows_the_stop(line)), 1)
        progress = run.last_all_clear + run.work.advances
        is_current = (line for line in lasts if not any(before(line, later) for later in progress))
        return [
            line
            for line in is_current
            if phase_of(line) != "" and not (trouble and before(trouble, line) and not line.round)
        ]

    @cached_property
    def own(self) -> list["Clues"]:
        return [Clues(self, trail) for trail in self.trails.own]

    @cached_property
    def peers(self) -> list["Clues"]:
        return [Clues(self, trail) for trail in self.trails.peers]


def _since_the_fork(worker: Thread) -> Thread:
    """Beneath those frames lie its parent's."""
    depth = next(at for at, frame in enumerate(worker.frames) if frame.function == "_worker_loop")
    return worker._replace(frames=worker.frames[:depth], lines=worker.lines[:depth])


@dataclass(eq=False)
class Clues:
    case: Case
    trail: Trail

    @property
    def run(self) -> Run:
        return self.case.run

    @property
    def others(self) -> list["Clues"]:
        return [clues for clues in (*self.case.own, *self.case.peers) if clues is not self]

    @property
    def wait(self) -> Wait | None:
        return self.trail.trouble if isinstance(self.trail.trouble, Wait) else None

    @property
    def error(self) -> Error | None:
        errors = (fact for fact in (self.trail.trouble, *self.case.cause.node.facts[:1]) if isinstance(fact, Error))
        return next(errors, None)

    def uses(self, *names: str) -> bool:
        return uses(self.run, *names)

    @cached_property
    def last_words(self) -> Sequence[Line]:
        """Latest first, back to where it began what it was last doing."""
        lines = self.trail.lines[::-1]
        return lines[: next((at + 1 for at, line in enumerate(lines) if phase_of(line) is not None), len(lines))]

    @cached_property
    def last_line(self) -> Line | None:
        return next((line for line in self.last_words if line.round or not line.is_indented), None)

    @cached_property
    def threads(self) -> list[Thread]:
        """The main one, and those at work that it waits for. Every process has idle ones too."""
        if not self.trail.threads:
            return []
        main, *others = self.trail.threads
        if any(frame.owner == "loader" for frame in main.frames):
            workers = (_since_the_fork(thread) for thread in others if thread.is_loader)
            return [main, *(worker for worker in workers if any("fetch" in f.file for f in worker.frames))]
        busy = (
            thread
            for thread in others
            if any(f.owner == "user" for f in thread.frames) or phase_in(thread.frames)[0] in _WORK_OF_THREADS
        )
        return [main, *(busy if _WAITS_FOR_A_THREAD.search(main.frames[0].file) else ())]

    @cached_property
    def phase(self) -> Phase:
        """A stack is of now, and a line may be stale. But a stack shows only one instant of work that moves."""
        by_frames: Phase = next((phase for thread in self.threads if (phase := phase_in(thread.frames)[0])), "")
        if self.trail.frames and (self.case.is_a_failure or (by_frames and self.trail.is_waiting)):
            return by_frames
        is_vague = by_frames in ("", "epoch-end") or (self.trail.moved and by_frames != "training")
        return self._said[0] if is_vague and self._said[0] else by_frames

    @property
    def phase_line(self) -> Line | None:
        """The line in which it said so."""
        return self._said[1] if self.phase and self._said[0] == self.phase else None

    @cached_property
    def _said(self) -> tuple[Phase, Line | None]:
        """The rounds of a loop, and indented details, go on with what the line above them began."""
        if began := next((mark.line for mark in self.open_save if mark.line in self.trail.lines), None):
            return "saving", began
        if own := next((part.line for part in self._open_parts if self.run.halt.is_after(part.line)), None):
            return "saving", own
        for line in self.last_words:
            if (phase := phase_of(line)) is not None or not (line.round or _DETAIL.search(line.body)):
                return phase or "", line
        return "", None

    @property
    def _open_parts(self) -> list[Mark]:
        """Of a save in shards, where as many are unfinished as there are ranks here. Its lines name no rank."""
        parts = [part for save in self.run.checkpoints.saves[-1:] for part in save.open_parts]
        return parts if len(parts) == len(self.trail.processes) and not self.trail.is_waiting else []

    @property
    def open_save(self) -> Sequence[Mark]:
        """One that is half written, or has not ended as the one before it said that it had."""
        saves = self.run.checkpoints.saves[-2:]
        if not saves or saves[-1].is_said_to_be_done or saves[-1].is_async:
            return []
        return saves[-1].marks if saves[0].is_said_to_be_done or len(saves[-1].marks) > 2 else []

    @property
    def is_alone(self) -> bool:
        """Nothing shows its peers in the same phase."""
        theirs = [phase_in(other.trail.frames)[0] for other in self.others if other.trail.frames]
        is_shown = bool(theirs) and phase_in(self.trail.frames)[0] == self.phase
        return self.phase not in theirs and (is_shown or self.trail.is_alone or not self.trail.lines)

    @property
    def says_something_new(self) -> bool:
        """Its last line is its own, and like none that it or a peer printed before. Rank 0 often has such lines."""
        line, trail = self.last_line, self.trail
        is_new = line is not None and line in trail.earlier and trail.is_alone and line.weight == 1
        return is_new and line is not None and self.run.worker_of(line) is not None and not trail.is_repeat

    @property
    def frame(self) -> Frame | None:
        return user_frame(self.trail.frames)

    @cached_property
    def words(self) -> dict[str, str]:
        """What a sign's sentences may hold in braces."""
        processes, work = self.trail.processes, self.run.work
        workers = [process for process in processes if process.kind == "worker"]
        rounds = workers[0].rounds[-1:] if workers and work.step is not None else []
        step = round_of(rounds[0]).count if rounds and len(workers) == 1 else work.step
        of_an_epoch = " of an epoch" if work.training and work.training.restarts else ""
        moved = self.trail.moved[-1].round if self.trail.moved else None
        saved = next((save.path.rpartition("/")[0] for save in self.run.checkpoints.saves[-1:]), "")
        subject = everyone_or_who(self.case.analysis, workers) if workers else "The job"
        return {
            "Who": subject,
            "who": who(workers) if workers else "the process",
            "was": one_or_many(workers, "was", "were"),
            "doing": PHASES[self.phase].doing if self.phase else "",
            "after": "" if step is None else f" after step {step:,}{of_an_epoch}",
            "progress": f", and had got to {moved.count:,} of {moved.total:,}" if moved and moved.total else "",
            "saved_in": saved or ".",
            "at": f" at `{self.frame}`" if self.frame else "",
            "inner": f"`{next(filter(None, map(user_frame, (t.frames for t in self.threads[::-1]))), 'that call')}`",
            "line": code(shortened(self.last_line.body, 80)) if self.last_line else "",
            "host": next(
                (worker.host for worker in workers if worker.host and not is_loopback(worker.host)), "its host"
            ),
        }
