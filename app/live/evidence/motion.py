"""Looks at a silent job several times, to tell one that stands still from one that is only slow."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from app.live.log_files import written_files
from app.live.programs import Unavailable
from app.live.ranks import Worker
from app.live.spy import Call, main_thread
from parsers.frames import Frame, blocking_call, frame, user_frame

_LOOKS = 8
_SWITCHES = re.compile(r"^voluntary_ctxt_switches:\s+(\d+)", re.MULTILINE)
# Their timeouts count down while nothing happens.
_STANDARD_LIBRARY = re.compile(r"/lib/python\d[\d.]*/(?!(?:site|dist)-packages/)")


@dataclass
class Motion:
    stacks: dict[int, list[list[Call]]] = field(default_factory=dict)  # By pid.
    busy: str = ""  # Who is at work, and what shows it.
    advancing: str = ""  # What shows that collectives complete, so that no rank is stuck.

    @property
    def sign(self) -> str:
        return self.advancing or self.busy

    def has_seen(self, ranks: Sequence[Worker]) -> bool:
        return bool(ranks) and all(len(self.stacks.get(rank.process.pid, ())) > 1 for rank in ranks)

    def waits_of(self, rank: Worker) -> list[bool]:
        return [bool(blocking_call(_frames(stack))) for stack in self.stacks.get(rank.process.pid, ())]

    def usual_place(self, rank: Worker) -> Frame | None:
        places = Counter(user_frame(_frames(stack)) for stack in self.stacks.get(rank.process.pid, ()))
        return next((place for place, _ in places.most_common()), None)


def watch_motion(ranks: Sequence[Worker], seconds: float, is_over: Callable[[], bool] = bool) -> Motion:
    motion, counters = Motion(), _counters(ranks)
    with ThreadPoolExecutor(16) as pool:
        for look in range(_LOOKS):
            time.sleep(seconds / (_LOOKS - 1) if look else 0)
            for rank, stack in zip(ranks, pool.map(_stack, ranks), strict=True):
                motion.stacks.setdefault(rank.process.pid, []).extend(filter(None, [stack]))
            if is_over():
                break
    for (what, is_collective), count in _counters(ranks).items():
        if counters.get((what, is_collective)) != count:
            motion.busy, motion.advancing = what, what if is_collective else motion.advancing
    moving = [rank for rank in ranks if len(set(map(tuple, motion.stacks[rank.process.pid]))) > 1]
    if moving:
        motion.busy = f"the stack of {moving[0].name} has moved"
    if any(len(set(motion.waits_of(rank))) > 1 for rank in moving) and len(moving) > 1:
        motion.advancing = motion.advancing or "ranks enter and leave collectives"
    return motion


def _stack(rank: Worker) -> list[Call]:
    with suppress(Unavailable, ValueError, LookupError):
        calls = main_thread(rank.process.pid)
        return [call._replace(integers=()) if _STANDARD_LIBRARY.search(call.file) else call for call in calls]
    return []


def _frames(stack: Sequence[Call]) -> list[Frame]:
    return [frame(call.file, call.line, call.function) for call in stack]


def _counters(ranks: Sequence[Worker]) -> dict[tuple[str, bool], int]:
    """What the kernel shows without ptrace, each by what its change means and whether that is a collective."""
    counters = {}
    for rank in ranks:
        with suppress(OSError):
            counters[f"{rank.name} has run collectives", True] = sum(_gloo_wakings(rank.process.pid))
        with suppress(psutil.Error):
            # A save in the background runs in another thread or in a child.
            saved = (path for path, is_a_log in written_files([rank.process, *rank.process.children()]) if not is_a_log)
            for path in saved:
                with suppress(OSError):
                    counters[f"{rank.name} is writing {path.name}", False] = path.stat().st_size
    return counters


def bytes_moved(processes: Iterable[psutil.Process]) -> dict[int, int]:
    """By each one's main thread, its output included."""
    moved = {}
    for pid in (process.pid for process in processes):
        with suppress(OSError):
            _, read, _, written, *_ = Path(f"/proc/{pid}/task/{pid}/io").read_text().split()
            moved[pid] = int(read) + int(written)
    return moved


def _gloo_wakings(pid: int) -> Iterator[int]:
    """These threads sleep but to run a collective."""
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):
            if (thread / "comm").read_text(errors="replace").startswith("pt_gloo_runloop"):
                yield from map(int, _SWITCHES.findall((thread / "status").read_text(errors="replace")))
