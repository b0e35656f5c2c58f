"""An entry names a node of the causal graph, and advises. It never sets order, culprits or confidence."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from app.analysis import Analysis
from app.analysis.model import Cause
from app.job.process import Process
from app.report import Action, Advice, Phase, WaitLink
from parsers.facts import Fact
from parsers.lines import Line

if TYPE_CHECKING:
    from app.catalogue.signs import Sign

Family = Literal["desync", "start-up", "rank died", "transport", "hardware", "scheduler", "notes", "none", "this site"]


@dataclass(frozen=True)
class Cite:
    line: Line
    note: str = ""
    highlight: tuple[int, int] = (0, 0)
    similar: int = 0


def cite(sources: Fact | Line | Sequence[Fact | Line], note: str = "") -> Cite:
    """The first of some lines that say the same."""
    first, *others = [sources] if isinstance(sources, Fact | Line) else sources
    if isinstance(first, Line):
        return Cite(first, note, similar=len(others) + _twins([first, *(o for o in others if isinstance(o, Line))]))
    lines = {first.line, *(other.line for other in others if isinstance(other, Fact))}
    return Cite(first.line, note, first.highlight, len(lines) - 1 + _twins(lines))


def _twins(lines: Iterable[Line]) -> int:
    return sum(line.speaker.twins for line in lines)


def cite_any(sources: Fact | Line | Sequence[Fact | Line] | None, note: str = "") -> list[Cite]:
    return [cite(sources, note)] if sources else []


def cite_unique(lines: Mapping[Process, Line], most: int = 3) -> list[Cite]:
    return [cite(line, f"Only {process.name} printed this") for process, line in lines.items()][:most]


@dataclass
class Variant:
    label: str
    processes: Sequence[Process]
    odd: bool = False
    frames: Sequence[object] = ()
    evidence: Cite | None = None


def cite_variants(variants: Sequence[Variant]) -> list[Cite]:
    return [variant.evidence for variant in variants[:4] if variant.evidence]


@dataclass
class Comparison:
    kind: Literal["operations", "world-sizes", "stacks", "models", "hosts"]
    title: str
    variants: list[Variant]


@dataclass
class Wording:
    summary: str
    evidence: list[Cite]
    detail: str = ""
    advice: list[Advice] = field(default_factory=list)
    in_any_case: list[Advice] = field(default_factory=list)  # A sign's advice takes the place of the rest.
    sign: str = ""
    why: str = ""
    phase: Phase = ""
    comparison: Comparison | None = None
    wait_chain: list[WaitLink] = field(default_factory=list)
    why_not_cause: str = ""
    action: Action | None = None  # In place of the entry's usual one.
    about: Sequence[Process] = ()  # For a remark, which has no node.


Word = Callable[[Cause, Analysis], Wording]
Remark = Callable[[Analysis], Iterator[Wording]]


@dataclass(frozen=True)
class Entry:
    id: str
    title: str
    family: Family
    action: Action
    doc: str
    word: Word | None = None
    tags: Sequence[str] = ()  # Of the nodes that it names, beside its id.
    words_notes: bool = False  # It has words of its own for a node that decided nothing.
    signs: Sequence["Sign"] = ()
    remark: Remark | None = None  # For what is worth saying, and is no node.


def entry(
    id: str,
    title: str,
    family: Family,
    action: Action,
    tags: Sequence[str] = (),
    words_notes: bool = False,
    signs: Sequence["Sign"] = (),
) -> Callable[[Word], Entry]:
    return lambda word: Entry(id, title, family, action, _doc(word), word, tags, words_notes, signs)


def remark(id: str, title: str, action: Action) -> Callable[[Remark], Entry]:
    return lambda find: Entry(id, title, "notes", action, _doc(find), remark=find)


def _doc(function: object) -> str:
    return re.sub(r"(?<!\n)\n(?!\n)", " ", inspect.getdoc(function) or "")
