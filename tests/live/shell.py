"""Runs the real `ranklane` command in a folder of its own, with stand-ins for the programs of a GPU node."""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from app.live.folder import host_name

ROOT = Path(__file__).parents[2]
RANKLANE = [sys.executable, "-P", str(ROOT / "app/cli/launcher.py")]
PATIENCE_SECONDS = 180
_NOT_INHERITED = ("RANKLANE_", "SLURM_", "TORCH_", "NCCL_", "PYTHON", "RANK", "LOCAL_RANK", "WORLD_SIZE")


def wait_for(condition, seconds=PATIENCE_SECONDS):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


class Shell:
    def __init__(self, home):
        self.home = home
        self.out = home / "out"
        self.node = self.out / host_name()
        self._programs = home / "bin"
        self._programs.mkdir()
        self._started = []
        self._strays = []
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        self.environment |= {"PATH": f"{self._programs}:/usr/bin:/bin", "PYTHONPATH": str(ROOT), "HOME": str(home)}
        self.environment.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))  # For the compiled patterns.
        # No test may reach this machine's own kernel log, GPUs or scheduler.
        self.fake("dmesg", "echo not here >&2; exit 1")
        self.fake("nvidia-smi", "echo not here >&2; exit 1")
        self.fake("scontrol", "echo PID JOBID STEPID LOCALID GLOBALID")

    def fake(self, name, script):
        (self._programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (self._programs / name).chmod(0o755)

    def start(self, *command, env=None, **options):
        piped = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = psutil.Popen(
            list(map(str, command)),
            cwd=self.home,
            env=self.environment | (env or {}),
            start_new_session=True,
            **piped | options,
        )
        self._started.append(process)
        return process

    def finish(self, process):
        stdout, stderr = process.communicate(timeout=PATIENCE_SECONDS)
        stderr = (stderr or b"").decode()
        if not (self._programs / "py-spy").exists():  # Whether the real one is allowed is up to the machine.
            stderr = re.sub(r"ranklane: py-spy may not .*\n", "", stderr)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def ranklane(self, *arguments, **options):
        return self.finish(self.start(*RANKLANE, *arguments, **options))

    def start_run(self, command, flags="", **options):
        """A command given as text is a shell script."""
        command = ["sh", "-c", command] if isinstance(command, str) else command
        return self.start(*RANKLANE, "run", "--out", self.out, *flags.split(), "--", *command, **options)

    def run(self, command, flags="", **options):
        return self.finish(self.start_run(command, flags, **options))

    def adopt(self, pid):
        """Has a process that left its parent's tree ended with the test."""
        self._strays.append(psutil.Process(pid))

    def copied_lines(self, node=None):
        lines = ((node or self.node) / "console.log").read_text(errors="replace").splitlines()
        return [line.partition(" ")[2] for line in lines]

    def close(self):
        for process in [*self._started, *self._strays]:
            family = []
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        for process in self._started:
            with process:
                pass
