"""Flags unreliable area estimates, and projects the precision gained from more interviews."""

import math

from fieldcast.models.areas.results import (
    ADDITIONAL_INTERVIEW_COUNT,
    AreaEstimate,
    DirectEstimate,
    InterviewNeed,
    ModelEstimate,
)

# Limits on a proportion's 95% interval width: absolute, relative to the proportion, and a floor on the relative limit.
MAX_PROPORTION_WIDTH, MAX_RELATIVE_WIDTH, MIN_WIDTH_LIMIT = 0.30, 1.3, 0.05
# The equivalent of MAX_PROPORTION_WIDTH for a mean: a proportion of 0.5 has an sd of 0.5.
MAX_WIDTH_IN_SDS = 0.6
MAX_CV = 0.3
INTERVAL_WIDTH_IN_SES = 3.92
UNCERTAIN, NO_INTERVIEWS, FAR_FROM_DIRECT = "Too uncertain", "No interviews", "Far from its direct estimate"


def compute_max_interval_width(mean: float, is_proportion: bool, outcome_sd: float | None) -> float:
    if is_proportion:
        return min(MAX_PROPORTION_WIDTH, max(MIN_WIDTH_LIMIT, MAX_RELATIVE_WIDTH * min(mean, 1 - mean)))
    return MAX_WIDTH_IN_SDS * outcome_sd if outcome_sd else MAX_CV * abs(mean) * INTERVAL_WIDTH_IN_SES


def list_reliability_flags(
    model_estimate: ModelEstimate,
    direct: DirectEstimate | None,
    has_data: bool,
    is_proportion: bool,
    outcome_sd: float | None,
) -> list[str]:
    estimate = model_estimate.estimate
    flags = (
        [UNCERTAIN]
        if estimate.high - estimate.low > compute_max_interval_width(estimate.mean, is_proportion, outcome_sd)
        else []
    )
    if not has_data:
        flags.append(NO_INTERVIEWS)
    if direct and direct.low is not None and direct.high is not None and direct.low < direct.high:
        is_disjoint = direct.low > estimate.high or direct.high < estimate.low
        flags += [FAR_FROM_DIRECT] if is_disjoint else []
    return flags


def compute_interview_need(
    area: AreaEstimate, open_count: int, is_proportion: bool, outcome_sd: float, information: float
) -> InterviewNeed:
    """Project the area's interval width, assuming that each new interview adds `information` to its precision."""
    width = area.estimate.high - area.estimate.low
    precision = (INTERVAL_WIDTH_IN_SES / max(width, 1e-9)) ** 2
    required_precision = (
        INTERVAL_WIDTH_IN_SES / compute_max_interval_width(area.estimate.mean, is_proportion, outcome_sd)
    ) ** 2
    projected_width = INTERVAL_WIDTH_IN_SES / math.sqrt(
        precision + min(open_count, ADDITIONAL_INTERVIEW_COUNT) * information
    )
    shortfall = max(math.ceil((required_precision - precision) / information), 0)
    return InterviewNeed(area.area, area.interviews or 0, open_count, width, min(projected_width, width), shortfall)
