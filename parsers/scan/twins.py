"""Sets apart the tasks of a very large job that printed just what another did, so that Python reads only a few of each.

Whatever is not known to be a process's own, such as its pid, has to be equal. So a rank in doubt has no twin.
"""

from collections.abc import Sequence

import polars as pl

from parsers import prefixes
from parsers.lines import KEY_SEPARATOR, Twin
from parsers.scan.kinds import NCCL, SCRIPT

LEAST_TASKS = 2_500  # A smaller job keeps enough of each rank's rounds to show a slow one.
_LEAST_ROUNDS = 3
_SECONDS_ALIKE = 5
_OWN = prefixes.for_polars(
    r"^[\w.-]+:\d+:\d+ |\d\d:\d\d:\d\d[.,]\d+|\d{3} milliseconds"
    r"|(?:comm|buff|stream) 0x[0-9a-f]+|\(0x[0-9a-f]+ in |:[\d.]+<0>"
)
_TEXT, _TASK, _KEY, _POSITION = pl.col("text"), pl.col("task"), pl.col("key"), pl.col("position")


def without_twins(rows: pl.DataFrame, names: Sequence[str]) -> tuple[pl.DataFrame, list[Twin]]:
    if rows["who"].n_unique() < LEAST_TASKS or (speakers := _speakers(rows))["task"].n_unique() < LEAST_TASKS:
        return rows, []
    labels = rows.select("file", "who").join(speakers, ["file", "who"], how="left", maintain_order="left")["task"]
    signed = _signed(rows.with_columns(labels).drop_nulls("task"))
    stories = signed.group_by("task").agg("sign", _POSITION.last(), pl.col("address").max())
    tasks = _tasks(speakers).join(stories.with_columns(pl.col("sign").hash()), "task").sort("task")
    # The two lowest ranks are drawn for all, the highest bounds the world, and the first to end is quoted.
    is_read = (pl.int_range(pl.len()) < 2) | _TASK.eq(_TASK.last()) | _POSITION.eq(_POSITION.min())
    at_a_files_end = signed.group_by("file").agg(first=_TASK.first(), last=_TASK.last())
    tasks = tasks.with_columns(model=_TASK.last().over("sign", "is_tagged"), is_read=is_read.over("sign", "is_tagged"))
    twins = tasks.filter(~pl.col("is_read"), ~_TASK.is_in([*at_a_files_end["first"], *at_a_files_end["last"]]))
    kept = rows.filter(~labels.is_in(twins["task"].implode()).fill_null(False))
    return kept, _twins(twins, signed, names)


def _speakers(rows: pl.DataFrame) -> pl.DataFrame:
    """Those under an srun label, with any rank and process that their prefixes name."""
    firsts = rows.select("file", "who", "text").unique(["file", "who"], keep="first")
    keys = firsts.with_columns(head=prefixes.head(_TEXT)).select(
        "file", "who", key=prefixes.speaker_key(_TEXT, pl.col("head"))
    )
    parts = _KEY.str.split_exact(KEY_SEPARATOR, 3).struct.rename_fields(["known", "tags", "process", "said"])
    label = pl.col("known").str.strip_chars().str.split_exact(":", 1).struct[0]
    keys = keys.with_columns(parts.struct.unnest()).with_columns(task=label.cast(pl.UInt32, strict=False))
    named, said = prefixes.unspaced(pl.col("known") + pl.col("tags")), pl.col("said").str.extract("^[0-9]*", 0)
    is_tagged = named == pl.format("{}:[rank{}]:", _TASK, _TASK)
    is_its_own = (is_tagged | (named == pl.format("{}:", _TASK))) & ((said == "") | (said == _TASK.cast(pl.String)))
    return keys.drop_nulls("task").with_columns(is_tagged=is_tagged, is_its_own=is_its_own)


def _tasks(speakers: pl.DataFrame) -> pl.DataFrame:
    """Those that are one process, and name no rank but their own number."""
    process = pl.when(pl.col("process") != "").then("process")
    tasks = speakers.group_by("task").agg(
        pl.col("is_its_own").all(), pl.col("is_tagged").any(), "key", process=process.min(), other=process.max()
    )
    return tasks.filter("is_its_own", pl.col("process").eq_missing(pl.col("other")))


def _signed(rows: pl.DataFrame) -> pl.DataFrame:
    """A loop's rounds are equal in template, count and time, and so is NCCL's chatter. All else is in its words."""
    is_anchored = pl.col("pattern") > 0
    is_round = (pl.col("kind") == SCRIPT) & (pl.col("weight").sum().over("task", "topic") >= _LEAST_ROUNDS)
    rows = rows.with_columns(is_loose=~is_anchored & (is_round | (pl.col("kind") == NCCL)))
    body = _TEXT.str.strip_prefix(prefixes.head(_TEXT))
    # A script's line that gives its rank may be a roll call, from which no answer must be missing.
    own_rank = (
        pl.when(is_anchored | _TEXT.str.contains(".cpp:", literal=True))
        .then(pl.format("ank {}", _TASK))
        .otherwise(pl.lit("\n"))
    )
    exact = rows.filter(~pl.col("is_loose")).select(
        words=body.str.replace_all(_OWN, "").str.split(own_rank).list.join("").hash(),
        address=pl.when(_TEXT.str.ends_with("<0> ")).then(_TEXT).str.extract(r"Bootstrap.*:([0-9.]+)<0>"),
    )
    places = (~rows["is_loose"]).arg_true()
    clock = _TEXT.str.extract("[0-9]{2}:[0-9]{2}:[0-9]{2}", 0).str.to_time("%T", strict=False).cast(pl.Int64) // 10**9
    rows = rows.select(
        *("task", "file", "line", "position", "run", "kind", "weight"),
        words=rows["topic"].clone().scatter(places, exact["words"]),
        address=pl.repeat(None, rows.height, dtype=pl.String, eager=True).scatter(places, exact["address"]),
        second=clock,
    )
    moment = (pl.col("second") - pl.col("second").min().over("words")) // _SECONDS_ALIKE
    is_after_a_stop = pl.col("run") > 0
    return rows.with_columns(sign=pl.struct("file", "kind", "weight", "words", moment, is_after_a_stop).hash())


def _twins(twins: pl.DataFrame, rows: pl.DataFrame, names: Sequence[str]) -> list[Twin]:
    process = pl.col("process").str.split_exact(":", 1).struct
    pid = process[1].str.tail(18).cast(pl.Int64)
    columns = twins.select("task", "model", process[0], pid, "address", "key")
    found = {row[0]: Twin(*row) for row in columns.iter_rows()}
    extents = rows.join(twins.select("task"), "task", how="semi").group_by("task", "file")
    line = pl.col("line")
    for task, file, first, last in extents.agg(first=line.min(), last=line.max()).sort("file").iter_rows():
        found[task].extents[names[file]] = first, last
    return list(found.values())
