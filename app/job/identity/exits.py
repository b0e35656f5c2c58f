"""How workers ended, according to Slurm, MPI, NCCL's RAS and the shell."""

from collections import Counter

from app.job.identity.resolver import Resolver
from app.job.places import place_of
from app.job.process import Process, short_host
from parsers.facts import Exit

_TASKS_OF_A_NODE = 8


def link_exits(resolver: Resolver) -> None:
    table, exits = resolver.table, resolver.facts(Exit)
    tasks_are_ranks = _tasks_are_ranks(resolver, [exit for exit in exits if exit.tasks])
    for exit in sorted(exits, key=lambda exit: exit.by == "worker"):
        ended: list[Process] = []
        if exit.by == "worker":
            named = table.find_pid(exit.pid, place_of(exit.line.speaker)) if exit.pid else None
            if process := named or resolver.owner(exit.line):
                resolver.assign(exit.line, process)
                process.exit = process.exit if process.exit and process.exit.signal else exit
                resolver.subjects[exit] = process
        elif exit.by == "system" and exit in resolver.subjects:
            ended = [table.current(resolver.subjects[exit])]
        elif exit.by == "scheduler" and not resolver.streams.launcher_places:
            ranks = [exit.rank] if exit.rank is not None else exit.tasks if tasks_are_ranks else ()
            ended = [
                table.with_rank(rank) for rank in ranks if rank < resolver.most_ranks or len(ranks) <= _TASKS_OF_A_NODE
            ]
        for worker in ended:
            resolver.subjects[exit] = worker
            worker.exit, worker.pid = worker.exit or exit, worker.pid or exit.pid or None
            worker.host = worker.host or (short_host(exit.host) if exit.host and exit.by == "scheduler" else None)


def _tasks_are_ranks(resolver: Resolver, reports: list[Exit]) -> bool:
    highest = max((max(exit.tasks) for exit in reports), default=0)
    if highest >= (resolver.world_size or highest + 1):
        return False
    per_host = Counter(exit.host for exit in reports if exit.host for _ in exit.tasks)
    return (
        resolver.streams.tasks_are_ranks or max(per_host.values(), default=0) > 1 or highest + 1 == resolver.world_size
    )
