"""Gives a traceback with no rank prefix to the rank that is left when all others are accounted for."""

from collections import defaultdict
from collections.abc import Sequence

from app.job.identity.resolver import Resolver
from app.job.index import group_by
from app.job.places import place_of
from app.job.process import Process
from parsers.facts import Error, Mark, Position, Trouble, Wait
from parsers.lines import Line

_GPUS_OF_A_HOST = 8


def adopt_tracebacks(resolver: Resolver, lines: Sequence[Line]) -> None:
    orphans = [t for t in resolver.facts(Trouble) if t.chain and t.by == "worker" and not resolver.owner(t.line)]
    if not orphans:
        return
    last_rounds = {line.file: line.position for line in lines if line.round and line.round.loop.may_be_training}
    at_the_end = {orphan for orphan in orphans if orphan.line.position > last_rounds.get(orphan.line.file, -1)}
    explained = {
        resolver.owner(trouble.line)
        for trouble in resolver.facts(Trouble)
        if trouble.chain and trouble.handling != "caught"
    }
    failed: dict[str, list[Process]] = defaultdict(list)
    for worker in resolver.table.workers():
        if worker.exit and worker.exit.code and worker.exit.by == "launcher" and worker not in explained:
            failed[place_of(worker.exit.line.speaker)].append(worker)
    for alike in group_by(orphans, lambda orphan: place_of(orphan.line.speaker)):
        fatal = [orphan for orphan in alike if orphan.handling == "top-level"] or alike
        _pair(
            resolver,
            [orphan for orphan in fatal if orphan in at_the_end] or fatal,
            failed[place_of(alike[0].line.speaker)],
        )
    timeouts = {
        wait.line.file: wait.line.position for wait in reversed(resolver.facts(Wait)) if wait.ended == "timeout"
    }
    errors = [
        orphan
        for orphan in orphans
        if isinstance(orphan, Error)
        and orphan.frames
        and orphan in at_the_end
        and not resolver.owner(orphan.line)
        and orphan.line.position < timeouts.get(orphan.line.file, orphan.line.position + 1)
    ]
    if errors and resolver.world_size:
        _adopt_by_elimination(resolver, group_by(errors, lambda error: error.line.file)[0], resolver.world_size)


def _adopt_by_elimination(resolver: Resolver, errors: Sequence[Error], world_size: int) -> None:
    spoke = {
        resolver.owner(fact.line)
        for fact in resolver.facts.all
        if isinstance(fact, Position)
        or (isinstance(fact, Mark) and fact.kind == "finish")
        or (isinstance(fact, Wait) and fact.ended)
        or (isinstance(fact, Error) and fact.handling == "uncaught")
    }
    ranks = [resolver.table.with_rank(rank) for rank in range(world_size)]
    left = [
        worker
        for worker in ranks
        if worker not in spoke and not worker.signalled and not (worker.exit and not worker.exit.code)
    ]
    # Those that died before a roll call never answered it.
    answered = {resolver.owner(wait.line) for wait in resolver.facts(Wait) if wait.is_announced}
    absent = [worker for worker in left if worker not in answered]
    fatal = [error for error in errors if error.handling == "top-level"]
    if _pair(resolver, fatal, left, is_guess=True) or (answered and _pair(resolver, errors, absent, is_guess=True)):
        return
    places = {worker.host or worker.place for worker in ranks} - {""}
    gpus = [error.gpu for error in errors]
    if len(places) <= 1 and world_size <= _GPUS_OF_A_HOST and len(set(gpus)) == len(gpus):
        for error in errors:
            _pair(
                resolver, [error], [w for w in left if error.gpu == (w.rank if w.gpu is None else w.gpu)], is_guess=True
            )


def _pair(resolver: Resolver, troubles: Sequence[Trouble], workers: Sequence[Process], is_guess: bool = False) -> bool:
    """As many as there are workers, and so alike that it does not matter which is whose."""
    kinds = {(trouble.tag, trouble.type if isinstance(trouble, Error) else None) for trouble in troubles}
    if len(troubles) != len(workers) or len(kinds) != 1:
        return False
    for trouble, worker in zip(troubles, workers, strict=True):
        resolver.assign_message(trouble, worker)
        resolver.table.current(worker).is_guessed = is_guess
    return True
