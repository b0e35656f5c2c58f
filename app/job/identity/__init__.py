"""Hands every line and fact of one run to its process."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from app.job.identity.elimination import adopt_tracebacks
from app.job.identity.exits import link_exits
from app.job.identity.launchers import link_launchers
from app.job.identity.resolver import Resolver
from app.job.identity.twins import add_twins, share_with_twins
from app.job.identity.unprefixed import adopt_continuations, adopt_group_ranks
from app.job.index import FactIndex
from app.job.places import place_of
from app.job.process import Process
from parsers.facts import Fact, Wait
from parsers.lines import Line, Speaker, Twin

_MOST_HOLES = 8


@dataclass(frozen=True)
class Processes:
    workers: list[Process]  # In the order of their ranks, with a process for every rank of a known world.
    others: list[Process]
    owners: dict[Line, Process]  # A line that two files hold is here once.
    subjects: dict[Fact, Process]
    speakers: dict[Speaker, Process]
    hosts_by_address: dict[str, str]
    place_hosts: dict[str, str]


def identify(lines: Sequence[Line], facts: FactIndex, world_size: int | None, twins: Sequence[Twin]) -> Processes:
    resolver = Resolver(lines, facts, world_size, len(twins))
    unread = add_twins(resolver, twins)
    adopt_group_ranks(resolver)
    link_launchers(resolver)
    link_exits(resolver)
    adopt_continuations(resolver)
    adopt_tracebacks(resolver, lines)
    _add_unheard_ranks(resolver)

    others: dict[tuple[str, str], Process] = {}
    owners: dict[Line, Process] = {}
    for line, owner in resolver.owners(lines).items():
        is_outside = line.kind in ("launcher", "system")
        if owner is None or owner.kind != "worker" or (is_outside and not resolver.is_assigned(line)):
            kind: Literal["launcher", "shared"] = "launcher" if owner or is_outside else "shared"
            place = place_of(line.speaker)
            if (kind, place) not in others:
                others[kind, place] = Process(kind, place, host=resolver.place_hosts.get(place))
            owner = others[kind, place]
        owner.lines.append(line)
        owners[line] = owner

    workers = resolver.table.workers()
    for worker in workers:
        worker.host = worker.host or resolver.place_hosts.get(worker.place)
        if worker.lines and worker.lines[0].file != worker.lines[-1].file:
            for repeated in _repeats(worker):
                del owners[repeated]
            worker.lines = [line for line in worker.lines if line in owners]
    subjects = {fact: resolver.table.current(process) for fact, process in resolver.subjects.items()}
    for fact in facts.all:
        if fact.line in owners:
            subjects.setdefault(fact, owners[fact.line]).facts.append(fact)
    share_with_twins(resolver, unread)
    workers = [worker for worker in workers if worker.rank is not None or worker.lines or worker.exit]
    workers.sort(key=lambda worker: (worker.rank is None, worker.rank or 0))
    return Processes(
        workers,
        [*others.values()],
        owners,
        subjects,
        resolver.speakers(),
        resolver.hosts_by_address,
        resolver.place_hosts,
    )


def _add_unheard_ranks(resolver: Resolver) -> None:
    """With no stated size, the ranks that a wait names exist too, and so do a few below the highest one heard."""
    waits = resolver.facts(Wait)
    heard = {worker.rank for worker in resolver.table.workers() if worker.rank is not None}
    named = {rank for wait in waits for rank in (*wait.missing, wait.peer) if rank is not None}
    holes = max(heard, default=0) + 1 - len(heard)
    below = range(max(heard)) if waits and holes <= min(_MOST_HOLES, len(heard)) else ()
    ranks = range(resolver.world_size) if resolver.world_size else sorted({*named, *below})
    for rank in ranks if len(ranks) <= resolver.most_ranks else ():
        resolver.table.with_rank(rank)


def _repeats(process: Process) -> list[Line]:
    """The lines of a process that an earlier file holds too, as with --tee or a copy of a log."""
    files: dict[str, list[Line]] = defaultdict(list)
    for line in process.lines:
        files[line.file].append(line)
    repeats: list[Line] = []
    seen: set[str] = set()
    for lines in files.values():
        repeats += (line for line in lines if line.number and line.body in seen)
        seen.update(line.body for line in lines)
    return repeats
