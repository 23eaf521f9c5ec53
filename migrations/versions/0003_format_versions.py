"""Format versions of stored results, and the code version of the latest refit"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for table_name in ("runs", "studies", "weightings", "area_estimates"):
        op.add_column(table_name, sa.Column("format_version", sa.Integer(), nullable=False, server_default="1"))
    op.add_column("fits", sa.Column("code_version", sa.String(), nullable=True))
