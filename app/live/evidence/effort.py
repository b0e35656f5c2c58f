"""What the kernel counts of a process's work. Reading it takes no ptrace."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_WAKINGS = re.compile(r"^voluntary_ctxt_switches:\s+(\d+)", re.MULTILINE)


class Effort(NamedTuple):
    cpu: float = 0  # Seconds, of the main thread.
    helpers_cpu: float = 0  # Of its Python threads and its children.
    wakings: int = 0
    has_nccl: bool = False


def effort_of(process: psutil.Process) -> Effort:
    with suppress(psutil.Error, OSError, KeyError):
        names = dict(_threads(process.pid))
        spent = {thread.id: thread.user_time + thread.system_time for thread in process.threads()}
        # A library names its own threads, some of which spin. Python's keep the process's name.
        helpers = sum(cpu for id, cpu in spent.items() if id != process.pid and names.get(id) == names[process.pid])
        for child in process.children(recursive=True):
            with suppress(psutil.Error):
                helpers += sum(child.cpu_times()[:2])
        has_nccl = any(name.startswith(("pt_nccl", "cuda")) for name in names.values())
        return Effort(spent[process.pid], helpers, _wakings(process.pid, process.pid), has_nccl)
    return Effort()


def gloo_wakings(pid: int) -> int:
    """These threads sleep but to run a collective."""
    return sum(_wakings(pid, id) for id, name in _threads(pid) if name.startswith("pt_gloo_runloop"))


class Traffic:
    """Whether main threads read or write anything but the output that is heard."""

    def __init__(self, workers: Sequence[psutil.Process], job: Sequence[psutil.Process], heard: int) -> None:
        self._mains = _bytes(f"/proc/{each.pid}/task/{each.pid}/io" for each in workers)
        self._all, self._heard = _bytes(f"/proc/{each.pid}/io" for each in job), heard

    def has_moved(self, heard: int) -> bool:
        (read, written), (_, by_anyone) = _since(self._mains), _since(self._all)
        return read > 0 or (written > 0 and by_anyone > heard - self._heard)


def _bytes(files: Iterable[str]) -> dict[str, tuple[int, int]]:
    counts = {}
    for file in files:
        with suppress(OSError):
            _, read, _, written, *_ = Path(file).read_text().split()
            counts[file] = int(read), int(written)
    return counts


def _since(earlier: dict[str, tuple[int, int]]) -> tuple[int, int]:
    later = _bytes(earlier)
    read, written = (sum(later[file][side] - earlier[file][side] for file in later) for side in (0, 1))
    return read, written


def _threads(pid: int) -> Iterator[tuple[int, str]]:
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):
            yield int(thread.name), (thread / "comm").read_text(errors="replace")


def _wakings(pid: int, thread: int) -> int:
    return sum(map(int, _WAKINGS.findall(Path(f"/proc/{pid}/task/{thread}/status").read_text(errors="replace"))))
