"""Bias and coverage of the R-indicator, and its partial indicators."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fieldcast.models.fieldwork.balance import assess_balance
from fieldcast.models.fieldwork.dispositions import DISPOSITION_DTYPE, DispositionCode
from fieldcast.models.fieldwork.eligible_sample import EligibleSample
from fieldcast.models.fieldwork.r_indicator import RIndicatorEstimator
from tests.support.call_histories import build_snapshot_from_histories

LEVELS = np.array(list(itertools.product(range(4), repeat=5)))


def compute_population_probabilities(effect):
    """Return the eligibility and response probabilities of the equally likely cells of five variables."""
    return expit(0.5 * (LEVELS[:, 0] - 1.5)), expit(-0.4 + effect * (LEVELS[:, :2] - 1.5).sum(axis=1))


def fit_indicators(code, weight, columns, has_screener=False):
    cases = pd.DataFrame({"disposition": pd.Categorical.from_codes(code, dtype=DISPOSITION_DTYPE), "weight": weight})
    cases = cases.assign(active=True, **({"screener_disposition": None} if has_screener else {}))
    groups = {f"x{index}": pd.Categorical(column.astype(str)) for index, column in enumerate(columns)}
    return RIndicatorEstimator(EligibleSample.from_dispositions(cases, groups))


def simulate_indicators(effect, case_count, rng, design):
    eligibility, propensity = compute_population_probabilities(effect)
    cell, weight = rng.integers(len(LEVELS), size=case_count), rng.uniform(1, 3, case_count)
    code = np.where(rng.random(case_count) < propensity[cell], DispositionCode.I, DispositionCode.R)
    if design == "screener":
        # 70% are screened; dividing by 0.7 preserves the overall propensity of the eligible cases.
        code = np.where(rng.random(case_count) < propensity[cell] / 0.7, DispositionCode.I, DispositionCode.R)
        code = np.where(rng.random(case_count) < eligibility[cell], code, DispositionCode.INELIGIBLE)
        code = np.where(rng.random(case_count) < 0.7, code, DispositionCode.UO)
    if design == "two-phase":
        is_in_phase_two = (code == DispositionCode.R) | (rng.random(case_count) < 0.2)
        weight *= np.where(is_in_phase_two, 2 * (rng.random(case_count) < 0.5), 1)
    return fit_indicators(code, weight, LEVELS[cell].T, design == "screener")


def compute_true_sd_and_mean(effect, design):
    eligibility, propensity = compute_population_probabilities(effect)
    weight = eligibility if design == "screener" else None
    mean = np.average(propensity, weights=weight)
    return np.average((propensity - mean) ** 2, weights=weight) ** 0.5, mean


def assert_unbiased_with_coverage(design, effect, replicate_count, min_coverage):
    rng = np.random.default_rng(2)
    fits = [simulate_indicators(effect, 2000, rng, design) for _ in range(replicate_count)]
    sd, mean = compute_true_sd_and_mean(effect, design)
    adjusted, raw = np.array([(fit.variance, fit.raw_variance) for fit in fits]).T
    r_coverage = np.mean([(r := fit.estimate_r_indicator()).low <= 1 - 2 * sd + 1e-9 <= r.high + 1e-9 for fit in fits])
    cv_coverage = np.mean([(cv := fit.estimate_cv()).low <= sd / mean + 1e-9 <= cv.high for fit in fits])
    remaining_bias = (adjusted.mean() - sd**2) / (raw.mean() - sd**2)
    print(
        design, effect, f"R {1 - 2 * sd:.3f} bias left {remaining_bias:.2f} coverage {r_coverage:.3f} {cv_coverage:.3f}"
    )
    assert abs(adjusted.mean() - sd**2) < 3 * adjusted.std() / replicate_count**0.5 + 0.05 * (raw.mean() - sd**2)
    assert abs(remaining_bias) < 0.3
    assert min(r_coverage, cv_coverage) >= min_coverage
    assert effect == 0 or max(r_coverage, cv_coverage) <= 0.99


def test_bias_adjustment_removes_estimation_variance():
    assert_unbiased_with_coverage("plain", 0.2, 200, 0.9)


@pytest.mark.long
@pytest.mark.parametrize("effect", [0, 0.1, 0.35])
@pytest.mark.parametrize("design", ["plain", "two-phase", "screener"])
def test_indicators_are_unbiased_with_nominal_coverage(design, effect):
    assert_unbiased_with_coverage(design, effect, 600, 0.92)


@pytest.mark.long
@pytest.mark.parametrize("design", ["plain", "two-phase", "screener"])
def test_group_flags_control_familywise_error_rate(design):
    rng = np.random.default_rng(3)
    replicates = [simulate_indicators(0, 2000, rng, design).compute_partial_indicators() for _ in range(400)]
    false_alarm_rate = np.mean(
        [any(group.behind for variable in variables for group in variable.groups) for variables in replicates]
    )
    coverage = np.mean(
        [
            (interval := variables[0].groups[0].unconditional).low < 0 < interval.high
            for variables in map(sort_by_name, replicates)
        ]
    )
    print(design, "false alarms", false_alarm_rate, "partial's coverage", coverage)
    assert false_alarm_rate < 0.07
    assert 0.92 < coverage < 0.99


def sort_by_name(variables):
    return sorted(variables, key=lambda variable: variable.name)


@pytest.mark.parametrize("noise_variable_count", [0, 6], ids=["cells", "too many cells"])
def test_conditional_partials_separate_cause_from_correlate(noise_variable_count):
    rng, case_count = np.random.default_rng(4), 40_000
    cause = rng.integers(2, size=case_count)
    correlate = np.where(rng.random(case_count) < 0.8, cause, 1 - cause)
    code = np.where(rng.random(case_count) < 0.3 + 0.2 * cause, DispositionCode.I, DispositionCode.R)
    cause_balance, correlate_balance, *_ = sort_by_name(
        fit_indicators(
            code, 1.0, [cause, correlate, *rng.integers(4, size=(noise_variable_count, case_count))]
        ).compute_partial_indicators()
    )
    assert (cause_balance.unconditional, cause_balance.conditional) == pytest.approx((0.1, 0.2 * 0.4), abs=0.006)
    assert (correlate_balance.unconditional, correlate_balance.conditional) == pytest.approx((0.06, 0), abs=0.006)
    assert [group.unconditional.mean for group in cause_balance.groups] == pytest.approx(
        [-(0.005**0.5), 0.005**0.5], abs=0.005
    )
    assert [group.behind for group in cause_balance.groups] == [True, False]


def test_group_propensity_is_independent_of_eligibility_rate():
    rng, case_count = np.random.default_rng(5), 20_000
    is_old = rng.integers(2, size=case_count)
    code = np.where(
        rng.random(case_count) < 0.8 - 0.6 * is_old,
        np.where(rng.random(case_count) < 0.7, DispositionCode.I, DispositionCode.R),
        DispositionCode.INELIGIBLE,
    )
    fit = fit_indicators(
        np.where(rng.random(case_count) < 0.5, code, DispositionCode.UH), 1.0, [is_old], has_screener=True
    )
    assert [group.propensity for group in fit.compute_partial_indicators()[0].groups] == pytest.approx(
        [0.35, 0.35], abs=0.02
    )


def test_missing_observations_do_not_count_as_imbalance():
    rng, case_count = np.random.default_rng(6), 4000
    is_missing = rng.random(case_count) < 0.18
    histories = [
        ["interview" if has_responded else "refusal"] for has_responded in ~is_missing & (rng.random(case_count) < 0.6)
    ]
    cases = {name: np.where(is_missing, None, rng.choice(list("abc"), case_count)) for name in ("litter", "dwelling")}
    result = assess_balance(build_snapshot_from_histories(histories, cases=cases, covariates={"observed": list(cases)}))
    assert result.weeks[-1].cv.low == 0
    assert result.behind == []
    assert {group.label for group in assess_balance(build_snapshot_from_histories(histories, cases=cases)).behind} == {
        "(blank)"
    }


def test_covariates_over_limit_are_listed_in_notes():
    rng, case_count = np.random.default_rng(7), 1500
    cases = {f"x{number:02d}": rng.normal(size=case_count) for number in range(30)}
    cases["address"] = [f"{number} High St" for number in range(case_count)]
    result = assess_balance(build_snapshot_from_histories([["interview"], ["refusal"]] * 750, week=1, cases=cases))
    assert len(result.variables) == 26
    assert "x26, x27, x28, x29." in result.notes[0]
