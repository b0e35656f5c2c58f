"""The list of diagnoses."""

import math
from datetime import UTC, datetime, time

from sqlalchemy import ColumnElement, exists, func, select
from sqlalchemy.orm import Session, undefer

from app.storage.diagnoses import StoredDiagnosis, fields_of, newest, unexpired
from app.storage.records import Entry, HistoryFilter, HistoryPage
from app.storage.store import Store
from app.storage.tables import DiagnosisRow, HostRow, ReportRow, TagRow
from parsers.sources.intake import printable

TRUE_CAUSE = func.coalesce(DiagnosisRow.corrected_cause, DiagnosisRow.cause)


def entries(session: Session, *conditions: ColumnElement[bool], most: int | None = None, skip: int = 0) -> list[Entry]:
    query = select(DiagnosisRow).where(unexpired(), *conditions).options(undefer(DiagnosisRow.verdict))
    rows = session.scalars(query.order_by(DiagnosisRow.number.desc()).limit(most).offset(skip))
    return [Entry(**fields_of(row), verdict=row.verdict, world_size=row.world_size) for row in rows]


def _count(session: Session, *conditions: ColumnElement[bool]) -> int:
    return session.scalar(select(func.count(DiagnosisRow.number)).where(unexpired(), *conditions)) or 0


def history(store: Store, chosen: HistoryFilter) -> HistoryPage:
    conditions = _conditions(chosen)
    with store.database.read() as session:
        total = _count(session, *conditions)
        found = entries(session, *conditions, most=chosen.per_page, skip=(chosen.page - 1) * chosen.per_page)
    return HistoryPage(diagnoses=found, total=total, page=chosen.page, pages=math.ceil(total / chosen.per_page) or 1)


def _conditions(chosen: HistoryFilter) -> list[ColumnElement[bool]]:
    conditions: list[ColumnElement[bool]] = []
    if chosen.cause:
        conditions.append(
            (DiagnosisRow.cause == chosen.cause.lower()) | (DiagnosisRow.corrected_cause == chosen.cause.lower())
        )
    if chosen.fingerprint:
        conditions.append(DiagnosisRow.fingerprint == chosen.fingerprint.lower())
    if chosen.name:
        conditions.append(DiagnosisRow.name.icontains(chosen.name, autoescape=True))
    if chosen.tag:
        tagged = select(TagRow.diagnosis).where(func.lower(TagRow.tag) == func.lower(chosen.tag))
        conditions.append(DiagnosisRow.number.in_(tagged))
    if chosen.host:
        on_host = select(HostRow.diagnosis).where(func.lower(HostRow.host) == func.lower(short_name(chosen.host)))
        conditions.append(DiagnosisRow.number.in_(on_host))
    if chosen.since:
        conditions.append(DiagnosisRow.created_at >= datetime.combine(chosen.since, time.min, UTC))
    if chosen.until:
        conditions.append(DiagnosisRow.created_at <= datetime.combine(chosen.until, time.max, UTC))
    return conditions


def short_name(host: str) -> str:
    """Some programs print a node's domain and some do not; Slurm knows it without. An address stays whole."""
    first = host.partition(".")[0]
    return printable(host if not first or first.isdigit() else first)


def last_good_run(store: Store, diagnosis: StoredDiagnosis) -> StoredDiagnosis | None:
    """The latest earlier one of its name that was healthy, and can be compared with."""
    if not diagnosis.name:
        return None
    has_profile = exists().where(ReportRow.diagnosis == DiagnosisRow.number, ReportRow.profile.is_not(None))
    is_earlier = DiagnosisRow.number < diagnosis.number
    return newest(store, DiagnosisRow.name == diagnosis.name, TRUE_CAUSE == "healthy", is_earlier, has_profile)
