"""`ranklane collect`."""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from app.cli.errors import fail


def collect(
    pid: Annotated[
        int | None, typer.Option(metavar="LAUNCHER", min=1, max=2**22, help="The pid of torchrun or another launcher.")
    ] = None,
    slurm_job: Annotated[str | None, typer.Option(metavar="ID", help="A Slurm job that runs on this node.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A folder that the job's nodes may share. Default: one in ./ranklane-logs."),
    ] = None,
) -> None:
    """Collect stacks and dumps from this node's part of a job that is hanging now, and leave it running."""
    if sys.platform != "linux":
        fail("collect needs Linux")
    if (pid is None) == (slurm_job is None):
        fail("name the job with either --pid or --slurm-job")
    if slurm_job is not None and not re.fullmatch(r"[0-9]+([_+][0-9]+)?", slurm_job):
        fail(f"--slurm-job takes a job id, such as 48213, not {slurm_job!r}")
    from app.live import processes
    from app.live.collect import collect as collect_from
    from app.live.folder import NodeFolder, default_root, host_name
    from app.live.messages import reason
    from app.live.programs import Unavailable
    from app.live.ranks import find_ranks

    try:
        job = processes.tree(pid) if pid else processes.of_slurm_job(str(slurm_job))
    except Unavailable as error:
        advice = "run this on the job's nodes, under `srun --overlap`, or name its launcher with --pid"
        fail(f"Slurm did not list the processes of job {slurm_job} ({error}); {advice}")
    if not job:
        fail(f"there is no process {pid}" if pid else f"Slurm job {slurm_job} has no process on this node")
    if not (ranks := find_ranks(job)):
        whose = f"below process {pid}" if pid else f"in Slurm job {slurm_job}"
        fail(f"there is no Python rank {whose} on this node; name the job's launcher, such as torchrun")
    folder = NodeFolder(out or default_root(slurm_job), host_name())
    try:
        collect_from(job, ranks, folder)
    except OSError as error:
        fail(f"cannot write to {folder.root}: {reason(error)}")
