"""User-facing notes on a forecast's assumptions and on which data would improve it."""

import numpy as np

from fieldcast.models.formatting import format_count
from fieldcast.models.hours.forecast_context import ForecastContext
from fieldcast.models.hours.hurdle import PHASE_TWO_EFFECT
from fieldcast.models.hours.rates_and_availability import build_rate_notes, list_week_dates
from fieldcast.models.hours.work_to_date import DEFAULT_WEEKLY_HOURS, build_imputation_notes

NEW_HIRE_WEEKS = 2


def build_forecast_notes(context: ForecastContext, limits: np.ndarray) -> list[str]:
    """Return the notes. `limits` are the roster's hour limits from availability, holidays and end dates."""
    snapshot, wave = context.snapshot, context.snapshot.wave
    notes = build_imputation_notes(
        wave, context.diagnostics.hours_source, int(context.current_history.is_missing.sum())
    )
    if wave.is_closed:
        return [*notes, f"Wave {wave.name} has ended, so there are no weeks left to forecast."]
    if not context.interviewer_ids and context.diagnostics.hours_source == "none":
        return ["Nobody is known to work on this wave yet. Give interviewers a start date, or assign them cases."]
    if not context.interviewer_ids:
        return [*notes, "Nobody has worked in the last three weeks or holds an active case, so no hours are forecast."]

    if wave.phase2_week is None:
        notes.append("The wave plans no phase two, so the forecast covers all its remaining weeks.")
    elif not context.has_phase_two_data:
        notes.append(
            f"There is no earlier phase two to learn from. It is assumed to take about {-PHASE_TWO_EFFECT:.0%} off "
            "weekly hours, as in the US National Survey of Family Growth, and the intervals are wider for it."
        )
    if (is_holiday := snapshot.is_holiday(list_week_dates(wave, context.weeks))).any():
        holidays = "the holiday" if is_holiday.sum() == 1 else f"the {is_holiday.sum()} holidays"
        notes.append(f"No work is forecast on {holidays} still ahead.")
    if (is_limited := (np.isfinite(limits) & ~is_holiday).any(axis=(1, 2))).any():
        notes.append(
            f"Known absences, reduced hours or last days are applied for {_format_interviewer_count(is_limited)}."
        )
    return (
        notes
        + _build_history_notes(context)
        + _build_data_source_notes(context)
        + build_rate_notes(snapshot, wave, context.interviewer_ids)
    )


def _build_history_notes(context: ForecastContext) -> list[str]:
    current_history, notes = context.current_history, []
    has_work_by_wave = [history.paid_hours.any() for history in context.history]
    if not any(has_work_by_wave):
        has_contracts = np.isfinite(current_history.state_features["contracted_hours"][context.is_on_roster, -1]).all()
        basis = "contracted hours" + (
            "" if has_contracts else f", or {DEFAULT_WEEKLY_HOURS:.0f} a week where there are none"
        )
        return [f"No week of work is complete yet, so the forecast starts from {basis}."]
    if not any(has_work_by_wave[:-1]):
        notes.append("There is no earlier wave, so the forecast rests on this wave's weeks and on typical fieldwork.")
    if current_history.is_roster_imputed:
        notes.append("Nobody has worked in this wave yet or holds a case, so the last wave's staff stand in.")
    experience = current_history.state_features["experience_weeks"][context.is_on_roster, -1]
    if experience.max() > NEW_HIRE_WEEKS and (is_new := experience <= NEW_HIRE_WEEKS).any():
        new_hires = _format_interviewer_count(is_new)
        notes.append(f"With little work on record for {new_hires}, their forecast leans on their colleagues'.")
    return notes


def _build_data_source_notes(context: ForecastContext) -> list[str]:
    notes = []
    if context.diagnostics.hours_source == "interviewer_weeks":
        notes.append("Hours come from weekly summaries. Daily timesheets would add expenses and holidays.")
    if context.diagnostics.hours_source != "none" and not any(
        wave.row_counts["calls"] for wave in context.snapshot.waves
    ):
        notes.append(
            "There are no call records. With calls and cases the forecast would see who is running out of work."
        )
    return notes


def _format_interviewer_count(mask: np.ndarray) -> str:
    """All roles can read the notes, so they give counts and never names."""
    return format_count(mask.sum(), "interviewer")
