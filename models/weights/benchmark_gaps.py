"""Benchmark test: weighted respondent percentages minus whole-sample ones, on variables observed for all cases."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np

from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.estimate import Estimate
from fieldcast.models.weights.bootstrap import draw_bootstrap_multipliers
from fieldcast.models.weights.measures import Measure, build_measures
from fieldcast.models.weights.results import Benchmark
from fieldcast.models.weights.sample import Cases, Sample

RESAMPLE_COUNT = 1000
BATCH_SIZE = 100
MAX_BENCHMARK_MEASURES = 300


@dataclass(frozen=True)
class BenchmarkGaps:
    """Benchmark gaps in percentage points."""

    benchmarks: list[Benchmark]
    by_scheme: dict[str, np.ndarray]
    """Shape (1 + resamples, measure). Row 0 is the observed sample; the others are bootstrap resamples."""
    measure_weights: np.ndarray
    """Each measure's weight in the mean gap: every variable counts equally, whatever its number of levels."""
    random_loss: Estimate
    """Mean absolute gap when response is permuted at random."""

    def summarise_by_benchmark(self, scheme: str) -> list[Estimate]:
        return [_summarise_resamples(column) for column in self.by_scheme[scheme].T]

    def compute_mean_abs_gap(self, scheme: str, baseline: str | None = None) -> Estimate:
        """Return the mean absolute gap of `scheme`, minus that of the `baseline` scheme if given."""
        gaps = np.abs(self.by_scheme[scheme]) - (np.abs(self.by_scheme[baseline]) if baseline else 0)
        return _summarise_resamples(gaps @ self.measure_weights)


def build_benchmark_measures(cases: Cases, names: list[str]) -> list[Measure]:
    """Convert benchmark columns to 0/1 measures. Rejects a column that is missing for one response group."""
    benchmarks = []
    for name in names:
        is_observed, responded = cases.frame[name].notna().to_numpy(), cases.responded
        observed_fractions = [is_observed[group].mean() for group in (responded, ~responded) if group.any()]
        if min(observed_fractions) <= 0.1 * max(observed_fractions):
            group_name = "respondents" if observed_fractions[0] == min(observed_fractions) else "nonrespondents"
            raise InsufficientDataError(
                f"{name} cannot be a benchmark: it is blank for the {group_name}, and must be known for all.",
                reason="benchmark-not-observed",
            )
        if not (variable_measures := build_measures(name, cases.frame[name], proportions_only=True)):
            raise InsufficientDataError(
                f"{name} cannot be a benchmark: none of its values is shared by five cases.",
                reason="benchmark-too-sparse",
            )
        benchmarks += variable_measures
    if len(benchmarks) > MAX_BENCHMARK_MEASURES:
        raise InsufficientDataError(
            f"The benchmarks have {len(benchmarks):,} levels in total, above the limit of {MAX_BENCHMARK_MEASURES}. "
            "Name fewer benchmarks.",
            reason="too-many-benchmark-levels",
        )
    return benchmarks


def compute_benchmark_gaps(
    sample: Sample, measures: list[Measure], weights_by_scheme: Mapping[str, np.ndarray], seed: int
) -> BenchmarkGaps:
    """Compute each scheme's gaps. The bootstrap holds the nonresponse adjustments fixed."""
    cases, rng = sample.cases, np.random.default_rng(seed)
    values = np.column_stack([measure.values for measure in measures])
    values_and_counts = np.hstack([np.nan_to_num(values), ~np.isnan(values)]).astype(np.float32)
    cluster = sample.design.cluster[sample.in_scope]

    def compute_percentages(row_weights: np.ndarray, case_mask: np.ndarray | slice = slice(None)) -> np.ndarray:
        totals = (row_weights.astype(np.float32) @ values_and_counts[case_mask]).astype(float)
        with np.errstate(invalid="ignore"):
            return 100 * totals[:, : len(measures)] / totals[:, len(measures) :]

    def compute_gaps(factors: Iterable[np.ndarray]) -> np.ndarray:
        case_multipliers, responded = np.array([factor[cluster] for factor in factors]), cases.responded
        sample_percentages = compute_percentages(case_multipliers * cases.weight)
        case_multipliers = case_multipliers[:, responded]
        return np.array(
            [
                compute_percentages(case_multipliers * weights[responded], responded) - sample_percentages
                for weights in weights_by_scheme.values()
            ]
        )

    resamples = draw_bootstrap_multipliers(sample.design, RESAMPLE_COUNT, rng)
    batches = [compute_gaps([np.ones(len(sample.design.stratum_by_cluster))])]
    batches += [compute_gaps(islice(resamples, BATCH_SIZE)) for _ in range(RESAMPLE_COUNT // BATCH_SIZE)]
    variables = [measure.variable for measure in measures]
    measure_weights = np.array([1 / variables.count(name) for name in variables]) / len(set(variables))

    target, random_loss_gaps = compute_percentages(cases.weight[None])[0], []
    for _ in range(RESAMPLE_COUNT // BATCH_SIZE):
        shuffled_response = rng.permuted(np.tile(cases.responded, (BATCH_SIZE, 1)), axis=1)
        random_loss_gaps.append(
            np.nan_to_num(np.abs(compute_percentages(shuffled_response * cases.weight) - target)) @ measure_weights
        )
    return BenchmarkGaps(
        [
            Benchmark(measure.variable, measure.label, float(value))
            for measure, value in zip(measures, target, strict=True)
        ],
        dict(zip(weights_by_scheme, np.concatenate(batches, axis=1), strict=True)),
        measure_weights,
        Estimate.from_draws(np.concatenate(random_loss_gaps)),
    )


def _summarise_resamples(values: np.ndarray) -> Estimate:
    """Return `values[0]` with the 95% percentile interval of the resamples, skipping those that are NaN."""
    low, high = np.quantile(values[~np.isnan(values)][1:], [0.025, 0.975])
    return Estimate.from_interval(np.nan_to_num(values[0]), low, high)
