"""The running account of one diagnosis's input: how much has come, under which names, and what could not be used."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LONGEST_NAME = 400


class InputError(Exception):
    """The input cannot be diagnosed. The message is one line, meant for the person who sent it."""


class LimitExceeded(InputError):
    pass


@dataclass(frozen=True)
class Limits:
    max_bytes: int = 20 * 1024**3
    max_files: int = 100_000
    max_depth: int = 3


@dataclass(frozen=True)
class Problem:
    name: str
    kind: Literal["skipped", "truncated"]
    reason: str


@dataclass
class Intake:
    limits: Limits = field(default_factory=Limits)
    bytes_read: int = 0
    files_seen: int = 0
    problems: list[Problem] = field(default_factory=list)
    names: Counter[str] = field(default_factory=Counter)
    unread: list[bytes] = field(default_factory=list)  # Settings and scripts, which may name a secret that a log holds.

    def count_bytes(self, size: int) -> None:
        self.bytes_read += size
        if self.bytes_read > self.limits.max_bytes:
            raise LimitExceeded(f"the logs unpack to more than {self.limits.max_bytes:,} bytes (RANKLANE_MAX_BYTES)")

    def count_file(self) -> None:
        self.files_seen += 1
        self.check_entries(self.files_seen)

    def check_entries(self, count: int) -> None:
        if count > self.limits.max_files:
            raise LimitExceeded(f"there are more than {self.limits.max_files:,} files (RANKLANE_MAX_FILES)")

    def check_depth(self, name: str, depth: int) -> None:
        if depth > self.limits.max_depth:
            raise LimitExceeded(
                f"{printable(name)} has archives nested more than {self.limits.max_depth} deep (RANKLANE_MAX_DEPTH)"
            )

    def skip(self, name: str, reason: str) -> None:
        self.problems.append(Problem(printable(name), "skipped", reason))

    def truncated(self, name: str, reason: str) -> None:
        self.problems.append(Problem(printable(name), "truncated", reason))

    def unique_name(self, name: str) -> str:
        """Two files of one name both count, so the second becomes `name (2)`."""
        name = printable(name)
        self.names[name] += 1
        return name if self.names[name] == 1 else self.unique_name(f"{name} ({self.names[name]})")

    def nothing_usable(self) -> InputError:
        if not self.problems:
            return InputError("there are no files to read")
        shown = "; ".join(f"{problem.name}: {problem.reason}" for problem in self.problems[:3])
        more = f"; and {len(self.problems) - 3:,} more" if len(self.problems) > 3 else ""
        return InputError(f"no log to read ({shown}{more})")


def printable(name: str) -> str:
    return _UNPRINTABLE.sub("?", name)[-_LONGEST_NAME:] or "unnamed"
