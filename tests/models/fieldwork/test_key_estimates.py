"""Weekly key estimates and the phase capacity tests."""

import numpy as np
import pandas as pd
import pytest

from fieldcast.models.fieldwork.dispositions import DISPOSITION_DTYPE, DispositionCode
from fieldcast.models.fieldwork.eligible_sample import EligibleSample
from fieldcast.models.fieldwork.key_estimates import compute_key_estimates
from fieldcast.models.fieldwork.phase_capacity import (
    assess_phase_capacity,
    run_prospective_test,
    run_retrospective_test,
)
from fieldcast.models.fieldwork.sample_design import SampleDesign
from tests.support.call_histories import build_snapshot_from_histories


def test_estimates_apply_phase_two_weights():
    histories = [["interview"]] * 20 + [["noncontact", (3, "interview")]] * 10 + [["noncontact"]] * 30
    cases = {"phase2_selected": [None] * 20 + [1] * 20 + [0] * 20}
    responses = {
        "income": [10] * 20 + [40] * 10 + [None] * 30,
        "voted": [1] * 30 + [None] * 30,
        "work": ["yes"] * 20 + ["no"] * 10 + [None] * 30,
        "remarks": [f"remark {number}" for number in range(30)] + [None] * 30,
    }
    income, voted, no_work, work = compute_key_estimates(
        build_snapshot_from_histories(histories, 4, cases, responses, phase2_week=3)
    )
    assert [week.estimate.mean for week in income.weeks] == pytest.approx([10, 10, 25, 25])
    assert [week.respondents for week in income.weeks] == [20, 20, 30, 30]
    assert (no_work.level, work.level, work.kind, work.weeks[-1].estimate.mean) == ("no", "yes", "categorical", 0.5)
    assert voted.kind == "binary"
    assert 0.85 < voted.weeks[-1].estimate.low < voted.weeks[-1].estimate.high == 1


def test_retrospective_verdict_detects_shifted_respondents():
    noise = np.random.default_rng(0).normal(size=3000)
    histories = [["interview"]] * 2700 + [[(2, "interview")]] * 300 + [["noncontact"]] * 1000
    responses = {"same": [*noise, *[None] * 1000], "shifted": [*(noise + (np.arange(3000) >= 2700)), *[None] * 1000]}
    unshifted, shifted = assess_phase_capacity(build_snapshot_from_histories(histories, 2, responses=responses))
    assert (unshifted.movement.verdict, shifted.movement.verdict) == ("stable", "moving")
    assert shifted.movement.change.mean == pytest.approx(0.1, abs=0.02)
    assert (unshifted.new_respondents, unshifted.prospect.more_interviews) == (300, 600)


def test_phase_capacity_has_no_verdict_without_new_interviews():
    (result,) = assess_phase_capacity(
        build_snapshot_from_histories([["interview"]] * 50, 2, responses={"y": range(50)})
    )
    assert (result.movement, result.prospect) == (None, None)


@pytest.mark.parametrize("true_change", [0, 0.04])
def test_retrospective_test_has_nominal_error_rates(true_change):
    rng, cluster = np.random.default_rng(1), np.repeat(np.arange(40), 30)
    design, results = SampleDesign.from_weights(rng.uniform(1, 3, 1200), cluster=cluster), []
    for _ in range(2000):
        is_new = rng.random(1200) < 0.15
        values = 0.3 * rng.normal(size=40)[cluster] + rng.normal(size=1200) + is_new * true_change / 0.15
        results.append(run_retrospective_test(design, values, design, np.where(is_new, np.nan, values), margin=0.04))
    coverage = np.mean([result.change.low < true_change < result.change.high for result in results])
    stable_rate, moving_rate = (
        np.mean([result.verdict == verdict for result in results]) for verdict in ("stable", "moving")
    )
    rejection_rate = np.mean([result.p_value < 0.05 for result in results])
    print(true_change, "coverage", coverage, "stable", stable_rate, "moving", moving_rate, "rejected", rejection_rate)
    assert 0.935 < coverage < 0.965
    if true_change:
        assert max(stable_rate, moving_rate) < 0.065
    else:
        assert 0.035 < rejection_rate < 0.065
        assert stable_rate > 0.7


def test_prospective_test_is_calibrated():
    rng, case_count = np.random.default_rng(2), 1500
    columns, weight = rng.integers(4, size=(4, case_count)), rng.uniform(1, 3, case_count)
    groups = {f"x{index}": pd.Categorical(column) for index, column in enumerate(columns)}

    def predict_change(is_answered, values):
        disposition = pd.Categorical.from_codes(
            np.where(is_answered, DispositionCode.I, DispositionCode.NC), dtype=DISPOSITION_DTYPE
        )
        cases = pd.DataFrame({"disposition": disposition, "weight": weight, "active": ~is_answered})
        return run_prospective_test(
            EligibleSample.from_dispositions(cases, groups), np.where(is_answered, values, np.nan), 250, margin=0.03
        )

    predicted_probabilities, changes, predicted_sds = [], [], []
    for _ in range(600):
        values = 0.3 * columns[0] - 0.2 * columns[1] + rng.normal(size=case_count)
        is_answered = rng.random(case_count) < 0.15 + 0.1 * columns[0]
        prediction = predict_change(is_answered, values)
        is_answered[rng.choice(np.flatnonzero(~is_answered), 250, replace=False)] = True
        changes.append(predict_change(is_answered, values).imputed_estimate - prediction.imputed_estimate)
        predicted_probabilities.append(prediction.p_moves)
        predicted_sds.append(prediction.sd_of_change)
    observed_rate = np.mean(np.abs(changes) > 0.03)
    print(
        "predicted", np.mean(predicted_probabilities), "moved", observed_rate, np.mean(predicted_sds) / np.std(changes)
    )
    assert np.mean(predicted_sds) == pytest.approx(np.std(changes), rel=0.1)
    assert np.mean(predicted_probabilities) == pytest.approx(observed_rate, abs=0.05)
