"""Excludes predictors that leak the response or carry no information, and warns of empty cells and separation."""

import re

import numpy as np
import pandas as pd

from fieldcast.models.fieldwork.subgroups import BLANK_LABEL, OTHER_LABEL, bin_values
from fieldcast.models.survey.leakage import LEAKAGE_R2_THRESHOLD, MAX_LEVELS, MIN_GROUP_SIZE, compute_leave_one_out_r2
from fieldcast.models.weights.results import ExcludedPredictor

# With this expected count, a count of zero has a probability of about 1 in 3,000.
MIN_EXPECTED_COUNT = 8
MAX_OBSERVED_TO_EXPECTED = 0.02
# Levels that perfectly predict this fraction of a response group indicate leakage, not a small subgroup.
MIN_SEPARATED_FRACTION = 0.2
ID_COLUMN_PATTERN = re.compile(r"(?i)(id|idno|key|serial|number|no|nr|case|row|index|unnamed.*)$")
MAX_WARNINGS = 8


def screen_predictors(
    frame: pd.DataFrame, responded: np.ndarray, observed_covariates: frozenset[str]
) -> list[ExcludedPredictor]:
    """Return the columns to exclude. Missingness of `observed_covariates` reaches no model, so it is not leakage."""
    excluded = []
    for name, values in frame.items():
        if reason := _find_leakage_reason(values, responded, name not in observed_covariates):
            excluded.append(ExcludedPredictor(str(name), reason, True))
        elif reason := _find_uninformative_reason(str(name), values):
            excluded.append(ExcludedPredictor(str(name), reason, False))
    return excluded


def _find_leakage_reason(values: pd.Series, responded: np.ndarray, has_missing_indicator: bool) -> str | None:
    is_observed = values.notna()
    for group, group_name in ((responded, "respondents"), (~responded, "nonrespondents")):
        if _find_separated_levels(group, is_observed.to_numpy() * 1)[1:].any() or (
            0 < group.mean() < 1 and (is_observed == group).all()
        ):
            return f"It is filled in only for {group_name}."
    if not has_missing_indicator:
        values, responded, is_observed = values[is_observed], responded[is_observed], is_observed[is_observed]
    if min(responded.sum(), (~responded).sum()) < MIN_GROUP_SIZE:
        return None
    if compute_leave_one_out_r2(is_observed, responded) > LEAKAGE_R2_THRESHOLD:
        return "Whether it is blank tells who responded."
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    separated_fraction = max(
        _find_separated_levels(group, codes)[codes[group]].mean() for group in (responded, ~responded)
    )
    if (
        separated_fraction >= MIN_SEPARATED_FRACTION
        or compute_leave_one_out_r2(values, responded) > LEAKAGE_R2_THRESHOLD
    ):
        return "Its value tells who responded."
    return None


def _find_separated_levels(group: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return a mask of the levels with almost no cases outside `group`, although many would be expected."""
    expected = np.bincount(codes) * (1 - group.mean())
    return (expected >= MIN_EXPECTED_COUNT) & (np.bincount(codes, ~group) <= MAX_OBSERVED_TO_EXPECTED * expected)


def _find_uninformative_reason(name: str, values: pd.Series) -> str | None:
    counts = values.value_counts()
    if len(counts) + values.hasnans < 2 or values.count() < MIN_GROUP_SIZE:
        return "It is the same, or blank, for nearly everyone."
    if values.dtype.kind != "f":
        is_nearly_unique = counts.iloc[0] < MIN_GROUP_SIZE and len(counts) > MAX_LEVELS
        return "It is text that hardly repeats, like an id or a date." if is_nearly_unique else None
    is_unique_integer = len(counts) == len(values) and (values % 1 == 0).all()
    if is_unique_integer and (ID_COLUMN_PATTERN.search(name) or values.max() - values.min() < 2 * len(values)):
        return "It numbers the cases."
    return None


def list_separation_warnings(
    frame: pd.DataFrame, responded: np.ndarray, observed_covariates: frozenset[str]
) -> list[str]:
    """Return warnings about empty cells and separation: largest groups first, one per distinct set of cases."""
    warning_by_rows: dict[bytes, tuple[int, str]] = {}
    for name, values in frame.items():
        groups = bin_values(values, blank_is_group=name not in observed_covariates, min_size=MIN_GROUP_SIZE)
        for code, label in enumerate(groups.categories):
            rows = np.flatnonzero(groups.codes == code)
            size, respondent_count = len(rows), responded[rows].sum()
            value = {BLANK_LABEL: "blank", OTHER_LABEL: "one of its rarer values"}.get(label, f"“{label}”")
            description = f"{size:,} cases where {name} is {value}"
            if not respondent_count and size >= MIN_GROUP_SIZE:
                message = f"None of the {description} responded (an empty cell), so no weight can stand in for them."
            elif respondent_count == size and responded.mean() ** size < 1e-3:
                message = f"All {description} responded (separation). Check that it was known beforehand."
            else:
                continue
            warning_by_rows.setdefault(rows.tobytes(), (size, message))
    return [message for _, message in sorted(warning_by_rows.values(), reverse=True)[:MAX_WARNINGS]]
