"""The job's PyTorch and NCCL versions, as stated or as the wording of its messages betrays."""

import re
from functools import cached_property

from app.job.index import group_by
from app.job.run import Run
from parsers.facts import Setting

Version = tuple[int, int]

_NEWEST: Version = (99, 0)
# The first wording that matches gives the oldest and the newest release that print it.
_WORDINGS: list[tuple[str, Version, Version]] = [
    (r"last started work|\(pid: \d+\)  \(SIG", (2, 12), _NEWEST),
    (r"Guessing device ID|using the device under current", (2, 9), _NEWEST),
    (r"First PG on this rank|as device used by this process", (2, 7), _NEWEST),
    (r"work sequence id|was not called before program exit", (2, 6), _NEWEST),
    (r"\[PG ID ", (2, 5), _NEWEST),
    (r"\[[EW]\d{3,4} [\d:.]{18} ", (2, 4), _NEWEST),
    (r"\[PG \d|[IWE]\d{4} [\d:.]{15} \d+ \S+\.py", (2, 3), _NEWEST),
    (r"\[rank\d+\]:\[", (2, 2), (2, 3)),
    (r"\[E ProcessGroupNCCL.*NumelIn", (2, 1), (2, 1)),
    (r"\] torch\.distributed\.\S+ \[[A-Z]+\]", (2, 1), (2, 2)),
    (r"(?:ERROR|WARNING):torch\.distributed|WorkNCCL\((?!.*NumelIn).*Timeout\(ms\)", (1, 0), (2, 0)),
]
_LINES_LOOKED_AT = 3


def version_of(text: str) -> Version:
    major, minor = text.split(".")[:2]
    return int(major), int(minor)


class Versions:
    def __init__(self, run: Run) -> None:
        self._run = run

    @cached_property
    def stated(self) -> dict[str, str]:
        found = {fact.name: fact.value for fact in reversed(self._run.facts(Setting)) if fact.tag == "version"}
        return {name: found[name] for name in ("PyTorch", "NCCL", "CUDA") if name in found}

    @cached_property
    def torch(self) -> tuple[Version, Version]:
        """The oldest and the newest release that the logs allow."""
        if "PyTorch" in self.stated:
            return version_of(self.stated["PyTorch"]), version_of(self.stated["PyTorch"])
        kinds = group_by(self._run.facts.all, lambda fact: (type(fact).__name__, fact.tag))
        text = "\n".join(fact.line.text[:600] for facts in kinds for fact in facts[:_LINES_LOOKED_AT])
        return next(((old, new) for wording, old, new in _WORDINGS if re.search(wording, text)), ((1, 0), _NEWEST))

    def torch_before(self, version: Version) -> bool:
        return self.torch[1] < version

    def nccl_since(self, version: Version) -> bool:
        return version_of(self.stated["NCCL"]) >= version if "NCCL" in self.stated else self.torch[0] >= (2, 7)
