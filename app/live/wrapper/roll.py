"""Keeps track of the ranks on this node and of the files that they log to, while they live."""

import threading
import time

from app.live.log_files import logs_of
from app.live.ranks import Worker, find_ranks
from app.live.wrapper.job import Job
from app.live.wrapper.tails import Tails
from app.live.wrapper.transcript import Transcript

_RAREST_SECONDS = 30


class Roll:
    """A failed job's dumps and kernel lines are found through its ranks, when those are gone."""

    def __init__(self, job: Job, transcript: Transcript, tails: Tails) -> None:
        self._job, self._transcript, self._tails = job, transcript, tails
        self.known: dict[int, Worker] = {}
        self.has_rank_zero = False
        self._started = self._due = time.monotonic()
        self._calling = threading.Lock()

    def call_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.call(is_final=False)

    def call(self, is_final: bool = True) -> list[Worker]:
        with self._calling:
            processes = self._job.processes()
            ranks = find_ranks(processes)
            for rank in ranks:
                # Until it joins a group, a process may yet turn out to be a launcher.
                if rank.rank is not None and (rank.joined or is_final):
                    known = self.known.get(rank.rank)
                    if not known or known.process != rank.process:
                        self.known[rank.rank] = rank
                        self._transcript.note(rank.roll_call())
            self._tails.follow(logs_of(processes))
            self.has_rank_zero |= any(rank.rank == 0 for rank in ranks)
            now = time.monotonic()
            self._due = now + min(max((now - self._started) / 5, 1), _RAREST_SECONDS)
            return ranks
