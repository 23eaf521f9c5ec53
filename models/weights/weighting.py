"""Entry point of weighting: computes a sample's weights under every scheme, and the report on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.progress import ProgressCallback, ignore_progress, scale_progress
from fieldcast.models.stats.convergence import append_convergence_notes
from fieldcast.models.weights import messages
from fieldcast.models.weights.benchmark_gaps import BenchmarkGaps, build_benchmark_measures, compute_benchmark_gaps
from fieldcast.models.weights.benchmark_selection import list_duplicate_predictor_warnings, select_benchmarks
from fieldcast.models.weights.bootstrap import draw_bootstrap_multipliers
from fieldcast.models.weights.catalog import QUICK_MODELS, SCHEME_LABELS
from fieldcast.models.weights.encoding import EncodedPredictors, Predictor
from fieldcast.models.weights.estimates import estimate_outcomes, filter_estimable_measures
from fieldcast.models.weights.measures import build_change_measures, build_measures
from fieldcast.models.weights.model_comparison import score_model
from fieldcast.models.weights.predictor_screening import list_separation_warnings, screen_predictors
from fieldcast.models.weights.raking import Margin, build_population_margins
from fieldcast.models.weights.results import ExcludedPredictor, SchemeScore, WeightingReport
from fieldcast.models.weights.sample import Cases, ColumnRoles, Sample, compute_effective_sample_size
from fieldcast.models.weights.scheme_selection import MIN_CLASS_SIZE_FOR_MODELS, SchemeSelection, select_scheme
from fieldcast.models.weights.schemes import Scheme, build_raked_scheme, build_scaled_scheme

MIN_RESPONDENTS = 2


@dataclass(frozen=True)
class WeightingResult:
    """The report and the weights. Each array has one row per sample row, and is NaN except for respondents."""

    report: WeightingReport
    weights_by_scheme: dict[str, np.ndarray]
    replicate_weights: np.ndarray
    """Shape (row, replicate), for the delivered scheme."""

    @property
    def notes(self) -> list[str]:
        return self.report.notes


@append_convergence_notes
def compute_weights(
    sample: Sample,
    roles: ColumnRoles,
    *,
    models: Sequence[str] = QUICK_MODELS,
    requested_scheme: str | None = None,
    replicate_count: int = 0,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> WeightingResult:
    """Build, select and test the weighting schemes. `requested_scheme` is delivered in place of the recommended one."""
    cases = sample.cases
    if cases.responded.sum() < MIN_RESPONDENTS:
        raise InsufficientDataError(
            f"Only {cases.responded.sum()} of the {len(cases):,} cases responded. Weighting requires at least "
            f"{MIN_RESPONDENTS} respondents.",
            reason="too-few-respondents",
        )
    progress(0, "Checking the predictors")
    requested_benchmarks = build_benchmark_measures(cases, roles.benchmarks)
    margins = build_population_margins(roles.margins, cases)
    encoded, excluded = _encode_predictors(sample, roles)
    automatic_benchmarks, related = (
        ([], roles.related) if requested_benchmarks else select_benchmarks(cases, encoded, roles, seed)
    )

    def run_selection(predictors: EncodedPredictors, start: float, end: float) -> SchemeSelection:
        return select_scheme(cases, predictors, roles, models, seed, scale_progress(progress, start, end))

    if automatic_benchmarks:
        # Automatic benchmarks are held out for the test only; the final weights use them as predictors.
        remaining_variables = [
            variable for variable in encoded.variables if variable.name not in (*automatic_benchmarks, *related)
        ]
        test_selection = run_selection(EncodedPredictors.fit(remaining_variables, encoded.is_training), 0.03, 0.44)
        final_selection = run_selection(encoded, 0.44, 0.85)
    else:
        test_selection = final_selection = run_selection(encoded, 0.03, 0.85)
    best_scheme = (
        test_selection.best_scheme
        if test_selection.best_scheme in final_selection.schemes
        else final_selection.best_scheme
    )
    schemes = _build_reported_schemes(cases, final_selection, best_scheme, roles, margins)
    recommended = "population" if margins else best_scheme
    if (delivered := requested_scheme or recommended) not in schemes:
        raise InsufficientDataError(
            f"The scheme {delivered} is not available for these data. Choose one of {', '.join(schemes)}.",
            reason="scheme-unavailable",
        )

    progress(0.85, "Testing the schemes on the benchmarks")
    gaps = None
    if benchmarks := requested_benchmarks or build_benchmark_measures(cases, automatic_benchmarks):
        test_schemes = (
            _build_reported_schemes(cases, test_selection, test_selection.best_scheme, roles, margins)
            if automatic_benchmarks
            else schemes
        )
        gaps = compute_benchmark_gaps(
            sample, benchmarks, {name: scheme.weights for name, scheme in test_schemes.items()}, seed
        )
    scores = [_score_scheme(scheme, gaps, test_selection, recommended) for scheme in schemes.values()]

    progress(0.88, "Estimating under each scheme")
    outcome_measures = filter_estimable_measures(
        cases, [measure for name in roles.outcomes for measure in build_measures(name, cases.frame[name])]
    )
    change_measures = filter_estimable_measures(
        cases, [measure for pair in roles.changes for measure in build_change_measures(*pair, cases.frame)]
    )
    estimates = estimate_outcomes(sample, outcome_measures + change_measures, list(schemes.values()))
    predictors, controls = [variable.name for variable in encoded.variables], schemes[best_scheme].controls
    report = WeightingReport(
        recommended=recommended,
        reason=messages.format_recommendation_reason(
            cases, test_selection, recommended, gaps, {score.name: score.effective_n for score in scores}
        ),
        delivered=delivered,
        schemes=scores,
        cases=len(cases),
        respondents=int(cases.responded.sum()),
        response_rate=float(np.average(cases.responded, weights=cases.weight)),
        strata=len(sample.design.fpc),
        clusters=len(sample.design.stratum_by_cluster),
        two_phase=bool((sample.design.probability < 1).any()),
        benchmarks=gaps.benchmarks if gaps else [],
        benchmarks_chosen_for_you=bool(automatic_benchmarks),
        related=list(dict.fromkeys([*roles.related, *related])),
        random_loss_gap=gaps.random_loss if gaps else None,
        models=[
            score_model(name, propensity, cases) for name, propensity in final_selection.propensities_by_model.items()
        ],
        estimates=estimates[: len(outcome_measures)],
        changes=estimates[len(outcome_measures) :],
        predictors=predictors,
        raked_on=final_selection.raking_variables,
        left_out=excluded,
        penalty=float(controls.penalty) if controls and controls.penalty else None,
        overshoot=controls.overshoot if controls else 0.0,
        replicates=replicate_count,
        seed=seed,
        warnings=[
            *(
                f"Raking goes without {exclusion.variable}. {exclusion.reason}"
                for exclusion in excluded
                if exclusion.variable in roles.raking
            ),
            *list_separation_warnings(cases.frame[predictors], cases.responded, sample.observed_covariates),
            *final_selection.warnings,
            *(
                f"{name} has no estimate: too few respondents gave it, or its text hardly repeats."
                for name in roles.outcomes
                if name not in {measure.variable for measure in outcome_measures}
            ),
            *list_duplicate_predictor_warnings(encoded, requested_benchmarks),
            *messages.list_extreme_weight_warnings(cases, encoded, schemes[delivered].weights, sample.weight_name),
        ],
        notes=[*sample.notes, *_list_notes(final_selection, bool(automatic_benchmarks), gaps)],
    )
    weights = {name: _expand_weights(sample, scheme.weights) for name, scheme in schemes.items()}
    replicate_weights = _compute_replicate_weights(
        sample, schemes[delivered], replicate_count, seed, scale_progress(progress, 0.9, 1)
    )
    return WeightingResult(report, weights, replicate_weights)


def _encode_predictors(sample: Sample, roles: ColumnRoles) -> tuple[EncodedPredictors, list[ExcludedPredictor]]:
    cases, observed_covariates, held_out = sample.cases, sample.observed_covariates, {*roles.benchmarks, *roles.related}
    if conflicts := [name for name in (*roles.core, *roles.raking, *roles.margins) if name in held_out]:
        raise InsufficientDataError(
            f"{conflicts[0]} is held out for the test, so it cannot also be used to make the weights.",
            reason="held-out-predictor",
        )
    non_predictors = {*held_out, *roles.outcomes, *(after for _, after in roles.changes), roles.existing_weight}
    names = list(
        dict.fromkeys([*(name for name in roles.predictors if name not in non_predictors), *roles.core, *roles.raking])
    )
    excluded = screen_predictors(cases.frame[names], cases.responded, observed_covariates)
    excluded_names = {exclusion.variable for exclusion in excluded}
    variables = [
        Predictor.from_series(name, cases.frame[name], name not in observed_covariates)
        for name in names
        if name not in excluded_names
    ]
    return EncodedPredictors.fit(variables, np.ones(len(cases), bool)), excluded


def _build_reported_schemes(
    cases: Cases, selection: SchemeSelection, best_scheme: str, roles: ColumnRoles, margins: list[Margin]
) -> dict[str, Scheme]:
    """Return the candidates, the comparison-only schemes and those raked to population margins, in report order."""
    extra_schemes = [build_scaled_scheme("unweighted", cases, 1 / cases.weight)]
    if roles.existing_weight:
        extra_schemes.append(
            build_scaled_scheme("existing", cases, cases.frame[roles.existing_weight].to_numpy(float) / cases.weight)
        )
    if margins:
        extra_schemes.append(build_raked_scheme("population", cases, selection.schemes[best_scheme], margins))
        if best_scheme != "base":
            extra_schemes.append(build_raked_scheme("population_raking", cases, selection.schemes["base"], margins))
    schemes = selection.schemes | {scheme.name: scheme for scheme in extra_schemes}
    return {name: schemes[name] for name in SCHEME_LABELS if name in schemes}


def _score_scheme(
    scheme: Scheme, gaps: BenchmarkGaps | None, selection: SchemeSelection, recommended: str
) -> SchemeScore:
    name, positive_weights = scheme.name, scheme.weights[scheme.weights > 0]
    score = SchemeScore(
        name=name,
        label=SCHEME_LABELS[name],
        mean_abs_gap=None,
        effective_n=compute_effective_sample_size(positive_weights),
        gap_interval=None,
        against_base=None,
        against_recommended=None,
        gaps=[],
        rehearsal_gap=selection.scores.get(name),
        largest_to_median=float(positive_weights.max() / np.median(positive_weights)),
    )
    if gaps is None or name not in gaps.by_scheme:
        return score
    return replace(
        score,
        mean_abs_gap=gaps.compute_mean_abs_gap(name).mean,
        gap_interval=gaps.compute_mean_abs_gap(name),
        against_base=gaps.compute_mean_abs_gap(name, baseline="base"),
        against_recommended=gaps.compute_mean_abs_gap(name, baseline=recommended),
        gaps=gaps.summarise_by_benchmark(name),
    )


def _list_notes(selection: SchemeSelection, has_automatic_benchmarks: bool, gaps: BenchmarkGaps | None) -> list[str]:
    notes = []
    if selection.scores and not selection.propensities_by_model:
        notes.append(
            f"Models of response need {MIN_CLASS_SIZE_FOR_MODELS} respondents and as many nonrespondents, so none was "
            "fitted."
        )
    if has_automatic_benchmarks:
        notes.append(
            "No benchmarks were named, so some predictors were held out for the test and the choice. "
            "The weights were then made again with them, and the effective sizes are those of the final weights."
        )
    if gaps is None:
        notes.append(
            "There is no benchmark test: no benchmarks were named, and there are too few predictors to spare any."
        )
    return notes


def _expand_weights(sample: Sample, weights: np.ndarray) -> np.ndarray:
    return np.where(sample.responded, sample.expand_to_all_rows(weights), np.nan)


def _compute_replicate_weights(
    sample: Sample, scheme: Scheme, replicate_count: int, seed: int, progress: ProgressCallback
) -> np.ndarray:
    """Return Rao-Wu replicate weights. Raking and balancing are repeated in each; propensities are held fixed."""
    columns = np.empty((len(sample.responded), replicate_count), np.float32)
    cluster = sample.design.cluster[sample.in_scope]
    replicates = draw_bootstrap_multipliers(sample.design, replicate_count, np.random.default_rng([seed, 1]))
    for index, cluster_multipliers in enumerate(replicates):
        progress(index / replicate_count, "Making replicate weights")
        columns[:, index] = _expand_weights(sample, scheme.reweight(sample.cases.weight * cluster_multipliers[cluster]))
    return columns
