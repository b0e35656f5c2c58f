"""The report for a terminal. It writes its few colours itself, because importing Rich would slow every start."""

import os
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TextIO

from app.render import changes, phrases
from app.render.quoting import highlighted_pieces, printable, printable_lines
from app.render.swimlane.characters import draw
from app.report import Advice, Evidence, Finding, Report

DEFAULT_WIDTH = 100
MOST_FRAMES = 3
STYLES = {
    "heading": "1",
    "faint": "2",
    "healthy": "1;32",
    "inconclusive": "1;33",
    "failed": "1;31",
    "culprit": "1;31",
    "suspect": "1;33",
    "highlight": "1;33",
    "command": "36",
    "running": "34",
    "waiting": "33",
    "silent": "31",
    "error": "1;31",
    "timeout": "1;33",
    "finish": "1;32",
}


def as_text(report: Report, remembered: Sequence[phrases.Answer] = ()) -> str:
    return _Writer(report, DEFAULT_WIDTH, False, remembered).text()


def print_report(report: Report, file: TextIO) -> None:
    terminal = file.isatty()
    colour = terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    width = min(max(shutil.get_terminal_size().columns, 60), 120) if terminal else DEFAULT_WIDTH
    encoding = getattr(file, "encoding", None) or "utf-8"
    file.write(_Writer(report, width, colour).text().encode(encoding, "replace").decode(encoding))


@dataclass
class _Writer:
    report: Report
    width: int
    colour: bool
    remembered: Sequence[phrases.Answer] = ()

    def text(self) -> str:
        lead = phrases.lead_finding(self.report)
        sections = [
            ("", self.verdict()),
            (changes.heading(self.report), self.changes()),
            ("Ranks", self.swimlane()),
            *(self.finding_sections(lead, is_lead=True) if lead else []),
            *(section for other in phrases.other_findings(self.report, "cause") for section in self.also(other)),
            ("Consequences", self.briefly(phrases.other_findings(self.report, "consequence"))),
            ("Notes", self.briefly(phrases.other_findings(self.report, "note"))),
            ("Input", self.input()),
        ]
        blocks = [
            [self.paint(printable(title), "heading"), *(f"  {line}" for line in lines)] if title else lines
            for title, section in sections
            if (lines := list(section))
        ]
        return "\n\n".join("\n".join(block) for block in blocks) + "\n"

    def paint(self, text: str, style: str) -> str:
        return f"\x1b[{STYLES[style]}m{text}\x1b[0m" if self.colour and text and style in STYLES else text

    def wrap(self, prose: str, bullet: str = "", style: str = "") -> list[str]:
        lines = textwrap.wrap(
            printable(prose),
            self.width - 2,
            initial_indent=bullet,
            subsequent_indent=" " * len(bullet),
            break_long_words=False,
            break_on_hyphens=False,
        )
        return [self.paint(line, style) for line in lines]

    def verdict(self) -> Iterator[str]:
        verdict = self.report.verdict
        # Not wrapped, so that a script can take the first line.
        yield self.paint(printable(verdict.summary), phrases.tone(verdict))
        for heading, text, command in (*self.remembered, *phrases.answers(self.report)):
            yield from self.wrap(text, f"  {heading:<13}")
            yield from (
                " " * 17 + self.paint(line, "command") for line in (printable_lines(command) if command else ())
            )
        yield ""
        if story := f"{verdict.detail} {verdict.launcher_note}".strip():
            yield from (*self.wrap(story, "  "), "")
        facts = [("Cause", f"{verdict.cause}, {verdict.confidence} confidence"), *phrases.who(self.report)]
        facts += [("When", when)] if (when := phrases.when(self.report)) else []
        facts += [("Next", phrases.ACTIONS[verdict.action]), *(("Caveat", caveat) for caveat in verdict.caveats)]
        for heading, value in facts:
            yield from self.wrap(value, f"  {heading:<13}")

    def changes(self) -> Iterator[str]:
        for change in self.report.changes or []:
            yield from self.wrap(changes.sentence(change), "- ")
            yield from self.wrap(changes.places(change), "  ", "faint")
        for remark in changes.remarks(self.report):
            yield from self.wrap(remark)

    def swimlane(self) -> Iterator[str]:
        for attempt in self.report.attempts:
            if len(self.report.attempts) > 1:
                yield from self.wrap(attempt.summary, f"Attempt {attempt.number + 1}: ")
            if attempt.number == self.report.verdict.attempt:
                yield from draw(attempt, self.width - 2, self.paint)

    def finding_sections(self, finding: Finding, is_lead: bool = False) -> list[tuple[str, Iterator[str]]]:
        return [
            (finding.comparison.title if finding.comparison else "", self.camps(finding)),
            ("Who waits for whom", (x for link in finding.wait_chain for x in self.wrap(phrases.wait_sentence(link)))),
            ("Evidence", (line for evidence in finding.evidence for line in self.evidence(evidence))),
            (f"In {printable(finding.source.file)}" if finding.source else "", self.source(finding)),
            ("What else to do" if is_lead else "What to do", self.advice(phrases.advice_of(finding)[is_lead:])),
        ]

    def also(self, finding: Finding) -> list[tuple[str, Iterator[str]]]:
        story = [*self.wrap(f"{finding.summary} ({finding.id})"), *self.wrap(finding.detail)]
        return [("Another fault", iter(story)), *self.finding_sections(finding)]

    def camps(self, finding: Finding) -> Iterator[str]:
        for camp in finding.comparison.camps if finding.comparison else []:
            told = f"{phrases.camp_members(camp)}: {camp.label}"
            yield from self.wrap(told, "> " if camp.odd else "  ", "culprit" if camp.odd else "")
            yield from (self.paint(f"      {printable(frame)}", "faint") for frame in camp.frames[:MOST_FRAMES])

    def source(self, finding: Finding) -> Iterator[str]:
        for line, is_the_frames in phrases.numbered_source(finding.source) if finding.source else []:
            yield self.paint(printable(line), "highlight" * is_the_frames)

    def evidence(self, evidence: Evidence) -> Iterator[str]:
        yield from self.wrap(evidence.note)
        similar = f" and {evidence.similar:,} like it" if evidence.similar else ""
        yield self.paint(f"  {printable(phrases.place(evidence))}{similar}", "faint")
        pieces = highlighted_pieces(evidence.text, evidence.highlights)
        quoted = (
            "\n    ".join(self.paint(x, "highlight" * hit) for x in printable_lines(text)) for text, hit in pieces
        )
        yield "  " + "".join(quoted)

    def advice(self, steps: list[Advice]) -> Iterator[str]:
        for number, advice in enumerate(steps, 1):
            yield from self.wrap(advice.text, f"{number}. ")
            if advice.command:
                yield from (f"     {self.paint(line, 'command')}" for line in printable_lines(advice.command))

    def briefly(self, findings: list[Finding]) -> Iterator[str]:
        for finding in findings:
            yield from self.wrap(f"{finding.summary} ({finding.id})", "- ")
            yield from self.wrap(finding.why_not_cause, "  ", "faint")

    def input(self) -> Iterator[str]:
        for note in [" · ".join(phrases.job_facts(self.report)), *phrases.input_notes(self.report)]:
            yield from self.wrap(note)
