"""gzip, bzip2, xz and Zstandard, recognised by content and unpacked a bounded piece at a time."""

import bz2
import gzip
import lzma
import re
from collections.abc import Iterator
from typing import IO, cast

import zstandard

from parsers.sources.stream import Stream

# Zstandard cannot cap its output, and expands at most about 32,000 times, so it is fed in small pieces.
_ZSTD_FEED_BYTES = 2048


def decompressed(stream: Stream) -> Stream | None:
    """The stream's content, or None if it is not compressed."""
    head, file = stream.peek(10), cast(IO[bytes], stream)
    # read1 hands over what it has; read would throw that away on meeting a truncated end.
    if head.startswith(b"\x1f\x8b\x08"):
        return Stream.of(gzip.GzipFile(fileobj=file, mode="rb").read1)
    if re.match(rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)", head):
        return Stream.of(bz2.BZ2File(file).read1)
    if head.startswith(b"\xfd7zXZ\x00"):
        return Stream.of(lzma.LZMAFile(file).read1)
    if re.match(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", head):
        return Stream(_zstd_chunks(stream))
    return None


def needs_a_long_window(stream: Stream) -> bool:
    """As `zstd --long=31` writes. Zstandard itself refuses such a frame, since it can take 2 GiB to unpack."""
    try:
        return zstandard.get_frame_parameters(stream.peek(18)).window_size > 2**27
    except zstandard.ZstdError:
        return False


def _zstd_chunks(stream: Stream) -> Iterator[bytes]:
    decompressor, data = zstandard.ZstdDecompressor(), b""
    while data := data or stream.read(_ZSTD_FEED_BYTES):
        frame = decompressor.decompressobj()
        yield frame.decompress(data)
        while not frame.eof:
            if not (data := stream.read(_ZSTD_FEED_BYTES)):
                raise EOFError
            yield frame.decompress(data)
        data = frame.unused_data
