"""Tells a job's ranks from its launchers and data-loading workers, and reads their numbers."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import psutil

from app.live.folder import host_name
from app.live.spawned import spawned_as

# Global rank, local rank and world size. The launcher nearest to the script comes first.
_RANK_VARIABLES = (
    ("RANK", "LOCAL_RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "MPI_LOCALRANKID", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_LOCALID", "SLURM_NTASKS"),
)
# These say where the evidence is. They are used, and never written down.
_SETTINGS = re.compile(r"TORCH_(FR|NCCL)_\w+|NCCL_RAS_ADDR|PYTHONFAULTHANDLER|HOME|XDG_CACHE_HOME")
_LAUNCHER = re.compile(
    r"\S+( -\w+)* (\S*/)?"
    r"(torchrun|deepspeed|accelerate|ranklane|torch\.distributed\.(run|launch)|deepspeed\.launcher\.launch)( |$)"
)
_BOOKKEEPER = re.compile(r"from multiprocessing\.resource_tracker import")
_PROCESS_GROUP_THREADS = ("pt_nccl_", "pt_gloo_", "gloo_tcp_loop")


class Numbers(NamedTuple):
    rank: int | None = None
    local_rank: int | None = None
    world_size: int | None = None


@dataclass(frozen=True)
class Worker:
    """A Python process of the job. `joined` says that it has the threads of a process group."""

    process: psutil.Process
    parent: int
    command: str
    numbers: Numbers
    joined: bool
    settings: Mapping[str, str] = field(repr=False)

    @property
    def rank(self) -> int | None:
        return self.numbers.rank

    @property
    def name(self) -> str:
        return f"process {self.process.pid}" if self.rank is None else f"rank {self.rank}"

    @property
    def is_spawned(self) -> bool:
        return "--multiprocessing-fork" in self.command

    def roll_call(self) -> str:
        known = {**self.numbers._asdict(), "pid": self.process.pid, "host": host_name()}
        return " ".join(f"{key}={value}" for key, value in known.items() if value is not None)


def find_ranks(processes: Sequence[psutil.Process]) -> list[Worker]:
    """Where the environment does not prove a rank's number, it is left unknown."""
    workers, parents = {}, {}
    for process in processes:
        with suppress(psutil.Error, OSError):
            parents[process.pid] = process.ppid()
            if worker := _inspect(process):
                workers[process.pid] = worker
    above = {pid: [workers[each] for each in _ancestors(pid, parents) if each in workers] for pid in workers}
    launchers = {pid for pid, worker in workers.items() if _LAUNCHER.match(worker.command)}
    launchers |= {elder.process.pid for pid in workers for elder in above[pid] if _launched(elder, workers[pid])}
    ranks = []
    for pid, worker in workers.items():
        alike = [elder for elder in above[pid] if elder.numbers == worker.numbers]
        is_helper = not worker.joined and any(elder.process.pid not in launchers for elder in alike)
        if pid not in launchers and not is_helper:
            ranks.append(worker)
    ranks = _without_bystanders(ranks)
    spawned = [
        each for each in ranks if each.is_spawned and any(e.numbers == each.numbers for e in above[each.process.pid])
    ]
    ranks = list(_with_proven_numbers([each for each in ranks if each not in spawned] + _numbered_by_stack(spawned)))
    return sorted(ranks, key=lambda each: (each.rank is None, each.rank, each.process.pid))


def launchers_among(processes: Sequence[psutil.Process]) -> list[psutil.Process]:
    """torchrun and its like, and a script that has called `mp.spawn`."""
    commands, parents = {}, set()
    for process in processes:
        with suppress(psutil.Error):
            commands[process] = " ".join(process.cmdline())
            parents |= (
                {process.ppid()}
                if "--multiprocessing-fork" in commands[process] and _has_process_group(process.pid)
                else set()
            )
    return [
        each
        for each, command in commands.items()
        if _LAUNCHER.match(command) or (each.pid in parents and not _has_process_group(each.pid))
    ]


def _numbered_by_stack(workers: Sequence[Worker]) -> list[Worker]:
    """What `mp.spawn` hands down is the number of the node. An index is a rank only where there is no other node."""
    found = [spawned_as(worker.process, worker.joined) for worker in workers]
    sizes = [*(each.world_size for each in found if each), *(worker.numbers.world_size for worker in workers)]
    is_alone = all(size in (None, 1, len(workers)) for size in sizes) and not any(worker.rank for worker in workers)
    numbers = (
        Numbers(
            each.index_on_node if each.rank is None and is_alone else each.rank, each.index_on_node, each.world_size
        )
        if each
        else Numbers()
        for each in found
    )
    return [replace(worker, numbers=own) for worker, own in zip(workers, numbers, strict=True)]


def _inspect(process: psutil.Process) -> Worker | None:
    command, joined = " ".join(process.cmdline()), _has_process_group(process.pid)
    if _BOOKKEEPER.search(command) or not (joined or Path(process.exe()).name.startswith("python")):
        return None
    environment = {}
    with suppress(psutil.AccessDenied):
        environment = process.environ()
    settings = {name: value for name, value in environment.items() if _SETTINGS.fullmatch(name)}
    return Worker(process, process.ppid(), command, _numbers(environment), joined, settings)


def _has_process_group(pid: int) -> bool:
    for thread in Path(f"/proc/{pid}/task").glob("*"):
        with suppress(OSError):
            if (thread / "comm").read_text(errors="replace").startswith(_PROCESS_GROUP_THREADS):
                return True
    return False


def _numbers(environment: Mapping[str, str]) -> Numbers:
    for names in _RANK_VARIABLES:
        found = Numbers(*(int(text) if (text := environment.get(name, "")).isdecimal() else None for name in names))
        if found.rank is not None:
            return found
        if found.local_rank is not None:  # Lightning's own launcher gives no global rank.
            return found._replace(rank=found.local_rank if environment.get("NODE_RANK") == "0" else None)
    return Numbers()


def _ancestors(pid: int, parents: Mapping[int, int]) -> Iterator[int]:
    while (pid := parents.get(pid, 0)) in parents:
        yield pid


def _launched(elder: Worker, worker: Worker) -> bool:
    if elder.joined:
        return False
    is_spawned = worker.parent == elder.process.pid and worker.is_spawned
    is_numbered_anew = worker.numbers not in (elder.numbers, Numbers())
    return worker.joined or is_numbered_anew or (is_spawned and elder.numbers == Numbers())


def _without_bystanders(candidates: list[Worker]) -> list[Worker]:
    """Beside ranks that have joined, one that has not must be of their kind: a late rank is, TensorBoard is not."""
    joined = [worker for worker in candidates if worker.joined]
    taken = {worker.rank for worker in joined} - {None}

    def is_late(worker: Worker) -> bool:
        kin = (each for each in joined if each.parent == worker.parent or each.command == worker.command)
        return worker.rank not in taken and any((each.rank is None) == (worker.rank is None) for each in kin)

    return [worker for worker in candidates if not joined or worker.joined or is_late(worker)]


def _with_proven_numbers(ranks: Sequence[Worker]) -> Iterator[Worker]:
    claims = Counter(worker.rank for worker in ranks)
    second = next((worker for worker in ranks if worker.numbers[:2] == (1, 1)), None)
    for worker in ranks:
        if second and second.parent == worker.process.pid:  # Lightning's rank 0 starts the others.
            yield replace(worker, numbers=Numbers(0, 0, second.numbers.world_size))
        else:
            yield worker if claims[worker.rank] == 1 else replace(worker, numbers=Numbers())
