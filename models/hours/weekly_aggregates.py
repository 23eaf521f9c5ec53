"""One wave's records aggregated by interviewer and week: the only form in which the hours models read them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fieldcast.models.cache import Arrays, Cache, compute_digest
from fieldcast.models.hours.call_duration import estimate_call_hours, is_visit
from fieldcast.models.hours.caseload import compute_caseloads, get_interviewer_indices
from fieldcast.models.survey.columns import FINAL_OUTCOMES, REOPENABLE_OUTCOMES, is_outcome_in, list_custom_columns
from fieldcast.models.survey.wave import Wave

# Part of every cache key. Increment it when a code change alters cached results.
METHOD_VERSION = 8
MAX_LEVELS = 10
# A text column whose top levels cover less than this fraction is an identifier or free text, not a category.
MIN_LEVEL_COVERAGE = 0.3
# With fewer entries per week on average, timesheets are weekly totals and their dates are uninformative.
MIN_DAILY_ENTRIES_PER_WEEK = 1.5

OUTCOMES_BY_LABEL = {
    "Noncontacts": ("noncontact",),
    "Contacts": ("contact",),
    "Appointments": ("appointment",),
    "Screenings": ("screened",),
    "Interviews": ("interview", "partial"),
    "Ineligible cases": ("ineligible",),
}
STAGED_OUTCOMES_BY_LABEL = {
    "Concerns": ("concern",),
    "Noninterviews": REOPENABLE_OUTCOMES,
    "Nonsample cases": ("nonsample",),
}


@dataclass(frozen=True)
class WeeklyAggregates:
    """Arrays have shape (interviewer, complete week) unless stated otherwise."""

    cache_key: str
    interviewer_ids: list[str]
    sums: Arrays
    """Hours, expenses and calls, with the keys set in `_aggregate_timesheets` and `_aggregate_calls`."""
    paradata: Arrays
    """The paper's level-of-effort predictors and the custom columns of `interviewer_weeks`, by label."""
    covariates: dict[str, Arrays]
    """Per covariate: its mean over the week's attempts, or one indicator per level of being their mode."""
    active_cases: np.ndarray
    """Shape (interviewer + 1, origin). The last row counts unassigned cases."""
    pool_cases: np.ndarray
    """Like `active_cases`, plus the closed cases that phase two would reissue."""
    daily_hours: np.ndarray
    """Shape (week, day): all staff's hours, estimated from calls if timesheets are not daily."""


def get_weekly_aggregates(wave: Wave, reissue: tuple[str, ...], cache: Cache) -> WeeklyAggregates:
    """Return the aggregates of `wave`, cached by its fingerprint."""
    key = ("hours-weekly", METHOD_VERSION, wave.fingerprint, reissue)
    arrays = cache.get_or_compute(key, lambda: _aggregate_wave(wave, reissue))
    groups: dict[str, Arrays] = {"sums": {}, "paradata": {}}
    covariates: dict[str, Arrays] = {}
    for (group, covariate, label), values in zip(arrays["labels"].tolist(), arrays["values"], strict=True):
        (groups[group] if group in groups else covariates.setdefault(covariate, {}))[label] = values
    active_cases, pool_cases = arrays["caseloads"]
    interviewer_ids = arrays["interviewer_ids"].tolist()
    return WeeklyAggregates(
        compute_digest(*key),
        interviewer_ids,
        groups["sums"],
        groups["paradata"],
        covariates,
        active_cases,
        pool_cases,
        arrays["daily_hours"],
    )


