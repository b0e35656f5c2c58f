"""Uploading, reading, adding to and deleting a diagnosis."""

from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from app.service.cases import LabelledCase
from app.storage.diagnoses import StoredDiagnosis
from app.storage.records import Fields
from app.web.api.answers import MEDIA_TYPES, Answer, Format, answer, chosen_format
from app.web.deps import CurrentVisit, LinkedDiagnosis, Visit
from app.web.errors import Refusal
from app.web.fields import ResolutionFields, UploadFields
from app.web.uploading import settled

router = APIRouter(prefix="/api/v1/diagnoses", tags=["Diagnoses"])


class Waiting(Fields):
    wait: float = Field(60, ge=0, le=600, description="Seconds to wait for the analysis.")
    format: Format | None = Field(None, description="Default: by the Accept header, else json.")


class Reading(Waiting):
    wait: float = Field(0, ge=0, le=600, description="Seconds to wait while the status is `pending`.")
    report: bool = Field(True, description="False leaves the report out.")


class Sending(Waiting):
    filename: str | None = Field(None, max_length=400, description="The name of a raw body.")


class Removing(Waiting):
    file: str = Field(description="Its name in the list of stored files.")


class Uploading(Sending, UploadFields):
    pass


RetryKey = Annotated[str | None, Header(max_length=200, description="Makes a retry with the same files safe.")]


