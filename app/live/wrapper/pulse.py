"""Tells the output that shows work from that of monitors, which tick on through a hang.

Lines of one shape differ only in numbers and punctuation. The job's own threads only append to a queue.
"""

import re
import string
import threading
import time
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from app.live.wrapper.transcript import stamp

Role = Literal["training", "loop", "monitor", "other"]

_NOT_WORDS = (string.digits + string.punctuation + " \t").encode()
_MOST_WAITING_BYTES = 32 * 1024**2
_MOST_SHAPES = 2000
_LINES_KEPT = 24  # Of each shape.
_LINES_SEEN = 300  # Of each helping.
_LONGEST_LINE = 600
_LEAST_TICKS = 3
_UNEVENNESS = 3


def shape_of(line: bytes) -> bytes:
    return line.translate(None, _NOT_WORDS)[:_LONGEST_LINE]


@dataclass(slots=True)
class _Shape:
    first: float
    last: float
    turn: int  # Its first line's place in the output.
    last_turn: int = 0
    ticks: int = 1
    longest_gap: float = 0
    role: Role | None = None
    lines: deque[tuple[int, float, bytes]] = field(default_factory=lambda: deque(maxlen=_LINES_KEPT))

    @property
    def pace(self) -> float:
        return (self.last - self.first) / max(self.ticks - 1, 1)

    @property
    def is_steady(self) -> bool:
        """It has gone on like a clock ever since it began, which an evaluation after each epoch has not."""
        is_even = self.ticks >= _LEAST_TICKS and self.longest_gap <= _UNEVENNESS * self.pace + 1
        return is_even and self.role not in ("training", "loop")


class Pulse:
    def __init__(self, progress: re.Pattern[bytes] | None) -> None:
        self.progress = progress
        self.halted_elsewhere: float | None = None  # When the training that another node prints stopped.
        self._waiting: deque[tuple[Hashable, float, bytes]] = deque()
        self.bytes_heard = self._taken = self._turn = 0
        self._unfinished: dict[Hashable, bytes] = {}
        self._shapes: dict[bytes, _Shape] = {}
        self._certain_work = self.last_motion = time.monotonic()
        self._digesting = threading.RLock()

    def add(self, stream: Hashable, data: bytes, when: float) -> None:
        if self.bytes_heard - self._taken > _MOST_WAITING_BYTES:
            self._certain_work = time.monotonic()
            return
        self.bytes_heard += len(data)
        self._waiting.append((stream, when, data))

    def note_motion(self) -> None:
        """It printed nothing, and a look found it at work."""
        self.last_motion = time.monotonic()

    @property
    def last_work(self) -> float:
        shapes = self._current()
        halt = self._halt(shapes)
        since, turn = (halt.last, halt.last_turn) if halt else (self.halted_elsewhere, None)

        def ticks_on(shape: _Shape) -> bool:
            began_before = shape.turn < turn if turn is not None else since is not None and shape.first < since
            return shape.role == "monitor" or (shape.is_steady and began_before)

        return max([self._certain_work, *(shape.last for shape in shapes if not ticks_on(shape))])

    @property
    def last_but_for_ticks(self) -> float:
        """If that is long ago, the other nodes must be asked whether training has stopped."""
        shapes = (shape for shape in self._current() if not (shape.is_steady or shape.role == "monitor"))
        return max([self._certain_work, *(shape.last for shape in shapes)])

    @property
    def halted_at(self) -> float | None:
        halt = self._halt(self._current())
        return halt.last if halt else None

    def has_more_to_learn(self, seconds: float) -> bool:
        """Lines keep coming, none of them new, and they are not known to be training."""
        shapes, lately = self._current(), time.monotonic() - seconds
        active = [shape for shape in shapes if shape.last > lately]
        is_unknown = any(shape.role is None for shape in shapes)
        is_training = any(shape.role == "training" for shape in active)
        return is_unknown and not is_training and all(shape.first < lately for shape in shapes) and bool(shapes)

    def sample(self) -> bytes:
        """The last lines of each shape, as a log."""
        with self._digesting:
            kept = sorted(line for shape in self._current() for line in shape.lines)
        offset = time.time() - time.monotonic()
        return b"".join(stamp(when + offset) + line + b"\n" for _, when, line in kept)

    def learn(self, roles: Iterable[tuple[bytes, Role]], sampled_at: float) -> None:
        known = {shape_of(line): role for line, role in roles}
        with self._digesting:
            for words, shape in self._shapes.items():
                shape.role = known.get(words, "other") if shape.first <= sampled_at else shape.role

    def _halt(self, shapes: list[_Shape]) -> _Shape | None:
        """The last line of training, once the next is overdue."""
        last = max((shape for shape in shapes if shape.role == "training"), key=lambda s: s.last, default=None)
        return last if last and time.monotonic() - last.last > _UNEVENNESS * last.pace else None

    def _current(self) -> list[_Shape]:
        with self._digesting:
            for stream, when, data in self._helpings():
                self._digest(stream, when, data)
            return list(self._shapes.values())

    def _helpings(self) -> Iterator[tuple[Hashable, float, bytes]]:
        """What has come, joined by stream and by the half second."""
        pieces: dict[tuple[int, Hashable], list[tuple[float, bytes]]] = defaultdict(list)
        for stream, when, data in (self._waiting.popleft() for _ in range(len(self._waiting))):
            self._taken += len(data)
            pieces[int(2 * when), stream].append((when, data))
        return ((stream, own[-1][0], b"".join(data for _, data in own)) for (_, stream), own in pieces.items())

    def _digest(self, stream: Hashable, when: float, data: bytes) -> None:
        held = self._unfinished.get(stream, b"")
        whole, newline, rest = (held + data).replace(b"\r", b"\n").rpartition(b"\n")
        self._unfinished[stream] = rest[-_LONGEST_LINE:]
        if self.progress:
            if any(found.end() > len(held) for found in self.progress.finditer(whole + newline + rest)):
                self._certain_work = max(self._certain_work, when)
            return
        if held and not newline:  # A row of dots is growing.
            self._certain_work = max(self._certain_work, when)
        lines, words = whole.split(b"\n"), whole.translate(None, _NOT_WORDS).split(b"\n")
        # Of a flood, each shape's last line is enough.
        early = dict(zip(words[:-_LINES_SEEN], lines, strict=False))
        for shape, line in [
            *list(early.items())[-_LINES_SEEN:],
            *zip(words[-_LINES_SEEN:], lines[-_LINES_SEEN:], strict=True),
        ]:
            if line:
                self._note(shape[:_LONGEST_LINE], line[:_LONGEST_LINE], when)

    def _note(self, words: bytes, line: bytes, when: float) -> None:
        self._turn += 1
        shape = self._shapes.pop(words, None) or _Shape(when, when, self._turn)
        if when > shape.last:
            shape.longest_gap, shape.last, shape.ticks = (
                max(shape.longest_gap, when - shape.last),
                when,
                shape.ticks + 1,
            )
        shape.last_turn = self._turn
        shape.lines.append((self._turn, when, line))
        self._shapes[words] = shape
        if len(self._shapes) > _MOST_SHAPES:
            del self._shapes[next(iter(self._shapes))]
