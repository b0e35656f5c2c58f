"""One causal graph of a run. Processes that share a state and a signature are one node, so its size is the story's."""

from collections.abc import Iterable, Iterator, Sequence

from app.analysis.holders import Holders
from app.analysis.model import OWN_WEIGHT, Edge, Node, Operation, ProcessState, Proof, Relation
from app.analysis.operations import is_full, operations_of
from app.analysis.states import States
from app.analysis.strikes import outside_nodes
from app.job.clock import before
from app.job.index import group_by
from app.job.run import Run
from parsers.facts import SIGABRT, SIGKILL, Error, Exit, Fact, Stop, Wait
from parsers.frames import user_frame

_MOST_FAILURES = 32
_DEATHS = {None: "exited", SIGKILL: "rank-killed", 7: "shm-exhausted"} | dict.fromkeys(
    (4, SIGABRT, 8, 11), "rank-crashed"
)
_SYMPTOMS = {"timeout": "watchdog-timeout", "lost-peer": "peer-lost"}


class Graph:
    def __init__(self, run: Run, states: States) -> None:
        self._run, self._states = run, states
        self.edges: list[Edge] = []
        self.operations = operations_of(run, states.all)
        failures = _failure_nodes(run, states.all)
        for node in failures:  # A bare exit is a failure with a name only to the ranks that it left waiting.
            is_missed = self.operations or node.facts[0].by == "system"
            node.tag = "peer-lost" if node.tag == "exited" and is_missed and node.proof < Proof.LEAD else node.tag
        errors = [trouble for trouble in states.troubles if isinstance(trouble, Error)]
        outside = dict(outside_nodes(run, [error for error in errors if error.is_external], failures))
        self.dismissed = {node: reason for node, reason in outside.items() if reason}
        strikes = [node for node in outside if node not in self.dismissed]
        self.holders = Holders(run, states, self.operations, failures)
        hang, symptoms = self._hang(), list(self._symptoms())
        stop, leads = self._stop(), self._leads(errors, failures)
        self.nodes = list(dict.fromkeys([*strikes, *failures, *self.holders.nodes, *hang, *symptoms, *leads, *stop]))

        own = [node for node in self.holders.nodes if node not in failures]
        self._link(strikes, "strikes", [*failures, *own, *hang, *symptoms, *stop])
        self._link(self.holders.nodes, "holds up", hang)
        self._link(hang or failures, "blocks", symptoms)
        self._link_failures(failures, [node for node in own if node.proof <= Proof.INFERRED], hang)
        self._link_stop(stop, failures, [*own, *hang, *symptoms])
        for lead in leads:  # A caught error names a rank that went silent after it.
            silent = [
                n
                for n in own
                if n.kind == "silent"
                and set(n.processes) == set(lead.processes)
                and not any(p.signalled for p in n.processes)
            ]
            self._link([lead], "precedes", silent)
            lead.proof = Proof.INFERRED if silent else lead.proof
        self._link_leads(leads, [*(node for node in (*own, *hang, *symptoms) if node.proof == Proof.UNSEEN), *stop])

    def _link(self, causes: Iterable[Node], relation: Relation, effects: Sequence[Node]) -> None:
        self.edges += (Edge(c, relation, e, c.proof == Proof.SHOWN) for c in causes for e in effects if c is not e)

    def _hang(self) -> list[Node]:
        """All unfinished operations are one node. It is a cause in itself only if one of them lacks nobody."""
        full = next((operation for operation in self.operations if is_full(self._run, operation)), None)
        operations = [full] if full else self.operations
        waiters = [waiter for operation in operations for waiter in operation.waiters]
        if not (full or self.holders.nodes):
            return []
        proof, tag = (Proof.INFERRED, "transport-stall") if full else (Proof.LEAD, "")
        return [
            Node("operation", tag, [w.wait for w in waiters], [w.process for w in waiters], proof, operations)
        ] * bool(waiters)

    def _symptoms(self) -> Iterator[Node]:
        """A wait that is only talked of, by a background thread or a bystander, counts where there is no other."""
        waiters = [state for state in self._states.all if state.state == "waiting" and state.wait.tag != "exit-hang"]
        failed = (state.process for state in self._states.of.values() if state.state == "failed")
        waiters += (
            ProcessState(process, "waiting", wait) for process in failed if (wait := self._states.waits.get(process))
        )
        rumours = [t for t in self._states.troubles if isinstance(t, Wait) and t.handling == "mentioned"]
        others = [ProcessState(self._run.process_of(wait), "waiting", wait) for wait in rumours]
        for ended, tag in _SYMPTOMS.items():
            found = [
                w for w in waiters if w.wait.ended == ended and (w.wait.threatens != "joining" or ended != "timeout")
            ]
            rumoured = (
                []
                if waiters
                else [w for w in others if w.wait.ended == ended or (w.wait.ended, ended) == ("abort", "timeout")]
            )
            if found or rumoured:
                proof, found = Proof.UNSEEN if found else Proof.LEAD, found or rumoured
                yield Node("waiting", tag, [w.wait for w in found], [w.process for w in found], proof)

    def _stop(self) -> list[Node]:
        run = self._run
        stops: Sequence[Fact] = run.ending.stops
        signalled = [exit for exit in run.ending.bad_exits if exit.is_stop]
        unasked = not run.facts(Stop) and len(signalled) == len(run.ending.bad_exits)
        stops = stops or [exit for exit in signalled if unasked or exit.tag == "first-failure"]
        tags = {stop.tag for stop in stops}
        tag = next((tag for tag in ("ranklane", "time-limit") if tag in tags), "job-cancelled")
        stops = sorted(stops, key=lambda stop: (stop.tag != tag, not (isinstance(stop, Stop) and stop.has_reason)))
        nodes = [
            Node("stop", tag, stops, proof=Proof.SHOWN if run.ending.worked_to_the_end else Proof.INFERRED)
        ] * bool(stops)
        return nodes + [Node("stall", "", proof=Proof.LEAD)] * (run.ending.quiet is not None)

    def _leads(self, errors: Sequence[Error], failures: Sequence[Node]) -> list[Node]:
        """Errors that ended nothing that the logs show, and that nothing shows the job to have got over."""
        run, tags = self._run, {node.tag for node in failures}
        taken = {fact for node in failures for fact in node.facts}
        left = [
            e
            for e in errors
            if e not in taken and not e.is_external and (e.tag not in tags or not e.tag) and e.precision
        ]
        left = [error for error in left if run.halt.is_after(error.line) or error.threatens]
        states = [ProcessState(run.process_of(error), "failed", error) for error in left]
        return [
            Node("lead", _tag(alike[0]), [s.fact for s in alike if s.fact], [s.process for s in alike], Proof.LEAD)
            for alike in group_by(states, _signature)[:_MOST_FAILURES]
        ]

    def _link_failures(self, failures: Sequence[Node], holders: Sequence[Node], hang: Sequence[Node]) -> None:
        for effect in failures:
            line = effect.line
            assert line is not None
            is_late = self._run.halt.is_long_after(line) and effect.kind == "failed"
            causes = [
                cause
                for cause in failures
                if cause.line
                and (
                    cause.weight > effect.weight
                    or (is_late and cause.weight == OWN_WEIGHT and before(cause.line, line))
                )
            ]
            self._link(causes, "precedes", [effect])
            if effect.weight < OWN_WEIGHT and effect not in self.holders.nodes:
                self._link(
                    [*holders, *(hang if self._states.follows_a_timeout(line) or effect.weight == 0 else ())],
                    "precedes",
                    [effect],
                )

    def _link_stop(self, nodes: Sequence[Node], failures: Sequence[Node], hang: Sequence[Node]) -> None:
        """Schedulers cancel the other nodes when one fails, and people cancel a job that has failed or hangs."""
        stop = next((node for node in nodes if node.kind == "stop"), None)
        stalls = [node for node in nodes if node is not stop]
        self._link([node for node in (*failures, *hang) if node.proof < Proof.LEAD], "holds up", stalls)
        if stop is None:
            return
        signs = {sign.line.file: sign.line for sign in reversed(self._run.ending.stops or stop.facts)}
        first = (self._run.ending.stops or stop.facts)[0].line
        has_reason = any(isinstance(sign, Stop) and sign.has_reason for sign in stop.facts)

        def came_first(fact: Fact) -> bool:
            if before(first, fact.line) or before(signs.get(fact.line.file, first), fact.line):
                return (
                    isinstance(fact, Wait)
                    and fact.ended == "timeout"
                    and not (
                        first.time and fact.line.time and fact.waited and fact.line.time - fact.waited > first.time
                    )
                )
            is_echo = (
                isinstance(fact, Exit)
                or (isinstance(fact, Error) and fact.is_echo)
                or (isinstance(fact, Wait) and fact.ended == "lost-peer")
            )
            return before(fact.line, first) or not (is_echo and (has_reason or not isinstance(fact, Exit)))

        waits = [waiter.wait for operation in self.operations for waiter in operation.waiters]
        was_hung = any(came_first(wait) for wait in waits if wait.ended) or (
            any(node.proof < Proof.UNSEEN for node in hang) and not any(wait.ended for wait in waits)
        )
        earlier = [node for node in failures if any(map(came_first, node.facts))] + stalls
        earlier += [node for node in hang if (was_hung or node.tag == "exit-hang") and node.proof < Proof.LEAD]
        self._link(earlier, "ends", [stop])
        self._link([stop], "ends", [node for node in (*failures, *hang) if node not in earlier and not earlier])

    def _link_leads(self, leads: Sequence[Node], unexplained: Sequence[Node]) -> None:
        """A warning about starting up accounts for a job that got no further, and a NaN for one that trained on."""
        for lead in leads:
            error = lead.facts[-1]
            assert isinstance(error, Error)
            if error.threatens == "connecting" and not _got_no_further(self._run, error, self.operations):
                self.dismissed[lead] = "went on"
                self.nodes.remove(lead)
            elif error.threatens and (error.threatens != "results" or not self.operations):
                self._link([lead], "holds up", unexplained)


