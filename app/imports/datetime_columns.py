"""Builds dates and call times from one or more mapped columns."""

from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fieldcast.app.imports import dates
from fieldcast.app.imports.column_mapping import MappedRows
from fieldcast.app.imports.dates import DATE_ORDERS, SECONDS_PER_DAY, DateOrder, ParsedTimestamps
from fieldcast.app.imports.reports import ImportRejectedError, RowError
from fieldcast.app.imports.row_errors import RowErrorCollector
from fieldcast.app.records.arrays import (
    is_not_null,
    match_rows,
    repeat_text,
    replace_dictionary,
    to_local_times,
    to_mask,
)
from fieldcast.app.records.quarantine import NO_MARGIN, compute_wave_intervals, count_containing_waves
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS

SECOND = np.timedelta64(1, "s")
DATE_ORDER_REMEDY = "Say which with the option date_order (day-first or month-first), or write dates as 2024-01-31."
CLOCKS = pa.array(["day", "local", "utc"])


def expand_to_rows(column: pa.DictionaryArray, values: np.ndarray, fill_value: object = np.nan) -> np.ndarray:
    """Expand one value per dictionary entry of `column` to one per row, with `fill_value` for nulls."""
    return np.append(values, np.array([fill_value], values.dtype))[column.indices.fill_null(-1).to_numpy()]


def infer_date_order(
    mapped_rows: MappedRows, names: list[str], waves: pa.Table, errors: RowErrorCollector
) -> tuple[DateOrder, str | None]:
    """Infer one date order for the file. Also return a note if the wave dates decided it; raise if ambiguous."""
    if mapped_rows.layout.date_order:
        return mapped_rows.layout.date_order, None
    dates_by_column = {name: dates.extract_numeric_dates(mapped_rows.cells[name].dictionary) for name in names}
    date_texts = pa.concat_arrays([pa.array([], pa.string()), *dates_by_column.values()])
    day_first, month_first = (dates.parse_timestamps(date_texts, date_order).times for date_order in DATE_ORDERS)
    is_ambiguous = ~np.isnat(day_first) & ~np.isnat(month_first) & (day_first != month_first)
    detected_orders = [
        date_order
        for date_order, times, other_times in zip(
            DATE_ORDERS, (day_first, month_first), (month_first, day_first), strict=True
        )
        if (np.isnat(other_times) & ~np.isnat(times)).any()
    ]
    if len(detected_orders) == 1 or not is_ambiguous.any():
        return (detected_orders or DATE_ORDERS)[0], None
    if not detected_orders and not pc.match_substring(date_texts, ".").false_count:
        return "day-first", None
    # Only calls and timesheets must fall within the waves; new waves, pay rates and leave need not.
    if not detected_orders and len(waves) and TABLE_SCHEMAS[str(mapped_rows.layout.table)].date_column:
        fits_waves = [
            bool(count_containing_waves(times[is_ambiguous], waves, NO_MARGIN).all())
            for times in (day_first, month_first)
        ]
        if fits_waves[0] != fits_waves[1]:
            date_order = DATE_ORDERS[fits_waves.index(True)]
            return date_order, f"Dates were read {date_order}, since only then do they all fall within the waves."
    example = date_texts[int(np.argmax(is_ambiguous))].as_py()
    name = next(name for name in names if example in dates_by_column[name].to_pylist())
    mask = to_mask(
        replace_dictionary(mapped_rows.cells[name], pc.match_substring(mapped_rows.cells[name].dictionary, example))
    )
    problem = "could have the day or the month first" + (
        ", and the file has dates of both kinds" if detected_orders else ""
    )
    raise errors.build_rejection(mask, name, problem, DATE_ORDER_REMEDY, reason="ambiguous-date-order")


def parse_timestamp_column(
    mapped_rows: MappedRows, name: str, date_order: DateOrder, errors: RowErrorCollector
) -> ParsedTimestamps:
    column = mapped_rows.cells[name]
    timestamps = dates.parse_timestamps(column.dictionary, date_order)
    times = expand_to_rows(column, timestamps.times, "NaT")
    # Payroll systems use the year 9999 for "no end date".
    is_open_ended = times >= np.datetime64("9000") if name == "end_date" else np.zeros(len(times), bool)
    times[(times < dates.MIN_TIMESTAMP) | (times >= dates.MAX_TIMESTAMP)] = np.datetime64("NaT", "s")
    example = "2024-01-31 14:30" if name == "called_at" else "2024-01-31"
    errors.add(
        np.isnat(times) & is_not_null(column) & ~is_open_ended,
        name,
        "is not a date",
        f"Write it like {example}.",
        reason="invalid-date",
    )
    offsets = (
        None
        if timestamps.offsets is None or np.isnan(timestamps.offsets).all()
        else expand_to_rows(column, timestamps.offsets)
    )
    return ParsedTimestamps(times, expand_to_rows(column, timestamps.has_time, False), offsets)


