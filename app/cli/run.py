"""`ranklane run`."""

import os
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from app.cli.errors import fail

# Everything from the command's name on belongs to the command, with or without `--`.
CONTEXT_SETTINGS = {"allow_interspersed_args": False}
_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}


def run(
    command: Annotated[list[str], typer.Argument(metavar="COMMAND", help="The job, after --.", show_default=False)],
    stall_after: Annotated[
        str, typer.Option(metavar="TIME", help="How long the whole job may show no work: 90s, 5m, 1h.")
    ] = "5m",
    kill: Annotated[bool, typer.Option("--kill", help="After collecting, end a stalled job and exit 124.")] = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The folder that the job's nodes share. Default: one in ./ranklane-logs."),
    ] = None,
    progress: Annotated[str | None, typer.Option(metavar="REGEX", help="Only lines that match it are work.")] = None,
    name: Annotated[str | None, typer.Option(help="The job's name, for the upload. Default: Slurm's.")] = None,
    tags: Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="Repeatable.")] = None,
    ci_url: Annotated[str | None, typer.Option(metavar="URL", help="A link back to the CI run.")] = None,
) -> None:
    """Run a job, collect evidence if it stops working, and diagnose it if it stalls or fails."""
    if sys.platform != "linux":
        fail("run needs Linux")
    from app.live import wrapper
    from app.live.folder import default_root
    from app.live.wrapper.reporting import Labels
    from app.live.wrapper.signals import exit_like
    from app.live.wrapper.watch import Policy

    if ci_url and not re.fullmatch(r"https?://\S+", ci_url):  # Later, it would cost the upload.
        fail(f"--ci-url takes an http or https address, not {ci_url!r}")
    labels = Labels(name=name or os.environ.get("SLURM_JOB_NAME"), tags=tags or [], ci_url=ci_url)
    policy = Policy(_seconds(stall_after), kill, _pattern(progress) if progress else None, labels)
    exit_like(wrapper.run(command, out or default_root(os.environ.get("SLURM_JOB_ID")), policy))


def _pattern(text: str) -> re.Pattern[bytes]:
    try:
        return re.compile(os.fsencode(text), re.MULTILINE)
    except re.error as error:
        fail(f"--progress takes a regular expression: {error}")


def _seconds(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([smh]?)", text)
    if not match or not float(match[1]):
        fail(f"--stall-after takes a time above zero, such as 90s, 5m or 1h, not {text!r}")
    return float(match[1]) * _UNIT_SECONDS[match[2]]
