"""`ranklane analyze`: a diagnosis in the terminal, with no server."""

import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.errors import any_error_in_one_line, one_line_errors

if TYPE_CHECKING:
    from app.diagnosis import Diagnosis
    from app.report import Report

_STATUS = {"healthy": 0, "inconclusive": 3}


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    HTML = "html"


def analyze(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="PATH...", help="Files, folders, archives, or -.")
    ] = None,
    baseline: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="The logs of a good run, to list what has changed since. Repeatable."),
    ] = None,
    format: Annotated[Format, typer.Option(help="How to print the report.")] = Format.TEXT,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="Exit 0 if the job was healthy, 1 if it failed, 3 if inconclusive.")
    ] = False,
    explain: Annotated[
        bool,
        typer.Option("--explain", help="In place of the report, print the halt, the states and the edges behind it."),
    ] = False,
) -> None:
    """Diagnose a job from its logs."""
    from app.analysis.explain import explanation
    from app.changes import compared
    from app.render.quoting import printable
    from parsers.sources import InputError

    with one_line_errors(), any_error_in_one_line():
        if not paths:
            raise InputError("name the logs to read: files, folders, archives, or - for standard input")
        try:
            good_run = _diagnosed(baseline).profile if baseline else None
        except InputError as error:
            raise InputError(f"--baseline: {error}") from error
        diagnosis = _diagnosed(paths)
        report = compared(diagnosis.report, diagnosis.profile, good_run) if good_run else diagnosis.report
    if explain:
        print("\n\n".join("\n".join(map(printable, explanation(analysis))) for analysis in diagnosis.analyses))
    else:
        _print(report, format)
    if exit_code:
        raise typer.Exit(_STATUS.get(report.verdict.cause, 1))


def _diagnosed(paths: list[str]) -> "Diagnosis":
    from app.cli.progress import reading_progress
    from app.diagnosis import Context, diagnose
    from app.settings import AnalysisSettings
    from parsers.sources import Intake, inputs_from_paths, read_documents

    settings = AnalysisSettings.from_environment()
    intake = Intake(settings.limits)
    with reading_progress(inputs_from_paths(paths)) as inputs:
        return diagnose(read_documents(inputs, intake), intake, Context(signatures=settings.signatures))


def _print(report: "Report", format: Format) -> None:
    if format is Format.TEXT:
        from app.render.text import print_report

        print_report(report, sys.stdout)
    elif format is Format.JSON:
        print(report.model_dump_json(ensure_ascii=True))
    elif format is Format.MARKDOWN:
        from app.render.markdown import as_markdown

        sys.stdout.buffer.write(as_markdown(report).encode())
    else:
        from app.render.html import as_offline_html

        sys.stdout.buffer.write(as_offline_html(report).encode())
