"""Failures that were seen before, and what fixed them."""

from sqlalchemy import ColumnElement, distinct, false, func, select
from sqlalchemy.orm import Session

from app.catalogue.retries import outlasts_a_retry
from app.report import Verdict
from app.storage.diagnoses import resolution_of, unexpired
from app.storage.history import TRUE_CAUSE, entries
from app.storage.records import Resolution, SeenBefore
from app.storage.store import Store
from app.storage.tables import DiagnosisRow

_OTHERS_SHOWN = 10


def seen_before(store: Store, number: int, with_others: bool) -> SeenBefore:
    seen = SeenBefore(
        times=1, same_job=1, same_step=0, retry_will_not_help=False, sent_before=False, resolution=None, others=[]
    )
    with store.database.read() as session:
        row = session.get(DiagnosisRow, number)
        if not (row and row.verdict and row.incident) or row.cause == "healthy":
            return seen
        is_this = DiagnosisRow.incident == row.incident
        alike = is_this | (DiagnosisRow.fingerprint == row.fingerprint if row.fingerprint else false())
        this_job = is_this | (DiagnosisRow.name == row.name if row.name else false())
        this_step = false() if row.step is None else DiagnosisRow.step == row.step
        seen.times, seen.same_job = _incidents(session, alike), _incidents(session, alike, this_job)
        seen.same_step = _incidents(session, alike, this_job, this_step)
        seen.sent_before = _incidents(session, is_this, DiagnosisRow.number < number) > 0
        seen.resolution = _latest_resolution(session, alike & (DiagnosisRow.number != number), this_job)
        corrected = row.corrected_cause or (seen.resolution.cause if seen.resolution else None)
        if outlasts_a_retry(Verdict(**row.verdict), corrected):
            in_a_row = (alike, this_job, DiagnosisRow.number > _last_success(session, row))
            seen.retry_will_not_help = (
                _incidents(session, *in_a_row) > 2 or _incidents(session, *in_a_row, this_step) > 1
            )
        if with_others:
            seen.others = entries(session, alike, DiagnosisRow.incident != row.incident, most=_OTHERS_SHOWN)
    return seen


def _incidents(session: Session, *conditions: ColumnElement[bool]) -> int:
    return session.scalar(select(func.count(distinct(DiagnosisRow.incident))).where(unexpired(), *conditions)) or 0


def _last_success(session: Session, row: DiagnosisRow) -> int:
    """A job that ran well between its failures has shown that a retry can help."""
    successes = (DiagnosisRow.name == row.name, TRUE_CAUSE == "healthy", DiagnosisRow.number < row.number)
    return session.scalar(select(func.max(DiagnosisRow.number)).where(*successes)) or 0


def _latest_resolution(
    session: Session, alike: ColumnElement[bool], this_job: ColumnElement[bool]
) -> Resolution | None:
    query = select(DiagnosisRow).where(alike, unexpired(), DiagnosisRow.resolved_at.is_not(None))
    query = query.order_by(DiagnosisRow.resolved_at.desc()).limit(1)
    row = session.scalar(query.where(this_job)) or session.scalar(query)
    return resolution_of(row) if row else None
