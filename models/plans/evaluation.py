"""Computes a simulated plan's cost, interviews, response rate and mean squared error."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fieldcast.models.estimate import Estimate
from fieldcast.models.fieldwork.dispositions import DispositionCode
from fieldcast.models.fieldwork.rates import compute_response_rate, estimate_eligible_total
from fieldcast.models.plans.error_model import MseComponents
from fieldcast.models.plans.markov_chain import INTERVIEWED
from fieldcast.models.plans.results import CostBreakdown, Plan, PlanDesign
from fieldcast.models.plans.roster_hours import RosterHours
from fieldcast.models.plans.simulator import EFFECT_WEIGHTS, PlanSimulator, SimulationResult
from fieldcast.models.plans.spending import compute_prepaid_incentives


@dataclass(frozen=True)
class BudgetLimit:
    """A ceiling that a plan must keep with `probability`: total cost, or remaining hours if no pay rate is known."""

    amount: float
    probability: float
    is_from_planned_design: bool


@dataclass(frozen=True)
class PlanEvaluation:
    """Posterior draws of one design's outcomes. Arrays are (week, draw) or (draw,)."""

    simulator: PlanSimulator
    result: SimulationResult

    @property
    def design(self) -> PlanDesign:
        return self.result.design

    def stack_weekly(self, field_name: str) -> np.ndarray:
        return np.array([getattr(week, field_name) for week in self.result.weeks])

    @cached_property
    def is_phase_two(self) -> np.ndarray:
        return self.stack_weekly("phase") == 2

    @cached_property
    def interviews(self) -> np.ndarray:
        cumulative_interviews = np.minimum(
            self.stack_weekly("interviews").cumsum(axis=0), self.simulator.model.cohorts.case_counts.sum()
        )
        return np.diff(cumulative_interviews, axis=0, prepend=0)

    @cached_property
    def mailings(self) -> np.ndarray:
        return np.outer(self._is_switch_week, self.result.selected_count * self.simulator.prices.phase2_mailing)

    @cached_property
    def incentives(self) -> np.ndarray:
        prices = self.simulator.prices
        price_per_interview = np.where(self.is_phase_two, prices.phase_two_incentive, prices.interview)
        prepaid_cost = np.outer(
            self._is_switch_week,
            compute_prepaid_incentives(prices, self.result.selected_count, self.result.screened_count),
        )
        return self.interviews * price_per_interview[:, None] + prepaid_cost

    @property
    def _is_switch_week(self) -> np.ndarray:
        return self.stack_weekly("number") == self.design.switch_week

    @cached_property
    def weekly_cost(self) -> np.ndarray:
        return self.stack_weekly("pay") + self.mailings + self.incentives

    @cached_property
    def total_cost(self) -> np.ndarray:
        return self.simulator.model.cost_to_date + self.weekly_cost.sum(axis=0)

    @cached_property
    def has_costs(self) -> bool:
        return bool(np.isfinite(self.total_cost).all())

    @cached_property
    def budget_usage(self) -> np.ndarray:
        """The quantity that a `BudgetLimit` applies to: total cost, or remaining hours."""
        return self.total_cost if self.has_costs else self.stack_weekly("hours").sum(axis=0)

    @cached_property
    def error(self) -> MseComponents:
        result = self.result
        return self.simulator.model.error_model.compute_mse(
            result.non_pool_counts[INTERVIEWED], result.pool_counts[INTERVIEWED], result.fraction
        )

    @property
    def response_rate(self) -> np.ndarray:
        """Draws of weighted RR3, linearised in the interview count around the expected dispositions."""
        model, result = self.simulator.model, self.result
        cohorts, has_screener = model.cohorts, model.transitions.has_screener
        case_counts = result.non_pool_counts + EFFECT_WEIGHTS @ result.pool_counts
        disposition_totals = np.maximum(
            cohorts.resolved_totals + cohorts.disposition_matrix.T @ case_counts @ cohorts.weight, 0
        )
        interviews = self.interviews
        subsample_weight = np.where(self.is_phase_two, 1 / result.fraction, 1)
        interview_deviation = subsample_weight @ (interviews - interviews.mean(axis=1)[:, None])
        new_interviews = case_counts[INTERVIEWED]
        weight_per_interview = (
            cohorts.disposition_matrix[INTERVIEWED, DispositionCode.I]
            * (new_interviews @ cohorts.weight)
            / max(new_interviews.sum(), 1e-9)
        )
        eligible_weight = max(float(estimate_eligible_total(disposition_totals, has_screener)), 1e-9)
        expected_rate = compute_response_rate(disposition_totals, has_screener)
        return np.clip(expected_rate + interview_deviation * weight_per_interview / eligible_weight, 0, 1)

    def summarise_plan(self, limit: BudgetLimit) -> Plan:
        constraints, design, error = self.simulator.constraints, self.design, self.error
        interviews, response_rate_draws = constraints.interview_count + self.interviews.sum(axis=0), self.response_rate
        hours, is_planned = self.stack_weekly("hours"), design == constraints.planned_design
        p_within_budget = float(np.mean(self.budget_usage <= limit.amount))
        is_affordable = p_within_budget >= limit.probability or (is_planned and limit.is_from_planned_design)
        p_target_interviews = _compute_target_probability(interviews, constraints.target_interviews)
        p_target_response_rate = _compute_target_probability(response_rate_draws, constraints.target_response_rate)
        squared_bias, variance = EFFECT_WEIGHTS @ error.squared_bias, EFFECT_WEIGHTS @ error.variance
        decision_week = None
        if design.switch_week is not None:
            decision_week = design.switch_week - 1 - constraints.phase2.lead_weeks
        earliest_design = constraints.build_design(
            constraints.earliest_switch_week, self._baseline_fraction, self.simulator.scenario
        )
        extrapolation, forecast_hours = constraints.describe_extrapolation(design), self.unmodified_forecast_hours
        phase_two_hours = (
            forecast_hours.total_phase_two if forecast_hours else Estimate.from_draws(self.is_phase_two @ hours)
        )
        meets_targets = all(p is None or p >= 0.5 for p in (p_target_interviews, p_target_response_rate))
        return Plan(
            switch_week=design.switch_week,
            end_week=design.end_week,
            decide_by=None if decision_week is None else constraints.get_week_end_date(decision_week),
            fraction=design.fraction,
            cost=Estimate.from_draws(self.total_cost) if self.has_costs else None,
            interviews=Estimate.from_draws(interviews),
            phase2_hours=phase_two_hours,
            response_rate=Estimate.from_draws(response_rate_draws),
            rmse=float(np.sqrt(squared_bias + variance)),
            p_within_budget=p_within_budget if self.has_costs else None,
            feasible=is_affordable and meets_targets,
            extrapolated=extrapolation is not None,
            label=format_design_label(design),
            decide_by_week=decision_week,
            end_date=constraints.get_week_end_date(design.end_week),
            hours=forecast_hours.total if forecast_hours else Estimate.from_draws(hours.sum(axis=0)),
            cost_parts=self._compute_cost_breakdown() if self.has_costs else None,
            budget_needed=self.compute_required_budget(limit.probability) if self.has_costs else None,
            phase2_cases=next((float(week.open_cases.sum()) for week in self.result.weeks if week.phase == 2), 0.0),
            p_target_interviews=p_target_interviews,
            p_target_response_rate=p_target_response_rate,
            bias=float(np.sqrt(squared_bias)),
            variance=float(variance),
            weighted_rmse=float(np.sqrt(EFFECT_WEIGHTS @ error.weighted_mse)),
            extrapolation=extrapolation,
            planned=is_planned,
            switch_next=design == earliest_design,
        )

    @property
    def unmodified_forecast_hours(self) -> RosterHours | None:
        """The hours forecast's summary, or None if the design, staff or pay differ from its own."""
        model, scenario = self.simulator.model, self.simulator.scenario
        has_staff_changes = (
            scenario.staff_leaving or scenario.staff_added or scenario.pay_change or scenario.hourly_rate is not None
        )
        return model.planned_hours if self.design == model.planned_design and not has_staff_changes else None

    def compute_required_budget(self, probability: float) -> float:
        return float(np.quantile(self.budget_usage, probability, method="higher"))

    @property
    def cost_to_complete(self) -> Estimate | None:
        return Estimate.from_draws(self.weekly_cost.sum(axis=0)) if self.has_costs else None

    @property
    def _baseline_fraction(self) -> float:
        return self.simulator.scenario.fraction or self.simulator.constraints.planned_design.fraction

    def _compute_cost_breakdown(self) -> CostBreakdown:
        remaining_costs = (self.stack_weekly("pay"), self.mailings, self.incentives)
        return CostBreakdown(
            float(self.simulator.model.cost_to_date.mean()),
            *(float(component.sum(axis=0).mean()) for component in remaining_costs),
        )


def evaluate_designs(simulator: PlanSimulator, designs: list[PlanDesign]) -> tuple[list[PlanEvaluation], BudgetLimit]:
    """Evaluate `designs`, with the planned design appended if absent, and return them with the budget limit."""
    constraints, scenario = simulator.constraints, simulator.scenario
    designs = list(dict.fromkeys([*designs, constraints.planned_design]))
    evaluations = [PlanEvaluation(simulator, result) for result in simulator.simulate(designs)]
    planned_evaluation = evaluations[designs.index(constraints.planned_design)]
    probability = scenario.budget_probability or constraints.planner.budget_probability
    budget = scenario.budget or constraints.budget
    if budget is None or not planned_evaluation.has_costs:
        return evaluations, BudgetLimit(planned_evaluation.compute_required_budget(probability), probability, True)
    return evaluations, BudgetLimit(budget, probability, False)


def format_design_label(design: PlanDesign) -> str:
    if design.switch_week is None:
        return "No phase two"
    return f"Switch in week {design.switch_week} on {design.fraction:.0%}, end in week {design.end_week}"


def _compute_target_probability(draws: np.ndarray, target: float | None) -> float | None:
    return None if target is None else float(np.mean(draws >= target))
