"""Converts design weights to pseudo-likelihood weights for the unit-level models."""

import numpy as np
import pandas as pd

# Floor on the weight of a certainty unit, which is still informative about the unsampled population.
MIN_WEIGHT_FRACTION = 0.05


def compute_fitting_weights(
    weight: np.ndarray,
    answer: np.ndarray,
    area: np.ndarray,
    codes: np.ndarray,
    cluster: np.ndarray,
    population_size: float | None,
) -> np.ndarray:
    """Keep the weight variation that the model cannot explain, such as phase two, scaled to the effective size.

    `codes` has shape (respondent, individual-level variable). With a `population_size`, the weights represent only
    the population members who were not interviewed.
    """
    if population_size:
        weight = weight * population_size / weight.sum()
        weight = np.maximum(weight - 1, MIN_WEIGHT_FRACTION * weight)
    area = pd.factorize(area)[0]
    # The model conditions on these variables, so the weight variation that they explain would only add noise.
    for _ in range(3):
        for groups in (*codes.T, area):
            weight = weight / _compute_shrunken_group_means(pd.factorize(groups)[0], weight)
    cluster = pd.factorize(cluster * (area.max() + 1) + area)[0]
    squared_totals = np.bincount(area, weight**2)
    cluster_squared_totals = np.bincount(area, weight * np.bincount(cluster, weight)[cluster])
    icc = _compute_intraclass_correlation(answer, cluster, area)
    return (
        weight
        * weight.sum()
        / squared_totals.sum()
        * (squared_totals / ((1 - icc) * squared_totals + icc * cluster_squared_totals))[area]
    )


def _compute_shrunken_group_means(group: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return each row's group mean weight, shrunk to the overall mean so that a small group's noise is not removed."""
    icc, size = _compute_intraclass_correlation(weight, group, np.zeros_like(group)), np.bincount(group)
    reliability = size * icc / (size * icc + 1 - icc)
    return (reliability * np.bincount(group, weight) / size + (1 - reliability) * weight.mean())[group]


def _compute_intraclass_correlation(values: np.ndarray, inner: np.ndarray, outer: np.ndarray) -> float:
    """Return the ANOVA estimate of the correlation within `inner` groups nested in `outer` groups."""
    sizes, inner_count, outer_count = np.bincount(inner), inner.max() + 1, outer.max() + 1
    if inner_count in (len(values), outer_count):
        return 0.0
    inner_means, outer_means = ((np.bincount(group, values) / np.bincount(group))[group] for group in (inner, outer))
    within = np.sum((values - inner_means) ** 2) / (len(values) - inner_count)
    between = np.sum((inner_means - outer_means) ** 2) / (inner_count - outer_count)
    mean_size = (len(values) - np.sum(sizes[inner] / np.bincount(outer)[outer])) / (inner_count - outer_count)
    return float(max(between - within, 0) / max(between + (mean_size - 1) * within, 1e-12))
