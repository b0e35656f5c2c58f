from collections.abc import Sequence

from app.analysis import Analysis
from app.analysis.model import Cause, ProcessState
from app.analysis.operations import chain_to
from app.analysis.waits import stack_line
from app.catalogue.advice import catch_the_stacks, kernel_log, learn, workaround
from app.catalogue.clues import Case, Clues
from app.catalogue.desync import backends
from app.catalogue.desync.busy import WAITS, WHEREABOUTS, WORK, longer_timeout
from app.catalogue.desync.paths import LONE_WAITER
from app.catalogue.entry import Cite, Wording, cite, cite_any, entry
from app.catalogue.phrases import Who, for_how_long, hosts_of, on_hosts, one_or_many, sentences, who
from app.catalogue.signs import provided
from app.catalogue.stalls import cite_waits, group_name, nearest_operation, stacks_side_by_side, wait_chain
from app.job.clock import before
from app.job.process import Process
from app.report import Advice
from app.wording import listed, sentence
from parsers.facts import Position, Stack, Wait
from parsers.frames import user_frame
from parsers.lines import Line


def _stopped_on_the_gpu(clues: Clues) -> bool:
    states = clues.case.analysis.states.of
    return any(_is_on_the_gpu(states[process]) for process in clues.trail.processes[:1])


_IDLE_PERCENT = 10
_NAMED_BY = {
    "desync-report": "is named by the desync report as never having joined",
    "monitored-barrier": "is named by the monitored barrier",
    "unpublished-id": "never published the communicator's id, although the store was up",
}
SIGNS = [
    *backends.SIGNS,
    *LONE_WAITER,
    *provided(lambda clues: not _stopped_on_the_gpu(clues), [*WAITS, *WORK, *WHEREABOUTS]),
]


@entry("rank-absent", "A rank never reached a collective", "desync", "fix-code", signs=SIGNS)
def rank_absent(cause: Cause, analysis: Analysis) -> Wording:
    """A rank that was still alive never reached a collective that the others waited in.

    The ranks that time out are its victims. The waits are followed across groups to the rank that waits for nobody. It
    is proven by that rank's own counters, dump or stack, or by its peers naming it. Its silence alone counts only when
    every other rank's report is there, and its own would have been.
    """
    absent, operations = cause.node.processes, analysis.graph.operations
    lags = [state for process in absent if (state := analysis.states.of[process]).fact]
    nearest, chain = nearest_operation(analysis, absent), chain_to(operations, absent)
    stuck = next((state.wait for state in lags if _is_on_the_gpu(state)), None)
    counted_by = next((s.fact for s in lags if isinstance(s.fact, Position) and s.fact.peers_queued), None)
    what = stuck.what if stuck else nearest.first.what if nearest else "a collective"
    what = f"{counted_by.details['operation']} #{counted_by.queued + 1}" if counted_by and not nearest else what
    named_in = next((s.wait.operation for s in lags if isinstance(s.fact, Wait) and s.wait.operation), None)
    what = named_in if named_in and not (nearest or stuck) else what
    in_subgroup = (
        nearest and not stuck and nearest.first.group and not analysis.run.groups.is_world(nearest.first.group)
    )
    where = f" in {group_name(analysis, nearest.first)}" if nearest and in_subgroup else ""
    evidence = [_cite_lag(state) for state in lags[:3]] + ([cite_waits(nearest.waiters)] if nearest else [])
    evidence += [cite_waits(other.waiters, f"in turn waited in {other.first.what}") for other in chain[-2:-1]]
    evidence += _signs_of_life(analysis, absent[0], {cited.line for cited in evidence})
    loads = (mark for mark in analysis.run.facts.tagged("gpu-load") if mark.details.get("who") == str(absent[0].rank))
    evidence += [
        cite(mark, f"Its GPU was {'idle' if int(mark.details['load']) < _IDLE_PERCENT else 'busy'}") for mark in loads
    ][:1]
    return Wording(
        summary=f"{Who(absent)} stopped running {what} on the GPU"
        if stuck
        else f"{Who(absent)} never reached {what}{where}",
        detail=sentences(_victims(analysis, absent, len(chain) > 1), _state(absent[0], lags)),
        evidence=evidence,
        advice=_advice(analysis, absent, stuck is not None),
        in_any_case=longer_timeout(Case(cause, analysis)),
        comparison=stacks_side_by_side(analysis, absent),
        wait_chain=wait_chain(analysis, chain),
        action="retry" if stuck else None,
    )


