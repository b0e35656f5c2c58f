"""Reads a Jupyter notebook from its outputs alone."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import ijson

from parsers.sources.json_events import BadJson

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_FRAME = re.compile(r"(?:File (\S+?):(\d+), in ([\w.<>]+)|(Cell In ?\[\d+\]), line (\d+)(?:, in (\w+))?)")


def is_a_notebook(head: bytes) -> bool:
    return bool(re.match(rb'\s*\{\s*"(?:cells|metadata|nbformat)"', head)) and b'"cell_type"' in head


def outputs_of(chunks: Iterable[bytes], cut_short: Callable[[], None]) -> Iterator[bytes]:
    """Each line says which cell it is from, counting all cells from 1."""
    try:
        for number, cell in enumerate(ijson.items(ijson.from_iter(chunks), "cells.item"), 1):
            if text := "".join(map(_text, cell.get("outputs", ()))):
                lines = text.removesuffix("\n").split("\n")
                yield "".join(f"[cell {number}] {line}\n" for line in lines).encode(errors="replace")
    except (BadJson, ValueError, TypeError, AttributeError):
        cut_short()


def _text(output: dict[str, Any]) -> str:
    if output.get("output_type") == "error":
        return "\n".join([*_traceback(output), ""])
    if "text" in output:
        return "".join(output["text"])
    return "".join(output.get("data", {}).get("text/plain", "")) + "\n"


def _traceback(error: dict[str, Any]) -> Iterator[str]:
    """As Python prints one. IPython quotes the source around each frame, which the job never printed."""
    yield "Traceback (most recent call last):"
    for part in error.get("traceback", ()):
        if match := _FRAME.match(_COLOUR.sub("", part)):
            file, line, function = match.groups()[:3] if match[1] else match.groups()[3:]
            yield f'  File "{file}", line {line}, in {function or "<module>"}'
    yield f"{error.get('ename')}: {error.get('evalue')}".removesuffix(": ")
