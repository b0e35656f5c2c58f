"""A run's saves: which were written whole, at which step, and which one is safe to resume from."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from app.job.clock import before, is_dated
from app.job.loops import distinct, round_of
from app.job.process import Process
from app.job.saves import Save
from parsers.facts import Mark
from parsers.lines import Line

if TYPE_CHECKING:
    from app.job.run import Run

_MARKS_LOOKED_AT = 4000
_SAVES_BACK = 64
_OF_THEIR_OWN = ("best", "export")  # Scripts write these beside their usual checkpoint.


class Checkpoints:
    def __init__(self, run: "Run") -> None:
        self._run = run
        self._rounds: dict[Process | None, list[Line]] = {}

    @cached_property
    def saves(self) -> list[Save]:
        marks = [mark for mark in self._run.facts(Mark) if mark.kind in ("saving", "saved")]
        firsts = {mark.path: mark for mark in reversed(marks)}
        marks = [mark for mark in marks if not mark.is_vague or self._is_news(mark, firsts[mark.path])]
        if all(mark.line.time for mark in marks):
            marks.sort(key=lambda mark: mark.line.time or 0)
        saves = list(self._grouped(marks[-_MARKS_LOOKED_AT:]))
        saves = [save for save in saves if not save.is_a_copy] or saves
        like: dict[str, Save] = {}
        for save in saves:
            save.step = self._step(save)
            save.time = save.line.time or self._time_of_its_step(save)
            save.is_whole = self._is_whole(save, like.get(save.line.template))
            like[save.line.template] = save if save.is_whole else like.get(save.line.template, save)
        self._apply_deletions(saves)
        return saves

    @property
    def can_resume(self) -> bool:
        return any(save.is_whole and not save.is_deleted for save in {save.name: save for save in self.saves}.values())

    def _is_news(self, bare: Mark, first: Mark) -> bool:
        """A name in words of the script's own is a save only during training, and not where it lists older ones."""
        is_fixed = not any(character.isdigit() for character in bare.path.rpartition("/")[2])
        return bool(self._place(bare.line)) and (
            bare is first or (is_fixed and bare.line.template == first.line.template)
        )

    def _apply_deletions(self, saves: Sequence[Save]) -> None:
        for deletion in self._run.facts.marks("deleted")[-_SAVES_BACK:]:
            earlier = [save for save in saves[-_SAVES_BACK:] if not before(deletion.line, save.line)]
            removed = [save for save in earlier if save.is_removed_by(deletion)]
            for save in removed:
                save.is_deleted = True
            # Trainers make room for a new checkpoint once it is whole.
            if earlier and earlier[-1] not in removed and earlier[-1].is_said_to_be_done:
                earlier[-1].is_whole |= before(earlier[-1].marks[-1].line, deletion.line)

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
        if (
            (mark.tag in _OF_THEIR_OWN or first.tag in _OF_THEIR_OWN)
            and mark.tag != first.tag
            and mark.path not in save.paths[:1]
        ):
            return is_latest and last.kind == "saving" and first.tag in _OF_THEIR_OWN and mark.kind == "saved"
        is_same = bool(mark.path) and mark.path in (first.path, last.path)
        ends_it = mark.kind == "saved" and last.kind == "saving"
        if ends_it and (is_same or (not mark.path and (is_latest or mark.step is not None))):
            return True  # A save in the background ends some rounds later.
        is_repeat = mark.line.speaker is first.line.speaker and mark.line.template == first.line.template
        is_anew = is_repeat and last.kind == "saved" and not self._run.work.rounds
        is_part = mark.line.speaker is not last.line.speaker or _may_be_one(mark.path, first.path)
        return is_latest and is_part and not is_anew and self._are_in_one_round(last.line, mark.line)

    def _are_in_one_round(self, first: Line, second: Line) -> bool:
        if first.file == second.file and self._rounds_beside(first) is self._rounds_beside(second):
            return self._place(first) == self._place(second)
        if first.time is not None and second.time is not None and not is_dated(first, second):
            return True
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

    def _is_whole(self, save: Save, like: Save | None) -> bool:
        """`like` is the last that began in the same words. One that is only announced takes later work to show it."""
        last, ending = save.marks[-1].line, self._run.ending
        if ending.clean_exit or (ending.finish and before(last, ending.finish)):
            return True
        went_on = any(before(last, line) for line in self._later_work)
        if save.is_said_to_be_done:
            # The weights may be only its first part.
            is_a_part = all(mark.path not in ("", save.path) for mark in save.marks if mark.kind == "saved")
            is_announced = any(mark.path == save.path for mark in save.marks)
            is_short = like is not None and len(save.paths) < len(like.paths)
            return went_on or ending.finish is not None or not (is_short or (is_a_part and is_announced))
        return went_on and not (like and like.is_said_to_be_done) and not (save.is_async or save.open_parts)

    @cached_property
    def _later_work(self) -> list[Line]:
        """Where each loop last moved, but for those that are saves themselves."""
        saving = {mark.line for mark in self._run.facts(Mark) if mark.kind in ("saving", "saved")}
        work = self._run.work
        others = (distinct(phase.own_rounds) for phase in work.phases if phase not in work.trainings)
        return [*work.advances, *(rounds[-1] for rounds in others if len(rounds) > 1 and rounds[-1] not in saving)]

    def _time_of_its_step(self, save: Save) -> float | None:
        last = self._rounds_beside(save.line)[: self._place(save.line)][-1:]
        return next((line.time for line in last if round_of(line).count == save.step), None)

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
        if named := next((number for number in save.numbers if count <= number <= max(upto, count)), None):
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
    """The same checkpoint, a part of it, or a file near it."""
    shorter, longer = sorted((path, other), key=len)
    return (
        shorter in longer
        or "/" not in path
        or path.rsplit("/", 2)[0] in (other.rsplit("/", 2)[0], other.rpartition("/")[0])
    )
