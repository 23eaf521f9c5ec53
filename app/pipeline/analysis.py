"""Lazily computed model results for one snapshot."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from fieldcast.app.runs.artifacts import RECOMMENDATION
from fieldcast.app.runs.tables import Run
from fieldcast.models.cache import Cache
from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.hours.forecast import HoursForecast, forecast_hours
from fieldcast.models.hours.results import Tuning
from fieldcast.models.hours.summary import list_forecast_weeks
from fieldcast.models.plans.case_limit import fit_case_limit
from fieldcast.models.plans.cost_forecast import Forecast, build_cost_forecast
from fieldcast.models.plans.fitting import fit_planner_model
from fieldcast.models.plans.forecast import forecast_plan
from fieldcast.models.plans.planner_model import PlannerModel
from fieldcast.models.plans.recommendation import (
    build_closed_recommendation,
    build_unavailable_recommendation,
    recommend_plan,
)
from fieldcast.models.plans.results import PlanForecast, Recommendation
from fieldcast.models.plans.scenario import Scenario
from fieldcast.models.progress import ProgressCallback, ignore_progress, scale_progress
from fieldcast.models.survey.settings import ModelName
from fieldcast.models.survey.snapshot import Snapshot

DEFAULT_SEED = 0


@dataclass
class Analysis:
    """Runs the forecast and planner models on `snapshot`; each result is computed once, on first access."""

    snapshot: Snapshot
    seed: int = DEFAULT_SEED
    model: ModelName | None = None
    tuning: Tuning | None = None
    previous_run: Run | None = None
    """The wave's latest run for an earlier week; its recommended plan is preferred among tied plans."""
    cache: Cache = field(default_factory=Cache)
    progress: ProgressCallback = ignore_progress

    @cached_property
    def _unlimited_hours_forecast(self) -> HoursForecast:
        progress = scale_progress(self.progress, 0, 0.7)
        return forecast_hours(
            self.snapshot, model=self.model, tuning=self.tuning, seed=self.seed, cache=self.cache, progress=progress
        )

    @cached_property
    def hours_forecast(self) -> HoursForecast:
        """The hours forecast, limited to the work that the cases need where the planner finds that limit."""
        forecast = self._unlimited_hours_forecast
        limit = self.planner_model and fit_case_limit(self.snapshot, forecast.draws, self.seed, self.cache)
        return replace(forecast, draws=limit.hours_draws) if limit else forecast

    @cached_property
    def _planner_model_or_reason(self) -> PlannerModel | str:
        """The fitted planner model, or the reason why it cannot be fitted."""
        if self.snapshot.wave.is_closed:
            return "The wave has ended."
        draws, progress = self._unlimited_hours_forecast.draws, scale_progress(self.progress, 0.7, 1)
        try:
            return fit_planner_model(self.snapshot, draws, seed=self.seed, cache=self.cache, progress=progress)
        except InsufficientDataError as error:
            return str(error)

    @property
    def planner_model(self) -> PlannerModel | None:
        """The fitted planner model; None if the wave is closed or the call data are insufficient."""
        return None if isinstance(self._planner_model_or_reason, str) else self._planner_model_or_reason

    @cached_property
    def forecast(self) -> Forecast:
        """Hours and cost forecast for the remaining phase-two weeks."""
        return build_cost_forecast(
            self.snapshot, self.hours_forecast, self.planner_model, list_forecast_weeks(self.snapshot)
        )

    @cached_property
    def remaining_forecast(self) -> Forecast:
        """Hours and cost forecast for all remaining weeks of the wave."""
        weeks = list(range(self.snapshot.week + 1, self.snapshot.wave.weeks + 1))
        return build_cost_forecast(self.snapshot, self.hours_forecast, self.planner_model, weeks)

    @cached_property
    def projection(self) -> PlanForecast | None:
        """Forecast of the remaining weeks under the wave's planned design; None without a planner model."""
        return forecast_plan(self.planner_model) if self.planner_model else None

    @cached_property
    def recommendation(self) -> Recommendation:
        return self.compute_recommendation(Scenario())

    def compute_recommendation(self, scenario: Scenario) -> Recommendation:
        """Recommend a plan under `scenario`, adding the snapshot's and the hours model's notes."""
        if self.snapshot.wave.is_closed:
            recommendation = build_closed_recommendation(self.snapshot)
        elif isinstance(self._planner_model_or_reason, str):
            recommendation = build_unavailable_recommendation(self.snapshot, self._planner_model_or_reason)
        else:
            previous_recommendation = RECOMMENDATION.find(self.previous_run) if self.previous_run else None
            recommendation = recommend_plan(self._planner_model_or_reason, scenario, previous_recommendation)
        hours_notes = self.hours_forecast.notes if self.planner_model else []
        return replace(
            recommendation, notes=list(dict.fromkeys([*self.snapshot.notes, *recommendation.notes, *hours_notes]))
        )
