"""Asks a rank for its Flight Recorder dump, and fetches it from wherever the rank writes it."""

import os
import shutil
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from app.live.folder import RECORDER_PREFIX
from app.live.programs import Unavailable
from app.live.ranks import Worker

PIPE_VARIABLE = "TORCH_NCCL_DEBUG_INFO_PIPE_FILE"
PREFIX_VARIABLES = ("TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE")
_PATIENCE_SECONDS = 20
_SETTLING_SECONDS = 0.5
_COUNTERS = ("record_id", "seq_id", "collective_seq_id", "p2p_seq_id")


def save_dump(rank: Worker, folder: Path) -> None:
    """A dump that the rank wrote earlier, on a timeout, will do where it cannot be asked for a new one."""
    try:
        _ask_for_dump(rank)
    except Unavailable:
        if not _latest_dump(rank):
            raise
    copy_dump(rank, folder)


def copy_dump(rank: Worker, folder: Path) -> None:
    if source := _latest_dump(rank):
        with suppress(shutil.SameFileError):
            shutil.copyfile(source, folder / f"{RECORDER_PREFIX}{rank.rank}")


def recorder_counters(ranks: Sequence[Worker], folder: Path) -> dict[int, object]:
    """What in each rank's saved dump moves with every collective."""
    dumps = {
        rank.rank: file
        for rank in ranks
        if rank.rank is not None and (file := folder / f"{RECORDER_PREFIX}{rank.rank}").is_file()
    }
    if not dumps:
        return {}
    from parsers.sources.loader import DumpLoader  # Slow to import, and most jobs never need it.
    from parsers.sources.plain_data import Unusable

    counters: dict[int, object] = {}
    with closing(DumpLoader()) as loader:
        for rank, file in dumps.items():
            with suppress(OSError, Unusable, LookupError, TypeError, AttributeError):
                dump = loader.load(file.read_bytes())
                last = [{name: entry.get(name) for name in _COUNTERS} for entry in dump["entries"][-1:]]
                counters[rank] = last, dump.get("pg_status")
    return counters


def _ask_for_dump(rank: Worker) -> None:
    if rank.rank is None:
        raise Unavailable("dumps are named by global rank, and that is unknown")
    if not (stem := rank.settings.get(PIPE_VARIABLE)):
        raise Unavailable(f"only an NCCL job that was started with {PIPE_VARIABLE} can be asked")
    before = previous = _version(rank)
    _knock(_as_seen_by(rank, f"{stem}{rank.rank}.pipe"))
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        time.sleep(_SETTLING_SECONDS)
        current = _version(rank)
        if current != before and current == previous:
            return
        previous = current
    raise Unavailable(f"none was written within {_PATIENCE_SECONDS} s")


def _knock(pipe: Path) -> None:
    if not pipe.is_fifo():
        raise Unavailable("there is no pipe to ask through (only NCCL groups open one)")
    try:
        descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        raise Unavailable(f"its pipe cannot be opened: {error.strerror}") from error
    try:
        os.write(descriptor, b"1\n")
    finally:
        os.close(descriptor)


def _version(rank: Worker) -> tuple[int, int] | None:
    dump = _latest_dump(rank)
    return (dump.stat().st_mtime_ns, dump.stat().st_size) if dump else None


def _latest_dump(rank: Worker) -> Path | None:
    """A file older than the process is an earlier job's."""
    written = {}
    for prefix in _prefixes(rank):
        with suppress(OSError):
            file = _as_seen_by(rank, f"{prefix}{rank.rank}")
            if file.is_file() and (status := file.stat()).st_size and status.st_mtime >= rank.process.create_time():
                written[file] = status.st_mtime
    return max(written, key=written.__getitem__, default=None)


def _prefixes(rank: Worker) -> list[str]:
    if chosen := [prefix for name in PREFIX_VARIABLES if (prefix := rank.settings.get(name))]:
        return chosen
    # The default has moved twice between PyTorch 2.2 and 2.11.
    caches = filter(None, [rank.settings.get("XDG_CACHE_HOME"), f"{rank.settings.get('HOME', '')}/.cache"])
    names = ("comm_lib_trace_rank_", "nccl_trace_rank_")
    return [*(f"{cache}/torch/{name}" for cache in caches for name in names), "/tmp/nccl_trace_rank_"]


def _as_seen_by(rank: Worker, path: str) -> Path:
    """The rank may have another working directory, or a container's file system."""
    view = Path(f"/proc/{rank.process.pid}", "root" if path.startswith("/") else "cwd")
    return view / path.lstrip("/") if os.access(view, os.X_OK) else Path(path)
