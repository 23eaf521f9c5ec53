"""Rolling-origin backtests: the production forecast on earlier snapshots, compared with two baselines."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np

from fieldcast.models.cache import Arrays, Cache
from fieldcast.models.estimate import Estimate
from fieldcast.models.hours.backtest_fold import BacktestFold, get_decision_week, has_known_hours, list_scorable_waves
from fieldcast.models.hours.backtest_results import Backtest, BacktestScore, PredictionPoint, TotalForecast
from fieldcast.models.hours.bart_models import aggregate_split_shares
from fieldcast.models.hours.forecast import forecast_from_context
from fieldcast.models.hours.forecast_revisions import compute_forecast_revisions
from fieldcast.models.hours.paper_baseline import predict_paper_baseline
from fieldcast.models.hours.results import SplitShare, Tuning, find_tuned_hyperparameters
from fieldcast.models.hours.scoring import evaluate_draws, pool_scores
from fieldcast.models.hours.work_to_date import get_hours_source
from fieldcast.models.progress import ProgressCallback, ignore_progress, scale_progress
from fieldcast.models.stats.convergence import append_convergence_notes
from fieldcast.models.survey.settings import ModelName
from fieldcast.models.survey.snapshot import Snapshot
from fieldcast.models.survey.wave import Wave

BacktestModelName = ModelName | Literal["paper", "last-week"]
DEFAULT_MODELS: tuple[BacktestModelName, ...] = ("ensemble", "multilevel", "bart", "ri-bart", "paper", "last-week")


@append_convergence_notes
def run_backtest(
    snapshot: Snapshot,
    *,
    waves: int = 6,
    models: Sequence[BacktestModelName] = DEFAULT_MODELS,
    tuning: Tuning | None = None,
    seed: int = 0,
    cache: Cache | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Backtest:
    """Score `models` on the latest `waves` closed waves, from the week before phase two and from halfway to it."""
    cache = cache or Cache()
    scored_waves = list_scorable_waves(snapshot, waves, cache)
    if not scored_waves and snapshot.week > 2 and has_known_hours(snapshot, snapshot.wave, cache):
        scored_waves = [snapshot.wave]
    decision_evaluations: dict[str, dict[str, Arrays]] = {model: {} for model in models}
    all_evaluations: dict[str, list[Arrays]] = {model: [] for model in models}
    for index, wave in enumerate(scored_waves):
        progress(0.8 * index / len(scored_waves), f"Forecasting wave {wave.name} again")
        decision_week = get_decision_week(snapshot, wave)
        for origin in sorted({decision_week, min(decision_week // 2 + 1, decision_week)}):
            fold = BacktestFold(snapshot, wave, origin, cache)
            for model in models:
                if evaluation := evaluate_fold(fold, model, tuning, seed):
                    all_evaluations[model].append(evaluation)
                    if origin == decision_week:
                        decision_evaluations[model][wave.name] = evaluation

    current_wave = compute_forecast_revisions(
        snapshot, tuning=tuning, seed=seed, cache=cache, progress=scale_progress(progress, 0.8, 1)
    )
    horizons = (evaluation["weeks"].shape[2] for by_fold in all_evaluations.values() for evaluation in by_fold)
    max_horizon = max(horizons, default=0)
    wave_names = [
        wave.name for wave in scored_waves if any(wave.name in by_wave for by_wave in decision_evaluations.values())
    ]
    latest_evaluations = {
        model: by_wave[wave_names[-1]]
        for model, by_wave in decision_evaluations.items()
        if wave_names and wave_names[-1] in by_wave
    }
    return Backtest(
        waves=wave_names,
        models=list(models),
        notes=_build_notes(
            snapshot, [wave for wave in scored_waves if wave.name in wave_names], decision_evaluations, tuning
        ),
        overall=_drop_missing_scores(
            [pool_scores(model, list(by_wave.values())) for model, by_wave in decision_evaluations.items()]
        ),
        by_wave=_drop_missing_scores(
            [
                pool_scores(model, [evaluation], wave)
                for model in models
                for wave, evaluation in decision_evaluations[model].items()
            ]
        ),
        by_horizon=_drop_missing_scores(
            [
                pool_scores(model, all_evaluations[model], horizon=horizon)
                for model in models
                for horizon in range(1, max_horizon + 1)
            ]
        ),
        totals=[
            _build_total_forecast(model, wave, evaluation)
            for model in models
            for wave, evaluation in decision_evaluations[model].items()
        ],
        points=[
            point
            for model, evaluation in latest_evaluations.items()
            for point in _build_points(model, wave_names[-1], evaluation)
        ],
        split_shares={
            model: _get_split_shares(evaluation)
            for model, evaluation in latest_evaluations.items()
            if "bart" in model and len(evaluation["split_shares"])
        },
        movement=current_wave.revisions,
    )


def evaluate_fold(fold: BacktestFold, model: BacktestModelName, tuning: Tuning | None, seed: int) -> Arrays:
    """Return the cached `scoring.evaluate_draws` arrays for `model`; empty if there is nothing to evaluate."""
    key = ("hours-backtest", fold.cache_key, model, find_tuned_hyperparameters(model, tuning), seed)
    evaluation = fold.cache.get_or_compute(key, partial(_compute_evaluation, fold, model, tuning, seed))
    return evaluation if "weeks" in evaluation else {}


def _compute_evaluation(fold: BacktestFold, model: BacktestModelName, tuning: Tuning | None, seed: int) -> Arrays:
    context, wave = fold.context, fold.wave
    draws: np.ndarray | None = None
    split_shares: list[SplitShare] = []
    if not np.isfinite(fold.observed_hours).any():
        pass
    elif model == "paper":
        draws = predict_paper_baseline(context.history, context.snapshot.leaking_covariates, seed)
    elif model == "last-week":
        last_week_hours = context.current_history.paid_hours[context.is_on_roster, -1:]
        draws = np.tile(last_week_hours, (1, 1, len(fold.weeks))) if fold.origin else None
    else:
        forecast = forecast_from_context(context, model, tuning, seed, is_short_run=True)
        draws, split_shares = forecast.draws.select_hours(wave.phase2_week), forecast.diagnostics.split_shares
    if draws is None:
        return {"origin": np.array(fold.origin)}
    is_summed_week = fold.weeks > get_decision_week(fold.snapshot, wave)
    return evaluate_draws(draws[..., : len(fold.weeks)], fold.observed_hours, is_summed_week) | {
        "origin": np.array(fold.origin),
        "interviewer_ids": np.array(context.interviewer_ids, dtype=str),
        "predictors": np.array([share.predictor for share in split_shares], dtype=str),
        "split_shares": np.array([share.share for share in split_shares]),
    }


def _drop_missing_scores(scores: list[BacktestScore | None]) -> list[BacktestScore]:
    return [score for score in scores if score]


def _build_total_forecast(model: str, wave: str, evaluation: Arrays) -> TotalForecast:
    mean, low, high, observed = evaluation["total"].tolist()
    origin = int(evaluation["origin"])
    weeks = list(range(origin + 1, origin + 1 + evaluation["weeks"].shape[2]))
    return TotalForecast(model, wave, origin, weeks, Estimate.from_interval(mean, low, high), observed)


def _build_points(model: str, wave: str, evaluation: Arrays) -> list[PredictionPoint]:
    predicted, _, _, observed = evaluation["weeks"]
    interviewer_ids, first_week = evaluation["interviewer_ids"].tolist(), int(evaluation["origin"]) + 1
    return [
        PredictionPoint(
            model,
            wave,
            interviewer_ids[row],
            first_week + column,
            float(predicted[row, column]),
            float(observed[row, column]),
        )
        for row, column in np.argwhere(np.isfinite(observed)).tolist()
    ]


def _get_split_shares(evaluation: Arrays) -> list[SplitShare]:
    return aggregate_split_shares(evaluation["predictors"].tolist(), evaluation["split_shares"])


def _build_notes(
    snapshot: Snapshot,
    scored_waves: list[Wave],
    decision_evaluations: dict[str, dict[str, Arrays]],
    tuning: Tuning | None,
) -> list[str]:
    if not scored_waves:
        return ["There are not yet enough weeks of recorded hours to check forecasts against."]
    notes = []
    if not scored_waves[-1].is_closed:
        notes.append("No wave has ended yet, so the forecasts are checked on this wave's latest weeks.")
    elif not all(wave.has_phase_two_started for wave in scored_waves):
        notes.append("In a wave without a phase two, its last weeks are forecast instead.")
    if get_hours_source(snapshot) == "calls":
        notes.append("With no timesheets, the forecasts are checked against hours estimated from the calls.")
    if decision_evaluations.get("paper"):
        notes.append("The paper's intervals are for average hours and leave out weekly ups and downs, as published.")
    if incomplete_models := [
        model for model, by_wave in decision_evaluations.items() if len(by_wave) < len(scored_waves)
    ]:
        notes.append(
            f"Some waves had too little history for {' and '.join(incomplete_models)}, so compare those wave by wave."
        )
    if tuning and set(tuning.waves) & {wave.name for wave in scored_waves}:
        notes.append("The BART models were tuned on some of these waves, which flatters their scores a little.")
    return notes
