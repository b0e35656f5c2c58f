"""A site's own failure signatures, and its own signs for any cause, from a TOML file."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

import hyperscan
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue import ENTRIES
from app.catalogue.advice import fix
from app.catalogue.entry import Entry, Wording, cite
from app.catalogue.failures import own_failure
from app.catalogue.signs import Sign
from app.report import Action, Phase
from parsers.facts import Error, Mark
from parsers.pattern import Pattern, RegexAnchor
from parsers.sources import InputError

M = TypeVar("M", bound=BaseModel)


class Signature(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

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
        if matches := analysis.run.facts.remarks(self.id):
            about, advice = analysis.run.processes_of(matches), list(map(fix, self.advice))
            yield Wording(
                self.summary, [cite(matches)], advice=advice, about=about, why_not_cause="This site lists it as a note."
            )


class SiteSign(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    cause: str
    why: str = Field(min_length=1)
    fix: str = Field(min_length=1)
    command: str | None = None
    phase: Phase = ""
    action: Action | None = None
    line: str = ""
    frame: str = ""
    anywhere: str = ""

    @field_validator("line", "frame", "anywhere")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            return re.compile(pattern).pattern
        except re.error as error:
            raise ValueError(f"not a usable regular expression: {error}") from error

    @model_validator(mode="after")
    def _looks_for_something(self) -> "SiteSign":
        if not (self.line or self.frame or self.anywhere):
            raise ValueError("give at least one of line, frame and anywhere")
        return self

    def as_sign(self) -> Sign:
        shared = self.model_dump(include={"phase", "action", "line", "frame", "anywhere"})
        return Sign(shows="", why=self.why.rstrip("."), fix=fix(self.fix, self.command), **shared)


@dataclass(frozen=True)
class Site:
    patterns: tuple[Pattern, ...] = ()
    entries: tuple[Entry, ...] = tuple(ENTRIES)  # The whole catalogue, with the site's signs ahead of its own.


def load_signatures(path: Path) -> Site:
    try:
        text = path.read_text(encoding="utf-8-sig")
        document = tomllib.loads(text)
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    for name, tables in document.items():
        if name not in ("signature", "sign") or not isinstance(tables, list):
            raise InputError(f"{path}: expected only [[signature]] and [[sign]] tables, not {name}")
    entries, patterns = {entry.id: entry for entry in ENTRIES}, []
    for place, signature in _tables(Signature, "signature", document, path, text):
        if signature.id in entries:
            raise InputError(f"{place}, id: {signature.id} is used twice")
        entries[signature.id] = signature.as_entry()
        patterns.append(signature.as_pattern())
    for place, sign in reversed(list(_tables(SiteSign, "sign", document, path, text))):
        if sign.cause not in entries or entries[sign.cause].word is None:
            raise InputError(f"{place}, cause: {sign.cause} is no cause in the catalogue or in this file")
        entries[sign.cause] = replace(entries[sign.cause], signs=[sign.as_sign(), *entries[sign.cause].signs])
    return Site(tuple(patterns), tuple(entries.values()))


def _anchor(pattern: str) -> RegexAnchor:
    """The scan sees whole blocks with their prefixes, where a pattern's ^ and $ would not match."""
    flags, rest = re.fullmatch(r"(\(\?[a-z]+\))?(.*)", pattern, re.DOTALL).groups("")  # type: ignore[union-attr]
    return RegexAnchor(f"{flags}(?m)" + re.sub(r"(^|[|(]|\(\?:)\^", r"\1", rest))


def _tables(model: type[M], name: str, document: dict[str, Any], path: Path, text: str) -> Iterator[tuple[str, M]]:
    """Each with its place, for a message."""
    starts = [number for number, line in enumerate(text.split("\n"), 1) if re.match(rf"\s*\[\[\s*{name}\b", line)]
    for index, table in enumerate(document.get(name, [])):
        place = f"{path}{f', line {starts[index]}' if index < len(starts) else ''}: {name} {index + 1}"
        try:
            yield place, model.model_validate(table)
        except ValidationError as error:
            first = error.errors()[0]
            where = ", ".join([place, *map(str, first["loc"][:1])])
            raise InputError(f"{where}: {first['msg'].removeprefix('Value error, ')}") from error
