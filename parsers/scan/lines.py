"""Turns the kept rows into `Line`s: masked, pulled apart where two processes wrote at once, and with their stamps."""

from collections.abc import Sequence

import polars as pl

from parsers import prefixes
from parsers.lines import Line, Speaker
from parsers.pattern import Pattern
from parsers.scan.anchors import Anchors
from parsers.scan.kinds import BLANK, KINDS, classified
from parsers.secrets import mask_lines
from parsers.stamps import parse_stamp, stamp_text

POSITIONS_PER_RECORD = 8

_TEXT = pl.col("text")
_BAR_END = r"(?:[a-zB]/s|s/[a-z]{2,9})(?:,[^\]]*)?\]"
_GLUE = [
    (r"[^\s:>\]]|\]", r"\[(?:rank|default)\d+\]:"),
    (rf"[\d.]|[a-z]{{2}}|{_BAR_END}", r"\[(?:rank|Rank|RANK):? \d+\] "),
    (rf"[^\s:>\]\)]|{_BAR_END}", r"\[[EWF](?:\d{3,4} [\d:.]+)? \w+\.[ch]pp:\d+\]"),
    (r"[a-z] [a-z]{2,20}: |/[nN]\] |\(Pdb\) ", r"\[rank\d+\]:\[[EWF]"),  # After a prompt.
    (_BAR_END, r"[^\s\]]"),
]
_CONTROLS = bytes([*range(9), 11, 12, *range(14, 32), 127])


def kept_lines(
    rows: pl.DataFrame, names: Sequence[str], anchors: Anchors
) -> tuple[list[Line], list[tuple[int, Pattern]], int]:
    """The lines, each pattern that may match with its line's index, and how many secrets were masked."""
    rows = rows.select("file", "line", "position", "kind", "weight", _TEXT.str.strip_suffix(" "))
    rows = rows.with_columns(head=prefixes.head(_TEXT))
    rows = _unglued(rows.with_columns(speaker=prefixes.speaker_key(_TEXT, pl.col("head"))))
    if rows.is_empty():
        return [], [], 0
    data, masked = mask_lines(("\n".join(rows["text"]) + "\n").encode().translate(None, _CONTROLS))
    rows = rows.with_columns(pl.read_lines(data, name="text")["text"])
    columns = rows.lazy().with_columns(head=prefixes.head(_TEXT))
    # polars works on the columns while Python, on the other core, finds the candidates and reads the prefixes.
    pending = columns.select(
        "line",
        "position",
        _TEXT.str.strip_chars_end(),
        pl.col("head").str.len_chars(),
        "kind",
        "weight",
        stamp_text(pl.col("head"), _TEXT.str.strip_prefix(pl.col("head"))).alias("stamp"),
    ).collect(background=True)
    candidates = _candidates(anchors, data, rows["text"])
    speakers = _speakers(rows, names)
    *fields, kind_numbers, weights, stamp_texts = (column.to_list() for column in pending.fetch_blocking())
    kinds, stamps = [KINDS[number] for number in kind_numbers], [text and parse_stamp(text) for text in stamp_texts]
    return list(map(Line, speakers, *fields, kinds, weights, stamps)), candidates, masked


def _candidates(anchors: Anchors, data: bytes, text: pl.Series) -> list[tuple[int, Pattern]]:
    hits = anchors.hits(data, (text.str.len_bytes() + 1).cum_sum())
    rows, indexes = pl.DataFrame({"row": hits.rows, "index": hits.patterns}).unique().sort("row", "index")
    return list(zip(rows.to_list(), map(anchors.patterns.__getitem__, indexes.to_list()), strict=True))


def _speakers(rows: pl.DataFrame, names: Sequence[str]) -> list[Speaker]:
    """One for each row. Rows with the same prefixes share theirs, however their text is indented."""
    rows, same = rows.select("file", "speaker", bare=prefixes.unspaced(pl.col("speaker"))), ["file", "bare"]
    distinct = rows.unique(same, keep="first", maintain_order=True)
    speakers = [prefixes.speaker_of(names[file], key) for file, key, _ in distinct.iter_rows()]
    indexes = rows.join(distinct.with_row_index(), on=same, maintain_order="left")["index"]
    return [speakers[index] for index in indexes.to_list()]


def _unglued(rows: pl.DataFrame) -> pl.DataFrame:
    """A record that starts in mid-line becomes a row of its own, under the same platform prefix."""
    rows = rows.with_columns(position=pl.col("position") * POSITIONS_PER_RECORD)
    is_glued = _TEXT.str.contains(prefixes.for_polars("|".join(f"(?:{end})(?:{start})" for end, start in _GLUE)))
    rows = rows.with_columns(glued=is_glued)
    if not rows["glued"].any():
        return rows
    parts = _TEXT
    for end, start in _GLUE:
        parts = parts.str.replace_all(prefixes.for_polars(f"({end})({start})"), "${1}\n${2}")
    glued = rows.filter("glued").with_columns(parts.str.split("\n")).explode("text")
    part = pl.int_range(pl.len()).over("position")
    platform = pl.col("head").str.replace(r"(?:\[(?:rank|default)[0-9]+\]: ?)+$", "")
    head = pl.when(part == 0).then("head").otherwise(platform + prefixes.head(_TEXT))
    glued = glued.with_columns(
        speaker=prefixes.speaker_key(_TEXT, head),
        position=pl.col("position") + part.clip(upper_bound=POSITIONS_PER_RECORD - 1),
        weight=pl.when(part == 0).then("weight").otherwise(1),
    )
    glued = glued.with_columns(classified(glued["text"])["kind"]).filter(pl.col("kind") != BLANK)
    return pl.concat([rows.filter(~pl.col("glued")), glued]).sort("position", maintain_order=True)
