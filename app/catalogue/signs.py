"""A sign is something in the logs that says why a failure came about, with the one fix for that.

An entry lists its signs, the most specific first, and the first that holds is taken.
"""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from app.catalogue.clues import Case, Clues
from app.catalogue.entry import Cite, Wording, cite
from app.catalogue.phases import phase_in
from app.report import Action, Advice, Phase
from parsers.facts import Trouble
from parsers.frames import Thread, user_frame
from parsers.lines import Line

Side = Literal["culprit", "peer"]

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_LONGEST_LINE = 1200


@dataclass(frozen=True, kw_only=True)
class Sign:
    """It holds if all that it names do. Its texts may use `Clues.words` and its regexes' named groups, in braces."""

    shows: str  # For the catalogue's page, which leaves out a sign that has none.
    why: str
    fix: Advice | None = None  # None leaves the entry's own advice.
    fixes: Mapping[str, Advice] = field(default_factory=dict)  # In its place, for the first of these that the job uses.
    then: Sequence[Advice] = ()
    phase: Phase = ""
    action: Action | None = None

    of: Side = "culprit"
    frame: str = ""  # Searched for in `file:function`, in its main thread and those that this waits for.
    line: str = ""  # In its error, or its last lines.
    earlier: str = ""  # In what few ranks printed during training.
    lately: str = ""  # In what any process last said before the trouble.
    anywhere: str = ""  # In anyone's lines.
    given: str = ""  # The same, for a line that only bears it out.
    during: Sequence[Phase] = ()
    uses: Sequence[str] = ()  # Any of them.
    when: Callable[[Clues], object] | None = None  # It may give a `Match` of its own.


@dataclass
class Match:
    cites: list[Cite] = field(default_factory=list)
    words: dict[str, str] = field(default_factory=dict)
    background: list[Cite] = field(default_factory=list)


def apply(signs: Sequence[Sign], case: Case, wording: Wording) -> None:
    """Gives the wording its why, its phase, its deciding line and its first remedy."""
    matches = (
        (sign, clues, match)
        for sign in signs
        for clues in (case.own if sign.of == "culprit" else case.peers)
        if (match := _match(sign, clues))
    )
    if found := next(matches, None):
        sign, clues, match = found
        words = clues.words | match.words
        wording.why, wording.phase = filled(sign.why, words), sign.phase or clues.phase
        wording.sign, wording.action = sign.shows, sign.action or wording.action
        # A rank's own error decides, and where it stood only adds to that.
        error = wording.evidence[:1] if case.is_a_failure else []
        leading = [*error, *match.cites] if sign.frame else [*match.cites, *error]
        wording.evidence = _merged([*leading, *_context(clues), *wording.evidence, *match.background])
        if fix := next((fix for name, fix in sign.fixes.items() if clues.uses(name)), sign.fix):
            wording.advice = [_filled_advice(advice, words) for advice in (fix, *sign.then)]
    wording.advice += wording.in_any_case


def provided(condition: Callable[[Clues], object], signs: Sequence[Sign], of: Side = "culprit") -> list[Sign]:
    """Another entry's signs, where they fit this one."""

    def narrowed(sign: Sign) -> Sign:
        return replace(sign, of=of, when=lambda clues: condition(clues) and (sign.when is None or sign.when(clues)))

    return list(map(narrowed, signs))


def filled(text: str, words: Mapping[str, str], quote: Callable[[str], str] = str) -> str:
    return _PLACEHOLDER.sub(lambda name: quote(words[name[1]]) if name[1] in words else name[0], text)


def _filled_advice(advice: Advice, words: Mapping[str, str]) -> Advice:
    command = advice.command and filled(advice.command, words, shlex.quote)
    return Advice(kind=advice.kind, text=filled(advice.text, words), command=command)


