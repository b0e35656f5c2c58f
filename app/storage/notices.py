"""Which failures are still to be announced. Each is handed out once, however many servers ask."""

from datetime import datetime, timedelta

from sqlalchemy import select

from app.storage.diagnoses import StoredDiagnosis, is_partial, locked, stored, unexpired
from app.storage.store import Store
from app.storage.tables import DiagnosisRow, now

# More logs may change the verdict, but those of a dead node never come.
_FOR_PARTS, _FOR_UNCOUNTED_PARTS = timedelta(minutes=10), timedelta(seconds=15)


def due_at(row: DiagnosisRow) -> datetime | None:
    has_failed = row.cause != "healthy" and (row.cause != "inconclusive" or row.exit_code)
    if not (row.notice_link and has_failed):
        return None
    if is_partial(row):
        return now() + _FOR_PARTS
    return now() + _FOR_UNCOUNTED_PARTS if row.run_key and row.parts is None else now()


def take_next(store: Store) -> tuple[StoredDiagnosis, str] | None:
    """With its link."""
    due = select(DiagnosisRow.number).where(DiagnosisRow.notice_due_at <= now(), DiagnosisRow.due_at.is_(None))
    with store.database.read() as session:
        number = session.scalar(due.where(unexpired()).order_by(DiagnosisRow.notice_due_at).limit(1))
    if number is None:
        return None
    with store.database.write() as session:
        if not (row := locked(session, number)) or not (row.notice_due_at and (link := row.notice_link)):
            return None
        row.notice_link, row.notice_due_at = None, None
        return stored(row), link