class _InterviewerWeekGrid:
    """Maps table rows to (interviewer, week) cells, dropping rows outside the weeks or without an interviewer."""

    def __init__(self, interviewer_index: np.ndarray, week: np.ndarray, shape: tuple[int, int]) -> None:
        self.rows = np.flatnonzero((interviewer_index >= 0) & (week >= 1) & (week <= shape[1]))
        self.interviewer_index, self.week, self.shape = interviewer_index[self.rows], week[self.rows] - 1, shape
        self.cell, self.size = self.interviewer_index * shape[1] + self.week, shape[0] * shape[1]

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, interviewer_ids: pd.Index, week_count: int) -> _InterviewerWeekGrid:
        return cls(
            get_interviewer_indices(interviewer_ids, frame["interviewer_id"]),
            frame["week"].to_numpy(),
            (len(interviewer_ids), week_count),
        )

    def sum(self, values: np.ndarray | pd.Series | None = None) -> np.ndarray:
        weights = None if values is None else np.asarray(values, dtype=float)
        return np.bincount(self.cell, weights, self.size).reshape(self.shape).astype(float)

    def sum_by_day(self, dates: pd.Series, wave: Wave, values: np.ndarray) -> np.ndarray:
        """Return the sums of `values` with shape (interviewer, week, day)."""
        cells = self.cell * 7 + _compute_day_offsets(dates, wave)
        return np.bincount(cells, values, self.size * 7).reshape(*self.shape, 7).astype(float)

    def compute_mean_or_mode(self, name: str, values: pd.Series, rows: np.ndarray) -> Arrays:
        """Return the mean, or mode indicators, of `values[rows]` per cell; NaN for a cell without rows.

        Missingness can leak a case's outcome, so missing values are skipped, and a cell with only missing values
        gets the whole staff's value for that week.
        """
        if values.dtype.kind == "f":
            numbers = values.to_numpy()[rows]
            value_counts = self.sum(~np.isnan(numbers))
            total, value_counts = (
                self._fill_with_staff_sums(sums, value_counts)
                for sums in (self.sum(np.nan_to_num(numbers)), value_counts)
            )
            return {name: total / np.where(value_counts > 0, value_counts, np.nan)}
        codes, levels = pd.factorize(values, sort=True)
        frequency = np.bincount(codes[codes >= 0], minlength=len(levels))
        top_levels = np.argsort(-frequency, kind="stable")[:MAX_LEVELS]
        if not len(top_levels) or frequency[top_levels].sum() < MIN_LEVEL_COVERAGE * frequency.sum():
            return {}
        rank = np.full(len(levels) + 1, len(top_levels))
        rank[top_levels], rank[-1] = np.arange(len(top_levels)), len(top_levels) + 1
        width = len(top_levels) + 2
        counts = np.bincount(self.cell * width + rank[codes[rows]], minlength=self.size * width)
        counts = counts.reshape(*self.shape, width)[..., :-1]
        counts = self._fill_with_staff_sums(counts, counts.sum(axis=2))
        mode, is_empty = counts.argmax(axis=2), counts.sum(axis=2) == 0
        return {
            f"{name}: {levels[code]}": np.where(is_empty, np.nan, mode == index)
            for index, code in enumerate(top_levels)
        }

    def _fill_with_staff_sums(self, sums: np.ndarray, value_counts: np.ndarray) -> np.ndarray:
        interviewer_index, week = np.nonzero((value_counts == 0) & (self.sum() > 0))
        filled = sums.copy()
        filled[interviewer_index, week] = sums.sum(axis=0)[week]
        return filled


def _compute_day_offsets(dates: pd.Series, wave: Wave) -> np.ndarray:
    return (dates.to_numpy() - wave.start_date.to_datetime64()) // np.timedelta64(1, "D") % 7


def _aggregate_wave(wave: Wave, reissue: tuple[str, ...]) -> Arrays:
    interviewer_ids = pd.Index(sorted(wave.interviewer_ids | set(wave.awaited_weeks["interviewer_id"])), dtype="str")
    shape = (len(interviewer_ids), wave.completed_weeks)
    caller_index = get_interviewer_indices(interviewer_ids, wave.calls["interviewer_id"])
    attempt_grid = _InterviewerWeekGrid(caller_index, wave.calls["week"].to_numpy(), shape)
    sums, paradata, paid_by_day, has_entry = _aggregate_timesheets(wave, interviewer_ids)
    call_sums, call_counts, calls_by_day = _aggregate_calls(wave, attempt_grid)

    days_entered = has_entry.sum(axis=2)
    # The importer spreads a weekly total evenly over seven days, which still counts as one entry.
    entry_counts = np.where((days_entered == 7) & (np.ptp(paid_by_day, axis=2) < 0.01), 1, days_entered)
    has_daily_timesheets = entry_counts.any() and entry_counts[entry_counts > 0].mean() >= MIN_DAILY_ENTRIES_PER_WEEK
    is_after_last_entry = np.cumsum(has_entry[..., ::-1], axis=2)[..., ::-1] == 0
    sums["call_hours_after_last_entry"] = (
        (calls_by_day * is_after_last_entry).sum(axis=2) * (days_entered > 0) * has_daily_timesheets
    )
    paradata["Days worked"] = ((paid_by_day if has_daily_timesheets else calls_by_day) > 0).sum(axis=2).astype(float)

    columns = {("sums", "", name): values for name, values in (sums | call_sums).items()}
    columns |= {("paradata", "", name): values for name, values in (paradata | call_counts).items()}
    attempted_cases = wave.calls["case"].to_numpy()[attempt_grid.rows]
    for name in wave.covariates:
        covariate_columns = attempt_grid.compute_mean_or_mode(name, wave.cases[name], attempted_cases)
        columns |= {("covariates", name, label): values for label, values in covariate_columns.items()}
    return {
        "interviewer_ids": np.array(interviewer_ids, dtype=str),
        "labels": np.array(list(columns), dtype=str),
        "values": np.stack(list(columns.values())),
        "caseloads": compute_caseloads(wave, interviewer_ids, caller_index, reissue),
        "daily_hours": (paid_by_day if has_daily_timesheets else calls_by_day).sum(axis=0),
    }


