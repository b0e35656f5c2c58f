"""Tells text from binary, and turns text into UTF-8 with its line numbers unchanged."""

import re
from codecs import BOM_UTF16_LE
from collections.abc import Iterable, Iterator

from webencodings import iter_decode

_BINARY_KINDS = {
    rb"\x7fELF.{12}\x04\x00": "a core file",
    rb"\x7fELF": "a program or library",
    rb"PK\x03\x04|.{4}\x00{4}\{\"|\x80\x02\x8a\x0a": "a checkpoint",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image",
    rb"%PDF-": "a PDF",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive (use zip or tar)",
}
_NOT_TEXT = re.compile("[\x01-\x06\x0e-\x1a\x1c-\x1f\ufffd]")
_A_LINE_OF_TEXT = re.compile(r"\n[^\x00-\x08\x0a\x0e-\x1a\x1c-\x1f\ufffd]{30,}\n")


def binary_kind(head: bytes) -> str | None:
    """What the file is, if it is not text."""
    for magic, kind in _BINARY_KINDS.items():
        if re.match(magic, head, re.DOTALL):
            return kind
    text = b"".join(as_utf8([head])).decode()
    odd = len(_NOT_TEXT.findall(text[:4096])) / max(len(text[:4096]), 1)
    return "binary data" if odd > 0.1 and not _A_LINE_OF_TEXT.search(text) else None


def changes_encoding(head: bytes) -> bool:
    """PowerShell's `>` writes UTF-16, to which another program's `>>` adds bytes."""
    return head.startswith(BOM_UTF16_LE) and bool(re.search(rb"[ -~]{40}\r?\n[ -~]{10}", head))


def _without_a_hole(chunk: bytes) -> bytes:
    """It is far quicker to drop a chunk of NULs than to decode it. What is left keeps UTF-16 in step."""
    return chunk[: len(chunk) % 4] if chunk.startswith(bytes(8)) and chunk == bytes(len(chunk)) else chunk


def as_utf8(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Without NULs, of which a log that two writers share can have long holes. No chunk ends inside a character."""
    texts, _ = iter_decode(map(_without_a_hole, chunks), "utf-8")
    return filter(None, ((text.replace("\x00", "") if "\x00" in text else text).encode() for text in texts))
