"""What holds up the unfinished operations. Once one answer is shown, ranks with a weaker one are bystanders."""

from collections.abc import Iterator, Sequence
from math import inf

from app.analysis.cycles import cycle_in
from app.analysis.model import OWN_WEIGHT, Kind, Node, Operation, ProcessState, Proof
from app.analysis.nodes import node_of
from app.analysis.operations import may_lack_anyone
from app.analysis.silence import common_host, fell_silent, silent_among
from app.analysis.states import States
from app.job.clock import before
from app.job.process import Process
from app.job.run import Run
from parsers.facts import STORE, Fact, Position, Wait

_SECONDS_TO_EXIT = 120


def _shows_a_wait(fact: Fact | None) -> bool:
    """A watcher that counts or names the ranks speaks for those that wait, though they print nothing."""
    return bool(fact.peers_queued if isinstance(fact, Position) else isinstance(fact, Wait) and fact.missing)


class Holders:
    def __init__(self, run: Run, states: States, operations: Sequence[Operation], failures: Sequence[Node]) -> None:
        self._run, self._states, self._operations = run, states, operations
        self._waiters = [waiter for operation in operations for waiter in operation.waiters]
        self._timed_out = any(waiter.wait.ended == "timeout" for waiter in self._waiters)
        self.idle = self._idle()  # Awaited, and waiting for nobody.
        self.nodes: Sequence[Node] = next(filter(None, self._answers(failures)), [])

    def _idle(self) -> list[ProcessState]:
        free = [
            state
            for state in self._states.of.values()
            if state.state != "waiting" and (state.process.rank is not None or state.state == "behind")
        ]
        awaited = {process for operation in self._operations for process in operation.lacks}
        if any(map(may_lack_anyone, self._operations)):
            return free
        lacking = [state for state in free if state.process in awaited]
        others = (state for state in free if state.state == "behind" and state.process not in awaited)
        return lacking if any(state.state == "behind" for state in lacking) else [*lacking, *others]

    def _answers(self, failures: Sequence[Node]) -> Iterator[Sequence[Node]]:
        """From the strongest evidence to the weakest."""
        run = self._run
        yield [node for node in failures if node.weight == OWN_WEIGHT]
        exit_hang = self._exit_hang()
        if sum(bool(worker.marks("finish")) for worker in run.workers) == run.world.size:
            yield exit_hang
        cycle = cycle_in(run, self._operations, self.idle)
        yield [cycle] if cycle and cycle.divergence and cycle.divergence.basis == "rank-0-only" else []
        yield self._left()
        yield [cycle] if cycle and cycle.proof == Proof.SHOWN else []
        yield self._behind(is_ranked=True)
        # What follows a timeout may be that rank's end, and an exit that names no rank is any rank's.
        yield [
            n
            for n in failures
            if n.proof < Proof.LEAD and n.line and not self._states.teardown.follows_a_timeout(n.line)
        ]
        yield [cycle] if cycle else []
        yield self._silent()
        yield self._behind(is_ranked=False)
        yield exit_hang
        yield self._unseen()

    def _node(self, kind: Kind, tag: str, states: Sequence[ProcessState], proof: Proof) -> list[Node]:
        tag = "rendezvous-incomplete" if self._is_joining and kind != "left" else tag
        return [node_of(kind, tag, states, proof, self._operations)] if states else []

    @property
    def _is_joining(self) -> bool:
        waits = [waiter.wait for waiter in self._waiters if waiter.wait.ended != "lost-peer"]
        return bool(waits) and all(
            w.threatens == "joining" or (w.operation == STORE and not self._run.has_met) for w in waits
        )

    def _left(self) -> list[Node]:
        left = [state for state in self.idle if state.state == "left"]
        working = [
            waiter
            for waiter in self._waiters
            if not waiter.process.marks("finish") and (waiter.process.kind == "worker" or waiter.wait.chain)
        ]
        is_shown = all(state.is_shown for state in left) and len(left) < len(working)
        return (
            self._node("left", "rank-finished-early", left, Proof.SHOWN if is_shown else Proof.INFERRED)
            if working
            else []
        )

    def _behind(self, is_ranked: bool) -> list[Node]:
        """A process of unknown rank may be the very rank that is silent, which would say more."""
        lagging = [state for state in self.idle if state.state == "behind" and (state.is_shown or self._timed_out)]
        lagging = [s for s in lagging if self._waiters or _shows_a_wait(s.fact)]
        if is_ranked and all(state.process.rank is None for state in lagging):
            return []
        is_shown = len(lagging) == len(self.idle) and all(
            state.is_shown and state.process.rank is not None for state in lagging
        )
        are_counted = not self._waiters and all(isinstance(state.fact, Position) for state in lagging)
        is_shown &= len(self._waiters) > len(lagging) or are_counted
        return self._node("behind", "rank-absent", lagging, Proof.SHOWN if is_shown else Proof.INFERRED)

    def _silent(self) -> list[Node]:
        run, states = self._run, self._states
        losses = [(w.process, w.wait) for w in self._waiters if w.wait.ended == "lost-peer"]
        host = common_host(run, losses)
        if lost := fell_silent(run, host, states.of):
            return [Node("silent", "peer-lost", [], lost, Proof.INFERRED, self._operations, hosts=[host or ""])]
        if any(state.state == "behind" and state.process.rank is not None for state in self.idle):
            return []
        silent = silent_among(run, self._operations, [state.process for state in self.idle if state.state == "unseen"])
        is_lost = bool(losses) and not self._timed_out
        return self._node(
            "silent", "peer-lost" if is_lost else "rank-absent", [states.of[p] for p in silent], Proof.INFERRED
        )

    def _unseen(self) -> list[Node]:
        """Ranks that gave up joining show that others never came, whoever those are."""
        waits = [waiter.wait for waiter in self._waiters if waiter.wait.ended == "timeout"]
        return [Node("unseen", "rendezvous-incomplete", waits, [], Proof.INFERRED, self._operations)] * bool(
            waits and self._is_joining
        )

    def _exit_hang(self) -> list[Node]:
        run, finish = self._run, self._run.ending.finish
        stuck: list[Fact] = [waiter.wait for waiter in self._waiters if waiter.wait.ended == "timeout"]
        stuck += [*run.facts.marks("stall"), *self._states.stacks.values()]
        for stop in run.ending.stops if finish else ():
            is_late = (stop.line.time or 0) > ((finish and finish.time) or inf) + _SECONDS_TO_EXIT
            stuck += [stop] * (is_late or (stop.tag == "time-limit" and finish is not None and finish.time is None))
        stuck = [fact for fact in stuck if fact.tag == "exit-hang" or (finish and not before(fact.line, finish))]
        lingering = self._states.ranks_that("behind")
        return [Node("behind", "exit-hang", stuck, lingering, Proof.INFERRED)] * bool(stuck)

    @property
    def suspects(self) -> list[Process]:
        """A list of nearly everyone helps nobody."""
        run = self._run
        suspects = [s.process for s in self.idle if s.state == "behind"] or [
            s.process for s in self.idle if s.state == "unseen"
        ]
        odd = [process for process in suspects if process in run.coverage.unique_last_lines]
        return odd or (suspects if 2 * len(suspects) <= len(run.workers) + 1 else [])
