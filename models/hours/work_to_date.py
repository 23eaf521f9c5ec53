"""Hours and cost to date: the definition shared by the models, the pages and the planner."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fieldcast.models.cache import Cache
from fieldcast.models.formatting import format_count
from fieldcast.models.hours.caseload import get_interviewer_indices
from fieldcast.models.hours.rates_and_availability import build_rate_notes, compute_hourly_costs, list_week_dates
from fieldcast.models.hours.results import HoursSource
from fieldcast.models.hours.weekly_aggregates import WeeklyAggregates, get_weekly_aggregates
from fieldcast.models.survey.snapshot import Snapshot
from fieldcast.models.survey.wave import Wave

DEFAULT_WEEKLY_HOURS = 25.0
# With this many weeks of data, an interviewer's own ratio has the same weight as the staff's.
SHRINKAGE_WEEKS = 2.0
# Priors for imputed hours: the relative error of one week, and the relative error common to all weeks.
PRIOR_RELATIVE_ERROR = 0.35
PRIOR_SHARED_ERROR = 0.25


@dataclass(frozen=True)
class ImputedHours:
    """A wave's paid hours by (interviewer, week), imputed where the timesheet is missing."""

    paid_hours: np.ndarray
    sd: np.ndarray
    is_missing: np.ndarray
    is_mean_imputed: np.ndarray
    """Missing with no calls to impute from, so set to the interviewer's mean week."""
    shared_error: float


@dataclass(frozen=True)
class WorkToDate:
    """Hours and cost of a wave. Arrays have shape (interviewer, complete week) unless stated otherwise."""

    interviewers: list[str]
    weeks: list[int]
    source: HoursSource
    state: np.ndarray
    """`recorded`, `missing` or `zero`; in a survey with only calls, `estimated` or `zero`."""
    hours: np.ndarray
    """Paid hours, including imputed hours."""
    hours_sd: np.ndarray
    field_hours: np.ndarray
    attempts: np.ndarray
    expenses: np.ndarray
    cost: np.ndarray
    """Pay, overhead and expenses; NaN where hours have no rate."""
    outside_hours: np.ndarray
    """Shape (interviewer,): hours booked to the wave but dated outside its weeks, such as prior training."""
    outside_cost: np.ndarray
    shared_error: float
    """The relative error common to all imputed hours."""
    estimated_hours: np.ndarray
    notes: list[str]

    @property
    def total_hours(self) -> float:
        return float(self.hours.sum() + self.outside_hours.sum())

    @property
    def total_cost(self) -> float | None:
        total = float(self.cost.sum() + self.outside_cost.sum())
        return None if np.isnan(total) else total

    def simulate_total_hours(self, rng: np.random.Generator, draw_count: int) -> np.ndarray:
        """Return draws of the total hours to date, with the uncertainty of imputed hours."""
        return self.total_hours + self._simulate_imputation_errors(rng, draw_count, np.ones(self.hours.shape))

    def simulate_total_cost(self, rng: np.random.Generator, draw_count: int) -> np.ndarray:
        """Return draws of the total cost to date; NaN if a rate is unknown."""
        if self.total_cost is None:
            return np.full(draw_count, np.nan)
        hourly_cost = self.cost / np.maximum(self.hours, 1e-9)
        return self.total_cost + self._simulate_imputation_errors(rng, draw_count, hourly_cost)

    def _simulate_imputation_errors(
        self, rng: np.random.Generator, draw_count: int, unit_cost: np.ndarray
    ) -> np.ndarray:
        mean = (self.estimated_hours * unit_cost).sum()
        variance = np.square(self.hours_sd * unit_cost).sum() + (self.shared_error * mean) ** 2
        return rng.gamma(mean**2 / variance, variance / mean, draw_count) - mean if mean > 0 else np.zeros(draw_count)


def get_hours_source(snapshot: Snapshot) -> HoursSource:
    """Return the most detailed table from which the survey's hours are available."""
    for table in ("timesheets", "interviewer_weeks"):
        if any(wave.row_counts[table] for wave in snapshot.waves):
            return table
    return "calls" if any(wave.calls["interviewer_id"].notna().any() for wave in snapshot.waves) else "none"


