"""Inclusion probabilities, balance and validation of the phase-two subsample."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.plans.subsample import SubsampleDesign, SubsamplingFrame, draw_subsample
from fieldcast.models.simulation import TELEPHONE, Design, simulate
from fieldcast.models.survey.case_status import compute_case_status
from tests.support.call_histories import build_snapshot_from_histories
from tests.support.errors import raises_reason

DESIGNS = {
    "stratified": SubsampleDesign(1 / 3),
    "unstratified": SubsampleDesign(0.5, by=()),
    "by a covariate": SubsampleDesign(0.2, by=("vendor_age", "screened")),
    "segments first": SubsampleDesign(1 / 3, segments_first=True),
    "by weight": SubsampleDesign(0.4, favour_weight=1),
    "by propensity": SubsampleDesign(0.7, favour_propensity=1),
    "everything": SubsampleDesign(0.35, ("urbanicity",), True, 0.5, 0.5),
}


@pytest.fixture(scope="module")
def simulation():
    return simulate(Design(waves=1, interviewers=5, cases=900, budget_ratio=None))


@pytest.fixture(scope="module")
def snapshot(simulation):
    return simulation.snapshot(9)


@pytest.fixture(scope="module")
def propensity():
    return np.random.default_rng(0).beta(1, 3, 900)


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_inclusion_frequencies_match_probabilities_and_totals_are_unbiased(snapshot, propensity, design):
    frame, replicate_count = SubsamplingFrame.from_snapshot(snapshot, design, propensity), 600
    draws = [frame.draw_sample(seed) for seed in range(replicate_count)]
    probability = draws[0]["probability"].to_numpy()
    frequency = np.mean([draw["selected"].to_numpy() for draw in draws], axis=0)
    assert probability.mean() == pytest.approx(design.fraction)
    assert (frequency[probability == 1] == 1).all()
    is_noncertainty = probability < 1
    standard_error = np.sqrt(probability * (1 - probability) / replicate_count)
    z_scores = (frequency - probability)[is_noncertainty] / standard_error[is_noncertainty]
    assert np.abs(z_scores).max() < 4.2
    assert 0.7 < np.mean(z_scores**2) < 1.35

    cases = snapshot.wave.cases.loc[draws[0].index]
    values = np.column_stack([np.ones(len(cases)), propensity[cases.index], cases["area_median_income"]])
    totals = np.array([draw["weight"].to_numpy() @ values for draw in draws])
    bias = totals.mean(axis=0) - cases["base_weight"].to_numpy() @ values
    assert (np.abs(bias) < 3.5 * totals.std(axis=0) / replicate_count**0.5 + 1e-6).all()


def test_stratum_interviewer_and_total_counts_are_within_one_of_expected(snapshot, propensity):
    design = SubsampleDesign(0.37, by=("vendor_income", "screened"), favour_propensity=0.5)
    for seed in range(30):
        draw = draw_subsample(snapshot, design, seed, propensity)
        excess = draw["selected"] - draw["probability"]
        income = snapshot.wave.cases.loc[draw.index, "vendor_income"]
        assert abs(excess.sum()) < 1
        assert excess.groupby(draw["owner"]).sum().abs().max() < 1
        assert excess.groupby([income, draw["screened"]], dropna=False).sum().abs().max() < 1


def test_two_stage_sampling_selects_fewer_segments_and_balances_interviewers(snapshot):
    unclustered, clustered = (draw_subsample(snapshot, DESIGNS[name], 1) for name in ("stratified", "segments first"))
    segments = snapshot.wave.cases["segment_id"]
    segment_counts = [segments[draw.index[draw["selected"]]].nunique() for draw in (unclustered, clustered)]
    assert segment_counts[1] < 0.7 * segment_counts[0]
    caseloads = clustered.groupby("owner")[["selected", "probability"]].sum()
    assert (caseloads["selected"] > 0.6 * caseloads["probability"]).all()


def test_zero_or_missing_propensity_has_positive_probability(snapshot):
    propensity = np.resize([0, np.nan, 0.1, 0.9], 900)
    draw = draw_subsample(snapshot, SubsampleDesign(0.2, favour_propensity=1), 0, propensity)
    by_propensity = draw["probability"].groupby(propensity[draw.index], dropna=False).mean().to_numpy()
    assert 0.04 < by_propensity[0] < by_propensity[3] < by_propensity[2]


def test_subsample_is_deterministic_given_seed(snapshot):
    first, same_seed, other_seed = (draw_subsample(snapshot, DESIGNS["segments first"], seed) for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first, same_seed)
    assert not first["selected"].equals(other_seed["selected"])


def test_frame_includes_reissued_and_excludes_do_not_contact_cases():
    histories = [["interview"], ["refusal"], ["refusal"], ["noninterview"], ["contact"], []]
    cases = {"do_not_contact": [0, 0, 1, 0, 0, 0]}
    draw = draw_subsample(
        build_snapshot_from_histories(histories, 2, cases, phase2={"reissue": ["refusal"]}), SubsampleDesign(1), 0
    )
    assert list(draw["case_id"]) == ["00001", "00004", "00005"]
    assert draw["selected"].all()
    assert list(draw["weight"]) == [1, 1, 1]


def test_subsample_supports_shared_queue_without_segments():
    snapshot = simulate(replace(TELEPHONE, waves=1)).snapshot(1)
    draw = draw_subsample(snapshot, SubsampleDesign(0.25), 0)
    assert draw["owner"].isna().any()
    assert abs(draw["selected"].sum() - compute_case_status(snapshot.wave)["active"].sum() / 4) < 1
    with raises_reason(InsufficientDataError, "segments-missing"):
        draw_subsample(snapshot, SubsampleDesign(0.25, segments_first=True), 0)


@pytest.mark.parametrize(
    ("week", "design", "reason", "expected_value"),
    [
        (11, SubsampleDesign(0.5), "phase-two-started", "Q1"),
        (9, SubsampleDesign(-0.25), "fraction-out-of-range", "-0.25"),
        (9, SubsampleDesign(0), "fraction-out-of-range", "0"),
        (9, SubsampleDesign(float("nan")), "fraction-out-of-range", "nan"),
        (9, SubsampleDesign(0.5, by=("shoe_size",)), "unknown-stratifier", "shoe_size"),
        (9, SubsampleDesign(0.5, favour_weight=2), "exponent-out-of-range", "favour_weight"),
        (9, SubsampleDesign(0.5, favour_propensity=1), "propensities-missing", "Q1"),
    ],
)
def test_subsample_rejects_invalid_design(simulation, week, design, reason, expected_value):
    with raises_reason(InsufficientDataError, reason) as error_info:
        draw_subsample(simulation.snapshot(week), design, 0)
    assert expected_value in str(error_info.value)
