"""Validates direct estimates and the table of areas, and converts them to arrays."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fieldcast.models.areas.area_models.results import LARGE, NONTELEPHONE, REFERENCE, SOURCES, TELEPHONE
from fieldcast.models.areas.labels import format_label_list
from fieldcast.models.errors import InsufficientDataError

REGION, TELEPHONE_SHARE = "region", "telephone_share"
MIN_RESIDUAL_DOF = 3
"""Areas with data that are required in addition to one per coefficient."""
MIN_SHARED_AREAS = 3
EPSILON = 1e-9
MAX_EFFECTIVE_SIZE = 1e6
"""Cap on effective sizes. A larger one has no visible effect on a proportion, and makes the fits ill-conditioned."""


@dataclass(frozen=True)
class SourceEstimates:
    """One source's direct estimates, of shape (area, period). Both arrays are zero where it has none."""

    estimate: np.ndarray
    size: np.ndarray
    """The effective sample size of a proportion; for other estimates, one over the sampling variance."""

    @property
    def is_observed(self) -> np.ndarray:
        return self.size > 0


@dataclass(frozen=True)
class AreaModelInputs:
    """Validated inputs of the area-level models."""

    areas: list[str]
    periods: list[str]
    sources: dict[str, SourceEstimates]
    predictors: pd.DataFrame
    region: np.ndarray | None
    """Each area's zero-based region code; None with fewer than two regions, or with one per area."""
    telephone_share: np.ndarray | None
    notes: list[str]

    @property
    def z_scores(self) -> np.ndarray:
        values = self.predictors.to_numpy(dtype=float)
        return (values - values.mean(axis=0)) / values.std(axis=0)


def prepare_inputs(direct: pd.DataFrame, context: pd.DataFrame, is_proportion: bool) -> AreaModelInputs:
    notes: list[str] = []
    context = context.set_axis(context.index.astype(str))
    _raise_if_any(
        context.index[context.index.duplicated()],
        "The table of areas lists these more than once",
        reason="duplicate-area",
    )
    _raise_if_any(
        context.columns[context.columns.duplicated()],
        "The table of areas has these columns more than once",
        reason="duplicate-column",
    )
    rows = _validate_rows(direct, context.index, is_proportion, notes)
    rows = rows[rows["source"].isin(_select_sources(set(rows["source"]), TELEPHONE_SHARE in context, notes))]
    periods = pd.Index(rows["period"].unique())
    sources = {}
    for source, source_rows in rows.groupby("source"):
        cells = context.index.get_indexer(source_rows["area"]), periods.get_indexer(source_rows["period"])
        estimate, size = np.zeros((2, len(context), len(periods)))
        estimate[cells] = source_rows["estimate"]
        size[cells] = (
            _compute_effective_sizes(source_rows, notes) if is_proportion else _compute_precisions(source_rows, notes)
        )
        sources[str(source)] = SourceEstimates(estimate, size)
    _validate_overlap(sources, is_proportion)
    is_observed = np.any([source.is_observed for source in sources.values()], axis=0)
    predictors = _select_predictors(context, is_observed, notes)
    telephone_share = _read_telephone_share(context) if NONTELEPHONE in sources and TELEPHONE in sources else None
    return AreaModelInputs(
        list(context.index), list(periods), sources, predictors, _encode_regions(context), telephone_share, notes
    )


