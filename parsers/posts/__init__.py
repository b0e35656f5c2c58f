"""Reads a forum thread, an issue or a chat message for what the job printed. All else becomes an empty line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from parsers.posts import voices

LARGEST_POST = 512 * 1024

_ENDS_JUDGED = 1500
_FENCE = re.compile(r"(?m)^[> ]*(?:```|~~~(?!~*[\^~]))")
_BULLET = re.compile(r"[-*] |\d\. ")
_GLUED_FENCE = re.compile(r"(?m)^[> ]*```\S* +\S|[^`\s>] *```")  # As a chat allows.
_CHATS_FENCES = re.compile(r"(?ms)^[^\n`]*```(?:\w*$)?([^`]*(?:`(?!``)[^`]*)*)```[^\n]*")
_RANK_HEADING = re.compile(r"(?i)\W*(?:[a-z-]+ ){0,4}rank[ _]?(\d{1,6})(?:'s)?(?: [a-z-]+){0,3}\W*")
_PART_HEADING = re.compile(
    r"(?i)\b(?:(?:rank|node|machine|host|worker|server|pod)[ _-]?(?:\d+|[a-d])"
    r"|(?:other|second|master|worker) (?:rank|node|machine|host)|std(?:out|err))\b"
)
_SUPPOSED = re.compile(r"(?:\b(?:would|might)|'d) (?:also |instead )?(?:see|get|say|print|show)\b[^.]*$")
_TAGGED_FENCE = re.compile(r"(?m)^(?:\{(?:noformat|code(?::.*)?)\}|\[/?code\]|</?pre>)$")  # Jira, BBCode and HTML.
_LATER_NODE = re.compile(r"(?:node|machine)[_-]rank[= ][1-9]")


@dataclass
class Excerpt:
    """A stretch of output, with what the post shows of which run it is from."""

    first_line: int
    is_launch: bool  # It is the command that starts a run.
    is_a_part: bool  # Its heading gives it to one node or rank.


@dataclass
class Post:
    lines: list[str]
    excerpts: list[Excerpt] = field(default_factory=list)
    commands: set[int] = field(default_factory=set)  # Line numbers.
    prose: int = 0  # How many lines.


class _Block(NamedTuple):
    start: int
    lines: list[str]
    language: str | None  # None outside a fence or an indent.
    depth: int  # Of quoting.


def post_in(data: bytes) -> Post | None:
    """None unless a person wrote its first or last lines."""
    first, last = _ends_of(data)
    closes = any(voices.is_a_persons(line) or _FENCE.match(line) for line in last)
    opens = any(voices.is_a_persons(line) or _FENCE.match(line) for line in first if not _BULLET.match(line))
    if not opens and first and (voices.may_be_prose(first[0]) or re.match(rb"# \w.*\n\r?\n", data)):
        opens = closes or b"\n```" in data
    if not (opens or closes):
        return None
    text = _TAGGED_FENCE.sub("```", data.decode().replace("\r\n", "\n").replace("\r", "\v"))
    if not (opens or _FENCE.search(text)):
        return _without_last_words(text.replace("\v", "\r").split("\n"))
    return _Reader(_CHATS_FENCES.sub(r"\1", text) if _GLUED_FENCE.search(text) else text).post


def _without_last_words(lines: list[str]) -> Post:
    """It may as well be a log that ends with a model's own prose, so the rest stays as it is."""
    end = next((number for number in range(len(lines), 0, -1) if voices.looks_printed(lines[number - 1])), 0)
    prose = 0
    for number, line in enumerate(lines[end:], end):
        is_apart = prose or not lines[number - 1].strip()
        is_a_signature = prose and line.strip() and not line.endswith(".")
        if voices.is_a_persons(line) or (is_apart and voices.may_be_prose(line)) or is_a_signature:
            lines[number], prose = "", prose + 1
    return Post(lines, prose=prose)


