"""Per-case forecasts under the planned design, and the open cases to prioritise or stop."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fieldcast.models.cache import Cache
from fieldcast.models.plans.cohorts import assign_cohorts, build_cohorts
from fieldcast.models.plans.evaluation import PlanEvaluation
from fieldcast.models.plans.fitting import build_transition_model
from fieldcast.models.plans.markov_chain import INTERVIEWED
from fieldcast.models.plans.planner_model import PlannerModel
from fieldcast.models.plans.scenario import DEFAULT_SCENARIO
from fieldcast.models.plans.simulator import EFFECT_WEIGHTS, PlanSimulator
from fieldcast.models.plans.stopping_rule import compute_stopping_order
from fieldcast.models.response.fitting import fit_response_models
from fieldcast.models.response.key_variable_models import KeyVariableModels, compute_response_order_imbalance
from fieldcast.models.response.key_variable_predictions import predict_key_variables
from fieldcast.models.response.sample_moments import (
    COVARIATE_OFFSET,
    SQUARED_WEIGHT,
    WEIGHT,
    compute_case_contributions,
)
from fieldcast.models.survey.snapshot import Snapshot

RANKING_COHORT_COUNT = 4000
PRIORITY_FRACTION = 0.2


def rank_cases(snapshot: Snapshot, model: PlannerModel, cache: Cache | None = None) -> pd.DataFrame:
    """Return a row for each case, indexed by its row in `wave.cases`, with open cases first in stopping order.

    `propensity` is the probability of an interview by the end of the wave if the case stays active.
    `next_attempt_propensity` is the probability that the next attempt completes its screening or interview.
    `remaining_attempts`, `remaining_cost` and `remaining_interviews` allow for being dropped from phase two.
    """
    history, _, propensity_models, case_predictions, key_variable_models = fit_response_models(snapshot, cache)
    staff, status = model.staff, case_predictions.status
    expected_hours = staff.hours[0].mean(axis=0).sum(axis=1)
    assignment = assign_cohorts(
        snapshot, history, case_predictions, staff.interviewers, expected_hours, RANKING_COHORT_COUNT
    )
    detailed_model = replace(
        model,
        staff=replace(staff, caseload_group=assignment.group_by_interviewer),
        cohorts=build_cohorts(snapshot, history, case_predictions, assignment),
        transitions=build_transition_model(
            history, propensity_models, case_predictions, assignment, model.effort_function
        ),
    )
    simulator = PlanSimulator(detailed_model, DEFAULT_SCENARIO)
    (result,) = simulator.simulate([model.planned_design])
    evaluation = PlanEvaluation(simulator, result)

    def distribute_to_cases(cohort_totals: np.ndarray) -> np.ndarray:
        values = np.zeros(len(status))
        values[assignment.case_indices] = (
            cohort_totals / np.maximum(detailed_model.cohorts.case_counts.sum(axis=0), 1)
        )[assignment.cohort_by_case]
        return values

    interview_probability = distribute_to_cases(
        result.non_pool_counts[INTERVIEWED] + EFFECT_WEIGHTS @ result.pool_counts[INTERVIEWED]
    ).clip(0, 1)
    cost, active_indices = distribute_to_cases(_allocate_remaining_cost(evaluation)), np.flatnonzero(status["active"])
    contributions = (
        _project_onto_key_variables(compute_case_contributions(history, case_predictions), key_variable_models, model)
        * interview_probability[:, None]
    )
    slope_moments = model.error_model.slope_moments[-2:, -2:]

    def compute_residual_squared_bias(response_rate: np.ndarray) -> np.ndarray:
        imbalance = compute_response_order_imbalance(response_rate, np.zeros_like(response_rate))
        return ((imbalance @ slope_moments) * imbalance).sum(axis=-1)

    order, stop_count = compute_stopping_order(
        cost=cost[active_indices],
        total_cost=cost.sum() + (model.cost_to_date.mean() if evaluation.has_costs else model.hours_worked),
        contribution=contributions[active_indices],
        expected_totals=_project_onto_key_variables(
            model.error_model.sample.respondent_totals, key_variable_models, model
        )
        + contributions.sum(axis=0),
        extra_squared_bias=compute_residual_squared_bias,
    )
    remaining_interviews = distribute_to_cases(
        result.non_pool_counts[INTERVIEWED] + result.fraction * EFFECT_WEIGHTS @ result.pool_counts[INTERVIEWED]
    )
    if target := model.constraints.target_interviews:
        surplus_interviews = model.constraints.interview_count + remaining_interviews.sum() - target
        stop_count = min(
            stop_count, int((remaining_interviews[active_indices[order]].cumsum() <= surplus_interviews).sum())
        )
    rank = np.full(len(status), np.nan)
    rank[active_indices[order]] = np.arange(1, len(order) + 1)
    frame = pd.DataFrame(
        {
            "case_id": snapshot.wave.cases["case_id"],
            "interviewer_id": status["owner"],
            "active": status["active"],
            "attempts": status["attempts"],
            "next_attempt_propensity": np.where(status["in_pool"], case_predictions.completion_probability, np.nan),
            "propensity": np.where(snapshot.wave.is_interviewed, 1.0, interview_probability),
            "eligibility": case_predictions.eligibility,
            "remaining_attempts": distribute_to_cases(result.attempts)
            / np.append(history.current.attempts.effectiveness, 1).mean(),
            "remaining_cost": cost if evaluation.has_costs else np.nan,
            "remaining_interviews": remaining_interviews,
            "rank": rank,
            "advice": np.select(
                [rank <= stop_count, rank > (1 - PRIORITY_FRACTION) * len(order)], ["stop", "favour"], ""
            ),
        }
    )
    predictions = predict_key_variables(key_variable_models, model.error_model.sample, history.current)
    return frame.join(predictions).sort_values("rank", kind="stable")


def _allocate_remaining_cost(evaluation: PlanEvaluation) -> np.ndarray:
    """Return each cohort's mailings and incentives plus its caseload group's pay, allocated by effort.

    If no pay rate is known, hours are allocated instead.
    """
    simulator, result = evaluation.simulator, evaluation.result
    transitions, prices = simulator.model.transitions, simulator.prices
    phase_one_interviews = result.non_pool_counts[INTERVIEWED]
    phase_two_interviews = result.fraction * EFFECT_WEIGHTS @ result.pool_counts[INTERVIEWED]
    effort = result.attempts + transitions.effort_per_interview * (phase_one_interviews + phase_two_interviews)
    staffing = simulator.group_staffing
    weekly_usage = (staffing.pay if evaluation.has_costs else staffing.hours).mean(axis=2, dtype=float)
    usage_by_group = sum(
        weekly_usage[week.phase - 1, index] * week.hours_factor for index, week in enumerate(result.weeks)
    )
    allocated_usage = (
        effort
        * (usage_by_group / np.maximum(transitions.sum_by_caseload_group(effort), 1e-9))[transitions.caseload_group]
    )
    if not evaluation.has_costs:
        return allocated_usage
    incentives = phase_one_interviews * prices.interview + phase_two_interviews * prices.phase_two_incentive
    switch_cost = (evaluation.mailings + evaluation.incentives).mean(axis=1).sum() - incentives.sum()
    pool_size = result.pool_counts[:, 0].sum(axis=0)
    return allocated_usage + incentives + max(switch_cost, 0) * pool_size / max(pool_size.sum(), 1e-9)


def _project_onto_key_variables(
    totals: np.ndarray, key_variable_models: KeyVariableModels, model: PlannerModel
) -> np.ndarray:
    """Convert respondent totals to the stopping rule's columns; covariates substitute for absent key variables."""
    centred = totals[..., COVARIATE_OFFSET:] - totals[..., [WEIGHT]] * model.error_model.sample.covariate_means
    if key_variable_models.variables:
        slopes = np.array([variable.model["covariates"] for variable in key_variable_models.variables]).T
    else:
        slopes = np.sqrt(model.error_model.slope_moments[:-2, :-2] * centred.shape[-1])
    return np.concatenate([totals[..., [WEIGHT, SQUARED_WEIGHT]], centred @ slopes], axis=-1)
