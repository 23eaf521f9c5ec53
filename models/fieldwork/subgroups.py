"""Bins covariates into subgroups and computes each subgroup's response rate."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fieldcast.models.fieldwork.dispositions import DispositionCode
from fieldcast.models.fieldwork.rates import estimate_eligible_total
from fieldcast.models.survey.snapshot import Snapshot

BLANK_LABEL, OTHER_LABEL = "(blank)", "(all others)"
MAX_GROUP_COUNT = 12
# A numeric column with more distinct values than this is binned at its quartiles.
MAX_DISCRETE_VALUES = 7
MIN_LEVEL_SIZE = 5


@dataclass(frozen=True)
class Subgroup:
    """Case counts and the response rate of one subgroup."""

    label: str
    cases: int
    interviews: int
    """Complete interviews only, as in RR3."""
    active: int
    response_rate: float | None
    """The two-phase weighted RR3, with e estimated within the subgroup."""


def bin_values(values: pd.Series, *, blank_is_group: bool = True, min_size: int = 1) -> pd.Categorical:
    """Bin numbers by quartile and text by value, pooling groups smaller than `min_size` or beyond the limit."""
    if values.dtype.kind in "fiu" and values.nunique() > MAX_DISCRETE_VALUES:
        numbers = values.to_numpy(float)
        cut_points = np.unique(np.nanquantile(numbers, [0.25, 0.5, 0.75], method="lower"))
        codes = np.where(np.isnan(numbers), -1, np.searchsorted(cut_points, numbers))
        bounds = [(numbers[codes == code].min(), numbers[codes == code].max()) for code in np.unique(codes[codes >= 0])]
        labels = [
            _format_label(low) if low == high else f"{_format_label(low)} to {_format_label(high)}"
            for low, high in bounds
        ]
    else:
        codes, levels = pd.factorize(values, sort=True)
        labels = [_format_label(level) for level in levels]
    if blank_is_group and (codes < 0).any():
        codes, labels = np.where(codes < 0, len(labels), codes), [*labels, BLANK_LABEL]

    sizes = np.bincount(codes[codes >= 0], minlength=len(labels))
    retained_codes = np.sort(np.argsort(-sizes, kind="stable")[: min(MAX_GROUP_COUNT, (sizes >= min_size).sum())])
    names = np.full(len(labels) + 1, OTHER_LABEL, object)
    names[retained_codes], names[-1] = [labels[code] for code in retained_codes], None
    new_codes, categories = pd.factorize(np.concatenate([names[retained_codes], names]))
    return pd.Categorical.from_codes(new_codes[len(retained_codes) :][codes], pd.Index(categories, dtype="str"))


def is_binary(numbers: pd.Series) -> bool:
    return bool(numbers.dropna().isin([0, 1]).all())


def build_level_indicators(answers: pd.Series) -> dict[str, np.ndarray]:
    """Return a 0/1 indicator for each level; NaN where the answer is missing.

    Rare levels are pooled, so free text yields no estimate and is never displayed.
    """
    groups = bin_values(answers, blank_is_group=False, min_size=MIN_LEVEL_SIZE)
    levels = [] if list(groups.categories) == [OTHER_LABEL] else groups.categories
    return {level: np.where(groups.codes < 0, np.nan, groups.codes == code) for code, level in enumerate(levels)}


def _format_label(value: object) -> str:
    return f"{value:,.12g}" if isinstance(value, float) and abs(value) >= 10_000 else str(value).removesuffix(".0")


def bin_covariate(snapshot: Snapshot, name: str, min_size: int = 1) -> pd.Categorical:
    """Return the subgroup of each of the wave's cases, by the column `name` of `wave.cases`.

    Missing values form a group, except in an interviewer observation, where missingness depends on the outcome.
    """
    is_observation = name in snapshot.settings.covariates.observed
    return bin_values(snapshot.wave.cases[name], blank_is_group=not is_observation, min_size=min_size)


def summarise_subgroups(cases: pd.DataFrame, groups: pd.Categorical | pd.Series) -> list[Subgroup]:
    """Summarise `cases`, any rows of `compute_dispositions`, by `groups`, which has a label for each."""
    groups = pd.Categorical(groups)
    disposition = cases["disposition"].cat.codes.to_numpy()
    is_counted = (disposition >= 0) & (groups.codes >= 0)
    cell = (groups.codes.astype(int) * len(DispositionCode) + disposition)[is_counted]

    def sum_by_group(weight: np.ndarray) -> np.ndarray:
        totals = np.bincount(cell, weight[is_counted], len(groups.categories) * len(DispositionCode))
        return totals.reshape(-1, len(DispositionCode))

    counts, weighted_counts = sum_by_group(np.ones(len(cases))), sum_by_group(cases["weight"].to_numpy())
    active_counts = sum_by_group(cases["active"].to_numpy()).sum(axis=1)
    eligible_weight = estimate_eligible_total(weighted_counts, "screener_disposition" in cases)
    return [
        Subgroup(
            label=str(label),
            cases=int(counts[row].sum()),
            interviews=int(counts[row, DispositionCode.I]),
            active=int(active_counts[row]),
            response_rate=float(weighted_counts[row, DispositionCode.I] / eligible_weight[row])
            if eligible_weight[row]
            else None,
        )
        for row, label in enumerate(groups.categories)
        if counts[row].any()
    ]
