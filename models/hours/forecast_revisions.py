"""Week-by-week revisions of the current wave's forecast, and its one-step-ahead forecasts."""

from dataclasses import astuple
from functools import partial

import numpy as np

from fieldcast.models.cache import Arrays, Cache
from fieldcast.models.estimate import Estimate
from fieldcast.models.hours.backtest_fold import BacktestFold
from fieldcast.models.hours.backtest_results import ForecastRevision, ForecastRevisions, OneStepForecast
from fieldcast.models.hours.forecast import forecast_from_context, forecast_hours
from fieldcast.models.hours.forecast_context import ForecastContext
from fieldcast.models.hours.results import Tuning, find_tuned_hyperparameters
from fieldcast.models.hours.summary import list_forecast_weeks
from fieldcast.models.progress import ProgressCallback, ignore_progress
from fieldcast.models.survey.settings import ModelName
from fieldcast.models.survey.snapshot import Snapshot, truncate_survey

MAX_LOOKBACK_WEEKS = 16


def compute_forecast_revisions(
    snapshot: Snapshot,
    *,
    model: ModelName | None = None,
    tuning: Tuning | None = None,
    seed: int = 0,
    cache: Cache | None = None,
    progress: ProgressCallback = ignore_progress,
) -> ForecastRevisions:
    """Return the forecast from each recent origin. The last is the live forecast; the others use short chains.

    `pymc-bart` is too slow for this many fits, so it is replaced by `ri-bart`, the same model on Fieldcast's sampler.
    """
    cache, model = cache or Cache(), model or snapshot.settings.forecast.model
    model = "ri-bart" if model == "pymc-bart" else model
    origins = range(max(snapshot.week - MAX_LOOKBACK_WEEKS, 0), snapshot.week + 1)
    one_step_forecasts, revisions = [], []
    for index, origin in enumerate(origins):
        progress(index / len(origins), f"Forecasting again as of week {origin}")
        is_past = origin < snapshot.week
        origin_snapshot = truncate_survey(snapshot, snapshot.wave.name, origin) if is_past else snapshot
        key = (
            "hours-track",
            BacktestFold(origin_snapshot, origin_snapshot.wave, origin, cache).cache_key,
            model,
            find_tuned_hyperparameters(model, tuning),
            is_past,
            seed,
        )
        arrays = cache.get_or_compute(
            key, partial(_summarize_forecast, origin_snapshot, model, tuning, seed, is_past, cache)
        )
        if len(arrays["interviewer_ids"]):
            revisions.append(ForecastRevision(origin, Estimate(*arrays["total"].tolist())))
        if is_past:
            forecasts = zip(arrays["interviewer_ids"].tolist(), arrays["next_week"].tolist(), strict=True)
            one_step_forecasts += [
                OneStepForecast(interviewer_id, origin + 1, Estimate(*hours)) for interviewer_id, hours in forecasts
            ]
    progress(1, "The earlier forecasts are checked")
    return ForecastRevisions(model, one_step_forecasts, revisions)


def _summarize_forecast(
    snapshot: Snapshot, model: ModelName, tuning: Tuning | None, seed: int, is_short_run: bool, cache: Cache
) -> Arrays:
    if is_short_run:
        forecast = forecast_from_context(ForecastContext(snapshot, cache), model, tuning, seed, is_short_run=True)
    else:
        forecast = forecast_hours(snapshot, model=model, tuning=tuning, seed=seed, cache=cache)
    draws = forecast.draws
    hours = draws.select_hours(snapshot.wave.phase2_week)
    hours_to_date = forecast.paid_hours_to_date[:, (snapshot.wave.phase2_week or 1) - 1 :].sum()
    total = hours_to_date + hours[..., np.isin(draws.weeks, list_forecast_weeks(snapshot))].sum(axis=(1, 2))
    return {
        "interviewer_ids": np.array(draws.interviewers, dtype=str),
        "total": np.array(astuple(Estimate.from_draws(total))),
        "next_week": np.array(
            [astuple(Estimate.from_draws(interviewer_draws)) for interviewer_draws in hours[..., :1].sum(axis=2).T]
        ),
    }
