"""Storage format 2: ended sessions, a last day for each unmasked upload, and a count of postponed tries."""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.create_table(
        "ended_sessions",
        sa.Column("digest", sa.Text),
        sa.Column("until", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="ended_sessions_pkey"),
    )
    op.add_column("diagnoses", sa.Column("postponements", sa.Integer, nullable=False, server_default="0"))
    op.add_column("uploads", sa.Column("unmasked_until", sa.DateTime))
    op.create_index("uploads_unmasked_until_index", "uploads", ["unmasked_until"])
    uploads = sa.table("uploads", sa.column("is_packed", sa.Boolean), sa.column("unmasked_until", sa.DateTime))
    tomorrow = datetime.now(UTC).replace(tzinfo=None) + timedelta(days=1)
    op.execute(uploads.update().where(~uploads.c.is_packed).values(unmasked_until=tomorrow))
