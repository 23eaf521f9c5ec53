"""Normalises shifts, minutes and weekly totals to one timesheet row per interviewer, day and activity."""

import numpy as np
import pyarrow as pa

from fieldcast.app.imports import datetime_columns
from fieldcast.app.imports.row_errors import RowErrorCollector
from fieldcast.app.imports.type_conversion import coalesce_text
from fieldcast.app.records import arrays
from fieldcast.app.records.arrays import factorize_rows, is_not_null, repeat_text, with_column
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS

SUMMED_COLUMNS = ("hours", "travel_hours", "expenses")


def derive_timesheet_columns(rows: pa.Table, errors: RowErrorCollector) -> pa.Table:
    """Derive `date`, `hours` and `activity` from component columns. A week is dated by its first day."""
    mapped_rows, names = errors.mapped_rows, rows.column_names
    if "date" not in names:
        name = "week_starting" if "week_starting" in names else "week_ending"
        errors.add(
            ~is_not_null(mapped_rows.cells[name]),
            name,
            "the cell is blank",
            "Every row needs its date.",
            reason="missing-value",
        )
        days_since_start = np.timedelta64(6 if name == "week_ending" else 0, "D")
        rows = with_column(rows, "date", arrays.to_datetime64(rows[name]).astype("datetime64[D]") - days_since_start)
    hours = rows["hours"].to_numpy() if "hours" in names else np.full(len(rows), np.nan)
    if "minutes" in names:
        # With integer hours, under 60 minutes is the remainder. Otherwise the minutes duplicate the hours.
        minutes_as_hours = rows["minutes"].to_numpy() / 60
        hours = np.where(
            np.isnan(hours),
            minutes_as_hours,
            hours + np.where((hours % 1 == 0) & (minutes_as_hours < 1), minutes_as_hours, 0),
        )
    if {"start_time", "end_time"} <= set(mapped_rows.cells):
        hours = np.where(np.isnan(hours), datetime_columns.compute_shift_hours(mapped_rows, errors), hours)
    source_column = next((name for name in ("hours", "minutes", "end_time") if name in mapped_rows.cells), "hours")
    errors.add(
        np.isnan(hours) & ~errors.is_invalid,
        source_column,
        "the hours are not given",
        "Every row needs its hours.",
        reason="missing-value",
    )
    default_activity = repeat_text("field", len(rows))
    rows = with_column(
        rows,
        "activity",
        coalesce_text(arrays.to_array(rows["activity"]), default_activity) if "activity" in names else default_activity,
    )
    rows = with_column(rows, "hours", hours)
    return rows.select([name for name in TABLE_SCHEMAS["timesheets"].column_names if name in rows.column_names])


def aggregate_daily_rows(rows: pa.Table, *, is_weekly: bool) -> tuple[pa.Table, np.ndarray]:
    """Sum rows per day and activity. Return the totals and, per input row, its indices in them.

    A weekly row is split evenly over seven days, since a payroll week need not align with a wave's weeks.
    """
    row_count, days_per_row = len(rows), 7 if is_weekly else 1
    if is_weekly:
        rows = rows.take(np.repeat(np.arange(row_count), 7))
        dates = arrays.to_datetime64(rows["date"]).astype("datetime64[D]") + np.tile(np.arange(7), row_count)
        rows = with_column(rows, "date", dates)
    summed_names = [name for name in SUMMED_COLUMNS if name in rows.column_names]
    codes = factorize_rows(rows, [name for name in rows.column_names if name not in summed_names])
    _, first_indices, group_indices = np.unique(codes, return_index=True, return_inverse=True)
    totals = rows.take(first_indices)
    for name in summed_names:
        values = rows[name].to_numpy() / days_per_row
        # Rounding makes the floating-point sum independent of row order.
        total = np.bincount(group_indices, np.nan_to_num(values), len(first_indices)).astype(float).round(10)
        totals = with_column(
            totals, name, pa.array(total, mask=np.bincount(group_indices, ~np.isnan(values), len(first_indices)) == 0)
        )
    return totals, group_indices.reshape(row_count, days_per_row)