def estimate_all_households(inputs: AreaModelInputs) -> SourceEstimates:
    """Return the reference estimates, combining the telephone and non-telephone parts where the total is missing."""
    if inputs.telephone_share is None:
        return next(inputs.sources[name] for name in SOURCES if name in inputs.sources)
    coverage = inputs.telephone_share[:, None]
    phone, nonphone = inputs.sources[TELEPHONE], inputs.sources[NONTELEPHONE]
    has_both = phone.is_observed & nonphone.is_observed
    # A part that is missing in an area is imputed from the other part and their mean difference elsewhere.
    if has_both.any():
        weights = 1 / (1 / phone.size[has_both] + 1 / nonphone.size[has_both])
        gap = np.average((nonphone.estimate - phone.estimate)[has_both], weights=weights)
    else:
        gap = np.average(nonphone.estimate, weights=nonphone.size) - np.average(phone.estimate, weights=phone.size)
    estimate = coverage * np.where(phone.is_observed, phone.estimate, nonphone.estimate - gap)
    estimate += (1 - coverage) * np.where(nonphone.is_observed, nonphone.estimate, phone.estimate + gap)
    with np.errstate(divide="ignore", invalid="ignore"):
        size = np.where(
            has_both, 1 / (coverage**2 / phone.size + (1 - coverage) ** 2 / nonphone.size), phone.size + nonphone.size
        )
    if reference := inputs.sources.get(REFERENCE):
        estimate = np.where(reference.is_observed, reference.estimate, estimate)
        size = np.where(reference.is_observed, reference.size, size)
    return SourceEstimates(np.where(size > 0, estimate.clip(0, 1), 0.0), size)


def _validate_rows(direct: pd.DataFrame, areas: pd.Index, is_proportion: bool, notes: list[str]) -> pd.DataFrame:
    keys = ["area", "period", "source"]
    _raise_if_any(
        [name for name in [*keys, "estimate"] if name not in direct],
        "The estimates lack these columns",
        reason="unknown-column",
    )
    _raise_if_any(
        [name for name in keys if direct[name].isna().any()],
        "The estimates have blanks in these columns",
        reason="missing-value",
    )
    rows = direct.reindex(columns=[*keys, "estimate", "effective_n", "se"]).reset_index(drop=True)
    rows[keys] = rows[keys].astype(str)
    needs_full_key = rows["period"].nunique() > 1 or rows["source"].nunique() > 1
    rows["label"] = (
        rows["area"] + " (" + rows["source"] + ", " + rows["period"] + ")" if needs_full_key else rows["area"]
    )
    row_labels = rows["label"]
    _raise_if_any(
        rows["source"][~rows["source"].isin(SOURCES)],
        f"A source is one of {', '.join(SOURCES)}. These are not",
        reason="unknown-source",
    )
    _raise_if_any(row_labels[rows.duplicated(keys)], "There is more than one estimate for", reason="duplicate-estimate")
    _raise_if_any(
        rows["area"][~rows["area"].isin(areas)],
        "These areas have estimates but are not in the table of areas",
        reason="unmatched-labels",
    )
    for name in ("estimate", "effective_n", "se"):
        numbers = pd.to_numeric(rows[name], errors="coerce").astype(float)
        _raise_if_any(
            row_labels[rows[name].notna() & ~np.isfinite(numbers)],
            f"The column {name} is not a number for",
            reason="invalid-number",
        )
        rows[name] = numbers
    for name in ("effective_n", "se"):
        _raise_if_any(row_labels[rows[name] < 0], f"The column {name} is negative for", reason="negative-value")
    if is_proportion:
        is_out_of_range = (rows["estimate"] < 0) | (rows["estimate"] > 1)
        _raise_if_any(
            row_labels[is_out_of_range],
            "Proportions lie between 0 and 1 (divide percentages by 100). These do not",
            reason="proportion-out-of-range",
        )
        _raise_if_any(
            row_labels[rows["se"] > 1],
            "The standard error (se) of a proportion cannot be above 1, but is for",
            reason="standard-error-out-of-range",
        )
    is_empty = rows["estimate"].isna() | (rows["effective_n"] == 0)
    if is_empty.all():
        raise InsufficientDataError(
            f"None of the {len(rows):,} rows has an estimate based on at least one interview.", reason="no-estimates"
        )
    if is_empty.any():
        notes.append(
            f"Rows with no estimate or no interviews were left out: {format_label_list(row_labels[is_empty])}."
        )
    lacks_precision = ~is_empty & rows["effective_n"].isna() & rows["se"].isna()
    _raise_if_any(
        row_labels[lacks_precision],
        "Each estimate needs a standard error (se) or an effective_n. There is neither for",
        reason="missing-standard-errors",
    )
    return rows[~is_empty]


