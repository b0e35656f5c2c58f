"""What the viewer asks and is told, and how the lines of a block are judged against it."""

import re
from collections.abc import Callable
from typing import Literal

import polars as pl
from pydantic import BaseModel, Field

from parsers.escapes import ESCAPES

Severity = Literal["info", "warning", "error"]
RanksOf = Callable[[str, pl.Series, pl.Series], pl.Series]

LONGEST_SHOWN = 4000
_ESCAPES = re.compile(ESCAPES.encode())
_ERROR = (
    r"\b(?:ERROR|FATAL|CRITICAL|FAILED|CANCELLED|Killed|Aborted|Xid|SIG(?:ABRT|BUS|FPE|ILL|KILL|SEGV|TERM))\b"
    r"|(?:Error|Exception|Interrupt)(?::|$)|\b(?:[Ee]rror|[Ff]atal)(?:: ?[^ 0-9]|\])"
    r"|\[[EF](?:[0-9]{3,4})? |\b[EF][0-9]{4} [0-9]"
    r'|Traceback \(most recent|  File ".*", line [0-9]|Segmentation fault|Bus error|[Oo]ut of memory|oom[-_]kill'
    r"|terminate called|what\(\):|Fatal Python error"
)
_WARNING = r"\bWARN(?:ING)?\b|[Ww]arning[:\]]|\[W(?:[0-9]{3,4})? |\bW[0-9]{4} [0-9]"
_TEXT = pl.col("text")


class Filter(BaseModel):
    files: list[str] = Field([], description="Only these files. All, if it is empty.")
    rank: int | None = Field(None, ge=0, lt=2**31, description="Only this global rank's lines.")
    severity: Severity = Field("info", description="Only lines at least this severe.")
    search: str = Field("", max_length=500, description="Only lines with this text. The case of A to Z is ignored.")

    @property
    def needle(self) -> bytes:
        return self.search.encode().lower()


class Line(BaseModel):
    file: str
    number: int = Field(description="Counts from 1.")
    text: str = Field(description="Without colour codes. It may hold other control characters, such as \\r.")
    rank: int | None
    severity: Severity
    shortened: bool = Field(description="True if … stands for parts of a very long line.")


class Page(BaseModel):
    lines: list[Line]
    earlier: int | None = Field(description="The cursor for the lines before these; null at the start.")
    later: int | None = Field(description="The cursor for the lines after these; null at the end.")


def matching_rows(text: bytes, first: int, within: range, only: Filter) -> pl.DataFrame | None:
    """The `place` and `text` of the lines that pass on what they say. None if the search shows that there are none."""
    text = _ESCAPES.sub(b"", text) if b"\x1b" in text else text
    if only.search and only.needle not in text.lower():
        return None
    lines = pl.Series("text", [text.decode(errors="replace")]).str.split("\n").explode()
    start = max(within.start, first)
    lines = lines[start - first : min(within.stop - first, len(lines) - 1)]
    rows = lines.str.strip_chars_end("\r").to_frame()
    rows = rows.with_columns(place=pl.int_range(start, start + pl.len(), dtype=pl.Int64))
    if only.search:
        rows = rows.filter(_TEXT.str.contains_any([only.search], ascii_case_insensitive=True))
    if only.severity != "info":
        rows = rows.filter(_says(_ERROR if only.severity == "error" else f"{_ERROR}|{_WARNING}"))
    return rows


def severity() -> pl.Expr:
    graded = pl.when(_says(_ERROR)).then(pl.lit("error")).when(_says(_WARNING)).then(pl.lit("warning"))
    return graded.otherwise(pl.lit("info"))


def _says(pattern: str) -> pl.Expr:
    # A Unicode word boundary would take polars off its fastest engine.
    return _TEXT.str.contains(pattern.replace(r"\b", r"(?-u:\b)"))


def shown(text: str, search: str) -> str:
    """A long line keeps its start, which says whose it is, what was searched for, and its end, where errors land."""
    if len(text) <= LONGEST_SHOWN:
        return text
    part = LONGEST_SHOWN // 4
    found = re.search(re.escape(search), text, re.IGNORECASE | re.ASCII) if search else None
    if not found or found.end() <= part or found.start() >= len(text) - 3 * part:
        return f"{text[:part]} … {text[-3 * part :]}"
    start = max(found.start() - part // 2, 0)
    return " … ".join([text[: min(part, start)], text[start : start + 2 * part], text[-part:]]).removeprefix(" … ")
