"""The first timeout on any node. What is not looked at then is gone, for the launcher soon ends every rank."""

import re
import secrets
import threading
import time
from contextlib import suppress

from app.live.folder import NodeFolder

# A test holds this against the examples of the patterns that read PyTorch's timeouts.
_TIMEOUT = re.compile(
    rb"Watchdog caught collective|timed out in blocking wait|Timeout at NCCL work|due to a collective timeout"
    rb"|watchdog got stuck|Heartbeat monitor timed|failed to pass monitoredBarrier|Operation timed out!|Work ran time"
    rb"|Timed out (?:waiting \d+ms|after \d+ seconds waiting|initializing process group)|Socket Timeout"
    rb"|wait timeout after \d|RPC call to \w+ timed out|Engine iteration timed out|Watchdog timeout \("
    rb"|DeepEP.{0,30}timeout|execution .{0,30}times out"
)
_WORDS = (b"imeout", b"imed out", b"ime out", b"imes out", b"watchdog", b"monitoredBarrier")
_LOST_PEER = (b"closed by peer", b"reset by peer", b"closed by remote peer")
_OVERLAP = 80
_READ_EVERY_SECONDS = 1


class Alarm:
    def __init__(self) -> None:
        self.woken = threading.Event()
        self._is_raised_here = False
        self._known: bytes | None = None
        self._next_read = 0.0
        self._tail = b""

    def listen_to(self, output: bytes) -> None:
        """On the job's own path, so plain words come first."""
        text, self._tail = self._tail + output, output[-_OVERLAP:]
        if any(word in text for word in _WORDS) and _TIMEOUT.search(text):
            self._is_raised_here, self._tail = True, b""
            self.woken.set()
        elif any(words in text for words in _LOST_PEER):  # Another node may have just timed out.
            self._next_read = 0
            self.woken.set()

    def has_rung(self, folder: NodeFolder) -> bool:
        """Since it was last asked. The first asking only notes what an earlier run left."""
        if self._is_raised_here:
            self._is_raised_here = False
            return True
        if time.monotonic() < self._next_read:
            return False
        self._next_read = time.monotonic() + _READ_EVERY_SECONDS
        with suppress(OSError), (folder.state / "alarm").open("a+b") as file:
            file.seek(0)
            known, self._known = self._known, file.read() or self._known or b""
            return known is not None and known != self._known
        return False

    def tell_the_others(self, folder: NodeFolder) -> None:
        self._known = secrets.token_hex(8).encode()
        with suppress(OSError):
            (folder.state / "alarm").write_bytes(self._known)
