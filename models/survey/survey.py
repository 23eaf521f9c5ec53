"""A survey's records, partitioned into waves."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.parallel import map_in_threads
from fieldcast.models.survey.columns import EXTENSIBLE_TABLES, TABLE_DTYPES, conform_to_schema, list_custom_columns
from fieldcast.models.survey.settings import SurveySettings
from fieldcast.models.survey.wave import WAVE_TABLES, WEEK, Wave, compute_week_numbers

DATE_COLUMN_BY_TABLE = {"calls": "called_at", "timesheets": "date", "assignments": "from_date"}


@dataclass(frozen=True, eq=False)
class Survey:
    """The settings, waves and staff tables of one survey."""

    settings: SurveySettings
    waves: tuple[Wave, ...]
    """Sorted by start date."""
    interviewers: pd.DataFrame
    """Indexed by `interviewer_id`. Excludes interviewers who appear only in other tables."""
    availability: pd.DataFrame
    pay_rates: pd.DataFrame

    def is_holiday(self, days: np.ndarray) -> np.ndarray:
        """Return a mask of the `days` (dates, or days since 1970-01-01) that are in `calendar.holidays`."""
        return np.isin(days.astype("datetime64[D]"), np.array(self.settings.calendar.holidays, "datetime64[D]"))

    def get_wave(self, name: str) -> Wave:
        for wave in self.waves:
            if wave.name == name:
                return wave
        wave_names = ", ".join(wave.name for wave in self.waves) or "none"
        raise InsufficientDataError(
            f"There is no wave {name!r}. The survey's waves are: {wave_names}.", reason="wave-not-found"
        )


def build_survey(tables: Mapping[str, pd.DataFrame], settings: SurveySettings) -> Survey:
    """Partition validated rows, in any order, into waves. Tables and optional columns may be absent.

    `calls.called_at` is local time; `calls.has_time` is 0 where only the date is known.
    """
    frames = {table: conform_to_schema(table, tables.get(table)) for table in TABLE_DTYPES}
    plans = frames["waves"].sort_values(["start_date", "wave"], ignore_index=True)
    calls = frames["calls"]
    if calls["has_time"].isna().any():
        calls["has_time"] = calls["has_time"].fillna((calls["called_at"].dt.normalize() != calls["called_at"]) * 1.0)
    for table in ("calls", "timesheets"):
        frames[table]["wave"] = infer_wave_names(frames[table], DATE_COLUMN_BY_TABLE[table], plans)
    for table in ("timesheets", "interviewer_weeks", "awaited_weeks", "availability", "pay_rates"):
        frames[table] = frames[table].sort_values(list(TABLE_DTYPES[table]), ignore_index=True)

    row_indices = {table: frames[table].groupby("wave").indices for table in WAVE_TABLES}

    def build_planned_wave(plan: dict) -> Wave:
        return _build_wave(
            plan, {table: frames[table].take(row_indices[table].get(plan["wave"], [])) for table in WAVE_TABLES}
        )

    waves = tuple(map_in_threads(build_planned_wave, plans.to_dict("records")))
    interviewers = frames["interviewers"].set_index("interviewer_id").sort_index()
    return Survey(settings, waves, interviewers, frames["availability"], frames["pay_rates"])


def infer_wave_names(rows: pd.DataFrame, date_column: str, plans: pd.DataFrame) -> pd.Series:
    """Return each row's `wave`, filling missing values with the latest wave open on the row's date, if any."""
    is_wave_missing = rows["wave"].isna().to_numpy()
    if not is_wave_missing.any():
        return rows["wave"]
    dates = rows[date_column].to_numpy()
    wave_indices = np.full(len(rows), -1)
    for index, (start, weeks) in enumerate(zip(plans["start_date"], plans["weeks"], strict=True)):
        wave_indices[(dates >= start.to_datetime64()) & (dates < (start + weeks * WEEK).to_datetime64())] = index
    return rows["wave"].where(~is_wave_missing, plans["wave"].array.take(wave_indices, allow_fill=True))


def _build_wave(plan: Mapping[str, object], tables: dict[str, pd.DataFrame]) -> Wave:
    values: dict = {name: None if pd.isna(value) else value for name, value in plan.items()}
    for table, column in DATE_COLUMN_BY_TABLE.items():
        tables[table] = tables[table].assign(week=compute_week_numbers(tables[table][column], values["start_date"]))
    for table in ("interviewer_weeks", "awaited_weeks"):
        tables[table] = tables[table].astype({"week": "int64"})
    for table in EXTENSIBLE_TABLES:
        tables[table] = infer_custom_dtypes(table, tables[table])
    weeks = int(values["weeks"])
    values |= {
        "name": values.pop("wave"),
        "weeks": weeks,
        "completed_weeks": weeks,
        "phase2_week": values["phase2_week"] and int(values["phase2_week"]),
        "adopted": bool(values["adopted"]),
    }
    return Wave(**values, is_unlisted=np.zeros(0, bool), **tables).with_tables(**tables)


def infer_custom_dtypes(table: str, frame: pd.DataFrame) -> pd.DataFrame:
    """Infer the dtypes of custom columns from these rows only, so that later rows cannot affect them."""
    custom_columns = list_custom_columns(table, frame)
    typed_columns = {name: _to_numeric_or_text(frame[name]) for name in custom_columns if frame[name].notna().any()}
    return pd.concat(
        [frame.drop(columns=custom_columns), pd.DataFrame(typed_columns, index=frame.index)], axis="columns"
    )


def _to_numeric_or_text(values: pd.Series) -> pd.Series:
    try:
        # Arrow parses the whole column even after a non-numeric value, so fail fast on the first rows.
        _to_float(values.head(20))
        numbers = _to_float(values)
    except TypeError, ValueError:
        return values.astype("str")
    return numbers.where(np.isfinite(numbers))


def _to_float(values: pd.Series) -> pd.Series:
    # Arrow parses text many times faster than NumPy does.
    return (values.astype("float64[pyarrow]") if values.dtype == "str" else values).astype("float64")
