"""A forward-only stream whose start can be looked at, and which ends quietly where its source is damaged."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import zstandard

CHUNK_BYTES = 1024**2
DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zstandard.ZstdError, tarfile.TarError, zipfile.BadZipFile)


class Stream:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._buffer = b""
        self._offset = 0
        self.damaged = False

    @classmethod
    def of(cls, read: Callable[[int], bytes]) -> "Stream":
        return cls(iter(partial(read, CHUNK_BYTES), b""))

    def peek(self, size: int) -> bytes:
        if (held := len(self._buffer) - self._offset) < size:
            parts = [self._buffer[self._offset :]] if held else []
            while held < size and (chunk := self._next_chunk()):
                parts.append(chunk)
                held += len(chunk)
            self._buffer, self._offset = b"".join(parts), 0
        return self._buffer[self._offset : self._offset + size]

    def read(self, size: int = CHUNK_BYTES) -> bytes:
        data = self.peek(size)
        self._offset += len(data)
        return data

    def __iter__(self) -> Iterator[bytes]:
        """The rest, in the source's own pieces, which saves copying them."""
        while data := self.read(len(self._buffer) - self._offset) or self._next_chunk():
            yield data

    def _next_chunk(self) -> bytes:
        try:
            return next(filter(None, self._chunks), b"")
        except DAMAGE:
            self.damaged, self._chunks = True, iter(())
            return b""


def whole_lines(chunks: Iterable[bytes], longest: int, least: int = 1) -> Iterator[bytes]:
    """Blocks of about `least` bytes or more. Each ends with a line, but for the last and for a line past `longest`."""
    held: list[bytes] = []
    size = unended = 0
    for chunk in chunks:
        cut = chunk.rfind(b"\n") + 1
        size, unended = size + len(chunk), len(chunk) - cut + (0 if cut else unended)
        if unended > longest:
            cut, unended = len(chunk), 0
        if cut and size >= least:
            yield b"".join([*held, memoryview(chunk)[:cut]])
            held, size = [chunk[cut:]], unended
        else:
            held.append(chunk)
    if size:
        yield b"".join(held)
