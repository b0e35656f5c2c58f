"""Reads an export's entries as frames. JSON lines that have the same fields are read all at once, in native code."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import islice
from typing import Any

import polars as pl

from parsers.sources.exports.fields import Parts, Schema, source_of
from parsers.sources.exports.forms import LONGEST_LINE, json_lines
from parsers.sources.exports.records import Record
from parsers.sources.exports.times import time_of
from parsers.sources.stream import whole_lines
from parsers.threads import mapped

LEAST_ALIKE = 500  # Fewer lines are read sooner one by one.
_BLOCK_BYTES = 8 * 1024**2
_BATCH = 2048
_SHAPES_TRIED = 4
_COLUMNS = {"text": pl.String, "time": pl.Int64, "stamp": pl.String, "source": pl.String}
_EPOCH = re.compile(r"(?P<second>\d{10})(?P<point>\.?)\d*(?P<zone>)")
_ISO = re.compile(r"(?P<second>[\d-]{10}[T ][\d:]{8})(?P<point>[.,]?)\d*(?P<zone>.*)")

Path = tuple[str, ...]


def of_records(records: Iterator[Record | str], schema: Schema) -> Iterator[pl.DataFrame]:
    while batch := list(islice(records, _BATCH)):
        yield _one_by_one(batch, schema)


def of_json_lines(chunks: Iterable[bytes], schema: Schema) -> Iterator[pl.DataFrame]:
    return mapped(partial(_of_block, schema=schema), whole_lines(chunks, LONGEST_LINE, _BLOCK_BYTES))


def _one_by_one(records: Iterable[Record | str], schema: Schema) -> pl.DataFrame:
    rows = [
        (_valid(text), *(time or (None, None)), source and _valid(source))
        for text, time, source in map(schema.entry, records)
    ]
    return pl.DataFrame(rows, _COLUMNS, orient="row")


def _valid(text: str) -> str:
    """JSON can escape half of a character."""
    return text.encode(errors="replace").decode()


def _of_block(block: bytes, schema: Schema) -> pl.DataFrame:
    lines = pl.read_lines(block, name="line", row_index_name="index")
    frames = []
    for turn in range(_SHAPES_TRIED):
        if lines.height < LEAST_ALIKE:
            break
        # It raises for a line that only looks like JSON, and the lines are then read one by one.
        with suppress(ValueError, RecursionError, pl.exceptions.PolarsError):
            frames.append(_of_lines_like(lines["line"][lines.height // (2 + turn)], lines, schema))
            is_left = pl.ones(lines.height, pl.Boolean, eager=True)
            lines = lines.filter(is_left.scatter(lines["index"].search_sorted(frames[-1]["index"]), False))
    rest = [(index, record) for index, line in lines.iter_rows() for record in json_lines([f"{line}\n".encode()], True)]
    indexes = pl.Series("index", [index for index, _ in rest], lines["index"].dtype)
    frames.append(_one_by_one((record for _, record in rest), schema).with_columns(indexes))
    return reduce(partial(pl.DataFrame.merge_sorted, key="index"), filter(len, frames)).drop("index")


def _of_lines_like(example: str, lines: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """The entries of those that have its fields and no others. Raises `ValueError` unless it is a simple record."""
    (record,), tree = json_lines([example.encode()], True), json.loads(example)
    leaves = dict(_leaves(tree))
    paths = {".".join(path): path for path in leaves if leaves[path] is not None}
    if isinstance(record, str) or record.keys() != paths.keys() or (parts := schema.parts(record)) is None:
        raise ValueError
    line, names = pl.col("line"), {path[:depth] for path in leaves for depth in range(1, len(path) + 1)}
    lines = lines.filter(
        line.str.count_matches('":', literal=True) == len(names),
        line.str.starts_with("{") & line.str.ends_with("}") & ~line.str.contains_any(['":[', '": [']),
    )
    decoded = lines["line"].str.json_decode(_as_texts(tree))
    fields = {path: reduce(lambda parent, name: parent.struct.field(name), path, decoded) for path in leaves}
    is_alike = pl.all_horizontal(pl.lit(fields[path].is_null()) == (leaves[path] is None) for path in leaves)
    records = pl.DataFrame({name: fields[path] for name, path in paths.items()})
    times = _times(records[parts.times[0]], str(record[parts.times[0]]))
    where = records.select(*parts.places, *parts.programs, pl.zeros(records.height))  # It may name no source.
    sources = _by_value(where, lambda row: [source_of(row, parts)], {"source": pl.String})
    entries = records.select(text=_text(parts)).with_columns(*times, *sources, lines["index"])
    return entries.filter(is_alike, pl.col("time").is_not_null())


def _leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(item, (*path, name))
    else:
        yield path, value


def _as_texts(value: Any) -> pl.DataType:
    if isinstance(value, dict):
        return pl.Struct({name: _as_texts(item) for name, item in value.items()})
    return pl.String()


def _text(parts: Parts) -> pl.Expr:
    """As `Schema.entry` words it."""

    def joined(texts: Sequence[pl.Expr], separator: str) -> pl.Expr:
        filled = (pl.when(text != "").then(text) for text in texts)
        return pl.concat_str(filled, separator=separator, ignore_nulls=True) if len(texts) > 1 else texts[0]

    message = pl.col(parts.message).str.strip_chars_end("\r\n") if parts.message else pl.lit("")
    words = joined([message, *(f"{name}=" + pl.col(path) for name, path in parts.details)], " ")
    text = joined([words, *map(pl.col, parts.tracebacks)], "\n")
    if not parts.ranks:
        return text
    rank = pl.coalesce(pl.when(pl.col(path).str.contains("^[0-9]+$")).then(path) for path in parts.ranks)
    tag = pl.when(~text.str.contains("[rank", literal=True)).then(pl.format("[rank{}]:", rank)).fill_null("")
    return tag + text.str.split("\n").list.join("\n" + tag)


def _times(times: pl.Series, example: str) -> pl.DataFrame:
    """Each whole second is read once, and its fraction put back. A time that is worded otherwise is null."""
    if not (form := _EPOCH.fullmatch(example) or _ISO.fullmatch(example)):
        raise ValueError
    cut, zone, digits = form.end("second"), form["zone"], 9 if form.re is _EPOCH else 6
    seconds = _by_value(
        times.str.head(cut).to_frame("second"),
        lambda row: time_of(f"{row['second']}{zone}") or (None, None),
        {"time": pl.Int64, "stamp": pl.String},
    )
    rest = times.str.slice(cut).str.strip_suffix(zone).str.strip_prefix(form["point"])
    fraction = rest.str.pad_end(9, "0")
    nanoseconds = fraction.cast(pl.UInt32, strict=False) // 10 ** (9 - digits) * 10 ** (9 - digits)
    stamp = seconds["stamp"].str.head(20) + fraction.str.head(3) + seconds["stamp"].str.slice(23)
    return pl.DataFrame({"time": seconds["time"] + nanoseconds, "stamp": stamp})


def _by_value(frame: pl.DataFrame, read: Callable[[Record], Sequence[Any]], columns: dict[str, Any]) -> pl.DataFrame:
    """Calls `read` once for each distinct row."""
    hashes = frame.hash_rows()
    firsts = hashes.arg_unique()
    values = pl.DataFrame(list(map(read, frame[firsts].iter_rows(named=True))), columns, orient="row")
    return values[hashes.replace_strict(hashes.gather(firsts), pl.int_range(len(firsts), eager=True))]
