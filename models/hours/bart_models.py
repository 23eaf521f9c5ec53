"""The BART models of hours: with interviewer indicators, or with random intercepts on either engine."""

from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from fieldcast.models.bart import BartFit, BartPrior, Convergence, Sampling, Target, fit_bart
from fieldcast.models.hours.feature_rows import FeatureRows
from fieldcast.models.hours.forecast_context import ForecastContext, MeanForecast
from fieldcast.models.hours.predictors import PredictorMatrix
from fieldcast.models.hours.results import Hyperparameters, SplitShare
from fieldcast.models.progress import ProgressCallback

DEFAULT_HYPERPARAMETERS = Hyperparameters(trees=100, k=4)
# For backtests and tuning, which run many fits and mainly use posterior means.
SHORT_SAMPLING = Sampling(chains=2, burn_in=100, draws=50, thin=3)
FULL_SAMPLING = Sampling(chains=4, burn_in=200, draws=250)
MAX_RHAT, MIN_ESS = 1.02, 400


def build_sampling(context: ForecastContext, is_short_run: bool, bart_weight: float = 1.0) -> Sampling:
    """Return the sampler settings. A full run extends the chains until the reported quantities converge.

    Those are the predictive draws of each interviewer's hours over the reported weeks, and of their total.
    BART contributes to them with `bart_weight`.
    """
    if is_short_run:
        return SHORT_SAMPLING
    work_probability, conditional_hours = context.hurdle_prediction
    variance = work_probability * (
        context.noise.predict_variance(context.future_rows, conditional_hours)
        + (1 - work_probability) * conditional_hours**2
    )
    shared_sd = (
        context.noise.predict_shock_variances(context.future_rows["horizon"])[1] ** 0.5
        * work_probability
        * conditional_hours
    )
    noise_sd = np.sqrt(context.sum_reported_hours(variance) + context.sum_reported_hours(shared_sd) ** 2)

    def simulate_reported_sums(hours: np.ndarray) -> np.ndarray:
        sums = bart_weight * context.sum_reported_hours(hours)
        return sums + noise_sd * np.random.default_rng(0).standard_normal(sums.shape)

    return replace(FULL_SAMPLING, until=Target(simulate_reported_sums, MAX_RHAT, MIN_ESS))


def predict_bart(
    context: ForecastContext,
    model: str,
    hyperparameters: Hyperparameters | None,
    is_short_run: bool,
    seed: int,
    progress: ProgressCallback,
) -> MeanForecast:
    sampling = build_sampling(context, is_short_run)
    fit, split_shares = fit_bart_model(
        model,
        context.predictors,
        context.training_sample,
        context.future_rows,
        hyperparameters,
        sampling,
        seed,
        adapt_progress(progress),
    )
    hours = context.apply_prior_phase_two_effect(fit.mean.reshape(-1, len(context.future_rows)))
    diagnostics = replace(context.diagnostics, convergence=fit.convergence, split_shares=split_shares)
    return MeanForecast(hours, context.noise, diagnostics, build_convergence_notes(fit.convergence))


def adapt_progress(progress: ProgressCallback) -> Callable[[float], None]:
    """Adapt `progress` to the sampler's callback, which takes only the completed fraction."""
    return lambda fraction: progress(fraction, "Fitting the hours model")


def build_convergence_notes(convergence: Convergence | None) -> list[str]:
    if convergence is None or convergence.reached:
        return []
    return [
        f"The sampler had not fully settled when it stopped (R-hat {convergence.rhat:.2f}, {convergence.ess:.0f} "
        "effective draws), so another seed could move some interviewers' hours a little."
    ]


def fit_bart_model(
    model: str,
    predictors: PredictorMatrix,
    training_rows: FeatureRows,
    new_rows: FeatureRows,
    hyperparameters: Hyperparameters | None,
    sampling: Sampling,
    seed: int,
    progress: Callable[[float], None] | None = None,
) -> tuple[BartFit, list[SplitShare]]:
    """Fit `bart`, `ri-bart` or `pymc-bart`. The last uses its engine's default prior and chain length."""
    options: dict = {"seed": seed, "progress": progress}
    if model == "bart":
        predictors = predictors.with_indicators(
            "Interviewer", training_rows["interviewer_code"], new_rows["interviewer_code"]
        )
    else:
        options |= {"groups": training_rows["interviewer_code"], "groups_new": new_rows["interviewer_code"]}
    if model == "pymc-bart":
        from fieldcast.models.bart.pymc_engine import PYMC_SAMPLING, fit_pymc_bart

        sampling = replace(PYMC_SAMPLING, until=sampling.until)
        fit = fit_pymc_bart(predictors.x, training_rows["hours"], predictors.x_new, sampling=sampling, **options)
    else:
        prior = BartPrior(**asdict(hyperparameters or DEFAULT_HYPERPARAMETERS))
        fit = fit_bart(
            predictors.x, training_rows["hours"], predictors.x_new, prior=prior, sampling=sampling, **options
        )
    return fit, aggregate_split_shares(predictors.names, fit.split_shares)


def aggregate_split_shares(names: list[str], shares: np.ndarray) -> list[SplitShare]:
    """Sum `shares` by name, largest first. Interviewer indicators are pooled, so no individual is identified."""
    share_by_name = (
        pd.Series(shares, names, dtype=float).groupby(level=0).sum().sort_values(ascending=False, kind="stable")
    )
    return [SplitShare(str(name), share) for name, share in share_by_name.items()]
