"""Entry point of the hours forecast, for all models."""

from dataclasses import dataclass

import numpy as np

from fieldcast.models.cache import Cache
from fieldcast.models.hours.bart_models import predict_bart
from fieldcast.models.hours.draws import HoursDraws
from fieldcast.models.hours.ensemble import predict_ensemble
from fieldcast.models.hours.forecast_context import ForecastContext, MeanForecast
from fieldcast.models.hours.hurdle import decompose_mean
from fieldcast.models.hours.multilevel import predict_multilevel
from fieldcast.models.hours.notes import build_forecast_notes
from fieldcast.models.hours.rates_and_availability import (
    apply_hour_limits,
    compute_hour_limits,
    compute_hourly_costs,
    list_week_dates,
)
from fieldcast.models.hours.results import HoursDiagnostics, Tuning, find_tuned_hyperparameters
from fieldcast.models.hours.summary import list_forecast_weeks
from fieldcast.models.hours.work_to_date import SHRINKAGE_WEEKS, estimate_hourly_ratio
from fieldcast.models.progress import ProgressCallback, ignore_progress, scale_progress
from fieldcast.models.stats.convergence import append_convergence_notes
from fieldcast.models.survey.settings import ModelName
from fieldcast.models.survey.snapshot import Snapshot

DRAW_COUNT = 1000
# Upper bound on a draw's weekly hours, unless the training data exceed it.
MAX_WEEKLY_HOURS = 100
# Expense rates and field-time fractions are estimated from this many waves, including the current one.
RECENT_WAVE_COUNT = 3
# An opening week in which non-field hours exceed this fraction is treated as one-off training.
OPENING_WEEKS, MIN_TRAINING_FRACTION = 2, 1 / 3
SHARED_EXPENSE_SD = 0.05


@dataclass(frozen=True)
class HoursForecast:
    """The draws of an hours forecast, with its notes and diagnostics."""

    model: ModelName
    draws: HoursDraws
    notes: list[str]
    diagnostics: HoursDiagnostics
    paid_hours_to_date: np.ndarray
    """Shape (interviewer, complete week), for all interviewers in the wave."""


def forecast_hours(
    snapshot: Snapshot,
    *,
    model: ModelName | None = None,
    tuning: Tuning | None = None,
    seed: int = 0,
    cache: Cache | None = None,
    progress: ProgressCallback = ignore_progress,
) -> HoursForecast:
    """Return posterior predictive draws of the roster's paid hours for every week the wave could still run.

    `model` (by default from the survey's settings) predicts the mean. One noise model adds absences, individual
    variation and shared shocks for all models.
    """
    progress(0, "Adding up the weeks so far")
    cache, model = cache or Cache(), model or snapshot.settings.forecast.model
    forecast_progress = scale_progress(progress, 0.1, 1)
    return cache.memoize_latest(
        "hours",
        (snapshot, model, tuning, seed),
        lambda: forecast_from_context(
            ForecastContext(snapshot, cache), model, tuning, seed, progress=forecast_progress
        ),
    )


