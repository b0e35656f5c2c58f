"""Reduces one block to the rows worth keeping. It runs on several threads, and nearly all in native code."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from parsers import prefixes
from parsers.scan.anchors import Anchors
from parsers.scan.blocks import Piece
from parsers.scan.folding import Fold, fold_events, fold_nccl, fold_script, marked
from parsers.scan.kinds import BLANK, SCRIPT
from parsers.scan.records import Records, records
from parsers.scan.traits import traits

_TEXT = pl.col("text")


@dataclass(frozen=True)
class Summary:
    """In each frame, `line` counts from the start of the row's `piece`, and `position` and `run` from the block's."""

    rows: dict[Fold, pl.DataFrame]  # By how they go on being folded.
    files: list[int]  # Of each piece.
    lines: list[int]  # How many lines each piece begins.
    records: int
    runs: int


def summarise(block: list[Piece], anchors: Anchors) -> Summary:
    """What costs time for every line is done only where it can differ between them, and the rest for those kept."""
    read, files = records([piece.data for piece in block]), [piece.file for piece in block]
    text, count = _with_inherited_prefixes(read), len(read.text)
    continued = read.firsts.filter(pl.Series([piece.continues for piece in block]))
    continuations = pl.concat([read.continuations, continued]).unique().sort()

    def lines_before(positions: pl.Series) -> pl.Series:
        return positions - continuations.search_sorted(positions, side="left")

    before = lines_before(read.firsts)

    def located(rows: pl.DataFrame) -> pl.DataFrame:
        position = rows["position"]
        piece = read.firsts.search_sorted(position, side="right") - 1
        # Adding to the text copies it, which would otherwise keep its whole block in memory.
        line, copy = lines_before(position + 1) - before.gather(piece), text.gather(position) + " "
        return rows.with_columns(piece=piece, line=line, text=copy)

    rows = traits(text, read.data, read.ends, anchors).with_row_index("position")
    # The line after one that may be wrapped is kept too. Before the block's first line there may have been such a one.
    is_anchored = (rows["pattern"] > 0) | rows["cut_short"].shift(fill_value=True)
    # A series of stops is one boundary, or a launcher's line for each of its workers would each make their own.
    run_ends = (rows["ends_run"] & ~rows["ends_run"].shift(fill_value=False)).arg_true()
    rows = rows.drop("cut_short", "ends_run").with_columns(
        file=_stepping(files, read.firsts, count),
        run=_stepping(range(len(run_ends) + 1), pl.concat([read.firsts[:1], run_ends]), count),
        weight=pl.lit(1, pl.Int64),
        blurred=False,
        bytes=text.str.len_bytes(),
    )
    is_own, is_said = rows["kind"] == SCRIPT, rows["kind"] != BLANK
    parts: dict[Fold, pl.Series] = {
        fold_events: is_anchored & is_said,
        fold_script: ~is_anchored & is_own,
        fold_nccl: ~is_anchored & ~is_own & is_said,
    }
    kept = {fold: located(fold(_where(rows, part))) for fold, part in parts.items() if part.any()}
    lines = pl.concat([before, pl.Series([count - len(continuations)], dtype=before.dtype)]).diff().tail(-1)
    return Summary(kept, files, lines.to_list(), count, len(run_ends))


def _where(rows: pl.DataFrame, wanted: pl.Series) -> pl.DataFrame:
    """Most blocks are all of one sort but for their first row, and a slice copies nothing."""
    return rows[1:] if not wanted[0] and wanted[1:].all() else rows.filter(wanted)


def _stepping(values: Sequence[int], starts: pl.Series, count: int) -> pl.Expr:
    """A column that takes each of the rising values from its start on."""
    if values[0] == values[-1]:
        return pl.lit(values[0], pl.UInt32)
    steps = starts.search_sorted(pl.int_range(count, dtype=pl.UInt32, eager=True), side="right") - 1
    return pl.lit(pl.Series(values, dtype=pl.UInt32).gather(steps))


def _with_inherited_prefixes(read: Records) -> pl.Series:
    """What follows a carriage return has the prefix of its line."""
    if read.continuations.is_empty():
        return read.text
    has_own = ~pl.lit(marked(read.continuations, len(read.text))) | (pl.col("head") != "")
    inherited = pl.when(has_own).then("head").forward_fill().fill_null("")
    with_heads = read.text.to_frame().with_columns(head=prefixes.head(_TEXT))
    return with_heads.select(text=pl.when(has_own).then(_TEXT).otherwise(inherited + _TEXT)).to_series()
