"""The planner's result types, as stored in runs and published by the API."""

from dataclasses import dataclass, field
from datetime import date
from typing import Literal

from fieldcast.models.estimate import Estimate

Action = Literal["continue", "switch", "no_feasible_plan", "in_phase_two", "closed", "unavailable"]
BudgetSource = Literal["wave", "scenario", "planned_design"]


@dataclass(frozen=True)
class PlanDesign:
    """The parameters that identify a plan. With no `switch_week`, the wave has no phase two."""

    switch_week: int | None
    end_week: int
    fraction: float


@dataclass(frozen=True)
class CostBreakdown:
    """Expected amounts that sum to a plan's mean cost; all except `spent` are future costs."""

    spent: float
    pay: float
    mailings: float
    incentives: float


@dataclass(frozen=True)
class Plan:
    """A design's forecast outcomes.

    `cost` and `interviews` are for the whole wave. Errors are in standard deviations of the key variables.
    """

    switch_week: int | None
    end_week: int
    decide_by: date | None
    """The last day on which the switch can be decided, given the lead time."""
    fraction: float
    cost: Estimate | None
    interviews: Estimate
    phase2_hours: Estimate
    """Remaining phase-two hours of the current roster; `cost` also includes future hires."""
    response_rate: Estimate
    rmse: float
    p_within_budget: float | None
    feasible: bool
    extrapolated: bool
    label: str
    decide_by_week: int | None
    """The week that ends on `decide_by`."""
    end_date: date
    hours: Estimate
    """Remaining hours in both phases."""
    cost_parts: CostBreakdown | None
    budget_needed: float | None
    """The quantile of `cost` at the budget probability."""
    phase2_cases: float
    p_target_interviews: float | None
    p_target_response_rate: float | None
    bias: float
    """The square root of the expected squared bias, so that rmse² = bias² + variance."""
    variance: float
    weighted_rmse: float
    """The root mean squared error after nonresponse weighting on the covariates."""
    extrapolation: str | None
    """Why the plan is extrapolated, in a sentence."""
    planned: bool
    """Whether this is the wave's planned design or its adopted switch."""
    switch_next: bool
    """Whether this is the planned design moved to the earliest possible switch week."""
    tied_with_best: bool = False

    @property
    def design(self) -> PlanDesign:
        return PlanDesign(self.switch_week, self.end_week, self.fraction)


@dataclass(frozen=True)
class PhaseTwoEffect:
    """The phase-two effect used in the simulation, and its source."""

    odds_ratio: Estimate
    """The odds of an interview given contact in phase two, relative to phase one."""
    source: Literal["learnt", "default", "settings", "scenario"]
    explanation: str


@dataclass(frozen=True)
class TieSummary:
    """The number of plans with `tied_with_best`, and the cheapest among them and the best plan."""

    plans: int
    cheapest: PlanDesign
    saving: float | None
    explanation: str


@dataclass(frozen=True)
class WeightingCheck:
    """The recommended design if plans are ranked by their error after nonresponse weighting."""

    changes_advice: bool
    best: PlanDesign
    explanation: str


@dataclass(frozen=True)
class Recommendation:
    """The recommended action and plan, with all candidate plans."""

    wave: str
    as_of_week: int
    action: Action
    reason: str
    notes: list[str]
    best: Plan | None
    plans: list[Plan]
    headline: str
    """Has no final full stop, so that it can precede `reason` or serve as a title."""
    currency: str
    budget: float | None = None
    """The limit applied: the scenario's or the wave's budget, else the planned design's `budget_needed`."""
    budget_source: BudgetSource | None = None
    budget_probability: float | None = None
    budget_needed: float | None = None
    """The budget that `best` requires; set only if `best` is infeasible and over budget."""
    target_interviews: float | None = None
    target_response_rate: float | None = None
    spent: float | None = None
    interviews_so_far: int | None = None
    open_cases: int | None = None
    cost_to_complete: Estimate | None = None
    """The remaining cost under `best`."""
    phase2_effect: PhaseTwoEffect | None = None
    tie: TieSummary | None = None
    weighting: WeightingCheck | None = None
    change: str | None = None
    """Why the recommendation differs from the previous one; None if it does not."""
    adopted: bool = False
    """Whether the switch has been adopted and its subsample drawn."""


@dataclass(frozen=True)
class ForecastWeek:
    """One future week. `interviews` and `spending` are cumulative for the wave; `hours` is not."""

    week: int
    phase: int
    hours: Estimate
    interviews: Estimate
    spending: Estimate | None
    open_cases: float
    """The expected number of active cases at the start of the week."""
    marginal_cost: float | None
    """The week's expected cost divided by its expected interviews."""


@dataclass(frozen=True)
class InterviewerLoad:
    """One interviewer's forecast hours and caseload under a plan."""

    interviewer_id: str
    hours: Estimate
    """The total over the plan's remaining weeks."""
    phase2_hours: Estimate
    phase2_cost: Estimate | None
    open_cases: float
    phase2_cases: float


@dataclass(frozen=True)
class PlanForecast:
    """One plan's forecast by week and by interviewer."""

    plan: Plan
    weeks: list[ForecastWeek]
    interviewers: list[InterviewerLoad]
    cost_to_complete: Estimate | None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class WeeklySpending:
    """One completed week. Pay and cost are None without pay rates; interviews are None without calls."""

    week: int
    phase: int
    hours: float
    pay: float | None
    mailings: float
    incentives: float
    cost: float | None
    interviews: int | None
    cumulative_cost: float | None
    """Includes the wave's `other_costs`, which count from its start."""
    cumulative_interviews: int | None
    marginal_cost: float | None


@dataclass(frozen=True)
class Spending:
    """A wave's actual cost and interviews to date."""

    wave: str
    weeks: list[WeeklySpending]
    other_costs: float
    total: float | None
    interviews: int | None
