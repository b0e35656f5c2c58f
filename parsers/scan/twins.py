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
_OWN = prefixes.for_polars(
    r"^[\w.-]+:\d+:\d+ |\d\d:\d\d:\d\d[.,]\d+|\d{3} milliseconds"
    r"|(?:comm|buff|stream) 0x[0-9a-f]+|\(0x[0-9a-f]+ in |:[\d.]+<0>"
)
_TEXT, _TASK, _KEY = pl.col("text"), pl.col("task"), pl.col("key")


def without_twins(rows: pl.DataFrame, names: Sequence[str]) -> tuple[pl.DataFrame, list[Twin]]:
    if rows.height < LEAST_TASKS or (speakers := _speakers(rows))["task"].n_unique() < LEAST_TASKS:
        return rows, []
    labelled = rows.join(speakers.select("file", "who", "task"), ["file", "who"], how="left", maintain_order="left")
    signed = _signed(labelled.drop_nulls("task"))
    stories = signed.group_by("task").agg(pl.col("sign", "file"), pl.col("position").last(), pl.col("address").max())
    tasks = _tasks(speakers).join(stories, "task").sort("task")
    story = pl.col("sign").hash() ^ pl.col("file").hash(1) ^ pl.col("is_tagged").hash(2)
    tasks = tasks.with_columns(story=story).with_columns(model=_TASK.last().over("story"))
    # The two lowest ranks are drawn for all, the highest bounds the world, and the first to end is quoted.
    is_read = (
        (pl.int_range(pl.len()) < 2) | (_TASK.last() == _TASK) | (pl.col("position") == pl.col("position").min())
    ).over("story")
    twins = tasks.filter(~is_read)
    kept = rows.filter(~labelled["task"].is_in(twins["task"].implode()).fill_null(False))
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
    """A loop's rounds are equal in template, count and second, and so is NCCL's chatter. All else is in its words."""
    is_anchored = pl.col("pattern") > 0
    is_round = (pl.col("kind") == SCRIPT) & (pl.col("weight").sum().over("task", "topic") >= _LEAST_ROUNDS)
    rows = rows.with_columns(is_loose=~is_anchored & (is_round | (pl.col("kind") == NCCL)))
    body = _TEXT.str.strip_prefix(prefixes.head(_TEXT))
    # A script's line that gives its rank may be a roll call, from which no answer must be missing.
    own_rank = pl.when(is_anchored).then(pl.format("ank {}", _TASK)).otherwise(pl.lit("\n"))
    exact = rows.filter(~pl.col("is_loose")).select(
        words=body.str.replace_all(_OWN, "").str.split(own_rank).list.join("").hash(),
        address=pl.when(_TEXT.str.ends_with("<0> ")).then(_TEXT).str.extract(r"Bootstrap.*:([0-9.]+)<0>"),
    )
    places = (~rows["is_loose"]).arg_true()
    second = _TEXT.str.extract("[0-9]{2}:[0-9]{2}:[0-9]{2}", 0)
    words = pl.lit(rows["topic"].clone().scatter(places, exact["words"]))
    return rows.select(
        "task",
        "file",
        "line",
        "position",
        sign=pl.struct("run", "kind", "weight", words=words, second=second).hash(),
        address=pl.repeat(None, rows.height, dtype=pl.String, eager=True).scatter(places, exact["address"]),
    )


def _twins(twins: pl.DataFrame, rows: pl.DataFrame, names: Sequence[str]) -> list[Twin]:
    process = pl.col("process").str.split_exact(":", 1).struct
    pid = process[1].str.tail(18).cast(pl.Int64)
    found = {
        task: Twin(task, *fields, {})
        for task, *fields in twins.select("task", "model", process[0], pid, "address", "key").iter_rows()
    }
    extents = rows.join(twins.select("task"), "task", how="semi").group_by("task", "file")
    line = pl.col("line")
    for task, file, first, last in extents.agg(first=line.min(), last=line.max()).sort("file").iter_rows():
        found[task].extents[names[file]] = first, last
    return list(found.values())
