"""The parsers' one door: documents in, lines and facts out."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from parsers.copies import copies_among
from parsers.facts import Fact
from parsers.learning import learn
from parsers.lines import Line, Speaker, Twin
from parsers.pattern import Pattern
from parsers.producers import DUMP_READERS, all_patterns, assembled
from parsers.scan import LogSize, Reading, scan
from parsers.scan.lines import POSITIONS_PER_RECORD
from parsers.secrets import mask_data
from parsers.sources import Document, Dump, Intake, Log
from parsers.triage import Triage

_AFTER_EVERY_LOG = 2**56


@dataclass
class Parsed:
    logs: list[LogSize] = field(default_factory=list)
    dumps: dict[str, int] = field(default_factory=dict)  # Sizes by name.
    lines: list[Line] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    masked_secrets: int = 0
    sources: dict[str, bytes] = field(default_factory=dict)  # Python's, by name, with nothing masked.
    twins: list[Twin] = field(default_factory=list)


class Parser:
    """Goes through the documents once. Lines and facts come in the order of the input, with dumps last."""

    def __init__(self, documents: Iterable[Document], intake: Intake, extra_patterns: Sequence[Pattern] = ()) -> None:
        self._intake, self._triage, self._from_dumps = intake, Triage(intake), Parsed()
        self._lineless: set[str] = set()
        logs = self._triage.logs(_logs(documents, intake, self._from_dumps, self._lineless))
        self._scan = scan(logs, [*all_patterns(), *extra_patterns])
        if not self._scan.logs and not self._from_dumps.dumps:
            raise intake.nothing_usable()

    def parsed(self, with_twins: bool = False) -> Parsed:
        """It may be called again only if it gave twins, which a job with dumps never has."""
        dumps = self._from_dumps
        reading = self._scan.read(with_twins and not dumps.dumps)
        for line in reading.lines if self._lineless else ():
            line.number = None if line.file in self._lineless else line.number
        logs, lines = self._scan.logs, reading.lines
        read = [*self._triage.excerpts(lines), *_line_facts(reading), *reading.gaps]
        if copies := dict(copies_among(logs, lines, {fact.line for fact in read})):
            if reading.twins:
                return self.parsed()
            for name, original in copies.items():
                self._intake.skip(name, f"all of it is in {original} too")
            logs, lines = [log for log in logs if log.name not in copies], [x for x in lines if x.file not in copies]
            read = [fact for fact in read if fact.line.file not in copies]
        lines = lines + dumps.lines
        facts = learn(lines, assembled([*read, *dumps.facts], lines))
        masked = reading.masked_secrets + dumps.masked_secrets
        return Parsed(logs, dumps.dumps, lines, facts, masked, self._triage.sources, reading.twins)


def _logs(documents: Iterable[Document], intake: Intake, parsed: Parsed, lineless: set[str]) -> Iterator[Log]:
    """The logs among the documents. Dumps are read on the way, since documents can be gone through only once."""
    for document in documents:
        if isinstance(document, Log):
            yield document
        elif document.format == "torchrun-error":
            lineless.add(document.name)
            yield Log(document.name, iter([_error_text(document.data).encode(errors="replace") + b"\n"]))
        else:
            try:
                _read_dump(document, parsed)
            except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
                intake.skip(
                    document.name, f"it looks like a {document.format} dump, but its fields are not those of one"
                )


def _error_text(data: Any) -> str:
    """The traceback in torchrun's error.json, or else its message."""
    while isinstance(data, dict):
        data = data.get("py_callstack") or data.get("extraInfo") or data.get("message")
    return re.sub(r"\r\n?", "\n", str(data))


def _read_dump(dump: Dump, parsed: Parsed) -> None:
    data, masked = mask_data(dump.data)
    line = Line(Speaker(dump.name), None, _AFTER_EVERY_LOG + len(parsed.dumps), "")
    facts = list(DUMP_READERS[dump.format](data, line))
    parsed.dumps[dump.name] = dump.size
    parsed.lines += dict.fromkeys(fact.line for fact in facts)
    parsed.facts += facts
    parsed.masked_secrets += masked


def _line_facts(reading: Reading) -> Iterator[Fact]:
    lines = reading.lines
    for index, pattern in reading.candidates:
        yield from pattern.read(lines[index], _rest_of(lines, index) if pattern.cut_short else "")


def _rest_of(lines: Sequence[Line], index: int) -> str:
    """The next line, if it can be the rest of one that was wrapped."""
    line, after = lines[index], lines[min(index + 1, len(lines) - 1)]
    adjacent = 0 < after.position - line.position <= POSITIONS_PER_RECORD and after.file == line.file
    return after.body if adjacent and after.speaker.rank is None and not after.stamp else ""
