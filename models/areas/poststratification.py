"""Poststratification: aggregates predictions for population cells to area estimates."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit

from fieldcast.models.areas.data import AreaData, Cells

CELL_BATCH_SIZE = 2000


@dataclass(frozen=True)
class Poststratifier:
    """Combines each area's observed answers with predictions for its unsampled population.

    If the counts are relative, the population is treated as infinite and only the predictions are used.
    """

    data: AreaData
    population_size: np.ndarray
    observed_totals: np.ndarray
    """The sum of each area's observed answers; 0 for an infinite population."""
    unsampled_counts: sparse.csc_array
    """Shape (area, cell): the number of population members who were not interviewed."""
    is_finite_population: bool

    @classmethod
    def from_data(cls, data: AreaData, is_finite: bool = True) -> Poststratifier:
        cells = data.population
        respondents = data.respondents
        count = data.population_counts
        is_finite = is_finite and data.is_finite_population
        size = np.bincount(cells.area, count)
        interview_counts = np.bincount(respondents.area, minlength=data.area_count)
        unsampled, observed_totals = count, np.bincount(respondents.area, data.answer * is_finite, data.area_count)
        if is_finite:
            unsampled = np.maximum(count - respondents.count_rows_in(cells), 0)
            unsampled *= ((size - interview_counts) / np.maximum(np.bincount(cells.area, unsampled), 1e-12))[cells.area]
        return cls(
            data, size, observed_totals, sparse.csc_array((unsampled, (cells.area, np.arange(len(cells))))), is_finite
        )

    def compute_area_means(self, predict: Callable[[Cells], np.ndarray]) -> np.ndarray:
        """Return shape (area, draw), given a function that returns shape (cell, draw)."""
        batches = (
            slice(start, start + CELL_BATCH_SIZE) for start in range(0, len(self.data.population), CELL_BATCH_SIZE)
        )
        total = sum(self.unsampled_counts[:, batch] @ predict(self.data.population[batch]) for batch in batches)
        return (self.observed_totals[:, None] + total) / self.population_size[:, None]

    def predict_area_means(self, coefficients: np.ndarray, predictors: np.ndarray) -> np.ndarray:
        """Return the multilevel model's area means, given coefficients of shape (coefficient, draw)."""
        area_part, profile_part = (
            part.astype(np.float32) for part in self.data.split_linear_predictor(coefficients, predictors)
        )
        inverse_link = expit if self.data.is_binary else np.asarray
        return self.compute_area_means(lambda cells: inverse_link(area_part[cells.area] + profile_part[cells.profile]))

    def add_finite_population_noise(
        self, means: np.ndarray, residual_variance: np.ndarray | float, rng: np.random.Generator
    ) -> np.ndarray:
        """Add the individual-level variation of the unsampled population, which matters where it is small."""
        if not self.is_finite_population:
            return means
        unsampled = self.unsampled_counts.sum(axis=1)[:, None]
        size = self.population_size[:, None]
        observed = self.observed_totals[:, None]
        if not self.data.is_binary:
            return means + np.sqrt(unsampled * residual_variance) / size * rng.standard_normal(means.shape)
        proportion = np.clip((means * size - observed) / np.maximum(unsampled, 1e-9), 0, 1)
        trials = np.maximum(np.round(unsampled), 1).astype(np.int64)
        return (observed + unsampled * rng.binomial(trials, proportion) / trials) / size


@dataclass(frozen=True)
class AreaPosterior:
    """One method's area estimates and posterior draws, on the standardised scale."""

    mean: np.ndarray
    draws: np.ndarray
    """Shape (area, draw)."""

    def recentre(self, mean: np.ndarray) -> AreaPosterior:
        """Shift the draws to `mean` and add the squared shift to their variance, for a method without a posterior."""
        variance = np.maximum(self.draws.var(axis=1), 1e-18)
        inflation = np.sqrt(1 + (mean - self.mean) ** 2 / variance)
        return AreaPosterior(mean, mean[:, None] + (self.draws - self.mean[:, None]) * inflation[:, None])
