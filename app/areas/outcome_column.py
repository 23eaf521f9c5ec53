"""Reads a table's outcome column as numbers."""

from contextlib import suppress

import numpy as np
import pandas as pd

from fieldcast.app.areas.options import AreaOptions
from fieldcast.app.core.errors import AppError, InvalidInputError
from fieldcast.app.datasets.data_table import DataTable
from fieldcast.models.areas.labels import format_label_list, match_labels

MAX_CATEGORIES = 12
# Conventional codes for "don't know" and "refused".
MISSING_CODES = np.array([7, 8, 9, 66, 77, 88, 97, 98, 99, 777, 888, 997, 998, 999, 9997, 9998, 9999, 99999, 999999])
# Distinguishes a rating scale, whose maximum is common, from a count, whose maximum is rare.
MIN_SCALE_END_FRACTION = 0.03
MAX_ABS_SKEWNESS = 2


def read_outcome(table: DataTable, options: AreaOptions) -> tuple[np.ndarray, list[str]]:
    """Return the outcome, with NaN where it is missing, and notes for the report."""
    name = table.get_heading(str(options.outcome))
    if options.missing:
        table = table.with_nulls(name, _match_rows(table, name, options.missing))
    values = table.get_column(name)
    if values.dtype.kind == "f" and not options.missing:
        remedy = "List the codes that mean no answer as missing values, or list the word none if all are real answers."
        table.reject_rows(
            _find_likely_missing_codes(values.to_numpy()),
            name,
            "looks like a code for no answer",
            remedy,
            reason="undeclared-missing-code",
        )
    labels = table.get_labelled_text(name).where(values.notna())
    if options.category is not None:
        if not (in_category := _match_rows(table, name, [options.category]) & values.notna().to_numpy()).any():
            all_labels = format_label_list(labels.dropna().unique())
            raise InvalidInputError(
                f"The column {name} has no value “{options.category}”. Its values are {all_labels}.",
                reason="unknown-category",
            )
        other_labels = format_label_list(sorted(labels[~in_category].dropna().unique()))
        note = f"The share is out of all answers, including: {other_labels}."
        return np.where(values.isna(), np.nan, in_category), [note]
    with suppress(AppError):
        return table.parse_flags(name), []
    if values.dtype.kind != "f" and labels.nunique() <= MAX_CATEGORIES:
        raise InvalidInputError(
            f"The answers in {name} are neither numbers nor yes and no: "
            f"{format_label_list(sorted(labels.dropna().unique()))}. Name the category whose share you want, and list "
            "any that mean no answer as missing values.",
            reason="non-numeric-outcome",
        )
    numbers = table.parse_numbers(name)
    return numbers, _list_distribution_notes(name, pd.Series(numbers).dropna())


def _match_rows(table: DataTable, name: str, values: list[str]) -> np.ndarray:
    """Return a mask of the rows whose code or value label is one of `values`."""
    is_code_match = match_labels(table.get_text(name), values) >= 0
    return is_code_match | (match_labels(table.get_labelled_text(name), values) >= 0)


def _find_likely_missing_codes(values: np.ndarray) -> np.ndarray:
    """Return a mask of conventional missing-value codes that lie well outside the range of the other values."""
    unique, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_code = np.isin(np.abs(unique), MISSING_CODES) | np.isin(unique, range(-6, 0))
    if len(valid := unique[~is_code]) < 2:
        return np.zeros(len(values), bool)
    if set(valid) in ({0, 1}, {1, 2}) and set(unique) != {-1, 0, 1}:
        return np.isin(values, unique[is_code])
    is_scale = len(valid) <= MAX_CATEGORIES and counts[~is_code][-1] >= MIN_SCALE_END_FRACTION * counts.sum()
    is_above = unique > (
        valid[-1] + 2 if is_scale and not (unique == valid[-1] + 1).any() else max(2.5 * valid[-1], 60)
    )
    # A negative code is separated from zero by a gap, which valid negative values would fill.
    is_below = (unique <= -7) & (valid[0] >= 0) & ~np.isin(unique, range(-6, -2)).any()
    is_below |= (unique < 0) & is_scale & (valid[0] >= 1)
    return np.isin(values, unique[is_code & (is_above | is_below)])


def _list_distribution_notes(name: str, numbers: pd.Series) -> list[str]:
    if len(unique := np.unique(numbers)) == 2:
        return [f"These are means of {unique[0]:g} and {unique[1]:g}. For a share, name one as the category."]
    if abs(numbers.skew()) > MAX_ABS_SKEWNESS:
        return [f"{name} is strongly skewed, so the intervals of the most extreme areas are too narrow."]
    return []
