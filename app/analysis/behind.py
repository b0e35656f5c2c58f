"""Proof that a living process has not made the call that its peers wait in."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence

from app.analysis.model import ProcessState
from app.analysis.waits import is_stale
from app.job.clock import before
from app.job.groups import extended
from app.job.index import group_by
from app.job.process import Process
from app.job.run import Run
from parsers.facts import WORLD, Position, Stack, Wait


def behind(
    run: Run, waits: Mapping[Process, Wait], stacks: Mapping[Process, Stack], naming: Sequence[Wait]
) -> dict[Process, ProcessState]:
    """What a process shows of itself, that it waits, outweighs what its stack or its peers say."""
    found = {state.process: state for state in _stuck_on_the_gpu(run, waits)}
    claims = [
        *_short_of_the_count(run, waits),
        *(ProcessState(process, "behind", stack) for process, stack in stacks.items() if process not in waits),
        *(state for state in _named(run, waits, naming) if state.process not in waits),
    ]
    for state in sorted(
        claims, key=lambda state: (not state.is_shown, not (isinstance(state.fact, Position) and state.fact.is_whole))
    ):
        found.setdefault(state.process, state)
    return found


def _short_of_the_count(run: Run, waits: Mapping[Process, Wait]) -> Iterator[ProcessState]:
    def key(group: str | None) -> str | None:
        return WORLD if run.groups.is_world(group) else group

    awaited: dict[str | None, int] = {}
    for wait in waits.values():
        awaited[key(wait.group)] = max(awaited.get(key(wait.group), 0), 0 if wait.is_p2p else wait.sequence or 0)
    timeouts = {key(wait.group): wait for wait in waits.values() if wait.ended == "timeout"}
    has_stalled = run.ending.quiet is not None or any(wait.ended == "timeout" for wait in waits.values())
    for position in run.facts(Position):
        process, needed = run.process_of(position), position.peers_queued or awaited.get(key(position.group), 0)
        is_short = position.queued < needed or (position.is_whole and bool(waits))
        if position.counts_transfers and position.queued == position.completed:
            # With nothing in flight, it cannot be past a call that all must join. So its number is a transfer's.
            call = timeouts.get(key(position.group))
            is_short |= call is not None and (call.is_p2p or (position.queued > needed > 0 and not call.is_one_sided))
        own = waits.get(process)
        is_late = own and len(awaited) == 1 and key(own.group) == WORLD and _came_late(own, position, needed)
        # Its stack only looks like waiting.
        is_at_work = own and own.tag == "stack" and not own.operation and not position.is_whole and has_stalled
        if is_short and process.kind == "worker" and (own is None or is_late or is_at_work):
            yield ProcessState(process, "behind", position, is_shown=position.is_steady or has_stalled)


def _came_late(own: Wait, position: Position, needed: int) -> bool:
    """It made the call only after its peers had given up on it."""
    was_short = position.line.number is not None and position.completed is not None and before(position.line, own.line)
    return was_short and own.ended not in (None, "abort") and own.sequence in (needed, None)


def _stuck_on_the_gpu(run: Run, waits: Mapping[Process, Wait]) -> Iterator[ProcessState]:
    """It queued a collective that its peers finished, or began, and its own GPU never did."""
    whole = [p for p in run.facts(Position) if p.is_whole]
    completed = {alike[0].group: max(p.completed or 0 for p in alike) for alike in group_by(whole, lambda p: p.group)}
    pending = [wait for wait in run.facts(Wait) if wait.ended is None and wait.sequence and wait.group in completed]
    started = {(wait.group, wait.sequence) for wait in pending if wait.started and not wait.is_p2p}
    for own in group_by(pending, run.process_of):
        process = run.process_of(own[0])
        for wait in (wait for wait in own if not wait.is_one_sided and process in waits):
            is_passed = (wait.sequence or 0) <= completed[wait.group]
            if (
                is_passed or (wait is own[0] and not wait.started and (wait.group, wait.sequence) in started)
            ) and not is_stale(process, waits[process]):
                yield ProcessState(process, "behind", wait)
                break


def _named(run: Run, waits: Mapping[Process, Wait], naming: Sequence[Wait]) -> Iterator[ProcessState]:
    """Peers name the absent rank by its number within their group. A report may have no prefix, and follow its wait."""
    ordered = sorted(waits.values(), key=lambda wait: wait.line.position)
    # Rank 0 runs the store, and writes no key until every client has come.
    store_waits = any(wait.threatens == "joining" and wait.group_size for wait in run.facts(Wait))

    def group_of(report: Wait) -> str | None:
        index = bisect_left(ordered, report.line.position, key=lambda wait: wait.line.position)
        wait = waits.get(run.process_of(report)) or (ordered[index - 1] if index and not report.ended else report)
        return wait.group

    for reports in group_by(naming, lambda report: (group_of(report), report.missing)):
        report, group = reports[0], group_of(reports[0])
        members = run.groups.members(group) or (range(max(report.missing) + 1) if run.groups.is_world(group) else ())
        pairs = {
            (r.group_rank, rank)
            for r in reports
            if r.group_rank is not None and (rank := run.process_of(r).rank) is not None
        }
        members = members or (
            range(max(report.missing) + 1) if pairs and all(a == b for a, b in pairs) else extended(pairs, 1) or ()
        )
        for rank in (members[index] for index in report.missing if index < len(members)):
            if rank in run.by_rank and not (rank == 0 and store_waits):
                yield ProcessState(run.by_rank[rank], "behind", report, is_shown=report.names_all or len(waits) > 1)
