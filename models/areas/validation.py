"""Validates that a survey and a population table are consistent. Errors list the mismatched labels."""

import numpy as np
import pandas as pd

from fieldcast.models.areas.data import Cells
from fieldcast.models.areas.labels import format_label_list, normalise_label
from fieldcast.models.errors import InsufficientDataError

MIN_ANSWERS, MIN_AREAS = 30, 2
# A category with this many expected interviews and none observed is not empty by chance.
MIN_EXPECTED_INTERVIEWS = 10
# Sample-based population tables have empty cells, but not for this many of an area's respondents.
MAX_UNCOUNTED_RESPONDENTS, MAX_UNCOUNTED_FRACTION = 4, 0.25


def describe_label_mismatches(
    subject: str, labels: pd.Series, codes: np.ndarray, population_labels: list[str]
) -> list[str]:
    """Return sentences that list the survey's `labels` with a negative code; empty if all are matched."""
    if not len(unmatched := labels[labels.notna() & (codes < 0)].unique()):
        return []
    unused = [population_labels[code] for code in np.setdiff1d(np.arange(len(population_labels)), codes)]
    unmatched_labels = format_label_list(sorted(unmatched, key=normalise_label))
    message = f"{subject} in the survey but not in the population table: {unmatched_labels}."
    return [message, f"Only in the population table: {format_label_list(unused)}."] if unused else [message]


def validate_answers(answer: np.ndarray, area: np.ndarray) -> None:
    if len(answer) < MIN_ANSWERS:
        raise InsufficientDataError(
            f"Area estimates require at least {MIN_ANSWERS} answers, and there are {len(answer)}.",
            reason="too-few-answers",
        )
    if len(np.unique(area)) < MIN_AREAS:
        raise InsufficientDataError(
            f"All {len(answer):,} answers are from one area. Area estimates require answers from at least {MIN_AREAS} "
            "areas.",
            reason="too-few-areas",
        )
    if answer.min() == answer.max():
        raise InsufficientDataError(
            f"All {len(answer):,} answers have the same value, so differences between areas cannot be estimated.",
            reason="constant-outcome",
        )


def validate_areas(names: list[str], population_size: np.ndarray, area: np.ndarray) -> list[str]:
    """Reject areas with no population and total rows. Return a note on areas without interviews."""
    if not population_size.all():
        empty_areas = format_label_list(names[index] for index in np.flatnonzero(population_size == 0))
        raise InsufficientDataError(
            f"The population table has a count of 0 for these areas: {empty_areas}. Remove their rows.",
            reason="empty-population-area",
        )
    unsampled = np.setdiff1d(np.arange(len(names)), area)
    largest = int(population_size.argmax())
    if largest in unsampled and np.isclose(2 * population_size[largest], population_size.sum(), rtol=0.01):
        raise InsufficientDataError(
            f"In the population table, {names[largest]} is the total of the other areas. Remove its rows.",
            reason="population-total-row",
        )
    if not len(unsampled):
        return []
    return [
        "With no interviews, these areas rest on the model alone: "
        f"{format_label_list(names[index] for index in unsampled)}."
    ]


def validate_categories(name: str, labels: list[str], codes: np.ndarray, counts: np.ndarray) -> list[str]:
    """Reject large population categories without respondents, and return a note on small ones.

    A total row, or a group outside the survey's scope, would otherwise be counted into every estimate.
    """
    unsampled = np.setdiff1d(np.flatnonzero(counts), codes)
    if len(large := unsampled[counts[unsampled] / counts.sum() * len(codes) >= MIN_EXPECTED_INTERVIEWS]):
        raise InsufficientDataError(
            f"Categories of {name} in the population table but not in the survey: "
            f"{format_label_list(labels[i] for i in large)}. They are too large to be missing by chance. If they are "
            "totals, or outside the survey's scope, remove their rows; otherwise merge them with other categories in "
            "both tables.",
            reason="unsampled-category",
        )
    if not len(unsampled):
        return []
    return [
        f"With no respondents, these categories of {name} count as average: "
        f"{format_label_list(labels[i] for i in unsampled)}."
    ]


def validate_cell_coverage(
    uncounted: Cells, interview_counts: np.ndarray, names: list[str], profile_labels: list[str]
) -> None:
    """Reject areas with too many `uncounted` respondents: those in cells whose population count is zero."""
    uncounted_by_area = np.bincount(uncounted.area, minlength=len(names))
    exceeds_limit = uncounted_by_area > np.maximum(MAX_UNCOUNTED_RESPONDENTS, MAX_UNCOUNTED_FRACTION * interview_counts)
    if len(cells := uncounted[exceeds_limit[uncounted.area]].factorize()[0]):
        cell_labels = format_label_list(
            f"{names[area]} ({profile_labels[profile]})"
            for area, profile in zip(cells.area, cells.profile, strict=True)
        )
        raise InsufficientDataError(
            f"The population table has no count for these cells, which hold many respondents: {cell_labels}. Add "
            "their rows.",
            reason="empty-population-cell",
        )