def compute_work_to_date(snapshot: Snapshot, wave: Wave | None = None, cache: Cache | None = None) -> WorkToDate:
    """Return each interviewer's hours and cost in `wave`, by default the snapshot's current wave."""
    wave, cache = wave or snapshot.wave, cache or Cache()
    aggregates = get_weekly_aggregates(wave, snapshot.settings.phase2.reissue, cache)
    imputed, sums, source = impute_paid_hours(snapshot, wave, cache), aggregates.sums, get_hours_source(snapshot)
    estimated_hours = imputed.paid_hours - sums["paid_hours"]
    expenses = (
        sums["expenses"] + estimated_hours * estimate_hourly_ratio(sums["expenses"], sums["paid_hours"], 0.0)[:, None]
    )

    weeks = range(1, wave.completed_weeks + 1)
    weekly_rates = compute_hourly_costs(snapshot, wave, aggregates.interviewer_ids, list_week_dates(wave, weeks)).mean(
        axis=2
    )
    undated_hours = np.where(sums["has_timesheet"] > 0, estimated_hours, imputed.paid_hours)
    timesheet_pay, outside_hours, outside_cost = _compute_timesheet_pay(snapshot, wave, aggregates.interviewer_ids)
    state = np.select(
        [imputed.is_missing, sums["has_entry"] > 0],
        ["estimated" if source == "calls" else "missing", "recorded"],
        "zero",
    )
    return WorkToDate(
        interviewers=aggregates.interviewer_ids,
        weeks=list(weeks),
        source=source,
        state=state,
        hours=imputed.paid_hours,
        hours_sd=imputed.sd,
        field_hours=sums["field_hours"] + estimated_hours,
        attempts=sums["attempts"],
        expenses=expenses,
        cost=timesheet_pay + np.where(undated_hours > 0, undated_hours * weekly_rates, 0) + expenses,
        outside_hours=outside_hours,
        outside_cost=outside_cost,
        shared_error=imputed.shared_error,
        estimated_hours=estimated_hours,
        notes=build_imputation_notes(wave, source, int(imputed.is_missing.sum()))
        + build_rate_notes(snapshot, wave, aggregates.interviewer_ids),
    )


def build_imputation_notes(wave: Wave, source: HoursSource, missing_week_count: int) -> list[str]:
    if source == "calls":
        has_call_times = wave.calls.empty or wave.calls["has_time"].mean() >= 0.5
        basis = "call times" if has_call_times else "the number of calls, as most have no time of day"
        return [f"There are no timesheets, so hours are estimated from {basis}. Timesheets would give paid hours."]
    if missing_week_count:
        weeks = format_count(missing_week_count, "interviewer-week")
        return [f"Timesheets are missing or unfinished for {weeks} of this wave, so those hours are estimated."]
    return []


def estimate_hourly_ratio(amounts: np.ndarray, hours: np.ndarray, default: float) -> np.ndarray:
    """Return each interviewer's ratio of `amounts` to `hours`, shrunk towards the staff's ratio.

    Both arrays have shape (interviewer, week). `default` applies if there are no hours.
    """
    if not hours.any():
        return np.full(len(hours), default)
    prior_hours = SHRINKAGE_WEEKS * hours[hours > 0].mean()
    return (amounts.sum(axis=1) + prior_hours * amounts.sum() / hours.sum()) / (hours.sum(axis=1) + prior_hours)


