"""Has the analysis look at a sample of the output now and then, in a process of its own that nothing waits for."""

import json
import subprocess
import time
from contextlib import suppress

from app.live import programs
from app.live.wrapper.pulse import Pulse


def keep_learning(pulse: Pulse, stall_after: float) -> None:
    """A steady job is looked at once. A job of shell commands that print the same again and again, too."""
    while not pulse.progress:
        time.sleep(min(stall_after / 10, 5))
        if pulse.has_more_to_learn(stall_after / 3):
            _learn(pulse)


def _learn(pulse: Pulse) -> None:
    sampled_at, sample, roles = time.monotonic(), pulse.sample(), []
    with suppress(OSError, ValueError):
        program = programs.start_module("app.live.roles", stderr=subprocess.DEVNULL)
        roles = json.loads(program.communicate(sample)[0])
    lines = [line.partition(b" ")[2] for line in sample.split(b"\n")]
    pulse.learn(((lines[number - 1], role) for number, role in roles), sampled_at)
