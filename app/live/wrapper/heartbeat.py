"""How the nodes of a job hear of each other: each keeps rewriting one small file, and reads the others'.

Clocks are never compared between nodes. A beat says how long its node has been quiet, and the reader counts from
the moment that it first saw that beat, which can only make a stall seem shorter than it is.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from app.live.folder import NodeFolder
from app.live.wrapper.relay import Relay

_SUFFIX = ".heartbeat"
# A beat is padded and written in place, so that it needs no new block on a full disk.
_BEAT_BYTES = 3072
_DEAD_AFTER_SECONDS = 15
_LATE_START_SECONDS = 60
# Every node reads every beat, so a large job reads less often.
_SECONDS_PER_NODE = 0.01


class Beat(BaseModel):
    job: str = ""
    age: float = 0
    quiet: float = 0  # Since its last sign of work,
    unprinted: float = 0  # since the last one that was printed,
    silent: float = 0  # and since any output at all.
    halted: float | None = None  # Since its last line of training, once the next is overdue.
    has_rank_zero: bool = False
    collected: bool = False
    has_looked: bool = False
    is_blind: bool = False  # It has ranks whose stacks it cannot read.
    ending: bool = False
    reporting: bool = False
    reports: int = 0
    verdict: str = ""
    upload: str = ""
    gone: bool = False


@dataclass(frozen=True)
class Sighting:
    beat: Beat
    first_seen: float
    written: float

    @property
    def is_live(self) -> bool:
        return not self.beat.gone and time.monotonic() - self.first_seen < _DEAD_AFTER_SECONDS


class Nodes:
    """Changes to `mine` reach the others with the next beat."""

    def __init__(self, folder: NodeFolder, job: str, relay: Relay) -> None:
        self.mine = Beat(job=job)
        self.peers: dict[str, Sighting] = {}
        self._leftovers: dict[str, Sighting] = {}
        self._folder = folder
        self._file = folder.state / f"{folder.name}{_SUFFIX}"
        self._relay, self._pulse = relay, relay.pulse
        self._started = time.monotonic()
        self._published = self._surveyed = float("-inf")
        self._writing = threading.Lock()

    def join(self, interval: float) -> None:
        """A beat that is already there is an earlier run's until it changes, unless its node has only just ended."""
        previous = _read(self._file)
        self.publish()
        own = _read(self._file)
        threading.Thread(target=self._keep_beating, args=[interval], daemon=True).start()
        for name, found in self._read_all().items():
            just_ended = own and found.beat.gone and own.written - found.written < _LATE_START_SECONDS
            began_since = not previous or found.written - found.beat.age > previous.written
            is_peer = just_ended and began_since and found.beat.job == self.mine.job
            (self.peers if is_peer else self._leftovers)[name] = found

    def publish(self) -> None:
        with self._writing, suppress(OSError):
            now, mine, halted = time.monotonic(), self.mine, self._pulse.halted_at
            mine.quiet, mine.unprinted = max(now - self._own_last_work, 0), max(now - self._pulse.last_work, 0)
            mine.age, mine.silent = now - self._started, max(now - self._relay.last_output, 0)
            mine.halted = halted and now - halted
            with os.fdopen(os.open(self._file, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
                file.write(self.mine.model_dump_json().encode().ljust(_BEAT_BYTES))
            self._published = now

    def survey(self) -> None:
        time.sleep(max(self._surveyed + _SECONDS_PER_NODE * len(self.peers) - time.monotonic(), 0))
        for name, found in self._read_all().items():
            known = self.peers.get(name) or self._leftovers.get(name)
            if not known or known.beat != found.beat:
                self.peers[name] = found
                self._leftovers.pop(name, None)
        halts = (peer.first_seen - peer.beat.halted for peer in self.peers.values() if peer.beat.halted)
        self._pulse.halted_elsewhere, self._surveyed = max(halts, default=None), time.monotonic()

    def wait_until(self, condition: Callable[[dict[str, Beat]], bool], seconds: float) -> None:
        """The condition is given the beats of the peers that are still there."""
        self.publish()
        deadline = time.monotonic() + seconds
        self.survey()
        while not condition({name: peer.beat for name, peer in self.peers.items() if peer.is_live}):
            if time.monotonic() > deadline:
                return
            time.sleep(0.1)
            self.survey()

    @property
    def live_peers(self) -> list[Beat]:
        return [peer.beat for peer in self.peers.values() if peer.is_live]

    @property
    def last_work(self) -> float:
        """Of the whole job, as of the last survey. So are the next two."""
        return self._latest(self._own_last_work, lambda beat: beat.quiet)

    @property
    def last_printed_work(self) -> float:
        return self._latest(self._pulse.last_work, lambda beat: beat.unprinted)

    @property
    def last_output(self) -> float:
        return self._latest(self._relay.last_output, lambda beat: beat.silent)

    def _latest(self, own: float, seconds_ago: Callable[[Beat], float]) -> float:
        return max([own, *(peer.first_seen - seconds_ago(peer.beat) for peer in self.peers.values())])

    @property
    def _own_last_work(self) -> float:
        return time.monotonic() if self._relay.is_held_up else max(self._pulse.last_work, self._pulse.last_motion)

    @property
    def hears_rank_zero(self) -> bool:
        """If our own beats fail, then so may theirs, and their silence proves nothing."""
        can_write = time.monotonic() - self._published < _DEAD_AFTER_SECONDS
        return self.mine.has_rank_zero or (can_write and any(peer.beat.has_rank_zero for peer in self.peers.values()))

    def folders(self) -> list[NodeFolder]:
        return [NodeFolder(self._folder.root, name) for name in sorted([self._folder.name, *self.peers])]

    def leave(self) -> None:
        """Also clears away the nodes that only an earlier run had, so that the folder can be analysed as it is."""
        self.mine.gone = True
        self.publish()
        for name, leftover in list(self._leftovers.items()):
            folder, file = NodeFolder(self._folder.root, name), self._file.with_name(f"{name}{_SUFFIX}")
            with suppress(OSError), folder.lock() as free:
                if free and not leftover.is_live and (found := _read(file)) and found.beat == leftover.beat:
                    folder.set_aside([*folder.evidence(), file])
                    folder.path.rmdir()

    def _keep_beating(self, interval: float) -> None:
        while not self.mine.gone:
            self.publish()
            time.sleep(interval)

    def _read_all(self) -> dict[str, Sighting]:
        files = (file for file in self._folder.state.glob(f"*{_SUFFIX}") if file != self._file)
        return {file.stem: found for file in files if (found := _read(file))}


def _read(file: Path) -> Sighting | None:
    """Tries again, because a beat may be caught half written."""
    for _ in range(3):
        with suppress(OSError, ValidationError):
            return Sighting(Beat.model_validate_json(file.read_bytes()), time.monotonic(), file.stat().st_mtime)
    return None
