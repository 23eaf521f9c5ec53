"""Area-level estimation: builds the report from the direct estimates of one or two surveys."""

import numpy as np
import pandas as pd

from fieldcast.models.areas.area_models.fitting import fit_area_models
from fieldcast.models.areas.area_models.results import LARGE, REFERENCE, TELEPHONE
from fieldcast.models.areas.catalog import METHOD_LABELS
from fieldcast.models.areas.direct import compute_clopper_pearson_interval, compute_direct_estimates
from fieldcast.models.areas.preparation import SurveyResponses
from fieldcast.models.areas.reliability import INTERVAL_WIDTH_IN_SES, UNCERTAIN, list_reliability_flags
from fieldcast.models.areas.results import AreaEstimate, AreaReport, DirectEstimate, MethodSummary, ModelEstimate
from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.estimate import Estimate
from fieldcast.models.progress import ProgressCallback, ignore_progress
from fieldcast.models.stats.convergence import append_convergence_notes

KEY_COLUMNS = ["area", "period", "source"]
MIN_AREAS_PER_REGION = 3


def aggregate_direct_estimates(survey: SurveyResponses, period: pd.Series, source: pd.Series) -> pd.DataFrame:
    """Aggregate respondent rows to the table of direct estimates that `estimate_area_level` takes.

    An area's few clusters give an unstable standard error, so the design effect and variance are pooled per source.
    """
    keys = pd.DataFrame(dict(zip(KEY_COLUMNS, (survey.area, period, source), strict=True)))
    is_usable = survey.has_answer & keys.notna().all(axis=1).to_numpy()
    if not is_usable.any():
        raise InsufficientDataError(
            f"None of the {len(keys):,} rows has an answer, a positive weight and an area.", reason="no-answers"
        )
    cell, rows = np.full(len(keys), -1), keys[is_usable].drop_duplicates(ignore_index=True)
    cell[is_usable] = code = keys[is_usable].groupby(KEY_COLUMNS, sort=False).ngroup()
    estimates = compute_direct_estimates(survey.design, survey.answer, cell, len(rows), survey.is_binary)
    mean, se = np.array([(direct.mean, direct.standard_error) for direct in estimates if direct], float).T
    weight, interview_counts = survey.design.weight[is_usable], np.bincount(code)
    weight_total = np.bincount(code, weight)
    kish_n = weight_total**2 / np.bincount(code, weight**2)
    sum_of_squares = (
        np.bincount(code, weight * (survey.answer[is_usable] - mean[code]) ** 2) / weight_total * interview_counts
    )

    def sum_by_source(values: np.ndarray) -> np.ndarray:
        return pd.Series(values).groupby(rows["source"]).transform("sum").to_numpy()

    unit_variance = sum_by_source(sum_of_squares) / np.maximum(sum_by_source(interview_counts - 1), 1)
    has_se = ~np.isnan(se)
    design_effect = sum_by_source(np.where(has_se, se**2 * kish_n * interview_counts, 0)) / np.maximum(
        sum_by_source(sum_of_squares * has_se), 1e-300
    )
    effective_n = kish_n / np.maximum(design_effect, 1)
    return rows.assign(
        estimate=mean,
        effective_n=effective_n,
        se=np.nan if survey.is_binary else np.sqrt(unit_variance / effective_n),
        interviews=interview_counts,
    )


@append_convergence_notes
def estimate_area_level(
    direct: pd.DataFrame,
    context: pd.DataFrame,
    outcome: str,
    *,
    is_proportion: bool,
    method: str | None = None,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> AreaReport:
    """Fit the area-level models. The tables are as for `fit_area_models`; `direct` may add a column `interviews`."""
    notes: list[str] = []
    if "region" in context and (direct["source"] == LARGE).nunique() == 1:
        context, notes = _encode_regions_as_predictors(context, set(direct["area"][direct["estimate"].notna()]))
    results = fit_area_models(direct, context, is_proportion=is_proportion, seed=seed, progress=progress)
    models = {model.name: model for model in results.models}
    if (method := method or results.default_model) not in models:
        raise InsufficientDataError(
            f"{METHOD_LABELS[method]} does not apply to {'two surveys' if len(models) > 1 else 'one survey'}. Choose "
            f"{' or '.join(models)}.",
            reason="method-not-applicable",
        )
    direct_rows = direct[direct["estimate"].notna()].reindex(
        columns=[*KEY_COLUMNS, "estimate", "se", "effective_n", "interviews"]
    )
    row_by_key = {(row.area, row.period, row.source): row for row in direct_rows.itertuples()}
    # The large survey is biased, so it supplies the direct estimate only if there is no reference survey.
    direct_sources = [source for source in (REFERENCE, TELEPHONE, LARGE) if source in set(direct_rows["source"])]
    sampled_areas, is_longitudinal, areas = set(direct_rows["area"]), len(results.periods) > 1, []
    for index, cell in enumerate(models[method].values):
        by_method = {}
        for name, model in models.items():
            value = model.values[index]
            by_method[name] = ModelEstimate(Estimate(value.mean, value.low, value.high), value.cv)
        row = row_by_key.get((cell.area, cell.period, direct_sources[0])) if direct_sources else None
        large_row = row_by_key.get((cell.area, cell.period, LARGE)) if len(models) > 1 else None
        selected = by_method[method]
        direct_estimate = row and _build_direct_estimate(row.estimate, row.se, row.effective_n, is_proportion)
        flags = list_reliability_flags(selected, direct_estimate, cell.area in sampled_areas, is_proportion, None)
        areas.append(
            AreaEstimate(
                area=cell.area,
                estimate=selected.estimate,
                cv=selected.cv,
                unreliable=UNCERTAIN in flags,
                flags=flags,
                direct=direct_estimate,
                methods=by_method,
                period=cell.period if is_longitudinal else None,
                interviews=None if direct_rows["interviews"].isna().all() else int(row.interviews) if row else 0,
                large_survey=large_row and large_row.estimate,
            )
        )
    methods = [MethodSummary(fit.name, fit.label, bias=fit.bias, parameters=fit.parameters) for fit in results.models]
    return AreaReport(
        method, outcome, is_proportion, areas, methods, notes + results.notes, periods=results.periods * is_longitudinal
    )


def _encode_regions_as_predictors(context: pd.DataFrame, sampled_areas: set[str]) -> tuple[pd.DataFrame, list[str]]:
    """Replace `region` with indicator columns, since Fay-Herriot has no random effect of region."""
    region, predictors = context["region"], context.drop(columns="region")
    if region.index.to_series().isin(sampled_areas).groupby(region).sum().min() < MIN_AREAS_PER_REGION:
        return predictors, [
            f"Regions are not used, since some have estimates for fewer than {MIN_AREAS_PER_REGION} areas."
        ]
    return predictors.join(pd.get_dummies(region, prefix="region", prefix_sep=" ", drop_first=True, dtype=float)), []


def _build_direct_estimate(mean: float, se: float, size: float, is_proportion: bool) -> DirectEstimate:
    low, high = mean - se * INTERVAL_WIDTH_IN_SES / 2, mean + se * INTERVAL_WIDTH_IN_SES / 2
    if is_proportion:
        size = size if size > 0 else mean * (1 - mean) / se**2 if se > 0 and 0 < mean < 1 else np.nan
        se = se if se >= 0 else (mean * (1 - mean) / size) ** 0.5
        low, high = map(float, compute_clopper_pearson_interval(np.array(mean), np.array(size)))
    return DirectEstimate(mean, *(None if np.isnan(value) else float(value) for value in (low, high, se, size)))
