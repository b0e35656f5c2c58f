"""Facts by kind, tag and voice, so that nobody walks all of a large job's facts to find a few."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from app.job.process import F
from parsers.facts import Fact, Mark, Voice

T = TypeVar("T")


def group_by(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Largest first."""
    groups: dict[Hashable, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return sorted(groups.values(), key=len, reverse=True)


class FactIndex:
    """Every answer is in the order of the input."""

    def __init__(self, facts: Iterable[Fact]) -> None:
        self.all = sorted(facts, key=lambda fact: fact.line.position)
        self._kinds: dict[type, list[Any]] = {}
        self._tags: dict[str, list[Fact]] = defaultdict(list)
        self._voices: dict[str, list[Fact]] = defaultdict(list)
        for fact in self.all:
            self._tags[fact.tag].append(fact)
            self._voices[fact.by].append(fact)

    def __call__(self, kind: type[F]) -> list[F]:
        if kind not in self._kinds:
            self._kinds[kind] = [fact for fact in self.all if isinstance(fact, kind)]
        return self._kinds[kind]

    def tagged(self, *tags: str) -> list[Fact]:
        return sorted((fact for tag in tags for fact in self._tags.get(tag, ())), key=lambda fact: fact.line.position)

    def by(self, voice: Voice) -> list[Fact]:
        return self._voices.get(voice, [])

    def marks(self, kind: str) -> list[Mark]:
        return [mark for mark in self(Mark) if mark.kind == kind]

    def remarks(self, tag: str) -> list[Mark]:
        return [mark for mark in self.marks("remark") if mark.tag == tag]
