"""The summary of posterior draws that all result types use."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Estimate:
    """A mean with its 95% interval."""

    mean: float
    low: float
    high: float

    @classmethod
    def from_draws(cls, draws: ArrayLike) -> Estimate:
        """Return the mean of `draws` with their 2.5% and 97.5% quantiles."""
        values = np.asarray(draws, dtype=float)
        low, high = np.quantile(values, [0.025, 0.975])
        return cls.from_interval(values.mean(), low, high)

    @classmethod
    def from_interval(cls, mean: float, low: float, high: float) -> Estimate:
        """Widen the interval to contain `mean`, which can fall outside it when nearly all draws are zero."""
        return cls(float(mean), float(min(low, mean)), float(max(high, mean)))

    @classmethod
    def from_margin(cls, mean: float, margin: float) -> Estimate:
        """Return the symmetric interval `mean` ± `margin`."""
        return cls(mean, mean - margin, mean + margin)
