"""One causal graph of a run. An edge leads from a cause to its effect."""

from collections.abc import Iterable, Sequence

from app.analysis import nodes
from app.analysis.holders import Holders
from app.analysis.model import OWN_WEIGHT, Edge, Node, Proof, Relation
from app.analysis.operations import is_full, operations_of
from app.analysis.start_up import stall_at_start
from app.analysis.states import States
from app.analysis.strikes import outside_nodes
from app.job.clock import before
from app.job.run import Run
from parsers.facts import Error, Stop


class Graph:
    def __init__(self, run: Run, states: States) -> None:
        self._run, self._teardown = run, states.teardown
        self.edges: list[Edge] = []
        self.operations = operations_of(run, states.that("waiting"))
        self._waiters = [waiter for operation in self.operations for waiter in operation.waiters]
        failures = list(nodes.failures(states))
        outside = dict(
            outside_nodes(run, [e for e in states.troubles if isinstance(e, Error) and e.is_external], failures)
        )
        self.dismissed = {node: reason for node, reason in outside.items() if reason}
        self.holders = Holders(run, states, self.operations, failures)
        absences = [node for node in self.holders.nodes if node not in failures]
        stuck, symptoms, stop = self._stuck(), list(nodes.symptoms(run, states)), nodes.stop(run)
        at_start = [] if absences or stuck else list(filter(None, [stall_at_start(run, states, failures)]))
        hang = [*absences, *stuck, *at_start, *symptoms]
        endings = [node for node in (nodes.stall(run), stop) if node]

        self._link([node for node in outside if node not in self.dismissed], "strikes", [*failures, *hang, *endings])
        self._link(self.holders.nodes, "holds up", stuck)
        self._link(stuck or failures, "blocks", symptoms)
        self._link(at_start, "precedes", failures)
        self._link_failures(failures, absences, stuck)
        self._link_endings(endings, failures, hang)
        leads = list(nodes.leads(run, states, failures))
        for lead in leads:
            self._link_lead(lead, [*failures, *hang, *endings])
        self.nodes = [node for node in (*outside, *failures, *hang, *leads, *endings) if node not in self.dismissed]

    def _link(self, causes: Iterable[Node], relation: Relation, effects: Sequence[Node]) -> None:
        self.edges += (Edge(cause, relation, effect) for cause in causes for effect in effects)

    def _stuck(self) -> list[Node]:
        """All unfinished operations are one node. It is a cause in itself only if one of them lacks nobody."""
        if full := next((operation for operation in self.operations if is_full(self._run, operation)), None):
            return [nodes.node_of("operation", "transport-stall", full.waiters, Proof.INFERRED, [full])]
        return [nodes.node_of("operation", "", self._waiters, Proof.LEAD)] * bool(self._waiters and self.holders.nodes)

    def _link_failures(self, failures: Sequence[Node], absences: Sequence[Node], stuck: Sequence[Node]) -> None:
        for effect in failures:
            self._link([cause for cause in failures if self._precedes(cause, effect)], "precedes", [effect])
            if effect.weight < OWN_WEIGHT and effect not in self.holders.nodes:
                follows_a_wait = effect.weight == 0 or self._teardown.follows_a_timeout(effect.facts[0].line)
                self._link([*absences, *(stuck if follows_a_wait else ())], "precedes", [effect])

    def _precedes(self, cause: Node, effect: Node) -> bool:
        """An echo follows any weightier failure. Another's own error does if the job had already stopped for that."""
        if cause.weight != effect.weight:
            return cause.weight > effect.weight
        first, second = cause.facts[0].line, effect.facts[0].line
        is_late = self._run.halt.was_missed_by(second.earliest) or (cause.kind == "died" and effect.tag == "exception")
        return effect.kind == "failed" and bool(is_late) and before(first, second)

    def _link_endings(self, endings: Sequence[Node], failures: Sequence[Node], hang: Sequence[Node]) -> None:
        """Schedulers cancel the other nodes when one fails, and people cancel a job that has failed or hangs."""
        stalls = [node for node in endings if node.kind == "stall"]
        for stall in stalls:
            self._link([node for node in (*failures, *hang) if node.proof < stall.proof], "holds up", [stall])
            if stall.tag:
                self._link([stall], "blocks", [node for node in (*failures, *hang) if node.proof >= stall.proof])
        for stop in (node for node in endings if node.kind == "stop"):
            first = (self._run.ending.stops or stop.facts)[0].line
            has_reason = any(isinstance(sign, Stop) and sign.has_reason for sign in stop.facts)
            given_up = [waiter.wait for waiter in self._waiters if waiter.wait.ended]
            was_hung = any(self._teardown.precedes_the_stop(wait, first, has_reason) for wait in given_up)
            earlier = [
                n for n in failures if any(self._teardown.precedes_the_stop(f, first, has_reason) for f in n.facts)
            ]
            earlier += (node for node in hang if node.proof < Proof.LEAD and (was_hung or not given_up))
            # Nobody sets a time limit that start-up alone would use up.
            earlier += (node for node in hang if node.tag and node.kind == "operation" and stop.tag == "time-limit")
            self._link([*earlier, *stalls], "ends", [stop])
            self._link([stop], "ends", [] if earlier or stalls else [*failures, *hang])

    def _link_lead(self, lead: Node, others: Sequence[Node]) -> None:
        """It accounts only for what nothing else does."""
        error, own = lead.facts[-1], set(lead.processes)
        assert isinstance(error, Error)
        # A barrier on the wrong GPU may return, and the next collective hang, so no mere line clears it.
        is_uncleared = error.tag == "barrier-device-unknown" and self._may_await_its_first_work(others)
        if error.threatens == "connecting" and not (is_uncleared or self._got_no_further(error)):
            self.dismissed[lead] = "went on"
        elif error.threatens:  # A warning at start-up for a job that got no further, a NaN for one that trained on.
            was_busy = error.threatens == "connecting" and not (self._run.ending.quiet or self._got_no_further(error))
            unexplained = [n for n in others if n.proof == Proof.UNSEEN or (n.kind == "stop" and not was_busy)]
            self._link([lead], "holds up", [] if error.threatens == "results" and self._waiters else unexplained)
        elif not self._run.halt.is_after(error.line) and not (
            error.chain and any(node.kind == "died" for node in others)
        ):
            self.dismissed[lead] = "caught"
        # A caught error names a rank that went silent after it, or an exit that has no words.
        is_placed = error.handling != "mentioned" or error.line.time is not None
        named = [
            n
            for n in others
            if n.kind == "silent" and set(n.processes) == own and is_placed and not any(p.signalled for p in own)
        ]
        named += (n for n in others if n.kind == "died" and n.weight == 0 and all(p.rank is None for p in own))
        if named and lead not in self.dismissed and error.threatens in (None, "joining"):
            lead.proof = Proof.INFERRED
            self._link([lead], "precedes", named)

    def _may_await_its_first_work(self, others: Sequence[Node]) -> bool:
        is_explained = any(node.tag and node.proof < Proof.UNSEEN and node.kind != "stop" for node in others)
        ended = (waiter.wait for waiter in self._waiters if waiter.wait.ended)
        return not is_explained and all(wait.sequence in (1, 2) for wait in ended)

    def _got_no_further(self, error: Error) -> bool:
        said = (line for line in self._run.lines if line.kind == "script" and not line.is_indented)
        later = (line for line in said if before(error.line, line) and not self._teardown.follows_the_stop(line))
        lines = sum(
            line.weight for line in later if line.file != error.line.file or line.position > error.line.position
        )
        is_first_call = any(operation.first.sequence == 1 for operation in self.operations)
        return is_first_call or (lines <= 1 and not any(waiter.wait.ended for waiter in self._waiters))
