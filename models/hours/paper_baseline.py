"""The model of the published study of NSFG interviewer hours, as a baseline for backtests.

Random-intercept BART with 300 trees on predictors lagged two weeks, trained only on weeks with positive hours.
"""

import numpy as np

from fieldcast.models.bart import Sampling
from fieldcast.models.cache import Arrays
from fieldcast.models.hours.bart_models import fit_bart_model
from fieldcast.models.hours.feature_rows import FeatureRows, WaveFeatureRows
from fieldcast.models.hours.history import WaveHistory
from fieldcast.models.hours.predictors import PredictorMatrix, build_lagged_columns, list_lagged_labels
from fieldcast.models.hours.results import Hyperparameters

LAG_WEEKS = 2
PAPER_HYPERPARAMETERS = Hyperparameters(trees=300, k=2, sigma_df=3.1, sigma_quantile=0.96)
PAPER_SAMPLING = Sampling(chains=2, burn_in=150, draws=200)
MIN_TRAINING_ROWS = 10


def predict_paper_baseline(history: list[WaveHistory], leaking_covariates: list[str], seed: int) -> np.ndarray | None:
    """Return posterior draws of the mean, shape (draw, roster, remaining week), or None with too few rows.

    They give the paper's credible intervals. Horizons beyond the paper's two weeks use the latest week's predictors.
    """
    current_history = history[-1]
    training_rows = FeatureRows([_build_worked_rows(wave) for wave in history])
    completed_weeks = current_history.wave.completed_weeks
    if len(training_rows) < MIN_TRAINING_ROWS:
        return None
    roster = np.flatnonzero(current_history.is_on_roster[:, -1])
    weeks = np.arange(completed_weeks + 1, current_history.wave.weeks + 1)
    interviewer_index, week = (values.ravel() for values in np.meshgrid(roster, weeks, indexing="ij"))
    new_rows = FeatureRows([_build_lagged_rows(current_history, interviewer_index, week)])

    labels = list_lagged_labels(history[-2:], leaking_covariates)
    predictors = PredictorMatrix.from_columns(
        _build_predictor_columns(training_rows, labels), _build_predictor_columns(new_rows, labels)
    )
    for name in ("wave_start", "year"):
        if np.ptp(training_rows[name]):
            predictors = predictors.with_indicators(name, training_rows[name], new_rows[name])
    fit, _ = fit_bart_model("ri-bart", predictors, training_rows, new_rows, PAPER_HYPERPARAMETERS, PAPER_SAMPLING, seed)
    return np.maximum(fit.mean, 0).reshape(-1, len(roster), len(weeks))


def _build_lagged_rows(history: WaveHistory, interviewer_index: np.ndarray, week: np.ndarray) -> WaveFeatureRows:
    origin = np.clip(week - LAG_WEEKS, 0, history.wave.completed_weeks)
    return WaveFeatureRows(history, interviewer_index, origin, week, history.wave.is_phase_two(week))


def _build_worked_rows(history: WaveHistory) -> WaveFeatureRows:
    interviewer_index, column = np.nonzero(history.training_hours[:, LAG_WEEKS:] > 0)
    return _build_lagged_rows(history, interviewer_index, column + LAG_WEEKS + 1)


def _build_predictor_columns(rows: FeatureRows, labels: list[str]) -> Arrays:
    hours = [
        np.pad(part.history.paid_hours, ((0, 0), (1, 0)))[part.interviewer_index, part.origin] for part in rows.parts
    ]
    base_columns = {
        "Hours": np.concatenate(hours),
        "Phase two": rows["is_phase_two"],
        "Active cases": rows["active_cases"],
    }
    return base_columns | build_lagged_columns(rows, labels)
