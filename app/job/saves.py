"""The lines about one checkpoint: a script may print several, and so may every rank."""

import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from app.job.clock import before
from parsers.facts import Mark
from parsers.lines import Line

_NUMBER = re.compile(r"\d{1,12}")
_COUNTED = re.compile(r"(?i)(?:step|epoch|checkpoint|ckpt|iter|^ep)\D?\d+$")


@dataclass(eq=False)
class Save:
    marks: list[Mark] = field(default_factory=list)
    step: int | None = None
    time: float | None = None
    is_whole: bool = False
    is_deleted: bool = False

    @property
    def line(self) -> Line:
        return self.marks[0].line

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys(mark.path for mark in self.marks if mark.path))

    @property
    def path(self) -> str:
        """The folder, where its parts are named one by one."""
        paths = self.paths
        first = next((path for path in paths if "/" in path), paths[0] if paths else "")
        folders = [str(folder) for folder in PurePosixPath(first).parents] if len(paths) > 1 else []
        named = (folder for folder in folders if _COUNTED.search(folder) or folder in paths)
        return next(named, first)

    @property
    def numbers(self) -> list[int]:
        """Those in its names that may be its step."""
        ends = (path.rstrip("/").rpartition("/")[2] for path in (self.path, *self.paths[:8]))
        return [int(number) for end in ends for number in _NUMBER.findall(end)]

    @property
    def name(self) -> str:
        """With its step, where one folder holds many and the log says which."""
        path, step = self.path, self.step
        is_its_own = "." in path.rpartition("/")[2] or " " in path or step in self.numbers
        if path and (is_its_own or all(mark.step is None for mark in self.marks)):
            return path
        if step is not None:
            return f"{path} (step {step})" if path else f"step {step}"
        epoch = next((mark.details["epoch"] for mark in self.marks if "epoch" in mark.details), None)
        return f"epoch {epoch}" if epoch else f"line {self.line.number} of {self.line.file}"

    @property
    def is_async(self) -> bool:
        return any(mark.tag == "async-save" for mark in self.marks)

    @property
    def is_a_copy(self) -> bool:
        """Weights for use elsewhere, which training cannot go on from."""
        return all(mark.tag == "export" for mark in self.marks)

    @property
    def open_parts(self) -> list[Mark]:
        """The files that it began and did not end, where it says both of each."""
        ended = {mark.path for mark in self.marks if mark.kind == "saved"}
        paired = {mark.line.template for mark in self.marks if mark.kind == "saving" and mark.path in ended}
        return [m for m in self.marks if m.kind == "saving" and m.line.template in paired and m.path not in ended]

    @property
    def is_said_to_be_done(self) -> bool:
        """Every process that began it has said so, or the one that speaks for all."""
        last = {mark.line.speaker: mark for mark in self.marks}.values()
        finishers = [mark for mark in last if mark.kind == "saved"]
        speaks_for_all = len(finishers) == 1 and not any(before(finishers[0].line, mark.line) for mark in last)
        return (len(finishers) == len(last) or speaks_for_all) and not self.open_parts

    def is_removed_by(self, deletion: Mark) -> bool:
        if deletion.step is not None and self.step is not None and deletion.path in ("", self.path):
            return deletion.step == self.step
        return any(path and deletion.path.endswith(path.removeprefix("./")) for path in (self.path, *self.paths[:1]))
