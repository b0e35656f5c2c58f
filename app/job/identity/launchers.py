"""Ties what a node's launcher says of pids and local ranks to the job's ranks, and so learns how each worker ended."""

from collections import defaultdict
from dataclasses import dataclass, field

from app.job.identity.resolver import Resolver
from app.job.places import place_of
from app.job.process import Process, short_host
from parsers.facts import Exit, Fact, Mark, Stop, Trouble

_MOST_WORKERS = 1024  # On one node.


@dataclass
class _Agent:
    place: str
    workers: list[Process] = field(default_factory=list)  # Those that it mentions, in that order.
    summary: Fact | None = None
    opening: Fact | None = None  # The first of its lines about stopping its workers.

    @property
    def is_heard_in_full(self) -> bool:
        """An excerpt that begins with its summary, or among its signals, may have lost some of those."""
        return self.opening is not None and self.opening.line.number != 1


def link_launchers(resolver: Resolver) -> None:
    by_place: dict[str, list[Fact]] = defaultdict(list)
    for fact in resolver.facts.by("launcher"):
        by_place[place_of(fact.line.speaker)].append(fact)
    agents = [agent for place, facts in by_place.items() for agent in _agents(resolver, place, facts)]
    for quoted in resolver.facts(Trouble):
        if quoted.rank is not None:
            resolver.assign_message(quoted, resolver.table.with_rank(quoted.rank))
        elif quoted.local_rank is not None:
            worker = resolver.table.with_local_rank(quoted.local_rank, place_of(quoted.line.speaker))
            resolver.assign_message(quoted, worker)
    _rank_by_neighbours(resolver, agents)
    if not agents:
        return
    troubled = {resolver.owner(fact.line) for fact in resolver.facts(Trouble) if fact.handling != "mentioned"}
    troubled_ranks = {process.rank for process in troubled if process}
    neighbours: dict[str, list[Process]] = defaultdict(list)
    for worker in resolver.table.workers():
        neighbours[worker.place].append(worker)
    for agent in agents:
        near = neighbours[agent.place] if agent.place else []
        one_host = len({worker.host for worker in near if worker.host}) <= 1
        _settle(resolver, agent, near if one_host else [], troubled_ranks)


def _agents(resolver: Resolver, place: str, facts: list[Fact]) -> list[_Agent]:
    """One, unless several nodes write to an unlabelled log. Then only the pid in its prefix tells an agent's lines."""
    failures = [fact for fact in facts if fact.tag == "first-failure"]
    host_of_pid = {fact.pid: fact.host for fact in facts if isinstance(fact, Exit) and fact.host}
    names = {fact.agent for fact in facts if fact.tag == "node" or (fact.pid and fact.agent)}
    alone = max(len(names), len(set(host_of_pid.values())), len({fact.pid for fact in failures})) <= 1
    host_of_agent = {fact.agent: host_of_pid.get(fact.pid) for fact in failures if fact.agent}
    agents: dict[object, _Agent] = {}
    for fact in facts:
        host = fact.host or host_of_agent.get(fact.agent or "")
        if (worker := _worker(resolver, fact, host, alone)) and (alone or host or fact.agent):
            agent = agents.setdefault(alone or host or fact.agent, _Agent(place if alone else ""))
            agent.workers.append(worker)
            agent.opening = agent.opening or (fact if isinstance(fact, Stop) or fact.tag == "first-failure" else None)
            agent.summary = fact if fact.tag == "root-cause" else agent.summary
    return list(agents.values())


def _worker(resolver: Resolver, fact: Fact, host: str | None, alone: bool) -> Process | None:
    """The worker that a launcher's line is about, updated with what the line says."""
    if isinstance(fact, Mark | Trouble) or not (fact.pid or (isinstance(fact, Exit) and fact.local_rank is not None)):
        return None
    table, place, local_rank = resolver.table, place_of(fact.line.speaker), fact.local_rank
    names = [
        table.with_rank(fact.rank, place) if fact.rank is not None else None,
        resolver.with_pid(fact.pid, fact.line, host) if fact.pid else None,
        table.with_local_rank(local_rank, place) if alone and local_rank is not None else None,
    ]
    worker = resolver.subjects[fact] = table.join(*names, None if any(names) else table.named(fact, place))
    worker.local_rank = worker.local_rank if local_rank is None else local_rank
    worker.host = worker.host or (short_host(host) if host else None)
    if isinstance(fact, Stop):
        worker.signalled = worker.signalled or fact
    elif isinstance(fact, Exit):
        worker.exit = worker.exit or fact
    return worker


