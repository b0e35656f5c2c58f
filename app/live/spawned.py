"""The numbers of ranks that `mp.spawn` started. They are in no environment, only on each one's stack."""

from contextlib import suppress
from typing import NamedTuple

import psutil

from app.live.programs import Unavailable
from app.live.spy import Call, Denied, threads_of


class Spawned(NamedTuple):
    index_on_node: int
    rank: int | None  # Where the script keeps a global rank apart from the index.
    world_size: int | None


_known: dict[psutil.Process, Spawned | None] = {}


def spawned_as(process: psutil.Process, has_joined: bool) -> Spawned | None:
    """Until it has joined a group, it may not have worked its rank out."""
    if process in _known:
        return _known[process]
    with suppress(Unavailable, ValueError, LookupError):
        try:
            found = _from_stack(threads_of(process.pid)[0][::-1])
        except Denied:
            found, has_joined = None, True
        if has_joined:
            _known[process] = found
        return found
    return None


def _from_stack(calls: list[Call]) -> Spawned | None:
    """Outermost first."""
    wrap = next(
        (
            at
            for at, call in enumerate(calls)
            if call.function == "_wrap" and call.file.endswith("multiprocessing/spawn.py")
        ),
        None,
    )
    if wrap is None or (index := dict(calls[wrap].integers).get("i")) is None:
        return None
    own = dict(calls[wrap + 1].integers) if calls[wrap + 1 :] else {}
    is_apart = own.get("rank") != index or any(name in own for name in ("local_rank", "gpu", "gpu_id"))
    return Spawned(index, own.get("global_rank", own.get("rank") if is_apart else None), own.get("world_size"))
