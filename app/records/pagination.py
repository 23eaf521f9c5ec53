"""Keyset pagination of stored rows, which is stable under concurrent imports."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, NaiveDatetime, TypeAdapter
from sqlalchemy import select, tuple_
from sqlalchemy.orm import Session

from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.records.queries import to_importable_row
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS
from fieldcast.app.records.tables import RECORD_TABLES
from fieldcast.app.surveys.tables import SurveyRow

# Postgres rejects NUL in text, and both databases reject integers wider than 64 bits.
CURSOR_TYPES: dict[str, Any] = {
    "str": Annotated[str, Field(pattern=r"^[^\x00]*$")],
    "int": Annotated[int, Field(ge=0, lt=2**63)],
    "datetime": NaiveDatetime,
}


@dataclass(frozen=True)
class RowPage:
    """One page of a table's rows."""

    rows: list[dict[str, Any]]
    next: str | None
    """Give this as `after` to get the next page; null on the last."""


def load_row_page(
    session: Session, survey: SurveyRow, table: str, after: str | None, limit: int, held: bool, **filters: str | None
) -> RowPage:
    """Return up to `limit` rows after the cursor `after`. `held` selects the quarantined rows instead."""
    schema, sql_table = TABLE_SCHEMAS[table], RECORD_TABLES[table]
    order_columns = [sql_table.c[name] for name in ((schema.date_column, "id") if schema.date_column else schema.key)]
    cursor_types = tuple(
        CURSOR_TYPES.get(column.type.python_type.__name__, column.type.python_type) for column in order_columns
    )
    cursor_adapter: TypeAdapter = TypeAdapter(tuple[cursor_types])  # type: ignore[valid-type]
    conditions: dict[str, Any] = {name: value for name, value in filters.items() if value is not None}
    if held or schema.date_column:
        conditions["held"] = held
    if unknown_columns := [name for name in conditions if name not in sql_table.c]:
        raise InvalidInputError(
            f"The {table} table cannot be filtered by {unknown_columns[0]}.", reason="invalid-filter"
        )

    query = select(sql_table).filter_by(survey_id=survey.id, **conditions).order_by(*order_columns).limit(limit + 1)
    if after:
        try:
            query = query.where(tuple_(*order_columns) > cursor_adapter.validate_json(urlsafe_b64decode(after)))
        except ValueError:
            raise InvalidInputError(
                f"after: {after[:80]!r} is not a `next` cursor of the {table} table.", reason="invalid-cursor"
            ) from None
    fetched_rows = session.execute(query).all()
    rows = fetched_rows[:limit]
    last_key = tuple(rows[-1]._mapping[column] for column in order_columns) if len(fetched_rows) > limit else None
    next_cursor = urlsafe_b64encode(cursor_adapter.dump_json(last_key)).decode() if last_key else None
    return RowPage([to_importable_row(table, row) for row in rows], next_cursor)
