"""Finds owners for the messages that carry no rank prefix, from a rank within a group or from the line above."""

from collections import Counter, defaultdict

from app.job.identity.resolver import Resolver
from app.job.places import place_of
from app.job.process import Process
from parsers.facts import MESSAGE_LINES, WORLD, InGroup, Membership, Trouble, Wait
from parsers.lines import Line


def adopt_group_ranks(resolver: Resolver) -> None:
    """Before PyTorch 2.2, and on the lines that repeat an error, a rank within a group is all there is."""
    known: dict[tuple[str, int, object], set[Process]] = defaultdict(set)
    orphans = []
    in_subgroups = False
    for fact in resolver.facts(InGroup):
        if fact.group_rank is None or isinstance(fact, Membership) or fact.tag == "init":
            continue
        owner = resolver.owner(fact.line)
        if owner and owner.rank is not None:
            known[place_of(fact.line.speaker), fact.group_rank, _call(fact)].add(owner)
            in_subgroups |= owner.rank != fact.group_rank
        else:
            orphans.append((fact, fact.group_rank))
    spans_world = not in_subgroups and not _ranks_repeat(resolver, orphans)
    for fact, rank in orphans:
        place, process = place_of(fact.line.speaker), None
        unnamed = fact.description is None and fact.group in (None, WORLD, "1")
        if twins := known.get((place, rank, _call(fact))):
            process = next(iter(twins)) if len(twins) == 1 else None
        elif fact.description == "default_pg" or (spans_world and unnamed and rank < (resolver.world_size or rank + 1)):
            process = resolver.table.with_rank(rank, place)
        elif fact.tag == "watchdog" and not resolver.owner(fact.line):
            process = resolver.table.named(("group rank", place, rank), place)
            process.label = f"rank {rank} of a sub-group"
        if process:
            resolver.assign(fact.line, process)


def _call(fact: InGroup) -> object:
    return (fact.sequence, fact.operation) if isinstance(fact, Wait) and fact.tag == "watchdog" else None


def _ranks_repeat(resolver: Resolver, orphans: list[tuple[InGroup, int]]) -> bool:
    """Two processes that give one rank are in different groups."""
    voices: dict[tuple[int, bool], set[object]] = defaultdict(set)
    first_prints: Counter[object] = Counter()
    for fact, rank in orphans:
        if owner := resolver.owner(fact.line):
            voices[rank, True].add(owner)
        elif (place := place_of(fact.line.speaker)) in resolver.streams.launcher_places:
            voices[rank, False].add(place)
        if isinstance(fact, Wait) and fact.tag == "watchdog" and fact.sequence and not fact.is_repeat:
            first_prints[fact.line.file, rank, fact.sequence] += 1
    return any(len(heard) > 1 for heard in voices.values()) or any(count > 1 for count in first_prints.values())


def adopt_continuations(resolver: Resolver) -> None:
    """Only the first line of a C++ message has a prefix, and so it is with some loggers' tracebacks."""
    opener: dict[str, Line] = {}
    for fact in resolver.facts(Trouble):
        line, place = fact.line, place_of(fact.line.speaker)
        if (
            fact.chain
            and fact.chain[0].speaker.name
            and not line.speaker.name
            and (owner := resolver.owner(fact.chain[0]))
        ):
            resolver.assign_message(fact, owner)
        elif resolver.owner(line):
            if fact.tag == "nccl" or (isinstance(fact, Wait) and fact.ended == "abort"):
                opener[place] = line
        elif (above := opener.get(place)) and not fact.frames and fact.tag != "nccl" and fact.by == "worker":
            is_near = above.file == line.file and 0 < (line.number or 0) - (above.number or 0) <= MESSAGE_LINES
            if is_near and (owner := resolver.owner(above)):
                resolver.assign(line, owner)
