"""Report text: the reason for the recommendation, and warnings about extreme weights."""

import numpy as np

from fieldcast.models.weights.benchmark_gaps import BenchmarkGaps
from fieldcast.models.weights.catalog import SCHEME_LABELS
from fieldcast.models.weights.encoding import EncodedPredictors
from fieldcast.models.weights.sample import Cases, compute_effective_sample_size
from fieldcast.models.weights.scheme_selection import SchemeSelection

EXTREME_ADJUSTMENT_RATIO = 5
EXTREME_DESIGN_WEIGHT_RATIO = 20


def format_recommendation_reason(
    cases: Cases,
    selection: SchemeSelection,
    recommended: str,
    gaps: BenchmarkGaps | None,
    effective_sizes: dict[str, float],
) -> str:
    if cases.responded.all():
        sentences = ["Everyone responded, so there is no nonresponse to correct."]
    elif not selection.scores:
        sentences = ["No predictor is known for both respondents and nonrespondents, so no bias can be removed."]
    elif selection.best_scheme == "base":
        sentences = ["In a rehearsal on hidden predictors, no adjustment did clearly better than the base weights."]
    else:
        gap_reduction = 1 - selection.scores[selection.best_scheme] / selection.scores["base"]
        label = SCHEME_LABELS[selection.best_scheme]
        sentences = [
            f"In a rehearsal on hidden predictors, “{label}” closed {gap_reduction:.0%} of the distance "
            "between the respondents and the whole sample, and no other scheme did clearly better."
        ]
    if recommended == "population":
        sentences.append("The weights were then raked to your margins.")
    if gaps and not cases.responded.all():
        comparison = (
            ""
            if recommended == "base"
            else f", against {gaps.compute_mean_abs_gap('base').mean:.2f} with base weights only"
        )
        sentences.append(
            "On the benchmarks, which had no say in the choice, the mean gap is "
            f"{gaps.compute_mean_abs_gap(recommended).mean:.2f} points{comparison}; purely random loss would leave "
            f"{gaps.random_loss.mean:.2f}."
        )
    if recommended != "base":
        sentences.append(
            f"The effective sample size goes from {effective_sizes['base']:,.0f} to "
            f"{effective_sizes[recommended]:,.0f}."
        )
    return " ".join(sentences)


def list_extreme_weight_warnings(
    cases: Cases, predictors: EncodedPredictors, weights: np.ndarray, weight_name: str | None
) -> list[str]:
    design_weights, warnings = cases.weight[cases.responded], []
    if (ratio := design_weights.max() / np.median(design_weights)) > EXTREME_DESIGN_WEIGHT_RATIO:
        warnings.append(
            f"The largest of the design weights ({weight_name or 'base and phase-two'}) is {ratio:,.0f} times the "
            f"median. Before any adjustment, {len(design_weights):,} respondents count as "
            f"{compute_effective_sample_size(design_weights):,.0f}."
        )
    factor = weights[cases.responded] / design_weights
    if (is_extreme := factor > EXTREME_ADJUSTMENT_RATIO * np.median(factor)).any():
        cause = ""
        if predictors.x.size:
            x = predictors.x[cases.responded]
            sd = np.maximum(predictors.x.std(axis=0), 0.1)
            differences = np.abs(x[is_extreme].mean(axis=0) - x.mean(axis=0)) / sd
            variable = predictors.variables[predictors.variable_index[differences.argmax()]]
            cause = f" They differ from the rest most in {variable.name}."
        warnings.append(
            f"Extreme weights: {is_extreme.sum():,} of the respondents are weighted up more than "
            f"{EXTREME_ADJUSTMENT_RATIO} times as much as the median one (at most "
            f"{factor.max() / np.median(factor):,.1f} times).{cause}"
        )
    return warnings
