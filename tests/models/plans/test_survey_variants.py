"""The planner on surveys with missing tables or non-default designs."""

import json
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest

from fieldcast.models import simulation
from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.hours.forecast import forecast_hours
from fieldcast.models.plans.case_ranking import rank_cases
from fieldcast.models.plans.fitting import fit_planner_model
from fieldcast.models.plans.forecast import forecast_plan
from fieldcast.models.plans.recommendation import (
    build_closed_recommendation,
    build_unavailable_recommendation,
    recommend_plan,
)
from fieldcast.models.plans.results import PlanDesign
from fieldcast.models.plans.scenario import Scenario
from fieldcast.models.response.diagnostics import compute_response_diagnostics
from fieldcast.models.survey.columns import TABLE_DTYPES
from fieldcast.models.survey.csv_directory import read_survey
from fieldcast.models.survey.snapshot import take_snapshot, truncate_survey
from tests.models.plans.helpers import build_modified_snapshot, fit_planner_with_true_hours, fit_test_planner, get_plan
from tests.support.errors import raises_reason
from tests.support.survey_builders import make_call, make_cases, make_survey, make_timesheets

TINY_DESIGN = simulation.Design(waves=2, interviewers=5, cases=600, budget_ratio=1.3)


@pytest.fixture(scope="module")
def tiny_simulation():
    return simulation.simulate(TINY_DESIGN, 5)


@pytest.fixture(scope="module")
def baseline_plan(tiny_simulation):
    return forecast_plan(fit_test_planner(tiny_simulation.snapshot(9))).plan


def recommend_and_verify(snapshot, expected_note=""):
    """Return the recommendation, asserting that all results serialise to JSON and that it has `expected_note`."""
    model = fit_test_planner(snapshot)
    recommendation = recommend_plan(model)
    for result in (
        recommendation,
        forecast_plan(model, recommendation.best.design),
        compute_response_diagnostics(snapshot),
    ):
        json.dumps(asdict(result), allow_nan=False, default=str)
    ranking = rank_cases(snapshot, model)
    assert ranking["propensity"].between(0, 1).all() and ranking["rank"].notna().sum() == recommendation.open_cases
    assert expected_note in " ".join(recommendation.notes)
    return recommendation


def get_planned_plan(recommendation):
    return next(plan for plan in recommendation.plans if plan.planned)


def make_standard_column_filter(table):
    return lambda frame: frame[[name for name in frame if name in TABLE_DTYPES[table]]]


def test_first_wave_uses_default_phase_two_effect():
    recommendation = recommend_and_verify(
        simulation.simulate(replace(TINY_DESIGN, waves=1), 5).snapshot(9), "rest on this wave alone"
    )
    assert (recommendation.phase2_effect.source, recommendation.phase2_effect.odds_ratio.mean) == (
        "default",
        pytest.approx(1.5),
    )
    assert all(plan.extrapolated for plan in recommendation.plans)


def test_planner_requires_only_calls_table(tiny_simulation, baseline_plan):
    snapshot = build_modified_snapshot(tiny_simulation, 9, timesheets=None, cases=None, responses=None)
    recommendation = recommend_and_verify(snapshot, "There is no cases table")
    assert get_planned_plan(recommendation).interviews.mean == pytest.approx(baseline_plan.interviews.mean, rel=0.1)


def test_planner_rejects_survey_without_calls(tiny_simulation):
    snapshot = build_modified_snapshot(tiny_simulation, 9, calls=None, responses=None)
    with raises_reason(InsufficientDataError, "no-calls") as error_info:
        fit_test_planner(snapshot)
    recommendation = build_unavailable_recommendation(snapshot, str(error_info.value))
    assert (recommendation.action, recommendation.best, recommendation.plans) == ("unavailable", None, [])


def test_planner_rejects_closed_wave(tiny_simulation):
    with raises_reason(InsufficientDataError, "wave-closed"):
        fit_test_planner(tiny_simulation.snapshot(12))
    assert build_closed_recommendation(tiny_simulation.snapshot(12)).action == "closed"


def test_missing_pay_rates_give_null_costs_and_hours_limit(tiny_simulation):
    snapshot = build_modified_snapshot(tiny_simulation, 9, settings={"prices": {}}, interviewers=None, pay_rates=None)
    recommendation = recommend_and_verify(snapshot, "No pay rate is known")
    best = recommendation.best
    assert (best.cost, best.p_within_budget, recommendation.budget, best.feasible) == (None, None, None, True)


def test_single_phase_wave_includes_no_switch_plan(tiny_simulation):
    recommendation = recommend_and_verify(
        build_modified_snapshot(tiny_simulation, 9, {"phase2_week": np.nan, "phase2_fraction": np.nan}),
        "plans no phase two",
    )
    plan = get_planned_plan(recommendation)
    assert (plan.switch_week, plan.end_week, plan.phase2_hours.high) == (None, 12, 0)
    assert {plan.switch_week for plan in recommendation.plans} == {10, 11, None}