def _is_on_the_gpu(state: ProcessState) -> bool:
    return isinstance(state.fact, Wait) and not state.fact.missing


def _lag(state: ProcessState) -> str:
    fact = state.fact
    if isinstance(fact, Stack):
        return f"was in `{user_frame(fact.frames) or fact.frames[0]}`, not in a collective"
    if isinstance(fact, Position):
        if fact.is_whole:
            return "had nothing in flight, by its Flight Recorder dump"
        if fact.peers_queued:
            return (
                f"had launched {fact.queued:,} {fact.details['operation']} calls, and its peers {fact.peers_queued:,}"
            )
        if fact.completed is None:
            return f"made {fact.queued:,} collective calls, fewer than its peers"
        return "had queued nothing" + (f" after #{fact.queued}" if fact.queued > 0 else " at all")
    if _is_on_the_gpu(state):
        return f"queued {state.wait.what}, and its GPU never got as far as its peers' did"
    return _NAMED_BY.get(state.wait.tag, "is named by its peers as the one that they waited for")


def _cite_lag(state: ProcessState) -> Cite:
    assert state.fact is not None
    return cite(
        stack_line(state.fact) if isinstance(state.fact, Stack) else state.fact,
        f"{sentence(state.process.name)} {_lag(state)}",
    )


def _victims(analysis: Analysis, absent: Sequence[Process], indirectly: bool) -> str:
    if not (waiters := analysis.waiters):
        return ""
    are_all = len(waiters) > 2 and len(waiters) + len(absent) == analysis.run.world.size
    others = f"the other {len(waiters):,} ranks" if are_all else who([waiter.process for waiter in waiters])
    timed_out = [waiter.wait for waiter in waiters if waiter.wait.ended == "timeout"]
    outcome = {0: "", len(waiters): " and timed out"}.get(len(timed_out), f", and {len(timed_out):,} timed out")
    waited = f"waited{for_how_long(timed_out)} for {one_or_many(absent, 'it', 'them')}"
    return f"{sentence(others)} {waited}{outcome}{', some of them by waiting for each other' * indirectly}."


def _state(first: Process, lags: Sequence[ProcessState]) -> str:
    if lags:
        return "" if isinstance(lags[0].fact, Stack) else f"{sentence(lags[0].process.name)} {_lag(lags[0])}."
    alive = ", and was still alive when its launcher stopped it" if first.signalled else ""
    return f"That is inferred from silence: {first.name} reported no wait of its own{alive}."


def _signs_of_life(analysis: Analysis, process: Process, cited: set[Line]) -> list[Cite]:
    last, halt = analysis.run.coverage.last_line(process), analysis.run.work.halt
    last = last if last and not (halt and before(last, halt)) else next(reversed(process.rounds), None)
    signs = [cite(last, f"The last thing that {process.name} said of its work")] if last and last not in cited else []
    locks = [mark for mark in process.marks("remark") if mark.tag == "interpreter-locked"]
    signs += cite_any(locks, "A thread held its interpreter lock")
    return signs + (cite_any(process.signalled, f"{sentence(process.name)} was still alive at the end"))


def _advice(analysis: Analysis, absent: Sequence[Process], stuck_gpu: bool) -> list[Advice]:
    if stuck_gpu:
        return [
            workaround(
                f"If the same GPU{on_hosts(absent)} stops again, leave that node out; "
                "if the same step does, suspect a kernel that never returns."
            ),
            kernel_log(hosts_of(absent), "xid|nvrm"),
        ]
    stack = analysis.states.stacks.get(absent[0])
    frame = user_frame(stack.frames) if stack else None
    if frame:
        twice = learn(
            f"The next time, take the stack of {absent[0].name} twice, a minute apart. "
            f"If it has moved, the work at `{frame}` is slow and belongs outside the step; if not, that line blocks.",
            "py-spy dump --native --locals --pid PID",
        )
        return [twice]
    outcomes = (
        f"If {absent[0].name} stands in your code or its loader, that is the line to mend; "
        "if in a CUDA call or a read, suspect its GPU or storage."
    )
    host = f"if on the same host, suspect {listed(hosts_of(absent)) or 'that host'}"
    again = learn(f"If it stalls at the same step again, suspect that data or code; {host}.")
    return [catch_the_stacks(outcomes), again]
