"""`ranklane collect`: a look at a job that someone else started."""

import re
from collections.abc import Iterator, Sequence

import psutil

from app.live.evidence import look_twice
from app.live.evidence.motion import Motion
from app.live.folder import ROLL_CALL, NodeFolder
from app.live.log_files import copy_logs, logs_of
from app.live.messages import PREFIX, say
from app.live.ranks import Worker
from app.wording import counted, listed
from parsers.frames import keeping_others_waiting

_LOOKING_SECONDS = 4


def collect(job: Sequence[psutil.Process], ranks: Sequence[Worker], folder: NodeFolder) -> None:
    """Raises `OSError` only if the folder cannot be used."""
    folder.create()
    with folder.lock() as free:  # Otherwise `ranklane run` is at work here, and the files are this job's.
        if free and not _describes_running_ranks(folder):
            folder.set_aside(folder.evidence())
    earlier = [line for line in _roll_call(folder) if " is moving" not in line]
    motion, gaps = look_twice(ranks, folder.path, _LOOKING_SECONDS)
    notes = [rank.roll_call() for rank in ranks if rank.rank is not None]
    notes += _shares_of_waiting(ranks, motion) if motion.advancing else []
    if notes:
        (folder.path / ROLL_CALL).write_text("".join(dict.fromkeys(earlier + [f"{PREFIX}{note}\n" for note in notes])))
    if free:
        copy_logs(logs_of(job), folder)
    if motion.advancing:
        folder.set_aside(folder.snapshot())  # One moment of a moving job looks like a hang.
        slow = keeping_others_waiting(
            {rank.name: sum(waits) / len(waits) for rank in ranks if (waits := motion.waits_of(rank))}
        )
        say(
            "the job is moving"
            + (f", and {listed(slow)} {'is' if len(slow) == 1 else 'are'} slow" if slow else f": {motion.advancing}")
        )
    for gap in [] if motion.advancing else gaps:
        say(gap)
    say(f"found {counted(len(ranks), 'rank')}; {folder.path} holds {counted(len(folder.evidence()), 'file')}")
    say(f"when every node has collected, run: ranklane analyze {folder.root}")


def _shares_of_waiting(ranks: Sequence[Worker], motion: Motion) -> Iterator[str]:
    yield "the job is moving"
    for rank in ranks:
        if rank.rank is not None and (waits := motion.waits_of(rank)):
            share = f"{sum(waits)} of {len(waits)} looks"
            yield f"{rank.name} is moving, and waited in {share}; mostly in {motion.usual_place(rank)}"


def _roll_call(folder: NodeFolder) -> list[str]:
    file = folder.path / ROLL_CALL
    return file.read_text(errors="replace").splitlines(keepends=True) if file.is_file() else []


def _describes_running_ranks(folder: NodeFolder) -> bool:
    """True when the folder was filled from this job, perhaps through another of its launchers on this node."""
    return any(psutil.pid_exists(int(pid)) for pid in re.findall(r" pid=(\d{1,9}) ", "".join(_roll_call(folder))))
