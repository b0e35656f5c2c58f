"""Memory across jobs, for those who may list: the history, and the hosts that keep being blamed."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from app.catalogue import ENTRIES
from app.storage.records import HistoryFilter, HostFilter
from app.web.deps import CurrentVisit
from app.web.pages.responses import page

router = APIRouter()


@router.get("/history")
def history(request: Request, visit: CurrentVisit, filters: Annotated[HistoryFilter, Query()]) -> Response:
    return page(
        request,
        "history.html",
        found=visit.history(filters),
        filters=filters.model_dump(exclude_defaults=True, exclude={"page"}),
        causes=sorted(entry.id for entry in ENTRIES),
    )


@router.get("/hosts")
def blamed_hosts(request: Request, visit: CurrentVisit, filters: Annotated[HostFilter, Query()]) -> Response:
    return page(request, "hosts.html", found=visit.blamed_hosts(filters), filters=filters)
