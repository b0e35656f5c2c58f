"""Walks tar and zip archives, nested and compressed in any way. A member's path is only ever a label."""

import io
import lzma
import re
import struct
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import IO, cast

from parsers.sources.compression import decompressed, needs_a_long_window
from parsers.sources.intake import Intake
from parsers.sources.stream import CHUNK_BYTES, DAMAGE, Stream

Member = tuple[str, Stream]

_CUT_SHORT = "it is truncated or damaged; what could be read was used"
_ZIP_HEADER = struct.Struct("<4s2xHH8xI4xHH")
_ZIP_MAGIC = b"PK\x03\x04"
_TAR_HEADER_BYTES = 4 * CHUNK_BYTES
_LITTER = re.compile(r"(?:^|/)(?:__MACOSX/|\.ranklane/|\._|\.DS_Store$)")


def plain_files(name: str, stream: Stream, intake: Intake, depth: int = 0) -> Iterator[Member]:
    """Every file in the stream, or the stream itself. Each must be read before the next is asked for."""
    if needs_a_long_window(stream):
        intake.count_file()
        intake.skip(name, "its Zstandard window is over the limit of 128 MiB; compress it without --long")
        return
    layers = [stream]
    while (inner := decompressed(layers[-1])) is not None:
        intake.check_depth(name, len(layers))
        layers.append(inner)
    content = layers[-1]
    head = content.peek(512)
    if head[257:262] == b"ustar":
        members = _tar_members(name, content, intake)
    elif head.startswith((_ZIP_MAGIC, b"PK\x05\x06")) and b"/data.pkl" not in head:  # torch.save writes a zip too.
        members = _zip_members(name, content, intake)
    else:
        members = None
        intake.count_file()
        yield name, content
    if members is not None:
        intake.check_depth(name, depth + 1)
        for path, member in members:
            if _LITTER.search(path):
                intake.count_file()
            else:
                yield from plain_files(f"{name}/{path.removeprefix('./').lstrip('/')}", member, intake, depth + 1)
    if any(layer.damaged for layer in layers):
        intake.truncated(name, _CUT_SHORT)


class _HeaderGuard:
    """tarfile reads an extended header into memory whole, whatever size it claims."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.allowance = _TAR_HEADER_BYTES

    def read(self, size: int) -> bytes:
        self.allowance -= size
        if self.allowance < 0:
            raise tarfile.ReadError("oversized header")
        return self.stream.read(size)


def _tar_members(name: str, stream: Stream, intake: Intake) -> Iterator[Member]:
    guard = _HeaderGuard(stream)
    try:
        with tarfile.open(fileobj=cast(IO[bytes], guard), mode="r|", bufsize=64 * 1024) as archive:
            while (info := archive.next()) is not None:
                guard.allowance = info.size + _TAR_HEADER_BYTES
                if info.isreg():
                    member = Stream(_tar_chunks(cast(io.BufferedReader, archive.extractfile(info))))
                    yield info.name, member
                    for unread in member:
                        intake.count_bytes(len(unread))
                else:
                    intake.count_bytes(tarfile.BLOCKSIZE + info.size)
                    if not info.isdir():
                        intake.count_file()
                        intake.skip(f"{name}/{info.name}", "it is a link or a device, not a file")
                guard.allowance = _TAR_HEADER_BYTES
            # A whole archive ends in a block of zeros, which tarfile has just read.
            stream.damaged |= archive.fileobj.tell() < archive.offset + tarfile.BLOCKSIZE
    except (*DAMAGE, ValueError, RecursionError):
        stream.damaged = True


def _tar_chunks(member: io.BufferedReader) -> Iterator[bytes]:
    """A member's bytes. tarfile's own read drops its last piece when the archive is cut short inside it."""
    window = cast("tarfile._FileInFile", member.raw)  # type: ignore[name-defined]
    if len(window.map) > 1:  # A sparse member.
        yield from iter(lambda: member.read(CHUNK_BYTES), b"")
        return
    left = window.size
    while left:
        if not (data := window.fileobj.read(min(left, CHUNK_BYTES))):
            raise EOFError
        left -= len(data)
        yield data


def _zip_members(name: str, stream: Stream, intake: Intake) -> Iterator[Member]:
    # A zip's index is at its end, so it needs a file to seek in.
    with tempfile.SpooledTemporaryFile(16 * CHUNK_BYTES) as spool:
        for chunk in stream:
            intake.count_bytes(spool.write(chunk))
        intake.count_bytes(-spool.tell())  # Its members are counted in its place.
        try:
            archive = zipfile.ZipFile(spool)
        except (*DAMAGE, ValueError, NotImplementedError):
            stream.damaged = True
            spool.seek(0)
            yield from _salvaged_zip_members(Stream.of(spool.read), intake)
            return
        intake.check_entries(len(archive.infolist()))
        for info in archive.infolist():
            if info.filename.endswith("/"):
                continue
            method = info.compress_type
            if method in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):  # zipfile would unpack such a member in one piece.
                info.compress_type, info.file_size = zipfile.ZIP_STORED, info.compress_size
                del info.CRC
            try:
                member = cast(zipfile.ZipExtFile, archive.open(info))
            except (*DAMAGE, ValueError, RuntimeError):
                intake.count_file()
                locked = info.flag_bits & 1
                intake.skip(f"{name}/{info.filename}", "it is encrypted" if locked else "it cannot be unpacked")
                continue
            with member:
                data = Stream.of(member.read1)
                yield info.filename, _unpacked_lzma(data) if method == zipfile.ZIP_LZMA else data


def _unpacked_lzma(member: Stream) -> Stream:
    """After four bytes of its own, a zip has the header of a .lzma file, less the size."""
    alone = Stream(chain([member.read(9)[4:] + b"\xff" * 8], member))
    return Stream.of(lzma.LZMAFile(cast(IO[bytes], alone), format=lzma.FORMAT_ALONE).read1)


def _salvaged_zip_members(stream: Stream, intake: Intake) -> Iterator[Member]:
    """Walks the members' own headers, for a zip that lost its index."""
    while len(header := stream.read(_ZIP_HEADER.size)) == _ZIP_HEADER.size:
        magic, flags, method, size, name_size, extra_size = _ZIP_HEADER.unpack(header)
        if magic != _ZIP_MAGIC or flags & 1 or method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            return
        path = stream.read(name_size + extra_size)[:name_size].decode(errors="replace")
        member = Stream(_inflated(stream) if method == zipfile.ZIP_DEFLATED else _stored(stream, size))
        if not path.endswith("/"):
            yield path, member
        for unread in member:
            intake.count_bytes(len(unread))
        stream.read(max(stream.peek(32).find(_ZIP_MAGIC), 0))  # Steps over a data descriptor.


def _stored(stream: Stream, size: int) -> Iterator[bytes]:
    while size and (data := stream.read(min(size, CHUNK_BYTES))):
        size -= len(data)
        yield data


def _inflated(stream: Stream) -> Iterator[bytes]:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    while not inflater.eof and (data := stream.peek(16 * 1024)):
        yield inflater.decompress(data)
        stream.read(len(data) - len(inflater.unused_data))
