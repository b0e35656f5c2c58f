"""The timestamped copy of a job's output, written by a thread of its own so that no disk can hold the job up."""

import queue
import re
import threading
import time
from contextlib import suppress
from datetime import datetime

from app.live.folder import CONSOLE, NodeFolder
from app.live.messages import PREFIX, reason, say

_MOST_WAITING_BYTES = 128 * 1024**2
_LONGEST_HELD_BYTES = 1024**2
_LONGEST_HELD_SECONDS = 2
_OWN_STREAM = -1
_IDLE_RETURNS = re.compile(rb"^\r+|\r+$|\r+(?=\r)", re.MULTILINE)


class Stamper:
    """Cuts one stream into lines, each stamped with the time of its first byte. A progress bar's `\\r` ends a line."""

    def __init__(self) -> None:
        self._held = b""
        self._since = 0.0

    def feed(self, data: bytes, when: float) -> bytes:
        began = self._since if self._held.strip(b"\r") else when
        data = self._held + data
        # A final \r may be the first half of \r\n.
        cut = max(data.rfind(b"\n"), data.rstrip(b"\r").rfind(b"\r")) + 1
        self._held, self._since = data[cut:], when if cut else began
        return _stamped(data[:cut], began, when) + (self.release() if len(self._held) > _LONGEST_HELD_BYTES else b"")

    def release(self, older_than: float = float("inf")) -> bytes:
        """Gives up waiting for the end of an unfinished line."""
        if self._since > older_than:
            return b""
        held, self._held = self._held.strip(b"\r"), b""
        return _stamped(held, self._since, self._since)


def _stamped(text: bytes, first: float, rest: float) -> bytes:
    if b"\r" in text:
        text = _IDLE_RETURNS.sub(b"", text).replace(b"\r", b"\n")
    return stamp(first) + text.removesuffix(b"\n").replace(b"\n", b"\n" + stamp(rest)) + b"\n" if text else b""


def stamp(when: float) -> bytes:
    return datetime.fromtimestamp(when).astimezone().isoformat(timespec="milliseconds").encode() + b" "


class Transcript:
    def __init__(self, folder: NodeFolder | None) -> None:
        self._folder = folder
        self.overflow: NodeFolder | None = None
        self._queue: queue.SimpleQueue[tuple[int, bytes, float] | threading.Event] = queue.SimpleQueue()
        self._streams: dict[int, Stamper] = {}
        self._counting = threading.Lock()
        self._waiting = self._dropped = 0
        threading.Thread(target=self._keep_writing, daemon=True).start()

    def add(self, stream: int, data: bytes) -> None:
        with self._counting:
            if self._waiting > _MOST_WAITING_BYTES and stream != _OWN_STREAM:
                self._dropped += len(data)
                return
            self._waiting += len(data)
        self._queue.put((stream, data, time.time()))

    def note(self, message: str) -> None:
        self.add(_OWN_STREAM, f"{PREFIX}{message}\n".encode())

    def flush(self, seconds: float) -> None:
        """Waits that long at most for all that has come, unfinished lines included, to be in the file."""
        self._queue.put(written := threading.Event())
        written.wait(seconds)

    def _keep_writing(self) -> None:
        while True:
            items = []
            with suppress(queue.Empty):
                items.append(self._queue.get(timeout=_LONGEST_HELD_SECONDS))
                items += [self._queue.get_nowait() for _ in range(min(self._queue.qsize(), 256))]
            flushes = [item for item in items if isinstance(item, threading.Event)]
            lines = [self._lines(*item) for item in items if isinstance(item, tuple)]
            if flushes or self._queue.empty():
                lines.append(self._release(float("inf") if flushes else time.time() - _LONGEST_HELD_SECONDS))
            self._write(b"".join(lines))
            for flush in flushes:
                flush.set()

    def _lines(self, stream: int, data: bytes, when: float) -> bytes:
        with self._counting:
            self._waiting -= len(data)
            dropped, self._dropped = self._dropped, 0
        if dropped:
            self.note(f"this copy lacks {dropped:,} bytes of output, which came faster than the disk took them")
        unfinished = self._release(when) if stream == _OWN_STREAM else b""
        return unfinished + self._streams.setdefault(stream, Stamper()).feed(data, when)

    def _release(self, older_than: float) -> bytes:
        return b"".join(stamper.release(older_than) for stamper in self._streams.values())

    def _write(self, lines: bytes) -> None:
        while lines and self._folder:
            try:
                # Closing is what shows the lines to other nodes on NFS.
                with (self._folder.path / CONSOLE).open("ab") as file:
                    file.write(lines)
                return
            except OSError as error:
                self._move_on(f"cannot write to {self._folder.path / CONSOLE}: {reason(error)}")

    def _move_on(self, trouble: str) -> None:
        """A full disk is often why the job is about to fail, so its last lines matter most."""
        self._folder = None
        if not self.overflow:
            with suppress(OSError):
                self._folder = self.overflow = NodeFolder.temporary()
        say(f"{trouble}; the copy {f'goes on in {self._folder.path}' if self._folder else 'ends here'}")