def test_bias_uses_covariate_imbalance_without_key_variables(tiny_simulation):
    recommendation = recommend_and_verify(
        build_modified_snapshot(tiny_simulation, 9, responses=None), "differ from the sample on the covariates"
    )
    assert get_plan(recommendation, 10, 1.0).bias > get_plan(recommendation, 11, 0.2).bias > 0


def test_interview_forecast_is_similar_without_covariates(tiny_simulation, baseline_plan):
    recommendation = recommend_and_verify(
        build_modified_snapshot(tiny_simulation, 9, cases=make_standard_column_filter("cases")), "no covariates"
    )
    assert get_planned_plan(recommendation).interviews.mean == pytest.approx(baseline_plan.interviews.mean, rel=0.03)


@pytest.mark.long
@pytest.mark.parametrize(
    ("design", "note"),
    [
        (replace(simulation.NO_SCREENER, waves=2, interviewers=5, cases=500), "No call records a screening"),
        (replace(simulation.TELEPHONE, waves=2, interviewers=5), "one shared queue"),
        (replace(TINY_DESIGN, reissue=("refusal", "noninterview")), "closed as refusal or noninterview"),
    ],
    ids=["no screener", "telephone queue", "reissue"],
)
def test_forecast_matches_replay_for_other_fieldwork_designs(design, note):
    simulated = simulation.simulate(design, 5)
    week = design.plan.switch_week - 3
    recommend_and_verify(simulated.snapshot(week), note)
    plan = forecast_plan(fit_planner_with_true_hours(simulated, week)).plan
    truth = simulated.replay(week, design.plan, 100)
    assert plan.interviews.mean == pytest.approx(truth.interviews.mean(), abs=0.25 * truth.interviews_to_come.mean())
    assert plan.response_rate.mean == pytest.approx(truth.response_rate.mean(), abs=0.06)


def test_forecast_adds_unreleased_cases_on_release_date():
    simulated = simulation.simulate(replace(TINY_DESIGN, late_share=0.4), 5)
    model = fit_test_planner(simulated.snapshot(1))
    forecast, truth = forecast_plan(model), simulated.replay(1, TINY_DESIGN.plan, 50)
    assert "still to be released" in " ".join(model.notes)
    assert max(week.open_cases for week in forecast.weeks) > forecast.weeks[0].open_cases
    assert forecast.plan.interviews.mean == pytest.approx(truth.interviews.mean(), rel=0.2)


@pytest.mark.long
def test_cases_released_after_switch_are_not_subsampled():
    simulated = simulation.simulate(replace(TINY_DESIGN, late_share=0.4), 5)
    model = fit_planner_with_true_hours(simulated, 1)
    unreleased_count = (simulated.snapshot(1).wave.cases["released_on"] > simulated.snapshot(1).cutoff).sum()
    plan = forecast_plan(model, PlanDesign(2, 12, 0.2)).plan
    truth = simulated.replay(1, simulation.Plan(2, 12, 0.2), 50)
    assert plan.interviews.mean == pytest.approx(truth.interviews.mean(), rel=0.2)
    assert plan.phase2_cases == pytest.approx(0.2 * model.constraints.open_case_count + unreleased_count, rel=0.01)
    assert min(design.switch_week for design in model.constraints.list_candidate_designs(Scenario())) > 2


def test_do_not_contact_cases_get_no_attempts_or_mailings(tiny_simulation, baseline_plan):
    snapshot = build_modified_snapshot(
        tiny_simulation, 9, cases=lambda frame: frame.assign(do_not_contact=(frame["wave"] == "Q2") * 1)
    )
    plan = get_planned_plan(recommend_and_verify(snapshot, "do-not-contact"))
    assert (plan.interviews.high, plan.cost_parts.mailings) == (snapshot.wave.is_interviewed.sum(), 0)
    assert baseline_plan.cost_parts.mailings > 0


def test_new_hire_without_cases_is_allocated_phase_two_cases(tiny_simulation):
    start = tiny_simulation.survey.waves[-1].get_week_start(9) + pd.Timedelta(days=4)
    timesheet = pd.DataFrame({"interviewer_id": ["new"], "date": [start], "hours": [8.0]})
    forecast = forecast_plan(
        fit_test_planner(
            build_modified_snapshot(tiny_simulation, 9, timesheets=lambda frame: pd.concat([frame, timesheet]))
        )
    )
    hire = next(interviewer for interviewer in forecast.interviewers if interviewer.interviewer_id == "new")
    assert hire.open_cases == 0 and hire.phase2_cases > 0


