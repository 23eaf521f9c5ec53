"""Draws of hours and pay by interviewer and by caseload group, under a scenario's staffing changes."""

from dataclasses import dataclass, replace

import numpy as np

from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.hours.draws import HoursDraws
from fieldcast.models.plans.cohorts import UNASSIGNED, CohortAssignment
from fieldcast.models.plans.scenario import Scenario

MAX_DRAW_COUNT = 480
MIN_DRAW_COUNT = 120
MAX_ARRAY_SIZE = 500_000
MIN_ACTIVE_WEEKLY_HOURS = 0.25


@dataclass(frozen=True)
class StaffDraws:
    """A thinned set of draws from the hours forecast, with each interviewer's costs and caseload."""

    interviewers: list[str]
    weeks: list[int]
    hours: np.ndarray
    """(phase, draw, interviewer, week)."""
    hourly_cost: np.ndarray
    """(interviewer, week)."""
    expenses_per_hour: np.ndarray
    field_fraction: np.ndarray
    productivity_factor: np.ndarray
    """(interviewer,): effort per field hour relative to the average."""
    caseload_group: np.ndarray
    open_case_counts: np.ndarray
    hire_fraction: np.ndarray
    """(week,): the fraction that future hires add to pay and field hours."""
    thinned_draw_index: np.ndarray
    """For each draw of the hours forecast, the index of the thinned draw that represents it."""

    @property
    def pay(self) -> np.ndarray:
        return self.hours * (self.hourly_cost + self.expenses_per_hour[:, :, None])


@dataclass(frozen=True)
class CaseloadGroupStaffing:
    """Staffing of each caseload group. `hours`, `pay` and `field_hours` are (phase, week, draw, caseload group)."""

    hours: np.ndarray
    pay: np.ndarray
    field_hours: np.ndarray
    productivity_factor: np.ndarray
    """(week, caseload group), as is `headcount`."""
    headcount: np.ndarray
    allocation: np.ndarray
    """(week, interviewer, caseload group): the fraction of each interviewer's hours."""


