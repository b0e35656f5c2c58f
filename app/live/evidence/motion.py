"""Looks at a silent job several times, to tell one that stands still from one that is only slow."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from app.live.evidence.effort import Effort, effort_of, gloo_wakings
from app.live.log_files import written_files
from app.live.programs import Unavailable
from app.live.ranks import Worker
from app.live.spy import Call, threads_of
from parsers.frames import Frame, blocking_call, frame, user_frame

_LOOKS = 8
_BUSY_SHARE = 0.2  # Of one processor.
_AWAITS_A_HELPER = re.compile(r"/(?:threading|queue|subprocess|selectors)\.py$|/(?:multiprocessing|concurrent)/")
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
    motion, counters, efforts = Motion(), _counters(ranks), [effort_of(rank.process) for rank in ranks]
    helpers: dict[int, set[tuple[Call, ...]]] = defaultdict(set)
    with ThreadPoolExecutor(16) as pool:
        for look in range(_LOOKS):
            time.sleep(seconds / (_LOOKS - 1) if look else 0)
            for rank, (main, *others) in zip(ranks, pool.map(_stacks, ranks), strict=True):
                motion.stacks.setdefault(rank.process.pid, []).extend(filter(None, [main]))
                if main and _AWAITS_A_HELPER.search(main[0].file) and main[0].function != "_shutdown":
                    helpers[rank.process.pid].add(tuple(call for stack in others for call in stack))
            if is_over():
                break
    for rank, earlier in zip(ranks, efforts, strict=True):
        motion.busy = _at_work(rank, motion, helpers[rank.process.pid], earlier, seconds) or motion.busy
    for (what, is_collective), count in _counters(ranks).items():
        if counters.get((what, is_collective)) != count:
            motion.busy, motion.advancing = what, what if is_collective else motion.advancing
    moving = [rank for rank in ranks if len(set(map(tuple, motion.stacks[rank.process.pid]))) > 1]
    if moving:
        motion.busy = f"the stack of {moving[0].name} has moved"
    if any(len(set(motion.waits_of(rank))) > 1 for rank in moving) and len(moving) > 1:
        motion.advancing = motion.advancing or "ranks enter and leave collectives"
    return motion


def _at_work(rank: Worker, motion: Motion, helpers: set[tuple[Call, ...]], earlier: Effort, seconds: float) -> str:
    """Though its main stack stands still."""
    stacks, later = motion.stacks[rank.process.pid], effort_of(rank.process)
    if not stacks or any(motion.waits_of(rank)):
        return ""
    if helpers and (len(helpers) > 1 or later.helpers_cpu - earlier.helpers_cpu > _BUSY_SHARE * seconds):
        return f"what {rank.name} waits for is at work"
    # A wait for the GPU spins, so there a busy processor shows nothing.
    if later.cpu - earlier.cpu > _BUSY_SHARE * seconds and not later.has_nccl:
        return f"{rank.name} is computing"
    # py-spy cannot read the counter of a loop at a script's top level.
    is_waking = stacks[-1][0].function == "<module>" and later.wakings > earlier.wakings + 1
    return f"{rank.name} is in a loop" if is_waking else ""


def _stacks(rank: Worker) -> list[list[Call]]:
    with suppress(Unavailable, ValueError, LookupError):
        return [
            [call._replace(integers=()) if _STANDARD_LIBRARY.search(call.file) else call for call in stack]
            for stack in threads_of(rank.process.pid)
        ]
    return [[]]


def _frames(stack: Sequence[Call]) -> list[Frame]:
    return [frame(call.file, call.line, call.function) for call in stack]


def _counters(ranks: Sequence[Worker]) -> dict[tuple[str, bool], int]:
    """What the kernel shows without ptrace, each by what its change means and whether that is a collective."""
    counters = {}
    for rank in ranks:
        with suppress(OSError):
            counters[f"{rank.name} has run collectives", True] = gloo_wakings(rank.process.pid)
        with suppress(psutil.Error):
            # A save in the background runs in another thread or in a child.
            saved = (path for path, is_a_log in written_files([rank.process, *rank.process.children()]) if not is_a_log)
            for path in saved:
                with suppress(OSError):
                    counters[f"{rank.name} is writing {path.name}", False] = path.stat().st_size
    return counters
