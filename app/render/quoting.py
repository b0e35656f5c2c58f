"""Log text must stay text: these are the steps that every output takes before it adds its own escaping."""

import re
from collections.abc import Iterable, Iterator, Sequence

from parsers.escapes import ESCAPES

# Direction overrides could make a line read as something that it does not say.
_CONTROL = r"[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_UNPRINTABLE = re.compile(f"{ESCAPES}|{_CONTROL}")
_BREAK = re.compile(r"[\t\n\v\f\r\u2028\u2029]")
_CODE = re.compile(r"`([^`]+)`")
_PREFIX_KINDS = (
    r"\d+: ",  # srun
    r"<std(?:out|err)>:",  # mpirun
    r"what\(\): ",
    r"\[[^\]]*\]:?",  # torchrun, c10d, kubectl
    r"[IWEF]\d{4} [\d:.]+ [^\]]*\]",  # glog
    r"\d{4}-\d\d-\d\d[ T][\d:.,+Z-]+",
    r"- (?:INFO -)?",
    r"[\w.-]+:\d+:\d+ \[\d+\] (?:\S+:\d+ )?",  # NCCL
)
_EXCERPT = 150
_PREFIXES = re.compile(rf"^(?:\s*(?:{'|'.join(_PREFIX_KINDS)}))+")


def gist(line: str) -> str:
    """Where only a few words fit, they should not all go to the line's rank and time."""
    return _PREFIXES.sub("", line).strip() or line


def excerpt(text: str, highlights: Sequence[tuple[int, int]]) -> tuple[str, list[tuple[int, int]]]:
    """Two rows' worth of the line, around what is highlighted in it."""
    first, last = min(highlights, default=(0, 0))
    line_start, line = text.rfind("\n", 0, first) + 1, text[text.rfind("\n", 0, first) + 1 :].partition("\n")[0]
    start = line_start + line.find(gist(line))
    start = min(start, first) if highlights else start
    is_cut = min(last, first + _EXCERPT // 2) - start > _EXCERPT
    start = text.rfind(" ", start, max(first - _EXCERPT // 3, start)) + 1 or start if is_cut else start
    end, lead = min(start + _EXCERPT, line_start + len(line)), "… " * is_cut
    end = (
        max(text.rfind(" ", start, end), min(last, end))
        if end < line_start + len(line) and " " in text[start:end]
        else end
    )
    shifted = [(a - start + len(lead), min(b, end) - start + len(lead)) for a, b in highlights if start <= a < end]
    return lead + text[start:end] + " …" * (end < line_start + len(line)), shifted


def printable(text: str) -> str:
    """One line, with nothing in it that a terminal would obey."""
    return _BREAK.sub(" ", _UNPRINTABLE.sub("", text))


def printable_lines(text: str) -> list[str]:
    return [printable(line) for line in text.split("\n")]


def code_pieces(prose: str) -> Iterator[tuple[str, bool]]:
    """Splits prose at its `backticks` into (text, is code)."""
    return ((piece, index % 2 == 1) for index, piece in enumerate(_CODE.split(printable(prose))) if piece)


def highlighted_pieces(text: str, highlights: Iterable[tuple[int, int]]) -> Iterator[tuple[str, bool]]:
    """Splits a log line into (text, is highlighted). Highlights may overlap and come in any order."""
    done = 0
    for start, end in sorted(highlights):
        start = max(start, done)
        if start < end:
            yield text[done:start], False
            yield text[start:end], True
            done = end
    yield text[done:], False
