"""The default model: hurdle regression and random-intercept BART, blended and calibrated on earlier waves."""

from dataclasses import replace

import numpy as np

from fieldcast.models.bart import Convergence
from fieldcast.models.cache import Arrays
from fieldcast.models.hours.bart_models import (
    SHORT_SAMPLING,
    adapt_progress,
    aggregate_split_shares,
    build_convergence_notes,
    build_sampling,
    fit_bart_model,
)
from fieldcast.models.hours.feature_rows import FeatureRows, select_training_rows
from fieldcast.models.hours.forecast_context import MIN_TRAINING_ROWS, ForecastContext, MeanForecast
from fieldcast.models.hours.hurdle import decompose_mean, fit_hurdle
from fieldcast.models.hours.noise_model import NoiseModel, compute_error_cross_products
from fieldcast.models.hours.predictors import build_predictor_matrix
from fieldcast.models.hours.results import Calibration, Hyperparameters, MemberWeight
from fieldcast.models.hours.weekly_aggregates import METHOD_VERSION
from fieldcast.models.progress import ProgressCallback, scale_progress

VALIDATION_WAVE_COUNT = 4
# BART's prior blend weight, the training size (interviewer-weeks) at which half of it applies, and its prior sd.
PRIOR_BART_WEIGHT, HALF_WEIGHT_ROWS, WEIGHT_SD = 0.3, 300, 0.15
# Prior weights, in interviewer-weeks and in weeks: this much data moves a calibration factor halfway from 1.
INTERVIEWER_PRIOR_WEIGHT, SHARED_PRIOR_WEIGHT = 300, 20
CALIBRATION_FACTOR_RANGE = (0.85, 1.6)
# Inflation of the shared shock's sd until a wave can be validated: few weeks miss most holidays and rare shocks.
# A second wave needs more, because it overfits the end of the first wave, whereas a first wave has wide priors.
FIRST_WAVE_FACTOR, SECOND_WAVE_FACTOR = 1.3, 1.7


def predict_ensemble(
    context: ForecastContext,
    hyperparameters: Hyperparameters | None,
    is_short_run: bool,
    seed: int,
    progress: ProgressCallback,
) -> MeanForecast:
    """Return the blended mean forecast, with the noise model calibrated on out-of-sample errors."""
    rows, predictions = _predict_validation_waves(context, hyperparameters, scale_progress(progress, 0, 0.5))
    training_size = context.training_rows.target_count
    bart_weight = PRIOR_BART_WEIGHT * training_size / (training_size + HALF_WEIGHT_ROWS)
    uncalibrated_factor = (
        SECOND_WAVE_FACTOR if any(history.paid_hours.any() for history in context.history[:-1]) else FIRST_WAVE_FACTOR
    )
    noise, calibration, member_mses = replace(context.noise, shared_factor=uncalibrated_factor), None, [None, None]
    if len(rows):
        member_predictions = np.stack(
            [predictions["work_probability"] * predictions["conditional_hours"], predictions["bart_hours"]]
        )
        member_mses = np.average(np.square(member_predictions - rows["hours"]), axis=1, weights=rows.weight).tolist()
        bart_weight = _estimate_bart_weight(rows, member_predictions, bart_weight)
        blended = decompose_mean(
            predictions["work_probability"],
            predictions["conditional_hours"],
            np.array([1 - bart_weight, bart_weight]) @ member_predictions,
        )
        calibration = _calibrate_noise(context.noise, rows, *blended, predictions["parameter_variance"])
        noise = replace(
            noise, interviewer_factor=calibration.interviewer_factor, shared_factor=calibration.shared_factor
        )

    bart_result = _predict_bart_member(
        context, hyperparameters, bart_weight, is_short_run, seed, scale_progress(progress, 0.5, 1)
    )
    convergence = (
        None
        if is_short_run
        else Convergence(float(bart_result["rhat"]), float(bart_result["ess"]), bool(bart_result["reached"]))
    )
    diagnostics = replace(
        context.diagnostics,
        convergence=convergence,
        split_shares=aggregate_split_shares(bart_result["predictors"].tolist(), bart_result["split_shares"]),
        blend=[
            MemberWeight("regression", 1 - bart_weight, member_mses[0]),
            MemberWeight("ri-bart", bart_weight, member_mses[1]),
        ],
        calibration=calibration,
    )
    hurdle_hours = np.multiply(*context.hurdle_prediction)
    bart_hours = context.apply_prior_phase_two_effect(bart_result["hours"])
    hours = (1 - bart_weight) * hurdle_hours + bart_weight * bart_hours
    return MeanForecast(hours, noise, diagnostics, build_convergence_notes(convergence))


def _build_cache_key(
    context: ForecastContext, rows: FeatureRows, hyperparameters: Hyperparameters | None
) -> tuple[object, ...]:
    wave_fingerprints = [part.history.fingerprint for part in rows.parts]
    return METHOD_VERSION, wave_fingerprints, context.snapshot.leaking_covariates, hyperparameters


