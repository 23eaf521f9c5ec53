"""SQL tables: the current rows of each `TableSchema`, and the journal of statements that produced them."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    text,
)
from sqlalchemy.orm import Mapped, mapped_column

from fieldcast.app.core.database import Base, utc_now
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS, TableSchema

SQL_TYPES: dict[str, Any] = {
    **dict.fromkeys(["id", "text", "choice"], Text),
    **dict.fromkeys(["number", "hours", "fraction"], Double),
    **dict.fromkeys(["integer", "flag"], Integer),
    "date": Date,
    "timestamp": DateTime,
}


def _build_sql_table(schema: TableSchema) -> Table:
    schema_items: list[Any] = [
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("survey_id", ForeignKey("surveys.id", ondelete="CASCADE"), nullable=False),
        Column("import_id", Integer, nullable=False),
        *(Column(field.name, SQL_TYPES[field.data_type], nullable=not field.is_required) for field in schema.fields),
    ]
    if schema.allows_extra_columns:
        # User-defined extra columns, as a JSON object of text values.
        schema_items.append(Column("own", Text, nullable=False))
    if schema.date_column:
        # `held` marks a quarantined row: stored, but excluded from results until a wave covers its date.
        schema_items += [Column("held", Boolean, nullable=False), Index(None, "survey_id", "held", schema.date_column)]
    else:
        schema_items.append(Index(None, "survey_id", *schema.key, unique=True))
    if schema.name == "calls":
        # `clock` qualifies `called_at`: "local", "utc", or "day" (no time). The survey's zone may be set later.
        has_call_id = text("call_id IS NOT NULL")
        schema_items.append(Column("clock", Text, nullable=False))
        schema_items.append(
            Index(None, "survey_id", "call_id", unique=True, sqlite_where=has_call_id, postgresql_where=has_call_id)
        )
    return Table(schema.name, Base.metadata, *schema_items)


RECORD_TABLES = {name: _build_sql_table(schema) for name, schema in TABLE_SCHEMAS.items()}


class StatementRow(Base):
    """The change that one file or edit made to one table. Replaying them in id order rebuilds the rows."""

    __tablename__ = "statements"
    __table_args__ = (Index(None, "survey_id", "table_name"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    survey_id: Mapped[int] = mapped_column(ForeignKey("surveys.id", ondelete="CASCADE"))
    import_id: Mapped[int]
    table_name: Mapped[str]
    column_names: Mapped[list[Any]]
    people: Mapped[list[Any]]
    """The distinct interviewer ids in `rows`, so that imports can check ids without decoding the journal."""
    terms: Mapped[dict[str, Any]]
    """The other fields of the `Statement`, and the partitions that its import changed."""
    rows: Mapped[bytes] = mapped_column(LargeBinary, deferred=True)
    """An Arrow IPC stream."""


class Import(Base):
    """The history record of a file upload, an API push of rows, or a form edit."""

    __tablename__ = "imports"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    survey_id: Mapped[int] = mapped_column(ForeignKey("surveys.id", ondelete="CASCADE"), index=True)
    made_by: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
    title: Mapped[str] = mapped_column(default="")
    state: Mapped[str]
    """draft, queued, done, failed or undone."""
    changed: Mapped[bool] = mapped_column(default=False)
    options: Mapped[dict[str, Any]] = mapped_column(default=dict)
    files: Mapped[list[Any]] = mapped_column(default=list)
    """A `FileReport` for each table read."""
    settings_changes: Mapped[list[Any]] = mapped_column(default=list)
    """`[key path, old value, new value]` for each setting that the import supplied."""
    error: Mapped[str | None]
    held_rows: Mapped[bytes | None] = mapped_column(LargeBinary, deferred=True)
    """A zip archive of CSV files with the held-back rows and their reasons."""
    undone_by: Mapped[str | None]
    undone_at: Mapped[datetime | None]
