"""Selects the plan to recommend.

The optimum is often flat and a switch is irreversible, so near ties go to the planned or previous design.
"""

from dataclasses import dataclass

import numpy as np

from fieldcast.models.plans.constraints import PlanConstraints
from fieldcast.models.plans.evaluation import BudgetLimit, PlanEvaluation
from fieldcast.models.plans.results import Plan, PlanDesign

# Relative MSE differences treated as ties: always, and if a sensitivity case reverses the order.
TIE_TOLERANCE = 0.03
REVERSIBLE_TIE_TOLERANCE = 0.08
# Relative differences in interviews up to this are negligible.
INTERVIEW_TOLERANCE = 0.01
SQUARED_BIAS_MULTIPLIERS = np.array([0.5, 1.0, 2.0])


@dataclass(frozen=True)
class Candidate:
    """A plan with the statistics by which it is ranked."""

    plan: Plan
    sensitivity_mse: np.ndarray
    """(squared-bias multiplier, phase-two effect): the mean squared error in each sensitivity case."""
    mse: float
    mean_budget_usage: float
    required_budget: float

    @classmethod
    def from_evaluation(cls, evaluation: PlanEvaluation, limit: BudgetLimit) -> Candidate:
        plan, error = evaluation.summarise_plan(limit), evaluation.error
        sensitivity_mse = np.outer(SQUARED_BIAS_MULTIPLIERS, error.squared_bias) + error.variance
        return cls(
            plan,
            sensitivity_mse,
            plan.rmse**2,
            float(evaluation.budget_usage.mean()),
            evaluation.compute_required_budget(limit.probability),
        )

    def is_speculative(self, planned: Candidate) -> bool:
        """Return whether this extrapolated plan has too few interviews to replace a feasible `planned` design.

        It must not lose interviews, and must gain some if `planned` has no phase two.
        """
        margin = INTERVIEW_TOLERANCE if planned.plan.switch_week is None else -INTERVIEW_TOLERANCE
        min_interviews = (1 + margin) * planned.plan.interviews.mean
        return planned.plan.feasible and self.plan.extrapolated and self.plan.interviews.mean < min_interviews

    def is_tied_with(self, other: Candidate) -> bool:
        better, worse = sorted((self, other), key=lambda candidate: candidate.mse)
        mse_difference = worse.mse - better.mse
        is_reversible = bool((worse.sensitivity_mse <= better.sensitivity_mse).any())
        return mse_difference <= better.mse * (REVERSIBLE_TIE_TOLERANCE if is_reversible else TIE_TOLERANCE)


def select_candidate(
    candidates: list[Candidate], constraints: PlanConstraints, baseline: PlanDesign, previous: PlanDesign | None
) -> Candidate:
    """Return the feasible candidate to recommend, or the nearest to feasible if there is none.

    Ties go to `baseline`, then to `previous`, then to a switch that can be decided later.
    """
    planned = next((candidate for candidate in candidates if candidate.plan.design == baseline), None)
    if planned and (constraints.is_adopted or constraints.in_phase_two):
        return planned
    feasible = [
        candidate
        for candidate in candidates
        if candidate.plan.feasible and not (planned and candidate.is_speculative(planned))
    ]
    if not feasible:
        return _select_nearest_to_feasible(candidates, constraints)
    lowest_mse = min(feasible, key=lambda candidate: candidate.mse)
    tied = [candidate for candidate in feasible if candidate.is_tied_with(lowest_mse)]
    if planned and planned.plan.feasible:
        is_earlier_switch = _get_switch_week(lowest_mse) < _get_switch_week(planned)
        if planned.is_tied_with(lowest_mse) or (
            is_earlier_switch and (planned.sensitivity_mse[1] <= lowest_mse.sensitivity_mse[1]).any()
        ):
            return planned
    if previous_matches := [candidate for candidate in tied if candidate.plan.design == previous]:
        return previous_matches[0]
    deferrable = [candidate for candidate in tied if _get_switch_week(candidate) > constraints.earliest_switch_week]
    return min(deferrable or tied, key=lambda candidate: candidate.mse)


def _get_switch_week(candidate: Candidate) -> float:
    return candidate.plan.switch_week or np.inf


def compute_target_shortfall(plan: Plan, constraints: PlanConstraints) -> float:
    """Return the sum of the expected relative shortfalls from the targets; 0 if the plan meets them."""
    targets = (
        (plan.p_target_interviews, plan.interviews.mean, constraints.target_interviews),
        (plan.p_target_response_rate, plan.response_rate.mean, constraints.target_response_rate),
    )
    return sum(
        max(1 - mean / target, 1e-6) for probability, mean, target in targets if target and (probability or 0) < 0.5
    )


def _select_nearest_to_feasible(candidates: list[Candidate], constraints: PlanConstraints) -> Candidate:
    """Return the candidate with the smallest target shortfall, then the smallest required budget."""
    return min(
        candidates,
        key=lambda candidate: (compute_target_shortfall(candidate.plan, constraints), candidate.required_budget),
    )
