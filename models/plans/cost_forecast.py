"""The published hours and cost forecast: the hours model's summary plus mailings and incentives."""

from dataclasses import dataclass

import numpy as np

from fieldcast.models.estimate import Estimate
from fieldcast.models.hours.forecast import HoursForecast
from fieldcast.models.hours.results import HoursDiagnostics
from fieldcast.models.hours.summary import InterviewerHours, summarize_hours
from fieldcast.models.plans.forecast import simulate_case_costs
from fieldcast.models.plans.planner_model import PlannerModel
from fieldcast.models.survey.snapshot import Snapshot


@dataclass(frozen=True)
class ForecastTotal:
    """Totals over all interviewers and forecast weeks. Costs are null if they cannot be forecast."""

    hours: Estimate
    cost: Estimate | None
    """`interviewer_cost` plus `mailings_and_incentives`."""
    interviewer_cost: Estimate | None
    mailings_and_incentives: Estimate | None


@dataclass(frozen=True)
class Forecast:
    """Forecast hours and cost for `weeks`, in total and by interviewer."""

    wave: str
    as_of_week: int
    model: str
    weeks: list[int]
    notes: list[str]
    total: ForecastTotal
    interviewers: list[InterviewerHours]
    currency: str
    phase2_week: int | None
    diagnostics: HoursDiagnostics

    @property
    def is_phase_two(self) -> bool:
        return bool(self.weeks) and self.phase2_week is not None and self.weeks[0] >= self.phase2_week


def build_cost_forecast(
    snapshot: Snapshot, hours_forecast: HoursForecast, planner_model: PlannerModel | None, weeks: list[int]
) -> Forecast:
    """Summarise `hours_forecast` over `weeks`. Without `planner_model`, cost excludes mailings and incentives."""
    wave, draws = snapshot.wave, hours_forecast.draws
    summary = summarize_hours(snapshot, draws, weeks, wave.phase2_week)
    notes = [*snapshot.notes, *hours_forecast.notes]
    cost, case_costs = summary.total.cost, None
    if planner_model is not None:
        case_cost_draws = simulate_case_costs(planner_model, weeks)
        case_costs = Estimate.from_draws(case_cost_draws)
        if cost is not None:
            pay = draws.compute_cost(draws.select_hours(wave.phase2_week))[:, :, np.isin(draws.weeks, weeks)]
            cost = Estimate.from_draws(np.nansum(pay, axis=(1, 2)) + case_cost_draws)
    elif weeks and cost is not None and _has_case_prices(snapshot):
        notes.append("The total cost leaves out mailings and incentives, which take calls and cases to forecast.")
    return Forecast(
        wave=wave.name,
        as_of_week=snapshot.week,
        model=hours_forecast.model,
        weeks=weeks,
        notes=list(dict.fromkeys(notes)),
        total=ForecastTotal(summary.total.hours, cost, summary.total.cost, case_costs),
        interviewers=summary.interviewers,
        currency=snapshot.settings.currency,
        phase2_week=wave.phase2_week,
        diagnostics=hours_forecast.diagnostics,
    )


def _has_case_prices(snapshot: Snapshot) -> bool:
    """Return whether any mailing or incentive has a nonzero price."""
    return any(snapshot.prices.model_dump(exclude={"hourly_rate", "overhead_rate"}).values())
