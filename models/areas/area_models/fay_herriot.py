"""The Fay-Herriot model for one survey, fitted by REML, with the Datta-Lahiri mean squared error.

With several periods, each area has a persistent effect and an effect per period. `structures` holds the
(period, period) covariance structure that each of those variances multiplies.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from fieldcast.models.areas.area_models.inputs import AreaModelInputs, SourceEstimates
from fieldcast.models.areas.area_models.results import AreaModelFit, Parameter
from fieldcast.models.areas.area_models.transforms import build_area_values, from_arcsine, to_arcsine
from fieldcast.models.stats.convergence import label_model
from fieldcast.models.stats.lbfgs import minimize_deviance

NORMAL_QUANTILES = ndtri((np.arange(400) + 0.5) / 400)


@dataclass(frozen=True)
class _GlsFit:
    """Generalised least squares fit at fixed variance components."""

    precision: np.ndarray
    """The inverse covariance of each area's estimates, with zeros for missing periods."""
    coefficients: np.ndarray
    covariance: np.ndarray
    weighted_residuals: np.ndarray
    deviance: float
    gradient: np.ndarray


@label_model("The Fay-Herriot model")
def fit_fay_herriot(
    inputs: AreaModelInputs, direct: SourceEstimates, is_proportion: bool
) -> tuple[AreaModelFit, list[str]]:
    """Return the fitted model and notes for the report."""
    data = to_arcsine(direct) if is_proportion else direct
    area_count, period_count = data.size.shape
    period_columns = np.column_stack([np.ones(period_count), np.eye(period_count)[:, 1:]])
    design = np.concatenate(
        [np.tile(period_columns, (area_count, 1, 1)), np.repeat(inputs.z_scores[:, None], period_count, axis=1)], axis=2
    )
    is_longitudinal = data.is_observed.sum(axis=1).max() > 1
    structures = np.array(
        [np.ones((period_count, period_count)), np.eye(period_count)] if is_longitudinal else [np.eye(period_count)]
    )

    reml_variances = _estimate_reml_variances(data, design, structures)
    # Floor each variance at its standard error: zero would imply that the predictors determine each area exactly.
    standard_errors = np.sqrt(
        np.diag(_invert_fisher_information(_fit_gls(data, design, structures, reml_variances), structures))
    )
    variances = np.maximum(reml_variances, standard_errors)
    fit = _fit_gls(data, design, structures, variances)
    mean, rmse = _predict_eblup(fit, design, structures, variances)

    critical_value = stdtrit(max(data.is_observed.any(axis=1).sum() - 1 - len(inputs.predictors.columns), 1), 0.975)
    low, high = mean - critical_value * rmse, mean + critical_value * rmse
    if is_proportion:
        samples = from_arcsine(mean[..., None] + rmse[..., None] * NORMAL_QUANTILES)
        values = build_area_values(
            inputs, samples.mean(axis=2), from_arcsine(low), from_arcsine(high), samples.std(axis=2)
        )
    else:
        values = build_area_values(inputs, mean, low, high, rmse)

    scale_suffix = " (arcsine scale)" if is_proportion else ""
    labels = {"area_variance": "Variance between areas", "period_variance": "Variance between an area's periods"}
    parameters = [
        Parameter(name, label + scale_suffix, float(value))
        for (name, label), value in zip(labels.items(), reml_variances, strict=False)
    ]
    notes = []
    if (variances > reml_variances).any():
        notes.append(
            "A variance between areas or periods could not be told from zero. "
            "It was raised to its standard error, so that the intervals are not too narrow."
        )
    parameters += _summarise_coefficients(inputs, fit, critical_value, scale_suffix)
    return AreaModelFit("fay_herriot", "Fay-Herriot", values, None, parameters), notes


