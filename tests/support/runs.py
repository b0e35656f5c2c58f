"""One simulated training job on different days, with whatever a test changes in it."""

import random

from tests.support.jobs import OOM, lines, traceback

HARMLESS = "/venv/torch/utils/checkpoint.py:91: UserWarning: None of the inputs have requires_grad=True."


def nightly(day, *, fails=False, hosts=("gpu-1", "gpu-2"), nccl="2.21.5", network="IB", pace=2, says=(), **settings):
    """Its times, pids, losses, job id and folder differ with the day, as they do between any two runs."""
    chance, date = random.Random(day), f"2026-03-{day:02}"
    job, pid = chance.randrange(10**5, 10**6), chance.randrange(1000, 9000)
    settings = {"lr": 0.0003, "batch_size": 32, "output_dir": f"'/runs/{date}_08-00-{day:02}/job_{job}'"} | settings
    size, log = 2 * len(hosts), []
    for rank in range(size):
        host = hosts[rank // 2]
        said = [f"NCCL version {nccl}+cuda12.4", f"Using network {network}"]
        log += [f"{host}:{pid + rank}:{pid + rank} [{rank % 2}] NCCL INFO {text}" for text in said]
        log.append(f"[rank{rank}]: {date} 08:00:00,000 INFO host={host} pid={pid + rank} rank={rank} world_size={size}")
    arguments = ", ".join(f"{name}={value}" for name, value in settings.items())
    start = [
        f"Namespace({arguments})",
        f"SLURM job id {job}",
        f"Loaded the data in {chance.uniform(5, 50):.1f} s",
        *says,
    ]
    log += [f"[rank0]: {date} 08:00:01,000 INFO {text}" for text in start] + [f"[rank0]: {HARMLESS}"]
    for step in range(1, 21 if fails else 31):
        minutes, seconds = divmod(10 + step * pace, 60)
        log.append(f"[rank0]: {date} 08:{minutes:02}:{seconds:02},000 INFO step {step} loss {chance.uniform(2, 3):.4f}")
    ending = traceback(OOM, size - 1) if fails else [f"[rank0]: {date} 08:09:00,000 INFO Training complete"]
    return lines(log, ending).encode()
