"""Memory across jobs, for those who may list."""

from typing import Annotated

from fastapi import APIRouter, Query

from app.storage import repeats
from app.storage.records import BlamedHosts, HistoryFilter, HistoryPage, HostFilter, SeenBefore
from app.web.deps import CurrentVisit, LinkedDiagnosis

router = APIRouter(prefix="/api/v1", tags=["Across jobs"])


@router.get("/diagnoses")
def list_diagnoses(visit: CurrentVisit, chosen: Annotated[HistoryFilter, Query()]) -> HistoryPage:
    """The history, newest first."""
    return visit.history(chosen)


@router.get("/diagnoses/{id}/seen-before")
def seen_before(visit: CurrentVisit, diagnosis: LinkedDiagnosis) -> SeenBefore:
    """Other jobs that failed the same way, whatever their ranks, pids and times."""
    visit.access.require_list()
    return repeats.seen_before(visit.service.store, diagnosis.number, with_others=True)


@router.get("/hosts")
def blamed_hosts(visit: CurrentVisit, chosen: Annotated[HostFilter, Query()]) -> BlamedHosts:
    """Hosts that were blamed for hardware or transport faults."""
    return visit.blamed_hosts(chosen)
