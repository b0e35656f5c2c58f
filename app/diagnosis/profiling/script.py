"""The settings that a script printed before it trained, in whatever form: pairs, dumps, tables, flags or sentences."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from app.catalogue.entry import Cite
from app.changes import Value
from app.diagnosis.findings import evidence_of
from app.job.run import Run
from app.job.wordings import message_of, wording_of
from app.wording import shortened
from parsers.lines import Line

_LONGEST_LINE = 20_000
_MOST_VALUES = 3000
_NAME = r"[A-Za-z_][\w./-]{0,80}"
_VALUE = r"""'[^'\n]{0,300}'|"[^"\n]{0,300}"|\[[^\[\]{}=]{0,300}\]|\([^(){}=]{0,300}\)|[^\s,;|(){}\[\]'"]{1,300}"""
_PAIR = re.compile(rf"""(?<![\w./-])['"]?(?P<name>{_NAME})['"]?(?:==|=| = |: )(?P<value>{_VALUE})""")
_FLAG = re.compile(rf"(?<!\S)--(?P<name>{_NAME})(?:[ =](?!-)(?P<value>{_VALUE}))?")
# One setting to a line, with a name that may have spaces.
_ROW = re.compile(
    r"[\s│┃|*>-]*['\"]?(?P<name>[A-Za-z_][\w ./(),&-]{0,70}?)['\"]?(?: ?\.{3,} ?| *[│┃|] *| *(?:==|=|:) +|==?)"
    r"(?P<value>[^\s│┃|{][^│┃|]{0,300}?)[\s│┃|,]*"
)
_HEADING = re.compile(rf"""\s*['"]?(?P<name>{_NAME})['"]?(?::| ?[:=] ?[{{(])\s*""")
_NUMBER = re.compile(r"(?<![\w./:-])(?:v?\d+(?:\.\d+){2,}(?:\+\w+)?|\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?)(?![\w/:-])")
_VERSION = re.compile(r"v?\d+\.\d+\.\d+(?!\.\d)[\w.+-]*")
_LIBRARY_VERSION = re.compile(rf"^(?P<library>[A-Z][\w-]+)(?: \w+)?: version[=: ]+(?P<version>{_VERSION.pattern})")
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Names of what is measured, or drawn anew for each run or process.
_PASSING_NAME = re.compile(
    r"\b(?:p?pids?|ports?|ranks?|hosts?|hostname|nodename|node ?list|node|addr|address|ip|url|uuid|tid|thread|date|ts"
    r"|timestamp|time|elapsed|took|eta|duration|started|usage|throughput|speed|job ?id|bus ?id|job|percent"
    r"|(?:run|exp|experiment|logger|wandb|trial) (?:name|id)|(?:task|step|rdzv|session|node|proc) id"
    r"|warn\w*|error|note|hint|loss|acc|accuracy|ppl)$"
    r"|\b(?:free|used|available|allocated|reserved|peak|elapsed|took)\b|\btime (?:s|ms|sec|seconds)$|^time to\b"
)
_MEASURING = re.compile(
    r"(?i)\b(?:took|elapsed|in [\d.]+ ?(?:m?s|sec\w*|min\w*)|free|used|pid|port|ranks?|loss|job|time|seconds)\b|/s\b"
)
_PASSING_PART = re.compile(
    r"\d{4}[-_/.]\d\d[-_/.]\d\d(?:[T_ /-]\d\d[-_:.]\d\d(?:[-_:.]\d\d(?:[.,]\d+)?)?)?|\d\d?:\d\d:\d\d"
    r"|[A-Z][a-z]{2}\d\d_[\d-]{8}[\w.-]*|0x[\da-f]+|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|\d+(?:\.\d+){3}(?::\d+)?"
    r"|(?<=/)(?:tmp\w{6}|torchelastic_|run-\d|version_\d)[\w-]*|(?<=/runs/)[\w./-]+|cuda:\d+|(?<![\d.])20\d{6}[_T-]\d{4,6}"
    r"|(?:(?<=[A-Za-z/_])|(?<=[A-Za-z]-))(?<!step[_-])(?<!checkpoint-)(?<!iter_)\d{5,}(?:[_-]\d+)*"
)
_TREE = re.compile(r"^[\s│├└─]*(?=[^│┃]*$)")
_MOST_WORDS = 5  # In a value. More are a message.


