"""Bulk transfer of rows between the database and Arrow, without creating a Python object per cell."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from pyarrow import json as arrow_json
from sqlalchemy import ARRAY, Column, ColumnElement, Double, Text, any_, cast, func, literal, select
from sqlalchemy.orm import Session

from fieldcast.app.records.arrays import IMPORT_ID, ROW_ID, TEXT, TIMESTAMP, replace_dictionary, to_array, to_text_array
from fieldcast.app.records.row_counts import load_imported_columns
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS
from fieldcast.app.records.tables import RECORD_TABLES
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.models.progress import ProgressCallback

# The importer strips control characters, so no stored value contains this separator.
SEPARATOR = "\x1f"
CELLS_PER_BATCH = 400_000
ARROW_TYPES = {
    "TEXT": TEXT,
    "DOUBLE": pa.float64(),
    "INTEGER": pa.int64(),
    "BIGINT": pa.int64(),
    "BOOLEAN": pa.bool_(),
    "DATE": pa.date32(),
    "DATETIME": TIMESTAMP,
}
ARROW_NAME_BY_SQL_NAME = {"id": ROW_ID, "import_id": IMPORT_ID}


def is_sqlite(session: Session) -> bool:
    return session.get_bind().dialect.name == "sqlite"


def build_in_condition(session: Session, column: Column, values: Sequence[Any]) -> ColumnElement[bool]:
    """Return `column IN values` with a single bound parameter, to stay under the driver's parameter limit."""
    if is_sqlite(session):
        return column.in_(select(func.json_each(json.dumps(values)).table_valued("value").c.value))
    return column == any_(literal(values, ARRAY(column.type)))


def list_value_columns(table: str) -> list[str]:
    """Return the names of the SQL columns of `table` that hold imported values."""
    return [
        column.name for column in RECORD_TABLES[table].c if column.name not in ("id", "survey_id", "import_id", "held")
    ]


def read_rows(
    session: Session, survey: SurveyRow, table: str, where: ColumnElement[bool], names: Sequence[str] | None = None
) -> pa.Table:
    """Read the rows that match `where`, in unspecified order.

    The database aggregates each column into one delimited string, which Arrow then splits.
    """
    columns = [RECORD_TABLES[table].c[name] for name in names or list_value_columns(table)]
    # SQLite aggregates much faster with its default comma. The row count reveals values that contain one.
    separator = "," if is_sqlite(session) else SEPARATOR
    row_count, texts = _aggregate_columns(session, columns, where, separator)
    if separator == "," and any(text and text.count(",") >= row_count for name, text in texts.items() if name != "own"):
        row_count, texts = _aggregate_columns(session, columns, where, separator := SEPARATOR)
    arrays: dict[str, pa.Array] = {}
    for column in columns:
        text, arrow_type = texts.pop(column.name), ARROW_TYPES[str(column.type)]
        if column.name == "own":
            arrays |= _decode_extra_columns(
                text, sorted(load_imported_columns(session, survey, table) - set(TABLE_SCHEMAS[table].column_names))
            )
        else:
            arrays[ARROW_NAME_BY_SQL_NAME.get(column.name, column.name)] = _split_column(
                text, separator, row_count, arrow_type
            )
    return pa.table(arrays)


def _aggregate_columns(
    session: Session, columns: list[Column], where: ColumnElement[bool], separator: str
) -> tuple[int, dict[str, str | None]]:
    """Return the row count and, by column name, the column's values joined into one string."""
    aggregates = (
        func.group_concat(_cast_to_text(session, column), type_=Text)
        if separator == "," and column.name != "own"
        else func.aggregate_strings(_cast_to_text(session, column), SEPARATOR)
        for column in columns
    )
    row_count, *texts = session.execute(select(func.count(), *aggregates).where(where)).one()
    return row_count, {column.name: text for column, text in zip(columns, texts, strict=True)}


def _cast_to_text(session: Session, column: Column) -> ColumnElement[str]:
    if isinstance(column.type, Double) and is_sqlite(session):
        # SQLite's CAST keeps 15 significant digits; `quote` keeps full precision.
        return func.replace(func.quote(column), "NULL", "")
    text = column if isinstance(column.type, Text) or is_sqlite(session) else cast(column, Text)
    return func.coalesce(text, literal("")) if column.nullable else text


def _split_column(text: str | None, separator: str, row_count: int, arrow_type: pa.DataType) -> pa.Array:
    if len(text or "") < row_count or not row_count:
        return pa.nulls(row_count, arrow_type)
    cells = pc.split_pattern(pa.array([text], pa.string()), separator).flatten()
    if arrow_type == TEXT:
        encoded = cells.dictionary_encode()
        return replace_dictionary(encoded, _replace_empty_with_null(encoded.dictionary))
    cells = _replace_empty_with_null(cells)
    return cells.cast(pa.timestamp("us")).cast(TIMESTAMP) if arrow_type == TIMESTAMP else cells.cast(arrow_type)


def _replace_empty_with_null(cells: pa.Array) -> pa.Array:
    is_empty = pc.equal(cells, "")
    return pc.if_else(is_empty, None, cells) if is_empty.true_count else cells


