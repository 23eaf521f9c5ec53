"""The remaining interviews of a survey that records only its interviews, from their hazard so far.

The weekly hazard depends on the time since release. Beyond the times that any case has reached, it follows a
log-linear trend that cannot rise.
"""

from collections.abc import Sequence

import numpy as np

from fieldcast.models.completion.curves import compute_release_days, list_interview_days
from fieldcast.models.stats.convergence import label_model
from fieldcast.models.stats.glm import GlmFit, Prior, fit_glm
from fieldcast.models.survey.wave import Wave

# The first week after release is mostly start-up or postal delay, and says little about the trend.
FIRST_TREND_WEEK = 1
# The prior mean and standard deviation of the change in the log hazard over a whole wave.
DEFAULT_SLOPE_PRIOR = (-2.0, 2.0)
# The standard deviation of that change about the previous wave's.
SLOPE_SD_BETWEEN_WAVES = 1.0
WEEKLY_LOG_HAZARD_SD = 0.3
DRAW_COUNT = 400


def forecast_return_flow(wave: Wave, earlier_waves: Sequence[Wave]) -> tuple[float, float] | None:
    """Return the median remaining interviews and the standard deviation of their log; None until there is a trend."""
    previous_model = _fit_hazard(*_count_events(earlier_waves[-1]), DEFAULT_SLOPE_PRIOR) if earlier_waves else None
    slope_prior = (previous_model["trend"][1], SLOPE_SD_BETWEEN_WAVES) if previous_model else DEFAULT_SLOPE_PRIOR
    events, exposure = _count_events(wave)
    if (model := _fit_hazard(events, exposure, slope_prior)) is None:
        return None

    coefficients = np.random.default_rng(0).multivariate_normal(model.mean, model.covariance, DRAW_COUNT)
    intercept, slope = coefficients[:, model.term_slices["trend"]].T[:, :, None]
    relative_age = _compute_relative_ages(exposure)
    slope = np.minimum(slope, np.where(relative_age > 0, 0, np.inf))
    hazard = np.exp(intercept + slope * relative_age + coefficients[:, model.term_slices["week"]])
    hazard[:, :FIRST_TREND_WEEK] = events[:FIRST_TREND_WEEK] / exposure[:FIRST_TREND_WEEK]
    cumulative_hazard = np.pad(hazard.repeat(7, axis=1).cumsum(axis=1), ((0, 0), (1, 0)))

    release_day, end_day = compute_release_days(wave), 7 * wave.weeks
    is_open = ~wave.is_interviewed & (wave.cases["do_not_contact"].to_numpy() == 0) & (release_day < end_day)
    open_release_day, case_counts = np.unique_counts(release_day[is_open])
    start_age, end_age = (7 * wave.completed_weeks - open_release_day).clip(0), end_day - open_release_day
    interviews = -np.expm1(cumulative_hazard[:, start_age] - cumulative_hazard[:, end_age]) @ case_counts
    return float(np.median(interviews)), float(np.log1p(interviews).std())


def _count_events(wave: Wave) -> tuple[np.ndarray, np.ndarray]:
    """Return the interviews and the case-days at risk in each week since release."""
    interview_cases, interview_days = list_interview_days(wave)
    exit_day, end_day = np.full(len(wave.cases), 7 * wave.completed_weeks), 7 * wave.weeks
    exit_day[interview_cases] = interview_days + 1
    exit_age = (exit_day - compute_release_days(wave)).clip(0, end_day)
    exposure = np.bincount(exit_age, minlength=end_day + 1)[::-1].cumsum()[::-1][1:].reshape(-1, 7).sum(axis=1)
    return np.bincount((exit_age[interview_cases] - 1).clip(0) // 7, minlength=wave.weeks), exposure


def _compute_relative_ages(exposure: np.ndarray) -> np.ndarray:
    """Return each week's distance from the last with any exposure, as a fraction of the wave's length."""
    return (np.arange(len(exposure)) + 1 - np.count_nonzero(exposure)) / len(exposure)


@label_model("The model of the pace of interviews")
def _fit_hazard(events: np.ndarray, exposure: np.ndarray, slope_prior: tuple[float, float]) -> GlmFit | None:
    age_weeks, (slope_mean, slope_sd) = np.arange(len(events)), slope_prior
    is_fitted = (exposure > 0) & (age_weeks >= FIRST_TREND_WEEK)
    if not events[is_fitted].any():
        return None
    trend = np.column_stack([np.ones(len(events)), _compute_relative_ages(exposure)])
    priors = {
        "trend": Prior(2, [3.0, slope_sd], [np.log(events.sum() / exposure.sum()), slope_mean]),
        "week": Prior(len(events), WEEKLY_LOG_HAZARD_SD, is_random=True),
    }
    columns = {"trend": trend[is_fitted], "week": age_weeks[is_fitted]}
    return fit_glm(columns, events[is_fitted] * 1.0, priors, "poisson", np.log(exposure[is_fitted]))
