"""Recommends the plan with the lowest error among those that keep the budget and meet the targets."""

from dataclasses import replace

import numpy as np

from fieldcast.models.plans.constraints import PlanConstraints
from fieldcast.models.plans.evaluation import BudgetLimit, evaluate_designs
from fieldcast.models.plans.messages import RecommendationMessages, describe_phase_two_effect
from fieldcast.models.plans.planner_model import PlannerModel
from fieldcast.models.plans.results import Action, BudgetSource, Plan, Recommendation
from fieldcast.models.plans.scenario import DEFAULT_SCENARIO, Scenario
from fieldcast.models.plans.selection import Candidate, select_candidate
from fieldcast.models.plans.simulator import PlanSimulator
from fieldcast.models.survey.snapshot import Snapshot


def recommend_plan(
    model: PlannerModel, scenario: Scenario = DEFAULT_SCENARIO, previous: Recommendation | None = None
) -> Recommendation:
    """Evaluate all candidate designs under `scenario`. `previous` breaks ties and is used to explain a change."""
    constraints, simulator = model.constraints, PlanSimulator(model, scenario)
    designs, baseline = constraints.list_candidate_designs(scenario), constraints.build_baseline_design(scenario)
    evaluations, limit = evaluate_designs(simulator, designs)
    candidates = [Candidate.from_evaluation(evaluation, limit) for evaluation in evaluations]
    # A scenario can exclude the planned design, which is then listed only for comparison.
    allowed_candidates = candidates[: len(designs)]
    previous = previous if previous and previous.wave == constraints.wave and previous.best else None
    previous_design = previous.best.design if previous and previous.best else None

    best = select_candidate(allowed_candidates, constraints, baseline, previous_design)
    weighted_candidates = [
        _replace_with_weighted_mse(candidate, evaluation.error.weighted_mse)
        for candidate, evaluation in zip(allowed_candidates, evaluations, strict=False)
    ]
    weighted_best = select_candidate(weighted_candidates, constraints, best.plan.design, previous_design)
    tied = [
        other for other in allowed_candidates if other is not best and other.plan.feasible and other.is_tied_with(best)
    ]
    tied_designs = {candidate.plan.design for candidate in tied}
    plans = [replace(candidate.plan, tied_with_best=candidate.plan.design in tied_designs) for candidate in candidates]
    action = _determine_action(best.plan, constraints)

    evaluation = next(other for other in evaluations if other.design == best.plan.design)
    messages = RecommendationMessages(constraints, limit, action, best, candidates, allowed_candidates)
    effect = describe_phase_two_effect(simulator)
    is_over_budget = evaluation.has_costs and best.required_budget > limit.amount and not best.plan.feasible
    return Recommendation(
        wave=constraints.wave,
        as_of_week=constraints.week,
        action=action,
        reason=messages.format_reason(),
        notes=[*model.notes, *messages.list_notes(effect, weighted_best.plan)],
        best=best.plan,
        plans=sorted(plans, key=lambda plan: (plan.switch_week or np.inf, plan.fraction, plan.end_week)),
        headline=messages.format_headline(),
        currency=constraints.currency,
        budget=limit.amount if evaluation.has_costs else None,
        budget_source=_get_budget_source(limit, scenario) if evaluation.has_costs else None,
        budget_probability=limit.probability,
        budget_needed=best.required_budget if is_over_budget else None,
        target_interviews=constraints.target_interviews,
        target_response_rate=constraints.target_response_rate,
        spent=float(model.cost_to_date.mean()) if evaluation.has_costs else None,
        interviews_so_far=constraints.interview_count,
        open_cases=constraints.open_case_count,
        cost_to_complete=evaluation.cost_to_complete,
        phase2_effect=effect,
        tie=messages.summarise_tie(tied),
        weighting=messages.build_weighting_check(weighted_best.plan),
        change=messages.describe_change(previous) if previous else None,
        adopted=constraints.is_adopted,
    )


def build_unavailable_recommendation(snapshot: Snapshot, reason: str) -> Recommendation:
    return _build_empty_recommendation(snapshot, "unavailable", "No advice on the switch yet", reason)


def build_closed_recommendation(snapshot: Snapshot) -> Recommendation:
    wave = snapshot.wave
    reason = f"Wave {wave.name} ended with week {wave.weeks}, so there is nothing left to decide."
    return _build_empty_recommendation(snapshot, "closed", "This wave has ended", reason)


def _build_empty_recommendation(snapshot: Snapshot, action: Action, headline: str, reason: str) -> Recommendation:
    return Recommendation(
        snapshot.wave.name, snapshot.week, action, reason, [], None, [], headline, snapshot.settings.currency
    )


def _determine_action(best: Plan, constraints: PlanConstraints) -> Action:
    if constraints.in_phase_two:
        return "in_phase_two"
    if not best.feasible and not constraints.is_adopted:
        return "no_feasible_plan"
    is_switch_due = best.switch_week is not None and best.switch_week <= constraints.earliest_switch_week
    return "switch" if is_switch_due else "continue"


def _replace_with_weighted_mse(candidate: Candidate, weighted_mse: np.ndarray) -> Candidate:
    return replace(
        candidate,
        mse=candidate.plan.weighted_rmse**2,
        sensitivity_mse=np.broadcast_to(weighted_mse, candidate.sensitivity_mse.shape),
    )


def _get_budget_source(limit: BudgetLimit, scenario: Scenario) -> BudgetSource:
    return "planned_design" if limit.is_from_planned_design else "scenario" if scenario.budget else "wave"
