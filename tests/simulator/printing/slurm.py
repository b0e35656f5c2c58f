"""srun, slurmstepd and sacct."""

from datetime import timedelta
from itertools import groupby

OUTCOMES = {-6: "Aborted (core dumped)", -7: "Bus error (core dumped)", -9: "Killed", -11: "Segmentation fault (core dumped)", -15: "Terminated"}  # fmt: skip
STATES = {"": "CANCELLED by 1000", " DUE TO TIME LIMIT": "TIMEOUT", " DUE TO PREEMPTION": "PREEMPTED"}


def tasks_ended(run, time, host, tasks, code):
    runs = [[task for _, task in same] for _, same in groupby(enumerate(sorted(tasks)), lambda pair: pair[1] - pair[0])]
    ranges = ",".join(f"{each[0]}-{each[-1]}" if len(each) > 1 else str(each[0]) for each in runs)
    outcome = OUTCOMES.get(code, f"Exited with exit code {code}")
    run.announce(None, time, f"srun: error: {host.name}: task{'s' * (len(tasks) > 1)} {ranges}: {outcome}")


def cancelled(run, time, what, reason="", after_a_failure=False):
    first = run.job.hosts[0]
    when = f"{run.job.clock(first, time):%Y-%m-%dT%H:%M:%S}"
    prefix = "slurmstepd:"
    if run.job.slurm >= (25, 5):
        prefix, reason = (
            f"[{when}.332]",
            reason or (" DUE TO TASK FAILURE" if after_a_failure else " DUE to SIGNAL Terminated"),
        )
    run.announce(None, time, f"{prefix} error: *** {what} ON {first.name} CANCELLED AT {when}{reason} ***")


def stop_job(run):
    run.announce(None, run.stop.time, "srun: Job step aborted: Waiting up to 32 seconds for job step to finish.")
    for what in (f"STEP {run.job.id}.0", f"JOB {run.job.id}"):
        cancelled(run, run.stop.time, what, run.stop.reason)


def add_sacct(run, time, state, exit_code="0:0"):
    job = run.job
    elapsed, nodes = f"{timedelta(seconds=int(time))}".zfill(8), ",".join(host.name for host in job.hosts)
    rows = [
        ("JobID", "JobName", "State", "ExitCode", "Elapsed", "NodeList"),
        (str(job.id), "train", state, exit_code, elapsed, nodes),
        (f"{job.id}.0", "python", state if state == "OUT_OF_MEMORY" else "CANCELLED", exit_code, elapsed, nodes),
    ]
    if run.rng.random() < 0.5:
        lines = ["|".join(row) for row in rows]
    else:
        widths = [max(10, *map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        lines = [" ".join(map(str.rjust, row, widths)) + " " for row in rows]
    run.files["sacct.txt"] = "\n".join([*lines, ""]).encode()