class ScriptValues:
    def __init__(self, run: Run, start_up: Sequence[Line]) -> None:
        self._run = run
        self.lines: set[Line] = set()  # Those that are nothing but settings.
        found: dict[str, dict[str, tuple[str, Line, str]]] = defaultdict(dict)
        for name, text, line, source in self._settings(start_up):
            if not _PASSING_NAME.search(" ".join(_WORDS.findall(name)).lower()) and len(found) < _MOST_VALUES:
                found[name].setdefault(self._lasting(text), (text, line, source))
        self.values = {
            name: self._value(name, texts)
            for name, texts in found.items()
            # What has several values in one run is a counter or a measurement, unless hosts differ in a version.
            if len(texts) == 1 or all(map(_VERSION.fullmatch, texts))
        }

    def _value(self, name: str, texts: dict[str, tuple[str, Line, str]]) -> Value:
        text, line, source = next(iter(texts.values()))
        text = " and ".join(sorted(texts)) if len(texts) > 1 else text
        start = max(line.text.find(text, max(line.text.find(name.rpartition(".")[2]), 0)), 0)
        return Value(
            kind="version" if _VERSION.fullmatch(text) or "version" in name.lower() else "setting",
            text=shortened(text, 200),
            lasting=" ".join(sorted(texts)),
            source=source or name,
            line=evidence_of(Cite(line, highlight=(start, start + len(text) * bool(start))), self._run),
        )

    def _lasting(self, text: str) -> str:
        if text.partition(".")[0].partition(":")[0] in self._run.hosts:
            return ""
        return text if _VERSION.fullmatch(text) else _PASSING_PART.sub("#", text)

    def _settings(self, lines: Sequence[Line]) -> Iterator[tuple[str, str, Line, str]]:
        """Each with its name, its value, its line, and the dump that it is part of."""
        headings: list[tuple[int, str]] = []
        for line in lines:
            body = _TREE.sub(lambda drawn: " " * len(drawn[0]), message_of(line.body[:_LONGEST_LINE]))
            depth = len(body) - len(body.lstrip())
            headings = [heading for heading in headings if heading[0] < depth]
            if heading := _HEADING.fullmatch(body):
                headings.append((depth, heading["name"]))
                self.lines.add(line)
                continue
            pairs = list((_FLAG if body.count(" --") > 1 else _PAIR).finditer(body))
            row = _ROW.fullmatch(body) if len(pairs) < 2 and len(body) < 400 else None
            if stated := _LIBRARY_VERSION.search(body[:200]):
                self.lines.add(line)
                yield f"{stated['library']} version", stated["version"], line, ""
            elif row and _is_a_value(row["value"]):
                self.lines.add(line)
                name = ".".join([*(name for _, name in headings), " ".join(row["name"].split())])
                yield name, _unquoted(row["value"]), line, "a list" * (depth > 0 or "..." in body)
            elif len(pairs) > 1 or (pairs and "=" in pairs[0][0] and not depth):
                self.lines.add(line)
                source = " ".join(wording_of(body).split()[:1])
                yield from ((pair["name"], _unquoted(pair["value"] or "set"), line, source) for pair in pairs)
            elif not (depth or _MEASURING.search(body)):
                yield from ((name, text, line, "") for name, text in _in_a_sentence(body))


def _is_a_value(text: str) -> bool:
    """Not a message, a measurement, a pair, or the line of code under a warning."""
    is_prose = len(re.findall(r"[A-Za-z]{2,} ", text)) >= _MOST_WORDS
    return not (is_prose or _MEASURING.search(text) or re.search(r"\w[(=]", text))


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] in "'\"" else text.rstrip(".")


def _in_a_sentence(body: str) -> Iterator[tuple[str, str]]:
    """As in `Using batch size 32`, or `transformers 4.44.2`."""
    numbers = list(_NUMBER.finditer(body[:200]))
    for number in numbers if len(numbers) <= 4 else ():
        words = (_NUMBER.split(body[: number.start()])[-1].split(), _NUMBER.split(body[number.end() :])[0].split())
        name = words[0][-1:] if _VERSION.fullmatch(number[0]) else [*words[0][-3:], "N", *words[1][:2]]
        text = " ".join(word.strip(",.;:()") for word in name).strip().removesuffix(" N")
        if re.fullmatch(r"[A-Za-z][A-Za-z _-]+", text):
            yield text, number[0]
