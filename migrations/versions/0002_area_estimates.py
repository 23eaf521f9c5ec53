"""Area estimates"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "area_estimates",
        sa.Column("population_id", sa.Integer(), nullable=True),
        sa.Column("method", sa.String(), nullable=True),
        sa.Column("outlines", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("survey_id", sa.Integer(), nullable=False),
        sa.Column("wave", sa.String(), nullable=True),
        sa.Column("dataset_id", sa.Integer(), nullable=True),
        sa.Column("source", sa.String(), nullable=False),
        sa.Column("options", sa.JSON(), nullable=False),
        sa.Column("data_version", sa.Integer(), nullable=True),
        sa.Column("report", sa.LargeBinary(), nullable=True),
        sa.Column("requested_by", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["dataset_id"], ["datasets.id"], name=op.f("fk_area_estimates_dataset_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["population_id"], ["datasets.id"], name=op.f("fk_area_estimates_population_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["survey_id"], ["surveys.id"], name=op.f("fk_area_estimates_survey_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_area_estimates")),
        sqlite_autoincrement=True,
    )
    with op.batch_alter_table("area_estimates", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_area_estimates_dataset_id"), ["dataset_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_area_estimates_population_id"), ["population_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_area_estimates_survey_id"), ["survey_id"], unique=False)