def _answers(descriptions: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    prose = {kind: {"schema": {"type": "string"}} for name, kind in MEDIA_TYPES.items() if name != "json"}
    return {status: {"model": Answer, "description": text, "content": prose} for status, text in descriptions.items()}


def _body(fields: dict[str, Any]) -> dict[str, Any]:
    binary = {"type": "string", "format": "binary"}
    files = {
        "files": {"type": "array", "items": binary, "description": "Logs, dumps and archives of them."},
        "text": {"type": "string", "description": "A pasted log."},
    }
    form = {"type": "object", "properties": files | fields, "additionalProperties": False}
    content = {"multipart/form-data": {"schema": form}, "application/octet-stream": {"schema": binary}}
    return {"requestBody": {"required": True, "content": content}}


_PENDING = "The logs are stored, and the analysis is pending."
_STORED = _answers({201: "The analysis has ended.", 202: _PENDING})


@router.post(
    "", status_code=201, responses=_STORED, openapi_extra=_body(UploadFields.model_json_schema()["properties"])
)
async def upload(
    request: Request, visit: CurrentVisit, query: Annotated[Uploading, Query()], idempotency_key: RetryKey = None
) -> Response:
    """Upload logs as multipart `files` or as a raw body, and get the diagnosis and its link."""
    return await _upload(request, visit, query)


@router.get("/{id}", responses=_answers({200: "The diagnosis."}))
async def read(
    request: Request, visit: CurrentVisit, diagnosis: LinkedDiagnosis, query: Annotated[Reading, Query()]
) -> Response:
    """Read a diagnosis. Knowing its id is enough."""
    if diagnosis.status == "pending":
        diagnosis = await settled(visit.service, diagnosis.id, query.wait)
    format = chosen_format(request, query.format)
    return await run_in_threadpool(answer, visit, diagnosis, format, with_report=query.report)


@router.delete("/{id}", status_code=204)
def delete(visit: CurrentVisit, diagnosis: LinkedDiagnosis) -> None:
    """Remove a diagnosis and its logs. Needs its delete token or the server's token."""
    visit.delete(diagnosis)


@router.post("/{id}/files", status_code=201, responses=_STORED, openapi_extra=_body({}))
async def add_files(
    request: Request,
    visit: CurrentVisit,
    diagnosis: LinkedDiagnosis,
    query: Annotated[Sending, Query()],
    idempotency_key: RetryKey = None,
) -> Response:
    """Add logs to a diagnosis, whose link stays the same. Needs its delete token or the server's token."""
    return await _upload(request, visit, query, to=diagnosis)


@router.put("/{id}/files", status_code=201, responses=_STORED, openapi_extra=_body({}))
async def replace_files(
    request: Request,
    visit: CurrentVisit,
    diagnosis: LinkedDiagnosis,
    query: Annotated[Sending, Query()],
    idempotency_key: RetryKey = None,
) -> Response:
    """Replace all of a diagnosis's logs, and its `exit_code` if one is sent. Needs its delete token or the server's."""
    return await _upload(request, visit, query, to=diagnosis)


@router.delete("/{id}/files", responses=_answers({200: "The analysis has ended.", 202: _PENDING}))
async def remove_file(
    request: Request, visit: CurrentVisit, diagnosis: LinkedDiagnosis, query: Annotated[Removing, Query()]
) -> Response:
    """Take one file out of a diagnosis, and analyse the rest. Needs its delete token or the server's token."""
    await run_in_threadpool(visit.remove_file, diagnosis, query.file)
    return await _analysed_again(request, visit, diagnosis, query)


@router.post("/{id}/reanalyse", responses=_answers({200: "The analysis has ended.", 202: _PENDING}))
async def reanalyse(
    request: Request, visit: CurrentVisit, diagnosis: LinkedDiagnosis, query: Annotated[Waiting, Query()]
) -> Response:
    """Analyse the stored logs with today's catalogue. Needs the delete token or the server's token."""
    await run_in_threadpool(visit.reanalyse, diagnosis)
    return await _analysed_again(request, visit, diagnosis, query)


@router.post("/{id}/resolution", responses=_answers({200: "The diagnosis, with its `resolution`."}))
def resolve(
    request: Request,
    visit: CurrentVisit,
    diagnosis: LinkedDiagnosis,
    given: ResolutionFields,
    format: Format | None = None,
) -> Response:
    """Record what fixed the job, its true cause, or both. Needs the delete token or the server's token.

    A field that is left out stays as it was. Readers of this diagnosis, and of later failures like it, will see both.
    """
    visit.access.require_owner(diagnosis)
    if not (given.fix or given.cause):
        raise Refusal(422, "invalid-field", "Give `fix`, `cause` or both.")
    if earlier := diagnosis.resolution:
        given.fix, given.cause = given.fix or earlier.fix, given.cause or earlier.cause
    visit.resolve(diagnosis, given)
    return answer(visit, visit.diagnosis(diagnosis.id), chosen_format(request, format))


@router.delete("/{id}/resolution", status_code=204)
def withdraw_resolution(visit: CurrentVisit, diagnosis: LinkedDiagnosis) -> None:
    """Remove what was recorded. Needs the delete token or the server's token."""
    visit.resolve(diagnosis, ResolutionFields())


@router.get("/{id}/case.zip", response_class=Response, responses={200: {"content": {"application/zip": {}}}})
def download_case(visit: CurrentVisit, diagnosis: LinkedDiagnosis) -> Response:
    """A diagnosis that has a `resolution`, as a labelled case: its masked logs and an `expect.json`."""
    if not (diagnosis.resolution and (report := visit.report(diagnosis))):
        raise Refusal(404, "not-found", "Record a fix or a cause first: that is the case's label.")
    case = LabelledCase(report, diagnosis.resolution)
    headers = {"Content-Disposition": f'attachment; filename="{case.name}.zip"'}
    return StreamingResponse(case.zipped(visit.logs(diagnosis)), media_type="application/zip", headers=headers)


async def _analysed_again(request: Request, visit: Visit, diagnosis: StoredDiagnosis, query: Waiting) -> Response:
    diagnosis = await settled(visit.service, diagnosis.id, query.wait)
    status = 202 if diagnosis.status == "pending" else 200
    return await run_in_threadpool(answer, visit, diagnosis, chosen_format(request, query.format), status=status)


async def _upload(request: Request, visit: Visit, query: Waiting, to: StoredDiagnosis | None = None) -> Response:
    receipt = await visit.upload(query.wait, to)
    status = 202 if receipt.diagnosis.status == "pending" else 201
    format = chosen_format(request, query.format)
    return await run_in_threadpool(
        answer, visit, receipt.diagnosis, format, status=status, delete_token=receipt.delete_token
    )
