"""The sample to be weighted and the roles of its columns."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from fieldcast.models.fieldwork.sample_design import SampleDesign

type MarginTotals = dict[str, dict[str, float]]
"""Population count or proportion, by variable and then level."""


@dataclass(frozen=True)
class Sample:
    """One row per sampled unit. Columns of `frame` are float or text."""

    frame: pd.DataFrame
    responded: np.ndarray
    design: SampleDesign
    eligibility: np.ndarray | float = 1.0
    """Probability of being eligible; between 0 and 1 where eligibility is unknown."""
    observed_covariates: frozenset[str] = frozenset()
    """Interviewer observations. Their missingness reflects the visit's outcome, so models must not use it."""
    weight_name: str | None = None
    notes: tuple[str, ...] = ()

    @cached_property
    def in_scope(self) -> np.ndarray:
        """Mask of rows with a positive weight: excludes ineligible cases and those not selected for phase two."""
        return self.design.weight * self.eligibility > 0

    @cached_property
    def cases(self) -> Cases:
        weight, selection_probability = self.design.weight * self.eligibility, self.design.probability
        fitting_weight = (self.eligibility / selection_probability)[self.in_scope]
        return Cases(
            self.frame[self.in_scope].reset_index(drop=True),
            self.responded[self.in_scope],
            weight[self.in_scope],
            fitting_weight / fitting_weight.mean() if len(fitting_weight) else fitting_weight,
        )

    def expand_to_all_rows(self, case_values: np.ndarray) -> np.ndarray:
        """Expand one value per in-scope case to one per row, with 0 for rows that are out of scope."""
        values = np.zeros(len(self.in_scope))
        values[self.in_scope] = case_values
        return values


@dataclass(frozen=True)
class Cases:
    """The in-scope rows. Respondents are weighted to match all of these rows under `weight`."""

    frame: pd.DataFrame
    responded: np.ndarray
    weight: np.ndarray
    fitting_weight: np.ndarray
    """Weight for propensity models. It corrects for phase two, which subsamples only nonrespondents."""

    def __len__(self) -> int:
        return len(self.weight)


@dataclass(frozen=True)
class ColumnRoles:
    """Column names by role. `benchmarks` and `related` are held out from every model and scheme."""

    predictors: list[str]
    benchmarks: list[str] = field(default_factory=list)
    related: list[str] = field(default_factory=list)
    core: list[str] = field(default_factory=list)
    """The plain logistic regression's predictors."""
    raking: list[str] = field(default_factory=list)
    margins: MarginTotals = field(default_factory=dict)
    existing_weight: str | None = None
    outcomes: list[str] = field(default_factory=list)
    changes: list[tuple[str, str]] = field(default_factory=list)
    """Pairs of (earlier, later) columns that hold the same question."""


def compute_effective_sample_size(weights: np.ndarray) -> float:
    """Return Kish's effective sample size: the size of an equally weighted sample with the same precision."""
    return float(weights.sum() ** 2 / (weights @ weights))
