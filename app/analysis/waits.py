"""The one call that each process was waiting in, from all that its logs, dumps, counters and stacks say of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from app.analysis.model import ProcessState
from app.job.clock import before
from app.job.index import group_by
from app.job.process import Process
from app.job.run import Run
from parsers.facts import Exit, Position, Stack, Trouble, Wait
from parsers.frames import BACKWARD, blocking_call, call_site, user_frame
from parsers.lines import Line


class Waits:
    def __init__(self, run: Run, troubles: Mapping[Process, Sequence[Trouble]]) -> None:
        every = [trouble for own in troubles.values() for trouble in own if trouble.handling != "mentioned"]
        # With no error to account for it, a wait that was aborted had timed out.
        self._aborts_are_timeouts = not any(map(_may_abort_a_wait, every))
        is_not_hung = run.ending.clean_exit is not None or run.exit_code == 0
        # One moment of a job that is moving looks like a hang.
        is_not_hung |= bool(run.facts.tagged("moving"))
        self.stacks = {} if is_not_hung else _current_stacks(run)
        self.of: dict[Process, Wait] = {}
        for worker in () if is_not_hung and not every else run.read_workers:
            if wait := _reported(worker, [wait for wait in troubles.get(worker, ()) if isinstance(wait, Wait)]):
                self.of[worker] = self._ended(wait)
        may_be_hung = not (run.ending.stops or run.ending.finish or is_not_hung) or run.ending.quiet or self.of
        for process, wait in (*(_in_counts(run) if may_be_hung else ()), *_in_stacks(self.stacks)):
            known = self.of.setdefault(process, wait)
            self.of[process] = _with_frames(known, wait)
        self.of |= {twin: wait for process, wait in self.of.items() for twin in process.twins}
        unowned = [wait for wait in every if isinstance(wait, Wait) and run.process_of(wait).kind != "worker"]
        unowned = [wait for wait in unowned if wait.ended != "abort"] or ([] if self.of else unowned)
        self.anonymous = [ProcessState(run.process_of(wait), "waiting", self._ended(wait)) for wait in unowned]

    def _ended(self, wait: Wait) -> Wait:
        return replace(wait, ended="timeout") if wait.ended == "abort" and self._aborts_are_timeouts else wait


def _may_abort_a_wait(trouble: Trouble) -> bool:
    if isinstance(trouble, Wait):
        return trouble.ended == "lost-peer"
    return trouble.handling != "caught" and trouble.tag != "rank-crashed" and trouble.by == "worker"


def _reported(process: Process, waits: Sequence[Wait]) -> Wait | None:
    """A dump is the most exact; a log knows when the process gave up; and one line may name the group for another."""
    own = [wait for wait in waits if wait.handling != "mentioned"]
    given_up = [wait for wait in own if wait.gave_up] or [wait for wait in own if wait.ended]
    logged = given_up[0] if given_up else None
    if logged:
        logged = next((w for w in given_up if w.ended == logged.ended and w.operation and w.sequence), logged)
        # A timeout's own rank can be left over from another group.
        named = next((w for w in own if w.group and w.ended and w.sequence == logged.sequence), logged)
        logged = _with_frames(logged, next((wait for wait in waits if wait.frames and wait.line.number), logged))
        logged = replace(logged, group=named.group, description=named.description, group_rank=named.group_rank)
    dumped = next((wait for wait in own if wait.ended is None and wait.sequence is not None), None)
    if dumped and logged and not is_stale(process, logged):
        return replace(_with_frames(dumped, logged), ended=logged.ended, waited=logged.waited, chain=[logged.line])
    if logged and (logged.sequence is not None or logged.ended != "abort"):
        return logged
    queued = next((p for p in process.all(Position) if p.completed is not None and p.queued != p.completed), None)
    if queued and not dumped:
        ended, is_mixed = logged.ended if logged else None, queued.queued < (queued.completed or 0)
        return Wait(
            line=queued.line,
            highlight=queued.highlight,
            group=queued.group,
            sequence=None if is_mixed else (queued.completed or 0) + 1,
            ended=ended,
        )
    return logged or dumped or next(reversed(own), None)


def _with_frames(wait: Wait, source: Wait) -> Wait:
    is_needed = source.frames and not wait.frames
    return replace(wait, frames=source.frames, frame_lines=source.frame_lines) if is_needed else wait


def is_stale(process: Process, logged: Wait) -> bool:
    """Dumps keep their names from run to run. One that ends before the call that timed out is left from another."""
    newest = max((position.queued for position in process.all(Position) if position.is_whole), default=None)
    return newest is not None and not logged.is_p2p and (logged.sequence or 0) > newest + 1


def _current_stacks(run: Run) -> dict[Process, Stack]:
    """Each worker's last, but not one printed as it crashed, as it was being stopped at work, or before more work."""
    stacks = {run.process_of(stack): stack for stack in run.facts(Stack)}
    stop, halt = next(iter(run.ending.stops), None), run.work.halt
    was_hung, finish = run.ending.quiet is not None, run.ending.finish
    # Before any step, a Ctrl-C that finds ranks in a collective has found them waiting.
    is_held_up = halt is None and any(blocking_call(s.frames) not in ("", BACKWARD) for s in stacks.values())

    def is_current(process: Process, stack: Stack) -> bool:
        crashed = any(exit.by == "worker" for exit in process.all(Exit))
        at_work = (stop is not None and before(stop.line, stack.line)) or run.ending.worked_to_the_end
        at_work = not is_held_up if stack.tag == "interrupt" else at_work
        went_on = (
            halt is not None and stack.line.time is not None and before(stack.line, (process.rounds or [halt])[-1])
        )
        # A timer of the script's own also fires during a slow save, which a finished job has got over.
        went_on |= bool(finish and not stop and stack.pid is None and not before(finish, stack.line))
        return process.kind == "worker" and not went_on and (was_hung or not (crashed or at_work))

    stacks = {process: stack for process, stack in stacks.items() if is_current(process, stack)}
    return {process: stack for process, stack in stacks.items() if process.rank is not None} or stacks


