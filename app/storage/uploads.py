"""Records an upload in a new diagnosis or in one that it joins, and takes it back if it is never acknowledged."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import IO

from sqlalchemy import ColumnElement, exists, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from app.storage import diagnoses
from app.storage.diagnoses import StoredDiagnosis, drop, locked
from app.storage.jobs import Enqueue, request_analysis
from app.storage.records import UNUSABLE, Failure
from app.storage.store import Store, discard, keep
from app.storage.tables import DiagnosisRow, TagRow, UploadRow, now

_LONGEST_UNMASKED = timedelta(days=1)
_NEVER_MASKED = Failure(code="logs-missing", message="An upload could not be masked within a day, so it was removed.")
# For how long the upload token can join a run: while parts are awaited, and where no number of them was given.
_AWAITING, _UNCOUNTED = timedelta(days=1), timedelta(hours=1)
# How long an analysis waits for further parts of a run.
_BURST = timedelta(seconds=2)


class KeyReused(Exception):
    pass


class DiagnosisGone(Exception):
    pass


@dataclass(frozen=True)
class NewUpload:
    blob: str
    size: int
    answer_by: datetime
    to: int | None = None
    replaces: bool = False
    is_sample: bool = False
    retry_key: str | None = None
    digest: str | None = None
    run_key: str | None = None
    parts: int | None = None
    name: str | None = None
    tags: Sequence[str] = ()
    exit_code: int | None = None
    ci_url: str | None = None
    expires_in: timedelta | None = None
    baseline: int | None = None
    notice_prefix: str | None = None  # Of its link, where a failure is to be announced.
    may_list: bool = True  # Else its sender must not learn an old run's link by guessing the key.


@dataclass(frozen=True)
class Accepted:
    upload: int
    is_first: bool
    diagnosis: StoredDiagnosis


def accept(store: Store, new: NewUpload, enqueue: Enqueue) -> Accepted:
    try:
        return _accept(store, new, enqueue)
    except IntegrityError:  # Another server has just taken the same run key or retry key; now we see its row.
        return _accept(store, new, enqueue)


def _accept(store: Store, new: NewUpload, enqueue: Enqueue) -> Accepted:
    with store.database.write() as session:
        if not (accepted := _repeated(session, new)):
            row = _joined(session, new) or _created(session, new)
            sent = _sent_before(session, row, new)
            upload = sent or _added(session, row, new)
            _describe(row, new)
            more_may_come = new.run_key and (row.parts is None or diagnoses.is_partial(row))
            request_analysis(session, row, enqueue, _BURST if more_may_come else timedelta())
            accepted = Accepted(upload.number, upload.is_first and not sent, diagnoses.stored(row))
    return accepted


def _repeated(session: Session, new: NewUpload) -> Accepted | None:
    if not new.retry_key:
        return None
    earlier = select(UploadRow).where(UploadRow.retry_key == new.retry_key)
    row = _live(session, session.scalar(earlier.with_only_columns(UploadRow.diagnosis)))
    if not row or not (upload := session.scalar(earlier)):
        return None
    if upload.digest != new.digest:
        raise KeyReused
    if upload.answer_by:
        upload.answer_by = max(upload.answer_by, new.answer_by)
    return Accepted(upload.number, upload.is_first, diagnoses.stored(row))


def _sent_before(session: Session, row: DiagnosisRow, new: NewUpload) -> UploadRow | None:
    """A part that comes twice does not stand in for another node's. A key of its own, or no bytes, shows nothing."""
    if new.retry_key or not (new.run_key and new.digest and new.size):
        return None
    return session.scalar(select(UploadRow).where(UploadRow.diagnosis == row.number, UploadRow.digest == new.digest))


def _joined(session: Session, new: NewUpload) -> DiagnosisRow | None:
    if new.to is not None:
        if row := _live(session, new.to):
            return row
        raise DiagnosisGone
    keyed = select(DiagnosisRow.number).where(DiagnosisRow.run_key == new.run_key)
    row = _live(session, session.scalar(keyed)) if new.run_key else None
    if row and not (new.may_list or _is_open(row) or _sent_before(session, row, new)):
        row.run_key = None
        session.flush()
        return None
    return row


def _is_open(row: DiagnosisRow) -> bool:
    age = now() - row.created_at
    return age < _UNCOUNTED if row.parts is None else diagnoses.is_partial(row) and age < _AWAITING


def _live(session: Session, number: int | None) -> DiagnosisRow | None:
    """An expired diagnosis gives up its keys here, whether or not the sweep has come by."""
    row = None if number is None else locked(session, number)
    if row and row.expires_at and row.expires_at <= now():
        drop(session, [row.number])
        return None
    return row


def _created(session: Session, new: NewUpload) -> DiagnosisRow:
    id = secrets.token_hex(16)
    row = DiagnosisRow(
        id=id,
        notice_link=new.notice_prefix and new.notice_prefix + id,
        delete_token=secrets.token_hex(16),
        created_at=now(),
        expires_at=now() + new.expires_in if new.expires_in else None,
        run_key=new.run_key,
        is_sample=new.is_sample,
    )
    session.add(row)
    session.flush()
    return row


