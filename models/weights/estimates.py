"""Weighted means with design-based standard errors, by linearisation."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from fieldcast.models.estimate import Estimate
from fieldcast.models.fieldwork.key_estimates import compute_confidence_interval
from fieldcast.models.fieldwork.subgroups import MIN_LEVEL_SIZE
from fieldcast.models.weights.measures import Measure
from fieldcast.models.weights.results import OutcomeEstimate, SchemeEstimate
from fieldcast.models.weights.sample import Cases, Sample
from fieldcast.models.weights.schemes import Scheme


def filter_estimable_measures(cases: Cases, measures: Sequence[Measure]) -> list[Measure]:
    """Return the measures with enough non-missing respondent values to be estimated."""
    return [measure for measure in measures if np.sum(~np.isnan(measure.values[cases.responded])) >= MIN_LEVEL_SIZE]


def estimate_outcomes(sample: Sample, measures: Sequence[Measure], schemes: Sequence[Scheme]) -> list[OutcomeEstimate]:
    """Estimate each measure's mean, standard error and 95% interval under each scheme."""
    if not measures:
        return []
    values = np.column_stack([measure.values[sample.cases.responded] for measure in measures])
    moments_by_scheme = {scheme.name: compute_means_and_standard_errors(sample, scheme, values) for scheme in schemes}
    critical_value, outcome_estimates = sample.design.compute_t_quantile(), []
    for index, measure in enumerate(measures):
        respondent_count, by_scheme = int(np.sum(~np.isnan(values[:, index]))), []
        for name, (means, standard_errors) in moments_by_scheme.items():
            mean, standard_error = float(means[index]), float(standard_errors[index])
            interval = Estimate.from_margin(mean, critical_value * standard_error)
            if measure.is_proportion and not measure.is_change:
                interval = compute_confidence_interval(
                    mean, critical_value * standard_error, "binary", respondent_count
                )
            by_scheme.append(SchemeEstimate(name, interval, standard_error))
        outcome_estimates.append(OutcomeEstimate(measure.label, measure.is_proportion, respondent_count, by_scheme))
    return outcome_estimates


def compute_means_and_standard_errors(
    sample: Sample, scheme: Scheme, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean and linearised standard error of each column of `values` (respondent, measure).

    The part of an outcome that the calibration controls predict has the variance of the whole sample, or none if the
    control totals are the population's; only the residual varies with response. Propensities are treated as known.
    """
    cases, design = sample.cases, sample.design
    weights = scheme.weights[cases.responded]
    weight_totals = np.maximum(weights @ ~np.isnan(values), 1e-300)
    means = weights @ np.nan_to_num(values) / weight_totals
    residuals, influence = np.nan_to_num(values - means) / weight_totals, np.zeros((len(cases), values.shape[1]))
    stage: Scheme | None = scheme
    while stage and stage.controls:
        residuals, predicted = _regress_on_controls(cases, stage, residuals)
        influence += 0 if stage.controls.has_population_totals else cases.weight[:, None] * predicted
        stage = stage.parent
    influence[cases.responded] += weights[:, None] * residuals
    influence /= design.weight[sample.in_scope, None]
    return means, np.sqrt([design.estimate_variance(sample.expand_to_all_rows(column)) for column in influence.T])


def _regress_on_controls(cases: Cases, scheme: Scheme, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the respondents' residuals, and predictions for all cases centred on the whole-sample mean."""
    assert scheme.controls and scheme.parent
    all_x, penalty = scheme.controls.build_matrix(), scheme.controls.penalty
    weights = (scheme if penalty else scheme.parent).weights[cases.responded]
    weights = weights / weights.sum()
    x = all_x[cases.responded] - weights @ all_x[cases.responded]
    weighted_x = x * np.sqrt(weights)[:, None]
    cholesky_factor = cholesky(weighted_x.T @ weighted_x + (penalty or 1e-10) * np.eye(x.shape[1]), lower=True)
    whitened = solve_triangular(cholesky_factor, x.T, lower=True)
    slopes = solve_triangular(cholesky_factor.T, whitened @ (weights[:, None] * values))
    residuals = values - weights @ values - x @ slopes
    if penalty:
        # With hundreds of controls the in-sample residuals are too small, so they are corrected for leverage.
        residuals /= np.maximum(1 - weights * (whitened**2).sum(axis=0), 0.1)[:, None] ** 0.5
    predicted = all_x @ slopes.astype(np.float32)
    return residuals, predicted - np.average(predicted, axis=0, weights=cases.weight)