def stack_line(stack: Stack) -> Line:
    frame = user_frame(stack.frames)
    return stack.lines[stack.frames.index(frame) if frame else 0]


def _in_stacks(stacks: Mapping[Process, Stack]) -> Iterator[tuple[Process, Wait]]:
    """NCCL's calls return at once, so a waiting rank often stands in no collective: it stands where many others do."""
    places = group_by(stacks, lambda process: call_site(stacks[process].frames))
    any_call = any(blocking_call(stacks[place[0]].frames) for place in places)
    for place in places:
        frames = stacks[place[0]].frames
        is_loading = any(frame.owner == "loader" for frame in frames)
        are_most = 2 * len(place) > len(stacks) and not (is_loading and any_call)
        are_many = frames[0].owner == "user" and not (any_call or is_loading) and len(place) > len(places[-1])
        for process in place:
            stack, call = stacks[process], blocking_call(stacks[process].frames)
            if call or (len(place) > 1 and (are_most or are_many)):
                yield (
                    process,
                    Wait(
                        line=stack_line(stack),
                        tag="stack",
                        operation=call,
                        frames=stack.frames,
                        frame_lines=stack.lines,
                    ),
                )


def _in_counts(run: Run) -> Iterator[tuple[Process, Wait]]:
    """Where only calls are counted, those that made more than the fewest wait in the first that some have not made."""
    counted = (
        p
        for p in run.facts(Position)
        if p.calls and p.completed is None and (p.group or p.group_size == run.world.size)
    )
    for positions in group_by(counted, lambda position: position.group):
        fewest, most = min(p.queued for p in positions), max(p.queued for p in positions)
        if fewest == most and len({p.calls[most].signature for p in positions}) == 1:
            continue
        awaited = min(fewest + 1, most)
        for position in (position for position in positions if position.queued >= awaited):
            unnamed = replace(position.calls[position.queued], sequence=awaited, operation="", size="")
            yield run.process_of(position), position.calls.get(awaited, unnamed)
