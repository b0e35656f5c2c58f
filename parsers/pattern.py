"""A pattern turns a line into facts, and carries the examples that prove it."""

import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from parsers.facts import SIGNALS, Fact
from parsers.lines import LARGEST_RANK, Line
from parsers.stamps import parse_stamp

_DESCRIBED = {"hangup": 1, "interrupt": 2, "illegal": 4, "abort": 6, "bus": 7, "floating": 8, "kill": 9, "seg": 11}
_DESCRIBED |= {"terminated": 15, "out of memory": 9}
_YEAR_MS = 365 * 86400 * 1000


class RegexAnchor(str):
    """An anchor that is a regular expression, for what no literal can find."""


MOST_IN_RANGES = 1024


def numbers(text: str) -> tuple[int, ...]:
    """`0, 2-4` as (0, 2, 3, 4). A few bytes could name every rank, so ranges are cut short."""
    found: list[int] = []
    for first, last in re.findall(r"(\d{1,7})(?:-(\d{1,7}))?", text):
        found += range(int(first), min(int(last or first), LARGEST_RANK) + 1)[: max(MOST_IN_RANGES - len(found), 1)]
    return tuple(found)


def signal_number(text: str) -> int | None:
    """From `9`, `SIGKILL`, `Signals.SIGKILL` or `Killed`."""
    if text.isdigit():
        return int(text)
    named = (number for number, name in SIGNALS.items() if text.endswith(name))
    described = (number for start, number in _DESCRIBED.items() if text.lower().startswith(start))
    return next(named, None) or next(described, None)


def _seconds(milliseconds: str) -> float | None:
    return int(milliseconds) / 1000 if 0 < int(milliseconds) < _YEAR_MS else None


_BY_NAME: dict[str, Callable[[str], object]] = {"signal": signal_number, "waited": _seconds}


@cache
def _converters(make: Callable[..., object]) -> dict[str, Callable[[str], object]]:
    hints = {**get_type_hints(Fact), **get_type_hints(make)}
    hints.pop("details")
    return {name: _BY_NAME.get(name) or _converter(hint) for name, hint in hints.items()}


def _converter(hint: Any) -> Callable[[str], object]:
    if isinstance(hint, UnionType):
        (hint,) = set(get_args(hint)) - {NoneType}
    if get_origin(hint) is Sequence:
        return numbers
    return hint if hint in (int, bool, float) else str.strip


def _longest(name: str, convert: Callable[[str], object] | None) -> int:
    """A number with more digits is two that were glued together."""
    return 6 if name.endswith("rank") else 20 if convert in (int, _seconds, signal_number) else sys.maxsize


@dataclass(frozen=True, eq=False)
class Pattern:
    """`regex` sees the line after its platform prefixes. `make` is a fact's class, a function that yields facts,
    or a `partial` of either.

    Named groups fill its parameters, and any others go into `details`. One name may have several groups, as `name` and
    `name__2`. `highlight` is the part to highlight, `time` is the line's time where it has no other, and `waited` is
    in milliseconds.
    """

    make: Callable[..., Fact | Iterable[Fact]]
    anchors: Sequence[str]  # Every line that `regex` matches contains one of these.
    regex: str
    examples: Mapping[str, Mapping[str, object]]
    near_misses: Sequence[str] = ()
    numbered: bool = False  # Its numbers name processes or places, so lines that differ only in them never fold.
    ends_run: bool = False  # It may end a run, so lines before and after it never fold together.
    cut_short: str = ""  # Matches a line that was wrapped, and goes on in the next.
    is_hint: bool = False  # It reads a script's own line, which may be a round of a loop too.

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        return re.compile(self.regex, re.ASCII)

    @cached_property
    def _groups(self) -> list[tuple[int, str, Callable[[str], object] | None, int]]:
        """For each group: its number, its name, its parameter's type, and how long its text may be."""
        converters = _converters(getattr(self.make, "func", self.make))
        named = ((number, group.partition("__")[0]) for group, number in self._compiled.groupindex.items())
        typed = ((number, name, converters.get(name)) for number, name in named if name not in ("highlight", "time"))
        return [(number, name, convert, _longest(name, convert)) for number, name, convert in typed]

    def read(self, line: Line, following: str = "") -> list[Fact]:
        if following and self.cut_short and re.search(self.cut_short, line.text):
            line.text += following
        groups, offset = self._compiled.groupindex, line.body_start
        match = self._compiled.search(line.body)
        if match is None:
            return []
        start, end = match.span("highlight" if "highlight" in groups and match["highlight"] else 0)
        details: dict[str, str] = {}
        values: dict[str, object] = {"line": line, "highlight": (offset + start, offset + end), "details": details}
        for number, name, convert, longest in self._groups:
            if (text := match[number]) is None:
                continue
            if len(text) > longest:
                return []
            if convert:
                values[name] = convert(text)
            else:
                details[name] = text.strip()
        if line.stamp is None and "time" in groups and match["time"]:
            line.stamp = parse_stamp(match["time"])
        if line.kind == "script" and not self.is_hint:
            line.kind = "library"
        made = self.make(**values)
        return [made] if isinstance(made, Fact) else list(made)
