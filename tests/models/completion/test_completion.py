"""The forecast from the cases alone, against simulations with known parameters."""

import numpy as np
import pytest

from fieldcast.models.completion.call_process import fit_call_process
from fieldcast.models.completion.case_flow import INTERVIEWS, PHASE_ONE_CALLS, PHASE_TWO_CALLS, forecast_case_flow
from fieldcast.models.completion.evidence import collect_evidence
from fieldcast.models.completion.posterior import compute_posterior
from fieldcast.models.completion.spells import build_spells
from fieldcast.models.survey.snapshot import truncate_survey
from tests.support import case_limited
from tests.support.case_limited import build_test_survey, simulate_abandonment, simulate_mail_panel


@pytest.fixture(scope="module")
def tables():
    return simulate_abandonment(6000, seed=1)


def truncate_wave(tables, week, **wave_columns):
    return truncate_survey(
        build_test_survey(tables | {"waves": tables["waves"].assign(**wave_columns)}), "W1", week
    ).wave


def test_abandonment_and_delay_are_recovered_from_censored_calls(tables):
    process = fit_call_process([build_spells(truncate_wave(tables, 4))], 85)
    assert process.recall_probabilities[0, :3] == pytest.approx(case_limited.RECALL_PROBABILITY, abs=0.04)
    assert process.delay_survival[0, 1:].sum() == pytest.approx(case_limited.MEAN_DELAY_DAYS, rel=0.15)


@pytest.mark.parametrize("week", [2, 3])
def test_case_flow_predicts_remaining_interviews_and_calls(tables, week):
    wave, final_wave = truncate_wave(tables, week), truncate_wave(tables, 12)
    totals = forecast_case_flow(wave, [], ()).sum(axis=0)
    assert totals[INTERVIEWS] == pytest.approx(final_wave.is_interviewed.sum() - wave.is_interviewed.sum(), rel=0.15)
    assert totals[PHASE_ONE_CALLS] == pytest.approx(len(final_wave.calls) - len(wave.calls), rel=0.15)
    assert totals[PHASE_TWO_CALLS] == 0


def test_long_silent_cases_yield_nothing_until_phase_two_takes_them_up(tables):
    active_count = (truncate_wave(tables, 8).calls.groupby("case")["outcome"].last() == "noncontact").sum()
    assert forecast_case_flow(truncate_wave(tables, 8), [], ())[:, INTERVIEWS].sum() < 0.01 * active_count

    wave = truncate_wave(tables, 8, weeks=30, phase2_week=9, phase2_fraction=0.4)
    # Of 40% selected, 80% are assumed to be called; each then follows the geometric series of phase one.
    p_continue = (
        1 - case_limited.INTERVIEW_PROBABILITY - case_limited.REFUSAL_PROBABILITY
    ) * case_limited.RECALL_PROBABILITY
    expected = active_count * 0.4 * 0.8 * case_limited.INTERVIEW_PROBABILITY / (1 - p_continue)
    assert forecast_case_flow(wave, [], ())[:, INTERVIEWS].sum() == pytest.approx(expected, rel=0.15)


def test_panel_history_anchors_the_forecast_before_the_wave_starts():
    tables = simulate_mail_panel(3000, wave_count=3, seed=2)
    cases, calls = tables["cases"], tables["calls"]
    # The third wave keeps only the second's respondents, so its rate is far above either earlier wave's 69%.
    respondent_ids = calls["case_id"][calls["wave"] == "W2"]
    tables |= {
        name: frame[(frame["wave"] != "W3") | frame["case_id"].isin(respondent_ids)]
        for name, frame in (("cases", cases), ("calls", calls))
    }
    survey = build_test_survey(tables)
    posterior = compute_posterior(collect_evidence(truncate_survey(survey, "W3", 0)))
    actual = survey.get_wave("W3").is_interviewed.sum()
    assert posterior.mean == pytest.approx(actual, rel=0.04)
    low, high = posterior.compute_quantiles(np.array([0.025, 0.975]))
    assert 0.75 * actual < low < actual < high <= len(respondent_ids)
