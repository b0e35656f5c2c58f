"""A run's saves: which were written whole, at which step, and which one is safe to resume from."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os.path import commonpath
from typing import TYPE_CHECKING

from app.job.clock import before
from app.job.loops import distinct, round_of
from app.job.process import Process
from parsers.facts import Mark
from parsers.lines import Line

if TYPE_CHECKING:
    from app.job.run import Run

_SAVES_LOOKED_AT = 4000
_NUMBER = re.compile(r"\d{1,12}")


@dataclass(eq=False)
class Save:
    """The lines about one checkpoint: a script may print several, and so may every rank."""

    marks: list[Mark] = field(default_factory=list)
    step: int | None = None
    is_whole: bool = False

    @property
    def line(self) -> Line:
        return self.marks[0].line

    @property
    def path(self) -> str:
        """The folder, where its parts are named one by one."""
        paths = list(dict.fromkeys(mark.path for mark in self.marks if mark.path))
        folders = [path for path in paths if "/" in path]
        if len(folders) > 1 and len({path.startswith("/") for path in folders}) == 1:
            shared = commonpath(folders)
            if shared in folders or _NUMBER.search(shared.rpartition("/")[2]):
                return shared
        return next(iter(folders or paths), "")

    @property
    def name(self) -> str:
        """With its step, where one folder holds many and the log says which."""
        last, step = self.path.rstrip("/").rpartition("/")[2], self.step
        is_its_own = "." in last or " " in self.path or any(int(n) == step for n in _NUMBER.findall(last))
        if self.path and (is_its_own or all(mark.step is None for mark in self.marks)):
            return self.path
        if step is not None:
            return f"{self.path} (step {step})" if self.path else f"step {step}"
        return f"the one at {self.line.file}:{self.line.number}"

    @property
    def is_async(self) -> bool:
        return any(mark.tag == "async-save" for mark in self.marks)

    @property
    def is_said_to_be_done(self) -> bool:
        """Every process that began it has said so, as often as it began a part."""
        last = {mark.line.speaker: mark for mark in self.marks}.values()
        finishers = [mark for mark in last if mark.kind == "saved"]
        return len(finishers) == len(last) or (len(finishers) == 1 and self.marks[-1].kind == "saved")


class Checkpoints:
    def __init__(self, run: "Run") -> None:
        self._run = run
        self._rounds: dict[Process | None, list[Line]] = {}

    @cached_property
    def saves(self) -> list[Save]:
        marks = [mark for mark in self._run.facts(Mark) if mark.kind in ("saving", "saved")]
        wordings = {mark.path: mark.line.template for mark in reversed(marks)}
        # A bare name is a save only once training has begun, and where that is how the name first came up.
        marks = [m for m in marks if not m.is_vague or (self._place(m.line) and wordings[m.path] == m.line.template)]
        if all(mark.line.time for mark in marks):
            marks.sort(key=lambda mark: mark.line.time or 0)
        saves = list(self._grouped(marks[-_SAVES_LOOKED_AT:]))
        confirmed = {save.line.template for save in saves if save.is_said_to_be_done}
        for save in saves:
            save.step = self._step(save)
            save.is_whole = self._is_whole(save, save.line.template in confirmed)
        return saves

    def _grouped(self, marks: Sequence[Mark]) -> Iterator[Save]:
        recent: list[Save] = []
        for mark in marks:
            save = next((save for save in reversed(recent) if self._belongs(mark, save, save is recent[-1])), None)
            if save is None:
                recent = [*recent[-2:], save := Save()]
                yield save
            save.marks.append(mark)

    def _belongs(self, mark: Mark, save: Save, is_latest: bool) -> bool:
        first, last = save.marks[0], save.marks[-1]
        if len({each.step for each in (mark, first, last)} - {None}) > 1:
            return False
        is_same = bool(mark.path) and mark.path in (first.path, last.path)
        ends_it = mark.kind == "saved" and last.kind == "saving"
        if ends_it and (is_same or (not mark.path and (is_latest or mark.step is not None))):
            return True  # A save in the background ends some rounds later.
        is_repeat = mark.line.speaker is first.line.speaker and mark.line.template == first.line.template
        is_anew = is_repeat and last.kind == "saved" and not self._run.work.rounds
        is_part = mark.line.speaker is not last.line.speaker or _may_be_one(mark.path, first.path)
        return is_latest and is_part and not is_anew and self._are_in_one_round(last.line, mark.line)

    def _are_in_one_round(self, first: Line, second: Line) -> bool:
        if self._rounds_beside(first) is self._rounds_beside(second):
            return self._place(first) == self._place(second)
        lasts = (self._rounds_beside(line)[: self._place(line)][-1:] for line in (first, second))
        return len({round_of(last[0]).count if last else None for last in lasts}) == 1

    def _place(self, line: Line) -> int:
        """How many rounds of training came before it."""
        return bisect_left(self._rounds_beside(line), True, key=lambda each: not _is_no_later(each, line))

    def _rounds_beside(self, line: Line) -> list[Line]:
        """Its own process's, or else the job's."""
        worker = self._run.worker_of(line)
        worker = worker if worker and worker.rounds else None
        if worker not in self._rounds:
            self._rounds[worker] = distinct(worker.rounds if worker else self._run.work.own_rounds)
        return self._rounds[worker]

    def _is_whole(self, save: Save, is_usually_confirmed: bool) -> bool:
        """Where a script only announces its saves, it takes more training, or a finish, to show that one ended."""
        last, ending = save.marks[-1].line, self._run.ending
        if ending.clean_exit or (ending.finish and before(last, ending.finish)):
            return True
        went_on = any(before(last, line) for line in self._run.work.advances)
        if save.is_said_to_be_done:
            # The weights may be only its first part.
            is_a_part = all(mark.path not in ("", save.path) for mark in save.marks if mark.kind == "saved")
            is_announced = any(mark.path == save.path for mark in save.marks)
            return went_on or ending.finish is not None or not (is_a_part and is_announced)
        return went_on and not is_usually_confirmed and not save.is_async

    def _step(self, save: Save) -> int | None:
        """As stated; or a number in its name that fits between the rounds around it; or the round just printed."""
        if stated := next((mark.step for mark in save.marks if mark.step is not None), None):
            return stated
        training, rounds, place = self._run.work.training, self._rounds_beside(save.line), self._place(save.line)
        if not (place and training and training.loop.gives_step):
            return None
        last, following = rounds[place - 1], next(iter(rounds[place : place + 1]), None)
        count = round_of(last).count
        stride = max((count - round_of(rounds[place - 2]).count) // last.weight if place > 1 else count, 1)
        upto = round_of(following).count if following else count + stride
        numbers = (int(n) for mark in save.marks[:8] for n in _NUMBER.findall(mark.path.rpartition("/")[2]))
        if named := next((number for number in numbers if count <= number <= max(upto, count)), None):
            return named
        is_next = upto == count + 1 or self._no_step_fits(last, save, following, stride)
        return count if is_next and not training.restarts else None

    def _no_step_fits(self, last: Line, save: Save, following: Line | None, stride: int) -> bool:
        """The save began at once, or all of the next round's steps were still to be run after it."""
        pace, began, ended = self._run.work.pace, save.line.time, save.marks[-1].line.time
        if not (pace and last.time and began and ended):
            return False
        remaining = following.time - ended if following and following.time and following.weight == 1 else 0
        return min(began - last.time, pace - remaining) < pace / stride


def _is_no_later(first: Line, second: Line) -> bool:
    if first.file != second.file and first.time is not None and second.time is not None:
        return first.time <= second.time
    return before(first, second)


def _may_be_one(path: str, other: str) -> bool:
    """The same checkpoint, a part of it, or a file beside it."""
    shorter, longer = sorted((path, other), key=len)
    return shorter in longer or "/" not in path or path.rpartition("/")[0] == other.rpartition("/")[0]
