"""Takes a snapshot of a running job, and leaves the job as it was."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from app.live.evidence.gpus import save_gpu_load
from app.live.evidence.kernel import save_kernel_log
from app.live.evidence.motion import Motion, watch_motion
from app.live.evidence.ras import ras_counts, save_ras_report
from app.live.evidence.recorder import copy_dump, recorder_counters, save_dump
from app.live.evidence.stacks import save_stack
from app.live.messages import reason
from app.live.programs import Unavailable
from app.live.ranks import Worker
from app.wording import listed, name_ranks

_Task = Callable[[Path], None]


def look_twice(
    ranks: Sequence[Worker], folder: Path, seconds: float, is_over: Callable[[], bool] = bool
) -> tuple[Motion, list[str]]:
    """Leaves a snapshot, and says what has moved, and what could not be collected and why."""
    per_rank = {"stack": save_stack, "Flight Recorder dump": save_dump}
    gaps = [] if ranks else ["no stacks or Flight Recorder dumps: the job has no Python rank on this node"]
    gaps += _run(ranks, per_rank, _of_the_node(ranks), folder)
    counters, counts = recorder_counters(ranks, folder), ras_counts(1, folder)
    motion = watch_motion(ranks, seconds, is_over)
    again = {"RAS report": partial(save_ras_report, 2, ranks)} if counts is not None else {}
    _run([rank for rank in ranks if rank.rank in counters], {"Flight Recorder dump": save_dump}, again, folder)
    if any(counters.get(rank, later) != later for rank, later in recorder_counters(ranks, folder).items()):
        motion.advancing = "the Flight Recorder's counters have moved"
    elif ras_counts(2, folder) not in (counts, None):
        motion.advancing = "NCCL's counts of collectives have moved"
    return motion, gaps


def take_stacks(ranks: Sequence[Worker], folder: Path) -> None:
    """At a timeout these come first, and alone."""
    _run(ranks, {"stack": save_stack}, {}, folder)


def take_the_rest(ranks: Sequence[Worker], folder: Path) -> None:
    """The watchdog writes the dumps itself then."""
    _run(ranks, {}, _of_the_node(ranks), folder)


def _of_the_node(ranks: Sequence[Worker]) -> dict[str, _Task]:
    return {
        "RAS report": partial(save_ras_report, 1, ranks),
        "load of the GPUs": partial(save_gpu_load, ranks),
        "kernel log": save_kernel_log,
    }


def take_remains(ranks: Sequence[Worker], folder: Path) -> None:
    """What a job that has died may have left. Mostly there is nothing, which is not worth a word."""
    _run(ranks, {"Flight Recorder dump": copy_dump}, {"kernel log": save_kernel_log}, folder)


def _run(
    ranks: Sequence[Worker],
    per_rank: Mapping[str, Callable[[Worker, Path], None]],
    per_node: Mapping[str, _Task],
    folder: Path,
) -> list[str]:
    tasks: list[tuple[str, Worker | None, _Task]] = [
        (what, rank, partial(task, rank)) for what, task in per_rank.items() for rank in ranks
    ]
    tasks += [(what, None, task) for what, task in per_node.items()]
    with ThreadPoolExecutor(32) as pool:
        failures = list(pool.map(lambda task: _why_not(task[2], folder), tasks))
    gaps: dict[tuple[str, str], list[Worker]] = defaultdict(list)
    for (what, rank, _), why in zip(tasks, failures, strict=True):
        if why:
            gaps[what, why] += [rank] if rank else []
    return [f"no {what}{_of(whom)}: {why}" for (what, why), whom in gaps.items()]


def _why_not(task: _Task, folder: Path) -> str | None:
    try:
        task(folder)
    except (Unavailable, OSError) as error:
        return reason(error)
    return None


def _of(ranks: Sequence[Worker]) -> str:
    numbers = [each.rank for each in ranks if each.rank is not None]
    if len(numbers) < len(ranks):
        return f" of {listed([each.name for each in ranks])}"
    return f" of {name_ranks(numbers)}" if ranks else ""
