"""Selects benchmarks when the user names none, and detects predictors that duplicate a benchmark."""

import math

import numpy as np

from fieldcast.models.weights.cross_validation import compute_variable_correlations
from fieldcast.models.weights.encoding import EncodedPredictors
from fieldcast.models.weights.measures import Measure, build_measures
from fieldcast.models.weights.sample import Cases, ColumnRoles

MAX_AUTOMATIC_BENCHMARKS = 10
RELATED_CORRELATION = 0.5
DUPLICATE_CORRELATION = 0.9


def select_benchmarks(
    cases: Cases, predictors: EncodedPredictors, roles: ColumnRoles, seed: int
) -> tuple[list[str], list[str]]:
    """Return a random fifth of the predictors as benchmarks, and the predictors highly correlated with them.

    The third most associated with response is never selected: without it there might seem to be no bias to correct.
    """
    names = [variable.name for variable in predictors.variables]
    if len(names) < 3 or cases.responded.all():
        return [], []
    is_reserved = np.isin(names, [*roles.core, *roles.raking, *roles.margins])
    association = predictors.compute_response_association(cases.responded, cases.fitting_weight)
    is_reserved[np.argsort(-association)[: math.ceil(len(names) / 3)]] = True
    is_correlated = compute_variable_correlations(predictors) >= RELATED_CORRELATION
    is_related = np.zeros(len(names), bool)
    benchmarks: list[str] = []
    for index in np.random.default_rng(seed).permutation(len(names)):
        column, is_observed = cases.frame[names[index]], predictors.variables[index].codes >= 0
        is_mostly_observed = min(is_observed[cases.responded].mean(), is_observed[~cases.responded].mean()) >= 0.5
        if (
            is_mostly_observed
            and not (is_reserved | is_related)[index]
            and build_measures(names[index], column, proportions_only=True)
        ):
            benchmarks.append(names[index])
            is_related |= is_correlated[index] & ~is_reserved
        if len(benchmarks) == min(MAX_AUTOMATIC_BENCHMARKS, math.ceil(len(names) / 5)):
            break
    related = [names[index] for index in np.flatnonzero(is_related) if names[index] not in benchmarks]
    return sorted(benchmarks), related


def list_duplicate_predictor_warnings(predictors: EncodedPredictors, benchmarks: list[Measure]) -> list[str]:
    """Return a warning for each benchmark that a predictor nearly duplicates. The predictor stays in use."""
    predictor_by_benchmark = {}
    for measure in benchmarks if predictors.x.size else []:
        is_observed = ~np.isnan(measure.values)
        x, y = predictors.x[is_observed], measure.values[is_observed] - np.nanmean(measure.values)
        correlation = np.abs(y.astype(np.float32) @ x) / np.maximum(len(y) * y.std() * x.std(axis=0), 1e-9)
        if correlation.max() > DUPLICATE_CORRELATION:
            variable_index = predictors.variable_index[correlation.argmax()]
            predictor_by_benchmark[measure.variable] = predictors.variables[variable_index].name
    return [
        f"{predictor} nearly repeats the benchmark {name}, which makes its gap look small. Name it as a related item."
        for name, predictor in predictor_by_benchmark.items()
    ]
