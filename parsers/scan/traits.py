"""What decides whether a line folds with another: its speaker and kind, its template, and its anchors."""

import string

import polars as pl

from parsers.scan.anchors import Anchors
from parsers.scan.folding import marked
from parsers.scan.kinds import SCRIPT, classified, timeless

_NOT_WORDS = f"{string.digits}abcdef{string.punctuation} \t\r▏▎▍▌▋▊▉█━".encode()
_AS_ASCII = bytes(byte if byte < 128 else 64 + byte % 64 for byte in range(256))
_OPENING = 20
_SAMPLED_EVERY = 17
_FLAGS = ("numbered", "ends_run", "cut_short")


def traits(text: pl.Series, data: bytes, ends: pl.Series, anchors: Anchors) -> pl.DataFrame:
    """A row for each line. In a storm most lines are copies of others, and each is looked at once."""
    sample = text.gather_every(_SAMPLED_EVERY)
    if sample.hash().n_unique() > 0.9 * len(sample):
        return _traits(text, data, ends, anchors)
    copies = text.hash().to_frame("hash").with_row_index()
    distinct = copies.unique("hash")
    text = text.gather(distinct["index"])
    numbers = copies.join(distinct.with_row_index("number"), "hash", maintain_order="left")["number"]
    return _traits(text, _joined(text), (text.str.len_bytes() + 1).cum_sum(), anchors)[numbers]


def _traits(text: pl.Series, data: bytes, ends: pl.Series, anchors: Anchors) -> pl.DataFrame:
    hits = anchors.hits(data, ends)
    rows = classified(text, hits.features)
    if hits.rows.is_empty():  # As in most blocks of a large log.
        is_own, none = rows["kind"] == SCRIPT, dict.fromkeys(_FLAGS, False)
        topic = _templates(text, is_own, data).hash()
        topic = topic if is_own.all() else rows["topic"].clone().scatter(is_own.arg_true(), topic)
        return rows.with_columns(pattern=pl.lit(0, pl.UInt16), **none, topic=topic, opening=pl.lit(0, pl.UInt64))
    rows = rows.with_columns(
        pattern=pl.zeros(len(text), pl.UInt16, eager=True).scatter(hits.rows, hits.patterns + 1),
        **{flag: marked(anchors.rows_with(hits, flag), len(text)) for flag in _FLAGS},
    )
    return _with_topics(rows, text, data)


def _joined(text: pl.Series) -> bytes:
    data: bytes = text.str.join("\n").cast(pl.Binary).item()
    return data + b"\n"


def _templates(text: pl.Series, wanted: pl.Series, data: bytes) -> pl.Series:
    """The wanted lines' letters, without their numbers, punctuation and progress bars."""
    if not wanted.any():
        return text.clear()
    are_most = 3 * wanted.sum() > len(wanted)  # Then it is cheaper to take the block as it is than to pick them out.
    lines = data if are_most else _joined(text.filter(wanted))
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
