"""Who is the odd one out."""

from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


def minority(variants: Sequence[Sequence[T]], out_of: int | None = None) -> list[T]:
    """Those outside a clear majority. One against one names nobody, and nor do a few reports from a large group."""
    rest = [item for variant in variants[1:] for item in variant]
    return rest if variants and 2 * len(variants[0]) > max(out_of or 0, len(rest) + len(variants[0])) else []
