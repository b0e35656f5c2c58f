"""One state for each process, from its first fact that the job did not get over. What it prints later is teardown."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from app.analysis.behind import behind
from app.analysis.model import ProcessState, State
from app.analysis.teardown import Teardown
from app.analysis.waits import Waits
from app.job.halt import Sequel
from app.job.loops import round_of
from app.job.process import Process
from app.job.run import Run
from parsers.facts import Error, Mark, Trouble, Wait, as_wait
from parsers.frames import BACKWARD, collective_in


class States:
    def __init__(self, run: Run) -> None:
        self._run = run
        sequels = {trouble: run.halt.outlived(trouble) for trouble in run.facts(Trouble)}
        self.outlived: dict[Trouble, Sequel] = {trouble: sequel for trouble, sequel in sequels.items() if sequel}
        self.troubles = [trouble for trouble, sequel in sequels.items() if not sequel]
        self.teardown = Teardown(run, self.troubles)
        self._own: dict[Process, list[Trouble]] = defaultdict(list)
        for trouble in self.troubles:
            self._own[run.process_of(trouble)].append(trouble)
        waits = Waits(run, self._own)
        self.waits, self.stacks = waits.of, waits.stacks
        naming = [wait for wait in self.troubles if isinstance(wait, Wait) and wait.missing]
        self._behind = behind(run, self.waits, self.stacks, naming)
        self._peers_go_on = any(
            w.operation == BACKWARD or (p.rounds and not p.marks("finish")) for p, w in self.waits.items()
        )
        self._highest_total = max((round_of(p.rounds[-1]).total or 0 for p in self.waits if p.rounds), default=0)
        self._of_twins: dict[object, ProcessState] = {}
        self.of = {worker: (self._of_twin if worker.model else self._state)(worker) for worker in run.workers}
        self._excuse_victims()
        self.all = [*self.of.values(), *waits.anonymous, *self._anonymous_failures(bool(waits.anonymous))]

    def that(self, *kinds: State) -> list[ProcessState]:
        return [state for state in self.all if state.state in kinds]

    def ranks_that(self, *kinds: State) -> list[Process]:
        return [worker for worker, state in self.of.items() if state.state in kinds]

    def own_errors(self, process: Process) -> list[Error]:
        """Up to the point where it gave up waiting, or was told to stop."""
        troubles, is_behind = self._own.get(process.model or process, ()), process in self._behind
        gave_up = next((t for t in troubles if isinstance(t, Wait) and t.gave_up and process.kind == "worker"), None)
        errors = (trouble for trouble in troubles if isinstance(trouble, Error) and not trouble.is_external)
        return [error for error in errors if not self.teardown.includes(error, process, gave_up, is_behind)]

    def _state(self, worker: Process) -> ProcessState:
        lag, exit = self._behind.get(worker), worker.exit if worker.died else None
        wait = None if lag else self.waits.get(worker)
        gave_up = bool(wait and wait.ended)
        if error := _deciding(self.own_errors(worker), gave_up, bool(exit and exit.is_wordless and not gave_up)):
            return ProcessState(worker, "failed", error, is_shown=error.handling not in ("caught", "mentioned"))
        if exit and not gave_up and not self.teardown.provoked(exit):
            return ProcessState(worker, "died", exit)
        if wait:
            return ProcessState(worker, "waiting", wait)
        # A rank that aborted along with its peers most likely timed out too, in a log that is missing.
        return (
            self._departure(worker) or lag or ProcessState(worker, "stopped" if exit and exit.is_wordless else "unseen")
        )

    def _of_twin(self, twin: Process) -> ProcessState:
        """What others say of it is all that can set it apart."""
        key = twin.model, twin.exit, twin.signalled, self._behind.get(twin)
        state = self._of_twins.get(key) or self._of_twins.setdefault(key, self._state(twin))
        return ProcessState(twin, state.state, state.fact, state.is_shown)

    def _departure(self, worker: Process) -> ProcessState | None:
        """Where only rank 0 prints, its "finished" speaks for all, and it may well be busy saving the model."""
        said, leaving, exit = worker.marks("finish")[-1:], worker.marks("leaving")[:1], worker.exit
        if exit and exit.is_clean:
            return ProcessState(worker, "left", [*said, exit][0], is_shown=bool(said) or not exit.is_inferred)
        if not (said or exit or worker.signalled) and self._peers_go_on and self._ran_out_alone(worker):
            return ProcessState(worker, "left", Mark(line=worker.rounds[-1], kind="finish"), is_shown=False)
        has_left = (leaving and (said or not exit)) or (said and self._peers_go_on)
        return ProcessState(worker, "left", [*said, *leaving][0]) if has_left and not worker.died else None

    def _ran_out_alone(self, worker: Process) -> bool:
        """Its counter reached its total, and a waiting rank's total is higher."""
        last = worker.rounds[-1].round if worker.rounds else None
        return last is not None and last.is_last and last.count < self._highest_total

    def _excuse_victims(self) -> None:
        """An error inside a collective, in whatever words, is a wait if some rank is missing from that collective.

        All ranks may also be about to raise it, so silence counts only where the call had worked, and took its time.
        """
        run, states = self._run, self.of.values()
        inside = {
            s: e
            for s in states
            if isinstance(e := s.fact, Error) and e.is_echo and e.precision < 2 and collective_in(e.frames)
        }
        missing = [state for state in states if state.state in ("behind", "left", "unseen")]
        is_proven = any(state.state != "unseen" for state in missing)
        are_alive = all(state.process.signalled or state.state == "behind" for state in missing)
        are_few = len(inside) > len(missing) and bool(run.work.rounds)
        for state, error in inside.items() if missing else ():
            delay = run.halt.was_missed_by(error.line.latest or error.line.earliest)
            if (
                is_proven
                or run.halt.was_missed_by(error.line.earliest)
                or (are_few and not (are_alive and delay is False))
            ):
                wait = as_wait(error, "timeout" if delay or are_alive else "lost-peer")
                state.state, state.fact, self.waits[state.process] = "waiting", wait, wait

    def _anonymous_failures(self, is_anyone_waiting: bool) -> Iterator[ProcessState]:
        run, ranks = self._run, self.of.values()
        is_explained = is_anyone_waiting or any(
            s.state == "failed" or (s.state == "waiting" and s.wait.ended) for s in ranks
        )
        for exit in run.ending.bad_exits:
            is_anonymous = run.process_of(exit).kind != "worker" and not exit.is_stop
            if is_anonymous and not self.teardown.provoked(exit) and not (is_explained and exit.is_wordless):
                yield ProcessState(run.process_of(exit), "died", exit)
        # Where every rank is accounted for, a traceback with no prefix was some other program's.
        accounted = (
            s.state in ("waiting", "behind", "failed") or (s.process.signalled and self.teardown.timeouts)
            for s in ranks
        )
        is_none_left = run.world.size is not None and all(accounted)
        for process in run.others:
            for error in self.own_errors(process):
                if _deciding([error], False, False) and not (is_none_left and error.chain):
                    yield ProcessState(process, "failed", error, is_shown=bool(error.tag))


def _deciding(errors: Sequence[Error], gave_up: bool, needs_a_reason: bool) -> Error | None:
    """The error that ended a process, in the most precise words that the process has for it."""
    errors = [error for error in errors if error.threatens not in ("results", "connecting")]
    raised = [error for error in errors if error.handling == "uncaught"][:1]
    raised = raised or [error for error in errors if error.handling == "top-level" and not gave_up][-1:]
    logged = [error for error in errors if error.handling == "logged" and error.precision > 0]
    last = sorted(errors, key=lambda error: (error.precision > 0, error.handling != "mentioned"))[-1:] * needs_a_reason
    return max([*raised, *logged] or last, key=lambda error: error.precision, default=None)
