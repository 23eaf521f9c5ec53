"""Application of a statement to a table's rows. Imports, previews and undo all use `apply_statement`."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fieldcast.app.records.arrays import (
    IMPORT_ID,
    ROW_ID,
    build_mask,
    concat_tables,
    filter_rows,
    is_in,
    is_not_null,
    list_distinct_values,
    match_rows,
    take_or_null,
    to_array,
    to_datetime64,
    to_local_times,
    to_mask,
    with_column,
)
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS, TableSchema


class RowStatus(IntEnum):
    """The effect of an incoming row on the stored table."""

    ADDED = 0
    CHANGED = 1
    UNCHANGED = 2


@dataclass(frozen=True)
class Statement:
    """One journalled change to one table. The names of the fields after `rows` are keys of `StatementRow.terms`."""

    table: str
    rows: pa.Table
    """Validated rows with unique keys. Omitted columns keep their stored values."""
    action: Literal["put", "delete", "keep"] = "put"
    """ "put" upserts `rows`. "delete" removes the rows whose keys are in `rows`.

    "keep" removes all other rows: within the period if there is one, else the named waves, else the table.
    """
    timezone: str = "UTC"
    first_day: str | None = None
    last_day: str | None = None
    first_stands: bool = False
    """If true, a later-dated call with a stored call's `call_id` is a duplicate, not a correction."""

    @property
    def schema(self) -> TableSchema:
        return TABLE_SCHEMAS[self.table]

    def list_ids(self, name: str) -> list[str]:
        """Return the distinct values of the column `name`, or an empty list if the column is absent."""
        return list_distinct_values(self.rows[name]) if name in self.rows.column_names else []


@dataclass(frozen=True)
class MergeResult:
    """Per-row statuses and the removal count of one applied statement."""

    statuses: np.ndarray
    """A `RowStatus` for each row of the statement."""
    removed_count: int = 0


def apply_statement(
    rows: pa.Table, statement: Statement, import_id: int, imported_columns: set[str]
) -> tuple[pa.Table, MergeResult]:
    """Return `rows` after `statement`. `imported_columns` names the columns that earlier statements supplied."""
    incoming_rows = statement.rows
    if statement.action != "put":
        local_tables = [_normalize_call_times(table, statement.timezone) for table in (rows, incoming_rows)]
        is_listed = match_rows(local_tables[0], local_tables[1], incoming_rows.column_names) >= 0
        is_removed = is_listed if statement.action == "delete" else _is_in_replaced_range(rows, statement) & ~is_listed
        return filter_rows(rows, ~is_removed), MergeResult(np.zeros(0, np.int8), int(is_removed.sum()))

    match_indices, is_unchanged = _match_stored_rows(rows, statement, imported_columns)
    statuses = np.full(len(incoming_rows), RowStatus.CHANGED, np.int8)
    statuses[is_unchanged], statuses[match_indices < 0] = RowStatus.UNCHANGED, RowStatus.ADDED
    is_superseded = build_mask(match_indices[~is_unchanged], len(rows))
    if statement.table == "timesheets":
        # An interviewer-day is replaced as a unit, so a day that loses or gains a row counts as changed.
        day_key = statement.schema.key
        is_unmatched = (match_rows(rows, incoming_rows, day_key) >= 0) & ~build_mask(match_indices, len(rows))
        is_superseded |= is_unmatched
        statuses[(statuses == RowStatus.ADDED) & (match_rows(incoming_rows, rows, day_key) >= 0)] = RowStatus.CHANGED
        statuses[match_rows(incoming_rows, rows.filter(is_unmatched), day_key) >= 0] = RowStatus.CHANGED

    new_rows = filter_rows(incoming_rows, ~is_unchanged)
    if len(rows):
        for name in rows.column_names:
            if name not in (*incoming_rows.column_names, ROW_ID, IMPORT_ID):
                new_rows = new_rows.append_column(name, take_or_null(rows[name], match_indices[~is_unchanged]))
    new_rows = new_rows.append_column(IMPORT_ID, pa.repeat(import_id, len(new_rows)))
    return concat_tables(filter_rows(rows, ~is_superseded), new_rows), MergeResult(statuses)


