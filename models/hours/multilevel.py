"""The paper's multilevel model: linear regression with a random intercept per interviewer."""

import warnings
from dataclasses import replace

import numpy as np

from fieldcast.models.hours.forecast_context import ForecastContext, MeanForecast
from fieldcast.models.hours.predictors import FEATURE_BY_LABEL, PredictorMatrix
from fieldcast.models.hours.results import Coefficient, MultilevelSummary
from fieldcast.models.stats.convergence import label_model, report_convergence

BOOTSTRAP_REPLICATES = 250
MIN_ROWS_PER_PREDICTOR = 20
# Excluded: these smoothed levels would absorb all the variance of the random intercept.
LEVEL_PREDICTORS = [label for label, name in FEATURE_BY_LABEL.items() if name in ("level", "slow_level")]


def predict_multilevel(context: ForecastContext, seed: int) -> MeanForecast:
    sample, future_rows = context.training_sample, context.future_rows
    hours, fit_summary = fit_multilevel(
        context.predictors, sample["hours"], sample["interviewer_code"], future_rows["interviewer_code"], seed
    )
    return MeanForecast(
        context.apply_prior_phase_two_effect(hours), context.noise, replace(context.diagnostics, multilevel=fit_summary)
    )


def fit_multilevel(
    predictors: PredictorMatrix, y: np.ndarray, groups: np.ndarray, groups_new: np.ndarray, seed: int
) -> tuple[np.ndarray, MultilevelSummary]:
    """Return bootstrap replicates of the mean, with shape (replicate, new row), and the REML fit."""
    from scipy.special import ndtr

    names, x, x_new, centre, scale = _build_standardized_design(predictors)
    codes, group = np.unique(np.concatenate([groups, groups_new]), return_inverse=True)
    group, group_new = group[: len(y)], group[len(y) :]
    between_variance, within_variance = _estimate_variance_components(x, y, group)

    # Henderson's equations give the coefficients and the intercepts together.
    group_sums = np.stack([np.bincount(group, column, len(codes)) for column in x.T])
    variance_ratio = within_variance / max(between_variance, 1e-8 * within_variance)
    inverse = np.linalg.inv(np.block([[x.T @ x, group_sums], [group_sums.T, np.diag(group_sums[0] + variance_ratio)]]))

    def solve_henderson(outcome: np.ndarray, penalty_offset: np.ndarray | float = 0.0) -> np.ndarray:
        return inverse @ np.concatenate([x.T @ outcome, np.bincount(group, outcome, len(codes)) - penalty_offset])

    fixed_count, estimate = len(names), solve_henderson(y)
    residuals = y - x @ estimate[:fixed_count] - estimate[fixed_count:][group]
    residuals *= np.sqrt(within_variance / max(residuals.var(), 1e-12))
    # Each replicate resamples the residuals, draws new intercepts and records the estimation error of a refit.
    rng = np.random.default_rng(seed)
    intercepts = rng.normal(0, np.sqrt(between_variance), (BOOTSTRAP_REPLICATES, len(codes)))
    errors = np.array(
        [
            solve_henderson(rng.choice(residuals, len(y)), variance_ratio * replicate_intercepts)
            for replicate_intercepts in intercepts
        ]
    )
    replicates = estimate - errors + errors.mean(axis=0)

    unscaling_matrix = np.diag(1 / scale)
    unscaling_matrix[0, 1:] = -centre[1:] / scale[1:]
    slopes = unscaling_matrix @ estimate[:fixed_count]
    standard_errors = np.sqrt(
        within_variance * np.diag(unscaling_matrix @ inverse[:fixed_count, :fixed_count] @ unscaling_matrix.T)
    )
    coefficients = [
        Coefficient(
            name,
            slope,
            slope - 1.96 * standard_error,
            slope + 1.96 * standard_error,
            float(2 * ndtr(-abs(slope) / standard_error)),
        )
        for name, slope, standard_error in zip(names, slopes.tolist(), standard_errors.tolist(), strict=True)
    ]
    fit_summary = MultilevelSummary(
        coefficients,
        between_variance,
        within_variance,
        between_variance / (between_variance + within_variance),
        len(set(group)),
        len(y),
    )
    return replicates[:, :fixed_count] @ x_new.T + replicates[:, fixed_count:][:, group_new], fit_summary


@label_model("The multilevel model of interviewers' hours")
def _estimate_variance_components(x: np.ndarray, y: np.ndarray, group: np.ndarray) -> tuple[float, float]:
    """Return the REML estimates of the variance between and within interviewers."""
    from statsmodels.regression.mixed_linear_model import MixedLM

    ols_variance = float(np.square(y - x @ np.linalg.lstsq(x, y)[0]).sum() / (len(y) - x.shape[1]))
    if not 1 < len(np.unique(group)) < len(y) or ols_variance < 1e-9:
        return 0.0, max(ols_variance, 1e-9)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        # statsmodels warns about a variance of zero, which is a valid estimate.
        warnings.simplefilter("ignore")
        fit = MixedLM(y, x, group).fit(reml=True, method="powell")
    report_convergence(fit.converged)
    return float(np.asarray(fit.cov_re)[0, 0]), float(fit.scale)


def _build_standardized_design(
    predictors: PredictorMatrix,
) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return (names, x, x_new, centres, scales) for an intercept and the selected standardised predictors.

    Predictors are taken in order, skipping collinear ones, up to one per `MIN_ROWS_PER_PREDICTOR` rows.
    Missing values get the mean, and new rows are clipped to the training range.
    """
    centre, scale = np.nanmean(predictors.x, axis=0), np.maximum(np.nanstd(predictors.x, axis=0), 1e-12)
    clipped_new = np.clip(predictors.x_new, np.nanmin(predictors.x, axis=0), np.nanmax(predictors.x, axis=0))
    x, x_new = (np.nan_to_num((values - centre) / scale) for values in (predictors.x, clipped_new))
    selected_indices: list[int] = []
    residual_covariance = x.T @ x / len(x)
    for index, name in enumerate(predictors.names):
        if (
            name not in LEVEL_PREDICTORS
            and residual_covariance[index, index] > 0.01
            and len(selected_indices) < len(x) // MIN_ROWS_PER_PREDICTOR
        ):
            selected_indices.append(index)
            residual_covariance = (
                residual_covariance
                - np.outer(residual_covariance[index], residual_covariance[index]) / residual_covariance[index, index]
            )
    x, x_new = (np.column_stack([np.ones(len(values)), values[:, selected_indices]]) for values in (x, x_new))
    names = ["Intercept", *(predictors.names[index] for index in selected_indices)]
    return names, x, x_new, np.append(0, centre[selected_indices]), np.append(1, scale[selected_indices])
