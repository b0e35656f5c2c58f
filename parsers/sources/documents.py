"""Sorts each file, by its content, into a log, a dump, or something to skip."""

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

from parsers.sources.archives import plain_files
from parsers.sources.decoding import as_utf8, binary_kind, changes_encoding
from parsers.sources.envelopes import is_a_containers, without_envelopes
from parsers.sources.exports import export_in, logs_of
from parsers.sources.inputs import Input
from parsers.sources.intake import Intake
from parsers.sources.json_dumps import DumpFormat, json_format, load_json
from parsers.sources.loader import DumpLoader
from parsers.sources.not_logs import not_a_log
from parsers.sources.notebooks import is_a_notebook, outputs_of
from parsers.sources.plain_data import CORRUPT_JSON, Unusable
from parsers.sources.stream import Stream

HEAD_BYTES = 64 * 1024
LARGEST_SOURCE = 1024**2
_MOST_UNREAD = 200
_LARGEST_DUMP = 256 * 1024**2
_PICKLED_DICT_OR_LIST = re.compile(rb"\x80[\x02-\x05](?:\x95.{8})?[}\]]", re.DOTALL)


@dataclass(frozen=True)
class Log:
    """UTF-8, line for line as sent but for an export. Chunks end anywhere; read them before the next document."""

    name: str
    chunks: Iterator[bytes]


@dataclass(frozen=True)
class Dump:
    """Structured evidence, as data that JSON can hold. `size` is that of the file that was sent."""

    name: str
    format: DumpFormat
    data: Any
    size: int


Document = Log | Dump


def read_documents(inputs: Iterable[Input], intake: Intake) -> Iterator[Document]:
    """Raises `LimitExceeded` as soon as a limit is passed. What is skipped or cut short is noted in `intake`."""
    with closing(DumpLoader()) as loader:
        for source in inputs:
            with ExitStack() as stack:
                try:
                    file = stack.enter_context(source.open())
                except OSError as error:
                    intake.skip(source.name, f"it cannot be opened: {error.strerror}")
                    continue
                for name, stream in plain_files(source.name, Stream.of(file.read), intake):
                    try:
                        yield from _documents(name, stream, intake, loader)
                    except Unusable as reason:
                        intake.skip(name, str(reason))


def _documents(name: str, stream: Stream, intake: Intake, loader: DumpLoader) -> Iterator[Document]:
    head = stream.peek(HEAD_BYTES)
    if _PICKLED_DICT_OR_LIST.match(head):
        raw = _whole(_counted(stream, intake))
        data = loader.load(raw)
        yield Dump(intake.unique_name(name), "recorder", data, len(raw))
        return
    if kind := binary_kind(head):
        raise Unusable(f"it is {kind}, not a log")
    if changes_encoding(head):
        intake.truncated(name, "it starts as UTF-16 and goes on in another encoding, and that part cannot be read")
    text = Stream(as_utf8(_counted(stream, intake)))
    head = text.peek(HEAD_BYTES)
    if len(head) < HEAD_BYTES and not head.strip():
        raise Unusable("it is damaged" if stream.damaged else "it is empty")
    if dump_format := json_format(head):
        raw = _whole(text)
        try:
            data = load_json(raw, dump_format, loader)
        except Unusable as reason:
            if dump_format == "recorder" or str(reason) != CORRUPT_JSON:
                raise
            text = Stream(iter([raw]))  # Perhaps a log that only begins with such JSON.
        else:
            yield Dump(intake.unique_name(name), dump_format, data, len(raw))
            return
    for log_name, chunks in _logs(name, text, head, intake):
        yield Log(intake.unique_name(log_name), chunks)


def _logs(name: str, text: Stream, head: bytes, intake: Intake) -> Iterable[tuple[str, Iterator[bytes]]]:
    """Python's source is passed on, so that a report can quote it."""
    if kind := not_a_log(name, head):
        intake.unread += [head] * (len(intake.unread) < _MOST_UNREAD)
        if not name.endswith(".py") or len(text.peek(LARGEST_SOURCE)) == LARGEST_SOURCE:
            raise Unusable(f"it is {kind}, not a log")
        return [(name, iter(text))]
    if is_a_notebook(head):
        return [(name, outputs_of(text, lambda: intake.truncated(name, "it is damaged; the cells before were used")))]
    if not is_a_containers(head) and (export := export_in(name, head, len(head) < HEAD_BYTES)):
        return logs_of(name, text, *export, intake)
    return [(name, without_envelopes(text, head))]


def _counted(stream: Stream, intake: Intake) -> Iterator[bytes]:
    for chunk in stream:
        intake.count_bytes(len(chunk))
        yield chunk


def _whole(chunks: Iterable[bytes]) -> bytes:
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > _LARGEST_DUMP:
            raise Unusable(f"it is larger than any dump ({_LARGEST_DUMP // 1024**2} MiB)")
    return bytes(data)
