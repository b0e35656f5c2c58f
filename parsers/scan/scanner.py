"""Runs the blocks through a few threads, in order, and keeps what they leave folded."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from parsers.facts import Gap
from parsers.lines import Line, Twin
from parsers.pattern import Pattern
from parsers.scan import blocks
from parsers.scan.anchors import Anchors, anchors_of
from parsers.scan.blocks import Piece
from parsers.scan.folding import Fold, RowBuffer
from parsers.scan.lines import kept_lines
from parsers.scan.summary import Summary, summarise
from parsers.scan.twins import without_twins
from parsers.sources import Log
from parsers.threads import mapped


@dataclass
class LogSize:
    name: str
    bytes: int = 0
    lines: int = 0


@dataclass
class Reading:
    lines: list[Line] = field(default_factory=list)
    candidates: list[tuple[int, Pattern]] = field(default_factory=list)  # With an index into `lines`.
    masked_secrets: int = 0
    gaps: list[Gap] = field(default_factory=list)
    twins: list[Twin] = field(default_factory=list)


@dataclass(frozen=True)
class Scan:
    logs: list[LogSize]
    rows: pl.DataFrame
    anchors: Anchors

    def read(self, with_twins: bool) -> Reading:
        if self.rows.is_empty():
            return Reading()
        names = [log.name for log in self.logs]
        rows, twins = without_twins(self.rows, names) if with_twins else (self.rows, [])
        lines, candidates, masked = kept_lines(rows, names, self.anchors)
        counts: Counter[int | None] = Counter(twin.model for twin in twins)
        for speaker in {line.speaker for line in lines} if twins else ():
            speaker.twins = counts[speaker.task]
        return Reading(lines, candidates, masked, list(_gaps(self.rows, names, lines)), twins)


def scan(logs: Iterable[Log], patterns: Sequence[Pattern]) -> Scan:
    anchors, kept = anchors_of(tuple(patterns)), _Kept()
    for summary in mapped(partial(summarise, anchors=anchors), blocks.blocks(kept.pieces(logs), blocks.BLOCK_BYTES)):
        kept.add(summary)
    return Scan(kept.logs, kept.rows(), anchors)


def _gaps(rows: pl.DataFrame, names: Sequence[str], lines: Sequence[Line]) -> Iterator[Gap]:
    """One at the end of each file that lost lines unlike any that were kept."""
    lost = rows.filter(pl.col("blurred") & (pl.col("weight") > 1))
    files = lost.group_by("file", maintain_order=True).agg(pl.col("numbered").any(), pl.col("pattern").gt(0).any())
    last = {line.file: line for line in lines} if files.height else {}
    for file, hides_ranks, has_errors in files.iter_rows():
        yield Gap(line=last[names[file]], tag="messages" if has_errors else "output", hides_ranks=hides_ranks)


class _Kept:
    def __init__(self) -> None:
        self.logs: list[LogSize] = []
        self._records = 0
        self._runs = 0
        self._buffers: dict[Fold, RowBuffer] = {}

    def pieces(self, logs: Iterable[Log]) -> Iterator[Piece]:
        for log in logs:
            self.logs.append(LogSize(log.name))
            yield from blocks.pieces(len(self.logs) - 1, self._measured(log.chunks), blocks.BLOCK_BYTES)

    def _measured(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.logs[-1].bytes += len(chunk)
            yield chunk

    def add(self, summary: Summary) -> None:
        lines_before = []
        for file, lines in zip(summary.files, summary.lines, strict=True):
            lines_before.append(self.logs[file].lines)
            self.logs[file].lines += lines
        for fold, rows in summary.rows.items():
            self._buffers.setdefault(fold, RowBuffer(fold)).add(
                rows.with_columns(
                    line=pl.col("line").cast(pl.Int64) + pl.Series(lines_before, dtype=pl.Int64).gather(rows["piece"]),
                    position=pl.col("position").cast(pl.Int64) + self._records,
                    run=pl.col("run") + self._runs,
                ).drop("piece")
            )
        self._records += summary.records
        self._runs += summary.runs

    def rows(self) -> pl.DataFrame:
        folded = [buffer.rows() for buffer in self._buffers.values()]
        return pl.concat(folded).sort("position") if folded else pl.DataFrame()
