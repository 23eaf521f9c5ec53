"""User-facing text of a recommendation."""

from dataclasses import dataclass

import numpy as np
from babel.numbers import format_currency

from fieldcast.models.estimate import Estimate
from fieldcast.models.plans.constraints import PlanConstraints
from fieldcast.models.plans.evaluation import BudgetLimit
from fieldcast.models.plans.results import Action, PhaseTwoEffect, Plan, Recommendation, TieSummary, WeightingCheck
from fieldcast.models.plans.selection import Candidate, compute_target_shortfall
from fieldcast.models.plans.simulator import PlanSimulator

NUMBER_WORDS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")


@dataclass(frozen=True)
class RecommendationMessages:
    """Formats the headline, reason and notes that explain why `best` was selected."""

    constraints: PlanConstraints
    limit: BudgetLimit
    action: Action
    best: Candidate
    candidates: list[Candidate]
    allowed_candidates: list[Candidate]

    @property
    def planned_candidate(self) -> Candidate:
        return next(candidate for candidate in self.candidates if candidate.plan.planned)

    @property
    def has_costs(self) -> bool:
        return self.best.plan.cost is not None

    def format_headline(self) -> str:
        plan, constraints = self.best.plan, self.constraints
        if self.action == "in_phase_two":
            return f"Phase two is under way, with {_format_count(plan.end_week - constraints.week, 'week')} to go"
        if constraints.is_adopted:
            return (
                f"The switch is adopted: phase two follows up {_describe_subsample(plan)} from week {plan.switch_week}"
            )
        if self.action == "no_feasible_plan":
            if not compute_target_shortfall(plan, constraints):
                has_targets = constraints.target_interviews or constraints.target_response_rate
                return "No plan meets the targets within the budget" if has_targets else "No plan keeps the budget"
            return "No plan is likely to meet the targets"
        if plan.switch_week is None:
            return f"Continue to the end of week {plan.end_week}, with no phase two"
        if self.action == "switch":
            return f"Switch now: follow up {_describe_subsample(plan)} from week {plan.switch_week}"
        weeks_text = _format_count(plan.switch_week - constraints.week - 1, "more week")
        return f"Continue for {weeks_text}, then follow up {_describe_subsample(plan)}"

    def format_reason(self) -> str:
        best, planned, plan = self.best, self.planned_candidate, self.best.plan
        if self.action == "in_phase_two":
            return f"Phase two began in week {plan.switch_week}, and finishing it {self._describe_outcome(plan)}."
        if self.constraints.is_adopted:
            return f"The adopted switch {self._describe_outcome(plan)}."
        if self.action == "no_feasible_plan":
            return f"The nearest plan, {_describe_plan(plan)}, {self._describe_shortfalls(best)}."
        if not plan.planned and not planned.plan.feasible:
            violation = self._describe_violation(planned)
            return f"The planned design {violation}, while {_describe_plan(plan)} {self._describe_outcome(plan)}."
        if not plan.planned:
            error_comparison = _describe_rmse_difference(plan, planned.plan)
            subject = _describe_plan(plan).capitalize()
            return f"{subject} has {error_comparison} the planned design, and {self._describe_outcome(plan)}."
        earliest_switch_plan = next(
            (candidate.plan for candidate in self.candidates if candidate.plan.switch_next and candidate is not best),
            None,
        )
        if earliest_switch_plan and earliest_switch_plan.rmse > 1.01 * plan.rmse:
            error_comparison = _describe_rmse_difference(earliest_switch_plan, plan)
            comparison = f"switching in week {earliest_switch_plan.switch_week} would have {error_comparison} that"
        elif any(
            other.plan.feasible and other.mse < best.mse and other.is_speculative(best) for other in self.candidates
        ):
            comparison = "plans that might have less error rest on a gain that no wave has shown"
        else:
            comparison = "no other plan within reach has clearly less error"
        return f"The planned design {self._describe_outcome(plan)}, and {comparison}."

    def list_notes(self, effect: PhaseTwoEffect, weighted_best: Plan) -> list[str]:
        notes, plan = [], self.best.plan
        if not self.has_costs:
            notes.append(
                "No pay rate is known, so costs are blank and no budget can be checked. Plans may take no more hours "
                "than the planned design. Set an hourly rate to compare their costs."
            )
        elif self.limit.is_from_planned_design:
            notes.append(
                "The wave has no budget, so plans may cost up to the amount that the planned design has "
                f"{_format_probability(self.limit.probability)} chance of staying within."
            )
        if effect.source != "learnt":
            notes.append(effect.explanation)
        if not plan.feasible and self.action != "no_feasible_plan":
            notes.append(f"As it stands, this plan {self._describe_violation(self.best)}.")
        if weighted_best.design != plan.design:
            notes.append(self.build_weighting_check(weighted_best).explanation)
        return notes

    def summarise_tie(self, tied: list[Candidate]) -> TieSummary | None:
        if not tied:
            return None
        cheapest = min([self.best, *tied], key=lambda candidate: candidate.mean_budget_usage)
        saving = self.best.mean_budget_usage - cheapest.mean_budget_usage
        prefix = f"On error, {_format_count(len(tied), 'other plan')} cannot be told apart from this one"
        if cheapest is self.best:
            explanation = f"{prefix}, which costs least."
        else:
            amount = self._format_amount(saving) if self.has_costs else f"{saving:,.0f} hours"
            explanation = f"{prefix}; {_describe_plan(cheapest.plan)} would save about {amount}."
        return TieSummary(len(tied), cheapest.plan.design, saving if self.has_costs else None, explanation)

    def build_weighting_check(self, weighted_best: Plan) -> WeightingCheck:
        changes_advice = weighted_best.design != self.best.plan.design
        conclusion = f"{_describe_plan(weighted_best)} would be better" if changes_advice else "the advice is the same"
        return WeightingCheck(
            changes_advice, weighted_best.design, f"If the estimates are weighted for nonresponse, {conclusion}."
        )

    def describe_change(self, previous: Recommendation) -> str | None:
        """Return why the recommendation differs from `previous`, or None if it does not."""
        previous_plan, plan = previous.best, self.best.plan
        if previous_plan is None:
            return None
        prefix = f"As of week {previous.as_of_week} the advice was {_describe_plan(previous_plan)}"
        if previous_plan.design == plan.design:
            if previous_plan.feasible == plan.feasible:
                return None
            feasibility_text = (
                "it is now within reach" if plan.feasible else f"it now {self._describe_violation(self.best)}"
            )
            return f"{prefix}; {feasibility_text}."
        reevaluated = next(
            (candidate for candidate in self.allowed_candidates if candidate.plan.design == previous_plan.design), None
        )
        if self.constraints.is_adopted or self.constraints.in_phase_two:
            explanation = f"the wave has since committed to {_describe_plan(plan)}"
        elif reevaluated is None:
            explanation = "that plan is no longer open"
        elif not reevaluated.plan.feasible and previous_plan.feasible:
            cause = self._describe_change_cause(previous, previous_plan, reevaluated.plan)
            explanation = f"{cause}that plan now {self._describe_violation(reevaluated)}"
        elif (
            any(earlier_plan.design == plan.design and not earlier_plan.feasible for earlier_plan in previous.plans)
            and plan.feasible
        ):
            cause = self._describe_change_cause(previous, previous_plan, reevaluated.plan)
            explanation = f"{cause}{_describe_plan(plan)} has come within reach"
        elif not plan.feasible:
            explanation = f"{_describe_plan(plan)} now comes nearer"
        elif plan.planned and plan.rmse >= reevaluated.plan.rmse:
            explanation = "its gain over the planned design is no longer clear"
        else:
            error_comparison = _describe_rmse_difference(plan, reevaluated.plan)
            explanation = f"on the latest data {_describe_plan(plan)} has {error_comparison} that"
        return f"{prefix}; {explanation}."

    def _describe_change_cause(self, previous: Recommendation, previous_plan: Plan, current_plan: Plan) -> str:
        if previous.budget and not self.limit.is_from_planned_design and previous.budget != self.limit.amount:
            previous_budget = self._format_amount(previous.budget, exact=True)
            return f"the budget has gone from {previous_budget} to {self._budget_text}, and "
        if previous_plan.cost and current_plan.cost:
            cost_increase = current_plan.cost.mean - previous_plan.cost.mean
            if abs(cost_increase) > 0.002 * current_plan.cost.mean:
                direction = "risen" if cost_increase > 0 else "fallen"
                return f"its expected cost has {direction} by {self._format_amount(abs(cost_increase))}, and "
        return ""

    def _describe_outcome(self, plan: Plan) -> str:
        text = f"should bring the wave to {plan.interviews.mean:,.0f} interviews by {plan.end_date.day} "
        text += f"{plan.end_date:%B}"
        if plan.cost is None or plan.p_within_budget is None:
            return f"{text} for {plan.hours.mean:,.0f} more hours"
        text += f" for {self._format_amount(plan.cost.mean)}"
        if self.limit.is_from_planned_design:
            return text
        return f"{text}, with {_format_probability(plan.p_within_budget)} chance of keeping the budget"

    def _describe_violation(self, candidate: Candidate) -> str:
        plan = candidate.plan
        if compute_target_shortfall(plan, self.constraints):
            return self._describe_missed_targets(plan)
        if plan.p_within_budget is None:
            return "takes more hours than the planned design"
        return f"has {_format_probability(plan.p_within_budget)} chance of keeping the budget of {self._budget_text}"

    def _describe_shortfalls(self, candidate: Candidate) -> str:
        shortfalls = (
            [self._describe_missed_targets(candidate.plan)]
            if compute_target_shortfall(candidate.plan, self.constraints)
            else []
        )
        if candidate.required_budget > self.limit.amount and self.has_costs:
            required_budget = self._format_amount(
                np.ceil(candidate.required_budget / self._rounding_unit) * self._rounding_unit
            )
            shortfalls.append(f"would take a budget of {required_budget} rather than {self._budget_text}")
        return ", and ".join(shortfalls) or self._describe_violation(candidate)

    def _describe_missed_targets(self, plan: Plan) -> str:
        constraints, missed_targets = self.constraints, []
        if plan.p_target_interviews is not None and plan.p_target_interviews < 0.5:
            missed_targets.append(
                f"{plan.interviews.mean:,.0f} interviews against a target of {constraints.target_interviews:,.0f}"
            )
        if plan.p_target_response_rate is not None and plan.p_target_response_rate < 0.5:
            rate, target = plan.response_rate.mean, constraints.target_response_rate
            missed_targets.append(f"a response rate of {rate:.1%} against a target of {target:.1%}")
        return f"is expected to reach {' and '.join(missed_targets)}"

    @property
    def _rounding_unit(self) -> int:
        """Rounds to three significant figures of the budget, since users without access to pay see this text."""
        return 10 ** max(int(np.log10(max(self.limit.amount, 1))) - 2, 0)

    @property
    def _budget_text(self) -> str:
        return self._format_amount(self.limit.amount, exact=not self.limit.is_from_planned_design)

    def _format_amount(self, amount: float, exact: bool = False) -> str:
        """Format `amount` as currency, rounded to `_rounding_unit` unless `exact`."""
        rounded = amount if exact else round(amount / self._rounding_unit) * self._rounding_unit or amount
        return format_currency(rounded, self.constraints.currency, "¤#,##0", locale="en_US", currency_digits=False)