def _got_no_further(run: Run, error: Error, operations: Sequence[Operation]) -> bool:
    if any(operation.first.sequence == 1 for operation in operations):
        return True
    stops = run.ending.stops[:1]
    later = (
        line
        for line in run.lines
        if line.kind == "script" and before(error.line, line) and not line.body.startswith(" ")
    )
    said = sum(line.weight for line in later if not any(before(stop.line, line) for stop in stops))
    return said <= 1 and not any(waiter.wait.ended for operation in operations for waiter in operation.waiters)


def _signature(state: ProcessState) -> object:
    """One fault may be worded differently on each rank, so an exception is known by its type and place."""
    fact = state.fact
    if isinstance(fact, Exit):
        return _DEATHS.get(fact.signal, "exited")
    assert isinstance(fact, Error)
    frame = user_frame(fact.frames)
    return fact.tag or (fact.type, frame and (frame.function, frame.line))


def _tag(state: ProcessState) -> str:
    signature = _signature(state)
    return signature if isinstance(signature, str) else "exception"


def _failure_nodes(run: Run, states: Sequence[ProcessState]) -> list[Node]:
    nodes = []
    for alike in group_by((state for state in states if state.state in ("failed", "died")), _signature):
        alike.sort(key=lambda state: (state.process.kind != "worker", state.fact.line.position if state.fact else 0))
        facts = [state.fact for state in alike if state.fact]
        node = Node(
            "failed" if any(state.state == "failed" for state in alike) else "died",
            _tag(alike[0]),
            facts,
            [state.process for state in alike],
        )
        is_precise = any(
            fact.precision > 1 if isinstance(fact, Error) else node.tag in ("rank-killed", "rank-crashed")
            for fact in facts
        )
        is_shown = (
            is_precise and node.weight == OWN_WEIGHT and any(s.is_shown and not s.process.is_guessed for s in alike)
        )
        is_named = alike[0].process.kind == "worker" or node.tag == "rank-crashed"
        says_nothing = node.weight <= 1 and not (is_named and node.tag in ("rank-crashed", "exited"))
        node.proof = Proof.SHOWN if is_shown else Proof.LEAD if says_nothing else Proof.INFERRED
        nodes.append(node)
    return sorted(nodes, key=lambda node: node.facts[0].line.position)[:_MOST_FAILURES]