def _match_stored_rows(
    rows: pa.Table, statement: Statement, imported_columns: set[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return, per statement row, the index of its stored row (or -1) and whether the two are equal."""
    incoming_rows = statement.rows
    if not len(rows):
        return np.full(len(incoming_rows), -1, np.int32), np.zeros(len(incoming_rows), bool)
    if statement.table == "calls":
        rows, incoming_rows = (
            _normalize_call_times(rows, statement.timezone),
            _normalize_call_times(incoming_rows, statement.timezone),
        )
        match_indices = _match_calls(rows, incoming_rows, imported_columns)
    elif statement.table == "timesheets":
        extra_key = [
            name for name in ("activity", "wave") if name in incoming_rows.column_names and name in imported_columns
        ]
        match_indices = match_rows(incoming_rows, rows, [*statement.schema.key, *extra_key])
    else:
        match_indices = match_rows(incoming_rows, rows, statement.schema.key)
    is_unchanged = (match_indices >= 0) & (match_rows(incoming_rows, rows, incoming_rows.column_names) == match_indices)
    # Two rows can match one stored row when this file has a distinguishing column that earlier files lacked.
    is_ambiguous = np.bincount(match_indices + 1)[match_indices + 1] > 1
    if statement.first_stands:
        is_unchanged |= to_datetime64(take_or_null(rows["called_at"], match_indices)) < to_datetime64(
            incoming_rows["called_at"]
        )
    return match_indices, is_unchanged & ~is_ambiguous


def _normalize_call_times(calls: pa.Table, timezone: str) -> pa.Table:
    """Convert `called_at` to local time, so that a call matches whether or not it had a UTC offset."""
    if "clock" not in calls.column_names:
        return calls
    calls = with_column(calls, "called_at", to_local_times(calls, "called_at", timezone))
    return with_column(calls, "clock", is_in(calls["clock"], ["day"]))


def _match_calls(rows: pa.Table, incoming_rows: pa.Table, imported_columns: set[str]) -> np.ndarray:
    """Match calls by `call_id`, else by all the columns that this statement shares with earlier ones."""
    names = [name for name in incoming_rows.column_names if name in imported_columns - {"call_id"}]
    match_indices = match_rows(incoming_rows, rows, names)
    for omitted_columns in (["mode"], ["wave"], ["mode", "wave"]):
        # Some earlier files may have lacked a column that later files have.
        if set(omitted_columns) <= set(names) and (match_indices < 0).any():
            unmatched_indices = np.flatnonzero(
                ~build_mask(match_indices, len(rows))
                & ~np.any([is_not_null(rows[name]) for name in omitted_columns], axis=0)
            )
            partial_matches = match_rows(
                incoming_rows, rows.take(unmatched_indices), [name for name in names if name not in omitted_columns]
            )
            match_indices = np.where(
                match_indices < 0, np.append(unmatched_indices, -1)[partial_matches], match_indices
            )
    if "call_id" not in incoming_rows.column_names:
        return match_indices
    has_id = is_not_null(incoming_rows["call_id"])
    # Ids that differ only in leading zeros, which spreadsheets strip, identify the same call.
    ids = (to_array(incoming_rows["call_id"]), take_or_null(rows["call_id"], match_indices))
    match_indices[to_mask(pc.not_equal(*(pc.ascii_ltrim(column.dictionary_decode(), "0") for column in ids)))] = -1
    exact_matches = match_rows(incoming_rows, rows, ["call_id"])
    if not has_id.all():
        exact_matches = np.where(has_id, exact_matches, match_rows(incoming_rows, rows, [*names, "call_id"]))
    # Calls that differ only in `call_id` must not match the same stored row.
    match_indices[np.append(build_mask(exact_matches, len(rows)), False)[match_indices]] = -1
    return np.where(exact_matches >= 0, exact_matches, match_indices)


def _is_in_replaced_range(rows: pa.Table, statement: Statement) -> np.ndarray:
    """Return a mask of the rows within the period and waves that a "keep" statement replaces."""
    is_covered = np.full(len(rows), True)
    if not len(rows):
        return is_covered
    schema = statement.schema
    if schema.date_column:
        days = to_local_times(rows, schema.date_column, statement.timezone).astype("datetime64[D]")
        is_covered &= (days >= np.datetime64(statement.first_day)) & (days <= np.datetime64(statement.last_day))
    wave_names = statement.list_ids("wave")
    if schema.is_keyed_by_wave or (schema.date_column and wave_names):
        # Waves can overlap, and a full export of one wave must not remove rows of another.
        is_covered &= is_in(rows["wave"], wave_names) | ~is_not_null(rows["wave"])
    return is_covered