def _select_sources(sources: set[str], has_telephone_share: bool, notes: list[str]) -> set[str]:
    parts = sources & {TELEPHONE, NONTELEPHONE}
    if sources == {LARGE}:
        notes.append("With no reference survey, any bias of the large survey remains in these estimates.")
    if not parts or (len(parts) == 2 and has_telephone_share):
        return sources
    if REFERENCE in sources:
        notes.append(
            "The reference survey was used whole. Using its parts takes telephone and nontelephone estimates, "
            f"and a column {TELEPHONE_SHARE} in the table of areas."
        )
        return sources - parts
    if len(parts) == 2:
        raise InsufficientDataError(
            f"To put telephone and non-telephone households together, the table of areas needs a column "
            f"{TELEPHONE_SHARE}: the share of each area's households that have a telephone.",
            reason="missing-telephone-share",
        )
    if sources == {NONTELEPHONE, LARGE}:
        raise InsufficientDataError(
            "Non-telephone households alone cannot show the large survey's bias. "
            "Add the reference survey's telephone or all-household estimates.",
            reason="incomplete-reference-survey",
        )
    notes.append(
        f"Only the {parts.pop()} part of the reference survey was given, so these estimates describe it alone."
    )
    return sources


def _compute_effective_sizes(rows: pd.DataFrame, notes: list[str]) -> np.ndarray:
    proportion, se = rows["estimate"], rows["se"]
    implied_size = (proportion * (1 - proportion) / se**2).where(
        (se > EPSILON) & proportion.between(0, 1, inclusive="neither")
    )
    size = rows["effective_n"].fillna(implied_size).clip(upper=MAX_EFFECTIVE_SIZE).to_numpy(copy=True)
    is_missing = np.isnan(size)
    if not is_missing.any():
        return size
    if is_missing.all():
        _raise_if_any(
            rows["label"],
            "An estimate of 0 or 1, or a standard error of 0, gives no size. Add effective_n for",
            reason="missing-effective-size",
        )
    known_sizes = size[~is_missing]
    mean_proportion = np.clip(np.average(proportion[~is_missing], weights=known_sizes), 0.001, 0.999)
    size[is_missing] = known_sizes.min()
    for extreme, probability in ((0, 1 - mean_proportion), (1, mean_proportion)):
        # Each known size is weighted by the odds that a sample of that size answers unanimously.
        p_unanimous = probability**known_sizes
        size[is_missing & (proportion == extreme).to_numpy()] = np.average(
            known_sizes,
            weights=p_unanimous / (1 - p_unanimous) + np.where(known_sizes == known_sizes.min(), EPSILON, 0),
        )
    notes.append(
        "An estimate of 0 or 1, or a standard error of 0, does not show the sample's size, so the size of "
        f"other small samples was assumed for: {format_label_list(rows['label'][is_missing])}."
    )
    return size


def _compute_precisions(rows: pd.DataFrame, notes: list[str]) -> np.ndarray:
    variance = (rows["se"] ** 2).where(rows["se"] > EPSILON * rows["estimate"].abs().max())
    is_missing = variance.isna()
    if is_missing.all():
        raise InsufficientDataError(
            f"None of the {len(rows):,} estimates has a standard error (se) above 0, which is required unless they "
            "are proportions.",
            reason="missing-standard-errors",
        )
    if is_missing.any():
        pooled_variance = (variance * rows["effective_n"]).mean() / rows["effective_n"]
        variance = variance.fillna(pooled_variance).fillna(variance.max())
        notes.append(
            "A blank or zero standard error was estimated from other areas for: "
            f"{format_label_list(rows['label'][is_missing])}."
        )
    return 1 / variance.to_numpy()


