"""A value that was a secret once is one wherever else it stands, with no name beside it."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from hashlib import blake2b

import hyperscan

from parsers.secrets.spans import Span

MOST_VALUES = 1000
MOST_DIGESTS = 100
DIGEST = r"^(?:1[6-9]|[2-9]\d|1\d\d):[+./=_~-]{0,7}:[0-9a-f]{8}$"
_LENGTHS = range(8, 513)
# Masking a plain word, a name or a number everywhere would take much of the log with it.
_COMMON = re.compile(
    rb"[A-Za-z]{1,15}|[a-z_./-]+|[A-Z_]+|[\d.,:-]{1,15}|.*[\s\"\\].*|[a-z]+\d?(?:-[a-z]+\d?|-\d\d?)+", re.DOTALL
)
# A shorter one could be guessed from its digest.
_KEY = re.compile(rb"[A-Za-z0-9+./=_~-]{16,199}")


def is_distinctive(value: bytes) -> bool:
    return len(value) in _LENGTHS and not _COMMON.fullmatch(value)


@dataclass
class Secrets:
    """Those of one diagnosis. A digest is all that outlasts an upload, and is enough to know its key again."""

    values: set[bytes] = field(default_factory=set)
    digests: set[str] = field(default_factory=set)

    def add(self, value: bytes) -> None:
        if len(self.values) < MOST_VALUES and is_distinctive(value):
            self.values.add(value)
            if len(self.digests) < MOST_DIGESTS and _KEY.fullmatch(value):
                self.digests.add(_digest(value))


def _digest(key: bytes) -> str:
    """Its length and punctuation, which say where to look, and 32 bits of its hash."""
    marks = "".join(sorted({mark for mark in key.decode() if not mark.isalnum()}))
    return f"{len(key)}:{marks}:{blake2b(key, digest_size=4).hexdigest()}"


class KnownValues:
    """Finds what was known when it was made."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets, self._values = secrets, list(secrets.values)
        self._scanner = _scanner(["".join(f"\\x{byte:02x}" for byte in value) for value in self._values])
        self._digests = secrets.digests - {_digest(value) for value in self._values if _KEY.fullmatch(value)}
        self._shapes = list({tuple(digest.split(":")[:2]) for digest in self._digests})
        words = [(f"A-Za-z0-9{re.escape(marks)}", length) for length, marks in self._shapes]
        self._by_shape = _scanner([f"[^{chars}][{chars}]{{{length}}}[^{chars}]" for chars, length in words])

    def spans(self, data: bytes) -> list[Span]:
        spans = [Span(end - len(self._values[number]), end) for number, end in _matches(self._scanner, data)]
        return spans + list(self._recognised(data)) if self._digests else spans

    def _recognised(self, data: bytes) -> Iterator[Span]:
        for number, end in _matches(self._by_shape, b"\n%b\n" % data):
            span = Span(end - 2 - int(self._shapes[number][0]), end - 2)
            if _digest(word := data[span.start : span.end]) in self._digests:
                self._secrets.add(word)
                yield span


def _scanner(expressions: Collection[str]) -> hyperscan.Database | None:
    if not expressions:
        return None
    scanner = hyperscan.Database()
    scanner.compile(expressions=[each.encode() for each in expressions], ids=list(range(len(expressions))))
    return scanner


def _matches(scanner: hyperscan.Database | None, data: bytes) -> list[tuple[int, int]]:
    matches: list[tuple[int, int]] = []
    if scanner:
        scanner.scan(data, lambda number, _, end, *__: matches.append((number, end)))
    return matches
