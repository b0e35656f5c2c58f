"""A diagnosis as JSON, plain text or Markdown."""

from typing import Literal

from fastapi import Request, Response
from pydantic import Field

from app.render.markdown import as_markdown
from app.render.memory import remembered
from app.render.text import as_text
from app.report import Report
from app.storage import diagnoses
from app.storage.diagnoses import StoredDiagnosis
from app.storage.records import Diagnosis, SeenBefore
from app.web.deps import Visit

Format = Literal["json", "text", "markdown"]

MEDIA_TYPES: dict[Format, str] = {"json": "application/json", "markdown": "text/markdown", "text": "text/plain"}


class Answer(Diagnosis):
    url: str = Field(description="The link to share.")
    delete_token: str | None = Field(None, description="Only in the answer to the first upload.")
    seen_before: SeenBefore | None = Field(None, description="Null until there is a report, and on a public server.")
    report: Report | None = Field(None, description="Left out while the status is `pending`.")


def chosen_format(request: Request, asked: Format | None) -> Format:
    accept = request.headers.get("accept", "")
    return asked or next((name for name, kind in MEDIA_TYPES.items() if kind in accept), "json")


def answer(
    visit: Visit,
    diagnosis: StoredDiagnosis,
    format: Format,
    *,
    status: int = 200,
    delete_token: str | None = None,
    with_report: bool = True,
) -> Response:
    pending = diagnosis.status == "pending"
    with_report = with_report and not pending
    headers = {"Location": visit.url(f"/api/v1/diagnoses/{diagnosis.id}"), "Vary": "Accept"}
    if delete_token:
        headers["Ranklane-Delete-Token"] = delete_token
    if pending:
        headers["Retry-After"] = "2"
    if format == "json":
        body = _json(visit, diagnosis, delete_token, with_report)
    else:
        body = _prose(visit, diagnosis, format, with_report).encode()
    return Response(body, status, headers, MEDIA_TYPES[format])


def _json(visit: Visit, diagnosis: StoredDiagnosis, delete_token: str | None, with_report: bool) -> bytes:
    shown = {name: getattr(diagnosis, name) for name in Diagnosis.model_fields}
    head = Answer(**shown, url=visit.link(diagnosis.id), delete_token=delete_token)
    head.seen_before = visit.seen_before(diagnosis)
    body = head.model_dump_json(exclude={"report"} if delete_token else {"report", "delete_token"}).encode()
    report = _report_json(visit, diagnosis) if with_report else None
    return b'%s,"report":%s}' % (body[:-1], report) if report else body


def _report_json(visit: Visit, diagnosis: StoredDiagnosis) -> bytes | None:
    if diagnosis.baseline and (report := visit.service.library.report(diagnosis)):
        return report.model_dump_json().encode()
    # The stored bytes go out as they are: a large job's report takes long to parse.
    return diagnoses.report_json(visit.service.store, diagnosis.number)


def _prose(visit: Visit, diagnosis: StoredDiagnosis, format: Format, with_report: bool) -> str:
    link = visit.link(diagnosis.id)
    if diagnosis.error:
        # The message can name a file, so in Markdown it is set as a code block.
        indent = "    " if format == "markdown" else ""
        return f"The analysis failed:\n\n{indent}{diagnosis.error.message}\n\n{link}\n"
    if not with_report or not (report := visit.report(diagnosis)):
        return f"The analysis is {diagnosis.status}: {link}\n"
    known = remembered(diagnosis.resolution, visit.seen_before(diagnosis), report.verdict.step)
    return (
        as_markdown(report, link, known) if format == "markdown" else f"{as_text(report, known).rstrip()}\n\n{link}\n"
    )
