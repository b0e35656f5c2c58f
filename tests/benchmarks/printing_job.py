"""A fixed amount of work, and a flushed line after each 20 microseconds' worth, as `logging` writes them."""

import os
import sys
import time
from pathlib import Path


def work(rounds, lines, file):
    for step in range(lines):
        loss = sum(range(rounds)) / (step + 1)
        file.write(f"2026-03-14 09:00:00,000 INFO step {step} loss {loss:.4f} lr 3.0e-04\n")
        file.flush()


def seconds_a_line(rounds):
    with Path(os.devnull).open("w") as file:
        started = time.perf_counter()
        work(rounds, 10_000, file)
    return (time.perf_counter() - started) / 10_000


if sys.argv[1] == "calibrate":
    least, most = (min(seconds_a_line(rounds) for _ in range(3)) for rounds in (0, 2000))
    print(max(round(2000 * (20e-6 - least) / (most - least)), 0))
else:
    work(int(sys.argv[1]), int(sys.argv[2]), sys.stdout)
