"""Copies tables between databases, with values in SQLite's storage format, which Postgres also parses."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from sqlalchemy import (
    JSON,
    Column,
    Connection,
    Date,
    DateTime,
    LargeBinary,
    Table,
    Text,
    cast,
    func,
    select,
    type_coerce,
)
from sqlalchemy.types import NullType

BATCH_SIZE = 10_000
BLOB_BATCH_SIZE = 4


def copy_tables(source: Connection, target: Connection, tables: Sequence[Table]) -> None:
    """Copy all rows of `tables`, which must be in foreign key dependency order and empty in `target`."""
    for table in tables:
        has_blobs = any(isinstance(column.type, LargeBinary) for column in table.c)
        query = select(*(_cast_to_sqlite_format(source, column) for column in table.c)).order_by(*table.primary_key)
        rows = source.execute(query, execution_options={"yield_per": BLOB_BATCH_SIZE if has_blobs else BATCH_SIZE})
        _bulk_insert(target, table, chain.from_iterable(rows.partitions()))


def _cast_to_sqlite_format(source: Connection, column: Column) -> Any:
    expression: Any = column
    if source.dialect.name != "sqlite":
        column_type = getattr(column.type, "impl_instance", column.type)
        if isinstance(column_type, JSON):
            expression = cast(column, Text)
        elif isinstance(column_type, Date | DateTime):
            expression = func.to_char(
                column, "YYYY-MM-DD" if isinstance(column_type, Date) else "YYYY-MM-DD HH24:MI:SS.US"
            )
    return type_coerce(expression, NullType())


def _bulk_insert(target: Connection, table: Table, rows: Iterable[Sequence[Any]]) -> None:
    quote = target.dialect.identifier_preparer.quote
    table_and_columns = f"{quote(table.name)} ({', '.join(quote(column.name) for column in table.c)})"
    driver_connection: Any = target.connection.driver_connection
    if target.dialect.name == "sqlite":
        driver_connection.executemany(
            f"INSERT INTO {table_and_columns} VALUES ({', '.join('?' * len(table.c))})", map(tuple, rows)
        )
        return
    with driver_connection.cursor() as cursor, cursor.copy(f"COPY {table_and_columns} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(tuple(row))
    if (id_column := table.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(quote(table.name), id_column.name)
        target.execute(select(func.setval(sequence, func.coalesce(func.max(id_column), 0) + 1, False)))
