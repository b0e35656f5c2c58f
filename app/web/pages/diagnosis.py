"""The diagnosis page, what it loads on demand, and its downloads."""

import re
from collections.abc import Callable
from math import ceil
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse

from app.render.html import as_offline_html
from app.render.markdown import as_markdown
from app.render.memory import remembered
from app.render.overview import standing
from app.render.swimlane.figure import Figure
from app.render.view import ReportView, attempt_of
from app.report import Attempt, Report
from app.storage.diagnoses import StoredDiagnosis
from app.web.deps import CurrentVisit, LinkedDiagnosis, Visit
from app.web.errors import Refusal
from app.web.pages.responses import page

router = APIRouter(prefix="/d/{id}")
RANKS_PER_PAGE = 256


@router.get("")
def diagnosis_page(
    request: Request, visit: CurrentVisit, diagnosis: LinkedDiagnosis, attempt: int | None = None
) -> Response:
    report = visit.report(diagnosis)
    if report is None:
        return page(request, "unfinished.html", diagnosis=diagnosis)
    shown = attempt_of(report, attempt) or attempt_of(report)
    seen = visit.seen_before(diagnosis)
    known = remembered(diagnosis.resolution, seen, report.verdict.step)
    is_open = report.verdict.cause != "healthy" and not report.baseline
    offered = visit.since_the_last_good_run(diagnosis) if is_open else None
    good_run, with_changes = offered or (visit.baseline(diagnosis), report)
    return page(
        request,
        "diagnosis.html",
        diagnosis=diagnosis,
        view=_view(visit, diagnosis, with_changes, [shown] if shown else []),
        markdown=as_markdown(report, visit.link(diagnosis.id), known),
        seen=seen,
        remembered=known,
        good_run=good_run,
        is_offered=bool(offered),
    )


@router.get("/lanes")
def folded_lanes(
    visit: CurrentVisit, diagnosis: LinkedDiagnosis, attempt: int | None = None, row: str = "", rank: int | None = None
) -> Response:
    report = finished_report(visit, diagnosis)
    figure = Figure(chosen_attempt(report, attempt), report.attempts)
    return JSONResponse(figure.way_to_row(row) if rank is None else figure.way_to_rank(rank))


@router.get("/ranks")
def all_ranks(
    request: Request,
    visit: CurrentVisit,
    diagnosis: LinkedDiagnosis,
    attempt: int | None = None,
    host: str = "",
    state: str = "",
    number: Annotated[int, Query(alias="page", ge=1)] = 1,
) -> Response:
    report = finished_report(visit, diagnosis)
    shown = chosen_attempt(report, attempt)
    lanes = [lane for lane in shown.lanes if host in ("", lane.host) and state in ("", standing(lane))]
    return page(
        request,
        "ranks.html",
        diagnosis=diagnosis,
        view=_view(visit, diagnosis, report, [shown]),
        filters={"attempt": shown.number, "host": host, "state": state},
        total=len(lanes),
        lanes=lanes[(number - 1) * RANKS_PER_PAGE : number * RANKS_PER_PAGE],
        number=number,
        pages=ceil(len(lanes) / RANKS_PER_PAGE),
    )


@router.get("/report.{suffix}")
def download(visit: CurrentVisit, diagnosis: LinkedDiagnosis, suffix: str) -> Response:
    formats: dict[str, tuple[str, Callable[[Report], str]]] = {
        "json": ("application/json", Report.model_dump_json),
        "md": ("text/markdown", lambda report: as_markdown(report, visit.link(diagnosis.id))),
        "html": ("text/html", as_offline_html),
    }
    if suffix not in formats:
        raise Refusal(404, "not-found", "A report can be downloaded as report.json, report.md or report.html.")
    media_type, render = formats[suffix]
    report = finished_report(visit, diagnosis)
    name = "-".join(re.findall(r"[A-Za-z0-9_]+", diagnosis.name or report.verdict.cause))[:60] or "report"
    headers = {"Content-Disposition": f'attachment; filename="ranklane-{name}.{suffix}"'}
    return Response(render(report), media_type=media_type, headers=headers)


def finished_report(visit: Visit, diagnosis: StoredDiagnosis) -> Report:
    if report := visit.report(diagnosis):
        return report
    raise Refusal(404, "not-found", f"This diagnosis has no report: its analysis is {diagnosis.status}.")


def _view(visit: Visit, diagnosis: StoredDiagnosis, report: Report, attempts: list[Attempt]) -> ReportView:
    return ReportView(report, attempts, f"{visit.base_path}/d/{diagnosis.id}", f"{visit.base_path}/catalogue")


def chosen_attempt(report: Report, number: int | None) -> Attempt:
    if attempt := attempt_of(report, number):
        return attempt
    raise Refusal(404, "not-found", "This job has no such attempt.")
