"""Unit-level estimation: builds the report from respondents' answers and a population table."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from fieldcast.models.areas.catalog import DEFAULT_METHOD, LEARNER_LABELS, UNIT_LEVEL_METHODS
from fieldcast.models.areas.data import AreaData
from fieldcast.models.areas.direct import compute_direct_estimates
from fieldcast.models.areas.labels import match_labels
from fieldcast.models.areas.multilevel import fit_bart_mrp, fit_standard_mrp, poststratify_shrinkage_draws
from fieldcast.models.areas.poststratification import AreaPosterior, Poststratifier
from fieldcast.models.areas.preparation import PopulationTable, SurveyResponses, prepare_area_data
from fieldcast.models.areas.reliability import UNCERTAIN, compute_interview_need, list_reliability_flags
from fieldcast.models.areas.results import AreaEstimate, AreaReport, MethodSummary, ModelEstimate
from fieldcast.models.areas.shrinkage import fit_shrinkage_model
from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.estimate import Estimate
from fieldcast.models.progress import ProgressCallback, ignore_progress, scale_progress
from fieldcast.models.stats.convergence import append_convergence_notes

MIN_RESIDUAL_DOF = 2


@append_convergence_notes
def estimate_unit_level(
    survey: SurveyResponses,
    population: PopulationTable,
    outcome: str,
    *,
    method: str = DEFAULT_METHOD,
    other_methods: Collection[str] = (),
    open_cases: pd.Series | None = None,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> AreaReport:
    """Estimate each area by `method`, and by `other_methods` for comparison.

    `open_cases` holds the area label of each case still in the field; if given, the report includes interview needs.
    """
    data, area, notes = prepare_area_data(survey, population)
    poststratifier = Poststratifier.from_data(data)
    fits, methods, skip_notes = _fit_methods(poststratifier, method, {method, *other_methods}, seed, progress)
    estimates_by_method = {name: _summarise_draws(data, fit.mean, fit.draws) for name, fit in fits.items()}
    direct_estimates = compute_direct_estimates(survey.design, survey.answer, area, data.area_count, data.is_binary)
    interview_counts, areas = np.bincount(data.respondents.area, minlength=data.area_count).tolist(), []
    for index, (name, direct, selected) in enumerate(
        zip(data.area_names, direct_estimates, estimates_by_method[method], strict=True)
    ):
        flags = list_reliability_flags(selected, direct, direct is not None, data.is_binary, data.scale)
        by_method = {key: values[index] for key, values in estimates_by_method.items()}
        areas.append(
            AreaEstimate(
                area=name,
                estimate=selected.estimate,
                cv=selected.cv,
                unreliable=UNCERTAIN in flags,
                flags=flags,
                direct=direct,
                methods=by_method,
                interviews=interview_counts[index],
                population=float(poststratifier.population_size[index]),
            )
        )
    area_weights = poststratifier.population_size[None] / poststratifier.population_size.sum()
    (overall,) = _summarise_draws(data, area_weights @ fits[method].mean, area_weights @ fits[method].draws)
    notes += [*skip_notes, _describe_population_counts(poststratifier)]
    report = AreaReport(method, outcome, data.is_binary, areas, methods, notes, overall.estimate)
    return report if open_cases is None else _add_interview_needs(report, data, open_cases)


def _fit_methods(
    poststratifier: Poststratifier, method: str, method_names: set[str], seed: int, progress: ProgressCallback
) -> tuple[dict[str, AreaPosterior], list[MethodSummary], list[str]]:
    """Fit the methods. Each has its own random stream, so its result does not depend on which others are fitted."""
    data, needs_ensemble = poststratifier.data, bool(method_names & {"automrp", *LEARNER_LABELS})
    fits: dict[str, AreaPosterior] = {}
    methods, skip_notes = {name: MethodSummary(name, label) for name, label in UNIT_LEVEL_METHODS.items()}, []
    rng = dict(zip(UNIT_LEVEL_METHODS, np.random.default_rng(seed).spawn(len(UNIT_LEVEL_METHODS)), strict=True))
    shrinkage_end = 0.15 if needs_ensemble else 1.0

    def skip_or_raise(names: set[str], error: InsufficientDataError) -> None:
        if method in names:
            raise error
        skip_notes.append(str(error))

    if needs_ensemble or DEFAULT_METHOD in method_names:
        coefficients = fit_shrinkage_model(data, rng[DEFAULT_METHOD], scale_progress(progress, 0, shrinkage_end))
        fits[DEFAULT_METHOD] = poststratify_shrinkage_draws(poststratifier, coefficients, rng[DEFAULT_METHOD])
    if "mrp" in method_names:
        columns = np.column_stack([np.ones(data.area_count), data.context])
        sampled = columns[np.unique(data.respondents.area)]
        if np.linalg.matrix_rank(sampled) + MIN_RESIDUAL_DOF > len(sampled):
            message = f"Standard MrP cannot fit {data.context.shape[1]} area predictors to {len(sampled)} areas."
            skip_or_raise({"mrp"}, InsufficientDataError(message, reason="too-few-areas"))
        else:
            fits["mrp"] = fit_standard_mrp(poststratifier, rng["mrp"])
    if "bart" in method_names:
        progress(shrinkage_end if needs_ensemble else 0.5, "Fitting BART")
        fits["bart"] = fit_bart_mrp(poststratifier, rng["bart"])
    if needs_ensemble:
        from fieldcast.models.areas.ensemble import fit_auto_mrp

        try:
            members = fit_auto_mrp(poststratifier, rng["automrp"], scale_progress(progress, 0.3, 1))
        except InsufficientDataError as error:
            skip_or_raise({"automrp", *LEARNER_LABELS}, error)
        else:
            fits["automrp"] = fits[DEFAULT_METHOD].recentre(
                np.sum([member.weight * member.mean for member in members.values()], 0)
            )
            for name, member in members.items():
                fits[name] = fits[DEFAULT_METHOD].recentre(member.mean)
                methods[name] = replace(methods[name], setting=member.setting, ensemble_weight=member.weight)
    return fits, [methods[name] for name in fits], skip_notes


def _summarise_draws(data: AreaData, mean: np.ndarray, draws: np.ndarray) -> list[ModelEstimate]:
    low, high = np.quantile(draws, [0.025, 0.975], axis=1)
    bounds = data.centre + data.scale * np.column_stack([mean, np.minimum(low, mean), np.maximum(high, mean)])
    is_nonnegative = data.centre + data.scale * data.answer.min() > -1e-9 * data.scale
    bounds = bounds.clip(0 if is_nonnegative else -np.inf, 1 if data.is_binary else np.inf)
    standard_errors = draws.std(axis=1) * data.scale
    return [
        ModelEstimate(Estimate(*row), se / abs(row[0]) if row[0] else None)
        for row, se in zip(bounds.tolist(), standard_errors.tolist(), strict=True)
    ]


def _describe_population_counts(poststratifier: Poststratifier) -> str:
    if poststratifier.is_finite_population:
        return (
            f"The counts are read as numbers of people, {poststratifier.population_size.sum():,.0f} in all, of whom "
            f"{len(poststratifier.data.respondents):,} answered. Their answers count as given, and only the rest are "
            "predicted. If the counts are in thousands, say that they are relative."
        )
    return "The counts are read as relative sizes, and every area's population as large."


def _add_interview_needs(report: AreaReport, data: AreaData, open_cases: pd.Series) -> AreaReport:
    codes = match_labels(open_cases, data.area_names)
    open_counts, needs = np.bincount(codes[codes >= 0], minlength=data.area_count).tolist(), []
    for area, open_count in zip(report.areas, open_counts, strict=True):
        proportion = min(max(area.estimate.mean, 0.01), 0.99)
        variance = proportion * (1 - proportion) if data.is_binary else data.scale**2
        needs.append(
            compute_interview_need(area, open_count, data.is_binary, data.scale, float(data.weight.mean()) / variance)
        )
    return replace(report, needs=sorted(needs, key=lambda need: need.width_after**2 - need.width**2))
