"""The log viewer."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from app.storage.logs import Filter, Page, Severity, StoredLogs
from app.storage.records import Fields
from app.web.deps import CurrentVisit, LinkedDiagnosis
from app.web.pages.responses import page

router = APIRouter(prefix="/d/{id}")


class Narrowing(Fields):
    only: str = Field("", description="A file.")
    rank: int | None = Field(None, ge=0, lt=2**31)
    severity: Severity = "info"
    search: str = Field("", max_length=500)


class Position(Narrowing):
    """Lines `line` to `to` of `file` are selected. A cursor, where there is one, says what is shown instead."""

    file: str = ""
    line: int = Field(1, ge=1)
    to: int = Field(0, ge=0)
    after: int | None = Field(None, ge=0)
    before: int | None = Field(None, ge=0)
    bare: bool = Field(False, description="The lines alone, for a page that is being scrolled.")


@router.get("/log")
def log(
    request: Request, visit: CurrentVisit, diagnosis: LinkedDiagnosis, position: Annotated[Position, Query()]
) -> Response:
    logs = visit.logs(diagnosis)
    only = Filter(
        files=[position.only] * bool(position.only), **position.model_dump(include={"rank", "severity", "search"})
    )
    is_a_search = (only.search or only.severity != "info") and not position.bare
    return page(
        request,
        "viewer/lines.html" if position.bare else "viewer/log.html",
        diagnosis=diagnosis,
        report=None if position.bare else visit.report(diagnosis),
        logs=logs,
        found=_lines(logs, position, only),
        matches=logs.count(only) if is_a_search else None,
        position=position,
        filters=position.model_dump(include=set(Narrowing.model_fields), exclude_defaults=True),
    )


def _lines(logs: StoredLogs, at: Position, only: Filter) -> Page:
    if at.before is not None:
        return logs.before(at.before, only)
    if at.after is None and at.file and at.only in ("", at.file):
        return logs.around(at.file, at.line, only)
    return logs.after(at.after, only)
