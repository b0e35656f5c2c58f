"""Takes the wrapping off each line, on the same line number. Of a container runtime's, `time text` is left."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import polars as pl

from parsers.sources.margins import margin_of

_DOCKER = rb'\{(?=.*"log": ?")(?:"(?:log|time|stream)": ?"(?:[^"\\]|\\.)*+"(?:, ?)?|"attrs":\{[^{}]*\},?){2,4}\}'
_CRI = r"^(\d{4}-\d\d-\d\dT\S+) (stdout|stderr) ([FP])(?: |$)(.*)"
_LONGEST_RECORD = 4 * 1024**2
_MARGIN_SAMPLE = 16 * 1024

Opener = Callable[[pl.Expr], dict[str, pl.Expr]]


def _first_lines(head: bytes) -> list[bytes]:
    return head[: 40 * 1024].split(b"\n", 4)[:4]


def is_a_containers(head: bytes) -> bool:
    """Docker's own file, which cuts long lines into several records."""
    return any(re.match(_DOCKER, line) for line in _first_lines(head))


def without_envelopes(chunks: Iterable[bytes], head: bytes) -> Iterator[bytes]:
    if is_a_containers(head):
        return _by_whole_lines(chunks, partial(_opened, _docker_fields))
    if any(re.match(_CRI.encode(), line) for line in _first_lines(head)):
        return _by_whole_lines(chunks, partial(_opened, _cri_fields))
    if b"\n" not in head.rstrip() and head.count(b"\r") > 2 * head.count(b"%|") + 1:  # It is not one progress bar.
        return (chunk.replace(b"\r", b"\n") for chunk in chunks)
    if margin := margin_of(head[:_MARGIN_SAMPLE]):
        return _by_whole_lines(chunks, lambda data: re.sub(f"(?m)^(?:{margin})".encode(), b"", data) + b"\n")
    return iter(chunks)


def _docker_fields(line: pl.Expr) -> dict[str, pl.Expr]:
    log = line.str.json_path_match("$.log")
    return {
        "time": line.str.json_path_match("$.time"),
        "stream": line.str.json_path_match("$.stream"),
        "whole": log.str.ends_with("\n"),
        "text": log.str.strip_suffix("\n").str.replace_all("\n", "\r", literal=True),
    }


def _cri_fields(line: pl.Expr) -> dict[str, pl.Expr]:
    fields = line.str.extract_groups(_CRI).struct
    return {"time": fields[0], "stream": fields[1], "whole": fields[2] == "F", "text": fields[3]}


def _by_whole_lines(chunks: Iterable[bytes], change: Callable[[bytes], bytes]) -> Iterator[bytes]:
    held = b""
    for chunk in chunks:
        whole, newline, held = (held + chunk).rpartition(b"\n")
        if newline:
            yield change(whole)
        if len(held) > _LONGEST_RECORD:
            yield held
            held = b""
    if held:
        yield change(held)


def _opened(opener: Opener, data: bytes) -> bytes:
    """Fragments join on the line of the first of them, and leave their own lines empty."""
    lines = pl.DataFrame({"line": [data.decode()]}).select(pl.col("line").str.split("\n").explode())
    starts = pl.col("whole").fill_null(True).shift(fill_value=True).over("stream")
    joined = pl.col("text").str.join("").over("stream", "message")
    opened = (
        lines.with_columns(**opener(pl.col("line").str.strip_suffix("\r")))
        .with_columns(starts=starts)
        .with_columns(message=pl.col("starts").cum_sum().over("stream"))
        .select(
            pl.when(pl.col("text").is_null())
            .then("line")
            .when("starts")
            .then(pl.concat_str("time", joined, separator=" ", ignore_nulls=True))
            .otherwise(pl.lit(""))
            .str.join("\n")
        )
    )
    return f"{opened.item()}\n".encode()
