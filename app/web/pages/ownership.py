"""What the holder of a diagnosis's delete token can do from its page."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from app.web.deps import CurrentVisit, LinkedDiagnosis
from app.web.fields import ResolutionFields
from app.web.pages.home import upload_wait
from app.web.pages.responses import page, redirect

router = APIRouter(prefix="/d/{id}")


@router.post("/claim")
def claim(
    request: Request, visit: CurrentVisit, diagnosis: LinkedDiagnosis, token: Annotated[str, Form()] = ""
) -> Response:
    response = redirect(request, f"/d/{diagnosis.id}#manage")
    visit.claim(response, diagnosis, token.strip())
    return response


@router.post("/files")
async def add_logs(request: Request, visit: CurrentVisit, diagnosis: LinkedDiagnosis) -> Response:
    await visit.upload(wait=upload_wait(request), to=diagnosis)
    return redirect(request, f"/d/{diagnosis.id}")


@router.post("/remove")
def remove_file(
    request: Request, visit: CurrentVisit, diagnosis: LinkedDiagnosis, file: Annotated[str, Form()] = ""
) -> Response:
    visit.remove_file(diagnosis, file)
    return redirect(request, f"/d/{diagnosis.id}")


@router.post("/reanalyse")
def reanalyse(request: Request, visit: CurrentVisit, diagnosis: LinkedDiagnosis) -> Response:
    visit.reanalyse(diagnosis)
    return redirect(request, f"/d/{diagnosis.id}")


@router.post("/resolution")
def resolve(
    request: Request, visit: CurrentVisit, diagnosis: LinkedDiagnosis, given: Annotated[ResolutionFields, Form()]
) -> Response:
    visit.resolve(diagnosis, given)
    return redirect(request, f"/d/{diagnosis.id}")


@router.post("/delete")
def delete(request: Request, visit: CurrentVisit, diagnosis: LinkedDiagnosis) -> Response:
    visit.delete(diagnosis)
    message = "The diagnosis and its logs are gone, and its link no longer works."
    return page(request, "error.html", heading="Deleted", message=message)
