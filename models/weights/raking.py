"""Raking (iterative proportional fitting) of respondent weights to sample or population margins."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.fieldwork.subgroups import BLANK_LABEL, MAX_DISCRETE_VALUES, bin_values
from fieldcast.models.stats.convergence import label_model, report_convergence
from fieldcast.models.weights.sample import Cases, MarginTotals

MAX_ITERATIONS = 500
TOLERANCE = 1e-9
# After MAX_ITERATIONS, a margin counts as met if it is within this fraction of the total weight.
MAX_MARGIN_DEVIATION = 1e-4
MIN_RESPONDENTS_PER_LEVEL = 5


class InfeasibleMarginsError(InsufficientDataError):
    """No weighting of the respondents can match the margins."""


@dataclass(frozen=True)
class Margin:
    """A categorical variable whose weighted totals raking must match."""

    name: str
    level_codes: np.ndarray
    """Each case's level, from 0."""
    population_totals: np.ndarray | None = None
    """The target total of each level; if None, the targets are the whole sample's totals."""

    def build_indicators(self) -> np.ndarray:
        return self.level_codes[:, None] == np.arange(self.level_codes.max() + 1)


@label_model("The raking of some replicate weights")
def rake_weights(
    initial_weights: np.ndarray, design_weights: np.ndarray, margins: list[Margin], *, strict: bool = True
) -> np.ndarray:
    """Rake `initial_weights` (0 for nonrespondents) to the margins. `design_weights` give the whole sample's totals.

    For bootstrap replicates, `strict=False` reports a convergence failure instead of raising. A replicate that has lost
    every respondent of a level has no exact solution, which is expected and not reported.
    """
    raked_weights, rows = initial_weights.copy(), np.flatnonzero(initial_weights)
    codes_by_margin, weights = [margin.level_codes[rows] for margin in margins], initial_weights[rows]
    targets = [
        np.bincount(margin.level_codes, design_weights)
        if margin.population_totals is None
        else margin.population_totals
        for margin in margins
    ]
    deviations = np.zeros(len(margins))
    for _ in range(MAX_ITERATIONS):
        for index, (codes, target) in enumerate(zip(codes_by_margin, targets, strict=True)):
            totals = np.bincount(codes, weights, len(target))
            deviations[index] = np.abs(totals - target).max() / (target.sum() or 1)
            weights = weights * (target / np.where(totals > 0, totals, 1))[codes]
        if deviations.max() < TOLERANCE:
            break
    if strict and deviations.max() > MAX_MARGIN_DEVIATION:
        names = " and ".join(
            margin.name
            for margin, deviation in zip(margins, deviations, strict=True)
            if deviation > deviations.max() / 2
        )
        raise InfeasibleMarginsError(
            f"The margins of {names} cannot be met together with the others: the respondents lack the combinations "
            f"needed, and stay {100 * deviations.max():.2f} points away. Merge some of its levels, or leave it out.",
            reason="incompatible-margins",
        )
    has_empty_level = any(
        target[np.bincount(codes, minlength=len(target)) == 0].any()
        for codes, target in zip(codes_by_margin, targets, strict=True)
    )
    report_convergence(has_empty_level or bool(deviations.max() <= MAX_MARGIN_DEVIATION))
    raked_weights[rows] = weights
    return raked_weights


def build_sample_margin(name: str, cases: Cases, has_missing_level: bool) -> tuple[Margin, list[str]]:
    """Return the margin of a column, and a warning if sparse levels were merged. Numbers are cut at quartiles."""
    values = cases.frame[name]
    if (
        values.dtype.kind == "f"
        and values.nunique() > MAX_DISCRETE_VALUES
        and ((values.dropna() % 1).any() or values.nunique() > 20)
    ):
        values = pd.Series(bin_values(values, blank_is_group=False))
    codes, labels = pd.factorize(
        to_level_labels(values, BLANK_LABEL if has_missing_level else to_level_labels(values.dropna()).mode()[0])
    )
    respondent_counts = np.bincount(codes, cases.responded)
    if not (is_sparse := respondent_counts < MIN_RESPONDENTS_PER_LEVEL).any() or len(labels) == 1:
        return Margin(name, codes), []
    sparse_labels = ", ".join(f"“{label}”" for label in labels[is_sparse][:5]) + (", …" if is_sparse.sum() > 5 else "")
    target_code = np.flatnonzero(is_sparse)[0]
    if respondent_counts[is_sparse].sum() < MIN_RESPONDENTS_PER_LEVEL and not is_sparse.all():
        target_code = np.where(is_sparse, np.inf, respondent_counts).argmin()
    target_label = "each other" if is_sparse[target_code] else f"“{labels[target_code]}”"
    warning = (
        f"{name} has no or very few respondents at {sparse_labels}. For raking, that was merged with {target_label}."
    )
    return Margin(name, pd.factorize(np.where(is_sparse[codes], target_code, codes))[0]), [warning]


def build_population_margins(totals_by_variable: MarginTotals, cases: Cases) -> list[Margin]:
    """Validate user-supplied margins. Counts set the total weight; proportions and percentages leave it unchanged."""
    sum_by_variable = {name: sum(totals.values()) for name, totals in totals_by_variable.items()}
    population_sizes = {
        name: total for name, total in sum_by_variable.items() if min(abs(total - 1), abs(total / 100 - 1)) > 0.011
    }
    if population_sizes and (
        max(population_sizes.values()) > 1.01 * min(population_sizes.values())
        or min(population_sizes.values()) < cases.responded.sum()
    ):
        sums_text = ", ".join(f"{name} to {total:,.10g}" for name, total in sum_by_variable.items())
        raise InfeasibleMarginsError(
            f"The margins must add up to 1, to 100 or to the population's size, but add up: {sums_text}.",
            reason="invalid-margin-sums",
        )
    population_size, margins = next(iter(population_sizes.values()), cases.weight.sum()), []
    for name, all_totals in totals_by_variable.items():
        totals = {label: total for label, total in all_totals.items() if total > 0}
        values = to_level_labels(cases.frame[name])
        codes = pd.Index(list(totals)).get_indexer(values)
        if len(unmatched := values[cases.responded & (codes < 0)]):
            label = unmatched.iloc[0]
            raise InfeasibleMarginsError(
                f"The margins give no total for {name} “{label}”, which {(unmatched == label).sum():,} "
                "respondents have. Add it, or merge it with another level in both tables.",
                reason="margin-level-missing",
            )
        if not (respondent_counts := np.bincount(codes[cases.responded], minlength=len(totals))).all():
            raise InfeasibleMarginsError(
                f"No respondent has {name} “{list(totals)[respondent_counts.argmin()]}”, so its margin cannot be met. "
                "Merge it with another level in both tables.",
                reason="margin-level-without-respondents",
            )
        margins.append(
            Margin(name, codes.clip(0), np.array(list(totals.values())) * population_size / sum_by_variable[name])
        )
    return margins


def to_level_labels(values: pd.Series, missing_label: str = BLANK_LABEL) -> pd.Series:
    """Format values as the text labels by which margins are matched."""
    text = values.map("{:.15g}".format, na_action="ignore") if values.dtype.kind == "f" else values
    return text.astype("str").fillna(missing_label)