def _match(sign: Sign, clues: Clues) -> Match | None:
    if (sign.uses and not clues.uses(*sign.uses)) or (sign.during and clues.phase not in sign.during):
        return None
    if not (shown := sign.when(clues) if sign.when else True):
        return None
    match, trail = shown if isinstance(shown, Match) else Match(), clues.trail
    # What a rank printed before it moved on is no longer so.
    is_stale = sign.phase and phase_in(trail.frames)[0] not in ("", "starting", sign.phase)
    searches = [
        (sign.frame, _in_frames(sign.frame, clues.threads), match.cites),
        (sign.line, _in_lines(sign.line, [*_own_lines(clues), *([] if is_stale else clues.last_words)]), match.cites),
        (sign.earlier, _in_lines(sign.earlier, trail.earlier[::-1]), match.cites),
        (sign.lately, _in_lines(sign.lately, clues.case.last_lines if sign.lately else ()), match.cites),
        (sign.anywhere, _in_lines(sign.anywhere, clues.run.excerpt), match.cites),
        (sign.given, _in_lines(sign.given, clues.run.excerpt), match.background),
    ]
    for regex, search, cites in searches:
        if regex and (found := next(search, None)):
            cites += found[0]
            match.words |= {name: text.replace("`", "'") for name, text in found[1].groupdict("").items()}
        elif regex:
            return None
    return match


def _own_lines(clues: Clues) -> list[Line]:
    return [fact.line for fact in (clues.trail.trouble, *clues.case.cause.node.facts[:8]) if isinstance(fact, Trouble)]


def _in_lines(regex: str, lines: Sequence[Line]) -> Iterator[tuple[list[Cite], re.Match[str]]]:
    search = re.compile(regex).search
    for line in lines:
        if found := search(line.body[:_LONGEST_LINE]):
            yield [Cite(line, highlight=(line.body_start + found.start(), line.body_start + found.end()))], found


def _in_frames(regex: str, threads: Sequence[Thread]) -> Iterator[tuple[list[Cite], re.Match[str]]]:
    """A regex may span frames, which are joined by newlines from the innermost out."""
    for number, thread in enumerate(threads):
        places = "\n".join(f"{frame.file}:{frame.function}" for frame in thread.frames)
        if found := re.search(regex, places, re.MULTILINE):
            depth = places.count("\n", 0, found.start())
            note = "Its loader's worker" if thread.is_loader else "Another of its threads" if number else ""
            yield [_cite_frame(thread, depth, note)] if thread.lines else [], found


def _cite_frame(thread: Thread, depth: int, note: str) -> Cite:
    line, function = thread.lines[depth], thread.frames[depth].function
    start = line.text.rfind(function)
    return Cite(line, note, (start, start + len(function)) if start >= 0 else (0, 0))


def _context(clues: Clues) -> Iterator[Cite]:
    """Where it left the path: what shows its phase, its own line of code, and its last words."""
    trail, name = clues.trail, clues.words["Who"]
    main = next((thread for thread in trail.threads[:1] if thread.lines), None)
    began, last = (None, None) if clues.case.is_a_failure else (clues.phase_line, clues.last_line)
    if began:
        yield cite(began, f"{name} {clues.words['was']} {clues.words['doing']}{_if_its_own(clues, began)}")
    if main and (frame := user_frame(main.frames)):
        phase, depth = phase_in(main.frames)
        if phase == clues.phase and phase not in ("", "training") and not clues.case.is_a_failure:
            yield _cite_frame(
                main, depth, "Its stack shows it" if began else f"{name} {clues.words['was']} {clues.words['doing']}"
            )
        own = _cite_frame(main, main.frames.index(frame), "Its own line of code")
        source = clues.run.line_below(own.line) if '", line ' in own.line.text else None
        yield cite(source, f"The line of code, in `{frame}`") if source else own
    if last and (not main or (began and trail.moved) or clues.run.worker_of(last)):
        yield cite(last, f"The last thing that it said of its work{_if_its_own(clues, last)}")
    if began and trail.sequel:
        yield cite(trail.sequel, "At other times this came next")


def _if_its_own(clues: Clues, line: Line) -> str:
    return "" if clues.run.worker_of(line) or not clues.trail.processes else ", if the lines with no rank are its own"


def _merged(cites: Sequence[Cite]) -> list[Cite]:
    """Each line once, with the first highlight and the first note that any citation has for it."""
    merged: dict[Line, Cite] = {}
    for cited in cites:
        first = merged.setdefault(cited.line, cited)
        highlight = first.highlight if first.highlight != (0, 0) else cited.highlight
        merged[cited.line] = Cite(cited.line, first.note or cited.note, highlight, max(first.similar, cited.similar))
    return list(merged.values())
