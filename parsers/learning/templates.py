"""Splits lines into words and numbers. Lines with the same words form a table, with a column for each number."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

from parsers.lines import Line

_LONGEST_LINE = 600
_MOST_COLUMNS = 24
_TIME = r"\d+:\d\d(?::\d\d)?(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?(?![\d/])"
_DATE = r"\d{4}[-/.年]\d\d[-/.月]\d\d[T_日]?|\d\d\.\d\d\.\d{4}|\d\d[-/]\d\d(?:/\d{4})?(?= \d\d:\d\d)"
_NUMBER = r"0x[\da-f]+|\d+(?:,\d{3}(?!\d))*(?:\.\d+)?(?:[eE][-+]?\d+)?"
_FIELD = re.compile(rf"((?=\d)(?:{_DATE}|{_TIME}|{_NUMBER})|\b(?:nan|NaN|inf)\b)", re.ASCII)
_FILLING = re.compile(
    r"[\s\u2500-\u259f#+-]+|[=>.*]{4,}|(?<=\[)[=>.*]+|\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\b"
)
_WORD = re.compile(r"[^\W\d]+")
_IN_A_NAME = re.compile(r"[a-zA-Z][_./-]?$|\.py:$")
_UNIT = re.compile(r"[a-zA-Z%]|\.[a-z]| ?(?:%|[KMGT]i?B\b|m?s\b|sec|min)")
_LISTED = re.compile(r" *[│┃(]|(?:  +|\t)\D|\| ")
_OUT_OF = re.compile(r" */ *| (?:out )?[^\W\d]{1,4} ")


@dataclass(eq=False)
class Column:
    table: "Table"
    index: int

    @cached_property
    def integers(self) -> list[int] | None:
        texts = [row[self.index].replace(",", "") for row in self.table.rows]
        return list(map(int, texts)) if all(text.isdigit() and len(text) < 16 for text in texts) else None

    @cached_property
    def decimals(self) -> list[float]:
        texts = (row[self.index] for row in self.table.rows)
        return [float(text.replace(",", "")) for text in texts if text.count(".") == 1 and ":" not in text]

    @property
    def before(self) -> str:
        return self.table.words[self.index]

    @property
    def after(self) -> str:
        return self.table.words[self.index + 1]

    @cached_property
    def label(self) -> str:
        return "".join(_WORD.findall(self.before)[-1:]).lower()

    @cached_property
    def next_word(self) -> str:
        return "".join(_WORD.findall((self.total or self).after)[:1]).lower()

    @cached_property
    def place(self) -> str:
        """Equal for this number in lines that begin alike, whatever they go on to say."""
        return _joined(self.table.words[: self.index + 1])

    @property
    def stands_alone(self) -> bool:
        """It is neither part of a name nor a measurement."""
        return not (_IN_A_NAME.search(self.before) or _UNIT.match(self.after))

    @cached_property
    def total(self) -> "Column | None":
        """The constant right after it, as in 3/8 or 3 of 8."""
        following = next(iter(self.table.columns[self.index + 1 :]), None)
        if following and _OUT_OF.fullmatch(self.after) and self.integers and following.integers:
            is_constant = (
                "/" in self.after or " of " in self.after or len(set(following.integers)) == 1 < len(set(self.integers))
            )
            return following if is_constant and all(map(int.__le__, self.integers, following.integers)) else None
        return None


@dataclass(eq=False)
class Table:
    words: list[str]  # Before, between and after the numbers.
    lines: list[Line]
    rows: list[list[str]]

    @cached_property
    def columns(self) -> list[Column]:
        return [Column(self, index) for index in range(min(len(self.words) - 1, _MOST_COLUMNS))]

    @cached_property
    def is_listing(self) -> bool:
        """Its lines are indented or drawn in a box, as a model's layers are."""
        return bool(_LISTED.match(self.words[0]))

    @cached_property
    def text(self) -> str:
        return " ".join(self.words).lower()


@lru_cache(maxsize=4096)
def _plain(words: str) -> str:
    return _FILLING.sub("", words)


def _joined(words: Iterable[str]) -> str:
    return "#".join(map(_plain, words))


def template_of(text: str) -> str:
    return _joined(_FIELD.split(text[:_LONGEST_LINE])[::2])


def tabulate(lines: Iterable[Line]) -> list[Table]:
    tables: dict[str, Table] = {}
    for line in lines:
        parts = _FIELD.split(line.text[line.body_start : line.body_start + _LONGEST_LINE])
        template = _joined(parts[::2])
        table = tables.get(template) or tables.setdefault(template, Table(parts[::2], [], []))
        line.template = table.lines[0].template if table.lines else template
        table.lines.append(line)
        table.rows.append(parts[1::2])
    return list(tables.values())


def opening_of(line: Line, length: int) -> Table:
    parts = _FIELD.split(line.text[line.body_start : line.body_start + length])
    return Table(parts[::2], [line], [parts[1::2]])


def by_voice(cells: Iterable[tuple[Line, int]]) -> list[list[tuple[Line, int]]]:
    """The values that each process, or each stream that several share, printed in order."""
    voices: dict[object, list[tuple[Line, int]]] = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: cell[0].position):
        voices[cell[0].speaker].append(cell)
    return list(voices.values())