def _validate_overlap(sources: dict[str, SourceEstimates], is_proportion: bool) -> None:
    if LARGE not in sources or len(sources) == 1:
        return
    if not is_proportion:
        raise InsufficientDataError(
            f"The sources {' and '.join(sources)} can be combined only for proportions. For other estimates, give one "
            "survey.",
            reason="two-surveys-require-proportions",
        )
    in_reference = np.any([source.is_observed for name, source in sources.items() if name != LARGE], axis=0)
    shared_area_count = (in_reference & sources[LARGE].is_observed).any(axis=1).sum()
    if shared_area_count < MIN_SHARED_AREAS:
        raise InsufficientDataError(
            f"The large survey's bias is learnt from areas that both surveys cover in the same period. That takes "
            f"at least {MIN_SHARED_AREAS} areas, and there are {shared_area_count}. Check the names of areas and "
            "periods.",
            reason="too-few-shared-areas",
        )


def _select_predictors(context: pd.DataFrame, is_observed: np.ndarray, notes: list[str]) -> pd.DataFrame:
    """Return the columns that are linearly independent of the periods and earlier columns, over observed areas."""
    table = context.drop(columns=[REGION, TELEPHONE_SHARE], errors="ignore").rename(columns=str)
    table = table.apply(pd.to_numeric, errors="coerce").astype(float)
    for name, column in table.items():
        _raise_if_any(
            table.index[~np.isfinite(column)],
            f"The predictor {name} is blank or not a number for",
            reason="invalid-predictor",
        )
    area, period = np.nonzero(is_observed)
    basis = np.linalg.qr(np.eye(is_observed.shape[1])[period])[0]
    selected_names = []
    for name, column in table.items():
        values = column.to_numpy()[area] - column.iloc[area[0]]
        residual = values - basis @ (basis.T @ values)
        if np.linalg.norm(residual) > 1e-5 * np.linalg.norm(values):
            basis = np.column_stack([basis, residual / np.linalg.norm(residual)])
            selected_names.append(name)
    observed_area_count, min_area_count = is_observed.any(axis=1).sum(), len(selected_names) + 1 + MIN_RESIDUAL_DOF
    if observed_area_count < min_area_count or len(area) - basis.shape[1] < MIN_RESIDUAL_DOF:
        raise InsufficientDataError(
            f"Too few areas have estimates: {observed_area_count}, for {table.shape[1]} predictors and "
            f"{is_observed.shape[1]} periods. It takes {1 + MIN_RESIDUAL_DOF} areas, and one more for each predictor. "
            "Add areas or use fewer predictors.",
            reason="too-few-areas",
        )
    if dropped_names := [name for name in table if name not in selected_names]:
        notes.append(
            "Predictors that are constant or repeat others among the areas with data were left out: "
            f"{format_label_list(dropped_names)}."
        )
    return table[selected_names]


def _encode_regions(context: pd.DataFrame) -> np.ndarray | None:
    if REGION not in context or context[REGION].isna().all():
        return None
    _raise_if_any(context.index[context[REGION].isna()], f"The column {REGION} is blank for", reason="missing-value")
    codes, names = pd.factorize(context[REGION])
    return codes if 1 < len(names) < len(context) else None


def _read_telephone_share(context: pd.DataFrame) -> np.ndarray:
    share = pd.to_numeric(context[TELEPHONE_SHARE], errors="coerce").astype(float)
    _raise_if_any(
        context.index[~share.between(0, 1)],
        f"The column {TELEPHONE_SHARE} is not between 0 and 1 for",
        reason="proportion-out-of-range",
    )
    return share.to_numpy()


def _raise_if_any(invalid_values: Iterable[object], message: str, *, reason: str) -> None:
    """Raise with `message` followed by the distinct `invalid_values`, unless there are none."""
    if unique_values := dict.fromkeys(invalid_values):
        raise InsufficientDataError(f"{message}: {format_label_list(unique_values)}.", reason=reason)
