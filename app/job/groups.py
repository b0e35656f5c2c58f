"""Who belongs to a process group: from dumps where they say it, and otherwise from the ranks that report from it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from app.job.process import Process
from parsers.facts import WORLD, InGroup, Membership, Wait


def extended(pairs: Iterable[tuple[int, int]], size: int) -> list[int] | None:
    """All of a group's global ranks from some (group rank, global rank) pairs, if they step evenly, as meshes do."""
    known = sorted(set(pairs))
    if len(known) < 2 or known[0][0] == known[-1][0]:
        return None
    (first, first_rank), (last, last_rank) = known[0], known[-1]
    stride, remainder = divmod(last_rank - first_rank, last - first)
    ranks = [first_rank + (index - first) * stride for index in range(max(size, last + 1))]
    even = not remainder and stride > 0 and ranks[0] >= 0 and all(ranks[index] == rank for index, rank in known)
    return ranks if even else None


class Groups:
    def __init__(self, workers: Sequence[Process], world_size: int | None) -> None:
        self._world_size = world_size
        self._stated: dict[str | None, Sequence[int]] = {}
        self._seen: dict[str | None, set[int]] = defaultdict(set)
        self._pairs: dict[str | None, set[tuple[int, int]]] = defaultdict(set)
        self._kinds: dict[str | None, str | None] = {}  # Sibling groups of a mesh are of one kind, and alike in shape.
        self._sizes: dict[str | None, int] = defaultdict(int)
        self._members: dict[str | None, Sequence[int] | None] = {}
        for worker in workers:
            for fact in worker.facts:
                if isinstance(fact, Membership | Wait):
                    self._learn(fact, worker.rank)
        strides = ((self._kinds.get(group), extended(pairs, 2)) for group, pairs in self._pairs.items())
        self._unnamed_is_world = all(index == rank for index, rank in self._pairs.get(None, ()))
        self._strides = {kind: ranks[1] - ranks[0] for kind, ranks in strides if ranks}

    def _learn(self, fact: InGroup, rank: int | None) -> None:
        if isinstance(fact, Wait):
            if fact.group is not None or fact.operation or fact.missing:
                self._kinds[fact.group] = kind = fact.description or self._kinds.get(fact.group) or fact.group
                self._sizes[kind] = max(self._sizes[kind], fact.group_size or 0, (fact.group_rank or 0) + 1)
                if fact.group_rank is not None and rank is not None:
                    self._pairs[fact.group].add((fact.group_rank, rank))
        elif isinstance(fact, Membership) and fact.group is not None:
            if fact.members or (fact.group_size and fact.group_size == self._world_size):
                self._stated[fact.group] = fact.members or range(fact.group_size or 0)
            elif rank is not None and fact.by == "worker":
                self._seen[fact.group].add(rank)

    @cached_property
    def has_subgroups(self) -> bool:
        return not all(map(self.is_world, {*self._stated, *self._seen, *self._kinds} - {None}))

    def is_world(self, group: str | None) -> bool:
        """Reports that name no group are the world's if each rank in them is its reporter's own."""
        if group is None:
            return self._unnamed_is_world
        return group == WORLD or len(self._stated.get(group, ())) == self._world_size

    def is_stated(self, group: str | None) -> bool:
        return group in self._stated or (self.is_world(group) and self.members(group) is not None)

    def members(self, group: str | None) -> Sequence[int] | None:
        """Global ranks, in the group's order."""
        if group not in self._members:
            self._members[group] = self._stated.get(group) or self._inferred(group)
        return self._members[group]

    def _inferred(self, group: str | None) -> Sequence[int] | None:
        pairs, kind = self._pairs.get(group, set()), self._kinds.get(group)
        if self.is_world(group):
            return range(self._world_size) if self._world_size else None
        if group in self._seen:
            return sorted(self._seen[group])
        if len(pairs) == 1 and kind in self._strides:
            ((index, rank),) = pairs
            pairs = {(index, rank), (index + 1, rank + self._strides[kind])}
            ranks = (extended(pairs, self._sizes[kind]) or [])[: self._sizes[kind]]
        else:
            ranks = extended(pairs, self._size(kind)) or []
        return [rank for rank in ranks if rank < (self._world_size or rank + 1)] or None

    def _size(self, kind: str | None) -> int:
        """At least as many as have spoken, rounded up to what divides the world."""
        least, world_size = self._sizes[kind], self._world_size or 0
        return next((size for size in range(max(least, 1), world_size + 1) if world_size % size == 0), least)
