"""One state for each process, from its first fact that the job did not get over. What it prints later is teardown."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from app.analysis.behind import behind
from app.analysis.model import ProcessState
from app.analysis.waits import current_stacks, reported_wait, waits_in_counts, waits_in_stacks
from app.job.clock import before
from app.job.halt import Sequel
from app.job.process import Process
from app.job.run import Run
from parsers.facts import MESSAGE_LINES, SIGABRT, SIGKILL, Error, Exit, Trouble, Wait
from parsers.frames import BACKWARD, collective_in
from parsers.lines import Line


class States:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.outlived: dict[Trouble, Sequel] = {}
        self.troubles: list[Trouble] = []  # All the others.
        own: dict[Process, list[Trouble]] = defaultdict(list)
        for trouble in run.facts(Trouble):
            if sequel := run.halt.outlived(trouble):
                self.outlived[trouble] = sequel
            else:
                self.troubles.append(trouble)
                own[run.process_of(trouble)].append(trouble)
        reports = [trouble for trouble in self.troubles if isinstance(trouble, Wait)]
        self._timeouts = _firsts([wait.line for wait in reports if wait.ended == "timeout"])
        # With no error to account for it, a wait that was aborted had timed out.
        self._aborts_are_timeouts = not any(
            t.ended == "lost-peer" and t.handling != "mentioned"
            if isinstance(t, Wait)
            else t.handling not in ("mentioned", "caught") and t.tag != "rank-crashed" and t.by == "worker"
            for t in self.troubles
        )
        has_exited = run.ending.clean_exit is not None or run.exit_code == 0
        self.stacks = {} if has_exited else current_stacks(run)
        self.waits = {} if has_exited and not reports else self._all_waits(own)
        self._behind = behind(run, self.waits, self.stacks, [wait for wait in reports if wait.missing])
        self._peers_go_on = any(
            wait.operation == BACKWARD or (p.rounds and not p.marks("finish")) for p, wait in self.waits.items()
        )
        self.of = {worker: self._state(worker, own.get(worker, [])) for worker in run.workers}
        self._excuse_victims()
        self.all = [
            *self.of.values(),
            *self._anonymous([t for t in self.troubles if run.process_of(t).kind != "worker"]),
        ]

    def follows_a_timeout(self, line: Line) -> bool:
        firsts = (self._timeouts.get(file) for file in (line.file, None))
        return any(first and first is not line and before(first, line) for first in firsts)

    def _all_waits(self, own: dict[Process, list[Trouble]]) -> dict[Process, Wait]:
        run = self._run
        waits = {
            worker: self._ended(wait)
            for worker in run.workers
            if (
                wait := reported_wait(worker, [trouble for trouble in own.get(worker, ()) if isinstance(trouble, Wait)])
            )
        }
        may_be_hung = not (run.ending.stops or run.ending.finish) or run.ending.quiet or self._timeouts
        for process, wait in (*(waits_in_counts(run) if may_be_hung else ()), *waits_in_stacks(self.stacks)):
            known = waits.setdefault(process, wait)
            waits[process] = known if known.frames else replace(known, frames=wait.frames)
        return waits

    def _ended(self, wait: Wait) -> Wait:
        return replace(wait, ended="timeout") if wait.ended == "abort" and self._aborts_are_timeouts else wait

    def _state(self, worker: Process, troubles: Sequence[Trouble]) -> ProcessState:
        wait, lag = self.waits.get(worker), self._behind.get(worker)
        errors = self._errors(worker, troubles, is_behind=lag is not None)
        if error := _deciding(
            errors, has_died=worker.died and not (wait and wait.ended), gave_up=bool(wait and wait.ended)
        ):
            return ProcessState(worker, "failed", error, error.handling in ("uncaught", "top-level", "logged"))
        if wait and wait.ended and not lag:
            return ProcessState(worker, "waiting", wait)
        if worker.exit and worker.died and self._is_unprovoked(worker.exit):
            return ProcessState(worker, "died", worker.exit)
        if wait and not lag:
            return ProcessState(worker, "waiting", wait)
        # A rank that aborted along with its peers most likely timed out too, in a log that is missing.
        has_aborted = worker.died and worker.exit and worker.exit.signal in (None, SIGABRT)
        return self._departure(worker) or lag or ProcessState(worker, "stopped" if has_aborted else "unseen")

    def _errors(self, process: Process, troubles: Sequence[Trouble], is_behind: bool = False) -> list[Error]:
        """Its own errors, up to the point where it gave up waiting or was told to stop."""
        gave_up = next(
            (
                t
                for t in troubles
                if isinstance(t, Wait) and t.ended not in (None, "abort") and t.handling != "mentioned"
            ),
            None,
        )
        stop = next(iter(self._run.ending.stops), None)

        def is_teardown(error: Error) -> bool:
            if gave_up and process.kind == "worker" and not before(error.line, gave_up.line):
                # What broke the connection may be told only below the news that it broke.
                is_its_reason = (
                    error.scope in ("link", "port")
                    or (error.line.number or 0) - (gave_up.line.number or 0) <= MESSAGE_LINES
                )
                return not (gave_up.ended == "lost-peer" and error.precision > 1 and is_its_reason and not error.chain)
            is_late = self.follows_a_timeout(error.line)
            if process.signalled and before(process.signalled.line, error.line) and (error.is_echo or is_late):
                return True
            return (is_late and (process.kind != "worker" or (is_behind and error.is_echo))) or bool(
                stop and before(stop.line, error.line)
            )

        errors = (
            t
            for t in troubles
            if isinstance(t, Error) and not t.is_external and t.threatens not in ("results", "connecting")
        )
        return [error for error in errors if not is_teardown(error)]

    def _is_unprovoked(self, exit: Exit) -> bool:
        """Not the work of a launcher or scheduler that was ending the job, nor of a watchdog whose words are missing."""
        if any(before(stop.line, exit.line) or stop.tag == "ranklane" for stop in self._run.ending.stops[:1]):
            return False
        if exit.signal == SIGABRT and self._timeouts:
            return not any(
                first.file != exit.line.file or before(first, exit.line) for first in self._timeouts.values()
            )
        # Only a launcher that lists its workers says which of them it went on to kill.
        is_listed = exit.signal == SIGKILL and exit.by == "launcher" and exit.pid is not None
        return is_listed or exit.signal not in (None, SIGKILL) or not self.follows_a_timeout(exit.line)

    def _departure(self, worker: Process) -> ProcessState | None:
        """Where only rank 0 prints, its "finished" speaks for all, and it may well be busy saving the model."""
        said, leaving, exit = worker.marks("finish")[-1:], worker.marks("leaving")[:1], worker.exit
        if worker.died:
            return None
        if exit and exit.is_clean:
            return ProcessState(worker, "left", [*said, exit][0], is_shown=bool(said) or not exit.is_inferred)
        has_left = (leaving and (said or not (exit and exit.is_stop))) or (said and self._peers_go_on)
        return ProcessState(worker, "left", [*said, *leaving][0]) if has_left else None

    def _excuse_victims(self) -> None:
        """An error inside a collective, in whatever words, is a wait if some rank is missing from that collective."""
        inside = [
            (state, error)
            for state in self.of.values()
            if isinstance(error := state.fact, Error)
            and error.is_echo
            and error.precision < 2
            and collective_in(error.frames)
        ]
        missing = [state for state in self.of.values() if state.state in ("behind", "left", "unseen")]
        is_proven = any(state.state != "unseen" for state in missing)
        for state, error in inside:
            has_waited = self._run.halt.is_long_after(error.line)
            if missing and (is_proven or has_waited or len(inside) > len(missing)):
                state.state = "waiting"
                state.fact = Wait(
                    line=error.line,
                    highlight=error.highlight,
                    frames=error.frames,
                    operation=collective_in(error.frames),
                    ended="timeout"
                    if has_waited or all(s.process.signalled or s.state == "behind" for s in missing)
                    else "lost-peer",
                )

    def _anonymous(self, troubles: Sequence[Trouble]) -> Iterator[ProcessState]:
        run, ranks = self._run, self.of.values()
        waits = [t for t in troubles if isinstance(t, Wait) and t.handling != "mentioned"]
        for wait in [wait for wait in waits if wait.ended != "abort"] or ([] if self.waits else waits):
            yield ProcessState(run.process_of(wait), "waiting", self._ended(wait))
        is_explained = any(wait.ended for wait in (*waits, *self.waits.values())) or any(
            s.state == "failed" for s in ranks
        )
        exits = (exit for exit in run.ending.bad_exits if run.process_of(exit).kind != "worker" and not exit.is_stop)
        deaths = [e for e in exits if self._is_unprovoked(e) and not (is_explained and e.signal in (None, SIGABRT))]
        yield from (ProcessState(run.process_of(exit), "died", exit) for exit in deaths)
        # Where every rank is accounted for, a traceback with no prefix was some other program's.
        lived = (s.state in ("waiting", "behind", "failed") or (s.process.signalled and self._timeouts) for s in ranks)
        if run.world.size and all(lived):
            troubles = [trouble for trouble in troubles if not trouble.chain and trouble.handling == "logged"]
        errors = [error for trouble in troubles for error in self._errors(run.process_of(trouble), [trouble])]
        ended = [*deaths, *(state.fact for state in ranks if state.state == "died")]
        has_died = any(isinstance(exit, Exit) and exit.signal in (None, SIGABRT) for exit in ended)
        has_died |= bool(run.exit_code) and not is_explained
        fatal = [error for error in errors if _deciding([error], has_died=False, gave_up=False)]
        last = _deciding(
            [error for error in errors if run.halt.is_after(error.line) or error.frames], has_died, bool(waits)
        )
        for error in fatal or ([last] if last else []):
            yield ProcessState(run.process_of(error), "failed", error, error in fatal and bool(error.tag))


def _firsts(lines: Sequence[Line]) -> dict[str | None, Line]:
    """For each file, and under None by the clock."""
    firsts: dict[str | None, Line] = {line.file: line for line in reversed(lines)}
    timed = min((line for line in lines if line.time), key=lambda line: line.time or 0, default=None)
    return firsts | ({None: timed} if timed else {})


def _deciding(errors: Sequence[Error], has_died: bool, gave_up: bool) -> Error | None:
    """The error that ended a process, in the most precise words that the process has for it."""
    raised = [error for error in errors if error.handling == "uncaught"][:1]
    raised = raised or [error for error in errors if error.handling == "top-level" and not gave_up][-1:]
    logged = [error for error in errors if error.handling == "logged" and error.precision > 0]
    last = (
        sorted(errors, key=lambda error: (error.precision > 0, error.handling != "mentioned"))[-1:] if has_died else []
    )
    return max([*raised, *logged] or last, key=lambda error: error.precision, default=None)
