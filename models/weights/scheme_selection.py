"""Builds the candidate weighting schemes and selects one by cross-validation, without using the benchmarks."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from fieldcast.models.progress import ProgressCallback, scale_progress
from fieldcast.models.weights.cross_validation import SchemeScorer, build_holdout_groups, find_best_scheme_index
from fieldcast.models.weights.encoding import EncodedPredictors
from fieldcast.models.weights.model_comparison import cross_validate_propensities
from fieldcast.models.weights.raking import InfeasibleMarginsError, Margin, build_sample_margin
from fieldcast.models.weights.sample import Cases, ColumnRoles
from fieldcast.models.weights.schemes import Scheme, build_candidate_schemes, build_raked_scheme, build_scaled_scheme

MAX_AUTOMATIC_RAKING_VARIABLES = 5
MIN_CLASS_SIZE_FOR_MODELS = 20


@dataclass(frozen=True)
class SchemeSelection:
    """The best tuning of each candidate scheme, and the name of the best scheme overall."""

    schemes: dict[str, Scheme]
    scores: dict[str, float]
    """Cross-validated gap by scheme name, in hundredths of a standard deviation."""
    best_scheme: str
    propensities_by_model: dict[str, np.ndarray]
    """Out-of-fold response propensity of each case."""
    raking_variables: list[str]
    warnings: list[str]


def select_scheme(
    cases: Cases,
    predictors: EncodedPredictors,
    roles: ColumnRoles,
    models: Sequence[str],
    seed: int,
    progress: ProgressCallback,
) -> SchemeSelection:
    """Score every candidate with each group of predictors held out in turn, and select the lowest gap."""
    base_scheme = build_scaled_scheme("base", cases, 1)
    if not predictors.x.size or cases.responded.all():
        return SchemeSelection({"base": base_scheme}, {}, "base", {}, [], [])
    holdout_groups, propensities_by_model = build_holdout_groups(predictors, seed), {}
    if min(cases.responded.sum(), (~cases.responded).sum()) >= MIN_CLASS_SIZE_FOR_MODELS:
        fit_progress = scale_progress(progress, 0, 0.8)
        propensities_by_model = cross_validate_propensities(
            cases, predictors.variables, models, roles.core, holdout_groups, seed, fit_progress
        )
    margins, warnings = _select_raking_margins(cases, predictors, roles.raking)

    def build_schemes(pass_index: int, held_out_indices: np.ndarray) -> Iterator[Scheme]:
        """Yield the candidates without the held-out predictors. Pass 0 holds out none."""
        progress(0.8 + 0.2 * pass_index / (len(holdout_groups) + 1), "Rehearsing the schemes on hidden predictors")
        names = {predictors.variables[index].name for index in held_out_indices}
        if margins:
            raking_scheme = base_scheme
            if remaining_margins := [margin for margin in margins if margin.name not in names]:
                with suppress(InfeasibleMarginsError):
                    raking_scheme = build_raked_scheme("raking", cases, base_scheme, remaining_margins)
            yield raking_scheme
        x = predictors.x * ~np.isin(predictors.variable_index, held_out_indices)
        yield from build_candidate_schemes(
            cases,
            x,
            len(predictors.variables),
            {model: propensities[pass_index] for model, propensities in propensities_by_model.items()},
        )

    scorer, schemes = SchemeScorer(cases, predictors), list(build_schemes(0, np.zeros(0, int)))
    included_gaps = scorer.compute_squared_gaps(np.array([scheme.weights for scheme in schemes]))
    held_out_gaps = np.zeros_like(included_gaps)
    for pass_index, group in enumerate(holdout_groups, 1):
        weights = np.array([scheme.weights for scheme in build_schemes(pass_index, group)])
        held_out_gaps[:, group] = scorer.compute_squared_gaps(weights)[:, group]
    scores = scorer.compute_scores(included_gaps, held_out_gaps).tolist()

    def find_best_index(indices: list[int]) -> int:
        weights = [schemes[index].weights for index in indices]
        return indices[find_best_scheme_index([scores[index] for index in indices], weights)]

    names = [scheme.name for scheme in schemes]
    best_index_by_name = {
        name: find_best_index([index for index, scheme_name in enumerate(names) if scheme_name == name])
        for name in dict.fromkeys(names)
    }
    # If the base weights have no gap, another scheme could win only through rounding noise.
    has_gap = scores[best_index_by_name["base"]] != 0
    best_scheme = names[find_best_index(list(best_index_by_name.values()))] if has_gap else "base"
    return SchemeSelection(
        schemes={name: schemes[index] for name, index in best_index_by_name.items()},
        scores={name: scores[index] for name, index in best_index_by_name.items()},
        best_scheme=best_scheme,
        propensities_by_model={model: propensities[0] for model, propensities in propensities_by_model.items()},
        raking_variables=[margin.name for margin in margins],
        warnings=warnings,
    )


def _select_raking_margins(
    cases: Cases, predictors: EncodedPredictors, requested_names: list[str]
) -> tuple[list[Margin], list[str]]:
    """Return the feasible raking margins, and warnings about requested ones that were dropped or merged.

    Without `requested_names`, the predictor with the largest remaining imbalance is added greedily.
    """
    candidate_indices = [
        index
        for index, variable in enumerate(predictors.variables)
        if variable.name in requested_names or not requested_names
    ]
    base_scheme = current_scheme = build_scaled_scheme("base", cases, 1)
    margins: list[Margin] = []
    warnings = []
    for _ in range(min(len(candidate_indices), len(requested_names) or MAX_AUTOMATIC_RAKING_VARIABLES)):
        if requested_names:
            position = 0
        else:
            imbalance = predictors.compute_max_abs_totals(current_scheme.weights - cases.weight)
            position = int(imbalance[candidate_indices].argmax())
        variable = predictors.variables[candidate_indices.pop(position)]
        margin, merge_warnings = build_sample_margin(variable.name, cases, variable.has_missing_indicator)
        try:
            current_scheme = build_raked_scheme("raking", cases, base_scheme, [*margins, margin])
        except InfeasibleMarginsError as error:
            warnings.append(f"Raking goes without {margin.name}. {error}")
        else:
            margins.append(margin)
            warnings += merge_warnings
    return margins, warnings if requested_names else []
