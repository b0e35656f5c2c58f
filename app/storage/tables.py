"""The database's tables. Any change here needs a migration."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, DateTime, Dialect, ForeignKey, Index, MetaData, Text, TypeDecorator, false
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship


def now() -> datetime:
    return datetime.now(UTC)


class _Instant(TypeDecorator[datetime]):
    """Kept as UTC without a zone, because SQLite has none."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value.astimezone(UTC).replace(tzinfo=None) if value else None

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value.replace(tzinfo=UTC) if value else None


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "%(table_name)s_pkey",
            "fk": "%(table_name)s_%(column_0_name)s_fkey",
            "uq": "%(table_name)s_%(column_0_name)s_key",
            "ix": "%(table_name)s_%(column_0_name)s_index",
        }
    )
    type_annotation_map = {str: Text, datetime: _Instant, dict[str, Any]: JSON(none_as_null=True)}  # noqa: RUF012


def _of_diagnosis(**options: Any) -> Mapped[int]:
    return mapped_column(ForeignKey("diagnoses.number", ondelete="CASCADE"), **options)


class TagRow(Base):
    __tablename__ = "tags"

    diagnosis: Mapped[int] = _of_diagnosis(primary_key=True)
    tag: Mapped[str] = mapped_column(primary_key=True, index=True)


class DiagnosisRow(Base):
    __tablename__ = "diagnoses"
    __table_args__ = {"sqlite_autoincrement": True}  # noqa: RUF012

    # The queue and the server's log use the number, because the id gives access.
    number: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    delete_token: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(index=True)
    expires_at: Mapped[datetime | None] = mapped_column(index=True)

    is_sample: Mapped[bool]  # Then it says nothing about this site's jobs or hosts.
    name: Mapped[str | None]
    exit_code: Mapped[int | None] = mapped_column(BigInteger)
    ci_url: Mapped[str | None]
    tags: Mapped[list[TagRow]] = relationship(lazy="selectin", order_by=TagRow.tag, cascade="all, delete-orphan")
    run_key: Mapped[str | None] = mapped_column(unique=True)
    parts: Mapped[int | None]
    parts_received: Mapped[int] = mapped_column(default=0)
    baseline: Mapped[int | None]  # Another diagnosis's number. It may be gone.

    # What its owner recorded.
    fix: Mapped[str | None]
    corrected_cause: Mapped[str | None]
    resolved_at: Mapped[datetime | None]

    # The link is set until a failure has been announced, and the time once there is one.
    notice_link: Mapped[str | None]
    notice_due_at: Mapped[datetime | None] = mapped_column(index=True)

    # Every request for an analysis is a new revision. `due_at` is set while the latest one has not ended.
    revision: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[datetime | None] = mapped_column(index=True)
    tries: Mapped[int] = mapped_column(default=0)
    postponements: Mapped[int] = mapped_column(default=0, server_default="0")
    progress: Mapped[dict[str, Any] | None]
    error: Mapped[dict[str, Any] | None]

    # Copied from the stored report, for the history.
    report_revision: Mapped[int] = mapped_column(default=0)
    verdict: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    world_size: Mapped[int | None] = mapped_column(BigInteger)
    cause: Mapped[str | None] = mapped_column(index=True)
    fingerprint: Mapped[str | None] = mapped_column(index=True)
    incident: Mapped[str | None] = mapped_column(index=True)  # Null in format 1's, until they are analysed again.
    step: Mapped[int | None] = mapped_column(BigInteger)


class UploadRow(Base):
    __tablename__ = "uploads"
    __table_args__ = {"sqlite_autoincrement": True}  # noqa: RUF012

    number: Mapped[int] = mapped_column(primary_key=True)
    diagnosis: Mapped[int] = _of_diagnosis(index=True)
    is_first: Mapped[bool]  # It gets the delete token. If it is refused or taken back, the next upload does.
    # The earlier ones, once it is packed.
    replaces: Mapped[bool] = mapped_column(default=False, server_default=false())
    retry_key: Mapped[str | None] = mapped_column(unique=True)
    digest: Mapped[str | None]
    # Set until the sender is answered. Past this time its server must have died, and the upload is taken back.
    answer_by: Mapped[datetime | None] = mapped_column(index=True)

    # The raw spool at first, then the pack of masked logs.
    blob: Mapped[str]
    size: Mapped[int] = mapped_column(BigInteger)
    is_packed: Mapped[bool] = mapped_column(default=False)
    unmasked_until: Mapped[datetime | None] = mapped_column(index=True)  # Then a spool goes, packed or not.
    error: Mapped[dict[str, Any] | None]


class ReportRow(Base):
    """All are JSON, compressed with Zstandard."""

    __tablename__ = "reports"

    diagnosis: Mapped[int] = _of_diagnosis(primary_key=True)
    report: Mapped[bytes]
    attribution: Mapped[bytes]
    profile: Mapped[bytes | None]


class HostRow(Base):
    __tablename__ = "hosts"
    __table_args__ = (Index(None, "blamed", "host"),)

    diagnosis: Mapped[int] = _of_diagnosis(primary_key=True)
    host: Mapped[str] = mapped_column(primary_key=True, index=True)
    blamed: Mapped[bool]


class EndedSessionRow(Base):
    __tablename__ = "ended_sessions"

    digest: Mapped[str] = mapped_column(primary_key=True)
    until: Mapped[datetime]


class LitterRow(Base):
    """A blob to remove. Only blobs named here ever are, so a wrong or restored database cannot cost any logs."""

    __tablename__ = "litter"

    blob: Mapped[str] = mapped_column(primary_key=True)
    due_at: Mapped[datetime]
