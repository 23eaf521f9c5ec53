"""Candidate plans, their feasibility and the choice among them."""

import io
import json
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError

from fieldcast.models.cache import Cache
from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.plans.fitting import fit_planner_model
from fieldcast.models.plans.planner_model import PlannerModel
from fieldcast.models.plans.recommendation import recommend_plan
from fieldcast.models.plans.results import Recommendation
from fieldcast.models.plans.scenario import Scenario
from fieldcast.models.survey.settings import PhaseTwoSettings, PlannerSettings
from fieldcast.models.survey.snapshot import truncate_survey
from tests.models.plans.helpers import bootstrap_hours_draws, get_plan, replace_constraints
from tests.support.errors import raises_reason


@pytest.fixture(scope="module")
def planned_plan(recommendation):
    return next(plan for plan in recommendation.plans if plan.planned)


def test_recommendation_json_has_documented_fields(recommendation):
    payload = json.loads(TypeAdapter(Recommendation).dump_json(recommendation))
    assert payload.keys() >= {"wave", "as_of_week", "action", "reason", "notes", "best", "plans"}
    assert payload["best"].keys() >= {
        *("switch_week", "end_week", "decide_by", "fraction", "cost", "interviews", "phase2_hours"),
        *("response_rate", "rmse", "p_within_budget", "feasible", "extrapolated"),
    }
    assert TypeAdapter(Recommendation).validate_python(payload) == recommendation


