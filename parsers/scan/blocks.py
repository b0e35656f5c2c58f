"""Cuts logs into pieces that end at line ends, and gathers pieces into blocks of about one size."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from parsers.scan.records import LONGEST_RECORD, slices
from parsers.scan.wrapping import unwrapped
from parsers.threads import THREADS

# Large blocks are faster, and each thread holds one, so the threads share a budget.
BLOCK_BYTES = 36 * 1024**2 // max(THREADS, 2)


@dataclass(frozen=True, slots=True)
class Piece:
    file: int
    data: bytes
    continues: bool = False  # It goes on with a line that the piece before it left unfinished.


def pieces(file: int, chunks: Iterator[bytes], size: int) -> Iterator[Piece]:
    held, continues = b"", False
    for whole_chunk in unwrapped(chunks):
        for start in range(0, len(whole_chunk), size):
            chunk = whole_chunk[start : start + size]
            if cut := chunk.rfind(b"\n") + 1:
                yield Piece(file, b"".join([held, memoryview(chunk)[:cut]]), continues)
                held, continues = b"", False
            held += chunk[cut:]
            if len(held) > LONGEST_RECORD:
                *whole, held = slices(held)
                yield Piece(file, b"\r".join(whole), continues)
                continues = True
    if held:
        yield Piece(file, held + b"\n", continues)


def blocks(stream: Iterable[Piece], size: int) -> Iterator[list[Piece]]:
    block: list[Piece] = []
    filled = 0
    for piece in stream:
        block.append(piece)
        filled += len(piece.data)
        if filled >= size:
            yield block
            block, filled = [], 0
    if block:
        yield block
