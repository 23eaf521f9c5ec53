"""All candidate split rules, precomputed as bit masks of the rows that go to the left child."""

from typing import NamedTuple

import numpy as np

from fieldcast.models.bart.rowsets import pack_mask, to_mask_order


class SplitRules(NamedTuple):
    """Rules are ordered by predictor, then by ascending cut point."""

    training_masks: np.ndarray  # (rule, word): masks over the training rows.
    new_masks: np.ndarray  # (rule, word): masks over the new rows.
    predictor: np.ndarray  # (rule): the column of x that the rule splits on.
    offsets: np.ndarray  # (predictor + 1): the index of each predictor's first rule.
    usable_predictors: np.ndarray  # The predictors with at least one rule.


def build_split_rules(x: np.ndarray, x_new: np.ndarray, max_cuts: int) -> SplitRules:
    """Return rules of the form `x <= cut`.

    If a predictor has missing training values, each cut has two rules, with the missing rows on either side, and
    one more rule splits on missingness. Otherwise a missing value in `x_new` is treated as the median.
    """
    columns = [_compute_cut_points(column, max_cuts) for column in x.T]
    rule_counts = np.array(
        [2 * len(cuts) + 1 if has_missing else len(cuts) for cuts, has_missing, _ in columns], np.int64
    )
    offsets = np.concatenate([[0], np.cumsum(rule_counts)])
    usable_predictors = np.flatnonzero(rule_counts)

    def build_masks(rows: np.ndarray) -> np.ndarray:
        masks = np.empty((offsets[-1], len(build_full_mask(len(rows)))), np.uint64)
        for predictor in usable_predictors if len(rows) else ():
            cuts, has_missing, median = columns[predictor]
            values = to_mask_order(rows[:, predictor])
            is_missing = np.isnan(values)
            below_masks = pack_mask(np.where(is_missing, median, values) <= cuts[:, None])
            predictor_masks = masks[offsets[predictor] : offsets[predictor + 1]]
            if has_missing:
                predictor_masks[0] = pack_mask(is_missing)
                predictor_masks[1::2] = below_masks & ~predictor_masks[0]
                predictor_masks[2::2] = below_masks | predictor_masks[0]
            else:
                predictor_masks[:] = below_masks
        return masks

    return SplitRules(
        build_masks(x),
        build_masks(x_new),
        np.repeat(np.arange(len(rule_counts)), rule_counts),
        offsets,
        usable_predictors,
    )


def build_full_mask(row_count: int) -> np.ndarray:
    return pack_mask(to_mask_order(np.ones(row_count, bool)))


def _compute_cut_points(column: np.ndarray, max_cuts: int) -> tuple[np.ndarray, bool, float]:
    """Return (midpoints between adjacent values, whether some but not all values are missing, median)."""
    sorted_values = np.sort(column[~np.isnan(column)])
    if not len(sorted_values):
        return sorted_values, False, 0.0
    boundaries = np.flatnonzero(sorted_values[1:] > sorted_values[:-1])
    if len(boundaries) > max_cuts:
        quantiles = np.arange(1, max_cuts + 1) * len(sorted_values) // (max_cuts + 1)
        boundaries = np.unique(boundaries[np.searchsorted(boundaries, quantiles).clip(max=len(boundaries) - 1)])
    low, high = sorted_values[boundaries], sorted_values[boundaries + 1]
    with np.errstate(invalid="ignore"):
        midpoints = low / 2 + high / 2
    # Between neighbouring floats, or next to infinity, the midpoint is not below the upper value.
    return (
        np.where(midpoints < high, midpoints, low),
        len(sorted_values) < len(column),
        sorted_values[len(sorted_values) // 2],
    )
