"""The folder that a job's nodes share: one subfolder of evidence per node, and `.ranklane` for all else."""

import fcntl
import os
import re
import socket
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

CONSOLE = "console.log"
ROLL_CALL = "ranks.log"
LOGS = "logs"  # Copies of the files that the job logs to.
RECORDER_PREFIX = "recorder_rank_"
_PRIVATE = 0o700
_SNAPSHOT = re.compile(rf"stack\.(rank|pid)\d+\.txt|{RECORDER_PREFIX}\d+|ncclras-\d+\.txt|dmesg\.txt|gpus\.txt")


def host_name() -> str:
    return re.sub(r"[^\w.-]", "_", socket.gethostname()).lstrip(".") or "localhost"


def default_root(slurm_job: str | None) -> Path:
    """The tasks of a Slurm or MPI job agree on a name. Any other job gets a new one, so that two jobs never mix."""
    mpi_job = re.sub(r"[^\w-]", "_", os.environ.get("PMIX_NAMESPACE", ""))
    new = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    return Path("ranklane-logs", slurm_job or (f"mpi-{mpi_job}" if mpi_job else new))


@dataclass(frozen=True)
class NodeFolder:
    root: Path
    name: str

    @classmethod
    def temporary(cls) -> "NodeFolder":
        folder = cls(Path(tempfile.mkdtemp(prefix="ranklane-")), host_name())
        folder.create()
        return folder

    @property
    def path(self) -> Path:
        return self.root / self.name

    @property
    def state(self) -> Path:
        return self.root / ".ranklane"

    def create(self) -> None:
        """Nothing in it is masked. A root that was there already is the user's own, and keeps its mode."""
        with suppress(FileExistsError):
            self.root.mkdir(_PRIVATE, parents=True)
        for folder in (self.path, self.state):
            folder.mkdir(_PRIVATE, exist_ok=True)
            with suppress(OSError):  # Some mounted stores have no modes.
                folder.chmod(_PRIVATE)

    @contextmanager
    def lock(self) -> Iterator[bool]:
        """Yields whether the folder was free. The lock goes with the process, however that ends."""
        with (self.state / f"{self.name}.lock").open("a") as file:
            free = True
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:  # Some cluster file systems have no locks at all.
                free = not isinstance(error, BlockingIOError)
            yield free

    def snapshot(self) -> list[Path]:
        """The files that show one moment of the job."""
        return sorted(file for file in self.path.glob("*") if _SNAPSHOT.fullmatch(file.name) and file.is_file())

    def evidence(self) -> list[Path]:
        logs = [self.path / CONSOLE, self.path / ROLL_CALL, *sorted((self.path / LOGS).rglob("*"))]
        return [file for file in logs if file.is_file()] + self.snapshot()

    def set_aside(self, files: Iterable[Path]) -> None:
        """Keeps files that would mislead a diagnosis, where it does not look."""
        if not (files := list(files)):
            return
        earlier = self.state / "earlier"
        earlier.mkdir(exist_ok=True)
        shelf = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=earlier), self.name)
        shelf.mkdir()
        for file in files:
            place = shelf / (file.relative_to(self.path) if file.is_relative_to(self.path) else file.name)
            place.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                file.rename(place)
