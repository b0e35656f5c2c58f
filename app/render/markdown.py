"""The report as Markdown, for a bug report or a CI job's summary."""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from app.render import changes, phrases
from app.render.quoting import code_pieces, printable, printable_lines
from app.render.swimlane.characters import draw
from app.report import Evidence, Finding, Report

SWIMLANE_WIDTH = 100
MOST_FRAMES = 3
# Forges turn these into links and notifications even when they are escaped, but not inside code.
_LIVE = re.compile(r"((?:\b[a-z][a-z0-9+]{1,15}://|\bwww\.|@)[^\s`]+)", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(\d*)([#+=.)-])")


def as_markdown(report: Report, url: str | None = None, remembered: Sequence[phrases.Answer] = ()) -> str:
    return "\n\n".join(filter(None, _blocks(report, url, remembered))) + "\n"


def _blocks(report: Report, url: str | None, remembered: Sequence[phrases.Answer]) -> Iterator[str]:
    verdict = report.verdict
    yield f"## {_prose(verdict.summary)}"
    named = f"**{_prose(report.name)}**" if report.name else ""
    ci_run = f"[CI run]({_address(report.ci_url)})" if report.ci_url else ""
    yield " · ".join(filter(None, [named, ci_run, phrases.when(report)]))
    for heading, text, command in (*remembered, *phrases.answers(report)):
        yield f"**{heading}:** {_prose(text)}"
        yield _fenced(printable_lines(command)) if command else ""
    yield _prose(verdict.detail)
    yield _prose(verdict.launcher_note)
    facts = [
        ("Cause", f"`{verdict.cause}`, {verdict.confidence} confidence"),
        *phrases.who(report),
        ("Next", phrases.ACTIONS[verdict.action]),
        ("Job", " · ".join(phrases.job_facts(report))),
        *(("Caveat", caveat) for caveat in verdict.caveats),
    ]
    yield "\n".join(f"- **{heading}:** {_prose(value)}" for heading, value in facts)
    if url:
        yield f"[Open the diagnosis]({_address(url)})"
    if report.changes is not None:
        yield f"### {changes.heading(report)}"
        yield "\n".join(f"- {_prose(changes.sentence(each))} {_prose(changes.places(each))}" for each in report.changes)
        yield from map(_prose, changes.remarks(report))
    for attempt in report.attempts:
        if attempt.number == verdict.attempt:
            yield _fenced(draw(attempt, SWIMLANE_WIDTH))
    if lead := phrases.lead_finding(report):
        yield from _finding(lead, is_lead=True)
    for other in phrases.other_findings(report, "cause"):
        yield from (f"## Another fault: {_prose(other.summary)}", _prose(other.detail), *_finding(other))
    yield _listing("Consequences", [_briefly(other) for other in phrases.other_findings(report, "consequence")])
    yield _listing("Notes", [_briefly(other) for other in phrases.other_findings(report, "note")])
    yield _listing("Input", [_prose(note) for note in phrases.input_notes(report)])


def _address(url: str) -> str:
    return quote(url, safe=":/?#=&%[]")


def _finding(finding: Finding, is_lead: bool = False) -> Iterator[str]:
    if comparison := finding.comparison:
        camps = [
            f"**{phrases.camp_members(camp) or 'none'}**{' (the odd one out)' * camp.odd}: {_prose(camp.label)}"
            + "".join(f"\n  - {_code(frame)}" for frame in camp.frames[:MOST_FRAMES])
            for camp in comparison.camps
        ]
        yield _listing(_prose(comparison.title), camps)
    yield _listing("Who waits for whom", [_prose(phrases.wait_sentence(link)) for link in finding.wait_chain])
    if finding.evidence:
        yield "### Evidence"
        yield from map(_evidence, finding.evidence)
    if source := finding.source:
        yield f"In {_code(source.file)}:"
        yield _fenced(printable_lines("\n".join(line for line, _ in phrases.numbered_source(source))))
    for number, advice in enumerate(phrases.advice_of(finding)[is_lead:], 1):
        if number == 1:
            yield "### What else to do" if is_lead else "### What to do"
        yield f"{number}. {_prose(advice.text)}"
        if advice.command:
            yield _fenced(printable_lines(advice.command), indent=" " * len(f"{number}. "))


def _evidence(evidence: Evidence) -> str:
    where = _code(phrases.place(evidence)) + (f" and {evidence.similar:,} like it" if evidence.similar else "")
    caption = f"{_prose(evidence.note)} ({where})" if evidence.note else where
    return f"{caption}\n\n{_fenced(printable_lines(evidence.text))}"


def _briefly(finding: Finding) -> str:
    return f"{_prose(finding.summary)} ({_code(finding.id)}). {_prose(finding.why_not_cause)}".rstrip()


def _listing(title: str, items: list[str]) -> str:
    return "\n".join([f"### {title}\n", *(f"- {item}" for item in items)]) if items else ""


def _prose(text: str) -> str:
    pieces: list[tuple[str, bool]] = []
    for piece, is_code in code_pieces(text.strip()):
        parts = [(piece, True)] if is_code else [(x, index % 2 == 1) for index, x in enumerate(_LIVE.split(piece)) if x]
        for part, as_code in parts:
            # Two code spans that touch would be read as one run of backticks.
            if as_code and pieces and pieces[-1][1]:
                part = pieces.pop()[0] + part
            pieces.append((part, as_code))
    escaped = "".join(_code(piece) if is_code else _MARKUP.sub(r"\\\g<0>", piece) for piece, is_code in pieces)
    return _BLOCK_START.sub(r"\1\\\2", escaped.lstrip())


def _code(text: str) -> str:
    ticks = _more_backticks_than(text, least=1)
    return f"{ticks} {printable(text)} {ticks}" if "`" in text else f"`{printable(text)}`"


def _fenced(lines: list[str], indent: str = "") -> str:
    fence = _more_backticks_than("\n".join(lines), least=3)
    return "\n".join(indent + line for line in [f"{fence}text", *lines, fence]) if lines else ""


def _more_backticks_than(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", printable(text)))])
