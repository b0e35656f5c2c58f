"""Thins repeated lines out, so that memory grows with a job's processes and never with its bytes.

It is done on each block, and again whenever the kept rows pile up. Rows fold only within a `run`, which ends wherever
a run of the job may have. A row that stands for lines of another template is `blurred`.
"""

from collections.abc import Callable
from typing import cast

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

Fold = Callable[[pl.DataFrame], pl.DataFrame]


class RowBuffer:
    def __init__(self, fold: Fold) -> None:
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
        if rows.height > MOST_ROWS and rows.filter(pl.col("kind") != SCRIPT)["who"].n_unique() > MOST_ROWS // 2:
            # Something that changes from line to line, in front of NCCL's prefix, may have passed for a name.
            text = pl.col("text")
            rows = self._fold(rows.with_columns(who=prefixes.speaker_key(text, prefixes.head(text)).hash()))
        return rows


def fold_script(rows: pl.DataFrame) -> pl.DataFrame:
    """A script's lines without an anchor. Fewer are kept of very long ones."""
    share = min(1, _USUAL_BYTES / cast(float, rows["bytes"].mean() or 1))
    budget = int(SCRIPT_ROWS * share)
    return _thinned(*_with_few_templates(rows, share), budget, least=3) if rows.height > budget else rows


def fold_nccl(rows: pl.DataFrame) -> pl.DataFrame:
    """Of its chatter and of each kind of collective, a speaker's first and last are enough."""
    return _thinned(rows, _repeats(rows, _key(*_SPEAKER, "kind", "topic")), 0)


def fold_events(rows: pl.DataFrame) -> pl.DataFrame:
    """The lines with an anchor, folded as little as will do. A speaker's first and last of each pattern always stay."""
    if rows.height <= EVENT_ROWS:
        return rows
    rows = _thinned(rows, _repeats(rows, _key(*_SPEAKER, "topic")), EVENT_ROWS)
    allowed = _ROWS_PER_SPEAKER * rows.select(_key(*_SPEAKER).n_unique()).item()
    for coarser in (("pattern", "opening"), ("pattern",)):
        numbered = int(rows["numbered"].sum())
        if rows.height - numbered > EVENT_ROWS + allowed:
            key = pl.when("numbered").then(_key(*_SPEAKER, "topic")).otherwise(_key(*_SPEAKER, *coarser))
            rows = _thinned(rows, _repeats(rows, key), EVENT_ROWS + numbered, blurs=True)
    if rows.height > MOST_ROWS + allowed:
        rows = _thinned(rows, _repeats(rows, _key(*_SPEAKER, "pattern")), MOST_ROWS // 2, blurs=True)
    return rows


def _key(*columns: str) -> pl.Expr:
    key = pl.lit(0, pl.UInt64)
    for column in columns:
        key = key * 0x100000001B3 ^ pl.col(column).cast(pl.UInt64)
    return key


def _repeats(rows: pl.DataFrame, key: pl.Expr) -> pl.Series:
    """For each key, the numbers of its rows."""
    return rows.select(key=key).with_row_index("row").group_by("key").agg("row")["row"]


def _with_few_templates(rows: pl.DataFrame, share: float) -> tuple[pl.DataFrame, pl.Series]:
    """Leaves each speaker its commonest, first and latest templates, and makes one of the rest. With its repeats."""
    repeats = _repeats(rows, _key(*_SPEAKER, "topic"))
    lasts = repeats.list.last()
    speakers = rows.select(_key(*_SPEAKER)).to_series().rechunk().gather(lasts)
    counts = speakers.unique_counts()
    most = min(max(int(_TEMPLATES * share) // len(counts), _TEMPLATES_PER_SPEAKER.start), _TEMPLATES_PER_SPEAKER.stop)
    if not counts.gt(most + 1).any():
        return rows, repeats

    upto = rows["weight"].rechunk().gather(repeats.explode()).cum_sum().gather(repeats.list.len().cum_sum() - 1)
    templates = pl.DataFrame({"speaker": speakers, "last": lasts, "weight": upto - upto.shift(fill_value=0)})
    number, quarter = pl.col("number"), most // 4
    commonest = number.sort_by("weight", descending=True, maintain_order=True).head(quarter)
    chosen = (
        templates.with_row_index("number")
        .sort("last")
        .group_by("speaker")
        .agg(commonest=commonest, first=number.head(quarter), latest=number.tail(2 * quarter))
    )
    kept = repeats.gather(pl.concat([chosen[name].explode() for name in ("commonest", "first", "latest")]).unique())
    is_kept = marked(kept.explode(), rows.height)
    rows = rows.with_columns(topic=pl.when(is_kept).then("topic").otherwise(0), blurred=pl.col("blurred") | ~is_kept)
    return rows, _repeats(rows, _key(*_SPEAKER, "topic"))


def _thinned(rows: pl.DataFrame, repeats: pl.Series, budget: int, least: int = 2, blurs: bool = False) -> pl.DataFrame:
    """Keeps each key's first rows, its last, and some evenly between. A kept row also weighs for those before it."""
    counts = repeats.list.len().cast(pl.Int64)
    each = least
    while each < budget and counts.clip(upper_bound=2 * each).sum() <= budget:
        each *= 2
    if not counts.gt(each).any():
        return rows
    order = repeats.explode()
    upto = rows["weight"].rechunk().gather(order).cum_sum()
    picks = _picks(counts, upto, each)
    upto = upto.gather(picks)
    kept = pl.DataFrame({"row": order.gather(picks), "weight": upto - upto.shift(fill_value=0)}).sort("row")
    rows = rows[kept["row"]]
    return rows.with_columns(kept["weight"], rows["blurred"] | (kept["weight"] > rows["weight"]) & blurs)


def _picks(counts: pl.Series, upto: pl.Series, each: int) -> pl.Series:
    """Up to `each` places in each stretch of `counts` rows. `upto` is the running sum of their weights."""
    head, between = max(each // 8, 1), each // 2 if each > 3 else 0
    ends = counts.cum_sum()
    totals = upto.gather(ends - 1)
    stretches = pl.DataFrame({"count": counts, "end": ends, "before": totals.shift(fill_value=0), "total": totals})
    count, end, before, turn = pl.col("count"), pl.col("end"), pl.col("before"), pl.col("turn")
    turns = stretches.with_columns(turn=pl.int_ranges(count.clip(upper_bound=each))).explode("turn")
    pick = pl.when((count <= each) | (turn < head)).then(end - count + turn)
    weight = before + ((turn - head + 1) * (pl.col("total") - before) + between - 1) // max(between, 1)
    spread = pl.when(turn < head + between).then(pl.lit(upto).search_sorted(weight, side="left") if between else 0)
    picks = turns.select(pick.otherwise(spread.otherwise(end - each + turn))).to_series()
    return marked(picks, len(upto)).arg_true()


def marked(rows: pl.Series, length: int) -> pl.Series:
    return pl.zeros(length, pl.Boolean, eager=True).scatter(rows, True)