def test_candidates_cover_all_switch_weeks_and_fractions(recommendation, planned_plan):
    fractions = [0.2, 0.3, planned_plan.fraction, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
    grid = [(week, week + 1, fraction) for week in (8, 9, 10, 11) for fraction in fractions]
    assert [(plan.switch_week, plan.end_week, plan.fraction) for plan in recommendation.plans] == grid
    assert [plan for plan in recommendation.plans if plan.switch_next] == [
        get_plan(recommendation, 8, planned_plan.fraction)
    ]
    assert [plan.fraction for plan in recommendation.plans if not plan.extrapolated] == [
        0.3,
        planned_plan.fraction,
        0.4,
    ]
    assert "only ever begun in week 11" in get_plan(recommendation, 8, 0.3).extrapolation


def test_smaller_fraction_reduces_bias_and_increases_variance(recommendation):
    subsample_plan, full_plan = get_plan(recommendation, 9, 0.2), get_plan(recommendation, 9, 1.0)
    assert subsample_plan.response_rate.mean > full_plan.response_rate.mean + 0.02
    assert subsample_plan.bias < full_plan.bias and subsample_plan.variance > full_plan.variance
    assert subsample_plan.interviews.mean < full_plan.interviews.mean and subsample_plan.cost.mean < full_plan.cost.mean


def test_cost_and_error_components_sum_to_totals(recommendation):
    for plan in recommendation.plans:
        assert sum(vars(plan.cost_parts).values()) == pytest.approx(plan.cost.mean)
        assert plan.rmse**2 == pytest.approx(plan.bias**2 + plan.variance)
        assert plan.interviews.low >= recommendation.interviews_so_far
    assert recommendation.spent + recommendation.cost_to_complete.mean == pytest.approx(recommendation.best.cost.mean)


def test_planned_design_wins_ties(planner_model, recommendation, planned_plan):
    lowest_error_plan = min((plan for plan in recommendation.plans if plan.feasible), key=lambda plan: plan.rmse)
    assert recommendation.best == lowest_error_plan and lowest_error_plan.rmse**2 < planned_plan.rmse**2 / 1.03
    near_optimal_design = replace(lowest_error_plan.design, fraction=round(lowest_error_plan.fraction - 0.1, 1))
    result = recommend_plan(replace_constraints(planner_model, planned_design=near_optimal_design))
    assert (result.action, result.best.design) == ("continue", near_optimal_design)
    assert (
        result.headline
        == f"Continue for three more weeks, then follow up {near_optimal_design.fraction:.0%} of open cases"
    )


def test_tie_reports_saving_of_cheapest_plan(recommendation):
    assert recommendation.tie.plans == sum(plan.tied_with_best for plan in recommendation.plans) > 0
    assert recommendation.tie.saving == pytest.approx(
        recommendation.best.cost.mean - min(plan.cost.mean for plan in recommendation.plans if plan.tied_with_best)
    )


def test_lower_budget_selects_earlier_switch(planner_model, recommendation):
    selections = []
    for week in (10, 9, 8):
        result = recommend_plan(planner_model, Scenario(budget=get_plan(recommendation, week, 0.4).budget_needed))
        assert result.best.p_within_budget >= 0.8 and "The planned design has" in result.reason
        assert result.best.rmse**2 <= 1.08 * min(plan.rmse for plan in result.plans if plan.feasible) ** 2
        selections.append((result.best.switch_week, result.action))
    assert selections == [(10, "continue"), (9, "continue"), (8, "switch")]


def test_budget_needed_makes_nearest_plan_feasible(planner_model, recommendation):
    infeasible = recommend_plan(planner_model, Scenario(budget=recommendation.spent))
    assert (infeasible.action, infeasible.best.feasible) == ("no_feasible_plan", False)
    assert "would take a budget of $" in infeasible.reason
    assert (
        recommend_plan(planner_model, Scenario(budget=infeasible.budget_needed)).best.design == infeasible.best.design
    )
    assert recommend_plan(planner_model, Scenario(budget=infeasible.budget_needed)).action == "switch"
    assert recommend_plan(planner_model, Scenario(budget=infeasible.budget_needed * 0.995)).action == "no_feasible_plan"


def test_higher_budget_probability_reduces_feasible_plans(planner_model, planned_plan):
    feasible_counts = [
        sum(
            plan.feasible
            for plan in recommend_plan(
                planner_model, Scenario(budget=planned_plan.cost.mean, budget_probability=probability)
            ).plans
        )
        for probability in (0.5, 0.99)
    ]
    assert feasible_counts[0] > feasible_counts[1]


def test_interview_target_selects_larger_fraction(planner_model, recommendation):
    target = get_plan(recommendation, 11, 0.7).interviews.mean
    best = recommend_plan(replace_constraints(planner_model, target_interviews=target)).best
    assert best.fraction >= 0.7 and best.p_target_interviews >= 0.5


def test_unattainable_target_selects_nearest_plan(planner_model):
    result = recommend_plan(replace_constraints(planner_model, target_response_rate=0.99))
    assert (result.action, result.budget_needed) == ("no_feasible_plan", None)
    assert result.best.response_rate.mean == max(plan.response_rate.mean for plan in result.plans)
    assert "against a target of 99.0%" in result.reason


def test_planned_design_sets_limit_without_budget(planner_model, planned_plan):
    result = recommend_plan(replace_constraints(planner_model, budget=None))
    assert (result.budget, result.budget_source) == (planned_plan.budget_needed, "planned_design")
    assert result.best.feasible and not get_plan(result, 11, 1.0).feasible
    assert any("no budget" in note for note in result.notes)


def test_lead_time_shifts_earliest_switch_and_decision_date(planner_model):
    result = recommend_plan(replace_constraints(planner_model, phase2=PhaseTwoSettings(lead_weeks=3)))
    assert {plan.switch_week for plan in result.plans} == {11}
    assert (result.action, result.best.decide_by_week) == ("switch", 7)
    assert result.best.decide_by == planner_model.constraints.start_date + timedelta(days=48)


def test_earlier_switch_lengthens_phase_two_with_fixed_end(planner_model, recommendation):
    result = recommend_plan(replace_constraints(planner_model, phase2=PhaseTwoSettings(fixed_end=True)))
    assert {plan.end_week for plan in result.plans} == {12}
    assert get_plan(result, 8, 0.5).phase2_hours.mean > 2 * get_plan(recommendation, 8, 0.5).phase2_hours.mean


def test_adopted_switch_is_retained_over_budget(planner_model, recommendation, planned_plan):
    result = recommend_plan(replace_constraints(planner_model, is_adopted=True), Scenario(budget=recommendation.spent))
    assert (result.action, result.best.design) == ("continue", planned_plan.design)
    assert "is adopted" in result.headline and "chance of keeping the budget" in result.notes[-1]


def test_previous_recommendation_wins_ties(planner_model, recommendation):
    scenario = Scenario(budget=get_plan(recommendation, 10, 0.6).budget_needed, budget_probability=0.8)
    initial = recommend_plan(planner_model, scenario)
    tied_plan = min((plan for plan in initial.plans if plan.tied_with_best), key=lambda plan: plan.rmse)
    result = recommend_plan(planner_model, scenario, replace(initial, as_of_week=6, best=tied_plan))
    assert (result.best.design, result.change) == (tied_plan.design, None)
    assert recommend_plan(planner_model, scenario, replace(initial, wave="Q1", best=tied_plan)).best == initial.best


def test_changed_recommendation_has_explanation(planner_model, recommendation):
    result = recommend_plan(
        planner_model,
        Scenario(budget=get_plan(recommendation, 9, 0.4).budget_needed),
        replace(recommendation, as_of_week=6),
    )
    previous_plan = f"switching in week 11 on {recommendation.best.fraction:.0%} of open cases"
    assert result.change.startswith(f"As of week 6 the advice was {previous_plan}; the budget")
    assert "that plan now has" in result.change


def test_larger_assumed_effect_increases_interviews(planner_model, recommendation):
    weak, strong = (recommend_plan(planner_model, Scenario(phase2_effect=effect, fraction=0.5)) for effect in (1, 3))
    assert get_plan(strong, 9, 0.5).interviews.mean > get_plan(weak, 9, 0.5).interviews.mean + 5
    assert (recommendation.phase2_effect.source, strong.phase2_effect.source) == ("learnt", "scenario")
    from_settings = recommend_plan(
        replace_constraints(planner_model, planner=PlannerSettings(phase2_effect=3)), Scenario(fraction=0.5)
    )
    assert from_settings.plans == strong.plans


def test_scenario_fraction_and_length_constrain_candidates(planner_model):
    result = recommend_plan(planner_model, Scenario(fraction=0.45, phase2_weeks=3))
    assert {(plan.fraction, plan.end_week - plan.switch_week) for plan in result.plans if not plan.planned} == {
        (0.45, 2)
    }
    assert result.best.fraction == 0.45


@pytest.mark.parametrize(
    ("scenario", "reason", "expected_value"),
    [
        ({"phase2_prepaid_screened": 0}, "phase-two-effect-required", "phase2_prepaid_screened"),
        ({"phase2_interview": 1}, "phase-two-effect-required", "phase2_interview"),
        ({"interview": 1, "phase2_effect": 2}, "phase-one-effect-required", "phase1_effect"),
        ({"staff_leaving": ["unknown-id"]}, "interviewer-not-on-roster", "unknown-id"),
        ({"phase2_weeks": 9}, "phase-two-length-out-of-range", "9"),
    ],
)
def test_recommendation_rejects_unsupported_scenario(planner_model, scenario, reason, expected_value):
    with raises_reason(InsufficientDataError, reason) as error_info:
        recommend_plan(planner_model, Scenario(**scenario))
    assert expected_value in str(error_info.value)


@pytest.mark.parametrize("values", [{"fraction": 0}, {"budget": float("nan")}, {"staff_added": -1}, {"budjet": 1}])
def test_scenario_rejects_invalid_fields(values):
    with pytest.raises(ValidationError):
        Scenario(**values)


def test_unchanged_incentive_requires_no_assumed_effect(planner_model, recommendation):
    assert recommend_plan(planner_model, Scenario(interview=planner_model.prices.interview)) == recommendation


def test_planner_model_round_trips_through_npz(planner_model, recommendation):
    file = io.BytesIO()
    np.savez(file, **planner_model.to_arrays())
    assert file.tell() < 3e6
    file.seek(0)
    assert recommend_plan(PlannerModel.from_arrays(dict(np.load(file, allow_pickle=False)))) == recommendation


def test_recommendation_is_independent_of_future_rows_and_cache_state(small_simulation, recommendation):
    snapshot, cache = truncate_survey(small_simulation.survey, "Q3", 7), Cache()
    hours = bootstrap_hours_draws(snapshot)
    assert [recommend_plan(fit_planner_model(snapshot, hours, cache=cache)) for _ in range(2)] == [
        recommendation,
        recommendation,
    ]
