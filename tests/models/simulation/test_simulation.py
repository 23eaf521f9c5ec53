"""The survey simulator: calibration, internal consistency and replays."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fieldcast.models.fieldwork.dispositions import compute_dispositions
from fieldcast.models.fieldwork.rates import compute_rate_table
from fieldcast.models.simulation import (
    LARGE_STAFF,
    NO_SCREENER,
    NSFG,
    TELEPHONE,
    Design,
    Plan,
    simulate,
    varied_design,
    write_example,
)
from fieldcast.models.simulation.presets import simulate_example
from fieldcast.models.survey.case_status import compute_case_status
from fieldcast.models.survey.columns import FINAL_OUTCOMES
from fieldcast.models.survey.csv_directory import read_survey
from fieldcast.models.survey.snapshot import take_snapshot, truncate_survey
from fieldcast.models.survey.survey import build_survey

SMALL_DESIGN = Design(waves=2, interviewers=10, cases=1400)
DESIGNS = {
    "screener": replace(
        SMALL_DESIGN, late_share=0.2, varied_history=True, staffing=replace(SMALL_DESIGN.staffing, leaving=0.05)
    ),
    "no screener": replace(NO_SCREENER, waves=1, interviewers=10, cases=900, reissue=("refusal",)),
    "telephone": replace(TELEPHONE, waves=1),
    "one phase": replace(SMALL_DESIGN, plan=Plan(None, 8), budget_ratio=None),
    "varied": varied_design(3, waves=1, interviewers=8),
}


def compute_rr3(wave, design):
    dispositions = compute_dispositions(wave, has_screener=design.screener, reissue=design.reissue)
    return compute_rate_table(dispositions).rates["RR3"].value


def compute_nsfg_statistics(seed):
    simulation = simulate(replace(NSFG, budget_ratio=None), seed)
    tables = simulation.tables()
    timesheets = tables["timesheets"]
    week = (timesheets["date"] - pd.Timestamp(NSFG.first_day)).dt.days // 7
    hours = timesheets.groupby(["interviewer_id", week.rename("week")])["hours"].sum().reset_index()
    hours_by_interviewer = hours.groupby("interviewer_id")["hours"]
    deviation, is_phase_two = hours["hours"] - hours_by_interviewer.transform("mean"), hours["week"] % 13 >= 10
    residual_variance = (deviation**2).sum() / (len(hours) - hours_by_interviewer.ngroups)
    traits = simulation.waves[0].setup.sample.traits
    rates = [compute_rr3(wave, NSFG) for wave in simulation.survey.waves[::3]]
    return {
        "at work": len(hours) / (27 * 12),
        "weekly hours": hours["hours"].mean(),
        "people": hours_by_interviewer.ngroups,
        "residual variance": residual_variance,
        "interviewer variance": hours["hours"].var() - residual_variance,
        "phase two": deviation[is_phase_two].mean() - deviation[~is_phase_two].mean(),
        "interviews": len(tables["responses"]) / 27,
        "hours an interview": hours["hours"].sum() / len(tables["responses"]),
        "calls": len(tables["calls"]),
        "subsample": tables["cases"]["phase2_selected"].mean(),
        "response": np.mean(rates),
        "eligible": traits["eligible"][~traits["vacant"]].mean(),
    }


@pytest.mark.long
def test_default_design_matches_published_nsfg_statistics():
    statistics = pd.DataFrame(map(compute_nsfg_statistics, range(5))).mean().to_dict()
    print(statistics)
    assert statistics == {
        "at work": pytest.approx(33, abs=1),
        "weekly hours": pytest.approx(30, abs=1),
        "people": pytest.approx(187, rel=0.15),
        "residual variance": pytest.approx(98.6, rel=0.08),
        "interviewer variance": pytest.approx(32.3, rel=0.25),
        "phase two": pytest.approx(-1.4, abs=0.5),
        "interviews": pytest.approx(1250, rel=0.05),
        "hours an interview": pytest.approx(9.5, rel=0.05),
        "calls": pytest.approx(930_000, rel=0.05),
        "subsample": pytest.approx(1 / 3, abs=0.005),
        "response": pytest.approx(0.69, abs=0.03),
        "eligible": pytest.approx(0.5, abs=0.02),
    }


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_replay_with_original_plan_and_seed_matches_tables(design):
    simulation = simulate(design, seed=5)
    wave, prices = simulation.survey.waves[-1], design.prices
    timesheets, status = wave.timesheets, compute_case_status(wave, reissue=design.reissue)
    rate = timesheets["interviewer_id"].map(simulation.survey.interviewers["hourly_rate"])
    interviews = wave.calls[wave.calls["outcome"].isin(["interview", "partial"])]
    switch_week = wave.phase2_week or 99
    is_screened = compute_case_status(wave, switch_week - 1)["screened"][status["selected"]]
    cost = (timesheets["hours"] * rate * (1 + prices.overhead_rate) + timesheets["expenses"]).sum() + wave.other_costs
    cost += np.where(interviews["week"] >= switch_week, prices.phase_two_incentive, prices.interview).sum()
    cost += np.where(is_screened, prices.phase2_prepaid_screened, prices.phase2_prepaid_unscreened).sum()
    cost += prices.phase2_mailing * len(is_screened)

    sample, errors = simulation.waves[-1].setup.sample, []
    for name in wave.key_variables:
        all_answers = pd.get_dummies(sample.answers[[name]]).astype(float)
        weight = sample.base_weight * sample.traits["eligible"]
        mean = np.average(all_answers, axis=0, weights=weight)
        respondent_answers = pd.get_dummies(wave.responses[[name]]).astype(float)
        error = np.average(respondent_answers, axis=0, weights=status["weight"][respondent_answers.index]) - mean
        errors.append(np.mean(error**2 / np.average((all_answers - mean) ** 2, axis=0, weights=weight)))

    hours = timesheets.pivot_table("hours", "interviewer_id", "week", "sum", fill_value=0)
    for week in (0, 5, wave.weeks - 1, wave.weeks):
        replay = simulation.actual(week)
        assert replay.cost[0] == pytest.approx(cost)
        assert replay.interviews[0] == len(wave.responses)
        assert replay.interviews_to_come[0] == (interviews["week"] > week).sum()
        assert replay.response_rate[0] == pytest.approx(compute_rr3(wave, design))
        assert replay.mse == pytest.approx(np.mean(errors))
        assert replay.hours_by_week[0] == pytest.approx(hours.sum().to_numpy())
        expected_hours = hours.reindex(replay.interviewer_ids, fill_value=0).to_numpy()
        assert replay.hours_by_interviewer[0] == pytest.approx(expected_hours)


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_calls_timesheets_and_case_states_are_consistent(design):
    simulation = simulate(design, seed=6)
    for wave, simulated_wave in zip(simulation.survey.waves, simulation.waves, strict=True):
        calls, timesheets = wave.calls, wave.timesheets
        field_days = set(
            timesheets.loc[timesheets["activity"] == "field", ["interviewer_id", "date"]].itertuples(index=False)
        )
        assert set(zip(calls["interviewer_id"], calls["called_at"].dt.normalize(), strict=True)) <= field_days
        assert not timesheets.duplicated(["interviewer_id", "date"]).any()
        assert (timesheets["travel_hours"] <= timesheets["hours"]).all()
        assert not (calls["outcome"].isin(FINAL_OUTCOMES) & calls.duplicated("case", keep="last")).any()
        for state in simulated_wave.states[1:]:
            status = compute_case_status(wave, state.week, design.reissue)
            assert (status["active"] == state.cases["active"]).all()
            assert (status["attempts"] == state.cases["attempts"]).all()


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_files_written_at_week_match_snapshot_of_that_week(design, tmp_path):
    simulation = simulate(design, seed=7)
    simulation.write(tmp_path, week=6, days=2)
    actual, expected = take_snapshot(read_survey(tmp_path)), simulation.snapshot(6)
    assert (actual.week, actual.settings) == (6, simulation.settings)
    assert "Week 7 is not finished" in actual.notes[0]
    assert actual.fingerprint == expected.fingerprint


def test_truncated_tables_exclude_later_data():
    simulation = simulate(SMALL_DESIGN)
    wave = build_survey(simulation.tables(1), simulation.settings).waves[-1]
    assert set(wave.calls["week"]) == set(wave.timesheets["week"]) == {1}
    assert wave.cases["phase2_selected"].isna().all()
    assert (wave.cases["dwelling_type"].notna() == (compute_case_status(wave)["attempts"] > 0)).all()
    assert len(wave.responses) == wave.is_interviewed.sum()


def test_smaller_subsample_has_higher_response_rate_and_fewer_interviews():
    simulation = simulate(Design(waves=1))
    small, large = (simulation.replay(10, Plan(11, 12, fraction), 30) for fraction in (0.25, 1))
    assert small.response_rate.mean() > large.response_rate.mean() + 0.02
    assert small.interviews_to_come.mean() < 0.7 * large.interviews_to_come.mean()
    assert small.phase2_hours.mean() == pytest.approx(large.phase2_hours.mean(), rel=0.1)
    assert np.corrcoef(small.phase2_hours, large.phase2_hours)[0, 1] > 0.9


def test_phase_two_raises_interviews_only_if_effect_exceeds_one():
    def compute_interview_ratio(effect):
        simulation = simulate(replace(SMALL_DESIGN, phase2_effect=effect))
        two_phase, single_phase = (simulation.replay(10, Plan(week, 12), 40) for week in (11, None))
        return two_phase.interviews_to_come.mean() / single_phase.interviews_to_come.mean()

    assert compute_interview_ratio(1) == pytest.approx(1, abs=0.05)
    assert compute_interview_ratio(3) > 1.4


def test_hidden_bias_increases_mse():
    low, high = (simulate(Design(waves=1, hidden_bias=bias)).replay(8, replicates=20).mse for bias in (0, 0.4))
    assert high > 4 * low


@pytest.mark.parametrize(
    ("week", "plan", "invalid_value"),
    [
        (8, Plan(8, 9), "week 8"),
        (11, Plan(12, 13), "week 11"),
        (8, Plan(None, 7), "week 8"),
        (8, Plan(9, 10, 0), "fraction .* got 0"),
    ],
)
def test_replay_rejects_invalid_plan_or_change_to_past_weeks(week, plan, invalid_value):
    with pytest.raises(ValueError, match=invalid_value):
        simulate(SMALL_DESIGN).replay(week, plan)


def test_varied_history_varies_switch_week_and_fraction():
    waves = simulate(replace(SMALL_DESIGN, waves=14, varied_history=True)).tables()["waves"]
    assert waves["phase2_week"].nunique() > 2
    assert waves["phase2_fraction"].nunique() > 5
    assert (waves["weeks"] == waves["phase2_week"] + 1).all()


def test_segments_are_reassigned_to_interviewers_without_cases():
    wave = simulate(Design(waves=1)).survey.waves[0]
    last_week = wave.timesheets.query("week == 12 and activity == 'field'")
    assert last_week["interviewer_id"].isin(wave.calls.query("week == 12")["interviewer_id"]).mean() > 0.95
    assert len(wave.assignments.query("week >= 11"))


def test_simulation_is_deterministic_given_seed():
    baseline, same_seed, other_seed = (simulate(SMALL_DESIGN, seed).snapshot(12).fingerprint for seed in (1, 1, 2))
    assert baseline == same_seed != other_seed


def test_example_is_labelled_simulated_and_budget_requires_earlier_switch(tmp_path):
    write_example(tmp_path)
    snapshot = take_snapshot(read_survey(tmp_path))
    assert (len(snapshot.waves), snapshot.week, snapshot.notes) == (5, 8, ())
    assert "simulated" in (tmp_path / "survey.toml").read_text()
    planned_cost, earlier_switch_cost = (
        simulate_example().replay(8, Plan(week, week + 1, 1 / 3), 60).cost for week in (11, 10)
    )
    assert np.mean(planned_cost <= snapshot.wave.budget) < 0.2
    assert np.mean(earlier_switch_cost <= snapshot.wave.budget) > 0.9


@pytest.mark.long
def test_random_designs_and_large_staff_give_plausible_rates():
    for design in (LARGE_STAFF, *(varied_design(seed, waves=1) for seed in range(30))):
        simulation = simulate(design)
        result = simulation.actual()
        assert 0.3 < result.response_rate[0] < 0.95
        assert 3 < result.hours_by_week.sum() / result.interviews[0] < 25
        assert truncate_survey(simulation.survey, simulation.waves[-1].name, 8).leaking_covariates == []
