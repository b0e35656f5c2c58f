"""Puts one run's causes into the catalogue's words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from app.analysis import Analysis
from app.analysis.model import Cause, Node
from app.catalogue.clues import Case
from app.catalogue.entry import Entry, Wording
from app.catalogue.signs import apply
from app.report import Action
from parsers.facts import Trouble

_MOST_OF_AN_ENTRY = {"rank-exception": 8, "error-survived": 3}
_RESTATEMENTS = ("left", "behind", "silent", "unseen", "cycle", "operation", "stall")


@dataclass(eq=False)
class Finding:
    entry: Entry
    cause: Cause
    wording: Wording

    @property
    def action(self) -> Action:
        return self.wording.action or self.entry.action


@dataclass
class Explanation:
    analysis: Analysis
    findings: list[Finding]  # The verdict first.

    @property
    def verdict(self) -> Finding:
        return self.findings[0]


def explain(analysis: Analysis, entries: Sequence[Entry]) -> Explanation:
    named = {tag: entry for entry in entries for tag in (entry.id, *entry.tags)}
    findings: list[Finding] = []
    for cause, entry in _entries_of(analysis, named):
        if entry.word and sum(found.entry is entry for found in findings) < _MOST_OF_AN_ENTRY.get(entry.id, 1):
            wording = entry.word(cause, analysis)
            if cause.role == "cause":
                apply(entry.signs, Case(cause, analysis), wording)
            elif cause.role == "consequence":
                wording.advice = []  # Curing the cause cures it.
            findings.append(Finding(entry, cause, wording))
    for entry in entries:
        for wording in entry.remark(analysis) if entry.remark else ():
            findings.append(Finding(entry, Cause(Node("lead", entry.id, processes=wording.about), "note"), wording))
    return Explanation(analysis, findings)


def _entries_of(analysis: Analysis, named: dict[str, Entry]) -> Iterator[tuple[Cause, Entry]]:
    verdict, *others = analysis.causes
    yield verdict, named.get(verdict.node.tag, named["inconclusive"])
    for cause in others:
        entry, first = named.get(cause.node.tag), next(iter(cause.node.facts), None)
        if cause.role == "note" and not (entry and entry.words_notes):
            entry = named["error-survived"] if isinstance(first, Trouble) and first.frames else None
        # An inference that a better cause accounts for says nothing more.
        if entry and cause.node.kind not in _RESTATEMENTS:
            yield cause, entry