def _ends_of(data: bytes) -> tuple[list[str], list[str]]:
    """Its first three lines and its last two, up to any that a program printed."""
    head, tail = (part.decode(errors="ignore").split("\n") for part in (data[:_ENDS_JUDGED], data[-_ENDS_JUDGED:]))
    ends: tuple[list[str], list[str]] = [], []
    for found, lines, most in zip(ends, (head, tail[::-1]), (3, 2), strict=True):
        for line in filter(None, (line.strip("> \r") for line in lines)):
            if len(found) == most or voices.PRINTED.match(line):
                break
            found.append(line)
    return ends


def _blocks(text: str) -> Iterator[_Block]:
    from markdown_it import MarkdownIt  # Few inputs need it, and it is slow to import.

    # A log's own rules and dashes are no headings and no lists.
    markdown = MarkdownIt("zero").enable(["blockquote", "fence", "code"]).disable(["inline", "text_join"])
    depth = 0
    for token in markdown.parse(text):
        depth += token.nesting * token.type.startswith("blockquote")
        if token.map and token.type in ("fence", "code_block", "inline"):
            start, lines = token.map[0] + (token.type == "fence"), token.content.removesuffix("\n").split("\n")
            yield _Block(start, lines, None if token.type == "inline" else token.info.strip(), depth)


class _Reader:
    def __init__(self, text: str) -> None:
        self.post = Post([""] * (text.count("\n") + 1))
        self._has_fences = bool(_FENCE.search(text))
        self._depths: dict[str, int] = {}  # At which each line of output was first quoted.
        self._heading, self._is_in_output, self._is_in_a_quote = "", False, False
        for block in _blocks(text):
            self._read(block)

    def _read(self, block: _Block) -> None:
        is_fenced, is_code = block.language is not None, voices.is_code(block.lines, block.language or "")
        is_output = any(map(voices.PRINTED.match, block.lines))
        is_output |= sum(map(voices.looks_printed, block.lines)) > self._has_fences
        is_output |= self._is_in_output and not self._has_fences and not any(map(voices.may_be_prose, block.lines))
        is_below_output = self._is_in_output and not self._has_fences
        self._is_in_output &= not is_fenced
        for index, line in enumerate(block.lines, block.start):
            self._is_in_a_quote = line.startswith("[quote") or (self._is_in_a_quote and "[/quote]" not in line)
            is_prose = voices.is_a_persons(line) if is_below_output else voices.may_be_prose(line)
            is_prose |= (
                line.endswith(":") and not voices.PRINTED.match(line) and bool(_PART_HEADING.search(line, 0, 60))
            )
            if voices.LAUNCH.match(line[:400]):
                self._add_command(index, line)
            elif is_code or not line.strip():
                continue
            elif is_fenced or (is_output and not is_prose):
                self._add_output(index, line, block.depth + self._is_in_a_quote)
                is_below_output = True
            else:
                self.post.prose += 1
                self._heading, self._is_in_output, is_below_output = line, False, False

    def _add_command(self, index: int, line: str) -> None:
        """It is kept for the job's size."""
        self.post.lines[index] = re.split("&&|[;|]", line)[0]
        self.post.commands.add(index + 1)
        is_first_node, self._is_in_output = not _LATER_NODE.search(line), False
        self.post.excerpts.append(Excerpt(index + 1, True, self._is_a_part or not is_first_node))

    def _add_output(self, index: int, line: str, depth: int) -> None:
        if depth > self._depths.setdefault(line.strip(), depth) or _SUPPOSED.search(self._heading[-200:]):
            return
        if not self._is_in_output:
            self.post.excerpts.append(Excerpt(index + 1, False, self._is_a_part))
        self._is_in_output = True
        named = _RANK_HEADING.fullmatch(self._heading[:200])
        prefix = f"[rank{named[1]}]:" if named and "[rank" not in line else ""
        self.post.lines[index] = prefix + line.replace("\v", "\r")

    @property
    def _is_a_part(self) -> bool:
        return bool(_PART_HEADING.search(self._heading[-120:]))
