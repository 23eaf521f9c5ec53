"""Scheme selection, diagnostics and input validation of `compute_weights`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.weights.sample import ColumnRoles
from fieldcast.models.weights.weighting import compute_weights
from tests.support.errors import raises_reason
from tests.support.synthetic_samples import PREDICTORS, build_sample, simulate_sample_frame

BENCHMARKS = ["bench_0", "bench_1", "bench_2"]
ROLES = ColumnRoles(PREDICTORS, BENCHMARKS, outcomes=["answer"], changes=[("before", "answer")])


def run_weighting(frame, roles=ROLES, **options):
    return compute_weights(build_sample(frame), roles, **{"models": ["lasso"]} | options)


def get_estimate(outcome, scheme):
    return next(entry.estimate for entry in outcome.by_scheme if entry.scheme == scheme)


@pytest.fixture(scope="module")
def frame():
    return simulate_sample_frame(4000)


@pytest.fixture(scope="module")
def weighting(frame):
    return run_weighting(frame)


def test_recommended_weights_remove_most_known_bias(weighting):
    report = weighting.report
    assert get_estimate(report.estimates[0], "base").mean - 10 > 0.28
    assert abs(get_estimate(report.estimates[0], report.recommended).mean - 10) < 0.12
    assert report.get_scheme(report.recommended).mean_abs_gap < report.get_scheme("base").mean_abs_gap / 3
    assert report.get_scheme(report.recommended).against_base.high < 0
    change = get_estimate(report.changes[0], report.recommended)
    assert change.low < 0 < change.high


def test_reported_gaps_and_effective_sizes_match_weights(frame, weighting):
    responded = frame["responded"] == 1
    for scheme in weighting.report.schemes:
        weights = weighting.weights_by_scheme[scheme.name]
        assert np.isnan(weights[~responded]).all()
        weights = weights[responded]
        gaps = [
            100 * (np.average(frame[name][responded], weights=weights) - np.average(frame[name], weights=frame["base"]))
            for name in BENCHMARKS
        ]
        assert scheme.mean_abs_gap == pytest.approx(np.abs(gaps).mean(), abs=1e-3)
        assert scheme.effective_n == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
        assert weights.sum() == pytest.approx(frame["base"].sum())


def test_random_loss_gap_matches_closed_form(frame, weighting):
    rate, design_effect = frame["responded"].mean(), np.mean(frame["base"] ** 2) / frame["base"].mean() ** 2
    error = 50 * np.sqrt(design_effect * (1 / rate - 1) / len(frame))
    assert weighting.report.random_loss_gap.mean == pytest.approx(error * np.sqrt(2 / np.pi), rel=0.06)


def test_weights_are_independent_of_benchmarks_and_related_items():
    frame = simulate_sample_frame(400)
    roles = ColumnRoles([*PREDICTORS, *BENCHMARKS], BENCHMARKS[:2], related=BENCHMARKS[2:])
    reversed_frame = frame.assign(**{name: frame[name].to_numpy()[::-1] for name in BENCHMARKS})
    first, second = run_weighting(frame, roles), run_weighting(reversed_frame, roles)
    assert first.report.recommended == second.report.recommended
    assert first.report.get_scheme("base").mean_abs_gap != second.report.get_scheme("base").mean_abs_gap
    np.testing.assert_array_equal(list(first.weights_by_scheme.values()), list(second.weights_by_scheme.values()))


def test_weights_adjust_for_few_uncorrelated_predictors():
    rng, frame = np.random.default_rng(0), simulate_sample_frame(3000)
    frame[PREDICTORS[:4]] = rng.normal(size=(3000, 4))
    frame["responded"] = (rng.random(3000) < expit(frame["item_0"] - 0.5 * frame["item_1"])) * 1.0
    weighting = run_weighting(frame, ColumnRoles(PREDICTORS[:4]))
    report, weights = weighting.report, np.nan_to_num(weighting.weights_by_scheme[weighting.report.recommended])
    assert abs(np.average(frame["item_0"], weights=weights) - np.average(frame["item_0"], weights=frame["base"])) < 0.08
    assert report.benchmarks_chosen_for_you
    assert {benchmark.variable for benchmark in report.benchmarks} < {"item_2", "item_3"} <= set(report.predictors)


def test_random_nonresponse_preserves_effective_size():
    frame = simulate_sample_frame(1500)
    report = run_weighting(frame.assign(responded=np.random.default_rng(1).permutation(frame["responded"]))).report
    assert report.get_scheme(report.recommended).effective_n > 0.97 * report.get_scheme("base").effective_n


def test_leaking_predictors_are_excluded_and_reported():
    frame, rng = simulate_sample_frame(600), np.random.default_rng(0)
    responded = frame["responded"] == 1
    leaks = {
        "final_weight": frame["base"].where(responded),
        "asked_of_a_tenth": frame["item_0"].where(responded & (rng.random(600) < 0.12)),
        "refusal_reason": frame["region"].where(~responded & (rng.random(600) < 0.3)),
        "status": np.where(responded, "complete", "open"),
        "paid": (responded & (rng.random(600) < 0.4)) * 1.0,
        "minutes": 30 * responded + rng.uniform(0, 20, 600),
    }
    valid_predictors = {"often_blank": frame["item_1"].where(rng.random(600) < np.where(responded, 0.8, 0.6))}
    report = run_weighting(
        frame.assign(**leaks, **valid_predictors),
        ColumnRoles([*PREDICTORS, "id", *leaks, *valid_predictors], BENCHMARKS),
    ).report
    assert {exclusion.variable: exclusion.gives_away_response for exclusion in report.left_out} == dict.fromkeys(
        leaks, True
    ) | {"id": False}
    assert report.predictors == [*PREDICTORS, *valid_predictors]


def test_report_warns_of_empty_cells_separation_extreme_weights_and_duplicates():
    frame = simulate_sample_frame(1500)
    nonrespondents, respondents = frame.index[frame["responded"] == 0], frame.index[frame["responded"] == 1]
    frame.loc[nonrespondents[:15], "region"], frame.loc[respondents[:25], "region"] = "islands", "capital"
    frame["gated"] = frame.index.isin([*nonrespondents[20:140], *respondents[30:35]]) * 1.0
    frame["copy"] = frame["bench_0"]
    roles = ColumnRoles([*PREDICTORS, "gated", "copy"], BENCHMARKS, raking=["region", "gated"])
    weighting = run_weighting(frame, roles, requested_scheme="raking")
    warnings = " ".join(weighting.report.warnings)
    for expected_text in (
        "None of the 15 cases where region is “islands” responded",
        "All 25 cases where region is “capital” responded",
        "region has no or very few respondents at “islands”",
        "differ from the rest most in gated",
        "copy nearly repeats the benchmark bench_0",
    ):
        assert expected_text in warnings
    assert all(np.isfinite(weights[respondents]).all() for weights in weighting.weights_by_scheme.values())


def test_recommended_weights_match_population_margins():
    frame, percentages = simulate_sample_frame(400), {"east": 50, "north": 30, "west": 20}
    weighting = run_weighting(frame, replace(ROLES, margins={"region": percentages}), replicate_count=3)
    for weights in (weighting.weights_by_scheme[weighting.report.recommended], *weighting.replicate_weights.T):
        totals = pd.Series(weights).groupby(frame["region"]).sum()
        assert (100 * totals / frame["base"].sum()).to_dict() == pytest.approx(percentages, rel=1e-5)


@pytest.mark.parametrize(
    ("roles", "reason", "expected_values"),
    [
        ({"margins": {"region": {"east": 0.5, "north": 0.5}}}, "margin-level-missing", ["region", "west"]),
        (
            {"margins": {"region": dict.fromkeys(["east", "north", "west", "south"], 25)}},
            "margin-level-without-respondents",
            ["region", "south"],
        ),
        (
            {"margins": {"region": {"east": 900}, "twin": {"east": 500}}},
            "invalid-margin-sums",
            ["region to 900, twin to 500"],
        ),
        (
            {
                "margins": {
                    name: {"east": east, "north": 60 - east, "west": 40}
                    for name, east in (("region", 10), ("twin", 30))
                }
            },
            "incompatible-margins",
            ["region", "twin"],
        ),
        ({"benchmarks": ["answer"]}, "benchmark-not-observed", ["answer", "nonrespondents"]),
        ({"raking": ["bench_0"]}, "held-out-predictor", ["bench_0"]),
    ],
)
def test_invalid_roles_are_rejected_with_variable_name(roles, reason, expected_values):
    frame = simulate_sample_frame(200)
    with raises_reason(InsufficientDataError, reason) as error:
        run_weighting(frame.assign(twin=frame["region"]), replace(ROLES, **roles), models=[])
    assert [value for value in expected_values if value not in str(error.value)] == []


@pytest.mark.parametrize(("size", "predictors"), [(12, PREDICTORS), (30, PREDICTORS), (200, []), (200, ["region"])])
def test_small_sample_or_few_predictors_gives_finite_weights(size, predictors):
    frame = simulate_sample_frame(size)
    weighting = run_weighting(frame, ColumnRoles(predictors, outcomes=["answer"]), replicate_count=5)
    assert np.nansum(weighting.weights_by_scheme[weighting.report.recommended]) == pytest.approx(frame["base"].sum())
    assert np.isfinite(weighting.replicate_weights[frame["responded"] == 1]).all()


def test_balancing_outperforms_lasso_with_many_weak_predictors():
    frame, rng = simulate_sample_frame(1000), np.random.default_rng(0)
    items = pd.DataFrame(0.3 * frame[["before"]].to_numpy() + rng.normal(size=(1000, 70))).add_prefix("q")
    report = run_weighting(
        pd.concat([frame, items], axis="columns"), ColumnRoles(list(items)[:55], list(items)[55:])
    ).report
    gaps = [report.get_scheme(name).mean_abs_gap for name in (report.recommended, "ipw_lasso", "base")]
    assert report.recommended.startswith("balancing")
    assert gaps == sorted(gaps)


def test_constant_or_missing_predictor_selects_base_scheme():
    frame = simulate_sample_frame(60)
    frame["ticked"] = np.where(frame["region"] == "west", 1.0, np.nan)
    frame["base"] *= np.where((frame["region"] == "west") | (frame["responded"] == 0), 1, 0.2)
    assert run_weighting(frame, ColumnRoles(["ticked"])).report.recommended == "base"