def parse_date_column(
    mapped_rows: MappedRows, name: str, date_order: DateOrder, timezone: str, errors: RowErrorCollector
) -> np.ndarray:
    """Parse a date column. A time with an offset is converted to `timezone`, except midnight, which is a date."""
    timestamps = parse_timestamp_column(mapped_rows, name, date_order, errors)
    days = timestamps.times.astype("datetime64[D]")
    # UTC is the default of a survey with no time zone, so its dates are taken as written.
    if timestamps.offsets is None or timezone == "UTC":
        return days
    utc_times = timestamps.times - np.nan_to_num(timestamps.offsets).astype("int64") * SECOND
    local_times = to_local_times(pa.table({name: utc_times, "clock": repeat_text("utc", len(days))}), name, timezone)
    return np.where(
        np.isnan(timestamps.offsets) | (timestamps.times == days), days, local_times.astype("datetime64[D]")
    )


def parse_time_column(mapped_rows: MappedRows, name: str, errors: RowErrorCollector) -> np.ndarray:
    """Parse a column of times of day to seconds since midnight, with NaN if blank or invalid."""
    column = mapped_rows.cells[name]
    seconds = expand_to_rows(column, dates.parse_distinct_values(column.dictionary, dates.parse_time_seconds))
    errors.add(
        np.isnan(seconds) & is_not_null(column),
        name,
        "is not a time of day",
        "Write it like 14:30.",
        reason="invalid-time",
    )
    return seconds


def _parse_integer_column(mapped_rows: MappedRows, name: str, maximum: int, errors: RowErrorCollector) -> np.ndarray:
    def parse_integer(text: str) -> float:
        text = text.removesuffix(".0")
        number = int(text) if text.isdecimal() and len(text) < 5 else -1
        if name == "month" and number < 0:
            number = dates.parse_month_name(text) or -1
        return number if 0 <= number <= maximum else np.nan

    if name not in mapped_rows.cells:
        return np.full(len(mapped_rows), np.nan)
    values = expand_to_rows(
        mapped_rows.cells[name], dates.parse_distinct_values(mapped_rows.cells[name].dictionary, parse_integer)
    )
    errors.add(
        np.isnan(values) & is_not_null(mapped_rows.cells[name]),
        name,
        f"is not a valid {name}",
        f"Give a number up to {maximum}.",
        reason="invalid-date",
    )
    return values


def build_call_times(
    mapped_rows: MappedRows,
    date_order: DateOrder,
    waves: pa.Table,
    wave_column: pa.Array | None,
    errors: RowErrorCollector,
) -> dict[str, pa.Array]:
    """Return `called_at` and `clock`. Times with an offset or zone are stored in UTC, others as written."""
    if "called_at" in mapped_rows.cells:
        timestamps = parse_timestamp_column(mapped_rows, "called_at", date_order, errors)
        times, has_time, offsets = timestamps.times, timestamps.has_time, timestamps.offsets
    else:
        times, has_time, offsets = (
            _build_dates_from_components(mapped_rows, waves, wave_column, errors),
            np.zeros(len(mapped_rows), bool),
            None,
        )
    if "time" in mapped_rows.cells or "hour" in mapped_rows.cells:
        if "time" in mapped_rows.cells:
            day_seconds = parse_time_column(mapped_rows, "time", errors)
        else:
            minutes = np.nan_to_num(_parse_integer_column(mapped_rows, "minute", 59, errors))
            day_seconds = _parse_integer_column(mapped_rows, "hour", 24, errors) * 3600 + minutes * 60
        days = times.astype("datetime64[D]")
        # Next to a full timestamp, a column named "time" is more likely a duration.
        use_time = ~np.isnan(day_seconds) & ~(has_time & (times != days))
        if (column := mapped_rows.cells.get("time")) is not None:
            offset_texts = pc.extract_regex(
                column.dictionary, f"(?i)(?P<zone>{dates.OFFSET_SUFFIX_PATTERN})$"
            ).flatten()[0]
            time_offsets = np.where(
                use_time,
                expand_to_rows(column, dates.parse_distinct_values(offset_texts, dates.parse_offset_seconds)),
                np.nan,
            )
            offsets = time_offsets if offsets is None else np.where(np.isnan(time_offsets), offsets, time_offsets)
        times = np.where(use_time, days + np.nan_to_num(day_seconds).astype("int64") * SECOND, times)
        has_time = use_time | (has_time & (times != days))
    if (column := mapped_rows.cells.get("offset")) is not None:
        offsets = expand_to_rows(column, dates.parse_distinct_values(column.dictionary, dates.parse_offset_seconds))
        errors.add(
            np.isnan(offsets) & is_not_null(column),
            "offset",
            "is not an offset from UTC",
            "Write it like -05:00.",
            reason="invalid-offset",
        )
    if mapped_rows.layout.timezone:
        zone_offsets = _compute_zone_offsets(times, mapped_rows)
        offsets = zone_offsets if offsets is None else np.where(np.isnan(offsets), zone_offsets, offsets)
    clock = has_time.astype(np.int32)
    if offsets is not None:
        is_utc = has_time & ~np.isnan(offsets)
        times = times - np.where(is_utc, offsets, 0).astype("int64") * SECOND
        clock += is_utc
    return {"called_at": pa.array(times), "clock": pa.DictionaryArray.from_arrays(clock, CLOCKS)}


