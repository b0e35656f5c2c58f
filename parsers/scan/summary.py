"""Reduces one block to the rows worth keeping. It runs on several threads, and nearly all in native code."""

from dataclasses import dataclass

import polars as pl

from parsers import prefixes
from parsers.scan.anchors import Anchors
from parsers.scan.blocks import Piece
from parsers.scan.folding import fold_bulk, fold_events
from parsers.scan.kinds import BLANK
from parsers.scan.records import records
from parsers.scan.traits import traits

_TEXT = pl.col("text")


@dataclass(frozen=True)
class Summary:
    """In both frames, `line` counts from the start of the row's `piece`, and `position` and `run` from the block's."""

    anchored: pl.DataFrame
    bulk: pl.DataFrame
    files: list[int]  # Of each piece.
    lines: list[int]  # How many lines each piece begins.
    records: int
    runs: int


def summarise(block: list[Piece], anchors: Anchors) -> Summary:
    data, frame = records([piece.data for piece in block])
    files = [piece.file for piece in block]
    text = _with_inherited_prefixes(frame) if b"\r" in data else frame["text"]
    firsts = frame["piece"].search_sorted(pl.int_range(len(block), dtype=pl.UInt32, eager=True))
    continued = firsts.filter(pl.Series([piece.continues for piece in block]))
    begun = frame["starts_line"].scatter(continued, False).cast(pl.UInt32).cum_sum()
    before = begun.shift(fill_value=0).gather(firsts)

    def located(rows: pl.DataFrame) -> pl.DataFrame:
        piece = frame["piece"].gather(rows["position"])
        # Adding to the text copies it, which would otherwise keep its whole block in memory.
        line, copy = begun.gather(rows["position"]) - before.gather(piece), text.gather(rows["position"]) + " "
        return rows.with_columns(piece=piece, line=line, text=copy).filter(pl.col("kind") != BLANK)

    rows = traits(text, data, frame["end"], anchors).with_row_index("position")
    # The line after one that may be wrapped is kept too. Before the block's first line there may have been such a one.
    is_anchored = (rows["pattern"] > 0) | rows["cut_short"].shift(fill_value=True)
    rows = rows.drop("cut_short", "ends_run").with_columns(
        file=pl.Series(files, dtype=pl.UInt32).gather(frame["piece"]),
        # A series of stops is one boundary, or a launcher's line for each of its workers would each make their own.
        run=(rows["ends_run"] & ~rows["ends_run"].shift(fill_value=False)).cum_sum(),
        weight=pl.lit(1, pl.Int64),
        blurred=False,
        bytes=text.str.len_bytes().cast(pl.UInt64),
    )
    return Summary(
        located(fold_events(rows.filter(is_anchored))),
        located(fold_bulk(rows.filter(~is_anchored))),
        files,
        pl.concat([before, begun.tail(1)]).diff().tail(-1).to_list(),
        frame.height,
        rows["run"][-1],
    )


def _with_inherited_prefixes(frame: pl.DataFrame) -> pl.Series:
    """What follows a carriage return has the prefix of its line."""
    has_own = pl.col("starts_line") | (pl.col("head") != "")
    inherited = pl.when(has_own).then("head").forward_fill().fill_null("")
    with_heads = frame.with_columns(head=prefixes.head(_TEXT))
    return with_heads.select(text=pl.when(has_own).then(_TEXT).otherwise(inherited + _TEXT)).to_series()
