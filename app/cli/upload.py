"""`ranklane upload`: send logs to a server, and print the verdict and the link."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from app.cli.errors import one_line_errors
from app.render.quoting import printable


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def upload(
    paths: Annotated[list[str], typer.Argument(metavar="PATH", help="Files, folders, archives, or - for stdin.")],
    server: Annotated[str | None, typer.Option(metavar="URL", help="Default: RANKLANE_BASE_URL.")] = None,
    name: Annotated[str | None, typer.Option(help="The job's name.")] = None,
    tags: Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="Repeatable.")] = None,
    exit_code: Annotated[int | None, typer.Option(help="The job's exit code. Any but 0 rules out healthy.")] = None,
    ci_url: Annotated[str | None, typer.Option(metavar="URL", help="A link back to the CI run.")] = None,
    run: Annotated[str | None, typer.Option(metavar="KEY", help="Uploads with one key join one diagnosis.")] = None,
    parts: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="With --run: how many uploads will come.")
    ] = None,
    expires_in: Annotated[str | None, typer.Option(help="Remove the diagnosis after 12h or 7d, say.")] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="ID", help="A good run's id or link, to list what has changed since.")
    ] = None,
    wait: Annotated[int, typer.Option(min=0, metavar="SECONDS", help="How long to wait for the verdict.")] = 600,
    retries: Annotated[int, typer.Option(min=0, metavar="N", help="For when the server is down or busy.")] = 4,
    output: Annotated[Format, typer.Option("--format", help="json is the server's whole answer.")] = Format.TEXT,
) -> None:
    """Send logs to a ranklane server, and print the verdict and the link.

    The token is taken from RANKLANE_UPLOAD_TOKEN, or else RANKLANE_TOKEN.
    """
    from app import client

    details = client.Details(name, tags or (), exit_code, ci_url, run, parts, expires_in, baseline)
    with one_line_errors():
        answer = client.upload(paths, client.Server.from_environment(server, retries), details, wait)
    if output is Format.JSON:
        typer.echo(answer.model_dump_json(indent=2, exclude_unset=True, ensure_ascii=True))
        return
    typer.echo(answer.as_text())
    # Everyone who can read a job's output could use the token, so it is only shown to a person.
    if answer.delete_token and sys.stdout.isatty():
        typer.echo(f"Delete token: {printable(answer.delete_token)}")
