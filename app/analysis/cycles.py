"""Finds ranks that wait for each other, because they are in different calls, and the odd ones among them."""

from collections.abc import Callable, Hashable, Sequence

from app.analysis.majority import minority
from app.analysis.model import Basis, Divergence, Node, Operation, ProcessState, Proof
from app.analysis.nodes import node_of
from app.analysis.operations import deadlocked
from app.job.groups import extended
from app.job.index import group_by
from app.job.run import Run
from parsers.facts import Position, Stack, Wait
from parsers.frames import blocking_call, call_site, collective_in, has_role


def cycle_in(run: Run, operations: Sequence[Operation], idle: Sequence[ProcessState]) -> Node | None:
    is_anyone_idle = bool(idle)
    waiters = [waiter for operation in operations for waiter in operation.waiters]
    caught = [waiter for waiter in waiters if waiter.wait.ended == "mismatch"]
    ranked = [waiter for waiter in waiters if waiter.process.kind == "worker"]
    numbered = sorted((o for o in operations if _is_comparable(run, o)), key=lambda o: o.first.sequence or 0)
    divergence = (
        _by_check(run, list(filter(_is_checked, caught)), ranked)
        or _by_guard(ranked)
        or _by_lone_save(run, ranked, idle)
        or next(filter(None, (_by_operation(run, operation) for operation in numbered)), None)
        or next(filter(None, (_by_number(operation, is_anyone_idle) for operation in numbered)), None)
        or _by_call_site(run, ranked, bool(caught))
        or (None if is_anyone_idle else _by_thread(run, ranked))
    )
    if not (divergence or caught):
        return _deadlock(run, operations, ranked, is_anyone_idle)
    members = [waiter for variant in divergence.variants for waiter in variant] if divergence else caught
    proof = (
        Proof.SHOWN if caught or (divergence and divergence.basis in ("operations", "rank-0-only")) else Proof.INFERRED
    )
    tag = "model-mismatch" if any(waiter.wait.tag == "model-mismatch" for waiter in caught) else "collective-mismatch"
    facts = [waiter.wait for waiter in caught or members]
    return Node("cycle", tag, facts, [waiter.process for waiter in members], proof, operations, divergence)


def _deadlock(
    run: Run, operations: Sequence[Operation], ranked: Sequence[ProcessState], is_anyone_idle: bool
) -> Node | None:
    calls = {waiter.wait.operation for waiter in ranked}
    all_one_way = calls in ({"recv"}, {"send"}) and len(ranked) == run.world.size != 1
    cycle = operations if all_one_way else [] if is_anyone_idle else deadlocked(operations)
    members = [waiter for operation in cycle for waiter in operation.waiters]
    return node_of("cycle", "collective-mismatch", members, Proof.INFERRED, cycle) if cycle else None


def _is_checked(waiter: ProcessState) -> bool:
    return bool(waiter.wait.operation and waiter.wait.group_rank is not None) or waiter.wait.others_agree


def _is_comparable(run: Run, operation: Operation) -> bool:
    """Reports that name no group may be from several."""
    first = operation.first
    return bool(first.sequence) and not first.is_p2p and (first.group is not None or run.groups.is_world(None))


def _split(
    basis: Basis, waiters: Sequence[ProcessState], key: Callable[[Wait], Hashable], size: int | None
) -> Divergence | None:
    variants = group_by(waiters, lambda waiter: key(waiter.wait))
    odd = [waiter.process for waiter in minority(variants, size)]
    return Divergence(basis, variants, odd, is_complete=len(waiters) == size) if len(variants) > 1 else None


def _size(operation: Operation) -> int:
    return len(operation.members or ()) or max(waiter.wait.group_size or 0 for waiter in operation.waiters)


def _by_operation(run: Run, operation: Operation) -> Divergence | None:
    """The same number in the same group, but another operation, size or type. Each source spells sizes its own way."""
    first = operation.first
    calls = {
        waiter.process: waiter
        for waiter in operation.waiters
        if waiter.wait.operation
        and (waiter.wait.tag, waiter.wait.sequence) == (first.tag, first.sequence)
        and waiter.process.kind == "worker"
    }
    for process in filter(None, map(run.by_rank.get, operation.members or ())) if run.facts(Position) else ():
        for position in process.all(Position):  # What the members that are further on had run under this number.
            call = position.calls.get(first.sequence or 0)
            if call and position.is_whole and (position.tag, position.group) == (first.tag, first.group):
                calls.setdefault(process, ProcessState(process, "waiting", call))
    return _split("operations", list(calls.values()), lambda wait: wait.signature, _size(operation))


def _by_number(operation: Operation, is_anyone_idle: bool) -> Divergence | None:
    """A broadcast's root runs ahead of the others, so a step or two apart is no divergence while anyone is absent."""
    if operation.first.is_one_sided and is_anyone_idle:
        return None
    timeouts = [
        w
        for w in operation.waiters
        if w.wait.ended == "timeout" and w.wait.operation and w.wait.line.number and w.process.kind == "worker"
    ]
    return _split("numbers", timeouts, lambda wait: (wait.sequence, wait.operation), _size(operation))


