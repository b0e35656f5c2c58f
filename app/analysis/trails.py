"""Where a process left the path of its peers or its own earlier rounds: what it then printed, and where it stood."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from app.analysis.model import Cause, ProcessState
from app.analysis.states import States
from app.job.clock import before, is_dated
from app.job.index import group_by
from app.job.loops import distinct, round_of
from app.job.process import Process
from app.job.run import Run
from parsers.facts import Error, Stack, Trouble
from parsers.frames import Frame, Thread, call_site
from parsers.lines import Line

_MOST_TRAILS = 4
_MOST_LINES = 12
_LINES_LOOKED_AT = 2000


@dataclass(eq=False)
class Trail:
    """Of processes that stand alike. With none, it is of the lines that name no process."""

    processes: Sequence[Process]
    threads: Sequence[Thread] = ()  # The main one first.
    trouble: Trouble | None = None  # Its own error, or its wait.
    lines: Sequence[Line] = ()  # Since the last round: the last of each template, in order.
    earlier: Sequence[Line] = ()  # Those before that round which most ranks never printed.
    is_waiting: bool = False
    is_alone: bool = False  # Nothing shows a peer printing its last line too.
    is_repeat: bool = False  # That line is like an earlier one.
    sequel: Line | None = None  # What followed its last line at an earlier time, or on a peer.
    moved: Sequence[Line] = ()  # The first and last lines of work that went on while others waited.

    @property
    def frames(self) -> Sequence[Frame]:
        return self.threads[0].frames if self.threads else ()


class Trails:
    def __init__(self, run: Run, states: States, cause: Cause) -> None:
        self._run, self._states, self._cause = run, states, cause

    @cached_property
    def own(self) -> list[Trail]:
        """Of those whom the cause points at; or else of all who share in it."""
        cause, node = self._cause, self._cause.node
        if named := cause.culprits or (cause.suspects if node.kind != "failed" else ()):
            return self._trails(named)
        if node.kind in ("cycle", "failed", "died", "operation") and node.processes:
            return self._trails(node.processes)
        # Where nobody else speaks, the job's words are rank 0's.
        dumped = [process for process in self._states.stacks if process not in self._states.waits]
        return self._trails(dumped or list(self._states.stacks)) or [self._trail([])]

    @cached_property
    def peers(self) -> list[Trail]:
        own = {process for trail in self.own for process in trail.processes}
        waiters = self._states.ranks_that("waiting") or [state.process for state in self._states.that("waiting")]
        return self._trails([process for process in waiters if process not in own])

    def _trails(self, processes: Sequence[Process]) -> list[Trail]:
        """The rarest first."""
        places = group_by(dict.fromkeys(processes), lambda process: call_site(self._main_frames(process)))
        return [self._trail(alike) for alike in sorted(places, key=len)[:_MOST_TRAILS]]

    def _trouble(self, process: Process) -> Trouble | None:
        state = self._states.of.get(process) or self._anonymous.get(process)
        is_own = state and state.state in ("waiting", "failed")
        return state.fact if state and is_own and isinstance(state.fact, Trouble) else None

    @cached_property
    def _anonymous(self) -> dict[Process, ProcessState]:
        return {state.process: state for state in reversed(self._states.all) if state.process.kind != "worker"}

    def _main_frames(self, process: Process) -> Sequence[Frame]:
        return next((thread.frames for thread in self._threads(process)), ())

    def _threads(self, process: Process) -> list[Thread]:
        trouble, stack = self._trouble(process), self._states.stacks.get(process)
        if stack is None and trouble is None:
            stack = self._late_stacks.get(process)
        if stack:
            return [Thread(stack.frames, stack.lines), *stack.others]
        return [Thread(trouble.frames, trouble.frame_lines)] if trouble and trouble.frames else []

    @cached_property
    def _late_stacks(self) -> dict[Process, Stack]:
        """What a process printed as it crashed or was interrupted."""
        return {self._run.process_of(stack): stack for stack in self._run.facts(Stack)}

    def _trail(self, processes: Sequence[Process]) -> Trail:
        first = processes[0] if processes else None
        trouble = self._trouble(first) if first else None
        state = self._states.of.get(first) if first else None
        trail = Trail(processes, self._threads(first) if first else self._unowned_threads(), trouble)
        trail.is_waiting = bool(state and state.state == "waiting")
        said = self._said(first, trouble)
        since = [line for line in said if self._is_since_the_halt(first, line) and self._speaks_for(first, line)]
        since = since or self._unplaced(first, said)
        trail.lines = _last_of_each(since)
        trail.earlier = [
            line
            for line in _last_of_each([line for line in said if self._is_in_training(line)])
            if 2 * self._voices[line.template or self._tags.get(line, "")] <= max(len(self._run.workers), 2)
        ]
        if last := next((line for line in reversed(trail.lines) if line.round or not line.is_indented), None):
            trail.is_alone = not self._echoes(last, processes)
            trail.is_repeat = bool(self._alike(last))
            trail.sequel = self._sequel(last, trail.lines)
            trail.moved = _moved([line for line in since if line.template == last.template])
        for save in self._run.checkpoints.saves[-1:]:
            parts = list({mark.path: mark.line for mark in save.marks if mark.line in since}.values())
            trail.moved = [parts[0], parts[-1]] if len(parts) > 2 and not save.is_whole else trail.moved
        return trail

    def _unplaced(self, process: Process | None, said: Sequence[Line]) -> list[Line]:
        """Its stderr may have no times to set against the rounds. Its end is news if no peer printed as much of it."""
        halt = self._run.work.halt
        own = [line for line in said if halt and self._run.worker_of(line) and not before(line, halt)]
        last = next((line for line in reversed(own) if not line.is_indented), None)
        if process is None or process.rank == 0 or last is None:
            return []
        counts = Counter(map(self._run.worker_of, [last, *self._alike(last)]))
        is_news = counts.pop(process, 0) > max(counts.values(), default=0)
        return [line for line in own if line.template == last.template] if is_news else []

    def _unowned_threads(self) -> list[Thread]:
        stacks = [stack for process, stack in self._late_stacks.items() if process.kind != "worker"]
        return [Thread(stack.frames, stack.lines) for stack in stacks[:1]]

    def _said(self, process: Process | None, trouble: Trouble | None) -> list[Line]:
        """Its own words and those that name nobody, up to its end. Monitors tick on through a hang."""
        run, work = self._run, self._run.work
        elsewhere = {worker.place for worker in run.workers} - {process.place} if process and process.lines else set()
        speakers = [o for o in run.others if o.kind == "shared" and o is not process and o.place not in elsewhere]
        speakers += [process] if process else [worker for worker in run.workers if worker.rank in (0, None)][:1]
        ticking = run.coverage.ticking
        lines = (
            line
            for speaker in speakers
            for line in speaker.lines
            if (line.kind == "script" or line in self._tags)
            and line.number
            and not (line.round and (line.round.loop in work.monitors or line.round.loop in self._training))
            and (line.template not in ticking or self._voices[line.template] < 2)
        )
        latest = sorted(lines, key=lambda line: line.position)[-_LINES_LOOKED_AT:]
        return [line for line in latest if not self._is_teardown(process, trouble, line)]

    def _is_teardown(self, process: Process | None, trouble: Trouble | None, line: Line) -> bool:
        teardown = self._states.teardown
        ends = [fact.line for fact in (trouble, process and process.signalled) if fact]
        is_own = self._run.worker_of(line) is not None
        if is_own and line.time is None:  # It may have sat in a buffer.
            return False
        is_late = teardown.follows_a_timeout(line) and not line.round
        return is_late or teardown.follows_the_stop(line) or any(before(end, line) for end in ends)

    def _speaks_for(self, process: Process | None, line: Line) -> bool:
        """A line that names nobody is rank 0's; or, if all the others were waiting by then, the absent one's."""
        if process is None or process.rank in (0, None) or self._run.worker_of(line):
            return True
        waits = (wait for wait in self._states.waits.values() if wait.waited and wait.line.time)
        began = next(((wait.line.time or 0) - (wait.waited or 0) for wait in waits), None)
        rank_0_waits = self._run.by_rank.get(0) in self._states.waits
        return rank_0_waits and began is not None and line.time is not None and line.time > began + 60

    @cached_property
    def _training(self) -> set[object]:
        return {phase.loop for phase in self._run.work.trainings}

    def _is_since_the_halt(self, process: Process | None, line: Line) -> bool:
        own = distinct(process.rounds)[-1:] if process and process.rounds and self._run.worker_of(line) else []
        return not any(before(line, served) for served in self._run.last_all_clear) and all(
            before(last, line)
            or (last.file != line.file and not is_dated(last, line) and bool(line.time and last.time))
            for last in own or self._run.work.advances
        )

    def _is_in_training(self, line: Line) -> bool:
        return any(not before(line, first) for first in self._run.work.rounds[:1])

    @cached_property
    def _tags(self) -> dict[Line, str]:
        """Of the libraries' lines that a process lived through. They have no template."""
        errors = (
            e for e in self._run.facts(Error) if e.handling in ("caught", "mentioned") or e in self._states.outlived
        )
        told = (*self._run.facts.marks("phase"), *(error for error in errors if error.tag and error.precision))
        return {fact.line: fact.tag for fact in told}

    @cached_property
    def _voices(self) -> Counter[str]:
        """How many processes printed each template."""
        everyone = (*self._run.workers, *self._run.others)
        said = ({line.template or self._tags.get(line, "") for line in process.lines} for process in everyone)
        return Counter(template for templates in said for template in templates)

    def _alike(self, line: Line) -> list[Line]:
        return [
            other
            for other in self._run.lines
            if line.template and other.template == line.template and other is not line
        ]

    def _echoes(self, last: Line, processes: Sequence[Process]) -> bool:
        """Others printed it at the same point. A line that names nobody shows that by being repeated."""
        own = set(processes)
        for line in self._alike(last)[-2 * len(self._run.workers) - 8 :]:
            worker = self._run.worker_of(line)
            is_again = worker is None and not line.round and line.file == last.file
            if (is_again or (worker and worker not in own)) and self._is_since_the_halt(worker, line):
                return True
        return False

    def _sequel(self, last: Line, own: Sequence[Line]) -> Line | None:
        """The line that came next on the latest other occasion, unless that was a round or has come this time too."""
        for line in reversed([] if last.round else self._alike(last)[-3:]):
            later = (each for each in self._run.processes.owners[line].lines if each.position > line.position)
            sequel = next((each for each in later if each.template and each.template != line.template), None)
            if sequel and not sequel.round and sequel.template not in {each.template for each in own}:
                return sequel
        return None


def _last_of_each(lines: Sequence[Line]) -> list[Line]:
    last = {line.template or line: line for line in lines}
    return sorted(last.values(), key=lambda line: line.position)[-_MOST_LINES:]


def _moved(lines: Sequence[Line]) -> list[Line]:
    """A counter that rose and had not reached its total."""
    rounds = [line for line in lines if line.round]
    has_risen = len(rounds) > 1 and round_of(rounds[0]).count < round_of(rounds[-1]).count
    return [rounds[0], rounds[-1]] if has_risen and not round_of(rounds[-1]).is_last else []
