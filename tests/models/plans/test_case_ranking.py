"""The cost-error stopping rule and the case ranking built on it."""

from dataclasses import replace

import numpy as np
import pytest

from fieldcast.models.plans.case_ranking import rank_cases
from fieldcast.models.plans.forecast import forecast_plan
from fieldcast.models.plans.stopping_rule import compute_stopping_order


@pytest.fixture(scope="module")
def ranking(small_simulation, planner_model):
    return rank_cases(small_simulation.snapshot(7), planner_model)


def test_stopping_order_matches_published_rule_under_full_response():
    rng = np.random.default_rng(0)
    sample_size, cost, answers = 60, rng.gamma(1, 10, 30), rng.normal(size=(30, 2))
    total_cost = cost.sum() + 100

    def compute_psi(stopped):
        remaining_count = sample_size - len(stopped)
        return (total_cost - cost[stopped].sum()) * np.mean(
            (answers[stopped].sum(axis=0) / remaining_count) ** 2 + 1 / remaining_count
        )

    expected_order = []
    while len(expected_order) < 30:
        expected_order.append(
            min(set(range(30)) - set(expected_order), key=lambda case: compute_psi([*expected_order, case]))
        )
    expected_stop_count = min(range(31), key=lambda count: compute_psi(expected_order[:count]))

    contribution = np.column_stack([np.ones((30, 2)), answers])
    order, stop_count = compute_stopping_order(
        cost=cost,
        total_cost=total_cost,
        contribution=contribution,
        expected_totals=np.array([sample_size, sample_size, 0, 0]),
    )

    assert 0 < stop_count == expected_stop_count and order[:stop_count].tolist() == expected_order[:expected_stop_count]
    assert sorted(order) == list(range(30))


def test_case_costs_sum_to_plan_cost(planner_model, ranking):
    forecast = forecast_plan(planner_model)
    assert ranking["remaining_cost"].sum() == pytest.approx(forecast.cost_to_complete.mean, rel=0.02)
    assert ranking["active"].iloc[: planner_model.constraints.open_case_count].all()
    assert set(ranking["advice"][~ranking["active"]]) == {""}


def test_stop_list_is_truncated_at_interview_target(small_simulation, planner_model, ranking):
    def sum_stopped_interviews(ranks):
        return ranks["remaining_interviews"][ranks["advice"] == "stop"].sum()

    expected = planner_model.constraints.interview_count + ranking["remaining_interviews"].sum()
    assert expected == pytest.approx(forecast_plan(planner_model).plan.interviews.mean, rel=0.02)
    surplus = sum_stopped_interviews(ranking) / 2
    model_with_target = replace(
        planner_model, constraints=replace(planner_model.constraints, target_interviews=expected - surplus)
    )
    assert surplus - 1 < sum_stopped_interviews(rank_cases(small_simulation.snapshot(7), model_with_target)) <= surplus


def test_stopped_cases_cost_more_per_interview_than_prioritised_cases(ranking):
    totals = ranking.groupby("advice")[["remaining_cost", "propensity"]].sum()
    cost_per_interview = totals["remaining_cost"] / totals["propensity"]
    assert cost_per_interview["stop"] > 1.3 * cost_per_interview["favour"]


def test_propensity_predicts_response(small_simulation, ranking):
    open_cases = ranking[ranking["active"]]
    has_responded = small_simulation.survey.waves[-1].is_interviewed[open_cases.index]
    is_above_median = open_cases["propensity"] > open_cases["propensity"].median()
    assert has_responded[is_above_median].mean() > 1.5 * has_responded[~is_above_median].mean()
