"""Forecasts of a single plan, and actual spending to date."""

import numpy as np
import pytest

from fieldcast.models import simulation
from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.estimate import Estimate
from fieldcast.models.plans.forecast import forecast_plan, simulate_case_costs
from fieldcast.models.plans.results import PlanDesign
from fieldcast.models.plans.scenario import Scenario
from fieldcast.models.plans.spending import compute_wave_spending
from fieldcast.models.survey.snapshot import truncate_survey
from tests.models.plans.helpers import bootstrap_hours_draws, fit_planner_with_true_hours, get_plan
from tests.support.errors import raises_reason
from tests.support.survey_builders import WAVE_A, make_call, make_cases, make_survey, make_timesheets


@pytest.fixture(scope="module")
def forecast(planner_model):
    return forecast_plan(planner_model)


@pytest.fixture(scope="module")
def true_hours_model(small_simulation):
    return fit_planner_with_true_hours(small_simulation, 7)


@pytest.mark.parametrize("design", [PlanDesign(11, 12, 1 / 3), PlanDesign(8, 9, 1.0), PlanDesign(9, 11, 0.2)])
def test_forecast_matches_simulator_replay(small_simulation, true_hours_model, design):
    plan = forecast_plan(true_hours_model, design).plan
    truth = small_simulation.replay(7, simulation.Plan(design.switch_week, design.end_week, design.fraction), 100)
    assert plan.cost.mean == pytest.approx(truth.cost.mean(), abs=0.1 * truth.cost_to_come.mean())
    assert plan.interviews.mean == pytest.approx(truth.interviews.mean(), abs=0.2 * truth.interviews_to_come.mean())
    assert plan.response_rate.mean == pytest.approx(truth.response_rate.mean(), abs=0.05)
    assert np.mean((plan.interviews.low <= truth.interviews) & (truth.interviews <= plan.interviews.high)) > 0.8


def test_single_plan_forecast_matches_candidate_grid(planner_model, recommendation):
    grid_plan = get_plan(recommendation, 9, 0.5)
    single_plan = forecast_plan(planner_model, grid_plan.design).plan
    for name in ("cost", "interviews", "response_rate"):
        assert vars(getattr(single_plan, name)) == pytest.approx(vars(getattr(grid_plan, name)), rel=1e-3)


def test_cumulative_weekly_forecasts_end_at_plan_totals(forecast):
    assert [(week.week, week.phase) for week in forecast.weeks] == [(8, 1), (9, 1), (10, 1), (11, 2), (12, 2)]
    assert vars(forecast.weeks[-1].interviews) == pytest.approx(vars(forecast.plan.interviews))
    assert vars(forecast.weeks[-1].spending) == pytest.approx(vars(forecast.plan.cost))
    first_week, second_week, *_ = forecast.weeks
    week_cost = second_week.spending.mean - first_week.spending.mean
    week_interviews = second_week.interviews.mean - first_week.interviews.mean
    assert second_week.marginal_cost == pytest.approx(week_cost / week_interviews)


def test_planned_design_hours_match_hours_forecast(small_simulation, forecast):
    draws = bootstrap_hours_draws(small_simulation.snapshot(7))
    expected = draws.select_hours(11)[:, :, np.isin(draws.weeks, [11, 12])].sum(axis=2).mean(axis=0)
    np.testing.assert_allclose(
        [interviewer.phase2_hours.mean for interviewer in forecast.interviewers], expected, rtol=1e-4
    )
    assert forecast.plan.phase2_hours == Estimate.from_draws(draws.select_hours(11)[:, :, -2:].sum(axis=(1, 2)))
    assert sum(interviewer.phase2_cases for interviewer in forecast.interviewers) == pytest.approx(
        forecast.plan.phase2_cases
    )


def test_case_costs_match_breakdown_and_correlate_with_hours(small_simulation, planner_model, forecast):
    hours = bootstrap_hours_draws(small_simulation.snapshot(7)).select_hours(11).sum(axis=(1, 2))
    breakdown = forecast.plan.cost_parts
    case_costs = simulate_case_costs(planner_model, [8, 9, 10, 11, 12])
    assert case_costs.mean() == pytest.approx(breakdown.mailings + breakdown.incentives, rel=0.01)
    assert np.corrcoef(simulate_case_costs(planner_model, [8, 9, 10]), hours)[0, 1] > 0.15
    assert breakdown.mailings == pytest.approx(
        forecast.plan.phase2_cases * planner_model.prices.phase2_mailing, rel=1e-3
    )


