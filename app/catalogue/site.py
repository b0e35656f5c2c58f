"""A site's own failure signatures, from a TOML file: each a pattern, a summary and advice."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import hyperscan
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue import ENTRIES
from app.catalogue.advice import fix
from app.catalogue.entry import Entry, Wording, cite
from app.catalogue.failures import own_failure
from app.report import Action
from parsers.facts import Error, Mark
from parsers.pattern import Pattern, RegexAnchor
from parsers.sources import InputError


class Signature(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: str = Field(pattern=r"^[a-z][a-z0-9-]{1,60}$")
    pattern: str
    summary: str = Field(min_length=1)
    advice: list[str] = Field(min_length=1)
    action: Action = "collect-evidence"
    role: Literal["cause", "note"] = "cause"

    @field_validator("advice", mode="before")
    @classmethod
    def _one_or_many(cls, advice: object) -> object:
        return [advice] if isinstance(advice, str) else advice

    @field_validator("id")
    @classmethod
    def _not_built_in(cls, id: str) -> str:
        if any(entry.id == id for entry in ENTRIES):
            raise ValueError("that id is in the built-in catalogue")
        return id

    @field_validator("pattern")
    @classmethod
    def _scannable(cls, pattern: str) -> str:
        try:
            if re.compile(pattern, re.ASCII).groupindex:
                raise ValueError("named groups are not supported")
            hyperscan.Database().compile(expressions=[pattern.encode()])
        except (re.error, hyperscan.error) as error:
            raise ValueError(f"not a usable regular expression: {error}") from error
        return pattern

    def as_pattern(self) -> Pattern:
        scope: Literal["gpu", "process"] = "gpu" if self.action == "replace-node" else "process"
        error, note = (
            partial(Error, tag=self.id, is_external=True, scope=scope),
            partial(Mark, kind="remark", tag=self.id),
        )
        return Pattern(note if self.role == "note" else error, [_anchor(self.pattern)], self.pattern, {})

    def as_entry(self) -> Entry:
        return Entry(self.id, self.summary, "this site", self.action, self.summary, self._word, remark=self._remark)

    def _word(self, cause: Cause, analysis: Analysis) -> Wording:
        return replace(own_failure(cause, analysis, "", list(map(fix, self.advice))), summary=self.summary)

    def _remark(self, analysis: Analysis) -> Iterator[Wording]:
        if matches := [mark for mark in analysis.run.facts.marks("remark") if mark.tag == self.id]:
            about, advice = list(map(analysis.run.process_of, matches)), list(map(fix, self.advice))
            yield Wording(
                self.summary, [cite(matches)], advice=advice, about=about, why_not_cause="This site lists it as a note."
            )


@dataclass(frozen=True)
class Site:
    patterns: tuple[Pattern, ...] = ()
    entries: tuple[Entry, ...] = ()


def load_signatures(path: Path) -> Site:
    signatures = list(_signatures(path))
    return Site(tuple(map(Signature.as_pattern, signatures)), tuple(map(Signature.as_entry, signatures)))


def _anchor(pattern: str) -> RegexAnchor:
    """The scan sees whole blocks with their prefixes, where a pattern's ^ and $ would not match."""
    flags, rest = re.fullmatch(r"(\(\?[a-z]+\))?(.*)", pattern, re.DOTALL).groups("")  # type: ignore[union-attr]
    return RegexAnchor(f"{flags}(?m)" + re.sub(r"(^|[|(]|\(\?:)\^", r"\1", rest))


def _signatures(path: Path) -> Iterator[Signature]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        document = tomllib.loads(text)
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    tables = document.pop("signature", [])
    if document or not isinstance(tables, list):
        raise InputError(f"{path}: expected only [[signature]] tables, not {next(iter(document), '[signature]')}")
    starts = [number for number, line in enumerate(text.split("\n"), 1) if re.match(r"\s*\[\[\s*signature", line)]
    seen = set()
    for index, table in enumerate(tables):
        place = f"{path}{f', line {starts[index]}' if index < len(starts) else ''}: signature {index + 1}"
        try:
            signature = Signature.model_validate(table)
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            raise InputError(f"{place}, {field}: {first['msg'].removeprefix('Value error, ')}") from error
        if signature.id in seen:
            raise InputError(f"{place}, id: {signature.id} is used twice")
        seen.add(signature.id)
        yield signature
