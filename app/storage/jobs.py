"""The life of one analysis: asked for, begun, and ended. Each step may be repeated, or run twice at once."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

import zstandard
from sqlalchemy import delete, insert, select, update
from sqlalchemy.orm import Session

from app.report import Report
from app.storage import notices
from app.storage.diagnoses import is_partial, locked
from app.storage.hosts import host_rows
from app.storage.records import Failure, Progress
from app.storage.store import Store
from app.storage.tables import DiagnosisRow, HostRow, ReportRow, UploadRow, now

_UNMASKED = " They could not be masked yet, so nobody can read them, and they are removed a day after they came."
_LARGEST_INTEGER = 2**63 - 1


@dataclass(frozen=True)
class Job:
    diagnosis: int
    revision: int


@dataclass(frozen=True)
class Begun:
    tries: int
    exit_code: int | None
    partial: bool
    postponements: int
    baseline: int | None


# Runs inside the transaction that asks for the analysis, so that neither can exist without the other.
Enqueue = Callable[[Session, Job, timedelta], None]


def request_analysis(session: Session, row: DiagnosisRow, enqueue: Enqueue, delay: timedelta = timedelta()) -> None:
    row.revision += 1
    row.postponements = 0
    row.due_at, row.tries, row.progress, row.error = now() + delay, 0, None, None
    enqueue(session, Job(row.number, row.revision), delay)


def request_reanalysis(store: Store, number: int, enqueue: Enqueue) -> None:
    with store.database.write() as session:
        if (row := locked(session, number)) and not row.due_at:
            request_analysis(session, row, enqueue)


def next_due(store: Store, but: Collection[int]) -> tuple[Job, datetime] | None:
    query = select(DiagnosisRow.number, DiagnosisRow.revision, DiagnosisRow.due_at)
    query = query.where(DiagnosisRow.due_at.is_not(None), DiagnosisRow.number.not_in(but))
    with store.database.read() as session:
        row = session.execute(query.order_by(DiagnosisRow.due_at).limit(1)).first()
    return (Job(row.number, row.revision), row.due_at) if row else None


def _wanted(session: Session, job: Job) -> DiagnosisRow | None:
    row = locked(session, job.diagnosis)
    return row if row and row.due_at and row.revision == job.revision else None


def begin(store: Store, job: Job) -> Begun | None:
    """None if the job has ended, or a later one has replaced it."""
    with store.database.write() as session:
        if not (row := _wanted(session, job)):
            return None
        row.tries += 1
        return Begun(row.tries, row.exit_code, is_partial(row), row.postponements, row.baseline)


def postpone(store: Store, job: Job, delay: timedelta) -> None:
    """For a try that ended through no fault of the logs, and so does not count."""
    with store.database.write() as session:
        if row := _wanted(session, job):
            row.due_at, row.tries, row.progress = now() + delay, max(row.tries - 1, 0), None
            row.postponements += 1


def note_progress(store: Store, job: Job, progress: Progress) -> None:
    this = update(DiagnosisRow).where(DiagnosisRow.number == job.diagnosis, DiagnosisRow.revision == job.revision)
    with store.database.write() as session:
        session.execute(this.values(progress=progress.model_dump()))


def given_up(code: str, reason: str) -> Failure:
    return Failure(code=code, message=f"{reason} The logs are kept, and can be analysed again.")


def fail(store: Store, job: Job, failure: Failure) -> None:
    with store.database.write() as session:
        if row := _wanted(session, job):
            spools = select(UploadRow.number).where(UploadRow.diagnosis == row.number, ~UploadRow.is_packed)
            message = failure.message + _UNMASKED * bool(session.scalar(spools.limit(1)))
            row.due_at, row.progress, row.error = None, None, failure.model_dump() | {"message": message}


def keep_profile(store: Store, number: int, profile: str) -> None:
    packed = zstandard.compress(profile.encode())
    with store.database.write() as session:
        session.execute(update(ReportRow).where(ReportRow.diagnosis == number).values(profile=packed))


def finish(store: Store, job: Job, report: Report, attribution: str, profile: str, incident: str) -> None:
    packed = ReportRow(
        diagnosis=job.diagnosis,
        report=zstandard.compress(report.model_dump_json().encode()),
        attribution=zstandard.compress(attribution.encode()),
        profile=zstandard.compress(profile.encode()),
    )
    with store.database.write() as session:
        if not (row := _wanted(session, job)):
            return
        session.merge(packed)
        session.execute(delete(HostRow).where(HostRow.diagnosis == row.number))
        if not row.is_sample and (hosts := host_rows(row.number, report)):
            session.execute(insert(HostRow), hosts)
        verdict = report.verdict
        row.due_at, row.progress, row.report_revision = None, None, job.revision
        row.verdict, row.cause = verdict.model_dump(), verdict.cause
        row.fingerprint, row.incident = (None, None) if row.is_sample else (verdict.fingerprint or None, incident)
        row.notice_due_at = notices.due_at(row)
        row.step, row.world_size = _storable(verdict.step), _storable(report.world_size)


def _storable(number: int | None) -> int | None:
    """A log can claim any number."""
    return number if number is not None and abs(number) <= _LARGEST_INTEGER else None