def test_leaver_cases_are_reallocated(planner_model, forecast):
    leaver = max(forecast.interviewers, key=lambda interviewer: interviewer.hours.mean)
    reduced_forecast = forecast_plan(planner_model, scenario=Scenario(staff_leaving=(leaver.interviewer_id,)))
    leaver_load = next(
        interviewer
        for interviewer in reduced_forecast.interviewers
        if interviewer.interviewer_id == leaver.interviewer_id
    )
    assert (leaver_load.hours.mean, leaver_load.phase2_cases) == pytest.approx((0, 0), abs=1e-3)
    assert reduced_forecast.plan.hours.mean == pytest.approx(forecast.plan.hours.mean - leaver.hours.mean, rel=0.03)
    assert reduced_forecast.plan.interviews.mean < forecast.plan.interviews.mean
    assert reduced_forecast.plan.phase2_cases > forecast.plan.phase2_cases


def test_added_staff_increase_hours_and_interviews_from_start_week(planner_model, forecast):
    expanded_forecast = forecast_plan(planner_model, scenario=Scenario(staff_added=2, staff_from_week=10))
    assert expanded_forecast.weeks[1].hours.mean == pytest.approx(forecast.weeks[1].hours.mean)
    assert expanded_forecast.weeks[2].hours.mean == pytest.approx(forecast.weeks[2].hours.mean * 1.25, rel=0.06)
    assert expanded_forecast.plan.interviews.mean > forecast.plan.interviews.mean
    assert expanded_forecast.interviewers[-1].phase2_cases > 0


def test_empty_roster_adds_no_hours_or_interviews(planner_model):
    plan = forecast_plan(planner_model, scenario=Scenario(staff_leaving=planner_model.interviewers)).plan
    assert (plan.hours.high, plan.interviews.high) == (0, planner_model.constraints.interview_count)


def test_price_overrides_change_only_their_cost_components(planner_model, forecast):
    baseline = forecast.plan.cost_parts
    repriced = forecast_plan(planner_model, scenario=Scenario(hourly_rate=100, phase2_mailing=0)).plan.cost_parts
    assert (repriced.spent, repriced.incentives, repriced.mailings) == (baseline.spent, baseline.incentives, 0)
    assert repriced.pay >= 100 * forecast.plan.hours.mean


@pytest.mark.parametrize(
    ("design", "reason"),
    [
        (PlanDesign(7, 9, 0.5), "switch-week-out-of-range"),
        (PlanDesign(11, 30, 0.5), "end-week-out-of-range"),
        (PlanDesign(11, 10, 0.5), "switch-week-out-of-range"),
        (PlanDesign(9, 10, 0), "fraction-out-of-range"),
        (PlanDesign(None, 12, 0.5), "fraction-without-switch"),
    ],
)
def test_forecast_rejects_invalid_design(planner_model, design, reason):
    with raises_reason(InsufficientDataError, reason):
        forecast_plan(planner_model, design)


def test_spending_matches_manual_calculation():
    prices = {"hourly_rate": 10, "interview": 40, "phase2_interview": 80, "phase2_mailing": 8}
    prices |= {"phase2_prepaid_unscreened": 5, "phase2_prepaid_screened": 30}
    survey = make_survey(
        [WAVE_A | {"phase2_week": 2, "other_costs": 1000}],
        {"prices": prices},
        cases=make_cases("a", "b", "c", "d", phase2_selected=[None, 1, 1, 0]),
        calls=[
            *(make_call("a", "2024-01-02", "interview"), make_call("a", "2024-01-03", "interview")),
            *(make_call("b", "2024-01-03", "screened"), make_call("b", "2024-01-10", "partial")),
        ],
        timesheets=make_timesheets("2024-01-01", "2024-01-12"),
    )
    spending = compute_wave_spending(truncate_survey(survey, "A", 2))
    assert [(week.pay, week.mailings, week.incentives) for week in spending.weeks] == [(300, 0, 40), (300, 16, 115)]
    assert [week.marginal_cost for week in spending.weeks] == [340, 431]
    assert (spending.total, spending.interviews, spending.weeks[-1].cumulative_cost) == (1771, 2, 1771)


def test_closed_wave_spending_matches_simulator(small_simulation):
    spending = compute_wave_spending(truncate_survey(small_simulation.survey, "Q3", 12))
    actual = small_simulation.actual()
    assert (spending.total, spending.interviews) == pytest.approx((actual.cost[0], actual.interviews[0]))


def test_spending_has_only_hours_without_pay_rates_or_calls():
    spending = compute_wave_spending(
        truncate_survey(make_survey(timesheets=make_timesheets("2024-01-01", "2024-01-05")), "A", 1)
    )
    assert (spending.total, spending.interviews, spending.weeks[0].hours) == (None, None, 30)
