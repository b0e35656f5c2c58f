"""Reduces one block to the rows worth keeping. It runs on several threads, and nearly all in native code."""

import string
from dataclasses import dataclass

import polars as pl

from parsers import prefixes
from parsers.scan.anchors import Anchors
from parsers.scan.blocks import Piece
from parsers.scan.folding import fold_bulk, fold_events
from parsers.scan.kinds import BLANK, SCRIPT, classified, timeless
from parsers.scan.records import records

_NOT_WORDS = f"{string.digits}abcdef{string.punctuation} \t\r▏▎▍▌▋▊▉█━".encode()
_AS_ASCII = bytes(byte if byte < 128 else 64 + byte % 64 for byte in range(256))
_OPENING = 20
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
    files, hits = [piece.file for piece in block], anchors.hits(data, frame["end"])
    text = _with_inherited_prefixes(frame) if b"\r" in data else frame["text"]
    firsts = frame["piece"].search_sorted(pl.int_range(len(block), dtype=pl.UInt32, eager=True))
    continued = firsts.filter(pl.Series([piece.continues for piece in block]))
    begun = frame["starts_line"].scatter(continued, False).cast(pl.UInt32).cum_sum()
    before = begun.shift(fill_value=0).gather(firsts)

    def marked(rows: pl.Series) -> pl.Series:
        return pl.zeros(frame.height, pl.Boolean, eager=True).scatter(rows.filter(rows < frame.height), True)

    def located(rows: pl.DataFrame) -> pl.DataFrame:
        piece = frame["piece"].gather(rows["position"])
        # Adding to the text copies it, which would otherwise keep its whole block in memory.
        line, copy = begun.gather(rows["position"]) - before.gather(piece), text.gather(rows["position"]) + " "
        return rows.with_columns(piece=piece, line=line, text=copy).filter(pl.col("kind") != BLANK)

    ends_run = marked(anchors.rows_with(hits, "ends_run"))
    rows = classified(text, hits.features).with_row_index("position")
    rows = rows.with_columns(
        file=pl.Series(files, dtype=pl.UInt32).gather(frame["piece"]),
        # A series of stops is one boundary, or a launcher's line for each of its workers would each make their own.
        run=(ends_run & ~ends_run.shift(fill_value=False)).cum_sum(),
        weight=pl.lit(1, pl.UInt64),
        pattern=pl.zeros(frame.height, pl.UInt16, eager=True).scatter(hits.rows, hits.patterns + 1),
        numbered=marked(anchors.rows_with(hits, "numbered")),
        blurred=False,
        bytes=text.str.len_bytes().cast(pl.UInt64),
    )
    # The line after one that may be wrapped is kept too. Before the block's first line there may have been such a one.
    followers = (anchors.rows_with(hits, "cut_short") + 1).append(pl.Series([0], dtype=hits.rows.dtype))
    is_anchored = marked(pl.concat([hits.rows, followers]))
    rows = _with_topics(rows, text, data)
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


def _templates(text: pl.Series, wanted: pl.Series, data: bytes) -> pl.Series:
    """The wanted lines' letters, without their numbers, punctuation and progress bars."""
    if not wanted.any():
        return text.clear()
    are_most = 3 * wanted.sum() > len(wanted)  # Then it is cheaper to take the block as it is than to pick them out.
    lines = data if are_most else text.filter(wanted).str.join("\n").cast(pl.Binary).item() + b"\n"
    letters = pl.read_lines(lines.translate(_AS_ASCII, _NOT_WORDS), name="text")["text"]
    return letters.filter(wanted) if are_most else letters


def _with_topics(rows: pl.DataFrame, text: pl.Series, data: bytes) -> pl.DataFrame:
    """A script's line shares its `topic` with its repeats. Where numbers name processes, they are part of it."""
    is_exact, is_loose = rows["numbered"], ~rows["numbered"] & ((rows["kind"] == SCRIPT) | (rows["pattern"] > 0))
    templates, loose, exact = _templates(text, is_loose, data), is_loose.arg_true(), is_exact.arg_true()
    topic = rows["topic"].clone().scatter(loose, templates.hash()).scatter(exact, timeless(text.gather(exact)).hash())
    openings = templates.filter(rows["pattern"].gather(loose) > 0).str.head(_OPENING).hash()
    opening = pl.zeros(rows.height, pl.UInt64, eager=True).scatter(
        (is_loose & (rows["pattern"] > 0)).arg_true(), openings
    )
    return rows.with_columns(topic=topic, opening=opening)
