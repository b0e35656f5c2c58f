"""The catalogue by the messages that libraries print, which are the examples of the patterns that read them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from app.catalogue import ENTRIES
from app.catalogue.entry import Entry
from parsers.facts import SIGNALS, Error, Exit, Fact, Stop, Trouble, Wait
from parsers.lines import Line, Speaker
from parsers.pattern import Pattern, signal_number

# Whoever reports a wait is a victim, so its message may come from any of these.
_OF_A_WAIT = {
    "timeout": ["watchdog-timeout", "rank-absent", "collective-mismatch", "transport-stall"],
    "lost-peer": ["peer-lost"],
    "mismatch": ["collective-mismatch"],
    "abort": ["watchdog-timeout"],
}
_OF_A_FAILED_CALL = ["peer-lost", "network-unreachable", "shm-exhausted", "infiniband-error"]
_OF_SIGNALS = {
    "SIGKILL": ["rank-killed", "host-oom"],
    "SIGSEGV": ["rank-crashed"],
    "SIGBUS": ["rank-crashed", "shm-exhausted"],
    "SIGHUP": ["job-cancelled"],
    "SIGTERM": ["job-cancelled"],
}
_SIGNAL = re.compile(r"(SIG[A-Z]{3,4})|exit ?code\W+-(\d\d?)\b")
_MOST_QUOTED = 3
_MOST_LINES = 40
_NUMBERS = re.compile(r"\d+")


class Messages:
    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self._patterns = patterns
        self._examples: dict[str, list[str]] = defaultdict(list)
        self._own: dict[str, list[str]] = defaultdict(list)
        for pattern in reversed(patterns):  # PyTorch's own come last, and are the most often met.
            for place, example in enumerate(pattern.examples):
                facts = pattern.read(_line(example))
                ids = [id for fact in facts for id in _entries_of(fact)]
                is_the_watchdogs = any(isinstance(fact, Wait) and fact.sequence and fact.waited for fact in facts)
                for id in ids:
                    self._examples[id].append(example)
                for id in ids[: place == 0]:
                    self._own[id].insert(0 if is_the_watchdogs else len(self._own[id]), example)

    def quoted(self, entry: Entry) -> list[str]:
        return self._own.get(entry.id, [])[:_MOST_QUOTED]

    def search(self, pasted: str) -> list[Entry]:
        """Those that a pattern reads in it; or else whose messages hold it; or else whose words do."""
        lines = [line.strip() for line in pasted.splitlines() if line.strip()][-_MOST_LINES:]
        facts = [fact for line in lines for pattern in self._patterns for fact in pattern.read(_line(line))]
        read = [id for fact in facts for id in _entries_of(fact)]
        read += [
            id for found in _SIGNAL.finditer(pasted) for id in _of_a_signal(signal_number(found[found.lastindex or 0]))
        ]
        parts, words = [_folded(line) for line in lines if len(line) > 3], _folded(pasted).split()
        held = self._whose(lambda text: any(part in text for part in parts))
        held = held or self._whose(lambda text: all(word in text for word in words))
        worded = [e.id for e in ENTRIES if all(word in f"{e.id} {e.title} {e.doc}".lower() for word in words)]
        raised = re.search(r"(nccl)?\w+(?:Error|Exception)\b", pasted)
        unknown = [] if not raised else _OF_A_FAILED_CALL if raised[1] else ["rank-exception"]
        by_id = {entry.id: entry for entry in ENTRIES}
        return [by_id[id] for id in dict.fromkeys(read or [*held, *worded] or unknown)]

    def _whose(self, fits: Callable[[str], bool]) -> list[str]:
        return [
            id
            for known in (self._own, self._examples)
            for id, texts in known.items()
            if any(map(fits, map(_folded, texts)))
        ]


def _line(text: str) -> Line:
    return Line(Speaker(""), 1, 0, text)


def _folded(text: str) -> str:
    return _NUMBERS.sub("0", " ".join(text.lower().split()))


@cache
def _named() -> dict[str, str]:
    return {tag: entry.id for entry in ENTRIES for tag in (entry.id, *entry.tags)}


def _entries_of(fact: Fact) -> Iterator[str]:
    if isinstance(fact, Trouble | Stop) and fact.tag in _named():
        yield _named()[fact.tag]
    elif isinstance(fact, Wait) and fact.threatens == "joining":
        yield from ("rendezvous-incomplete", "master-unreachable")
    elif isinstance(fact, Wait) and fact.ended:
        yield from _OF_A_WAIT[fact.ended]
    elif isinstance(fact, Exit):
        yield from _of_a_signal(fact.signal)
    elif isinstance(fact, Error) and fact.precision == 0:
        yield from _OF_A_FAILED_CALL


def _of_a_signal(number: int | None) -> list[str]:
    return _OF_SIGNALS.get(SIGNALS.get(number or 0, ""), [])