def _estimate_reml_variances(data: SourceEstimates, design: np.ndarray, structures: np.ndarray) -> np.ndarray:
    rows, values = design[data.is_observed], data.estimate[data.is_observed]
    total_variance = np.var(values - rows @ np.linalg.lstsq(rows, values)[0]) + np.median(
        1 / data.size[data.is_observed]
    )

    # Optimise log(1 + variance / shift), which reaches zero and resolves small and large variances equally well.
    shift = min(total_variance, 1 / data.size.max())

    def compute_deviance(log_variances: np.ndarray) -> tuple[float, np.ndarray]:
        fit = _fit_gls(data, design, structures, shift * np.expm1(log_variances))
        return fit.deviance, fit.gradient * shift * np.exp(log_variances)

    start = np.full(len(structures), np.log1p(total_variance / shift / 2))
    result = minimize_deviance(compute_deviance, start, [(0, start[0] + 8)] * len(start), gtol=1e-12, ftol=1e-12)
    return shift * np.expm1(result.x)


def _fit_gls(data: SourceEstimates, design: np.ndarray, structures: np.ndarray, variances: np.ndarray) -> _GlsFit:
    root_precisions = np.sqrt(data.size[:, :, None] * data.size[:, None, :])
    scaled_covariance = np.eye(design.shape[1]) + root_precisions * np.tensordot(variances, structures, 1)
    precision = root_precisions * np.linalg.inv(scaled_covariance)
    weighted_design = precision @ design
    axes = ([0, 1], [0, 1])
    covariance = np.linalg.inv(np.tensordot(design, weighted_design, axes))
    coefficients = covariance @ np.tensordot(weighted_design, data.estimate, axes)
    residuals = data.estimate - design @ coefficients
    scores = np.einsum("ast,at->as", precision, residuals)
    deviance = (
        np.linalg.slogdet(scaled_covariance)[1].sum() - np.linalg.slogdet(covariance)[1] + (scores * residuals).sum()
    )
    gradient = (
        precision.sum(axis=0)
        - np.tensordot(weighted_design @ covariance, weighted_design, ([0, 2], [0, 2]))
        - scores.T @ scores
    )
    return _GlsFit(precision, coefficients, covariance, scores, deviance, np.tensordot(structures, gradient))


def _invert_fisher_information(fit: _GlsFit, structures: np.ndarray) -> np.ndarray:
    """Return the asymptotic covariance of the estimated variance components."""
    products = fit.precision @ structures[:, None]
    return np.linalg.inv(np.einsum("jast,kats->jk", products, products) / 2)


def _predict_eblup(
    fit: _GlsFit, design: np.ndarray, structures: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the EBLUPs and their root mean squared errors, sqrt(g1 + g2 + 2 g3), by area and period."""
    effect_covariance = np.tensordot(variances, structures, 1)
    shrinkage = np.eye(len(effect_covariance)) - effect_covariance @ fit.precision
    g1 = np.einsum("ast,ts->as", shrinkage, effect_covariance)
    leverage = shrinkage @ design
    g2 = (leverage @ fit.covariance * leverage).sum(axis=2)
    derivatives = shrinkage @ structures[:, None]
    g3 = np.einsum(
        "jk,jast,kast->as", _invert_fisher_information(fit, structures), derivatives @ fit.precision, derivatives
    )
    mean = design @ fit.coefficients + fit.weighted_residuals @ effect_covariance
    return mean, np.sqrt(g1 + g2 + 2 * g3)


def _summarise_coefficients(
    inputs: AreaModelInputs, fit: _GlsFit, critical_value: float, scale_suffix: str
) -> list[Parameter]:
    """Return the fixed effects with 95% intervals, in the predictors' original units."""
    period_count = len(inputs.periods)
    columns = inputs.predictors.to_numpy(dtype=float)
    transform = np.diag(np.concatenate([np.ones(period_count), 1 / columns.std(axis=0)]))
    transform[0, period_count:] = -columns.mean(axis=0) / columns.std(axis=0)
    margins = critical_value * np.sqrt(np.diag(transform @ fit.covariance @ transform.T))
    names = [
        ("intercept", "Intercept"),
        *((f"period:{period}", f"Period {period}") for period in inputs.periods[1:]),
        *((f"predictor:{name}", str(name)) for name in inputs.predictors),
    ]
    return [
        Parameter(name, label + scale_suffix, float(value), float(value - margin), float(value + margin))
        for (name, label), value, margin in zip(names, transform @ fit.coefficients, margins, strict=True)
    ]
