"""Finds a record's message, time and source: by their names, or else by what the first records hold."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from parsers.sources.exports import names
from parsers.sources.exports.forms import json_document
from parsers.sources.exports.names import leaf
from parsers.sources.exports.records import Record
from parsers.sources.exports.times import Time, time_of
from parsers.sources.json_events import BadJson
from parsers.sources.plain_data import Unusable

_USUAL = 0.9


class Entry(NamedTuple):
    text: str
    time: Time | None = None
    source: str | None = None  # None for a plain line among the records.


class _Paths(NamedTuple):
    """Those of a record that may hold each thing, the likeliest first."""

    messages: list[str]
    tracebacks: list[str]
    times: list[str]
    ranks: list[str]
    places: list[str]
    programs: list[str]


class Parts(NamedTuple):
    """The paths that a record's entry is made from."""

    message: str
    details: list[tuple[str, str]]  # Each with its name in front.
    tracebacks: list[str]
    times: list[str]
    ranks: list[str]
    places: list[str]
    programs: list[str]


@lru_cache(maxsize=1024)
def _paths(paths: tuple[str, ...]) -> _Paths:
    def named(wanted: Sequence[str], among: Iterable[str]) -> list[str]:
        found = (path for path in among if leaf(path) in wanted)
        return sorted(found, key=lambda path: (wanted.index(leaf(path)), path.count(".")))

    own = [path for path in paths if not path.startswith("^")]
    of_the_record = (named(wanted, own) for wanted in (names.MESSAGES, names.TRACEBACKS, names.TIMES))
    return _Paths(*of_the_record, *(named(wanted, paths) for wanted in (names.RANKS, names.PLACES, names.PROGRAMS)))


@dataclass(frozen=True)
class Schema:
    unnamed_message: str | None  # Its path, where no known name has it.
    usual: frozenset[str]  # The paths that nearly every record has.

    def entry(self, record: Record | str) -> Entry:
        if isinstance(record, str):
            return Entry(record)
        record = _opened(record)
        parts = self._parts(record)
        details = (f"{name}={record[path]}" for name, path in parts.details)
        words = " ".join(filter(None, [_as_text(record.get(parts.message)).rstrip("\r\n"), *details]))
        text = "\n".join(filter(None, [words, *(_as_text(record[path]) for path in parts.tracebacks)]))
        rank = next((rank for path in parts.ranks if (rank := str(record[path])).isdigit()), None)
        if rank and "[rank" not in text:
            text = re.sub("(?m)^", f"[rank{rank}]:", text)
        return Entry(text, _time_in(record), source_of(record, parts))

    def parts(self, record: Record) -> Parts | None:
        """They hold for every record with the same fields. None if it has no time, or holds another record."""
        parts = self._parts(record)
        is_text = all(isinstance(record.get(path), str) for path in filter(None, [parts.message, *parts.tracebacks]))
        return parts if is_text and parts.times and _opened(record) is record else None

    def _parts(self, record: Record) -> Parts:
        paths, message = _paths(tuple(record)), self.unnamed_message or _message_in(record) or ""
        return Parts(message, list(self._details(record, message, paths)), *paths[1:])

    def _details(self, record: Record, message: str, paths: _Paths) -> Iterable[tuple[str, str]]:
        """What a script logged beside its message: figures, and whatever only some records have."""
        parent, taken = message.rpartition(".")[0], {path for found in paths for path in found}
        for path, value in record.items():
            name = path.removeprefix(f"{parent}.")
            is_beside = not path.startswith(("^", "_", "@")) and (name != path or not parent) and path != message
            is_telling = (
                not isinstance(value, str | list) or (path not in self.usual and "." not in name) or not message
            )
            if is_beside and is_telling and path not in taken and not names.METADATA.search(leaf(path)):
                yield name, path


def schema_of(sample: Sequence[Record], is_by_line: bool) -> Schema | None:
    sample = list(map(_opened, sample))
    timed = [record for record in sample if _time_in(record)]
    counts = Counter(path for record in sample for path in record)
    usual = frozenset(path for path in counts if counts[path] >= _USUAL * len(sample))
    if 2 * len(timed) <= len(sample):
        are_sure = sum(leaf(_message_in(record) or "") in names.SURE_MESSAGES for record in sample)
        are_events = is_by_line and all("event" in record for record in sample)
        return Schema(None, usual) if sample and (2 * are_sure > len(sample) or are_events) else None
    if any(map(_message_in, sample)):
        return Schema(None, usual)
    candidates = [path for path in counts if _holds_messages([record.get(path) for record in sample])]
    if len(candidates) > 1:
        listed = ", ".join(f"`{path[:60]}`" for path in candidates[:6])
        raise Unusable(f"its messages may be in any of the fields {listed}; name the right one `message`")
    return Schema(next(iter(candidates), None), usual) if candidates or (is_by_line and len(sample) > 1) else None


def _holds_messages(values: Sequence[Any]) -> bool:
    texts = [value for value in values if isinstance(value, str) and " " in value and not time_of(value)]
    return 2 * len(texts) > len(values) and len(set(texts)) >= min(3, len(values))


def _message_in(record: Record) -> str | None:
    return next((path for path in _paths(tuple(record)).messages if isinstance(record[path], str | list)), None)


def _time_in(record: Record) -> Time | None:
    return next(filter(None, (time_of(record[path]) for path in _paths(tuple(record)).times)), None)


def _opened(record: Record) -> Record:
    """A shipper may pass on a container's record, or a script's own, as the message of another."""
    path = _message_in(record)
    if path and str(record[path]).startswith('{"'):
        with suppress(BadJson):
            inner = list(json_document([record[path].encode(errors="replace")], True))
            if len(inner) == 1 and _message_in(inner[0]):
                outer = {key if key in _paths(tuple(record)).times else f"^{key}": record[key] for key in record}
                return _opened(outer | inner[0])
    return record


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        are_bytes = all(isinstance(item, int) and 0 <= item < 256 for item in value)
        return bytes(value).decode(errors="replace") if are_bytes else "\n".join(map(str, value))
    return value if isinstance(value, str) else ""


def source_of(record: Record, parts: Parts) -> str:
    """A logger's `filename` is that of its caller's code, which is no source."""
    programs = (str(record[path]) for path in parts.programs if not re.search(r"\.py\b", str(record[path])))
    found = [*(str(record[path]) for path in parts.places[:1]), next(programs, "")]
    return "/".join(part.strip("/")[-150:] for part in found if part)
