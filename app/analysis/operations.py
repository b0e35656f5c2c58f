"""The operations that ranks are stuck in, whom each one lacks, and the chain of waits that leads to a rank."""

from collections import defaultdict, deque
from collections.abc import Sequence

from app.analysis.model import Operation, ProcessState
from app.job.index import group_by
from app.job.process import Process
from app.job.run import Run
from parsers.facts import WORLD


def operations_of(run: Run, waiters: Sequence[ProcessState]) -> list[Operation]:
    named = {waiter.wait.sequence for waiter in waiters if waiter.wait.group == WORLD}

    def key(waiter: ProcessState) -> tuple[object, ...]:
        """Point-to-point numbers differ between ranks by design, and evidence without numbers forms one operation."""
        wait = waiter.wait
        # An excerpt may have lost the line that names a timeout's group, and kept a peer's.
        group = (
            WORLD
            if wait.group is None and wait.sequence in named and wait.group_rank == waiter.process.rank
            else wait.group
        )
        if wait.is_p2p and wait.sequence is not None:
            return group, wait.operation, waiter.process if wait.peer is not None else None
        return group, wait.sequence is None, wait.threatens

    operations = []
    for inside in group_by(waiters, key):
        group, first = key(inside[0])[0], inside[0].wait
        members = run.groups.members(group if isinstance(group, str) else None)
        ranks = members or ()
        if first.is_p2p and first.sequence is not None:
            ranks = [ranks[w.wait.peer] for w in inside if w.wait.peer is not None and w.wait.peer < len(ranks)]
        present = {waiter.process for waiter in inside}
        lacks = [process for rank in ranks if (process := run.by_rank.get(rank)) and process not in present]
        operations.append(Operation(inside, members, lacks))
    return operations


def may_lack_anyone(operation: Operation) -> bool:
    return operation.members is None or (
        operation.first.is_p2p and not operation.lacks and len(operation.waiters) < len(operation.members)
    )


def is_full(run: Run, operation: Operation) -> bool:
    """Every member is shown to be in the same call."""
    first, inside = operation.first, {waiter.process for waiter in operation.waiters if waiter.process.kind == "worker"}
    size = first.group_size or (
        len(operation.members) if operation.members and run.groups.is_stated(first.group) else 0
    )
    has_stopped = any(waiter.wait.ended == "timeout" or waiter.wait.line.number is None for waiter in operation.waiters)
    return (
        first.sequence is not None
        and not first.is_p2p
        and has_stopped
        and len(inside) == size > 1
        and run.coverage.is_whole
    )


def deadlocked(operations: Sequence[Operation]) -> list[Operation]:
    """Operations that wait only for each other. Evidence that names no operation may be of one that another names."""
    exact = [operation for operation in operations if operation.is_exact]
    waits_in = {waiter.process: operation for operation in exact for waiter in operation.waiters}
    cleared: set[Operation] = set()
    for start in exact:
        path: dict[Operation, int] = {}
        at: Operation | None = start
        while at and at not in path and at not in cleared:
            path[at] = len(path)
            at = next((waits_in[process] for process in at.lacks if process in waits_in), None)
        if at and at in path:
            return list(path)[path[at] :]
        cleared.update(path)
    return []


def chain_to(operations: Sequence[Operation], processes: Sequence[Process]) -> list[Operation]:
    """The operations that lead to these processes, the nearest last."""
    awaiting: dict[Process, list[Operation]] = defaultdict(list)
    for operation in operations:
        for process in operation.lacks:
            awaiting[process].append(operation)

    def remoteness(operation: Operation) -> tuple[object, ...]:
        """The trouble starts in the operation that lacks fewest others, and holds up the most."""
        held_up = {other for waiter in operation.waiters[:8] for other in awaiting.get(waiter.process, [])}
        return operation.first.is_p2p, len(operation.lacks), -len(held_up)

    direct = dict.fromkeys(operation for process in processes for operation in awaiting.get(process, []))
    ordered = dict.fromkeys(sorted(direct, key=remoteness))
    queue = deque(ordered)
    while queue:
        for waiter in (waiter for waiter in queue.popleft().waiters if waiter.process in awaiting):
            further = [operation for operation in awaiting.pop(waiter.process) if operation not in ordered]
            ordered.update(dict.fromkeys(further))
            queue += further
    # A group whose members are unknown waits for someone further down the chain.
    unplaced = [operation for operation in operations if operation.members is None and operation.first.group]
    return [*unplaced, *reversed(ordered)] if ordered else []
