"""Finds the records in JSON of any shape. Each is flat, and has the fields of what enclosed it too."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from parsers.sources.exports.names import MESSAGES, TIMES, leaf
from parsers.sources.json_events import BadJson, Event

Record = dict[str, Any]  # By dotted path.

_MOST_FIELDS = 256
_LONGEST_LIST = 64 * 1024  # The journal writes a message with colours as a list of its bytes.
_DEEPEST = 32
_EPOCH = re.compile(r"\d{10,19}(?:\.\d+)?")
_TAG = re.compile(r"([\w.-]{1,60}):(.+)")


@dataclass(slots=True)
class _Open:
    """An object or an array that has not ended yet."""

    is_array: bool
    key: str = ""
    fields: Record = field(default_factory=dict)
    items: list[Any] = field(default_factory=list)
    has_records: bool = False


def records_in(events: Iterable[Event]) -> Iterator[Record]:
    """A record is an item of an array, or a value at the top, that has a message or a time and holds no record."""
    stack: list[_Open] = []
    for event, value in events:
        if event == "map_key":
            stack[-1].key = value
        elif event in ("start_map", "start_array"):
            stack.append(_Open(event == "start_array"))
            if len(stack) > _DEEPEST:
                raise BadJson
        elif event in ("end_map", "end_array"):
            if record := _close(stack):
                yield record
        elif stack and value is not None:
            _put(stack[-1], value)


def _put(parent: _Open, value: Any) -> None:
    if not parent.is_array:
        if len(parent.fields) < _MOST_FIELDS:
            parent.fields[parent.key] = value
    elif len(parent.items) < _LONGEST_LIST:
        parent.items.append(value)


def _close(stack: list[_Open]) -> Record | None:
    ended, parent = stack.pop(), stack[-1] if stack else None
    if ended.has_records:
        if parent:
            parent.has_records = True
        return None
    fields, is_item = ended.fields, parent is None or parent.is_array
    if ended.is_array:
        fields |= _of_a_list(ended.items, is_item)
    if parent and is_item and (pair := _pair(fields)):
        _merge(parent, "", pair)
    elif (
        is_item and fields and (parent is None or any(leaf(path) in MESSAGES or leaf(path) in TIMES for path in fields))
    ):
        if parent:
            parent.has_records = True
        around = {f"^{path}": value for each in stack for path, value in each.fields.items()}
        return fields | around
    elif parent and ((ended.is_array and not fields) or _is_a_wrapper(fields)):
        _put(parent, ended.items if ended.is_array else next(iter(fields.values())))
    elif parent:
        _merge(parent, "" if parent.is_array else f"{parent.key}.", fields)
    return None


def _merge(parent: _Open, prefix: str, fields: Record) -> None:
    if len(parent.fields) < _MOST_FIELDS:
        parent.fields |= {prefix + path: value for path, value in fields.items()}


def _of_a_list(items: list[Any], is_item: bool) -> Record:
    """Loki's `[time, line]`, and Datadog's `["name:value"]`."""
    if is_item and len(items) == 2 and isinstance(items[1], str) and _EPOCH.fullmatch(str(items[0])):
        return {"timestamp": items[0], "line": items[1]}
    tags = (_TAG.fullmatch(item) for item in items[:_MOST_FIELDS] if isinstance(item, str))
    return {tag[1]: tag[2] for tag in tags if tag}


def _pair(fields: Record) -> Record | None:
    """OTLP's `{"key": …, "value": …}`, and the `field` of CloudWatch's Insights."""
    key = fields.get("key", fields.get("field"))
    return {key: fields["value"]} if len(fields) == 2 and isinstance(key, str) and "value" in fields else None


def _is_a_wrapper(fields: Record) -> bool:
    """OTLP's `{"stringValue": …}`."""
    return len(fields) == 1 and next(iter(fields)) in ("stringValue", "intValue", "doubleValue")