def impute_paid_hours(snapshot: Snapshot, wave: Wave, cache: Cache) -> ImputedHours:
    """Return recorded hours, imputing missing weeks from call hours scaled to match the recorded weeks."""
    aggregates = get_weekly_aggregates(wave, snapshot.settings.phase2.reissue, cache)
    sums = aggregates.sums
    unrecorded_hours, is_mean_imputed = _find_timesheet_gaps(aggregates)
    is_missing = (unrecorded_hours > 0) | is_mean_imputed
    if not is_missing.any():
        return ImputedHours(sums["paid_hours"], np.zeros(is_missing.shape), is_missing, is_mean_imputed, 0.0)

    field_hours, call_hours = _select_calibration_hours(aggregates)
    scale = estimate_hourly_ratio(field_hours, call_hours, 1.0)
    # A wave without timesheets uses the scale of the nearest wave that has some, preferring earlier waves.
    wave_index = snapshot.waves.index(wave)
    for other_wave in (*snapshot.waves[:wave_index][::-1], *snapshot.waves[wave_index + 1 :]):
        if call_hours.any():
            break
        field_hours, call_hours = _select_calibration_hours(
            get_weekly_aggregates(other_wave, snapshot.settings.phase2.reissue, cache)
        )
        scale = np.full(len(scale), field_hours.sum() / call_hours.sum() if call_hours.any() else 1.0)
    calibration_count = np.count_nonzero(call_hours)
    fitted = (estimate_hourly_ratio(field_hours, call_hours, 1.0)[:, None] * call_hours)[call_hours > 0]
    relative_mse = np.square(field_hours[call_hours > 0] - fitted).sum() / max(np.square(fitted).sum(), 1e-9)
    relative_error = np.sqrt(
        (calibration_count * relative_mse + 10 * PRIOR_RELATIVE_ERROR**2) / (calibration_count + 10)
    )

    known_hours = np.where(is_mean_imputed, 0, sums["paid_hours"] + scale[:, None] * unrecorded_hours)
    contracted_hours = (
        snapshot.interviewers["weekly_hours"]
        .reindex(aggregates.interviewer_ids)
        .fillna(DEFAULT_WEEKLY_HOURS)
        .to_numpy()
    )
    mean_hours = (
        estimate_hourly_ratio(known_hours, (known_hours > 0) * 1.0, 0.0) if known_hours.any() else contracted_hours
    )
    paid_hours = np.where(is_mean_imputed, mean_hours[:, None], known_hours)
    relative_sd = np.where(is_mean_imputed, max(relative_error, PRIOR_RELATIVE_ERROR), relative_error)
    sd = (paid_hours - sums["paid_hours"]) * relative_sd
    return ImputedHours(
        paid_hours, sd, is_missing, is_mean_imputed, PRIOR_SHARED_ERROR / np.sqrt(1 + calibration_count)
    )


def _find_timesheet_gaps(aggregates: WeeklyAggregates) -> tuple[np.ndarray, np.ndarray]:
    """Return the call hours not covered by a timesheet, and a mask of pending weeks with no calls or timesheet."""
    sums = aggregates.sums
    has_entry = sums["has_entry"] > 0
    # If timesheets resume the next week, calls after the last entry are unbooked time, not a missing timesheet.
    has_entry_next_week = np.zeros_like(has_entry)
    has_entry_next_week[:, :-1] = has_entry[:, 1:]
    unrecorded_hours = np.where(
        has_entry, sums["call_hours_after_last_entry"] * ~has_entry_next_week, sums["call_hours"]
    )
    return unrecorded_hours, (sums["is_pending"] > 0) & ~has_entry & (unrecorded_hours == 0)


def _select_calibration_hours(aggregates: WeeklyAggregates) -> tuple[np.ndarray, np.ndarray]:
    """Return field hours and call hours, zeroed except in weeks where both are complete."""
    field_hours, call_hours = aggregates.sums["field_hours"], aggregates.sums["call_hours"]
    is_complete = (field_hours > 0) & (call_hours > 0) & (_find_timesheet_gaps(aggregates)[0] == 0)
    return field_hours * is_complete, call_hours * is_complete


def _compute_timesheet_pay(
    snapshot: Snapshot, wave: Wave, interviewer_ids: list[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return pay by (interviewer, week) at each day's rate, and each interviewer's out-of-wave hours and cost."""
    timesheets = wave.timesheets
    interviewer_index = get_interviewer_indices(pd.Index(interviewer_ids, dtype="str"), timesheets["interviewer_id"])
    week = timesheets["week"].to_numpy()
    dates, date_index = np.unique(timesheets["date"].to_numpy(), return_inverse=True)
    hours = timesheets["hours"].to_numpy()
    pay = np.where(
        hours > 0,
        hours * compute_hourly_costs(snapshot, wave, interviewer_ids, dates)[interviewer_index, date_index],
        0,
    )
    is_within_wave = (week >= 1) & (week <= wave.completed_weeks)
    pay_by_week = np.zeros((len(interviewer_ids), wave.completed_weeks))
    np.add.at(pay_by_week, (interviewer_index[is_within_wave], week[is_within_wave] - 1), pay[is_within_wave])
    outside_totals = [
        np.bincount(interviewer_index[~is_within_wave], values[~is_within_wave], len(interviewer_ids)).astype(float)
        for values in (hours, pay + timesheets["expenses"].to_numpy())
    ]
    return pay_by_week, outside_totals[0], outside_totals[1]
