"""Sorts every line by who printed it and by its kind: NCCL's chatter, its collectives, or the script's own.

Each pass here costs about as much as grep, so a line meets only the patterns that its kind needs.
"""

import polars as pl

from parsers import prefixes
from parsers.lines import LineKind
from parsers.scan.anchors import Feature

KINDS: tuple[LineKind, ...] = ("script", "nccl", "collective")
SCRIPT, NCCL, COLLECTIVE, BLANK = range(len(KINDS) + 1)

_TIME = prefixes.for_polars(rf"\d\d:\d\d:\d\d(?:[.,]\d+)?|{prefixes.RECORD}")
_PLATFORMS_TIME = prefixes.for_polars(rf"^(?:{prefixes.RECORD})?[\d-]{{10}}T[\d:.]{{8,18}}")
_SAMPLED = 64
_TEXT = pl.col("text")


def classified(text: pl.Series, features: frozenset[Feature] = frozenset(Feature)) -> pl.DataFrame:
    """Each line's `kind`, a hash of `who` printed it, and for a collective a hash of its `topic`.

    `who` may tell apart more than processes, such as NCCL's threads, but never fewer.
    """
    frame = text.to_frame("text")
    if Feature.NCCL_LINES not in features:
        return _plain(frame, features)
    frame = frame.with_columns(nccl_at=_TEXT.str.find(Feature.NCCL_LINES.value))
    if not frame["nccl_at"].has_nulls():
        return _nccl(frame)
    frame = frame.with_row_index()
    parts = [frame.filter(pl.col("nccl_at").is_null()), frame.drop_nulls("nccl_at")]
    results = pl.concat([_plain(parts[0], features), _nccl(parts[1])])
    places = pl.concat([part["index"] for part in parts])
    return results[places.clone().scatter(places, frame["index"])]


def _plain(frame: pl.DataFrame, features: frozenset[Feature]) -> pl.DataFrame:
    head = frame.select(prefixes.head(_TEXT)).to_series()
    who = pl.lit(timeless(head).hash())
    kind = pl.when(_TEXT.str.len_bytes() == head.str.len_bytes()).then(BLANK)
    tag = prefixes.script_tag(_TEXT) if Feature.RANK_TAGS in features else pl.lit(None, pl.String)
    return frame.select(
        kind=kind.otherwise(SCRIPT).cast(pl.UInt8),
        who=who ^ tag.hash(1),
        topic=pl.lit(0, pl.UInt64),
    )


def _nccl(frame: pl.DataFrame) -> pl.DataFrame:
    start, raw = pl.col("nccl_at"), _TEXT.cast(pl.Binary)
    frame = frame.with_columns(end=_TEXT.str.find(": opCount ", literal=True))
    is_collective = pl.col("end").is_not_null()
    operation = raw.bin.slice(start, (pl.col("end") - start).clip(0, 40))
    communicator = raw.bin.slice(_TEXT.str.find(" comm 0x", literal=True), 20)
    return frame.select(
        kind=pl.when(is_collective).then(COLLECTIVE).otherwise(NCCL).cast(pl.UInt8),
        who=timeless(frame.select(_TEXT.str.head(start)).to_series()).hash(),
        topic=pl.when(is_collective).then(operation.hash() ^ communicator.hash(1)).otherwise(0),
    )


def timeless(prefix: pl.Series) -> pl.Series:
    """A sample is enough to decide: a time left in only keeps some lines from folding until later."""
    sample = prefix.gather_every(len(prefix) // _SAMPLED + 1)
    if sample.str.contains(_PLATFORMS_TIME).any():  # It is far cheaper to take off than a time just anywhere.
        prefix, sample = (each.str.replace(_PLATFORMS_TIME, "") for each in (prefix, sample))
    return prefix.str.replace_all(_TIME, "") if sample.str.contains(_TIME).any() else prefix