def test_extra_weeks_setting_allows_later_switch(tiny_simulation):
    recommendation = recommend_and_verify(
        build_modified_snapshot(tiny_simulation, 9, settings={"planner": {"extra_weeks": 2}})
    )
    assert {(plan.switch_week, plan.end_week) for plan in recommendation.plans} == {
        (10, 11),
        (11, 12),
        (12, 13),
        (13, 14),
    }


@pytest.mark.long
def test_week_zero_forecast_uses_earlier_waves(tiny_simulation):
    recommendation = recommend_and_verify(tiny_simulation.snapshot(0), "No week of this wave is complete")
    assert min(plan.switch_week for plan in recommendation.plans) == 2
    assert get_planned_plan(recommendation).interviews.mean == pytest.approx(
        tiny_simulation.replay(0, TINY_DESIGN.plan, 50).interviews.mean(), rel=0.2
    )


def test_phase_two_recommendation_has_single_plan_and_remaining_cost(tiny_simulation):
    recommendation, truth = recommend_and_verify(tiny_simulation.snapshot(11)), tiny_simulation.actual()
    assert (recommendation.action, len(recommendation.plans), recommendation.best.cost_parts.mailings) == (
        "in_phase_two",
        1,
        0,
    )
    assert recommendation.headline == "Phase two is under way, with one week to go"
    remaining_cost = forecast_plan(fit_planner_with_true_hours(tiny_simulation, 11)).cost_to_complete
    assert remaining_cost.low < truth.cost[0] - recommendation.spent < remaining_cost.high
    assert recommendation.best.response_rate.mean == pytest.approx(truth.response_rate[0], abs=0.08)


@pytest.mark.long
def test_self_response_continues_without_interviewers(tiny_simulation):
    def convert_to_self_response(calls):
        is_self_response = (calls["outcome"] == "interview") & (np.arange(len(calls)) % 2 == 0)
        return calls.assign(interviewer_id=calls["interviewer_id"].mask(is_self_response))

    snapshot = build_modified_snapshot(tiny_simulation, 9, calls=convert_to_self_response)
    model, truth = fit_test_planner(snapshot), tiny_simulation.replay(9, TINY_DESIGN.plan, 50)
    plan = get_planned_plan(recommend_and_verify(snapshot, "without an interviewer's call"))
    assert plan.interviews.mean == pytest.approx(truth.interviews.mean(), abs=0.3 * truth.interviews_to_come.mean())
    unstaffed_plan = forecast_plan(model, scenario=Scenario(staff_leaving=model.interviewers)).plan
    assert model.constraints.interview_count + 5 < unstaffed_plan.interviews.mean < plan.interviews.mean


@pytest.mark.parametrize("outcome", ["noncontact", "interview", "nonsample", "refusal"])
def test_single_call_survey_gets_recommendation(outcome):
    tables = {"cases": make_cases("a"), "timesheets": make_timesheets("2024-01-01", "2024-01-05")}
    recommendation = recommend_and_verify(
        truncate_survey(make_survey(calls=[make_call("a", "2024-01-02", outcome)], **tables), "A", 1)
    )
    assert recommendation.best.interviews.high <= 1 + 1e-6


@pytest.mark.long
def test_sample_survey_over_budget_recommends_early_switch(shared_directory):
    snapshot = take_snapshot(read_survey(shared_directory / "samples/survey"))
    recommendation = recommend_plan(
        fit_planner_model(snapshot, forecast_hours(snapshot).draws), Scenario(budget=87_000)
    )
    assert (
        not get_planned_plan(recommendation).feasible
        and recommendation.best.feasible
        and recommendation.best.switch_week < 11
    )


@pytest.mark.long
def test_attempt_limit_does_not_close_cases_early():
    days = pd.date_range("2024-01-01", periods=14)
    closed_case_calls = [
        make_call(f"old{case}", day, "final_noncontact" if day == days[-1] else "noncontact")
        for case in range(1500)
        for day in days
    ]
    open_case_calls = [make_call(f"new{case}", day, "noncontact") for case in range(3000) for day in days[-5:]]
    survey = make_survey(
        calls=closed_case_calls + open_case_calls, timesheets=make_timesheets("2024-01-01", "2024-01-14")
    )
    weeks = forecast_plan(fit_test_planner(truncate_survey(survey, "A", 2))).weeks
    assert weeks[1].open_cases > 2700


@pytest.mark.long
def test_ess_forecast_interval_covers_final_interviews(shared_directory):
    snapshot = truncate_survey(read_survey(shared_directory / "data/ess7-uk/survey"), "main", 12)
    recommendation = recommend_plan(fit_planner_model(snapshot, forecast_hours(snapshot).draws))
    assert get_planned_plan(recommendation).interviews.low < 1792 < get_planned_plan(recommendation).interviews.high
    assert 0.3 < get_planned_plan(recommendation).response_rate.mean < 0.6
