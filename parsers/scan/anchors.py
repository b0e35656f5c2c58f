"""Finds every pattern's anchors in one pass, so that a bigger catalogue costs no time."""

import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache

import hyperscan
import polars as pl

from parsers.hyperscan_cache import database_of
from parsers.pattern import Pattern, RegexAnchor

_ID_BITS = 16
_FIRST_FEATURE = 2**_ID_BITS - 16


class Feature(Enum):
    """What a block may lack altogether, which spares its lines a pattern each."""

    RANK_TAGS = r'(?i)rank"?[ :=_]{0,2}\d'
    NCCL_LINES = " NCCL (?:INFO|WARN|ATTN) "


@dataclass(frozen=True)
class Hits:
    rows: pl.Series
    patterns: pl.Series  # For each of the rows, an index into the patterns. A row with several anchors repeats.
    features: frozenset[Feature]


class Anchors:
    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self.patterns = patterns
        anchors = [
            (anchor if isinstance(anchor, RegexAnchor) else re.escape(anchor), index, 0)
            for index, pattern in enumerate(patterns)
            for anchor in pattern.anchors
        ]
        anchors += ((f.value, index, hyperscan.HS_FLAG_SINGLEMATCH) for index, f in enumerate(Feature, _FIRST_FEATURE))
        expressions, ids, flags = zip(*anchors, strict=True)
        self._database = database_of([expression.encode() for expression in expressions], ids, flags)
        self._database.scratch = hyperscan.Scratch(self._database)
        # Each match takes the interpreter lock, which two scans at once would spend their time fighting over.
        self._scanning = threading.Lock()

    def hits(self, data: bytes, line_ends: pl.Series) -> Hits:
        found: list[int] = []
        with self._scanning:
            self._database.scan(data, lambda index, start, end, flags, context: found.append(end << _ID_BITS | index))
        matches = pl.Series(found, dtype=pl.UInt64)
        ids = (matches % 2**_ID_BITS).cast(pl.UInt16)
        is_anchor, seen = ids < _FIRST_FEATURE, set(ids.filter(ids >= _FIRST_FEATURE))
        # An anchor may end on the newline itself.
        rows = line_ends.search_sorted((matches.filter(is_anchor) // 2**_ID_BITS).cast(line_ends.dtype), side="left")
        features = frozenset(feature for index, feature in enumerate(Feature, _FIRST_FEATURE) if index in seen)
        return Hits(rows, ids.filter(is_anchor), features)

    def rows_with(self, hits: Hits, flag: str) -> pl.Series:
        flags = pl.Series([bool(getattr(pattern, flag)) for pattern in self.patterns])
        return hits.rows.filter(flags.gather(hits.patterns))


@lru_cache(maxsize=4)
def anchors_of(patterns: tuple[Pattern, ...]) -> Anchors:
    return Anchors(patterns)
