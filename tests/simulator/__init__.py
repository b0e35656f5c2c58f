"""Seeded, simulated NCCL jobs, each with the diagnosis that its logs support.

A seed picks a fault (`faults/`) and a job (`job.py`). The fault scripts what every rank would print and when it would
exit (`run.py`, `printing/`). The launcher then kills whom it would kill (`launchers.py`), which cuts their scripts
short, and only then does the fault say what is left to be concluded. `layouts.py` turns the lines into files.

Nothing here imports the product: the simulator is a second opinion on it.
"""

from random import Random

from tests.simulator.case import Case
from tests.simulator.faults import FAULTS
from tests.simulator.job import random_job
from tests.simulator.layouts import lay_out
from tests.simulator.run import Run


def simulate(seed, fault=None, twist=None, **fixed):
    """`fault` names one of FAULTS, `twist` is one of TWISTS, and `fixed` pins any choice of `random_job`."""
    rng = Random(seed)
    drawn = rng.choices(list(FAULTS), [each.weight for each in FAULTS.values()])[0]
    chosen = FAULTS[fault or drawn]
    run = Run(random_job(rng, chosen.choices | {name: [value] for name, value in fixed.items()}), rng)
    expectation = chosen.play(run)
    logs = twist(run, Random(seed)) if twist else lay_out(run)
    return Case(f"{chosen.name}-{seed}", logs | run.files, expectation, run.job.describe())
