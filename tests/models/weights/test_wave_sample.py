"""Weighting of a stored panel wave."""

import numpy as np
import pandas as pd
import pytest

from fieldcast.models.survey.settings import SurveySettings
from fieldcast.models.survey.snapshot import take_snapshot
from fieldcast.models.survey.survey import build_survey
from fieldcast.models.weights.wave_sample import build_wave_sample
from fieldcast.models.weights.weighting import compute_weights


@pytest.fixture(scope="module")
def panel():
    """Response to wave B rises with `mood`, `mood` rises by 2, and phase two selects half of the open cases."""
    rng, size = np.random.default_rng(0), 3000
    person_ids, mood = [f"p{number:04}" for number in range(size)], rng.normal(50, 10, size)
    responded_early = rng.random(size) < 1 / (1 + np.exp(1 - (mood - 50) / 10))
    is_selected = rng.random(size) < 0.5
    responded = responded_early | (is_selected & (rng.random(size) < 0.25))
    is_ineligible = ~responded & (rng.random(size) < 0.05)
    # The waves number their cases in opposite orders, so that only person_id can link them.
    wave_a = pd.DataFrame({"wave": "A", "case_id": person_ids, "person_id": person_ids, "mood": mood})
    wave_b = wave_a.assign(wave="B", case_id=person_ids[::-1], mood=mood + 2 + rng.normal(size=size))
    calls = pd.concat(
        [
            wave_a.assign(called_at=pd.Timestamp("2024-01-05"), outcome="interview"),
            wave_b.assign(
                called_at=pd.to_datetime(
                    np.where(responded_early | is_ineligible | ~is_selected, "2025-01-10", "2025-01-17")
                ),
                outcome=np.select([responded, is_ineligible], ["interview", "ineligible"], "contact"),
            ),
        ]
    )
    cases = pd.concat(
        [wave_a, wave_b.assign(phase2_selected=np.where(responded_early | is_ineligible, np.nan, is_selected))]
    )
    starts = pd.to_datetime(["2024-01-01", "2025-01-06"])
    tables = {
        "waves": pd.DataFrame({"wave": ["A", "B"], "start_date": starts, "weeks": [1, 2], "phase2_week": [None, 2]}),
        "cases": cases.drop(columns="mood"),
        "calls": calls[["wave", "case_id", "called_at", "outcome"]].assign(interviewer_id="1"),
        "responses": pd.concat([wave_a, wave_b[responded]]).drop(columns="person_id"),
    }
    return (
        take_snapshot(build_survey(tables, SurveySettings()), "B"),
        wave_b["mood"][~is_ineligible].mean(),
        (~is_ineligible).sum(),
    )


def test_panel_wave_uses_earlier_answers_as_predictors(panel):
    snapshot, true_mean, eligible_count = panel
    weighting = compute_weights(*build_wave_sample(snapshot), models=["lasso"])
    report = weighting.report
    level, change = (
        {entry.scheme: entry.estimate for entry in outcome.by_scheme}
        for outcome in (*report.estimates, *report.changes)
    )
    assert (report.predictors, report.two_phase) == (["mood (A)"], True)
    assert level["unweighted"].mean > level["base"].mean > true_mean + 1.5
    assert level[report.recommended].mean == pytest.approx(true_mean, abs=0.5)
    assert change[report.recommended].mean == pytest.approx(2, abs=0.1)
    assert np.nansum(weighting.weights_by_scheme[report.recommended]) == pytest.approx(eligible_count, rel=0.02)
