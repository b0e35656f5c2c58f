"""Follows the job's log files, whose new lines count as its output."""

import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

_MOST_READ = 1024**2  # Of one file at a time.

Listener = Callable[[Path, bytes, float], None]


class Tails:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._read_to: dict[Path, int] = {}
        self._started = time.time()
        self._reading = threading.Lock()

    @property
    def paths(self) -> list[Path]:
        return list(self._read_to)

    def follow(self, paths: Iterable[Path]) -> None:
        """What a file already holds may be an earlier run's, so only the time of its last change counts."""
        for path in paths:
            with self._reading, suppress(OSError):
                if path not in self._read_to:
                    status = path.stat()
                    self._read_to[path] = status.st_size
                    if status.st_size and status.st_mtime > self._started:
                        age = max(time.time() - status.st_mtime, 0)
                        self._listener(path, b"a log file was written\n", time.monotonic() - age)

    def read(self) -> None:
        with self._reading:
            for path, start in self._read_to.items():
                with suppress(OSError):
                    if (size := path.stat().st_size) != start:
                        self._read_to[path] = size
                        self._listener(
                            path, _between(path, max(start * (size > start), size - _MOST_READ), size), time.monotonic()
                        )


def _between(path: Path, start: int, end: int) -> bytes:
    with path.open("rb", buffering=0) as file:
        return os.pread(file.fileno(), end - start, start)
