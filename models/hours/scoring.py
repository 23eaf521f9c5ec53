"""Scoring rules for hours forecasts: MSE, MAE, CRPS, coverage and interval score."""

from collections.abc import Sequence

import numpy as np

from fieldcast.models.cache import Arrays
from fieldcast.models.hours.backtest_results import BacktestScore

ALPHA = 0.05


def compute_crps(draws: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Return the continuous ranked probability score, E|X - y| - E|X - X'| / 2, with draws on the first axis."""
    draw_count = len(draws)
    half_mean_difference = (
        np.tensordot(2 * np.arange(draw_count) + 1 - draw_count, np.sort(draws, axis=0), axes=1) / draw_count**2
    )
    return np.abs(draws - observed).mean(axis=0) - half_mean_difference


def evaluate_draws(draws: np.ndarray, observed: np.ndarray, is_summed_week: np.ndarray) -> Arrays:
    """Compare `draws` of shape (draw, interviewer, week) with `observed` hours, which are NaN where unknown.

    Each summary stacks (mean, lower bound, upper bound, outcome): `weeks` per interviewer-week, `staff_weeks` per
    week, and `interviewers` and `total` summed over `is_summed_week`.
    """
    is_observed = np.isfinite(observed)
    draws, outcome = draws * is_observed, np.where(is_observed, observed, 0)

    def summarize_sums(axis: tuple[int, ...], weeks: np.ndarray | slice) -> np.ndarray:
        sums = draws[..., weeks].sum(axis=tuple(dimension + 1 for dimension in axis))
        observed_sums = np.where(is_observed[:, weeks].any(axis=axis), outcome[:, weeks].sum(axis=axis), np.nan)
        return np.stack([sums.mean(axis=0), *np.quantile(sums, [ALPHA / 2, 1 - ALPHA / 2], axis=0), observed_sums])

    return {
        "weeks": summarize_sums((), slice(None)),
        "staff_weeks": summarize_sums((0,), slice(None)),
        "interviewers": summarize_sums((1,), is_summed_week),
        "total": summarize_sums((0, 1), is_summed_week),
        "crps": compute_crps(draws, observed),
        "has_interval": np.array(len(draws) > 1),
    }


def pool_scores(
    model: str, evaluations: Sequence[Arrays], wave: str | None = None, horizon: int | None = None
) -> BacktestScore | None:
    """Pool `evaluations` over all their weeks or at one `horizon`. Return None if no outcome is known."""
    week_slice = slice(None) if horizon is None else slice(horizon - 1, horizon)
    weeks = _pool_summaries([evaluation["weeks"][..., week_slice] for evaluation in evaluations])
    if not weeks.size:
        return None
    error = weeks[0] - weeks[3]
    point_fields = (model, wave, horizon, len(error), float(np.mean(error**2)), float(np.mean(np.abs(error))))
    if not evaluations[0]["has_interval"]:
        return BacktestScore(*point_fields, None, None, None, None, None)
    interviewers = (
        _pool_summaries([evaluation["interviewers"] for evaluation in evaluations]) if horizon is None else weeks
    )
    totals = _pool_summaries(
        [
            evaluation["total"] if horizon is None else evaluation["staff_weeks"][:, week_slice]
            for evaluation in evaluations
        ]
    )
    return BacktestScore(
        *point_fields,
        crps=float(
            np.nanmean(np.concatenate([evaluation["crps"][:, week_slice].ravel() for evaluation in evaluations]))
        ),
        week_coverage=_compute_coverage(weeks),
        interviewer_coverage=_compute_coverage(interviewers),
        total_coverage=_compute_coverage(totals),
        total_interval_score=float(np.mean(totals[2] - totals[1] + 2 / ALPHA * _compute_interval_excess(totals)))
        if totals.size
        else None,
    )


def _pool_summaries(summaries: list[np.ndarray]) -> np.ndarray:
    pooled = np.concatenate([np.zeros((4, 0)), *(summary.reshape(4, -1) for summary in summaries)], axis=1)
    return pooled[:, np.isfinite(pooled[3])]


def _compute_interval_excess(summary: np.ndarray) -> np.ndarray:
    """Return the distance from each outcome to its interval; 0 inside it."""
    _, low, high, observed = summary
    return np.maximum(np.maximum(low - observed, observed - high), 0)


def _compute_coverage(summary: np.ndarray) -> float | None:
    return float(np.mean(_compute_interval_excess(summary) < 1e-9)) if summary.size else None