def _compute_zone_offsets(times: np.ndarray, mapped_rows: MappedRows) -> np.ndarray:
    try:
        timezone = ZoneInfo(str(mapped_rows.layout.timezone))
    except KeyError, ValueError, OSError:
        remedy = "Use a name such as UTC or America/Detroit."
        raise ImportRejectedError(
            RowError(
                mapped_rows.grid.name,
                "is not a time zone",
                remedy,
                value=mapped_rows.layout.timezone,
                reason="unknown-timezone",
            )
        ) from None
    localized_times = pd.DatetimeIndex(times).tz_localize(
        timezone, ambiguous=np.ones(len(times), bool), nonexistent="shift_forward"
    )
    return (times - localized_times.tz_convert(None).to_numpy()) / SECOND


def _build_dates_from_components(
    mapped_rows: MappedRows, waves: pa.Table, wave_column: pa.Array | None, errors: RowErrorCollector
) -> np.ndarray:
    """Build dates from day, month and year. Without a year, choose the one that is nearest to a wave."""
    day, month = (
        _parse_integer_column(mapped_rows, "day", 31, errors),
        _parse_integer_column(mapped_rows, "month", 12, errors),
    )

    def build_dates(year: np.ndarray | int) -> np.ndarray:
        components = pd.DataFrame({"year": year, "month": month, "day": day})
        return pd.to_datetime(components, errors="coerce").to_numpy("datetime64[s]")

    if "year" in mapped_rows.cells:
        year = _parse_integer_column(mapped_rows, "year", 2199, errors)
        times = build_dates(np.where(year < 100, year + 2000, year))
    elif not len(waves):
        remedy = "Add the waves first, since their dates tell the year; or give one year for all rows."
        raise ImportRejectedError(
            RowError(
                mapped_rows.grid.name,
                "the dates have no year",
                remedy,
                mapped_rows.grid.header_line,
                reason="incomplete-date",
            )
        )
    else:
        starts, ends = compute_wave_intervals(waves)
        years = np.arange(
            starts.min().astype("datetime64[Y]"), ends.max().astype("datetime64[Y]") + np.timedelta64(1, "Y")
        )
        candidates = np.array([build_dates(year) for year in years.astype(int) + 1970]).reshape(
            len(years), len(mapped_rows)
        )
        wave_indices = (
            np.full(len(mapped_rows), -1)
            if wave_column is None
            else match_rows(pa.table({"wave": wave_column}), waves, ["wave"])
        )
        distance = np.full(candidates.shape, np.inf)
        for wave_index, (start, end) in enumerate(zip(starts, ends, strict=True)):
            gap_seconds = np.maximum(np.maximum(start - candidates, candidates - end + SECOND) / SECOND, 0)
            distance = np.where(
                (wave_indices < 0) | (wave_indices == wave_index), np.fmin(distance, gap_seconds), distance
            )
        times = candidates[distance.argmin(axis=0), np.arange(len(mapped_rows))]
        remedy = "Give the rows their wave, or one year for all of them."
        errors.add(
            (distance == 0).sum(axis=0) > 1,
            "day",
            "falls within a wave in more than one year",
            remedy,
            reason="ambiguous-year",
        )
    is_incomplete = ~is_not_null(mapped_rows.cells["day"]) | ~is_not_null(mapped_rows.cells["month"])
    errors.add(
        is_incomplete,
        "day",
        "has no full date" if is_not_null(mapped_rows.cells["day"])[is_incomplete].all() else "the date is blank",
        "Give the day and the month.",
        reason="incomplete-date",
    )
    errors.add(
        np.isnat(times) & ~errors.is_invalid,
        "day",
        "is not a day of that month",
        "Correct the date.",
        reason="invalid-date",
    )
    return times


def compute_shift_hours(mapped_rows: MappedRows, errors: RowErrorCollector) -> np.ndarray:
    """Return shift lengths in hours. An end before the start is past midnight and counts on the start day."""
    start, end = (parse_time_column(mapped_rows, name, errors) for name in ("start_time", "end_time"))
    return (end - start) % SECONDS_PER_DAY / 3600
