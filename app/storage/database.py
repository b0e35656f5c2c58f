"""Connects to SQLite or PostgreSQL, runs transactions, and brings the schema up to date."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from sqlalchemy import URL, Connection, create_engine, event, text
from sqlalchemy.orm import Session

from app.storage.errors import StorageError

_MIGRATION_LOCK = int.from_bytes(b"ranklane")
_SQLITE_PRAGMAS = ("auto_vacuum=FULL", "journal_mode=WAL", "foreign_keys=ON", "secure_delete=ON")


class Database:
    def __init__(self, url: URL) -> None:
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.engine = create_engine(
            url,
            hide_parameters=True,  # They hold link ids, and errors end up in the server's log.
            pool_pre_ping=not self.is_sqlite,
            connect_args={"timeout": 60} if self.is_sqlite else {"connect_timeout": 5},
        )
        self._writer = self.engine.execution_options(writes=True)
        # SQLite makes writers poll for their turn, which is slow and unfair when there are many.
        self._turn = threading.Lock() if self.is_sqlite else nullcontext()
        if self.is_sqlite:
            event.listen(self.engine, "connect", _configure_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)

    def read(self) -> Session:
        return Session(self.engine)

    @contextmanager
    def write(self) -> Iterator[Session]:
        with self._turn, Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session

    def migrate(self) -> None:
        """Safe when several servers start at once, and when one is killed half-way."""
        from alembic import command, config, util

        with self._writer.begin() as connection:
            if not self.is_sqlite:
                connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
            try:
                command.upgrade(settings, "head")
            except util.CommandError as error:
                raise StorageError(f"the database was written by a newer version of ranklane ({error})") from error

    def shrink(self) -> None:
        """Empties the write-ahead log, which still holds deleted rows. PostgreSQL's own vacuum removes them."""
        if self.is_sqlite:
            with self.engine.connect() as connection:
                connection.connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None
    is_new = connection.execute("PRAGMA page_count").fetchone() == (0,)
    # Setting auto_vacuum writes, which must not be needed to read from a full disk.
    for pragma in _SQLITE_PRAGMAS if is_new else _SQLITE_PRAGMAS[1:]:
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    # A transaction that asks for the write lock only at its first write fails at once instead of waiting its turn.
    connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")