def _aggregate_timesheets(wave: Wave, interviewer_ids: pd.Index) -> tuple[Arrays, Arrays, np.ndarray, np.ndarray]:
    """Return (sums, paradata, daily hours, daily entry mask). Timesheets override `interviewer_weeks`."""
    grid, summary_grid = (
        _InterviewerWeekGrid.from_frame(rows, interviewer_ids, wave.completed_weeks)
        for rows in (wave.timesheets, wave.interviewer_weeks)
    )
    timesheets, summaries = wave.timesheets.take(grid.rows), wave.interviewer_weeks.take(summary_grid.rows)
    field_hours = timesheets["hours"].to_numpy() * (timesheets["activity"] == "field").to_numpy()
    has_timesheet, summary_hours = grid.sum() > 0, summary_grid.sum(summaries["hours"])
    paid_hours = np.where(has_timesheet, grid.sum(timesheets["hours"]), summary_hours)
    sums = {
        "has_timesheet": has_timesheet * 1.0,
        "has_entry": (has_timesheet | (summary_grid.sum() > 0)) * 1.0,
        "is_pending": _InterviewerWeekGrid.from_frame(wave.awaited_weeks, interviewer_ids, wave.completed_weeks).sum(),
        "paid_hours": paid_hours,
        "field_hours": np.where(has_timesheet, grid.sum(field_hours), summary_hours),
        "expenses": grid.sum(timesheets["expenses"]),
    }
    paradata = {
        "Share of hours on overnight travel": grid.sum(timesheets["travel_hours"]) / np.maximum(paid_hours, 1e-9)
    }
    for name in list_custom_columns("interviewer_weeks", summaries):
        paradata |= summary_grid.compute_mean_or_mode(f"Weekly {name}", summaries[name], np.arange(len(summaries)))
    has_entry = grid.sum_by_day(timesheets["date"], wave, np.ones(len(timesheets))) > 0
    return sums, paradata, grid.sum_by_day(timesheets["date"], wave, timesheets["hours"].to_numpy()), has_entry


def _aggregate_calls(wave: Wave, grid: _InterviewerWeekGrid) -> tuple[Arrays, Arrays, np.ndarray]:
    """Return (sums, paradata, daily hours estimated from calls)."""
    is_screening = is_outcome_in(wave.calls["outcome"], "screened")
    first_screening = np.full(len(wave.cases), len(is_screening))
    np.minimum.at(first_screening, wave.calls["case"].to_numpy()[is_screening], np.flatnonzero(is_screening))
    calls = wave.calls[["case", "called_at", "has_time", "mode", "outcome"]].take(grid.rows)
    case_indices, outcome = calls["case"].to_numpy(), calls["outcome"]
    is_after_screening = grid.rows > first_screening[case_indices]

    counts = {label: grid.sum(is_outcome_in(outcome, *outcomes)) for label, outcomes in OUTCOMES_BY_LABEL.items()}
    for label, outcomes in STAGED_OUTCOMES_BY_LABEL.items():
        counts[label] = grid.sum(is_outcome_in(outcome, *outcomes) & ~is_after_screening)
        counts[f"{label} after screening"] = grid.sum(is_outcome_in(outcome, *outcomes) & is_after_screening)
    counts["Telephone attempts"] = grid.sum(calls["mode"] == "phone")

    # A trip is a day's visits to one segment.
    segment = pd.factorize(wave.cases["segment_id"].fillna(wave.cases["psu"]))[0] + 1
    segment_count = segment.max(initial=0) + 1
    day_cells = grid.cell * 7 + _compute_day_offsets(calls["called_at"], wave)
    trip_keys = (day_cells * segment_count + segment[case_indices])[is_visit(calls)]
    counts["Trips"] = (
        np.bincount(pd.unique(trip_keys) // (7 * segment_count), minlength=grid.size).reshape(grid.shape) * 1.0
    )

    hours_by_day = grid.sum_by_day(calls["called_at"], wave, estimate_call_hours(calls, grid.interviewer_index))
    sums = {
        "attempts": grid.sum(),
        "call_hours": hours_by_day.sum(axis=2),
        "closures": grid.sum(is_outcome_in(outcome, *FINAL_OUTCOMES, *REOPENABLE_OUTCOMES)),
    }
    return sums, counts, hours_by_day
