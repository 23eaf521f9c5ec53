"""Encodes covariates as a standardised matrix with the same columns in every wave.

Missing values are imputed with the mean and get no indicator. Interviewers tend to leave observations blank on
unsuccessful cases, so missingness would leak later outcomes.
"""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd

from fieldcast.models.survey.snapshot import Snapshot
from fieldcast.models.survey.wave import Wave

MAX_LEVEL_COUNT = 12
MIN_CASE_COUNT = 10
MAX_COLUMN_COUNT = 60
MAX_Z_SCORE = 3.5
DESIGN_COLUMNS = ("base_weight", "stratum")


@dataclass(frozen=True)
class EncodedColumn:
    """A numeric covariate, or the indicator of one `level` of a categorical covariate."""

    name: str
    level: str | None
    mean: float
    scale: float
    is_observation: bool
    """An interviewer observation, which is unknown before a case's first attempt."""


@dataclass(frozen=True)
class CovariateEncoder:
    """Standardises a wave's covariates with the means and scales of the current wave."""

    columns: list[EncodedColumn]

    def transform(self, wave: Wave) -> np.ndarray:
        """Return the (case, column) matrix of clipped z-scores."""
        blocks = [np.empty((len(wave.cases), 0))]
        for name, columns in groupby(self.columns, lambda column: column.name):
            blocks.append(encode_column(wave.cases, name, [column.level for column in columns]))
        mean, scale = np.reshape([(column.mean, column.scale) for column in self.columns], (-1, 2)).T
        return np.nan_to_num((np.hstack(blocks) - mean) / scale).clip(-MAX_Z_SCORE, MAX_Z_SCORE)

    @property
    def is_observation(self) -> np.ndarray:
        return np.array([column.is_observation for column in self.columns], dtype=bool)


def fit_covariate_encoder(snapshot: Snapshot) -> CovariateEncoder:
    cases, columns = snapshot.wave.cases, []
    for name in (*snapshot.covariates, *DESIGN_COLUMNS):
        levels = list_common_levels(cases[name])
        for level, values in zip(levels, encode_column(cases, name, levels).T, strict=True):
            non_missing = values[~np.isnan(values)]
            if len(non_missing) >= MIN_CASE_COUNT and np.ptp(non_missing) > 0:
                # Indicators share one scale, so that the prior shrinks rare levels most.
                scale = (
                    0.5 if len(np.unique(non_missing)) == 2 and np.ptp(non_missing) == 1 else float(non_missing.std())
                )
                is_observation = name in snapshot.settings.covariates.observed
                columns.append(EncodedColumn(name, level, float(non_missing.mean()), scale, is_observation))
    return CovariateEncoder(
        _select_predictive_columns(columns, snapshot) if len(columns) > MAX_COLUMN_COUNT else columns
    )


def list_common_levels(values: pd.Series) -> list[str | None]:
    """Return the most frequent levels of a text column that have enough cases, or [None] if it is numeric."""
    if values.dtype.kind == "f":
        return [None]
    counts = values.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    return sorted(counts.index[counts >= MIN_CASE_COUNT][:MAX_LEVEL_COUNT])


def encode_column(frame: pd.DataFrame, name: str, levels: list[str | None]) -> np.ndarray:
    """Return (row, level): numeric values, or level indicators; NaN if the value or the column is missing."""
    if name not in frame:
        return np.full((len(frame), len(levels)), np.nan)
    if levels == [None]:
        return pd.to_numeric(frame[name], errors="coerce").to_numpy(dtype=float)[:, None]
    codes, values = pd.factorize(frame[name])
    # A column that is text in one wave may hold only numeric codes in another.
    labels = values.map("{:g}".format) if values.dtype.kind == "f" else values
    indicators = np.equal.outer(labels.to_numpy(object), np.array(levels, object))
    return np.vstack([indicators, np.full(len(levels), np.nan)])[codes]


def _select_predictive_columns(columns: list[EncodedColumn], snapshot: Snapshot) -> list[EncodedColumn]:
    """Keep the `MAX_COLUMN_COUNT` columns with the largest absolute covariance with response."""
    covariance = np.zeros(len(columns))
    for wave in (*snapshot.other_waves[-1:], snapshot.wave):
        if len(wave.cases):
            covariance += (wave.is_interviewed - wave.is_interviewed.mean()) @ CovariateEncoder(columns).transform(wave)
    return [columns[index] for index in sorted(np.argsort(-np.abs(covariance), kind="stable")[:MAX_COLUMN_COUNT])]
