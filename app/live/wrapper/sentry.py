"""Follows the job's log files, and takes a snapshot at the first timeout, before the launcher ends the stuck rank."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from app.live import processes
from app.live.evidence import take_stacks, take_the_rest
from app.live.folder import NodeFolder
from app.live.messages import reason, say
from app.live.ranks import launchers_among
from app.live.wrapper.alarm import Alarm
from app.live.wrapper.job import Job
from app.live.wrapper.roll import Roll
from app.live.wrapper.tails import Tails

_POLL_SECONDS = 0.1
_LONGEST_HOLD_SECONDS = 5


class Sentry:
    """`is_needed` says no where this stall already has its snapshot."""

    def __init__(
        self, job: Job, roll: Roll, tails: Tails, alarm: Alarm, folder: NodeFolder, is_needed: Callable[[], bool]
    ) -> None:
        self._job, self._roll, self._tails, self._alarm, self._folder = job, roll, tails, alarm, folder
        self._is_needed = is_needed
        self.collecting = threading.Lock()
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        try:
            while True:
                self._tails.read()
                if self._alarm.has_rung(self._folder):
                    self._snapshot()
                self._alarm.woken.wait(_POLL_SECONDS if self._tails.paths else 1)
                self._alarm.woken.clear()
        except Exception as error:
            say(f"no longer watching for timeouts: {reason(error)}")

    def _snapshot(self) -> None:
        if not self._is_needed():
            return
        with self.collecting:
            with self._launchers_held():
                self._alarm.tell_the_others(self._folder)
                take_stacks(ranks := self._roll.call(), self._folder.path)
            take_the_rest(ranks, self._folder.path)

    @contextmanager
    def _launchers_held(self) -> Iterator[None]:
        """A rank that has timed out is gone within a second, and torchrun would end the others with it."""
        launchers = launchers_among(self._job.processes())
        limit = threading.Timer(_LONGEST_HOLD_SECONDS, processes.send, [launchers, signal.SIGCONT])
        limit.daemon = True
        processes.send(launchers, signal.SIGSTOP)
        try:
            limit.start()
            yield
        finally:
            limit.cancel()
            processes.send(launchers, signal.SIGCONT)
