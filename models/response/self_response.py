"""Forecasts self-response: interviews completed by web or post without an interviewer's attempt."""

import numpy as np

from fieldcast.models.response.history import TrainingHistory
from fieldcast.models.stats.convergence import label_model
from fieldcast.models.stats.glm import Prior, fit_glm
from fieldcast.models.survey.columns import is_outcome_in

# Earlier weeks are excluded: the peak after the invitation predicts later weeks poorly.
LOOKBACK_WEEKS = 6


@label_model("The model of responses without an interviewer")
def forecast_return_rates(history: TrainingHistory, weeks: list[int]) -> np.ndarray:
    """Return (phase, week): the proportion of open cases that self-respond, from a Poisson trend in log week."""
    rows_by_wave = []
    for wave_index, record in enumerate(history.records):
        wave, calls = record.wave, record.wave.calls
        self_responses = calls[
            calls["interviewer_id"].isna().to_numpy() & is_outcome_in(calls["outcome"], "interview", "partial")
        ]
        week = np.arange(1, wave.completed_weeks + 1)
        response_weeks = self_responses.drop_duplicates("case")["week"].clip(1)
        response_count = np.bincount(response_weeks, minlength=wave.weeks + 1)[week]
        is_phase_two = wave.is_phase_two(week)
        rows_by_wave.append(
            np.stack(
                [
                    response_count,
                    record.attempts.is_active.sum(axis=1),
                    week,
                    is_phase_two,
                    np.full(len(week), wave_index),
                ]
            )
        )
    rows = np.hstack(rows_by_wave)
    rows = rows[:, (rows[1] > 0) & (rows[2] > history.current.wave.completed_weeks - LOOKBACK_WEEKS)]
    response_count, exposure, week, is_phase_two, wave_index = rows
    if not response_count.any():
        return np.zeros((2, len(weeks)))

    def build_predictors(week: np.ndarray, is_phase_two: np.ndarray, wave_index: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "trend": np.column_stack([np.ones(len(week)), np.log(week / weeks[0]), is_phase_two]),
            "wave": wave_index,
        }

    priors = {
        "trend": Prior(3, [3.0, 0.7, 0.5], [np.log(response_count.sum() / exposure.sum()), -0.5, 0]),
        "wave": Prior(len(history.records), 0.3, is_random=True),
    }
    model = fit_glm(
        build_predictors(week, is_phase_two, wave_index), response_count * 1.0, priors, "poisson", np.log(exposure)
    )
    future_weeks, current_wave_index = np.array(weeks), np.full(len(weeks), len(history.records) - 1)
    log_rates = [
        model.predict(build_predictors(future_weeks, np.full(len(weeks), phase), current_wave_index))
        for phase in (0, 1)
    ]
    return np.minimum(np.exp(log_rates), 0.9)
