"""Storage format 3: uploads that replace the earlier ones."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.add_column("uploads", sa.Column("replaces", sa.Boolean, nullable=False, server_default=sa.false()))
