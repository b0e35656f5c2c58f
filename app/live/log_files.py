"""The files that a job's processes have open for writing: its logs, and whatever it is saving."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from app.live.folder import LOGS, NodeFolder

_NAMED_A_LOG = re.compile(r"(?i)\.(?:log|out|err)(?:\.\w{1,8})?$|log[^/]*\.(?:txt|jsonl?)$|/std(?:out|err)[^/]*$")
# Trackers write about themselves all through a hang.
_A_TRACKERS = re.compile(r"/wandb/|tfevents|/mlruns/|/\.neptune/|/\.aim/")
_MOST_LOGS = 256
_MOST_COPIED_BYTES = 256 * 1024**2
_FOLDERS_KEPT = 3  # torchrun's `run/attempt_0/3/stderr.log` says whose it is.


def written_files(processes: Iterable[psutil.Process]) -> Iterator[tuple[Path, bool]]:
    """Each with whether it is a log."""
    for process in processes:
        with suppress(psutil.Error, OSError):
            for file in process.open_files():
                if (
                    file.mode != "r"
                    and not _A_TRACKERS.search(file.path)
                    and not file.path.startswith(("/dev/", "/proc/", "/sys/"))
                ):
                    yield Path(file.path), file.fd in (1, 2) or bool(_NAMED_A_LOG.search(file.path))


def logs_of(processes: Iterable[psutil.Process]) -> list[Path]:
    """But for the file that our own output goes to, which a shell may have left open in the job."""
    ours = {os.path.realpath(f"/proc/self/fd/{stream}") for stream in (1, 2)}
    logs = (path for path, is_a_log in written_files(processes) if is_a_log and str(path) not in ours)
    return list(dict.fromkeys(logs))[:_MOST_LOGS]


def copy_logs(logs: Iterable[Path], folder: NodeFolder) -> None:
    """Of a very long one, its end."""
    taken: set[Path] = set()
    for log in logs:
        copy = folder.path.joinpath(LOGS, *log.parts[1:][-_FOLDERS_KEPT - 1 :])
        copy = folder.path.joinpath(LOGS, *log.parts[1:]) if copy in taken else copy
        taken.add(copy)
        with suppress(OSError), log.open("rb") as source:
            if size := source.seek(0, os.SEEK_END):
                source.seek(max(size - _MOST_COPIED_BYTES, 0))
                copy.parent.mkdir(parents=True, exist_ok=True)
                with copy.open("wb") as target:
                    shutil.copyfileobj(source, target)
