"""`ranklane run`: stands between a job and whoever started it, unseen until the job fails or stalls.

The main thread does only what the job depends on: it passes on signals and the exit status. Whatever touches the
shared folder runs in other threads, which may fail or hang without harm to the job.
"""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

from app.live import programs
from app.live.folder import NodeFolder, host_name
from app.live.messages import reason, say
from app.live.wrapper.environment import recorder_pipes, with_evidence
from app.live.wrapper.job import Job, hold_standard_streams
from app.live.wrapper.pulse import Pulse
from app.live.wrapper.relay import Relay
from app.live.wrapper.reporting import DIAGNOSIS_SECONDS
from app.live.wrapper.signals import Signals
from app.live.wrapper.transcript import Transcript
from app.live.wrapper.watch import STALLED, Policy, Watch

_DISK_SECONDS = 5


def run(command: Sequence[str], root: Path, policy: Policy) -> int:
    """Returns the job's exit code, or minus the signal that ended it."""
    hold_standard_streams()
    signals = Signals()
    with ExitStack() as stack:
        stack.callback(programs.end_all)
        folder = _open_folder(root, stack)
        transcript = Transcript(folder)
        relay = Relay(transcript, Pulse(policy.progress))
        pipe_stem = stack.enter_context(recorder_pipes())
        environment = with_evidence(os.environ, folder.path if folder else None, pipe_stem)
        try:
            job = Job(command, environment, relay)
        except OSError as error:
            say(f"cannot run {command[0]}: {reason(error)}")
            return 127 if isinstance(error, FileNotFoundError) else 126
        watch = folder and Watch(job, relay, transcript, folder, policy)
        status = signals.forward_until_exit(job, relay.resize)
        if signals.wait_for(_in_background(relay.finish)) and watch:
            watch.job_ended(status)
            if status or watch.is_ending_job or watch.has_a_link:
                signals.wait_for(watch.thread, DIAGNOSIS_SECONDS)
            signals.wait_for(_in_background(watch.close), _DISK_SECONDS)
        return STALLED if watch and watch.is_ending_job else status


def _in_background(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def _open_folder(root: Path, stack: ExitStack) -> NodeFolder | None:
    outcome: list[NodeFolder | str] = []

    def attempt() -> None:
        try:
            outcome.append(_claim(Path(os.path.realpath(root)), stack))
        except OSError as error:
            outcome.append(reason(error))

    _in_background(attempt).join(_DISK_SECONDS)
    result = outcome[0] if outcome else "it does not answer"
    if isinstance(result, NodeFolder):
        return result
    with suppress(OSError):
        spare = NodeFolder.temporary()
        say(f"cannot use {root}: {result}; using {spare.root}")
        return spare
    say(f"cannot use {root}: {result}; the job runs unwatched")
    return None


def _claim(root: Path, stack: ExitStack) -> NodeFolder:
    """A second wrapper on one host gets the folder `host+2`."""
    folder, numbers = NodeFolder(root, host_name()), count(2)
    folder.create()
    while not stack.enter_context(folder.lock()):
        folder = NodeFolder(root, f"{host_name()}+{next(numbers)}")
        folder.create()
    folder.set_aside(folder.evidence())
    return folder