def _rank_by_neighbours(resolver: Resolver, agents: list[_Agent]) -> None:
    """On one node, global and local ranks differ by one number. Where it runs the whole job, that is 0."""
    table = resolver.table
    bases: dict[str, set[int]] = defaultdict(set)
    unranked: dict[str, list[Process]] = defaultdict(list)
    for worker in table.workers():
        if worker.local_rank is not None and worker.rank is not None:
            bases[worker.place].add(worker.rank - worker.local_rank)
        elif worker.local_rank is not None:
            unranked[worker.place].append(worker)
    for node in resolver.facts.tagged("node"):
        bases[place_of(node.line.speaker)].add(node.rank or 0)
    hosts = {worker.host for worker in table.workers() if worker.rank is not None}
    one_host = (
        len(hosts) == 1
        and None not in hosts
        and sum(w.rank is not None for w in table.workers()) == resolver.world_size
    )
    one_node = one_host or (len(agents) <= 1 and len(unranked) == 1 and set().union(*bases.values()) == {0})
    for place, workers in unranked.items():
        whole = len(unranked) == 1 and max(w.local_rank or 0 for w in workers) + 1 == resolver.world_size
        base = bases[place] or ({0} if one_node or whole else set())
        for worker in workers if len(base) == 1 else ():
            table.join(table.with_rank(min(base) + (worker.local_rank or 0)), worker)


def _settle(resolver: Resolver, agent: _Agent, neighbours: list[Process], troubled: set[int | None]) -> None:
    """The agent signals its living workers in the order of their local ranks, and lists those that failed."""
    table = resolver.table
    workers = list(dict.fromkeys(map(table.current, agent.workers)))
    ranks = [p.rank for p in map(table.current, [*workers, *neighbours]) if p.rank is not None]
    least = max([len(workers), *(worker.local_rank + 1 for worker in workers if worker.local_rank is not None)])
    base = _base(workers, ranks, least, resolver.world_size)
    if base is None:
        return
    size = max([least, *(rank - base + 1 for rank in ranks)])
    if resolver.world_size:
        size = next(
            (n for n in range(size, min(resolver.world_size, _MOST_WORKERS) + 1) if resolver.world_size % n == 0), size
        )
    if size > _MOST_WORKERS:
        return
    for worker in workers:
        if worker.rank is None and worker.local_rank is not None:
            table.join(table.with_rank(base + worker.local_rank), worker)
    workers = [table.current(worker) for worker in workers]
    nameless = [worker for worker in workers if worker.rank is None]
    free = sorted(set(range(base, base + size)) - {worker.rank for worker in workers})
    alive = free if len(nameless) == len(free) else [rank for rank in free if rank in troubled]
    if len(alive) != len(nameless):
        return
    for rank, worker in zip(alive, nameless, strict=True):
        table.join(table.with_rank(rank), worker)
    host = next((worker.host for worker in workers if worker.host), None)
    for rank in range(base, base + size):
        worker = table.with_rank(rank, agent.place)
        worker.local_rank, worker.host = rank - base, worker.host or host
        # A worker that was neither signalled nor listed had already left, with code 0.
        if rank in free and rank not in alive and agent.summary and agent.is_heard_in_full:
            worker.exit = worker.exit or Exit(line=agent.summary.line, by="launcher", code=0, is_inferred=True)


def _base(workers: list[Process], ranks: list[int], count: int, world_size: int | None) -> int | None:
    """The global rank of the node's first worker."""
    stated = {w.rank - w.local_rank for w in workers if w.rank is not None and w.local_rank is not None}
    if stated:
        return stated.pop() if len(stated) == 1 and min(stated) >= 0 else None
    if 0 in ranks or (world_size and 2 * count > world_size):
        return 0
    nodes = {rank // count for rank in ranks}
    return nodes.pop() * count if len(nodes) == 1 and len(workers) == count > 1 else None
