"""Storage format 3: uploads that replace the earlier ones, baselines, incidents, resolutions and notices."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.add_column("uploads", sa.Column("replaces", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("reports", sa.Column("profile", sa.LargeBinary))
    op.add_column("diagnoses", sa.Column("baseline", sa.Integer))
    for name in ("fix", "corrected_cause", "notice_link", "incident"):
        op.add_column("diagnoses", sa.Column(name, sa.Text))
    for name in ("resolved_at", "notice_due_at"):
        op.add_column("diagnoses", sa.Column(name, sa.DateTime))
    for name in ("notice_due_at", "incident"):
        op.create_index(f"diagnoses_{name}_index", "diagnoses", [name])
