"""The job's size, from what its processes claim, and whether they agree."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from app.job.index import FactIndex, group_by
from app.job.places import place_of
from parsers.facts import WORLD, Exit, Gap, Identity, Membership, Wait
from parsers.lines import LARGEST_RANK, Speaker


@dataclass(frozen=True)
class World:
    size: int | None
    roll_call: Sequence[Membership]  # The fullest set of lines in which ranks give both numbers.
    claimed_twice: Sequence[int]
    never_claimed: Sequence[int]
    is_disputed: bool


def world_of(facts: FactIndex, speakers: Collection[Speaker], earlier_size: int | None) -> World:
    claims = _roll_call(facts)
    believers: dict[int, set[int]] = defaultdict(set)
    for claim in claims:
        believers[claim.group_size or 0].add(claim.rank or 0)
    claimed, largest = set().union(*believers.values()), max(believers, default=0)
    never_claimed = [rank for rank in range(largest) if rank not in claimed]
    claimed_twice = _claimed_twice(claims, facts) if never_claimed else []
    # Ranks that claim a small size and also the largest are describing a sub-group.
    outsiders = claimed - believers[largest]
    beyond = any(max(ranks, default=-1) >= size for size, ranks in believers.items() if size)
    if outsiders or claimed_twice or beyond or facts.tagged("overfull-store"):
        return World(None, claims, claimed_twice, never_claimed, is_disputed=True)
    highest = max((speaker.rank for speaker in speakers if speaker.rank is not None), default=0)
    possible = range(highest + 1, LARGEST_RANK + 1)
    size = max((size for size in (*_sizes(facts), _size_in_tags(speakers)) if size in possible), default=None)
    size = size or _size_asked_for(facts, possible) or (earlier_size if (earlier_size or 0) in possible else None)
    return World(size, claims, claimed_twice, never_claimed, is_disputed=False)


def _size_in_tags(speakers: Collection[Speaker]) -> int:
    """Of "[rank 3/8]", unless the script counts from 1 or shows its highest rank there."""
    tagged = [speaker for speaker in speakers if speaker.said_size]
    sizes = {speaker.said_size or 0 for speaker in tagged}
    return min(sizes) if len(sizes) == 1 and all((s.said_rank or 0) < min(sizes) for s in tagged) else 0


def _size_asked_for(facts: FactIndex, possible: range) -> int | None:
    size, *others = {fact.group_size or 0 for fact in facts(Membership) if fact.is_asked_for} or {0}
    fits = size in possible and all((exit.rank or 0) < size for exit in facts(Exit))
    return size if fits and not others else None


def _roll_call(facts: FactIndex) -> list[Membership]:
    claims = (
        fact for fact in facts(Membership) if fact.rank is not None and 0 < (fact.group_size or 0) <= LARGEST_RANK
    )
    calls = group_by(claims, lambda claim: claim.tag)
    # One line of a script's alone may be a setting that happens to be called rank.
    real = [call for call in calls if not call[0].tag.startswith("introduction") or len({c.rank for c in call}) > 1]
    return min(real, key=lambda call: call[0].tag != "lightning", default=[])


def _claimed_twice(claims: Sequence[Membership], facts: FactIndex) -> list[int]:
    """A doubled log handler repeats a line in another form; a second process repeats it exactly, or elsewhere."""
    pids = {identity.line: identity.pid for identity in facts(Identity) if identity.pid}
    voices: dict[int, set[object]] = defaultdict(set)
    repeats: Counter[tuple[int, str, str]] = Counter()
    for claim in claims:
        line, rank = claim.line, claim.rank or 0
        if claim.tag == "lightning":
            voices[rank].add((place_of(line.speaker), claim.group_size))
            repeats[rank, line.file, line.text] += 1
        elif line in pids:
            voices[rank].add(pids[line])
    exact = {rank for (rank, _, _), count in repeats.items() if count > 1}
    return sorted(exact | {rank for rank in voices if len(voices[rank]) > 1})


def _sizes(facts: FactIndex) -> Iterator[int]:
    """Each is the size of the world or of a part of it."""
    yield from {
        fact.group_size or 0
        for fact in facts(Membership)
        if not fact.is_asked_for and (fact.group == WORLD or not fact.members)
    }
    waits = facts(Wait)
    # A launcher's store waits for nodes, and a script's own for ranks.
    yield from {w.group_size or 0 for w in waits if w.threatens == "joining" and w.by == "worker" and w.frames}
    if not any(gap.hides_ranks for gap in facts(Gap)):
        gathers = {wait.sequence: wait.group_size for wait in waits if wait.sequence and wait.group_size}
        yield from {gathers.get(wait.sequence or 0, 0) for wait in waits if wait.description == "default_pg"}
