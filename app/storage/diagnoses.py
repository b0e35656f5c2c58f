"""Finds and removes diagnoses."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import zstandard
from sqlalchemy import ColumnElement, delete, func, or_, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from app.storage.records import Diagnosis, Resolution, Status
from app.storage.store import Store, discard
from app.storage.tables import DiagnosisRow, ReportRow, UploadRow, now

_REMOVED_AT_ONCE = 100


class StoredDiagnosis(Diagnosis):
    """With what only the server may see."""

    number: int
    delete_token: str
    report_revision: int
    baseline: int | None


@dataclass(frozen=True)
class Totals:
    by_status: dict[Status, int]
    stored_bytes: int
    oldest_due: datetime | None


def unexpired() -> ColumnElement[bool]:
    return or_(DiagnosisRow.expires_at.is_(None), DiagnosisRow.expires_at > now())


def is_partial(row: DiagnosisRow) -> bool:
    return row.parts_received < (row.parts or 0)


def fields_of(row: DiagnosisRow) -> dict[str, Any]:
    """Those of `Diagnosis`."""
    copied = ("id", "created_at", "expires_at", "name", "exit_code", "ci_url", "parts", "parts_received", "error")
    return {name: getattr(row, name) for name in copied} | {
        "status": "pending" if row.due_at else "failed" if row.error else "done",
        "tags": [tag.tag for tag in row.tags],
        "partial": is_partial(row),
        "progress": (row.progress or {}) if row.due_at else None,
        "resolution": resolution_of(row),
    }


def resolution_of(row: DiagnosisRow) -> Resolution | None:
    return Resolution(fix=row.fix, cause=row.corrected_cause, recorded_at=row.resolved_at) if row.resolved_at else None


def stored(row: DiagnosisRow) -> StoredDiagnosis:
    private = ("number", "delete_token", "report_revision", "baseline")
    return StoredDiagnosis(**fields_of(row), **{name: getattr(row, name) for name in private})


def find(store: Store, id: str) -> StoredDiagnosis | None:
    return newest(store, DiagnosisRow.id == id)


def find_baseline(store: Store, number: int | None) -> StoredDiagnosis | None:
    return None if number is None else newest(store, DiagnosisRow.number == number)


def newest(store: Store, *conditions: ColumnElement[bool]) -> StoredDiagnosis | None:
    query = select(DiagnosisRow).where(unexpired(), *conditions).order_by(DiagnosisRow.number.desc()).limit(1)
    with store.database.read() as session:
        row = session.scalar(query)
        return stored(row) if row else None


def resolve(store: Store, number: int, fix: str | None, cause: str | None) -> None:
    with store.database.write() as session:
        if row := locked(session, number):
            row.fix, row.corrected_cause, row.resolved_at = fix, cause, now() if fix or cause else None


def locked(session: Session, number: int) -> DiagnosisRow | None:
    """Whoever changes a diagnosis or its uploads takes this lock first."""
    return session.get(DiagnosisRow, number, with_for_update=True, populate_existing=True)


def report_json(store: Store, number: int) -> bytes | None:
    return _unpacked(store, ReportRow.report, number)


def attribution_json(store: Store, number: int) -> bytes | None:
    return _unpacked(store, ReportRow.attribution, number)


def profile_json(store: Store, number: int) -> bytes | None:
    return _unpacked(store, ReportRow.profile, number)


def _unpacked(store: Store, column: InstrumentedAttribute[Any], number: int) -> bytes | None:
    with store.database.read() as session:
        packed = session.scalar(select(column).where(ReportRow.diagnosis == number))
    return zstandard.decompress(packed) if packed else None


def drop(session: Session, numbers: Sequence[int]) -> None:
    """The diagnoses must be locked."""
    for blob in session.scalars(select(UploadRow.blob).where(UploadRow.diagnosis.in_(numbers))).all():
        discard(session, blob)
    session.execute(delete(DiagnosisRow).where(DiagnosisRow.number.in_(numbers)))


def remove(store: Store, number: int) -> None:
    _remove_where(store, DiagnosisRow.number == number)


def remove_expired(store: Store) -> int:
    return _remove_where(store, DiagnosisRow.expires_at <= now())


def remove_older(store: Store, than: datetime) -> int:
    """Frees the logs first, because a disk that is quite full lets the database record nothing."""
    old = DiagnosisRow.created_at < than
    with store.database.read() as session:
        blobs = session.scalars(select(UploadRow.blob).join(DiagnosisRow).where(old)).all()
    for blob in blobs:
        store.blobs.delete(blob)
    return _remove_where(store, old)


def _remove_where(store: Store, condition: ColumnElement[bool]) -> int:
    batch = select(DiagnosisRow.number).where(condition).order_by(DiagnosisRow.number).limit(_REMOVED_AT_ONCE)
    removed = 0
    while True:
        with store.database.write() as session:
            numbers = session.scalars(batch.with_for_update()).all()
            if not numbers:
                break
            drop(session, numbers)
        removed += len(numbers)
        store.clear_litter()
    if removed:
        store.database.shrink()
    return removed


def count_pending(store: Store) -> int:
    with store.database.read() as session:
        return session.scalar(select(func.count()).where(DiagnosisRow.due_at.is_not(None))) or 0


def totals(store: Store, before: datetime | None = None) -> Totals:
    chosen = [DiagnosisRow.created_at < before] if before else []
    counts = select(
        func.count(), func.count(DiagnosisRow.due_at), func.count(DiagnosisRow.error), func.min(DiagnosisRow.due_at)
    )
    with store.database.read() as session:
        everything, pending, failed, oldest_due = session.execute(counts.where(*chosen)).one()
        size = session.scalar(select(func.sum(UploadRow.size)).join(DiagnosisRow).where(*chosen))
    by_status: dict[Status, int] = {"pending": pending, "failed": failed, "done": everything - pending - failed}
    return Totals(by_status, int(size or 0), oldest_due)
