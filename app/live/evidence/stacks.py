"""A rank's Python stacks, in a file."""

import re
from contextlib import suppress
from pathlib import Path

import psutil

from app.live.programs import Unavailable
from app.live.ranks import Worker
from app.live.spy import dump

_AWAITS_A_BATCH = re.compile(rb"\(.*torch/utils/data/dataloader\.py:\d+\)")
_MOST_LOADER_WORKERS = 32


def stack_file(rank: Worker, folder: Path) -> Path:
    return folder / (f"stack.pid{rank.process.pid}.txt" if rank.rank is None else f"stack.rank{rank.rank}.txt")


def save_stack(rank: Worker, folder: Path) -> None:
    """Every thread's; and if it waits for a batch, its loader workers', since only they show why."""
    stack = dump(rank.process.pid)
    with suppress(psutil.Error):
        for child in (
            rank.process.children(recursive=True)[:_MOST_LOADER_WORKERS] if _AWAITS_A_BATCH.search(stack) else ()
        ):
            with suppress(Unavailable):
                stack += b"\n" + theirs if b"_worker_loop" in (theirs := dump(child.pid)) else b""
    stack_file(rank, folder).write_bytes(stack)
