"""Area estimates from samples of real populations, against every area's true value.

`python -m benchmarks.areas_accuracy choose` compares all methods on the seeds from which the default was chosen.
`python -m benchmarks.areas_accuracy score` scores the default on seeds that had no part in that.
"""

import sys

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.areas_data import Census, load_oil_census, load_school_census
from fieldcast.models.areas.catalog import DEFAULT_METHOD, UNIT_LEVEL_METHODS
from fieldcast.models.areas.multilevel import fit_standard_mrp
from fieldcast.models.areas.poststratification import Poststratifier
from fieldcast.models.areas.preparation import prepare_area_data
from fieldcast.models.areas.unit_level import estimate_unit_level

# The priors were set on seeds below 200.
SELECTION_SEEDS, EVALUATION_SEEDS = range(20), range(1000, 1100)
BASELINE = "Standard MrP as lme4 gives it"


def evaluate_methods(census: Census, seeds: range, methods: list[str]) -> dict[str, np.ndarray]:
    """Return, by method label, one row per seed: MSE, coverage, and coverage of areas with at least 20 interviews."""
    population, metrics = census.population, {}
    for seed in seeds:
        survey = census.draw_sample(seed)
        report = estimate_unit_level(survey, population, "", other_methods=methods)
        truth = census.truth[[area.area for area in report.areas]].to_numpy()
        is_large = np.array([area.interviews >= 20 for area in report.areas])
        poststratifier = Poststratifier.from_data(data := prepare_area_data(survey, population)[0], is_finite=False)
        fit = fit_standard_mrp(poststratifier, np.random.default_rng(0))
        intervals = {
            BASELINE: data.centre + data.scale * np.vstack([fit.mean, np.quantile(fit.draws, [0.025, 0.975], axis=1)])
        }
        for name in methods:
            intervals[UNIT_LEVEL_METHODS[name]] = np.array(
                [list(vars(area.methods[name].estimate).values()) for area in report.areas]
            ).T
        for label, (mean, low, high) in intervals.items():
            is_covered = (low - 1e-9 <= truth) & (truth <= high + 1e-9)
            metrics.setdefault(label, []).append(
                (np.mean((mean - truth) ** 2), is_covered.mean(), is_covered[is_large].mean())
            )
    return {label: np.array(rows) for label, rows in metrics.items()}


def print_method_comparison(censuses: list[Census]) -> None:
    results = [evaluate_methods(census, SELECTION_SEEDS, list(UNIT_LEVEL_METHODS)) for census in censuses]
    print("| Method |", " | ".join(census.label for census in censuses), "|\n|---|" + "---:|" * len(censuses))
    for label in results[0]:
        cells = (
            f"{metrics[label][:, 0].mean() / metrics[BASELINE][:, 0].mean():.2f}, {metrics[label][:, 1].mean():.0%}"
            for metrics in results
        )
        print(f"| {label} |", " | ".join(cells), "|")


def print_default_evaluation(censuses: list[Census]) -> None:
    print(
        "| Population | Sample | MSE: standard | Default | Gain (95% interval) | Covered: standard | Default ", end=""
    )
    print("| Its areas with 20 interviews |")
    print("|---|" + "---:|" * 7)
    for census in censuses:
        metrics = evaluate_methods(census, EVALUATION_SEEDS, [DEFAULT_METHOD])
        standard, default = metrics[BASELINE], metrics[UNIT_LEVEL_METHODS[DEFAULT_METHOD]]
        resamples = np.random.default_rng(0).integers(len(EVALUATION_SEEDS), size=(2000, len(EVALUATION_SEEDS)))
        low, high = np.quantile(
            1 - default[resamples, 0].mean(axis=1) / standard[resamples, 0].mean(axis=1), [0.025, 0.975]
        )
        (standard_mse, standard_coverage, _) = standard.mean(axis=0)
        (default_mse, default_coverage, large_coverage) = default.mean(axis=0)
        print(
            f"| {census.label} | {census.sample_size:,} | {standard_mse:.3g} | {default_mse:.3g} | "
            f"{1 - default_mse / standard_mse:.1%} ({low:.0%} to {high:.0%}) | {standard_coverage:.1%} | "
            f"{default_coverage:.1%} | {large_coverage:.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        run_benchmark = {"choose": print_method_comparison, "score": print_default_evaluation}[sys.argv[1]]
        run_benchmark([load_oil_census(), load_school_census("api00"), load_school_census("sch.wide")])
