"""Turns on the evidence that costs a job next to nothing, where the user has not decided otherwise."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from app.live.evidence.recorder import PIPE_VARIABLE, PREFIX_VARIABLES
from app.live.folder import RECORDER_PREFIX

# PyTorch aborts if it cannot make its pipe. So pipes do not go on the shared file system, which may have none,
# nor in a folder of ours, which a launcher that reaches other nodes would not find there.
_PIPE_FOLDER = Path("/tmp")
_BUFFER_VARIABLES = ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE")


def with_evidence(environment: Mapping[str, str], folder: Path | None, pipe_stem: Path | None) -> dict[str, str]:
    """Names in one row are a setting's new and old spelling: setting either would override the user's other."""
    buffer = next((environment[name] for name in _BUFFER_VARIABLES if name in environment), "2000")
    defaults: dict[tuple[str, ...], object] = {
        ("PYTHONUNBUFFERED",): 1,
        ("PYTHONFAULTHANDLER",): 1,
        # Each by itself: PyTorch makes the dump's pipe only if the old name is set.
        **{(name,): buffer for name in _BUFFER_VARIABLES},
        ("TORCH_NCCL_DUMP_ON_TIMEOUT",): 1,
        PREFIX_VARIABLES: folder and folder / RECORDER_PREFIX,
        (PIPE_VARIABLE,): pipe_stem,
    }
    unset = {names: value for names, value in defaults.items() if value and environment.keys().isdisjoint(names)}
    return {**environment, **{name: str(value) for names, value in unset.items() for name in names}}


@contextmanager
def recorder_pipes() -> Iterator[Path | None]:
    """Yields how the names of the ranks' pipes begin, if pipes can be made, and removes them afterwards."""
    stem = _PIPE_FOLDER / f"ranklane-{secrets.token_hex(8)}-"
    try:
        yield stem if _can_make_pipe(stem) else None
    finally:
        with suppress(OSError):
            for pipe in _PIPE_FOLDER.glob(f"{stem.name}*.pipe"):
                pipe.unlink()


def _can_make_pipe(path: Path) -> bool:
    with suppress(OSError):
        os.mkfifo(path, 0o600)
        path.unlink()
        return True
    return False
