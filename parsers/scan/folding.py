"""Thins repeated lines out, so that memory grows with a job's processes and never with its bytes.

It is done on each block, and again whenever the kept rows pile up. Rows fold only within a `run`, which ends wherever
a run of the job may have. A row that stands for lines of another template is `blurred`.
"""

from collections.abc import Callable

import polars as pl

from parsers import prefixes
from parsers.scan.kinds import SCRIPT

EVENT_ROWS = 40_000  # Up to this many rows with an anchor, none is folded,
SCRIPT_ROWS = 12_000  # and up to this many of a script's other lines.
MOST_ROWS = 400_000  # Of those that name processes, beyond what each speaker is allowed.
_ROWS_PER_SPEAKER = 16
_USUAL_BYTES = 300
_TEMPLATES = 24_000  # The speakers share them,
_TEMPLATES_PER_SPEAKER = range(4, 1500)  # within these bounds.
_ROWS_BETWEEN_FOLDS = 60_000
_SPEAKER = ("run", "file", "who")
_WEIGHT = pl.col("weight")


class RowBuffer:
    def __init__(self, fold: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
        self._fold = fold
        self._frames: list[pl.DataFrame] = []
        self._unfolded = 0

    def add(self, rows: pl.DataFrame) -> None:
        self._frames.append(rows)
        self._unfolded += rows.height
        if self._unfolded > max(_ROWS_BETWEEN_FOLDS, 2 * self._frames[0].height):
            self._frames, self._unfolded = [self.rows()], 0

    def rows(self) -> pl.DataFrame:
        rows = self._fold(pl.concat(self._frames))
        if rows.height > MOST_ROWS:
            # Something that changes from line to line, in a prefix of unknown form, may have passed for a name.
            text = pl.col("text")
            rows = self._fold(rows.with_columns(who=prefixes.speaker_key(text, prefixes.head(text)).hash()))
        return rows.rechunk()


def fold_bulk(rows: pl.DataFrame) -> pl.DataFrame:
    """The lines without an anchor. Of NCCL's chatter, each speaker's first and last are enough."""
    is_own = rows["kind"] == SCRIPT
    own, nccl = rows.filter(is_own), rows.filter(~is_own)
    share = min(1, _USUAL_BYTES * own.height / max(int(own["bytes"].sum()), 1))  # Fewer are kept of very long lines.
    if own.height > SCRIPT_ROWS * share:
        own = _thinned(_with_few_templates(own, share), _key(*_SPEAKER, "topic"), int(SCRIPT_ROWS * share), least=3)
    return own.merge_sorted(_thinned(nccl, _key(*_SPEAKER, "kind", "topic"), 0), "position")


def fold_events(rows: pl.DataFrame) -> pl.DataFrame:
    """The lines with an anchor, folded as little as will do. A speaker's first and last of each pattern always stay."""
    if rows.height <= EVENT_ROWS:
        return rows
    rows = _thinned(rows, _key(*_SPEAKER, "topic"), EVENT_ROWS)
    allowed = _ROWS_PER_SPEAKER * rows.select(_key(*_SPEAKER).n_unique()).item()
    for coarser in (("pattern", "opening"), ("pattern",)):
        if rows.filter(~pl.col("numbered")).height > EVENT_ROWS + allowed:
            key = pl.when("numbered").then(_key(*_SPEAKER, "topic")).otherwise(_key(*_SPEAKER, *coarser))
            rows = _thinned(rows, key, EVENT_ROWS + rows.filter("numbered").height, blurs=True)
    if rows.height > MOST_ROWS + allowed:
        rows = _thinned(rows, _key(*_SPEAKER, "pattern"), MOST_ROWS // 2, blurs=True)
    return rows


def _key(*columns: str) -> pl.Expr:
    key = pl.lit(0, pl.UInt64)
    for column in columns:
        key = key * 0x100000001B3 ^ pl.col(column).cast(pl.UInt64)
    return key


def _with_few_templates(rows: pl.DataFrame, share: float) -> pl.DataFrame:
    """Leaves each speaker its commonest, first and latest templates, and makes one of all the rest."""
    keyed = rows.select("position", _WEIGHT, speaker=_key(*_SPEAKER), key=_key(*_SPEAKER, "topic"))
    templates = keyed.group_by("key").agg(pl.col("speaker").first(), _WEIGHT.sum(), pl.col("position").last())
    counts = templates["speaker"].unique_counts()
    most = min(max(int(_TEMPLATES * share) // len(counts), _TEMPLATES_PER_SPEAKER.start), _TEMPLATES_PER_SPEAKER.stop)
    if not counts.gt(most + 1).any():
        return rows

    def among_first(count: int, column: str, descending: bool) -> pl.Expr:
        return pl.col(column).rank("ordinal", descending=descending).over("speaker") <= count

    kept = templates.sort("position").filter(
        among_first(most // 4, "weight", True)
        | among_first(most // 4, "position", False)
        | among_first(most // 2, "position", True)
    )
    is_kept = keyed["key"].is_in(kept["key"].implode())
    return rows.with_columns(topic=pl.when(is_kept).then("topic").otherwise(0), blurred=pl.col("blurred") | ~is_kept)


def _thinned(rows: pl.DataFrame, key: pl.Expr, budget: int, least: int = 2, blurs: bool = False) -> pl.DataFrame:
    """Keeps each key's first rows, its last, and some evenly between. A kept row also weighs for those before it."""
    if rows.is_empty():
        return rows
    groups = rows.select(key=key).with_row_index("row").group_by("key").agg("row")["row"]
    order, counts = groups.explode(), groups.list.len().cast(pl.Int64)
    ends = counts.cum_sum()
    group = pl.zeros(rows.height, pl.UInt32, eager=True).scatter(ends[:-1], 1).cum_sum()
    each = least
    while each < budget and counts.clip(upper_bound=2 * each).sum() <= budget:
        each *= 2
    head, between = max(each // 8, 1), each // 2 if each > 3 else 0
    weight = rows["weight"].gather(order).cast(pl.Int64)
    upto = weight.cum_sum()
    to_end = ends.gather(group) - pl.int_range(rows.height, eager=True)
    count = counts.gather(group)
    is_kept = (count <= each) | (count - to_end < head) | (to_end <= each - head - between)
    if between:
        before = (upto - weight).gather(ends - counts)
        within, total = upto - before.gather(group), (upto.gather(ends - 1) - before).gather(group)
        is_kept |= within * between // total != (within - weight) * between // total
    places, upto = order.filter(is_kept), upto.filter(is_kept)
    weights = rows["weight"].clone().scatter(places, (upto - upto.shift(fill_value=0)).cast(pl.UInt64))
    blurred = rows["blurred"] | (weights > rows["weight"]) if blurs else rows["blurred"]
    is_left = pl.zeros(rows.height, pl.Boolean, eager=True).scatter(places, True)
    return rows.with_columns(weights, blurred).filter(is_left)
