from collections.abc import Sequence

from app.analysis import Analysis
from app.analysis.model import Cause, ProcessState
from app.analysis.operations import chain_to
from app.analysis.waits import stack_line
from app.catalogue.advice import catch_the_stacks, fix, kernel_log, learn, workaround
from app.catalogue.entry import Cite, Wording, cite, cite_any, entry
from app.catalogue.phrases import Who, code, for_how_long, hosts_of, on_hosts, one_or_many, ranks_of, sentences, who
from app.catalogue.stalls import cite_waits, group_name, nearest_operation, stacks_side_by_side, wait_chain
from app.job.process import Process
from app.job.run import Run
from app.report import Advice
from app.wording import listed, sentence, shortened
from parsers.facts import Position, Stack, Wait
from parsers.frames import call_site, user_frame
from parsers.lines import Line

_NAMED_BY = {
    "desync-report": "is named by the desync report as never having joined",
    "monitored-barrier": "is named by the monitored barrier",
    "unpublished-id": "never published the communicator's id, although the store was up",
}


@entry("rank-absent", "A rank never reached a collective", "desync", "fix-code")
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
    in_subgroup = (
        nearest and not stuck and nearest.first.group and not analysis.run.groups.is_world(nearest.first.group)
    )
    where = f" in {group_name(analysis, nearest.first)}" if nearest and in_subgroup else ""
    evidence = [_cite_lag(state) for state in lags[:3]] + ([cite_waits(nearest.waiters)] if nearest else [])
    evidence += [cite_waits(other.waiters, f"in turn waited in {other.first.what}") for other in chain[-2:-1]]
    evidence += _signs_of_life(analysis, absent[0], {cited.line for cited in evidence})
    return Wording(
        summary=f"{Who(absent)} stopped running {what} on the GPU"
        if stuck
        else f"{Who(absent)} never reached {what}{where}",
        detail=sentences(_victims(analysis, absent, len(chain) > 1), _state(analysis, absent[0], lags)),
        evidence=evidence,
        advice=_advice(analysis, absent, stuck is not None),
        comparison=stacks_side_by_side(analysis, absent),
        wait_chain=wait_chain(analysis, chain),
        signature=f"{nearest.first.signature} {nearest.first.description} {call_site(nearest.first.frames)}"
        if nearest
        else "",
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


def _state(analysis: Analysis, first: Process, lags: Sequence[ProcessState]) -> str:
    stack = analysis.states.stacks.get(first)
    if stack and (frame := user_frame(stack.frames)):
        return f"{sentence(first.name)} was in `{frame}`."
    line = analysis.run.coverage.last_line(first)
    said = f" It last printed {code(shortened(line.body))}." if line else ""
    if not line and (line := _unprefixed_last_line(analysis.run, first)):
        said = f" The last line with no rank, which is usually rank 0's, is {code(shortened(line.body))}."
    if lags:
        return f"{sentence(lags[0].process.name)} {_lag(lags[0])}.{said}"
    alive = ", and was still alive when its launcher stopped it" if first.signalled else ""
    return f"That is inferred from silence: {first.name} reported no wait of its own{alive}.{said}"


def _unprefixed_last_line(run: Run, process: Process) -> Line | None:
    shared = [other for other in run.others if other.kind == "shared" and other.rounds]
    return run.coverage.last_line(shared[0]) if process.rank == 0 and len(shared) == 1 else None


def _signs_of_life(analysis: Analysis, process: Process, cited: set[Line]) -> list[Cite]:
    last = analysis.run.coverage.last_line(process) or next(reversed(process.rounds), None)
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
    look = (
        f"Find out why {absent[0].name} did not get past `{frame}`."
        if frame
        else (
            f"Look for work that could hold up {who(absent)} alone: "
            "loading data, saving, evaluating, or a branch that skips the call."
        )
    )
    host = f"if on the same host, suspect the storage or memory of {listed(hosts_of(absent)) or 'that host'}"
    advice = [fix(look), learn(f"If it stalls at the same step again, suspect that data or code; {host}.")]
    if not analysis.run.work.rounds and ranks_of(absent) == [0]:
        advice.append(fix("If rank 0 prepares data while the others wait, do that before the job, or stream it."))
    advice += [] if frame else [catch_the_stacks()]
    longer = "dist.init_process_group(timeout=timedelta(hours=1))"
    return [
        *advice,
        workaround(
            "A longer timeout helps only if that work is slow and does finish. Each `new_group` needs its own.", longer
        ),
    ]
