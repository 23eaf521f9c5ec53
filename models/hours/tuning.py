"""Two-stage grid search for BART as in the paper: trees and k, then the variance prior, by mean rank over waves."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fieldcast.models.cache import Arrays, Cache
from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.hours.backtest_fold import BacktestFold, get_decision_week, list_scorable_waves
from fieldcast.models.hours.bart_models import SHORT_SAMPLING, fit_bart_model
from fieldcast.models.hours.results import Hyperparameters, TunedModel, Tuning, TuningTrial
from fieldcast.models.progress import ProgressCallback, ignore_progress, scale_progress
from fieldcast.models.survey.snapshot import Snapshot

TUNABLE_MODELS = ("bart", "ri-bart")
DEFAULT_GRID = tuple(
    Hyperparameters(trees, k) for trees in (45, 100, 150, 200, 250, 300, 350, 400) for k in (1, 2, 3, 4)
)
# (sigma_df, sigma_quantile): the three priors of Chipman, George and McCulloch (2010), then the paper's.
VARIANCE_PRIORS = ((3.0, 0.9), (3.0, 0.99), (10.0, 0.75), (3.1, 0.96))


def tune_hyperparameters(
    snapshot: Snapshot,
    *,
    waves: int = 6,
    grid: Sequence[Hyperparameters] = DEFAULT_GRID,
    seed: int = 0,
    cache: Cache | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Tuning:
    """Rank hyperparameters by MSE on phase two of the latest closed waves, forecast from the week before it."""
    cache = cache or Cache()
    folds = [
        BacktestFold(snapshot, wave, get_decision_week(snapshot, wave), cache)
        for wave in list_scorable_waves(snapshot, waves, cache)
    ]
    folds = [fold for fold in folds if fold.context.has_enough_data and np.isfinite(fold.observed_hours).any()]
    if not folds:
        raise InsufficientDataError(
            "Tuning needs a finished wave with enough recorded hours. Try again once one has ended.",
            reason="no-closed-wave",
        )

    tuned_models, grid_fraction = [], len(grid) / (len(grid) + len(VARIANCE_PRIORS))
    for index, model in enumerate(TUNABLE_MODELS):
        model_progress = scale_progress(progress, index / len(TUNABLE_MODELS), (index + 1) / len(TUNABLE_MODELS))
        grid_trials = _run_trials(model, grid, folds, seed, scale_progress(model_progress, 0, grid_fraction))
        priors = [
            replace(_select_best(grid_trials), sigma_df=df, sigma_quantile=quantile) for df, quantile in VARIANCE_PRIORS
        ]
        variance_trials = _run_trials(model, priors, folds, seed, scale_progress(model_progress, grid_fraction, 1))
        tuned_models.append(TunedModel(model, _select_best(variance_trials), grid_trials + variance_trials))
    progress(1, "The models are tuned")
    return Tuning([fold.wave.name for fold in folds], tuned_models)


def _select_best(trials: list[TuningTrial]) -> Hyperparameters:
    return min(trials, key=lambda trial: (trial.mean_rank, trial.mse)).setting


def _run_trials(
    model: str, candidates: Sequence[Hyperparameters], folds: list[BacktestFold], seed: int, progress: ProgressCallback
) -> list[TuningTrial]:
    mses = np.empty((len(candidates), len(folds)))
    for row, hyperparameters in enumerate(candidates):
        progress(
            row / len(candidates), f"Trying {model} with {hyperparameters.trees} trees and k = {hyperparameters.k:g}"
        )
        for column, fold in enumerate(folds):
            key = ("hours-trial", fold.cache_key, model, hyperparameters, seed)
            compute_mse = partial(_compute_fold_mse, fold, model, hyperparameters, seed)
            mses[row, column] = fold.cache.get_or_compute(key, compute_mse)["mse"]
    ranks = mses.argsort(axis=0, kind="stable").argsort(axis=0) + 1
    return [
        TuningTrial(candidate, float(ranks[row].mean()), float(mses[row].mean()))
        for row, candidate in enumerate(candidates)
    ]


def _compute_fold_mse(fold: BacktestFold, model: str, hyperparameters: Hyperparameters, seed: int) -> Arrays:
    context = fold.context
    fit, _ = fit_bart_model(
        model, context.predictors, context.training_sample, context.future_rows, hyperparameters, SHORT_SAMPLING, seed
    )
    hours = context.apply_prior_phase_two_effect(fit.mean.mean(axis=(0, 1)).clip(0)).reshape(context.shape)
    predicted = hours[int(fold.wave.has_phase_two_started), :, : len(fold.weeks)]
    return {"mse": np.array(np.nanmean(np.square(predicted - fold.observed_hours)))}
