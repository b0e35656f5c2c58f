"""The nodes that follow from the states and facts alone. Processes that share a signature are one node."""

from collections.abc import Iterator, Sequence

from app.analysis.model import OWN_WEIGHT, Kind, Node, Operation, ProcessState, Proof
from app.analysis.states import States
from app.job.index import group_by
from app.job.run import Run
from parsers.facts import SIGABRT, SIGKILL, Error, Exit, Fact, Stop, Wait
from parsers.frames import user_frame

_MOST_KINDS = 32
_DEATHS = {SIGKILL: "rank-killed", 7: "shm-exhausted"} | dict.fromkeys((4, SIGABRT, 8, 11), "rank-crashed")


def node_of(
    kind: Kind, tag: str, states: Sequence[ProcessState], proof: Proof, operations: Sequence[Operation] = ()
) -> Node:
    facts = [state.fact for state in states if state.fact]
    return Node(kind, tag, facts, [state.process for state in states], proof, operations)


def _tag(fact: Fact | None) -> str:
    return _DEATHS.get(fact.signal or 0, "exited") if isinstance(fact, Exit) else (fact and fact.tag) or "exception"


def _alike(states: Sequence[ProcessState]) -> list[list[ProcessState]]:
    """One fault may be worded differently on each rank, so an exception is known by its type and place."""

    def signature(state: ProcessState) -> object:
        if isinstance(state.fact, Error) and not state.fact.tag:
            frame = user_frame(state.fact.frames)
            return state.fact.type, frame and (frame.function, frame.line)
        return _tag(state.fact)

    def order(state: ProcessState) -> tuple[bool, int]:
        return state.process.kind != "worker", state.fact.line.position if state.fact else 0

    return sorted(group_by(sorted(states, key=order), signature), key=lambda alike: order(alike[0])[1])[:_MOST_KINDS]


def failures(states: States) -> Iterator[Node]:
    is_missed = bool(states.that("waiting"))
    for alike in _alike(states.that("failed", "died")):
        has_words = any(state.state == "failed" for state in alike)
        node = node_of("failed" if has_words else "died", _tag(alike[0].fact), alike, Proof.INFERRED)
        is_precise = any(f.precision > 1 if isinstance(f, Error) else node.tag != "shm-exhausted" for f in node.facts)
        is_a_ranks = alike[0].process.kind == "worker"
        if is_precise and node.weight == OWN_WEIGHT and any(s.is_shown and not s.process.is_guessed for s in alike):
            node.proof = Proof.SHOWN
        elif node.tag == "exited" and is_a_ranks and (is_missed or node.facts[0].by == "system"):
            node.tag = "peer-lost"  # A bare exit has a name only for the ranks that it left waiting.
        elif node.weight <= 1 and node.tag != "rank-crashed" and not (node.tag == "exited" and is_a_ranks):
            node.proof = Proof.LEAD
        yield node


def leads(run: Run, states: States, failed: Sequence[Node]) -> Iterator[Node]:
    """Errors that are shown neither to have ended anything, nor to have been got over."""
    taken, tags = {fact for node in failed for fact in node.facts}, {node.tag for node in failed}
    left = [
        ProcessState(process, "failed", error)
        for process in dict.fromkeys(map(run.process_of, states.troubles))
        for error in states.own_errors(process)
        if error.precision and error not in taken and error.tag not in tags
    ]
    return (node_of("lead", _tag(alike[0].fact), alike, Proof.LEAD) for alike in _alike(left))


def symptoms(run: Run, states: States) -> Iterator[Node]:
    """A wait that is only talked of, by a background thread or a bystander, counts where there is no other."""
    waiters = states.that("waiting")
    waiters += (ProcessState(p, "waiting", wait) for p in states.ranks_that("failed") if (wait := states.waits.get(p)))
    rumours = (wait for wait in states.troubles if isinstance(wait, Wait) and wait.handling == "mentioned")
    reports = waiters or [ProcessState(run.process_of(wait), "waiting", wait) for wait in rumours]
    proof = Proof.UNSEEN if waiters else Proof.LEAD
    timeouts = [report for report in reports if report.wait.ended in ("timeout", "abort" * (not waiters))]
    if timeouts := [
        report for report in timeouts if report.wait.threatens != "joining" and report.wait.tag != "exit-hang"
    ]:
        yield node_of("waiting", "watchdog-timeout", timeouts, proof)
    if losses := [report for report in reports if report.wait.ended == "lost-peer"]:
        yield node_of("waiting", "peer-lost", losses, proof)


def stall(run: Run) -> Node | None:
    """A detector that gave it a name shows the trouble, though not its origin."""
    named = [alarm for alarm in run.ending.alarms if alarm.tag]
    if named:
        return Node("stall", named[-1].tag, named, proof=Proof.UNSEEN)
    return None if run.ending.quiet is None else Node("stall", "", proof=Proof.LEAD)


def stop(run: Run) -> Node | None:
    """Workers that got a signal which no launcher sent were stopped from outside too."""
    signalled = [exit for exit in run.ending.bad_exits if exit.is_stop]
    is_unasked = not run.facts(Stop) and len(signalled) == len(run.ending.bad_exits)
    stops: Sequence[Fact] = run.ending.stops or [
        exit for exit in signalled if is_unasked or exit.tag == "first-failure"
    ]
    tag = next((tag for tag in ("ranklane", "time-limit") if any(stop.tag == tag for stop in stops)), "job-cancelled")
    stops = sorted(stops, key=lambda stop: (stop.tag != tag, not (isinstance(stop, Stop) and stop.has_reason)))
    return (
        Node("stop", tag, stops, proof=Proof.SHOWN if run.ending.worked_to_the_end else Proof.INFERRED)
        if stops
        else None
    )
