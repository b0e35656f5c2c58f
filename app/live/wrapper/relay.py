"""Passes a job's output on, byte for byte, and lets the watchers hear it."""

import fcntl
import os
import re
import select
import termios
import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from app.live.wrapper.alarm import Alarm
from app.live.wrapper.pulse import Pulse
from app.live.wrapper.transcript import Transcript

_CHUNK_BYTES = 256 * 1024
_LINGER_SECONDS = 0.5
_GATHERING_SECONDS = 0.01
_READS_OF_A_FLOOD = 100
# What PyTorch and NCCL print because a node is collecting is no sign of life.
_PROVOKED = re.compile(rb"NCCL \w+ RAS |ProcessGroupNCCL\.cpp.*[Dd]ump|Flight ?Recorder")


class Channel:
    """Leads to one of our streams. It is a terminal where that is one, so that colours and progress bars stay."""

    def __init__(self, target: int) -> None:
        self.target = target
        self.source, self.job_end = _terminal() if os.isatty(target) else os.pipe()
        self.identity = os.fstat(self.job_end)
        self.provoked = False
        self._room, self._busy_reads, self._last_read = 0, 0, 0.0
        with suppress(OSError):  # A terminal holds too little to be left unread.
            self._room = fcntl.fcntl(self.source, fcntl.F_SETPIPE_SZ, _CHUNK_BYTES)
        self.resize()

    def let_more_gather(self, just_read: int) -> None:
        """Waking us for each line of a flood would cost the job more than the line does."""
        now = time.monotonic()
        self._busy_reads = self._busy_reads + 1 if now - self._last_read < 2 * _GATHERING_SECONDS else 0
        self._last_read = now
        if self._busy_reads > _READS_OF_A_FLOOD and just_read < self._room / 2:
            time.sleep(_GATHERING_SECONDS)

    def resize(self) -> None:
        with suppress(OSError, ValueError, termios.error):
            termios.tcsetwinsize(self.source, termios.tcgetwinsize(self.target))

    def read(self) -> bytes:
        with suppress(OSError):  # A terminal ends with EIO.
            return os.read(self.source, _CHUNK_BYTES)
        return b""

    def write(self, data: bytes) -> bool:
        """False once the reader has gone."""
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[os.write(self.target, rest) :]
            except BlockingIOError:
                select.select([], [self.target], [])
            except OSError as error:
                return not isinstance(error, BrokenPipeError)
        return True


def _terminal() -> tuple[int, int]:
    try:
        ours, theirs = os.openpty()
    except OSError:
        return os.pipe()
    modes = termios.tcgetattr(theirs)
    modes[1] &= ~termios.OPOST  # The real terminal turns \n into \r\n, and once is enough.
    termios.tcsetattr(theirs, termios.TCSANOW, modes)
    return ours, theirs


class Relay:
    def __init__(self, transcript: Transcript, pulse: Pulse) -> None:
        self._transcript = transcript
        self.pulse, self.alarm = pulse, Alarm()
        self._last_output = time.monotonic()
        self._delivering: dict[Channel, float] = {}
        self._diverted: bytearray | None = None
        self._closing_time = float("inf")
        self._threads: list[threading.Thread] = []
        stdout = Channel(1)
        # After 2>&1 the streams share a channel, or their lines would change order.
        self.channels = {1: stdout, 2: stdout if os.path.sameopenfile(1, 2) else Channel(2)}

    @property
    def last_output(self) -> float:
        return time.monotonic() if self.is_held_up else self._last_output

    @property
    def is_held_up(self) -> bool:
        """A job that waits for its reader, say a pager, is not silent."""
        return any(time.monotonic() - since > _LINGER_SECONDS for since in list(self._delivering.values()))

    def hear(self, stream: Hashable, data: bytes, when: float) -> None:
        self.alarm.listen_to(data)
        self.pulse.add(stream, data, when)
        self._last_output = max(self._last_output, when)

    def hear_from_a_file(self, path: Path, data: bytes, when: float) -> None:
        if not (data.isspace() or _is_provoked(data)):
            self.hear(path, data, when)

    def start(self) -> None:
        for channel in set(self.channels.values()):
            os.close(channel.job_end)
            self._threads.append(threading.Thread(target=self._pass_on, args=[channel], daemon=True))
            self._threads[-1].start()

    def finish(self) -> None:
        self._closing_time = time.monotonic() + _LINGER_SECONDS
        for thread in self._threads:
            thread.join()

    def resize(self) -> None:
        for channel in self.channels.values():
            channel.resize()

    def carries(self, file: os.stat_result) -> bool:
        return any(os.path.samestat(file, channel.identity) for channel in self.channels.values())

    @contextmanager
    def diverted(self) -> Iterator[bytearray]:
        """Meanwhile output is still passed on, but its copy goes here instead of into the transcript."""
        self._diverted = bytearray()
        try:
            yield self._diverted
        finally:
            self._diverted = None

    def _pass_on(self, channel: Channel) -> None:
        waiting = select.poll()
        waiting.register(channel.source, select.POLLIN)
        while True:
            overdue = time.monotonic() > self._closing_time
            events = waiting.poll(_LINGER_SECONDS * 500)
            if events and not self._pass_chunk(channel):
                break
            if overdue and not (events and events[0][1] & select.POLLHUP):
                _hand_over(channel)
                break
        # If it was our reader that left, the job now gets the broken pipe that it would get without us.
        source, channel.source = channel.source, -1
        os.close(source)

    def _pass_chunk(self, channel: Channel) -> bool:
        if not (data := channel.read()):
            return False
        if (diverted := self._diverted) is None:
            self._transcript.add(channel.target, data)
        else:
            diverted += data
        channel.provoked = _is_provoked(data) or (channel.provoked and data.isspace())  # A line's end may come late.
        if channel.provoked:
            return channel.write(data)
        self._delivering[channel] = now = time.monotonic()
        self.hear(channel.target, data, now)
        delivered = channel.write(data)
        if self.is_held_up:
            self.pulse.note_motion()
            self._last_output = time.monotonic()
        del self._delivering[channel]
        channel.let_more_gather(len(data))
        return delivered


def _is_provoked(data: bytes) -> bool:
    return bool(_PROVOKED.search(data, 0, 1000)) and all(_PROVOKED.search(line) for line in data.splitlines() if line)


def _hand_over(channel: Channel) -> None:
    """Something that the job left running still has the channel open, and must not die of our leaving."""
    streams = [(os.POSIX_SPAWN_DUP2, channel.source, 0), (os.POSIX_SPAWN_DUP2, channel.target, 1)]
    with suppress(OSError):
        os.posix_spawnp("cat", ["cat"], {}, file_actions=[*streams, (os.POSIX_SPAWN_CLOSE, 2)], setsigmask=())