def _decode_extra_columns(text: str | None, names: list[str]) -> dict[str, pa.Array]:
    """Parse the aggregated JSON objects of the SQL column `own` into a text array for each of `names`."""
    if not text or not names:
        return {name: pa.nulls(0, TEXT) for name in names}
    lines = text.encode().replace(SEPARATOR.encode(), b"\n")
    schema = pa.schema([(name, pa.string()) for name in names])
    parse_options = arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    table = arrow_json.read_json(pa.BufferReader(lines), arrow_json.ReadOptions(block_size=1 << 26), parse_options)
    return {name: to_text_array(table[name]) for name in names}


def _encode_extra_columns(rows: pa.Table, names: list[str]) -> pa.Array:
    """Encode the columns `names` as one JSON object per row, omitting nulls."""
    members = []
    for name in names:
        values = to_array(rows[name]).dictionary.to_pylist()
        texts = [f",{json.dumps(name)}:{json.dumps(value, ensure_ascii=False)}" for value in values]
        members.append(pa.array(texts, pa.large_string()).take(to_array(rows[name]).indices).fill_null(""))
    if not members:
        return pa.repeat("{}", len(rows))
    start, end, empty_string = (pa.scalar(text, pa.large_string()) for text in ("{", "}", ""))
    body = pc.utf8_ltrim(pc.binary_join_element_wise(*members, empty_string), ",")
    return pc.binary_join_element_wise(start, body, end, empty_string)


def delete_rows_by_id(session: Session, table: str, ids: list[int]) -> None:
    if ids:
        session.execute(
            RECORD_TABLES[table].delete().where(build_in_condition(session, RECORD_TABLES[table].c.id, ids))
        )


def insert_rows(session: Session, survey: SurveyRow, table: str, rows: pa.Table, progress: ProgressCallback) -> None:
    """Insert `rows` in batches: with COPY on Postgres, and with multi-row INSERT on SQLite."""
    schema = TABLE_SCHEMAS[table]
    columns = {"import_id": rows[IMPORT_ID]}
    columns |= {
        name: rows[name] for name in list_value_columns(table) if name != "own" and rows[name].null_count < len(rows)
    }
    if schema.date_column:
        columns["held"] = rows["held"]
    if schema.allows_extra_columns:
        extra_names = [name for name in rows.column_names if name not in (*schema.column_names, ROW_ID, IMPORT_ID)]
        columns["own"] = _encode_extra_columns(rows, sorted(extra_names))
    # Inserting in index order appends to the index and makes later reads sequential.
    order = pc.sort_indices(rows[schema.date_column]) if schema.date_column else pa.array(np.arange(len(rows)))
    rows, batch_size = pa.table(columns), CELLS_PER_BATCH // len(columns)
    names = ", ".join(f'"{name}"' for name in (*columns, "survey_id"))
    connection: Any = session.connection().connection.driver_connection
    for start in range(0, len(rows), batch_size):
        progress(start / len(rows), f"Storing {table}")
        batch_rows = rows.take(order[start : start + batch_size])
        batch = pa.table({name: _to_storage_format(to_array(batch_rows[name])) for name in columns})
        batch = batch.append_column("survey_id", pa.repeat(survey.id, len(batch)))
        if is_sqlite(session):
            _insert_values(connection, f"INSERT INTO {table} ({names}) VALUES ", batch)
        else:
            _copy_batch(connection, f"COPY {table} ({names}) FROM STDIN (FORMAT csv)", batch)


def _to_storage_format(column: pa.Array) -> pa.Array:
    """Decode text and format dates and timestamps as SQLAlchemy does on SQLite, so that its comparisons hold."""
    if column.type == TIMESTAMP:
        column = column.cast(pa.timestamp("us"))
    if column.type == TEXT:
        return column.dictionary_decode()
    return column.cast(pa.string()) if pa.types.is_temporal(column.type) else column


def _copy_batch(connection: Any, command: str, batch: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    csv.write_csv(batch, sink, csv.WriteOptions(include_header=False))
    with connection.cursor() as cursor, cursor.copy(command) as copy:
        copy.write(memoryview(sink.getvalue()))


def _insert_values(connection: Any, command: str, batch: pa.Table) -> None:
    """Insert 100 rows per statement, which SQLite executes about twice as fast as single-row statements."""
    cells = np.empty((len(batch), batch.num_columns), object)
    for index, column in enumerate(batch.columns):
        # NumPy would convert integers with nulls to floats, and NaN is not NULL.
        is_numeric_with_nulls = column.null_count and not pa.types.is_string(column.type)
        cells[:, index] = column.to_pylist() if is_numeric_with_nulls else column.to_numpy()
    placeholders, grouped_row_count = f"({','.join('?' * batch.num_columns)})", len(cells) // 100 * 100
    connection.executemany(
        command + ",".join([placeholders] * 100), cells[:grouped_row_count].reshape(-1, 100 * cells.shape[1]).tolist()
    )
    connection.executemany(command + placeholders, cells[grouped_row_count:].tolist())
