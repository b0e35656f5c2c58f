"""A value that was a secret once is one wherever else it stands, with no name beside it."""

import re
from collections.abc import Collection

import hyperscan

from parsers.secrets.spans import Span

MOST_VALUES = 1000
_LENGTHS = range(8, 513)
# Masking a plain word, a name or a number everywhere would take much of the log with it.
_COMMON = re.compile(rb"[A-Za-z]{1,15}|[a-z_./-]+|[A-Z_]+|[\d.,:-]{1,15}|.*[\s\"\\].*", re.DOTALL)


def is_distinctive(value: bytes) -> bool:
    return len(value) in _LENGTHS and not _COMMON.fullmatch(value)


class KnownValues:
    def __init__(self, values: Collection[bytes]) -> None:
        self._values = list(values)[:MOST_VALUES]
        self._scanner = hyperscan.Database()
        if self._values:
            spelled = ["".join(f"\\x{byte:02x}" for byte in value).encode() for value in self._values]
            self._scanner.compile(expressions=spelled, ids=list(range(len(spelled))))

    def spans(self, data: bytes) -> list[Span]:
        spans: list[Span] = []
        if self._values:
            self._scanner.scan(data, lambda n, _, end, *__: spans.append(Span(end - len(self._values[n]), end)))
        return spans
