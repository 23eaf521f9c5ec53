"""A survey and a population table, encoded with the same area and category codes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from fieldcast.models.stats.laplace import GroupedResponse
from fieldcast.models.stats.mixed_models import ModelTerms, build_indicators


@dataclass(frozen=True)
class Cells:
    """Each row's poststratification cell: an area and a profile (a combination of individual-level categories)."""

    area: np.ndarray
    profile: np.ndarray

    def __len__(self) -> int:
        return len(self.area)

    def __getitem__(self, rows: np.ndarray | slice) -> Cells:
        return Cells(self.area[rows], self.profile[rows])

    @property
    def key(self) -> np.ndarray:
        return self.area.astype(np.int64) << 32 | self.profile

    def factorize(self) -> tuple[Cells, np.ndarray]:
        """Return the unique cells sorted by area, and each row's index into them."""
        keys, inverse = np.unique(self.key, return_inverse=True)
        return Cells(keys >> 32, keys & 0xFFFFFFFF), inverse

    def find_indices_in(self, unique_cells: Cells) -> np.ndarray:
        """Return each row's index into the sorted `unique_cells`, or -1 if its cell is absent."""
        index = np.minimum(np.searchsorted(unique_cells.key, self.key), len(unique_cells) - 1)
        return np.where(unique_cells.key[index] == self.key, index, -1)

    def count_rows_in(self, unique_cells: Cells) -> np.ndarray:
        """Return the number of rows in each of the sorted `unique_cells`."""
        return np.bincount(self.find_indices_in(unique_cells) + 1, minlength=len(unique_cells) + 1)[1:]


@dataclass(frozen=True)
class AreaData:
    """Input of the unit-level models."""

    area_names: list[str]
    context: pd.DataFrame
    """Area-level predictors, one row per area, standardised to mean 0 and sd 1."""
    region: np.ndarray | None
    """Each area's region code."""
    levels: dict[str, list[str]]
    """Category labels by individual-level variable."""
    profiles: np.ndarray
    """Shape (profile, variable): indices into `levels`, or -1 for a respondent's missing value."""
    population: Cells
    """Unique cells, sorted by area."""
    population_counts: np.ndarray
    is_finite_population: bool
    """Whether the counts are absolute and include the respondents."""
    respondents: Cells
    answer: np.ndarray
    """Standardised by `centre` and `scale`, unless binary."""
    weight: np.ndarray
    """Pseudo-likelihood weights, which sum to the effective number of interviews."""
    is_binary: bool
    centre: float = 0.0
    scale: float = 1.0

    @property
    def area_count(self) -> int:
        return len(self.area_names)

    @property
    def link_scale(self) -> float:
        """One outcome sd on the linear predictor's scale. For a proportion near 0.5, that is two logits."""
        return 2.0 if self.is_binary else 1.0

    def select_respondents(self, rows: np.ndarray) -> AreaData:
        """With only some of the respondents."""
        return replace(self, respondents=self.respondents[rows], answer=self.answer[rows], weight=self.weight[rows])

    @cached_property
    def cell_responses(self) -> tuple[Cells, GroupedResponse]:
        """The respondents aggregated by cell, as sufficient statistics for the mixed models."""
        cells, cell_index = self.respondents.factorize()
        weight = np.bincount(cell_index, self.weight)
        mean = np.bincount(cell_index, self.weight * self.answer) / weight
        sum_of_squares = np.bincount(cell_index, self.weight * (self.answer - mean[cell_index]) ** 2)
        return cells, GroupedResponse(mean, weight, self.is_binary, sum_of_squares)

    @cached_property
    def profile_indicators(self) -> list[np.ndarray]:
        """For each individual-level variable, indicators of shape (profile, level)."""
        return [
            build_indicators(codes, len(names))
            for codes, names in zip(self.profiles.T, self.levels.values(), strict=True)
        ]

    @cached_property
    def region_indicators(self) -> list[np.ndarray]:
        """One indicator matrix of shape (area, region), or none without regions."""
        return [] if self.region is None else [build_indicators(self.region, self.region.max() + 1)]

    def build_terms(self, cells: Cells, predictors: np.ndarray) -> ModelTerms:
        """Return random effects of area, each individual-level variable and region, plus fixed area `predictors`."""
        factors = [block[cells.profile] for block in self.profile_indicators] + [
            block[cells.area] for block in self.region_indicators
        ]
        fixed = np.column_stack([np.ones(len(cells)), predictors[cells.area]])
        return ModelTerms(fixed, cells.area, self.area_count, factors)

    def split_linear_predictor(self, coefficients: np.ndarray, predictors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the area part and the profile part of the linear predictor of the `build_terms` model."""
        profile_matrix = np.hstack([np.empty((len(self.profiles), 0)), *self.profile_indicators])
        area_effects, profile_effects, area_coefficients = np.split(
            coefficients, [self.area_count, self.area_count + profile_matrix.shape[1]]
        )
        return area_effects + self.build_area_matrix(predictors) @ area_coefficients, profile_matrix @ profile_effects

    def build_area_matrix(self, predictors: np.ndarray) -> np.ndarray:
        return np.column_stack([*self.region_indicators, np.ones(self.area_count), predictors])

    def build_features(self, cells: Cells) -> np.ndarray:
        """Return the feature matrix for tree and kernel models. Numeric category labels also get a rank column."""
        profile_blocks = [np.empty((len(self.profiles), 0))]
        for columns, names in zip(self.profile_indicators, self.levels.values(), strict=True):
            numbers = pd.to_numeric(pd.Series(names), errors="coerce")
            if len(names) > 2 and numbers.notna().all():
                rank = numbers.rank().to_numpy()
                profile_blocks.append(columns @ ((rank - rank.mean()) / max(rank.std(), 1))[:, None])
            if len(names) <= 12 or numbers.isna().any():
                profile_blocks.append(columns)
        area_features = np.hstack([self.context.to_numpy(), *self.region_indicators])
        return np.hstack(
            [np.ones((len(cells), 1)), np.hstack(profile_blocks)[cells.profile], area_features[cells.area]]
        )
