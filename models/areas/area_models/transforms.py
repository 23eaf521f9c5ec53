"""The arcsine square-root transform, and summaries of posterior draws by area."""

from itertools import product

import numpy as np

from fieldcast.models.areas.area_models.inputs import AreaModelInputs, SourceEstimates
from fieldcast.models.areas.area_models.results import AreaValue


def to_arcsine(direct: SourceEstimates) -> SourceEstimates:
    """Return the bias-corrected arcsine square root of each proportion, whose sampling variance is 1 / 4n.

    The plain transform of a small sample is biased away from 0.5: samples of 20 with a true 5% average 3%. Each
    estimate is therefore linearised at a pivot between it and the period mean, chosen so that the bias cancels to
    second order. For a large sample the pivot is the estimate itself.
    """
    proportion, size = direct.estimate, direct.size
    period_mean = ((proportion * size).sum(axis=0) + 0.5) / (size.sum(axis=0) + 1)
    binomial_variance = period_mean * (1 - period_mean)
    overdispersion = (size * (proportion - period_mean) ** 2 / binomial_variance - 1)[direct.is_observed].sum()
    between_variance = max(overdispersion / size.sum(), 0.0)
    reliability = between_variance * size / (between_variance * size + 1)
    pivot = period_mean + (1 - np.sqrt(1 - reliability)) * (proportion - period_mean)
    angle = np.arcsin(np.sqrt(pivot)) + (proportion - pivot) / (2 * np.sqrt(pivot * (1 - pivot)))
    return SourceEstimates(np.where(direct.is_observed, angle, 0.0), 4 * size)


def from_arcsine(angle: np.ndarray) -> np.ndarray:
    return np.sin(np.clip(angle, 0, np.pi / 2)) ** 2


def build_area_values(
    inputs: AreaModelInputs, mean: np.ndarray, low: np.ndarray, high: np.ndarray, sd: np.ndarray
) -> list[AreaValue]:
    """Flatten arrays of shape (area, period) to one `AreaValue` per cell."""
    rows = np.stack([mean, np.minimum(low, mean), np.maximum(high, mean), sd], axis=-1).reshape(-1, 4).tolist()
    return [
        AreaValue(area, period, value, lower, upper, se / abs(value) if value else None)
        for (area, period), (value, lower, upper, se) in zip(product(inputs.areas, inputs.periods), rows, strict=True)
    ]


def summarise_area_draws(inputs: AreaModelInputs, draws: np.ndarray) -> list[AreaValue]:
    """Return the mean and 95% interval of `draws`, which has shape (draw, area, period)."""
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    return build_area_values(inputs, draws.mean(axis=0, dtype=float), low, high, draws.std(axis=0, dtype=float))
