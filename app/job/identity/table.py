"""Joins the many names of a process into one `Process`, and refuses a join that would give it two ranks."""

from collections import defaultdict
from collections.abc import Hashable

from app.job.process import Process

_KNOWN = ("rank", "local_rank", "host", "pid", "gpu", "bus_id", "label", "exit", "signalled")


class ProcessTable:
    def __init__(self, launcher_places: set[str]) -> None:
        self._launcher_places = launcher_places
        self._aliases: dict[Hashable, Process] = {}
        self._merged: dict[Process, Process] = {}
        self._pids: dict[tuple[str | None, int], list[Process]] = defaultdict(list)
        self._created: list[Process] = []

    def current(self, process: Process) -> Process:
        while process in self._merged:
            process = self._merged[process]
        return process

    def workers(self) -> list[Process]:
        return [process for process in self._created if process not in self._merged]

    def named(self, alias: Hashable, place: str = "") -> Process:
        process = self._aliases.get(alias)
        if process is None:
            process = self._aliases[alias] = Process("worker", place)
            self._created.append(process)
        elif process in self._merged:
            process = self.current(process)
        if place != process.place:
            process.place = self._better_place(process.place, place)
        return process

    def with_rank(self, rank: int, place: str = "") -> Process:
        process = self.named(rank, place)
        process.rank = rank
        return process

    def with_local_rank(self, local_rank: int, place: str) -> Process:
        process = self.named(("local", place, local_rank), place)
        process.local_rank = local_rank
        return process

    def with_pid(self, pid: int, place: str, host: str | None = None) -> Process:
        process = self.find_pid(pid, place, host) or self.named(("pid", host or place, pid), place)
        return self.add_pid(process, pid, place, host)

    def add_pid(self, process: Process, pid: int, place: str, host: str | None) -> Process:
        for scope in (host, place, None):
            if process not in self._pids[scope, pid][-2:]:
                self._pids[scope, pid].append(process)
        process.pid, process.host = pid, process.host or host
        process.place = self._better_place(process.place, place)
        return process

    def find_pid(self, pid: int, place: str, host: str | None = None) -> Process | None:
        """Pids repeat across hosts and containers, so a match outside the host must be the only one."""
        for scope in (host or place, place, None):
            found = self._pids.get((scope, pid), [])
            if found and len(found) < 8 and len({self.current(process) for process in found}) == 1:
                process = self.current(found[0])
                other_host = host and process.host and process.host != host
                other_node = place != process.place and {place, process.place} <= self._launcher_places
                if not other_host and not (other_node and scope is None):
                    return process
        return None

    def join(self, *processes: Process | None) -> Process:
        """The first is trusted most. One that contradicts it is left as it is."""
        others = map(self.current, filter(None, processes))
        first = next(others)
        for other in others:
            if other is first or (first.rank is not None and other.rank is not None):
                continue
            for name in _KNOWN:
                if (value := getattr(other, name)) is not None and getattr(first, name) is None:
                    setattr(first, name, value)
            first.place = self._better_place(first.place, other.place)
            self._merged[other] = first
        return first

    def _better_place(self, place: str, other: str) -> str:
        """A worker's place is its launcher's, where that is known."""
        return other if not place or (other in self._launcher_places and place not in self._launcher_places) else place
