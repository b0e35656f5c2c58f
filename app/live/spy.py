"""Reads a process's Python stacks from outside, with py-spy."""

import json
import os
import re
from typing import Any, NamedTuple

from app.live import programs
from app.live.programs import Unavailable

_DENIED = re.compile(r"permission denied|not permitted", re.IGNORECASE)
_INTEGER = re.compile(r"-?\d{1,18}")


class Denied(Unavailable):
    pass


class Call(NamedTuple):
    """A frame with its whole numbers, which show a loop going round. They are never written down."""

    file: str
    line: int
    function: str
    integers: tuple[tuple[str, int], ...]


def threads_of(pid: int) -> list[list[Call]]:
    """The main one first, and of each the innermost call first."""
    threads = json.loads(dump(pid, "--json", "--locals"))
    threads.sort(
        key=lambda each: (each["os_thread_id"] != pid and each["thread_name"] != "MainThread", each["thread_id"])
    )
    return [list(map(_call, thread["frames"])) for thread in threads] or [[]]


def _call(frame: dict[str, Any]) -> Call:
    integers = (each for each in frame["locals"] or () if _INTEGER.fullmatch(each["repr"] or ""))
    return Call(
        frame["filename"], frame["line"], frame["name"], tuple((each["name"], int(each["repr"])) for each in integers)
    )


def is_denied() -> bool:
    """Our own process is no more py-spy's child than a rank is, so the kernel gives the same answer for both."""
    try:
        dump(os.getpid())
    except Unavailable as error:
        return isinstance(error, Denied)
    return False


def dump(pid: int, *options: str) -> bytes:
    command = ["py-spy", "dump", "--pid", str(pid), "--full-filenames", *options]
    try:
        return programs.output_of(*command, "--nonblocking")
    except Unavailable as error:
        if _DENIED.search(str(error)):
            raise Denied("ptrace was denied (py-spy needs root or CAP_SYS_PTRACE here)") from error
        if pid == os.getpid():
            raise
    return programs.output_of(*command)  # A busy rank's stack changes while it is read, unless it is paused a moment.
