"""A run's lines by their wording, and at which step each first came."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property

from app.analysis import Analysis
from app.catalogue.entry import Cite
from app.changes import Printed
from app.diagnosis.findings import evidence_of
from app.job.clock import before
from app.job.index import group_by
from app.job.loops import round_of
from app.job.wordings import message_of, wording_of
from parsers.facts import Exit, Fact, Position, Setting, Stack, Stop, Trouble
from parsers.lines import Line, Speaker

_MOST_WORDINGS = 3000
_MOST_START_UP_LINES = 4000
_MOST_PROCESSES = 256
_LONGEST_MESSAGE = 120
_MOST_ENDS = 32
_HEAD_OF_A_DUMP = 8
_BEFORE_TRAINING = -1
_WARNING = re.compile(
    r"(?i:warn|deprecat|fall(?:ing|s)? ?back|\bfailed\b|error:|retrying)|ERROR|(?:^|[\[ :])[WE]\d{4} "
)
_WARNING_LEVEL = re.compile(r"\bWARN|\bERROR\b|(?:Warning|Error): |(?:^|[\[ :])[WE]\d{4} ")
_OF_A_TRACEBACK = re.compile(r"Traceback \(most|During handling of|The above exception|frame #\d")


def _message_in(line: Line) -> tuple[int, int]:
    end = len(line.text.rstrip())
    start = end - len(message_of(line.body).lstrip())
    return start, min(end, start + _LONGEST_MESSAGE)


class Wordings:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._run = analysis, analysis.run
        self.start_up: list[Line] = []  # What the script printed before its training, each text once.
        self._first: dict[str, tuple[Line, int | None]] = {}
        texts: set[tuple[str, int]] = set()
        said = Counter[tuple[Speaker, str]]()
        for line, step in self._steps():
            # Two sections of one dump may hold the very same line.
            said[line.speaker, line.body] += line.is_indented
            if (text := (line.body, said[line.speaker, line.body])) in texts:
                continue
            texts.add(text)
            is_early = step == _BEFORE_TRAINING and line.kind == "script" and not line.round
            if is_early and len(self.start_up) < _MOST_START_UP_LINES and self._may_be_a_setting(line):
                self.start_up.append(line)
            if len(self._first) <= _MOST_WORDINGS and not line.is_indented:
                self._first.setdefault(wording_of(line.body, self._run.hosts), (line, step))
        self.is_whole = len(self._first) <= _MOST_WORDINGS

    def printed(self, told: Collection[Line]) -> dict[str, Printed]:
        return {
            wording: Printed(
                line=evidence_of(Cite(line, highlight=_message_in(line)), self._run),
                step=step,
                is_warning=self._is_a_warning(line),
                is_told=line in told or line.round is not None or self._is_of_the_end(line) or self._is_chatter(line),
            )
            for wording, (line, step) in self._first.items()
            if " " in wording
        }

    def _steps(self) -> Iterator[tuple[Line, int | None]]:
        """The ranks of a large job repeat each other, so only some are read, and always those that are blamed."""
        run, cause = self._run, self._analysis.verdict
        blamed = [*cause.culprits, *cause.suspects][:_MOST_PROCESSES]
        read = {*blamed, *run.workers[:_MOST_PROCESSES], *run.others[:_MOST_PROCESSES]}
        rounds = set(run.work.rounds)
        with_rounds = {line.file for line in rounds}
        reached: dict[str, int] = {}
        for line in run.lines:
            if line in rounds:
                reached[line.file] = round_of(line).count
            if line.number is None or line.kind in ("collective", "system") or run.processes.owners[line] not in read:
                continue
            # A file with no rounds and no times is most often a rank's stderr or its start-up.
            is_early = line.file in with_rounds or not any(before(first, line) for first in run.work.rounds[:1])
            yield line, reached.get(line.file, _BEFORE_TRAINING if is_early else None)

    def _may_be_a_setting(self, line: Line) -> bool:
        return not (self._is_of_the_end(line) or _WARNING_LEVEL.search(line.body[:300]))

    def _is_a_warning(self, line: Line) -> bool:
        return bool(_WARNING.search(line.text[: line.body_start + 200])) and not self._is_of_the_end(line)

    def _is_chatter(self, line: Line) -> bool:
        """Only some of NCCL's own lines are kept, so their absence means nothing."""
        is_stated = any(isinstance(fact, Setting) and fact.tag != "routine" for fact in self._facts.get(line, ()))
        return is_stated or ((line.kind == "nccl" or "NCCL INFO" in line.text) and "WARN" not in line.text)

    def _is_of_the_end(self, line: Line) -> bool:
        """The failure and all that follows it are new by definition, and the report tells of them."""
        teardown, facts = self._analysis.states.teardown, self._facts.get(line, ())
        if any(isinstance(fact, Exit | Stop | Stack | Position) or fact in self._fatal for fact in facts):
            return True
        if _OF_A_TRACEBACK.search(line.body) or line.file in self._dumps or (line.kind == "launcher" and not facts):
            return True
        is_later = any(before(end, line) or self._follows(end, line) for end in self._ends)
        return is_later or teardown.follows_the_stop(line) or teardown.follows_a_timeout(line)

    @staticmethod
    def _follows(end: Line, line: Line) -> bool:
        return end.file == line.file and end.position <= line.position

    @cached_property
    def _facts(self) -> dict[Line, list[Fact]]:
        return {alike[0].line: alike for alike in group_by(self._run.facts.all, lambda fact: fact.line)}

    @cached_property
    def _fatal(self) -> set[Trouble]:
        outlived = self._analysis.states.outlived
        troubles = (fact for fact in self._run.facts(Trouble) if fact.handling not in ("caught", "mentioned"))
        return {fact for fact in troubles if fact not in outlived and not self._was_survived(fact)}

    def _was_survived(self, fact: Fact) -> bool:
        return any(before(fact.line, later) for later in self._run.work.advances)

    @cached_property
    def _ends(self) -> list[Line]:
        """Where the first fatal message begins, in each of the first few files that have one."""
        starts = (line for fact in self._fatal for line in (fact.line, *fact.chain[:1], *fact.frame_lines[-1:]))
        firsts = {line.file: line for line in sorted(starts, key=lambda line: -line.position)}
        return list(firsts.values())[-_MOST_ENDS:]

    @cached_property
    def _dumps(self) -> set[str]:
        """The files that begin with a stack."""
        return {stack.line.file for stack in self._run.facts(Stack) if (stack.line.number or 0) < _HEAD_OF_A_DUMP}
