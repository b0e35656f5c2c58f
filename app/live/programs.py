"""Runs ranklane's own child processes, and keeps them apart from the job's."""

import os
import shutil
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Sequence
from typing import Any

from app.live.messages import reason
from app.wording import shortened

_started: dict[int, subprocess.Popen[bytes]] = {}
_starting = threading.Lock()


class Unavailable(Exception):
    """Why a piece of evidence cannot be had."""


def find(name: str) -> str | None:
    """Looks in ranklane's own environment too, because pipx and uv put only `ranklane` on the PATH."""
    return shutil.which(name) or shutil.which(name, path=sysconfig.get_path("scripts"))


def start(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    with _starting:
        for pid in [pid for pid, program in _started.items() if program.returncode is not None]:
            del _started[pid]
        program = subprocess.Popen(command, **{"stdin": subprocess.DEVNULL, **options})
        _started[program.pid] = program
    return program


def start_module(name: str, **options: Any) -> subprocess.Popen[bytes]:
    """One of our own, in a process of its own, so that neither its memory nor its death is the wrapper's."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    return start(
        [sys.executable, "-P", "-m", name], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, **options
    )


def own(pid: int) -> subprocess.Popen[bytes] | None:
    with _starting:
        program = _started.get(pid)
    return program if program and program.returncode is None else None


def end_all() -> None:
    with _starting:
        for program in _started.values():
            program.kill()


def output_of(name: str, *arguments: str, seconds: float = 20) -> bytes:
    """What the program prints. Raises `Unavailable` if it is missing, fails or takes too long."""
    if not (path := find(name)):
        raise Unavailable(f"{name} is not installed")
    try:
        quiet = {**os.environ, "RUST_BACKTRACE": "0"}
        program = start([path, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=quiet)
        output, errors = program.communicate(timeout=seconds)
    except OSError as error:
        raise Unavailable(f"{name} did not start: {reason(error)}") from error
    except subprocess.TimeoutExpired as error:
        program.kill()  # Without waiting: what hangs the job may hold this program too.
        raise Unavailable(f"{name} gave no answer in {seconds:g} s") from error
    if program.returncode:
        complaint = shortened((errors or output).decode(errors="replace"), 160)
        raise Unavailable(f"{name} failed: {complaint or f'exit code {program.returncode}'}")
    return output
