"""Rank-normalised split R-hat and bulk effective sample size (Vehtari et al. 2021).

Both take draws of shape (chain, draw, ...) and return an array of the trailing shape. A constant quantity has
R-hat 1 and an ESS equal to its number of draws. Fewer than four draws per chain give NaN.
"""

import numpy as np

from fieldcast.models.bart.types import Convergence, Target

MIN_DRAWS = 4


def compute_rhat(draws: np.ndarray) -> np.ndarray:
    """Return the larger of the bulk and the folded split R-hat, which is 1 at convergence."""
    if draws.shape[1] < MIN_DRAWS or not draws.size:
        return np.full(draws.shape[2:], np.nan)
    split_chains = _split_chains(draws)
    folded = np.abs(split_chains - np.median(split_chains, axis=(1, 2), keepdims=True))
    ratios = []
    for values in (split_chains, folded):
        within_variance, pooled_variance = _compute_variances(_rank_normalize(values))
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios.append(np.where(pooled_variance > 0, pooled_variance / within_variance, 1.0))
    return np.sqrt(np.maximum(*ratios)).reshape(draws.shape[2:])


def compute_ess(draws: np.ndarray) -> np.ndarray:
    """Return the bulk effective sample size."""
    if draws.shape[1] < MIN_DRAWS or not draws.size:
        return np.full(draws.shape[2:], np.nan)
    scores = _rank_normalize(_split_chains(draws))
    _, chain_count, length = scores.shape
    within_variance, pooled_variance = _compute_variances(scores)
    spectrum = np.fft.rfft(scores - scores.mean(axis=2, keepdims=True), 2 * length)
    covariance = np.fft.irfft((np.abs(spectrum) ** 2).mean(axis=1))[:, :length] / length
    correlation = (
        1 - (within_variance[:, None] - covariance) / np.where(pooled_variance > 0, pooled_variance, 1.0)[:, None]
    )
    correlation[:, 0] = 1

    # Geyer's initial monotone sequence: sum pairs of lags while they are positive, and force them to decrease.
    pair_count = max((length - 1) // 2, 1)
    even_lags = correlation[:, 0 : 2 * pair_count : 2]
    pair_sums = even_lags + correlation[:, 1 : 2 * pair_count : 2]
    is_initial_positive = np.logical_and.accumulate(pair_sums > 0, axis=1)
    is_initial_positive[:, -1] = False
    cutoff_index = np.arange(len(pair_sums)), is_initial_positive.sum(axis=1)
    tail = np.where(pair_sums[cutoff_index] >= 0, even_lags[cutoff_index], np.maximum(even_lags[cutoff_index], 0))
    autocorrelation_time = 2 * (np.minimum.accumulate(pair_sums, axis=1) * is_initial_positive).sum(axis=1) - 1 + tail
    draw_count = chain_count * length
    ess = draw_count / np.maximum(autocorrelation_time, 1 / np.log10(draw_count))
    return np.where(pooled_variance > 0, ess, draw_count).reshape(draws.shape[2:])


def check_convergence(mean: np.ndarray, target: Target) -> Convergence:
    """Compare the worst R-hat and ESS of `target.quantities(mean)` with the thresholds in `target`."""
    draws = target.quantities(mean) if target.quantities else mean
    worst_rhat = float(compute_rhat(draws).max(initial=1.0))
    worst_ess = float(compute_ess(draws).min(initial=draws.shape[0] * draws.shape[1]))
    return Convergence(worst_rhat, worst_ess, worst_rhat <= target.rhat and worst_ess >= target.ess)


def _split_chains(draws: np.ndarray) -> np.ndarray:
    """Split each chain in half, and return shape (quantity, half chain, draw)."""
    half_length = draws.shape[1] // 2
    split_chains = np.concatenate([draws[:, :half_length], draws[:, -half_length:]])
    return np.ascontiguousarray(
        split_chains.reshape(len(split_chains), half_length, -1).transpose(2, 0, 1), dtype=float
    )


def _rank_normalize(split_chains: np.ndarray) -> np.ndarray:
    from scipy.special import ndtri

    draw_count = split_chains.shape[1] * split_chains.shape[2]
    flat = split_chains.reshape(-1, draw_count)
    # Avoids scipy.stats.rankdata, whose import takes longer than a small fit. Ties get their mean rank.
    order = np.argsort(flat, axis=1)
    sorted_values = np.take_along_axis(flat, order, axis=1)
    is_tie_start = np.diff(sorted_values, axis=1, prepend=-np.inf) != 0
    index = np.arange(draw_count)
    first_rank = np.maximum.accumulate(np.where(is_tie_start, index, 0), axis=1)
    last_rank = np.minimum.accumulate(np.where(np.roll(is_tie_start, -1, axis=1), index, draw_count)[:, ::-1], axis=1)
    score_by_rank_sum = ndtri((np.arange(2 * draw_count - 1) / 2 + 0.625) / (draw_count + 0.25))
    scores = np.empty_like(flat)
    np.put_along_axis(scores, order, score_by_rank_sum[first_rank + last_rank[:, ::-1]], axis=1)
    return scores.reshape(split_chains.shape)


def _compute_variances(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the within-chain variance, and the pooled estimate that includes the between-chain variance."""
    length = scores.shape[2]
    within_variance = scores.var(axis=2, ddof=1).mean(axis=1)
    return within_variance, within_variance * (length - 1) / length + scores.mean(axis=2).var(axis=1, ddof=1)
