"""Turns JSON, JSON lines or CSV of records back into logs: one for each source, oldest line first.

`forms` flattens any of them into records, `fields` finds each record's message, time and source, `batches` makes frames
of those, and `ordering` sorts.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice

from parsers.sources.exports.batches import of_json_lines, of_records
from parsers.sources.exports.fields import Schema, schema_of
from parsers.sources.exports.forms import MALFORMED, Form, form_of, json_document, json_lines
from parsers.sources.exports.ordering import Sorter
from parsers.sources.exports.records import Record
from parsers.sources.intake import Intake
from parsers.sources.not_logs import is_a_pods_status
from parsers.sources.plain_data import Unusable

_RECORDS_JUDGED = 200
_FIGURE = re.compile("(?i)step|iter|epoch|loss|rank")


def export_in(name: str, head: bytes, is_whole: bool) -> tuple[Form, Schema] | None:
    """None for a plain log. Raises `Unusable` for data that holds no messages, or where it is unclear which."""
    if (form := form_of(head)) is None or is_a_pods_status(head):
        return None
    sample: list[Record | str] = []
    try:
        whole_lines = head if is_whole or form is json_document else head.rpartition(b"\n")[0]
        sample += islice(form([whole_lines], False), _RECORDS_JUDGED)
    except MALFORMED:
        return None  # A log that only begins like one.
    records = [record for record in sample if not isinstance(record, str)]
    if 4 * len(records) < len(sample):
        return None
    if schema := schema_of(records, is_by_line=form is json_lines):
        return form, schema
    is_named_data = name.endswith((".json", ".jsonl", ".csv", ".tsv"))
    if form is json_lines and len(sample) > 1:
        is_data = is_named_data and len(records) == len(sample) and not _has_figures(records)
    else:
        is_data = is_named_data or (is_whole and head.lstrip()[:1] in b"[{")
    if is_data:
        raise Unusable("it is data or configuration, not a log")
    return None


def _has_figures(records: Iterable[Record]) -> bool:
    """A script may print its metrics as JSON, with no message and no time."""
    return sum(any(map(_FIGURE.search, record)) for record in records) > 1


def logs_of(
    name: str, chunks: Iterable[bytes], form: Form, schema: Schema, intake: Intake
) -> Iterator[tuple[str, Iterator[bytes]]]:
    def records() -> Iterator[Record | str]:
        try:
            yield from form(chunks, True)
        except MALFORMED:
            intake.truncated(name, "it is truncated or damaged; the records before that were used")

    with closing(Sorter(intake)) as sorter:
        for entries in of_json_lines(chunks, schema) if form is json_lines else of_records(records(), schema):
            sorter.add(entries)
        for source, text in sorter.logs():
            yield f"{name}/{source}" if source else name, text