def _predict_bart_member(
    context: ForecastContext,
    hyperparameters: Hyperparameters | None,
    bart_weight: float,
    is_short_run: bool,
    seed: int,
    progress: ProgressCallback,
) -> Arrays:
    def fit_and_predict() -> Arrays:
        sampling, bart_progress = build_sampling(context, is_short_run, bart_weight), adapt_progress(progress)
        fit, _ = fit_bart_model(
            "ri-bart",
            context.predictors,
            context.training_sample,
            context.future_rows,
            hyperparameters,
            sampling,
            seed,
            bart_progress,
        )
        return {
            "hours": fit.mean.mean(axis=(0, 1)).clip(0),
            "predictors": np.array(context.predictors.names),
            "split_shares": fit.split_shares,
            **{name: np.array(value) for name, value in (vars(fit.convergence) if fit.convergence else {}).items()},
        }

    inputs = _build_cache_key(context, context.training_rows, hyperparameters)
    key = ("hours-trees", *inputs, context.shape, bart_weight, is_short_run, seed)
    return context.cache.get_or_compute(key, fit_and_predict)


def _predict_validation_waves(
    context: ForecastContext, hyperparameters: Hyperparameters | None, progress: ProgressCallback
) -> tuple[FeatureRows, Arrays]:
    """Return the rows of the latest earlier waves, and each member's out-of-sample predictions for them."""
    cumulative_sizes = np.cumsum([np.count_nonzero(rows.week - rows.origin == 1) for rows in context.rows_by_wave])
    validation_indices = [
        wave_index
        for wave_index in range(1, len(cumulative_sizes) - 1)
        if cumulative_sizes[wave_index] > cumulative_sizes[wave_index - 1] >= MIN_TRAINING_ROWS
    ][-VALIDATION_WAVE_COUNT:]
    wave_predictions = []
    for index, wave_index in enumerate(validation_indices):
        progress(
            index / len(validation_indices), f"Checking the forecasts of wave {context.history[wave_index].wave.name}"
        )
        training_rows = select_training_rows(context.rows_by_wave[:wave_index])
        held_out_rows = FeatureRows([context.rows_by_wave[wave_index]])
        wave_predictions.append(_predict_held_out_wave(context, training_rows, held_out_rows, hyperparameters))
    predictions = {
        name: np.concatenate([arrays[name] for arrays in wave_predictions])
        for name in (wave_predictions[0] if wave_predictions else ())
    }
    return FeatureRows([context.rows_by_wave[wave_index] for wave_index in validation_indices]), predictions


def _predict_held_out_wave(
    context: ForecastContext, training: FeatureRows, rows: FeatureRows, hyperparameters: Hyperparameters | None
) -> Arrays:
    def fit_and_predict() -> Arrays:
        hurdle, forecast_index = fit_hurdle(training), rows.compute_group_index("origin", "week")
        work_probability, conditional_hours = hurdle.predict(rows)
        parameter_variance = np.square(hurdle.compute_error_loadings(rows, forecast_index)).sum(axis=1)[forecast_index]
        sample = training.sample_one_per_target()
        predictors = build_predictor_matrix(sample, rows, context.snapshot.leaking_covariates)
        fit, _ = fit_bart_model("ri-bart", predictors, sample, rows, hyperparameters, SHORT_SAMPLING, seed=0)
        return {
            "work_probability": work_probability,
            "conditional_hours": conditional_hours,
            "bart_hours": fit.mean.mean(axis=(0, 1)).clip(0),
            "parameter_variance": parameter_variance,
        }

    return context.cache.get_or_compute(
        ("hours-scored", *_build_cache_key(context, FeatureRows(training.parts + rows.parts), hyperparameters)),
        fit_and_predict,
    )


def _estimate_bart_weight(rows: FeatureRows, member_predictions: np.ndarray, prior_weight: float) -> float:
    """Return the least-squares blend weight of BART, shrunk towards `prior_weight`."""
    difference, error = member_predictions[1] - member_predictions[0], rows["hours"] - member_predictions[0]
    penalty = np.average(error**2, weights=rows.weight) / WEIGHT_SD**2 + 1e-9
    weight = (rows.weight @ (difference * error) + penalty * prior_weight) / (rows.weight @ difference**2 + penalty)
    return float(np.clip(weight, 0, 1))


def _calibrate_noise(
    noise: NoiseModel,
    rows: FeatureRows,
    work_probability: np.ndarray,
    conditional_hours: np.ndarray,
    parameter_variance: np.ndarray,
) -> Calibration:
    """Compare the blend's out-of-sample errors with the variance that the in-sample noise model predicts.

    `parameter_variance` is each row's relative variance due to uncertainty in the regression coefficients.
    """
    weight = rows.weight * (rows["hours"] > 0)
    interviewer_ratios = np.minimum(
        np.square(rows["hours"] - conditional_hours) / noise.predict_variance(rows, conditional_hours), 25
    )
    products, row_indices, product_weights = compute_error_cross_products(
        rows, work_probability * conditional_hours, lag=0
    )
    shock_variance = np.add(*noise.predict_shock_variances(rows["horizon"][row_indices]))
    shared_ratios = products / (shock_variance + parameter_variance[row_indices])
    return Calibration(
        [part.history.wave.name for part in rows.parts],
        _estimate_calibration_factor(interviewer_ratios, weight, INTERVIEWER_PRIOR_WEIGHT),
        _estimate_calibration_factor(shared_ratios, product_weights, SHARED_PRIOR_WEIGHT),
    )


def _estimate_calibration_factor(ratios: np.ndarray, weight: np.ndarray, prior_weight: float) -> float:
    ratio = (weight @ ratios + prior_weight) / (weight.sum() + prior_weight)
    return float(np.clip(np.sqrt(max(ratio, 0)), *CALIBRATION_FACTOR_RANGE))
