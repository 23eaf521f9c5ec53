"""Forecasts one plan by week and by interviewer."""

import numpy as np

from fieldcast.models.estimate import Estimate
from fieldcast.models.plans.evaluation import PlanEvaluation, evaluate_designs
from fieldcast.models.plans.planner_model import PlannerModel
from fieldcast.models.plans.results import ForecastWeek, InterviewerLoad, PlanDesign, PlanForecast
from fieldcast.models.plans.roster_hours import RosterHours
from fieldcast.models.plans.scenario import DEFAULT_SCENARIO, Scenario
from fieldcast.models.plans.simulator import PlanSimulator


def forecast_plan(
    model: PlannerModel, design: PlanDesign | None = None, scenario: Scenario = DEFAULT_SCENARIO
) -> PlanForecast:
    """Forecast `design`; by default the planned design with the scenario's fraction and phase-two length."""
    (evaluation, *_), limit = evaluate_designs(
        PlanSimulator(model, scenario), [design or model.constraints.build_baseline_design(scenario)]
    )
    return PlanForecast(
        evaluation.summarise_plan(limit),
        _summarise_weeks(evaluation),
        _summarise_interviewers(evaluation),
        evaluation.cost_to_complete,
        model.notes,
    )


def simulate_case_costs(
    model: PlannerModel, weeks: list[int], design: PlanDesign | None = None, scenario: Scenario = DEFAULT_SCENARIO
) -> np.ndarray:
    """Return the cost of mailings and incentives in `weeks`, for each draw of the hours forecast."""
    (evaluation, *_), _ = evaluate_designs(
        PlanSimulator(model, scenario), [design or model.constraints.build_baseline_design(scenario)]
    )
    is_selected_week = np.isin(evaluation.stack_weekly("number"), weeks)
    return (is_selected_week @ (evaluation.mailings + evaluation.incentives))[model.staff.thinned_draw_index]


def _summarise_weeks(evaluation: PlanEvaluation) -> list[ForecastWeek]:
    model = evaluation.simulator.model
    cumulative_interviews = model.constraints.interview_count + evaluation.interviews.cumsum(axis=0)
    cumulative_cost = model.cost_to_date + evaluation.weekly_cost.cumsum(axis=0)
    weeks = []
    for index, week in enumerate(evaluation.result.weeks):
        cost, new_interviews = evaluation.weekly_cost[index].mean(), evaluation.interviews[index].mean()
        weeks.append(
            ForecastWeek(
                week=week.number,
                phase=week.phase,
                hours=Estimate.from_draws(week.hours),
                interviews=Estimate.from_draws(cumulative_interviews[index]),
                spending=Estimate.from_draws(cumulative_cost[index]) if evaluation.has_costs else None,
                open_cases=float(week.open_cases.sum()),
                marginal_cost=float(cost / new_interviews) if evaluation.has_costs and new_interviews >= 0.5 else None,
            )
        )
    return weeks


def _summarise_interviewers(evaluation: PlanEvaluation) -> list[InterviewerLoad]:
    staff, weeks, is_phase_two = evaluation.simulator.staff, evaluation.result.weeks, evaluation.is_phase_two
    allocation = evaluation.simulator.group_staffing.allocation[: len(weeks)]
    hours_factor = np.einsum("wid,wd->iw", allocation, evaluation.stack_weekly("hours_factor"))

    def adjust_to_plan(values: np.ndarray) -> np.ndarray:
        return np.where(is_phase_two, values[1, ..., : len(weeks)], values[0, ..., : len(weeks)]) * hours_factor

    def allocate_open_cases(index: int) -> np.ndarray:
        """Split each group's open cases among its interviewers, by current cases or else by hours."""
        hours = staff.hours[..., index:].mean(axis=(0, 1, 3))
        allocated_hours = allocation[index] * (hours[:, None] + 1e-9)
        is_own_group = staff.caseload_group[:, None] == np.arange(allocation.shape[2])
        case_weights = is_own_group * (staff.open_case_counts * (hours > 0))[:, None]
        case_weights = (
            case_weights / np.maximum(case_weights.sum(axis=0), 1e-9) * (allocated_hours * is_own_group).sum(axis=0)
        )
        weights = np.where(is_own_group, case_weights, allocated_hours)
        return weights / np.maximum(weights.sum(axis=0), 1e-12) @ weeks[index].open_cases

    roster = evaluation.unmodified_forecast_hours or RosterHours.from_draws(
        adjust_to_plan(staff.hours), adjust_to_plan(staff.pay), is_phase_two
    )
    phase_two_cases = allocate_open_cases(int(is_phase_two.argmax())) * is_phase_two.any()
    return [
        InterviewerLoad(
            interviewer_id=interviewer_id,
            hours=Estimate(*roster.hours[index].tolist()),
            phase2_hours=Estimate(*roster.phase_two_hours[index].tolist()),
            phase2_cost=Estimate(*roster.phase_two_cost[index].tolist()) if evaluation.has_costs else None,
            open_cases=float(staff.open_case_counts[index]),
            phase2_cases=float(phase_two_cases[index]),
        )
        for index, interviewer_id in enumerate(staff.interviewers)
    ]
