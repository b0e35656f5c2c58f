"""An upload as it came: all its files end to end, then their names and sizes as JSON, then the length of that."""

import hashlib
import io
import json
import os
import struct
from functools import partial
from pathlib import Path
from typing import IO

from app.storage.blobs import require_space, scratch_file
from app.storage.errors import StorageError
from parsers.sources import Input, Intake, Limits

_INDEX_LENGTH = struct.Struct("<Q")
_SPACE_CHECKED_EVERY = 4 * 1024**2


class Spool:
    """Raises `LimitExceeded` as soon as the upload, still packed, is past a limit."""

    def __init__(self, folder: Path, limits: Limits) -> None:
        self.file = scratch_file(folder)
        self.names: list[str] = []
        self._sizes: list[int] = []
        self._folder = folder
        self._intake = Intake(limits)
        self._hash = hashlib.sha256()
        self._unchecked = 0

    @property
    def size(self) -> int:
        return self._intake.bytes_read

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    def begin_file(self, name: str) -> None:
        self._intake.count_file()
        self.names.append(name)
        self._sizes.append(0)

    def write(self, data: bytes | memoryview) -> None:
        self._intake.count_bytes(len(data))
        self._unchecked += len(data)
        if self._unchecked > _SPACE_CHECKED_EVERY:
            require_space(self._folder, len(data))
            self._unchecked = 0
        self._sizes[-1] += self.file.write(data)
        self._hash.update(data)

    def seal(self) -> None:
        index = json.dumps(list(zip(self.names, self._sizes, strict=True))).encode()
        self.file.write(index + _INDEX_LENGTH.pack(len(index)))
        self.file.flush()
        self._hash.update(index)

    def close(self) -> None:
        """Drops what is still buffered, which a full disk would refuse again."""
        if isinstance(self.file, io.BufferedRandom):
            self.file.raw.close()


class SpoolReader:
    def __init__(self) -> None:
        self.bytes_read = 0

    def inputs(self, file: IO[bytes]) -> list[Input]:
        end = file.seek(-_INDEX_LENGTH.size, os.SEEK_END)
        (length,) = _INDEX_LENGTH.unpack(file.read())
        file.seek(end - length)
        inputs, start = [], 0
        for name, size in json.loads(file.read(length)):
            inputs.append(Input(name, partial(_Slice, self, file.fileno(), start, start + size), size))
            start += size
        return inputs


class _Slice(io.BytesIO):
    def __init__(self, reader: SpoolReader, descriptor: int, start: int, end: int) -> None:
        self._reader, self._descriptor, self._at, self._end = reader, descriptor, start, end

    def read(self, size: int | None = -1, /) -> bytes:
        left = self._end - self._at
        try:
            data = os.pread(self._descriptor, left if size is None or size < 0 else min(size, left), self._at)
        except OSError as error:
            raise StorageError(error.strerror) from error
        self._at += len(data)
        self._reader.bytes_read += len(data)
        return data
