"""The program that `ranklane run` starts to diagnose and upload its evidence.

It is told the files on standard input, prints the report on standard error, and answers with two lines.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from app import client
from app.diagnosis import Context, diagnose
from app.live.messages import reason, say
from app.render.quoting import printable
from app.render.text import print_report
from app.settings import AnalysisSettings
from app.wording import shortened
from parsers.sources import Input, Intake, read_documents

_SECONDS_FOR_THE_SERVER = 15  # To hear whether this has happened before. The job's end waits for it.


class Request(BaseModel):
    root: Path
    files: list[str]
    exit_code: int | None
    labels: dict[str, Any]
    upload: str  # The id and delete token of this job's diagnosis, if it has one.
    is_quiet: bool


def main() -> None:
    request = Request.model_validate_json(sys.stdin.read())
    os.nice(10)  # The job may only be slow, and still need its cores.
    summary = url = upload = ""
    with _told("no diagnosis"):
        summary = "" if request.is_quiet else _print_diagnosis(request)
    if os.environ.get("RANKLANE_BASE_URL"):
        with _told("not uploaded"):
            url, upload = _upload(request)
    print(printable(f"{summary} {url}".strip()), upload, sep="\n")


@contextmanager
def _told(failure: str) -> Iterator[None]:
    """A traceback here would be taken for the job's."""
    try:
        yield
    except Exception as error:
        say(f"{failure}: {shortened(reason(error), 300)}")


def _print_diagnosis(request: Request) -> str:
    settings = AnalysisSettings.from_environment()
    intake = Intake(settings.limits)
    documents = read_documents([Input.from_file(request.root / name, name) for name in request.files], intake)
    report = diagnose(documents, intake, Context(exit_code=request.exit_code, signatures=settings.signatures)).report
    with suppress(OSError):
        print(file=sys.stderr)
        print_report(report, sys.stderr)
    return shortened(report.verdict.summary, 200)


def _upload(request: Request) -> tuple[str, str]:
    """One job keeps one link."""
    server, details = (
        client.Server.from_environment(retries=2),
        client.Details(exit_code=request.exit_code, **request.labels),
    )
    id, _, token = request.upload.partition(" ")
    server = replace(server, token=token) if id else server
    with chdir(request.root):
        answer = client.upload(request.files, server, details, _SECONDS_FOR_THE_SERVER, replacing=id or None)
    for line in answer.memory:
        say(line)
    say(f"{'brought up to date' if id else 'uploaded'}: {printable(answer.url)}")
    return answer.url, f"{answer.id} {answer.delete_token}" if answer.delete_token else request.upload


if __name__ == "__main__":
    main()
