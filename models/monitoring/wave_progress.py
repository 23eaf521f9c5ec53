"""A wave's progress against its targets and budget, with forecasts under the planned design."""

from dataclasses import dataclass, replace
from datetime import date
from itertools import accumulate
from typing import Literal

import numpy as np
import pandas as pd

from fieldcast.models.cache import Cache
from fieldcast.models.estimate import Estimate
from fieldcast.models.fieldwork.rates import compute_rate_table
from fieldcast.models.hours.draws import HoursDraws
from fieldcast.models.hours.work_to_date import WorkToDate
from fieldcast.models.plans.results import PlanForecast, Spending
from fieldcast.models.plans.spending import compute_wave_spending
from fieldcast.models.survey.snapshot import Snapshot

Measure = Literal["interviews", "spending", "hours"]
MAX_COMPARISON_WAVES = 6


@dataclass(frozen=True)
class ProgressCurve:
    """Cumulative totals of one measure at the end of each week."""

    measure: Measure
    so_far: list[float]
    """Actual totals, from week 0."""
    ahead: list[Estimate]
    """Forecast totals for the remaining weeks, under the planned design."""
    earlier: dict[str, list[float]]
    """Actual totals of the most recent other waves, by wave name, from week 0."""


@dataclass(frozen=True)
class WaveProgress:
    """A wave's totals to date, targets and final forecasts."""

    wave: str
    as_of_week: int
    weeks: int
    phase2_week: int | None
    closed: bool
    currency: str
    data_through: date
    """The last day of `as_of_week`."""
    last_call: date | None
    last_timesheet: date | None
    hours: float
    interviews: int | None
    """Full or partial; null with no call records."""
    target_interviews: float | None
    response_rate: float | None
    """The two-phase weighted RR3."""
    target_response_rate: float | None
    spent: float | None
    budget: float | None
    plan: str | None
    """The label of the planned design, which the forecasts assume."""
    forecast_interviews: Estimate | None
    forecast_response_rate: Estimate | None
    forecast_cost: Estimate | None
    """For the whole wave. Without call records it excludes mailings and incentives."""
    p_target_interviews: float | None
    p_within_budget: float | None
    curves: list[ProgressCurve]

    def find_curve(self, measure: Measure) -> ProgressCurve | None:
        return next((curve for curve in self.curves if curve.measure == measure), None)

    def redact_weekly_spending(self) -> WaveProgress:
        return replace(self, curves=[curve for curve in self.curves if curve.measure != "spending"])

    def redact_costs(self) -> WaveProgress:
        return replace(self.redact_weekly_spending(), spent=None, budget=None, forecast_cost=None, p_within_budget=None)


def compute_wave_progress(
    snapshot: Snapshot,
    work: WorkToDate,
    draws: HoursDraws,
    plan_forecast: PlanForecast | None,
    cases: pd.DataFrame,
    cache: Cache,
    seed: int = 0,
) -> WaveProgress:
    """Summarise the wave. `plan_forecast` is for the planned design; `cases` is from `build_case_table`."""
    wave, plan, rng = snapshot.wave, plan_forecast and plan_forecast.plan, np.random.default_rng(seed)
    spending = compute_wave_spending(snapshot, cache=cache)
    actual_totals = _compute_cumulative_totals(spending)
    totals_by_wave = {
        other_wave.name: _compute_cumulative_totals(compute_wave_spending(snapshot, other_wave, cache))
        for other_wave in snapshot.other_waves[-MAX_COMPARISON_WAVES:]
    }

    hours = draws.select_hours(wave.phase2_week)
    forecast_totals = {
        "hours": _summarise_cumulative_draws(
            work.simulate_total_hours(rng, len(hours)), hours, wave.weeks - snapshot.week
        )
    }
    p_within_budget = plan.p_within_budget if plan and wave.budget is not None else None
    if plan_forecast:
        forecast_totals["interviews"] = [week.interviews for week in plan_forecast.weeks]
        forecast_totals["spending"] = [week.spending for week in plan_forecast.weeks if week.spending]
    elif spending.total is not None and work.total_cost is not None and not wave.is_closed:
        cost_to_date = spending.total - work.total_cost + work.simulate_total_cost(rng, len(hours))
        cost = np.where(hours > 0, draws.compute_cost(hours), 0)[:, :, : wave.weeks - snapshot.week]
        if not np.isnan(cost).any():
            forecast_totals["spending"] = _summarise_cumulative_draws(cost_to_date, cost, wave.weeks - snapshot.week)
            p_within_budget = (
                None if wave.budget is None else float(np.mean(cost_to_date + cost.sum(axis=(1, 2)) <= wave.budget))
            )

    curves = [
        ProgressCurve(
            measure,
            values,
            forecast_totals.get(measure, []),
            {name: wave_totals[measure] for name, wave_totals in totals_by_wave.items() if measure in wave_totals},
        )
        for measure, values in actual_totals.items()
    ]
    return WaveProgress(
        wave=wave.name,
        as_of_week=snapshot.week,
        weeks=wave.weeks,
        phase2_week=wave.phase2_week,
        closed=wave.is_closed,
        currency=snapshot.settings.currency,
        data_through=(snapshot.cutoff - pd.Timedelta(days=1)).date(),
        last_call=_find_latest_date(wave.calls["called_at"]),
        last_timesheet=_find_latest_date(wave.timesheets["date"]),
        hours=work.total_hours,
        interviews=spending.interviews,
        target_interviews=wave.target_interviews,
        response_rate=None if wave.calls.empty else compute_rate_table(cases).rates["RR3"].value,
        target_response_rate=wave.target_response_rate,
        spent=spending.total,
        budget=wave.budget,
        plan=plan.label if plan else None,
        forecast_interviews=plan.interviews if plan else None,
        forecast_response_rate=plan.response_rate if plan else None,
        forecast_cost=forecast_totals["spending"][-1] if forecast_totals.get("spending") else None,
        p_target_interviews=plan.p_target_interviews if plan else None,
        p_within_budget=p_within_budget,
        curves=curves,
    )


def _compute_cumulative_totals(spending: Spending) -> dict[Measure, list[float]]:
    weeks, totals = spending.weeks, dict[Measure, list[float]]()
    if spending.interviews is not None:
        totals["interviews"] = [0, *(week.cumulative_interviews or 0 for week in weeks)]
    if spending.total is not None:
        totals["spending"] = [spending.other_costs, *(week.cumulative_cost or 0 for week in weeks)]
    return totals | {"hours": list(accumulate((week.hours for week in weeks), initial=0.0))}


def _summarise_cumulative_draws(initial_total: np.ndarray, amounts: np.ndarray, week_count: int) -> list[Estimate]:
    """Return weekly cumulative estimates from (draw,) `initial_total` and (draw, interviewer, week) `amounts`."""
    cumulative = initial_total[:, None] + amounts[:, :, :week_count].sum(axis=1).cumsum(axis=1)
    return [Estimate.from_draws(week_draws) for week_draws in cumulative.T]


def _find_latest_date(dates: pd.Series) -> date | None:
    return dates.max().date() if len(dates) else None
