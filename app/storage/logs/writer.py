"""Masks documents and writes them as a pack, in one pass and in bounded memory."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any

import zstandard

from app.storage.logs.layout import Contents, Index
from parsers.secrets import Secrets, StreamMasker, mask_data, rules_version
from parsers.sources import Document, Dump, Intake, Problem
from parsers.threads import THREADS, mapped

FRAME_BYTES = 256 * 1024
_FRAMES_PER_TASK = 8
_LEVEL = 1


def write_pack(
    documents: Iterable[Document], intake: Intake, file: IO[bytes], secrets: Secrets | None = None, masked: int = 0
) -> Contents:
    """`intake` is the one that `documents` report to. `masked` is how many secrets they have already lost."""
    files = _Files(intake, StreamMasker(secrets), Contents(masked_secrets=masked, rules=rules_version()))
    offsets, lines_before = [0], [0]
    for frame, lines in _compressed(_frames(files.text(documents))):
        file.write(frame)
        offsets.append(offsets[-1] + len(frame))
        lines_before.append(lines_before[-1] + lines)
    contents = files.finished()
    file.write(Index(offsets, lines_before, contents).encoded())
    return contents


class _Files:
    """Turns documents into one masked text, and keeps account of which part is whose."""

    def __init__(self, intake: Intake, masker: StreamMasker, contents: Contents) -> None:
        self._intake, self._masker, self._contents = intake, masker, contents
        self._masked_names = Intake()  # Masking can make two names equal.

    def text(self, documents: Iterable[Document]) -> Iterator[bytes]:
        for document in documents:
            if not isinstance(document, Dump):
                yield from self._file(document.name, self._masker.masked(document.chunks))
                continue
            try:
                data, count = mask_data(document.data)
                text = _entry_per_line(data).encode()
            except RecursionError:
                self._intake.skip(document.name, "it is nested more deeply than any dump")
                continue
            self._contents.masked_secrets += count
            self._contents.dumps[len(self._contents.names)] = (document.format, document.size)
            yield from self._file(document.name, [self._masker.without_known_values(text)])

    def _file(self, name: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
        contents, size, lines, terminated = self._contents, 0, 0, True
        for chunk in filter(None, chunks):
            size += len(chunk)
            lines += chunk.count(b"\n")
            terminated = chunk.endswith(b"\n")
            yield chunk
        if not terminated:
            contents.unterminated.add(len(contents.names))
            lines += 1
            yield b"\n"
        contents.names.append(self._masked_names.unique_name(self._masker.masked_name(name)))
        contents.sizes.append(size)
        contents.lines.append(lines)

    def finished(self) -> Contents:
        contents, intake = self._contents, self._intake
        for head in intake.unread:
            self._masker.learn_from(head)
        masked = self._masker.masked_name
        contents.problems = [Problem(masked(each.name), each.kind, masked(each.reason)) for each in intake.problems]
        contents.digests = set(self._masker.secrets.digests)
        contents.masked_secrets += self._masker.count
        contents.bytes_read, contents.files_seen = intake.bytes_read, intake.files_seen
        return contents


def _entry_per_line(data: Any, depth: int = 0) -> str:
    """JSON whose two outer levels are spread over lines, which suits both reading and searching."""
    if depth == 2 or not data or not isinstance(data, dict | list):
        return json.dumps(data)
    if isinstance(data, dict):
        brackets, items = "{}", [f"{json.dumps(key)}: {_entry_per_line(item, depth + 1)}" for key, item in data.items()]
    else:
        brackets, items = "[]", [_entry_per_line(item, depth + 1) for item in data]
    indent = "\n" + "  " * depth
    return f"{brackets[0]}{indent}  " + f",{indent}  ".join(items) + f"{indent}{brackets[1]}"


def _frames(chunks: Iterable[bytes]) -> Iterator[bytearray]:
    held = bytearray()
    for chunk in chunks:
        held += chunk
        while len(held) >= FRAME_BYTES:
            cut = held.rfind(b"\n", 0, FRAME_BYTES) + 1 or FRAME_BYTES
            yield held[:cut]
            del held[:cut]
    if held:
        yield held


def _compressed(frames: Iterator[bytearray]) -> Iterator[tuple[bytes, int]]:
    """Each frame with its count of lines, in order, while the next ones are being masked."""
    batches = iter(lambda: list(islice(frames, _FRAMES_PER_TASK)), [])
    return chain.from_iterable(mapped(_compress, batches, ahead=2 * THREADS))


def _compress(frames: list[bytearray]) -> list[tuple[bytes, int]]:
    compressor = zstandard.ZstdCompressor(level=_LEVEL, write_checksum=True)
    return [(compressor.compress(frame), frame.count(b"\n")) for frame in frames]