def _by_call_site(run: Run, waiters: Sequence[ProcessState], is_caught: bool) -> Divergence | None:
    """Where no call has a number, stacks show where each rank stands. That counts if all wait, or a check failed."""
    placed = [
        waiter
        for waiter in waiters
        if (waiter.wait.frames and waiter.wait.sequence is None and not waiter.wait.missing)
        or (waiter.wait.tag == "monitored-barrier" and waiter.wait.frames)
    ]
    endings = {waiter.wait.ended for waiter in waiters}
    if not (is_caught or (len(placed) == len(run.by_rank) and ("timeout" in endings or endings == {None}))):
        return None
    found = _split("call-sites", placed, lambda wait: call_site(wait.frames), len(run.by_rank))
    if found and not found.odd:
        # Without a majority, a rank that stands alone and alone said something after its last step is the odd one.
        strays = [
            variant[0].process
            for variant in found.variants
            if len(variant) == 1 and variant[0].process in run.coverage.strays
        ]
        found.odd = strays if len(strays) == 1 else []
    return found


def _by_guard(waiters: Sequence[ProcessState]) -> Divergence | None:
    """A collective in a function that only rank 0 runs is a mismatch whatever the others were doing."""
    guarded = [w for w in waiters if collective_in(w.wait.frames) and has_role(w.wait.frames, "rank-0-only")]
    others = [waiter for waiter in waiters if waiter not in guarded[:1]]
    variants = [*group_by(others, lambda waiter: call_site(waiter.wait.frames)), guarded]
    return Divergence("rank-0-only", variants, [guarded[0].process], is_complete=True) if len(guarded) == 1 else None


def _by_lone_save(run: Run, waiters: Sequence[ProcessState], idle: Sequence[ProcessState]) -> Divergence | None:
    """Where rank 0 waits in a save and all of several others are shown elsewhere, it is they that kept to the path."""
    elsewhere = sum(state.state in ("behind", "left") or bool(state.process.signalled) for state in idle)
    is_alone = [waiter.process.rank for waiter in waiters] == [0] and 1 < elsewhere == len(run.workers) - 1
    is_saving = is_alone and (has_role(waiters[0].wait.frames, "save") or _gathers_to_save(run, waiters[0].wait))
    return Divergence("rank-0-only", [list(waiters)], [waiters[0].process]) if is_saving else None


def _gathers_to_save(run: Run, wait: Wait) -> bool:
    begun = (save.line for save in run.checkpoints.saves[-1:] if not save.is_whole)
    return "gather" in wait.operation and not wait.frames and any(map(run.halt.is_after, begun))


def _by_thread(run: Run, waiters: Sequence[ProcessState]) -> Divergence | None:
    """Two threads of one process issue collectives in no fixed order. A stack does not show their groups."""
    seconds = [
        ProcessState(waiter.process, "waiting", Wait(line=thread.lines[0], operation=call, frames=thread.frames))
        for waiter in waiters
        for stack in waiter.process.all(Stack)[-1:]
        for thread in stack.others
        if not thread.is_loader and (call := collective_in(thread.frames)) and blocking_call(stack.frames)
    ]
    are_all_here = len(waiters) >= (run.world.size or 2)
    return Divergence("threads", [list(waiters), seconds], []) if seconds and are_all_here else None


def _by_check(run: Run, reports: Sequence[ProcessState], waiters: Sequence[ProcessState]) -> Divergence | None:
    """A check compared the ranks. Each is believed about itself, and names only the lowest rank that differs."""
    if not reports:
        return None
    reports = list({(report.process, report.wait.group_rank): report for report in reports}.values())
    variants = group_by(reports, lambda report: (report.wait.sequence, report.wait.signature))
    pairs = {
        (r.wait.group_rank, r.process.rank)
        for r in reports
        if r.wait.group_rank is not None and r.process.rank is not None
    }
    heard = {report.wait.group_rank for report in reports}
    unheard = sorted(
        {report.wait.peer for report in reports if report.wait.peer is not None and report.wait.peer not in heard}
    )
    least = max([*unheard, *(rank or 0 for rank in heard)]) + 1
    spans_world = all(index == rank for index, rank in pairs)
    members = (range(least) if spans_world else extended(pairs, least)) or ()
    named = {peer: run.by_rank[members[peer]] for peer in unheard if members and members[peer] in run.by_rank}
    size = max(len(reports) + len(unheard), (run.world.size or max(least, len(waiters))) if spans_world else least)
    if reports[0].wait.others_agree and len(reports) + 1 < size:
        return Divergence("check", variants, [report.process for report in reports] if 2 * len(reports) < size else [])
    most = len(variants[0])
    has_majority = 2 * most > size or (most > max(1, len(reports) - most + len(unheard)) and size < 3 * most)
    odd = [report.process for variant in variants[1:] for report in variant]
    odd += (process for peer, process in named.items() if peer in {report.wait.peer for report in variants[0]})
    return Divergence("check", variants, odd if has_majority else [], list(named.values()), 2 * most > size)
