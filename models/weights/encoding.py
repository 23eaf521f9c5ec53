"""Encodes predictors as design matrices. Means, scales and levels are estimated from the training rows only."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fieldcast.models.errors import InsufficientDataError

# A numeric variable with at most this many values may be categorical, so it also gets an indicator per value.
MAX_DISCRETE_VALUES = 12
MAX_INDICATOR_LEVELS = 60
MIN_CASES_PER_LEVEL = 10
MAX_ABS_Z_SCORE = 3.5
MAX_MATRIX_CELLS = 200_000_000


@dataclass(frozen=True)
class Predictor:
    """A predictor column, factorised into sorted distinct values and a code per case."""

    name: str
    codes: np.ndarray
    """Each case's index into `values`; -1 if missing."""
    values: np.ndarray
    has_missing_indicator: bool
    """Whether models may use missingness itself as a predictor."""

    @classmethod
    def from_series(cls, name: str, column: pd.Series, has_missing_indicator: bool = True) -> Predictor:
        codes, values = pd.factorize(column, sort=True)
        return cls(name, codes, values.to_numpy(), has_missing_indicator)

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype.kind == "f"

    def build_encoding_table(self, is_training: np.ndarray) -> tuple[np.ndarray, int]:
        """Return the centred encoding, of shape (column, value) with missing last, and the number of main columns.

        Main columns come first and have a total variance near 1. Indicators are not standardised, so a penalty
        shrinks rare levels most.
        """
        value_count = len(self.values)
        counts = np.roll(np.bincount(self.codes[is_training] + 1, minlength=value_count + 1), -1)
        proportions = counts[:-1] / max(int(counts[:-1].sum()), 1)
        frequent_count = min(MAX_INDICATOR_LEVELS, (counts[:-1] >= MIN_CASES_PER_LEVEL).sum())
        frequent_codes = np.argsort(-counts[:-1], kind="stable")[:frequent_count]
        main_columns, indicator_columns = np.zeros((0, value_count)), np.zeros((0, value_count))
        if value_count == 2:
            main_columns = np.array([[0, 2.0]])
        elif not self.is_numeric:
            main_columns = 2**0.5 * (np.arange(value_count) == frequent_codes[:, None])
        else:
            mean = proportions @ self.values
            sd = (proportions @ (self.values - mean) ** 2) ** 0.5
            if sd > 1e-12 * abs(mean):
                main_columns = ((self.values - mean) / sd).clip(-MAX_ABS_Z_SCORE, MAX_ABS_Z_SCORE)[None]
                if value_count <= MAX_DISCRETE_VALUES:
                    indicator_columns = 1.0 * (np.arange(value_count) == frequent_codes[:, None])
        table = np.vstack([main_columns, indicator_columns])
        table = np.column_stack([table - (table @ proportions)[:, None], np.zeros(len(table))])
        if self.has_missing_indicator and min(counts[-1], counts[:-1].sum()) >= MIN_CASES_PER_LEVEL:
            table = np.vstack([table, (np.arange(value_count + 1) == value_count) - counts[-1] / counts.sum()])
        return table.astype(np.float32), len(main_columns)

    def draw_donor_rows(self, is_training: np.ndarray) -> np.ndarray:
        """Return the row from which tree models read each case's value.

        Without a missing indicator, missing values are hot-deck imputed, since a tree could otherwise split on them.
        """
        rows, donors = np.arange(len(self.codes)), np.flatnonzero(is_training & (self.codes >= 0))
        if self.has_missing_indicator or not len(donors):
            return rows
        return np.where(self.codes < 0, np.random.default_rng(0).choice(donors, len(rows)), rows)


@dataclass(frozen=True)
class EncodedPredictors:
    """The design matrix `x`, of shape (case, column), with the encoding fitted on the `is_training` rows."""

    variables: list[Predictor]
    is_training: np.ndarray
    x: np.ndarray
    variable_index: np.ndarray
    """Each column's index into `variables`."""
    is_main_column: np.ndarray
    """False for a missing indicator, and for the per-value indicators of a numeric variable."""

    @classmethod
    def fit(cls, variables: list[Predictor], is_training: np.ndarray) -> EncodedPredictors:
        tables = [variable.build_encoding_table(is_training) for variable in variables]
        widths = [len(table) for table, _ in tables]
        if sum(widths) * len(is_training) > MAX_MATRIX_CELLS:
            raise InsufficientDataError(
                f"{len(is_training):,} cases with {sum(widths):,} encoded predictor columns exceed the limit of "
                f"{MAX_MATRIX_CELLS:,} cells. Ignore the columns that are not needed.",
                reason="design-matrix-too-large",
            )
        blocks = [table[:, variable.codes] for (table, _), variable in zip(tables, variables, strict=True)]
        x = np.ascontiguousarray(np.vstack([np.zeros((0, len(is_training)), np.float32), *blocks]).T)
        is_main_column = np.array(
            [index < main_column_count for table, main_column_count in tables for index in range(len(table))], bool
        )
        return cls(variables, is_training, x, np.repeat(np.arange(len(variables)), widths), is_main_column)

    @cached_property
    def tree_matrix(self) -> tuple[np.ndarray, np.ndarray]:
        """Ranks of numeric variables (missing first) and indicators of text ones, with each column's variable index."""
        blocks = []
        for index, variable in enumerate(self.variables):
            block = variable.codes[:, None] if variable.is_numeric else self.x[:, self.variable_index == index]
            blocks.append(block[variable.draw_donor_rows(self.is_training)])
        variable_index = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        return np.hstack(blocks, dtype=np.float32), variable_index

    def compute_response_association(self, responded: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return each variable's largest absolute column covariance with response over the training rows, unscaled."""
        weight = weight * self.is_training
        return self.compute_max_abs_totals(weight * (responded - np.average(responded, weights=weight)))

    def compute_max_abs_totals(self, weights: np.ndarray) -> np.ndarray:
        """Return, for each variable, the largest absolute weighted total among its columns."""
        max_totals = np.zeros(len(self.variables))
        np.maximum.at(max_totals, self.variable_index, np.abs(weights.astype(np.float32) @ self.x))
        return max_totals
