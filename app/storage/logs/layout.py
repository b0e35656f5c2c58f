"""The stored format. Packs are kept for ever, so a change needs a new version, and the old one must stay readable.

text       every file in turn, each with a final newline, cut into independent Zstandard frames. A frame ends at a
           line's end, or holds no newline at all and is then a piece of one very long line.
index      a skippable frame, so that `zstd -d` prints the text:
  frames     where each frame starts, then how many lines end before it; both with an entry for the end
  contents   `Contents` as compressed JSON
  footer     the sizes of those two, the version and a mark
"""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import zstandard
from pydantic import BaseModel, ValidationError

from parsers.sources import Problem
from parsers.sources.json_dumps import DumpFormat

Read = Callable[[int, int], bytes]

_VERSION = 1
_MARK = b"ranklane"
_FOOTER = struct.Struct("<QQI8s")
_SKIPPABLE = struct.Struct("<II")
_SKIPPABLE_MAGIC = 0x184D2A50
_LIKELY_INDEX_BYTES = 128 * 1024


class DamagedPack(Exception):
    """The message is one line, meant for people."""


class Contents(BaseModel):
    """The files are in columns, because there may be 100,000 of them."""

    names: list[str] = []
    sizes: list[int] = []  # Of the stored text, without a final newline that was added.
    lines: list[int] = []
    unterminated: set[int] = set()  # The files to which one was added.
    dumps: dict[int, tuple[DumpFormat, int]] = {}  # With the size of the file that was sent.
    problems: list[Problem] = []
    masked_secrets: int = 0
    rules: str = ""  # The version of those that it was masked by.
    digests: set[str] = set()  # Of the keys that were looked for, wherever they stand.
    bytes_read: int = 0
    files_seen: int = 0


@dataclass(frozen=True)
class Index:
    offsets: Sequence[int]
    lines_before: Sequence[int]
    contents: Contents

    def encoded(self) -> bytes:
        frames = struct.pack(f"<{2 * len(self.offsets)}Q", *self.offsets, *self.lines_before)
        contents = zstandard.ZstdCompressor(write_checksum=True).compress(self.contents.model_dump_json().encode())
        body = frames + contents + _FOOTER.pack(len(frames), len(contents), _VERSION, _MARK)
        return _SKIPPABLE.pack(_SKIPPABLE_MAGIC, len(body)) + body

    @classmethod
    def read(cls, read: Read, size: int) -> "Index":
        tail = read(max(size - _LIKELY_INDEX_BYTES, 0), size) if size else b""
        if len(tail) < _FOOTER.size or not tail.endswith(_MARK):
            raise DamagedPack("the stored logs are cut short")
        frames_size, contents_size, version, _ = _FOOTER.unpack(tail[-_FOOTER.size :])
        if version != _VERSION:
            raise DamagedPack(f"the logs were stored by a newer ranklane (format {version})")
        length = frames_size + contents_size + _FOOTER.size
        body = tail[-length:] if length <= len(tail) else read(max(size - length, 0), size)
        try:
            numbers = struct.unpack(f"<{frames_size // 8}Q", body[:frames_size])
            contents = Contents.model_validate_json(zstandard.decompress(body[frames_size : -_FOOTER.size]))
        except (struct.error, zstandard.ZstdError, ValidationError) as error:
            raise DamagedPack("the index of the stored logs is damaged") from error
        return cls(numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :], contents)
