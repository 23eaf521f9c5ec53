"""Phase capacity tests: whether further fieldwork under the same protocol changes the key estimates."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtr, stdtr

from fieldcast.models.estimate import Estimate
from fieldcast.models.fieldwork.eligible_sample import EligibleSample, build_eligible_sample, select_balance_covariates
from fieldcast.models.fieldwork.key_estimates import (
    MIN_ANSWER_COUNT,
    VariableKind,
    WeeklySamples,
    count_non_missing,
    extract_key_variables,
)
from fieldcast.models.fieldwork.sample_design import SampleDesign
from fieldcast.models.survey.snapshot import Snapshot

Verdict = Literal["stable", "moving", "unclear"]
# In standard deviations: two percentage points on a proportion of 50%.
DEFAULT_MARGIN = 0.04
MIN_EARLIER_RESPONDENTS = 30
# A weak prior on each group's effect. A stronger one makes the estimate drift as the sample grows.
PRIOR_PRECISION = 1.0


@dataclass(frozen=True)
class RetrospectiveTest:
    """The weighted estimate's change in the last week, allowing for sample overlap (Lewis's test)."""

    change: Estimate
    p_value: float
    """For the null hypothesis of no change."""
    verdict: Verdict
    """`stable` or `moving` when the change is within, or beyond, the margin with 95% confidence."""


@dataclass(frozen=True)
class ProspectiveTest:
    """The predicted change in the imputed estimate from more interviews (Wagner and Raghunathan 2010)."""

    more_interviews: int
    imputed_estimate: float
    sd_of_change: float
    p_moves: float
    """The probability of a change beyond the margin, assuming missingness at random."""


@dataclass(frozen=True)
class PhaseCapacity:
    """Both phase capacity tests for one key variable or level."""

    name: str
    level: str | None
    kind: VariableKind
    week: int
    respondents: int
    new_respondents: int
    estimate: float
    margin: float
    """In the variable's own units."""
    movement: RetrospectiveTest | None
    """None with fewer than 30 earlier or 10 new answers."""
    prospect: ProspectiveTest | None
    """None if no more interviews are expected."""


def assess_phase_capacity(
    snapshot: Snapshot, margin: float = DEFAULT_MARGIN, more_interviews: int | None = None
) -> list[PhaseCapacity]:
    """Run both tests for each non-constant key variable with at least 30 answers.

    `margin` is in standard deviations. `more_interviews` defaults to last week's count times the remaining weeks.
    """
    wave, week = snapshot.wave, snapshot.week
    if not (variables := extract_key_variables(wave)):
        return []
    samples = WeeklySamples.from_snapshot(snapshot)
    design = samples.get_design(week)
    if more_interviews is None:
        more_interviews = int(np.sum(wave.is_interviewed & (samples.response_week == week))) * (wave.weeks - week)
    sample = build_eligible_sample(snapshot, select_balance_covariates(snapshot)[0], week) if more_interviews else None

    results = []
    for variable in variables:
        current_values = samples.get_values_as_of(variable, week)
        previous_values = samples.get_values_as_of(variable, week - 1)
        respondent_count, previous_count = count_non_missing(current_values), count_non_missing(previous_values)
        if respondent_count < MIN_EARLIER_RESPONDENTS or np.nanmin(current_values) == np.nanmax(current_values):
            continue
        estimate = design.estimate_mean(current_values)[0]
        absolute_margin = margin * design.estimate_mean((current_values - estimate) ** 2)[0] ** 0.5
        new_count = count_non_missing(current_values[np.isnan(previous_values)])
        retrospective = None
        if previous_count >= MIN_EARLIER_RESPONDENTS and new_count >= MIN_ANSWER_COUNT:
            retrospective = run_retrospective_test(
                design, current_values, samples.get_design(week - 1), previous_values, absolute_margin
            )
        prospective = run_prospective_test(sample, current_values, more_interviews, absolute_margin) if sample else None
        results.append(
            PhaseCapacity(
                variable.name,
                variable.level,
                variable.kind,
                week,
                respondent_count,
                new_count,
                estimate,
                absolute_margin,
                retrospective,
                prospective,
            )
        )
    return results


def run_retrospective_test(
    design: SampleDesign,
    current_values: np.ndarray,
    previous_design: SampleDesign,
    previous_values: np.ndarray,
    margin: float,
) -> RetrospectiveTest:
    (mean, influence) = design.estimate_mean(current_values)
    (previous_mean, previous_influence) = previous_design.estimate_mean(previous_values)
    change, standard_error = mean - previous_mean, design.estimate_variance(influence - previous_influence) ** 0.5
    half_width = standard_error * design.compute_t_quantile()
    one_sided_width = standard_error * design.compute_t_quantile(0.95)
    verdict: Verdict = "unclear"
    if abs(change) + one_sided_width < margin:
        verdict = "stable"
    elif abs(change) - one_sided_width > margin:
        verdict = "moving"
    p_value = 2 * stdtr(design.degrees_of_freedom, -abs(change) / max(standard_error, 1e-12 * margin))
    return RetrospectiveTest(Estimate.from_margin(change, half_width), float(p_value), verdict)


def run_prospective_test(
    sample: EligibleSample, values: np.ndarray, more_interviews: int, margin: float
) -> ProspectiveTest | None:
    """Under a linear model, the variance of the change equals the reduction in posterior variance."""
    is_answered = ~np.isnan(values)
    missing_weight = sample.eligibility * ~is_answered * (sample.design_weight > 0)
    if not (active_weight := missing_weight * sample.is_active).any():
        return None
    response_probability = active_weight * min(1, more_interviews / active_weight.sum())
    weight = sample.design_weight / (sample.design_weight @ (missing_weight + is_answered))
    x, y = sample.x, values[is_answered]
    prior = np.diag(np.r_[0, np.full(x.shape[1] - 1, PRIOR_PRECISION)])
    gram = x[is_answered].T @ x[is_answered]
    beta = np.linalg.solve(gram + prior, x[is_answered].T @ y)
    degrees_of_freedom = len(y) - np.trace(np.linalg.solve(gram + prior, gram))
    residual_variance = np.sum((y - x[is_answered] @ beta) ** 2) / degrees_of_freedom

    def compute_posterior_variance(unobserved: np.ndarray, precision: np.ndarray) -> float:
        gradient = (weight * unobserved) @ x
        return float(residual_variance * (gradient @ np.linalg.solve(precision, gradient) + weight**2 @ unobserved))

    future_variance = compute_posterior_variance(
        missing_weight - response_probability, gram + prior + (x.T * response_probability) @ x
    )
    sd_of_change = max(compute_posterior_variance(missing_weight, gram + prior) - future_variance, 1e-300) ** 0.5
    imputed_estimate = float(weight[is_answered] @ y + (weight * missing_weight) @ x @ beta)
    return ProspectiveTest(
        round(float(response_probability.sum())),
        imputed_estimate,
        sd_of_change,
        float(2 * ndtr(-margin / sd_of_change)),
    )
