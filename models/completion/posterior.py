"""The posterior of a wave's remaining interviews, on a grid.

Earlier waves' interview rates are the prior. The completion curve and the case flow are two measurements of the
total, with Student's t errors so that one which fails does not drag the others with it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from fieldcast.models.completion.curves import evaluate_default_curve
from fieldcast.models.completion.evidence import CompletionEvidence
from fieldcast.models.completion.panel import NEW_CASE, PAST_NONRESPONDENT, PAST_RESPONDENT

DEGREES_OF_FREEDOM = 4
GRID_SIZE = 800
# On the logit scale: the scale of a rate that no earlier wave informs, and of one inferred from another group's.
UNKNOWN_RATE_SCALE, INFERRED_RATE_SCALE = 1.3, 0.8


@dataclass(frozen=True)
class CompletionPrior:
    """Parameters that hold across surveys. `python -m benchmarks.planner_real_surveys` estimates them."""

    curve_power: float
    """Of the default completion curve."""
    default_curve_scale: float
    """The error of that curve, on the logit scale."""
    earlier_curve_scale: float
    """The error of earlier waves' curve, on the logit scale."""
    rate_scale: float
    """The change in the final interview rate from one wave to the next, on the logit scale."""
    panel_effect: float
    """The log odds ratio of past respondents to new cases, and of new cases to past nonrespondents."""
    flow_scale: float
    """The error of the case flow's remaining interviews, on the log scale, while they are all still to come."""
    flow_floor: float
    """The case flow's further absolute error, as a fraction of the final interviews."""


DEFAULT_PRIOR = CompletionPrior(
    curve_power=2.828,
    default_curve_scale=0.924,
    earlier_curve_scale=0.679,
    rate_scale=0.23,
    panel_effect=1.04,
    flow_scale=0.168,
    flow_floor=0.017,
)


@dataclass(frozen=True)
class CompletionPosterior:
    """A discrete distribution of the remaining interviews."""

    remaining_interviews: np.ndarray
    probabilities: np.ndarray

    @property
    def mean(self) -> float:
        return float(self.remaining_interviews @ self.probabilities)

    def compute_quantiles(self, levels: np.ndarray) -> np.ndarray:
        return np.interp(levels, self.probabilities.cumsum() - self.probabilities / 2, self.remaining_interviews)


def compute_posterior(evidence: CompletionEvidence, prior: CompletionPrior = DEFAULT_PRIOR) -> CompletionPosterior:
    interview_count, case_count = evidence.interview_count, int(evidence.panel.case_counts.sum())
    # Denser at both ends, where a wave that is nearly over or a panel that is nearly complete has its mass.
    edges = (case_count - interview_count) * (1 - np.cos(np.linspace(0, np.pi, GRID_SIZE + 1))) / 2
    remaining = (edges[1:] + edges[:-1]) / 2
    final_count = interview_count + remaining

    final_rate = (final_count + 0.5) / (case_count + 1)
    rate_logit, rate_scale = _compute_rate_prior(evidence, prior)
    log_density = _compute_log_kernel(logit(final_rate) - rate_logit, rate_scale) - np.log(
        final_rate * (1 - final_rate)
    )

    completed_fractions, curve_scale = evidence.earlier_completed_fractions, prior.earlier_curve_scale
    if completed_fractions is None:
        completed_fractions = evaluate_default_curve(evidence.elapsed_fractions, prior.curve_power)
        curve_scale = prior.default_curve_scale
    if evidence.elapsed_fractions.any():
        completed_fraction = np.clip(np.average(completed_fractions, weights=evidence.case_counts), 0.005, 0.995)
        curve_error = np.log((interview_count + 0.5) / (remaining + 0.5)) - logit(completed_fraction)
        # The second term is the Jacobian from the logit of the completed fraction to the interviews so far.
        log_density += _compute_log_kernel(curve_error, curve_scale) + np.log((final_count + 1) / (remaining + 0.5))

    if evidence.flow_estimate is not None:
        flow_remaining, flow_sd = evidence.flow_estimate
        offset = prior.flow_floor / prior.flow_scale * (interview_count + flow_remaining) + 1
        # Every interview so far also informs the flow's outcome probabilities.
        flow_scale = np.sqrt(prior.flow_scale**2 + flow_sd**2 + 1 / (interview_count + 1))
        log_density += _compute_log_kernel(np.log((remaining + offset) / (flow_remaining + offset)), flow_scale)

    probabilities = np.exp(log_density - log_density.max()) * (np.diff(edges) + 1e-12)
    return CompletionPosterior(remaining, probabilities / probabilities.sum())


def _compute_rate_prior(evidence: CompletionEvidence, prior: CompletionPrior) -> tuple[float, float]:
    """Return the location and scale of the logit of the final interviews per case."""
    panel = evidence.panel
    group_effects, is_known = prior.panel_effect * np.array([0, 1, -1]), ~np.isnan(panel.earlier_rates)
    has_baseline = is_known[NEW_CASE]
    inferred_logits = (logit(panel.earlier_rates[NEW_CASE]) if has_baseline else 0) + group_effects
    rates = np.where(is_known, panel.earlier_rates, expit(inferred_logits))
    case_counts, inferred_scale = panel.case_counts + 1e-9, UNKNOWN_RATE_SCALE
    if has_baseline:
        # If respondents and nonrespondents return in their original proportions, `panel_effect` cancels out.
        baseline = panel.earlier_rates[NEW_CASE]
        excess = case_counts[PAST_RESPONDENT] / case_counts[[PAST_RESPONDENT, PAST_NONRESPONDENT]].sum() - baseline
        selectivity = max(excess / (1 - baseline), -excess / baseline)
        inferred_scale = np.hypot(prior.rate_scale, selectivity * INFERRED_RATE_SCALE)
    scales = np.where(is_known, prior.rate_scale, inferred_scale)
    return float(logit(np.average(rates, weights=case_counts))), float(
        np.average(scales, weights=case_counts * rates * (1 - rates))
    )


def _compute_log_kernel(error: np.ndarray, scale: float) -> np.ndarray:
    """Return the log density of Student's t, up to a constant."""
    return -(DEGREES_OF_FREEDOM + 1) / 2 * np.log1p((error / scale) ** 2 / DEGREES_OF_FREEDOM)
