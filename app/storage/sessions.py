"""A session's cookie proves itself, so only those that were ended early are stored."""

from datetime import datetime
from hashlib import sha256

from sqlalchemy import delete

from app.storage.store import Store
from app.storage.tables import EndedSessionRow, now


def end(store: Store, cookie: str, until: datetime) -> None:
    with store.database.write() as session:
        session.execute(delete(EndedSessionRow).where(EndedSessionRow.until < now()))
        session.merge(EndedSessionRow(digest=_digest(cookie), until=until))


def has_ended(store: Store, cookie: str) -> bool:
    with store.database.read() as session:
        return session.get(EndedSessionRow, _digest(cookie)) is not None


def _digest(cookie: str) -> str:
    return sha256(cookie.encode(errors="replace")).hexdigest()