def describe_phase_two_effect(simulator: PlanSimulator) -> PhaseTwoEffect:
    constraints = simulator.constraints
    if assumed_effect := simulator.assumed_effect:
        is_from_scenario = simulator.scenario.phase2_effect is not None
        explanation = (
            f"Phase two is assumed to multiply the odds of cooperating by {assumed_effect:.2g}, "
            f"as set in {'this scenario' if is_from_scenario else 'the settings'}."
        )
        return PhaseTwoEffect(
            Estimate(assumed_effect, assumed_effect, assumed_effect),
            "scenario" if is_from_scenario else "settings",
            explanation,
        )
    interview_model = simulator.model.transitions.logit_models["interview"]
    odds_ratio = Estimate(
        *np.exp(interview_model.phase_two_effect + 1.96 * interview_model.phase_two_sd * np.array([0, -1, 1])).tolist()
    )
    interval = f"{odds_ratio.low:.1f} to {odds_ratio.high:.1f}"
    effect_text = f"the odds that a contact ends in an interview by {odds_ratio.mean:.1f} ({interval})"
    sources = [_format_count(len(constraints.earlier_designs), "earlier wave")] * bool(constraints.earlier_designs)
    sources += ["this wave so far"] * constraints.in_phase_two
    if sources:
        return PhaseTwoEffect(
            odds_ratio, "learnt", f"Judging by {' and '.join(sources)}, phase two multiplies {effect_text}."
        )
    explanation = f"No earlier wave had a phase two, so it is assumed to multiply {effect_text}. You can change this."
    return PhaseTwoEffect(odds_ratio, "default", explanation)


def _format_count(count: int, noun: str) -> str:
    return f"{NUMBER_WORDS[count] if count < len(NUMBER_WORDS) else count} {noun}{'' if count == 1 else 's'}"


def _describe_subsample(plan: Plan) -> str:
    return "all open cases" if plan.fraction == 1 else f"{plan.fraction:.0%} of open cases"


def _describe_plan(plan: Plan) -> str:
    if plan.switch_week is None:
        return "finishing without a phase two"
    return f"switching in week {plan.switch_week} on {_describe_subsample(plan)}"


def _format_probability(probability: float) -> str:
    """Format a probability with its indefinite article. Finite draws cannot support 0% or 100%."""
    percent = round(probability * 100)
    if not 0 < percent < 100:
        return "more than a 99%" if percent else "less than a 1%"
    return f"{'an' if percent in (8, 11, 18) or percent // 10 == 8 else 'a'} {percent}%"


def _describe_rmse_difference(plan: Plan, reference: Plan) -> str:
    relative_difference = plan.rmse / reference.rmse - 1
    if abs(relative_difference) < 0.005:
        return "about the same error as"
    return f"{abs(relative_difference):.0%} {'more' if relative_difference > 0 else 'less'} error than"
