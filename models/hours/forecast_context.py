"""The inputs shared by all hours models of one snapshot, and the type that each model returns."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fieldcast.models.cache import Cache
from fieldcast.models.hours.feature_rows import FeatureRows, build_future_rows, build_past_rows, select_training_rows
from fieldcast.models.hours.history import WaveHistory, build_history, get_last_forecast_week
from fieldcast.models.hours.hurdle import PHASE_TWO_EFFECT, HurdleModel, fit_hurdle
from fieldcast.models.hours.noise_model import NoiseModel, fit_noise_model
from fieldcast.models.hours.predictors import PredictorMatrix, build_predictor_matrix
from fieldcast.models.hours.results import HoursDiagnostics
from fieldcast.models.hours.summary import list_forecast_weeks
from fieldcast.models.hours.work_to_date import get_hours_source
from fieldcast.models.survey.snapshot import Snapshot

# With fewer interviewer-weeks than this, only the hurdle regression, which has informative priors, is fitted.
MIN_TRAINING_ROWS = 40


@dataclass(frozen=True)
class MeanForecast:
    """A model's expected hours for the future rows."""

    hours: np.ndarray
    """Shape (row,), or (draw, row) if the model has posterior draws."""
    noise: NoiseModel
    diagnostics: HoursDiagnostics
    notes: list[str] = field(default_factory=list)


class ForecastContext:
    """Training data and intermediate fits for one snapshot, computed lazily and shared by all models."""

    def __init__(self, snapshot: Snapshot, cache: Cache) -> None:
        self.snapshot, self.cache = snapshot, cache
        self.history = build_history(snapshot, cache)
        self.current_history: WaveHistory = self.history[-1]
        self.rows_by_wave = [build_past_rows(history) for history in self.history]
        self.training_rows = select_training_rows(self.rows_by_wave)
        self.future_rows = build_future_rows(self.current_history)
        self.is_on_roster = self.current_history.is_on_roster[:, -1]
        self.interviewer_ids = [
            interviewer_id
            for interviewer_id, is_on_roster in zip(
                self.current_history.interviewer_ids, self.is_on_roster, strict=True
            )
            if is_on_roster
        ]
        self.weeks = range(snapshot.week + 1, get_last_forecast_week(snapshot) + 1)
        self.shape = (2, len(self.interviewer_ids), len(self.weeks))
        self.diagnostics = HoursDiagnostics(get_hours_source(snapshot), self.training_rows.target_count)

    @cached_property
    def hurdle(self) -> HurdleModel:
        return fit_hurdle(self.training_rows)

    @cached_property
    def noise(self) -> NoiseModel:
        return fit_noise_model(self.training_rows, *self.hurdle.predict(self.training_rows))

    @cached_property
    def hurdle_prediction(self) -> tuple[np.ndarray, np.ndarray]:
        """Each future row's probability of working, and its expected hours conditional on working."""
        return self.hurdle.predict(self.future_rows)

    @property
    def has_enough_data(self) -> bool:
        return len(self.training_sample) >= MIN_TRAINING_ROWS and np.ptp(self.training_sample["hours"]) > 0

    @cached_property
    def training_sample(self) -> FeatureRows:
        """The training rows with at most one horizon per interviewer-week."""
        return self.training_rows.sample_one_per_target()

    @cached_property
    def predictors(self) -> PredictorMatrix:
        return build_predictor_matrix(self.training_sample, self.future_rows, self.snapshot.leaking_covariates)

    @cached_property
    def has_phase_two_data(self) -> bool:
        return bool(self.training_rows["is_phase_two"].any())

    def apply_prior_phase_two_effect(self, hours: np.ndarray) -> np.ndarray:
        """Apply `PHASE_TWO_EFFECT` if the training data have no phase two, for models without that prior."""
        return hours if self.has_phase_two_data else hours * np.exp(PHASE_TWO_EFFECT * self.future_rows["is_phase_two"])

    def sum_reported_hours(self, hours: np.ndarray) -> np.ndarray:
        """Sum `hours` of shape (..., future row) over the reported weeks: per interviewer, then in total."""
        is_reported_week = np.isin(self.weeks, list_forecast_weeks(self.snapshot) or self.weeks)
        phase = int(self.snapshot.wave.phase2_week is not None)
        sums = hours.reshape(*hours.shape[:-1], *self.shape)[..., phase, :, :][..., is_reported_week].sum(axis=-1)
        return np.concatenate([sums, sums.sum(axis=-1, keepdims=True)], axis=-1)