@append_convergence_notes
def forecast_from_context(
    context: ForecastContext,
    model: ModelName,
    tuning: Tuning | None,
    seed: int,
    *,
    is_short_run: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> HoursForecast:
    """Like `forecast_hours`. `is_short_run` uses short fixed-length BART chains, as backtests do."""
    snapshot, interviewer_ids, rng = context.snapshot, context.interviewer_ids, np.random.default_rng(seed)
    dates = list_week_dates(snapshot.wave, context.weeks)
    limits = compute_hour_limits(snapshot, interviewer_ids, dates)
    limits[snapshot.interviewers["end_date"].reindex(interviewer_ids).to_numpy()[:, None, None] < dates] = 0
    notes, diagnostics = build_forecast_notes(context, limits), context.diagnostics
    hours = np.zeros((2, DRAW_COUNT, *context.shape[1:]))
    if len(context.future_rows):
        mean_forecast = _predict_mean(context, model, tuning, seed, is_short_run, scale_progress(progress, 0, 0.9))
        progress(0.9, "Playing out the remaining weeks")
        hours = _simulate_hours(context, mean_forecast, rng)
        notes = notes + mean_forecast.notes
        diagnostics = mean_forecast.diagnostics
    paid_hours, field_hours, expenses = (
        _stack_recent_sums(context, name) for name in ("paid_hours", "field_hours", "expenses")
    )
    is_opening_week = np.concatenate(
        [np.arange(history.wave.completed_weeks) < OPENING_WEEKS for history in context.history[-RECENT_WAVE_COUNT:]]
    )
    is_training_week = is_opening_week & (
        field_hours.sum(axis=0) < (1 - MIN_TRAINING_FRACTION) * paid_hours.sum(axis=0)
    )
    paid_hours = np.where(is_training_week, field_hours, paid_hours)
    expense_rates = _simulate_expense_rates(expenses, paid_hours, len(list_forecast_weeks(snapshot)), rng)
    draws = HoursDraws(
        interviewers=interviewer_ids,
        weeks=list(context.weeks),
        phase_one=apply_hour_limits(hours[0], limits, context.current_history.day_fractions),
        phase_two=apply_hour_limits(hours[1], limits, context.current_history.day_fractions),
        field_fraction=estimate_hourly_ratio(field_hours, paid_hours, 1.0)[context.is_on_roster],
        hourly_cost=compute_hourly_costs(snapshot, snapshot.wave, interviewer_ids, dates).mean(axis=2),
        expenses_per_hour=expense_rates[:, context.is_on_roster],
    )
    progress(1, "The hours are forecast")
    return HoursForecast(model, draws, notes, diagnostics, context.current_history.paid_hours)


def _predict_mean(
    context: ForecastContext,
    model: ModelName,
    tuning: Tuning | None,
    seed: int,
    is_short_run: bool,
    progress: ProgressCallback,
) -> MeanForecast:
    if not context.has_enough_data:
        note = f"There are too few weeks yet to fit the {model} model, so a regression on typical fieldwork stands in."
        hours = np.multiply(*context.hurdle_prediction)
        return MeanForecast(hours, context.noise, context.diagnostics, [] if model == "ensemble" else [note])
    hyperparameters = find_tuned_hyperparameters(model, tuning)
    if model == "ensemble":
        return predict_ensemble(context, hyperparameters, is_short_run, seed, progress)
    if model == "multilevel":
        return predict_multilevel(context, seed)
    return predict_bart(context, model, hyperparameters, is_short_run, seed, progress)


def _simulate_hours(context: ForecastContext, mean_forecast: MeanForecast, rng: np.random.Generator) -> np.ndarray:
    """Return draws of shape (phase, draw, interviewer, week)."""
    shape, future_rows = context.shape, context.future_rows
    posterior = np.atleast_2d(mean_forecast.hours)
    mean = posterior.mean(axis=0)
    work_probability, conditional_hours = decompose_mean(*context.hurdle_prediction, mean)
    phase, _, week = np.indices(shape).reshape(3, -1)
    loadings = context.hurdle.compute_error_loadings(future_rows, phase * shape[2] + week).reshape(2, shape[2], -1)
    coefficient_draws = rng.standard_normal((DRAW_COUNT, loadings.shape[2]))
    mean_multipliers = np.exp(np.einsum("pwc,dc->pdw", loadings, coefficient_draws))[:, :, None]
    if len(posterior) > 1:
        draw_indices = np.arange(DRAW_COUNT) % len(posterior)
        posterior_multipliers = (1 + (posterior - mean) / conditional_hours).clip(0.1, 3)[draw_indices]
        mean_multipliers = mean_multipliers * posterior_multipliers.reshape(DRAW_COUNT, *shape).swapaxes(0, 1)
    hours = mean_forecast.noise.simulate(
        future_rows, work_probability.reshape(shape), conditional_hours.reshape(shape), mean_multipliers, rng
    )
    return np.minimum(hours, context.training_rows["hours"].max(initial=MAX_WEEKLY_HOURS), out=hours)


def _stack_recent_sums(context: ForecastContext, name: str) -> np.ndarray:
    """Return the weekly sum `name` over the recent waves, with shape (current wave's interviewer, week)."""
    return np.hstack(
        [
            history.get_weekly_sums(name, context.current_history.interviewer_ids)
            for history in context.history[-RECENT_WAVE_COUNT:]
        ]
    )


def _simulate_expense_rates(
    expenses: np.ndarray, paid_hours: np.ndarray, week_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return (draw, interviewer) expenses per paid hour over `week_count` weeks, with past weeks' variance."""
    rate = estimate_hourly_ratio(expenses, paid_hours, 0.0)
    fitted = rate[:, None] * paid_hours
    relative_variance = np.square(expenses - fitted).sum() / max(np.square(fitted).sum(), 1e-9)
    effective_weeks = (paid_hours > 0).sum(axis=1) + SHRINKAGE_WEEKS
    variance = (relative_variance + 1e-6) * (1 / max(week_count, 1) + 1 / effective_weeks)
    shared_multipliers = rng.gamma(SHARED_EXPENSE_SD**-2, SHARED_EXPENSE_SD**2, (DRAW_COUNT, 1))
    return rate * shared_multipliers * rng.gamma(1 / variance, variance, (DRAW_COUNT, len(rate)))