def _added(session: Session, row: DiagnosisRow, new: NewUpload) -> UploadRow:
    upload = UploadRow(
        diagnosis=row.number,
        is_first=not session.scalar(select(exists().where(UploadRow.diagnosis == row.number, UploadRow.is_first))),
        replaces=new.replaces,
        retry_key=new.retry_key,
        digest=new.digest,
        answer_by=new.answer_by,
        blob=new.blob,
        size=new.size,
        unmasked_until=now() + _LONGEST_UNMASKED,
    )
    session.add(upload)
    keep(session, new.blob)
    row.parts_received += 1
    session.flush()
    return upload


def _describe(row: DiagnosisRow, new: NewUpload) -> None:
    row.parts = max(row.parts or 0, new.parts or 0) or None
    row.name = row.name or new.name
    row.ci_url = row.ci_url or new.ci_url
    row.baseline = new.baseline or row.baseline
    if (new.replaces or not row.exit_code) and new.exit_code is not None:
        row.exit_code = new.exit_code
    row.tags += [TagRow(tag=tag) for tag in sorted(set(new.tags) - {known.tag for known in row.tags})]


def acknowledge(store: Store, accepted: Accepted) -> Failure | None:
    """Makes the upload last, just before its sender is answered, or says why it could not be used.

    An unusable upload takes its new diagnosis with it. In a run it stays, as a part that has come.
    """
    with store.database.write() as session:
        row = locked(session, accepted.diagnosis.number)
        if not row or not (upload := session.get(UploadRow, accepted.upload)):
            raise DiagnosisGone
        upload.answer_by = None
        error = upload.error or (row.error if row.error and row.error["code"] == UNUSABLE else None)
        failure = Failure(**error) if error else None
        if failure and row.parts_received == 1 and (row.parts or 1) == 1:
            drop(session, [row.number])
        elif failure:
            upload.is_first = False
    if failure:
        store.clear_litter()
    return failure


def of_diagnosis(store: Store, number: int) -> Sequence[UploadRow]:
    with store.database.read() as session:
        return session.scalars(select(UploadRow).where(UploadRow.diagnosis == number).order_by(UploadRow.number)).all()


def replace_logs(store: Store, upload: UploadRow, pack: IO[bytes], error: Failure | None) -> bool:
    """Its spool, or its earlier pack. Nothing happens if another worker was quicker, or the upload is gone."""
    size = pack.tell()
    with store.put("logs", pack) as blob, store.database.write() as session:
        row = locked(session, upload.diagnosis) and session.get(UploadRow, upload.number)
        if row and row.blob == upload.blob:
            keep(session, blob)
            discard(session, row.blob)
            row.blob, row.size, row.is_packed, row.error = blob, size, True, error.model_dump() if error else None
            row.unmasked_until = None
            if row.replaces and not error:
                _replace_the_earlier(session, row)
            return True
    return False


def _replace_the_earlier(session: Session, upload: UploadRow) -> None:
    """Only now, so that logs which cannot be used never cost those that could."""
    query = select(UploadRow).where(UploadRow.diagnosis == upload.diagnosis, UploadRow.number < upload.number)
    earlier, diagnosis = list(session.scalars(query)), session.get_one(DiagnosisRow, upload.diagnosis)
    upload.is_first |= any(each.is_first for each in earlier)
    upload.replaces, upload.answer_by, diagnosis.parts = False, None, None
    _take_out(session, diagnosis, earlier)


def mask_description(store: Store, number: int, masked: Callable[[str], str]) -> None:
    """For the values that only its logs show to be secret."""
    with store.database.write() as session:
        if row := locked(session, number):
            row.name, row.ci_url = row.name and masked(row.name), row.ci_url and masked(row.ci_url)
            row.fix = row.fix and masked(row.fix)
            row.tags = [tag for tag in row.tags if masked(tag.tag) == tag.tag]


def remove_unmasked(store: Store) -> None:
    _for_each_diagnosis(store, UploadRow.unmasked_until <= now(), _give_up_masking)


def withdraw_unanswered(store: Store, enqueue: Enqueue, until: datetime) -> None:
    _for_each_diagnosis(store, UploadRow.answer_by <= until, partial(_withdraw, enqueue=enqueue))


def _for_each_diagnosis(
    store: Store, is_overdue: ColumnElement[bool], act: Callable[[Session, DiagnosisRow, list[UploadRow]], None]
) -> None:
    overdue = select(UploadRow).where(is_overdue)
    with store.database.read() as session:
        numbers = set(session.scalars(overdue.with_only_columns(UploadRow.diagnosis)))
    for number in numbers:
        with store.database.write() as session:
            if row := locked(session, number):
                act(session, row, list(session.scalars(overdue.where(UploadRow.diagnosis == number))))


def _take_out(session: Session, row: DiagnosisRow, uploads: list[UploadRow]) -> None:
    for upload in uploads:
        discard(session, upload.blob)
        session.delete(upload)
    row.parts_received -= len(uploads)


def _give_up_masking(session: Session, row: DiagnosisRow, uploads: list[UploadRow]) -> None:
    if uploads:
        _take_out(session, row, uploads)
        row.due_at, row.progress, row.error = None, None, _NEVER_MASKED.model_dump()


def _withdraw(session: Session, row: DiagnosisRow, uploads: list[UploadRow], enqueue: Enqueue) -> None:
    if len(uploads) == row.parts_received:
        drop(session, [row.number])
    elif uploads:
        _take_out(session, row, uploads)
        request_analysis(session, row, enqueue)
