"""Writes the request's body once, to a file: a retry must send the same bytes, and a log may still be growing."""

import secrets
from collections.abc import Callable, Iterable
from typing import IO

import zstandard

from app.client.messages import Details
from app.storage.logs.withheld import NAME, Withheld
from parsers.sources.intake import printable
from parsers.sources.stream import CHUNK_BYTES


class Body:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._boundary = secrets.token_hex(16)
        self._compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self.content_type = f"multipart/form-data; boundary={self._boundary}"
        self.files = 0
        self.size = 0

    def add_details(self, details: Details, masked: Callable[[str], str]) -> None:
        for field, value in details.fields():
            self._begin_part(f'name="{field}"')
            self._file.write((value if field == "run" else masked(value)).encode(errors="replace") + b"\r\n")

    def add_file(self, name: str, chunks: Iterable[bytes]) -> None:
        """Each file is compressed on its own, so that the report names it as `analyze` would."""
        quoted = printable(name).replace("\\", "\\\\").replace('"', '\\"')
        self._begin_part(f'name="files"; filename="{quoted}"')
        packer = self._compressor.compressobj()
        self._file.writelines(map(packer.compress, chunks))
        self._file.write(packer.flush() + b"\r\n")
        self.files += 1

    def finish(self, withheld: Withheld) -> None:
        if withheld != Withheld():
            self._begin_part(f'name="files"; filename="{NAME}"')
            self._file.write(withheld.model_dump_json().encode() + b"\r\n")
        self._file.write(f"--{self._boundary}--\r\n".encode())
        self._file.flush()
        self.size = self._file.tell()

    def chunks(self, advance: Callable[[int], None]) -> Iterable[bytes]:
        self._file.seek(0)
        while chunk := self._file.read(CHUNK_BYTES):
            yield chunk
            advance(len(chunk))

    def _begin_part(self, disposition: str) -> None:
        self._file.write(f"--{self._boundary}\r\nContent-Disposition: form-data; {disposition}\r\n\r\n".encode())