def thin_draws(
    draws: HoursDraws, productivity_factor: np.ndarray, assignment: CohortAssignment, hire_fraction: np.ndarray
) -> StaffDraws:
    """Keep draws at evenly spaced quantiles of total hours, rescaled to preserve the forecast's means."""
    all_hours = np.stack([draws.phase_one, draws.phase_two]).astype(np.float32)
    draw_count = int(np.clip(MAX_ARRAY_SIZE // max(all_hours[:, 0].size, 1), MIN_DRAW_COUNT, MAX_DRAW_COUNT))
    order = np.argsort(all_hours.sum(axis=(0, 2, 3)), kind="stable")
    draw_indices = order[((np.arange(draw_count) + 0.5) * len(order) / draw_count).astype(int)]
    hours = all_hours[:, draw_indices]
    hours *= all_hours.mean(axis=1, keepdims=True) / np.maximum(hours.mean(axis=1, keepdims=True), 1e-6)
    return StaffDraws(
        interviewers=list(draws.interviewers),
        weeks=[int(week) for week in draws.weeks],
        hours=hours,
        hourly_cost=draws.hourly_cost.astype(np.float32),
        expenses_per_hour=draws.expenses_per_hour[draw_indices].astype(np.float32),
        field_fraction=draws.field_fraction,
        productivity_factor=productivity_factor,
        caseload_group=assignment.group_by_interviewer,
        open_case_counts=assignment.open_case_counts,
        hire_fraction=hire_fraction.astype(np.float32),
        thinned_draw_index=((np.argsort(order) + 0.5) * draw_count / len(order)).astype(np.int32),
    )


def apply_staffing_scenario(staff: StaffDraws, scenario: Scenario, overhead_rate: float) -> StaffDraws:
    """Return `staff` with the scenario's leavers, hires and pay changes."""
    if unknown_ids := sorted(set(scenario.staff_leaving) - set(staff.interviewers)):
        raise InsufficientDataError(
            f"These interviewers are not on the roster, so they cannot leave: {', '.join(unknown_ids)}.",
            reason="interviewer-not-on-roster",
        )
    is_changed_week = np.array(staff.weeks) >= (scenario.staff_from_week or 0)
    is_leaving = np.isin(staff.interviewers, scenario.staff_leaving)
    if scenario.staff_added:
        staff = _add_hires(staff, scenario.staff_added, is_changed_week)
        is_leaving = np.append(is_leaving, np.zeros(scenario.staff_added, bool))
    hourly_cost = staff.hourly_cost
    if scenario.hourly_rate is not None:
        hourly_cost = np.full_like(hourly_cost, scenario.hourly_rate * (1 + overhead_rate))
    return replace(
        staff,
        hours=staff.hours * ~np.outer(is_leaving, is_changed_week),
        hourly_cost=hourly_cost * (1 + (scenario.pay_change or 0)),
    )


def _add_hires(staff: StaffDraws, hire_count: int, is_working_week: np.ndarray) -> StaffDraws:
    """Add interviewers at the average pay; in each draw, each copies a random active colleague's hours."""
    donors = np.flatnonzero(staff.hours.mean(axis=(0, 1, 3)) > MIN_ACTIVE_WEEKLY_HOURS)
    if not len(donors):
        raise InsufficientDataError(
            f"Cannot add staff ({hire_count}): their hours are copied from current interviewers, and none is forecast "
            f"to work in weeks {staff.weeks[0]} to {staff.weeks[-1]}.",
            reason="no-active-interviewers",
        )
    draw_indices = np.arange(staff.hours.shape[1])[:, None]
    donor_by_draw = np.resize(np.random.default_rng(0).permutation(donors), (hire_count, len(draw_indices))).T
    hours = staff.hours[:, draw_indices, donor_by_draw] * is_working_week

    def append_average(values: np.ndarray) -> np.ndarray:
        return np.concatenate([values, np.repeat(values[donors].mean(axis=0, keepdims=True), hire_count, axis=0)])

    return replace(
        staff,
        interviewers=[*staff.interviewers, *(f"New hire {index + 1}" for index in range(hire_count))],
        hours=np.concatenate([staff.hours, hours], axis=2),
        hourly_cost=append_average(staff.hourly_cost),
        expenses_per_hour=np.hstack([staff.expenses_per_hour, staff.expenses_per_hour[draw_indices, donor_by_draw]]),
        field_fraction=append_average(staff.field_fraction),
        productivity_factor=append_average(staff.productivity_factor),
        caseload_group=np.append(staff.caseload_group, np.full(hire_count, UNASSIGNED)),
        open_case_counts=np.append(staff.open_case_counts, np.zeros(hire_count)),
    )


def allocate_staff(staff: StaffDraws, open_cases: np.ndarray) -> CaseloadGroupStaffing:
    """Aggregate hours and pay by caseload group; `open_cases` is (caseload group,)."""
    expected_hours = staff.hours.mean(axis=(0, 1), dtype=float)
    is_active = np.maximum.accumulate(expected_hours[:, ::-1], axis=1)[:, ::-1] > MIN_ACTIVE_WEEKLY_HOURS
    allocation = np.stack(
        [
            _allocate_hours(staff.caseload_group, open_cases + 1e-6, *week_columns)
            for week_columns in zip(expected_hours.T, is_active.T, strict=True)
        ]
    ).astype(np.float32)

    def sum_by_caseload_group(values: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(values.transpose(0, 3, 1, 2), dtype=np.float32) @ allocation

    allocated_hours = (expected_hours.T + 1e-9)[:, :, None] * allocation
    return CaseloadGroupStaffing(
        hours=sum_by_caseload_group(staff.hours),
        pay=sum_by_caseload_group(staff.pay * (1 + staff.hire_fraction)),
        field_hours=sum_by_caseload_group(staff.hours * staff.field_fraction[:, None] * (1 + staff.hire_fraction)),
        productivity_factor=(
            (staff.productivity_factor @ allocated_hours + 1e-12) / (allocated_hours.sum(axis=1) + 1e-12)
        ).astype(np.float32),
        headcount=np.maximum((is_active.T[:, :, None] * allocation).sum(axis=1), 1e-3),
        allocation=allocation,
    )


def _allocate_hours(
    caseload_group: np.ndarray, open_cases: np.ndarray, hours: np.ndarray, is_active: np.ndarray
) -> np.ndarray:
    """Return (interviewer, caseload group): the fraction of each interviewer's hours in one week.

    Interviewers work their own group. Groups with no active interviewer get hours in proportion to their cases,
    first from interviewers who have no cases.
    """
    allocation = (caseload_group[:, None] == np.arange(len(open_cases))) * 1.0
    unstaffed_cases = open_cases * (is_active @ allocation == 0)
    is_unassigned = caseload_group == UNASSIGNED
    required_hours = hours.sum() * unstaffed_cases.sum() / open_cases.sum()
    unassigned_hours = hours[is_unassigned].sum()
    assigned_fraction = np.clip((required_hours - unassigned_hours) / max(hours[~is_unassigned].sum(), 1e-9), 0, 1)
    unassigned_fraction = min(required_hours / max(unassigned_hours, 1e-9), 1)
    unstaffed_distribution = unstaffed_cases / max(unstaffed_cases.sum(), 1e-12)
    allocation = (1 - assigned_fraction) * allocation + assigned_fraction * unstaffed_distribution
    allocation[is_unassigned] = (
        unassigned_fraction * unstaffed_distribution + (1 - unassigned_fraction) * open_cases / open_cases.sum()
    )
    return allocation
