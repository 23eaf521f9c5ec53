"""Unit-level area estimates, against published values, real populations and simulations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, multivariate_normal

from fieldcast.models.areas.catalog import LEARNER_LABELS, UNIT_LEVEL_METHODS
from fieldcast.models.areas.direct import compute_direct_estimates
from fieldcast.models.areas.ensemble import fit_ensemble_weights
from fieldcast.models.areas.preparation import SurveyResponses, prepare_area_data
from fieldcast.models.areas.shrinkage import AREA_SCALE, _sample_prior_sds
from fieldcast.models.areas.unit_level import estimate_unit_level
from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.fieldwork.sample_design import SampleDesign
from tests.support.errors import raises_reason
from tests.support.synthetic_areas import build_responses, simulate_country


def get_intervals(report, method=None):
    """Return the mean, lower bound and upper bound, each with one value per area."""
    return np.array([list(vars(area.methods[method or report.method].estimate).values()) for area in report.areas]).T


def test_direct_estimates_match_r_survey(shared_directory):
    schools = pd.read_csv(shared_directory / "data/reference/apiclus1.csv")
    design = SampleDesign.from_weights(schools["pw"], cluster=schools["dnum"], population=schools["fpc"])
    school_types = pd.factorize(schools["stype"], sort=True)[0]
    estimates = compute_direct_estimates(design, schools["api99"].to_numpy(float), school_types, 3, is_binary=False)
    assert [estimate.mean for estimate in estimates] == pytest.approx([607.7917, 595.7143, 608.6], abs=1e-3)
    assert [estimate.standard_error for estimate in estimates] == pytest.approx([22.8166, 41.764, 32.56064], abs=1e-3)


def test_direct_proportion_has_exact_interval_unless_single_cluster():
    answer, area = np.r_[np.ones(3), np.zeros(17), np.zeros(10), 1, 0], np.repeat([0, 1, 2], [20, 10, 2])
    design = SampleDesign.from_weights(np.ones(32), cluster=np.r_[np.arange(30), 30, 30])
    mixed, all_zero, single_cluster, unsampled = compute_direct_estimates(design, answer, area, 4, is_binary=True)
    assert (mixed.low, mixed.high) == pytest.approx(binomtest(3, 20).proportion_ci(), abs=0.01)
    assert (all_zero.low, all_zero.high, all_zero.effective_n) == pytest.approx(
        (0, binomtest(0, 10).proportion_ci().high, 10)
    )
    assert (single_cluster.mean, single_cluster.standard_error, unsampled) == (0.5, None, None)


def test_sampled_area_sd_matches_exact_posterior():
    country, rng = simulate_country(is_binary=False), np.random.default_rng(0)
    population = replace(country.population, context=country.population.context[[]], region=None)
    data = prepare_area_data(build_responses(country.draw_respondents(600, unsampled_area_count=0)), population)[0]
    summary, noise = rng.normal(0, 0.3, 30), np.full(30, 0.05)
    draws = np.concatenate([_sample_prior_sds(data, np.empty((30, 0)), summary, noise, rng)[0] for _ in range(10)])
    grid = np.linspace(0.001, 1, 300)
    likelihood = [multivariate_normal(cov=np.eye(30) * (sd**2 + 0.05) + 100.0).pdf(summary) for sd in grid]
    assert draws.mean() == pytest.approx(
        np.average(grid, weights=likelihood * grid / (1 + (grid / AREA_SCALE) ** 4)), abs=0.01
    )


@pytest.mark.parametrize(
    "scenario",
    [{}, {"area_sd": 0.8}, {"intercept": -3.0}, {"is_binary": False}],
    ids=["share", "varied", "rare", "mean"],
)
def test_default_method_covers_truth_and_outperforms_direct_estimates(scenario):
    is_covered, model_errors, direct_errors = [], [], []
    for seed in range(12):
        country = simulate_country(seed, **scenario)
        report = estimate_unit_level(build_responses(country.draw_respondents(900, seed)), country.population, "answer")
        mean, low, high = get_intervals(report)
        is_covered.append((low <= country.truth) & (country.truth <= high))
        model_errors.append((mean - country.truth)[:-2] ** 2)
        direct_errors.append(([area.direct.mean for area in report.areas[:-2]] - country.truth[:-2]) ** 2)
    assert 0.89 < np.mean(is_covered) < 0.995
    assert np.mean(model_errors) < 0.75 * np.mean(direct_errors)
    assert [area.flags[-1] for area in report.areas[-2:]] == ["No interviews"] * 2


def test_default_method_outperforms_standard_mrp_on_real_population(shared_directory):
    from benchmarks.areas_accuracy import BASELINE, evaluate_methods
    from benchmarks.areas_data import load_oil_census

    metrics = evaluate_methods(load_oil_census(), range(5), ["shrinkage"])
    mse, coverage, _ = metrics["MrP with shrinkage"].mean(axis=0)
    assert mse < 0.9 * metrics[BASELINE][:, 0].mean() and coverage > 0.9


@pytest.mark.parametrize("binary", [True, False])
def test_all_methods_are_accurate_and_independent(binary):
    country = simulate_country(area_count=20, is_binary=binary, area_sd=0.1)
    survey, population = build_responses(country.draw_respondents(1500)), replace(country.population, region=None)
    population = replace(population, context=population.context[["wealth", "noise_1"]])
    report = estimate_unit_level(survey, population, "answer", other_methods=UNIT_LEVEL_METHODS)
    for name in UNIT_LEVEL_METHODS:
        mean, low, high = get_intervals(report, name)
        assert np.mean((mean - country.truth) ** 2) < 0.7 * country.truth.var(), name
        assert np.mean((low <= country.truth) & (country.truth <= high)) >= 0.75, name
    weights = {method.name: method.ensemble_weight for method in report.methods if method.name in LEARNER_LABELS}
    assert get_intervals(report, "automrp")[0] == pytest.approx(
        sum(weight * get_intervals(report, name)[0] for name, weight in weights.items())
    )
    assert "wealth" in next(method.setting for method in report.methods if method.name == "best_subset")
    assert (
        get_intervals(estimate_unit_level(survey, population, "answer", method="mrp")).tolist()
        == get_intervals(report, "mrp").tolist()
    )


@pytest.mark.parametrize("binary", [True, False])
def test_ensemble_weights_recover_mixture_proportions(binary):
    rng = np.random.default_rng(0)
    predictions = rng.random((20_000, 3))
    expected = predictions[np.arange(20_000), rng.choice(3, 20_000, p=[0.7, 0.3, 0])]
    answer = 1.0 * (rng.random(20_000) < expected) if binary else expected + rng.normal(0, 0.2, 20_000)
    assert fit_ensemble_weights(predictions, answer, np.ones(20_000), binary) == pytest.approx([0.7, 0.3, 0], abs=0.04)


@pytest.mark.parametrize("method", ["shrinkage", "mrp", "bart"])
def test_weights_correct_outcome_dependent_subsampling(method):
    country = simulate_country()
    rows = country.draw_respondents(9000)
    rows = rows[(rows["answer"] == 0) | (np.arange(9000) % 3 == 0)].reset_index(drop=True)
    weighted, unweighted = (
        estimate_unit_level(build_responses(rows, weight), country.population, "answer", method=method).overall.mean
        for weight in (1 + 2 * rows["answer"], None)
    )
    assert weighted == pytest.approx(country.truth.mean(), abs=0.025) and unweighted < country.truth.mean() - 0.15


def test_finite_population_weights_do_not_double_count_respondents(shared_directory):
    from benchmarks.areas_data import load_school_census

    census, overall = load_school_census("api00"), []
    probability = np.where(census.answer < 600, 0.6, 0.1)
    for seed in range(5):
        rows = np.random.default_rng(seed).random(len(probability)) < probability
        answers, design = census.answer[rows].to_numpy(float), SampleDesign.from_weights(1 / probability[rows])
        survey = SurveyResponses(census.area[rows], census.categories[rows], answers, design)
        overall.append(estimate_unit_level(survey, census.population, "api00").overall.mean)
    assert np.mean(overall) == pytest.approx(census.answer.mean(), abs=4)


def test_intervals_cover_truth_in_cluster_sample():
    is_covered = []
    for seed in range(12):
        country, rng = simulate_country(seed, is_binary=False), np.random.default_rng(seed)
        rows = country.draw_respondents(1800, seed)
        cluster = rows.groupby(["county", rng.integers(4, size=len(rows))]).ngroup().to_numpy()
        rows["answer"] += rng.normal(0, 0.8, cluster.max() + 1)[cluster]
        _, low, high = get_intervals(
            estimate_unit_level(build_responses(rows, cluster=cluster), country.population, "answer")
        )
        is_covered.append((low <= country.truth) & (country.truth <= high))
    assert np.mean(is_covered) > 0.9


def test_duplicate_rows_within_cluster_do_not_change_estimates():
    country = simulate_country()
    rows = country.draw_respondents(500)
    copies = rows.loc[rows.index.repeat(4)]
    original = estimate_unit_level(build_responses(rows), country.population, "answer")
    duplicated = estimate_unit_level(
        build_responses(copies.reset_index(drop=True), cluster=copies.index), country.population, "answer"
    )
    assert get_intervals(duplicated) == pytest.approx(get_intervals(original), abs=0.01)


def test_fully_sampled_area_is_exact_and_percentages_are_relative_counts():
    country = simulate_country()
    rows = country.draw_respondents(900)
    cell_counts = rows[rows["county"] == "001"].value_counts(["age", "sex"])
    in_first_county = country.cells["county"] == "001"
    country.cells.loc[in_first_county, "people"] = [
        cell_counts.get(key, 0) for key in country.cells.loc[in_first_county, ["age", "sex"]].itertuples(False)
    ]
    census_area = estimate_unit_level(build_responses(rows), country.population, "answer").areas[0]
    assert (census_area.estimate.low, census_area.estimate.high) == pytest.approx((census_area.direct.mean,) * 2)

    fraction = country.cells["people"] / country.cells.groupby("county")["people"].transform("sum")
    from_fractions, from_percentages = (
        estimate_unit_level(
            build_responses(rows), replace(country.population, count=fraction.to_numpy() * total), "answer"
        )
        for total in (1, 100)
    )
    assert get_intervals(from_percentages) == pytest.approx(get_intervals(from_fractions), abs=1e-6)


def test_projected_interval_width_matches_refit_with_more_interviews():
    country = simulate_country(area_sd=0.7)
    rows, reserve = country.draw_respondents(600), country.draw_respondents(3000, seed=1, unsampled_area_count=0)
    open_cases = reserve["county"][reserve["county"] != "029"]
    before = estimate_unit_level(build_responses(rows), country.population, "answer", open_cases=open_cases)
    assert [before.needs[0].area, before.needs[-1].area] == ["030", "029"]
    extended = pd.concat([rows, reserve.groupby("county").head(10)], ignore_index=True)
    _, low, high = get_intervals(estimate_unit_level(build_responses(extended), country.population, "answer"))
    assert np.mean([need.width_after for need in before.needs]) == pytest.approx(np.mean(high - low), rel=0.1)


def test_methods_with_insufficient_data_are_skipped_with_note():
    country = simulate_country(area_count=6)
    survey = build_responses(country.draw_respondents(200))
    report = estimate_unit_level(survey, country.population, "answer", other_methods=UNIT_LEVEL_METHODS)
    assert [method.name for method in report.methods] == ["shrinkage", "bart"]
    assert "cannot fit 4 area predictors to 4 areas" in " ".join(report.notes)
    with raises_reason(InsufficientDataError, "too-few-areas"):
        estimate_unit_level(survey, country.population, "answer", method="automrp")
