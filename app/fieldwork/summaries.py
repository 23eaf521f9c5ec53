"""Fieldwork and balance summaries, shared by the pages and returned unchanged by the API."""

from dataclasses import dataclass

from fieldcast.app.fieldwork.filters import FilteredRun
from fieldcast.app.runs.artifacts import BALANCE, CASE_STATES, CASE_SUBGROUPS, CASES, KEY_ESTIMATES, STAFF
from fieldcast.app.runs.tables import Run
from fieldcast.models.fieldwork import effort
from fieldcast.models.fieldwork.balance import Balance
from fieldcast.models.fieldwork.key_estimates import KeyEstimate
from fieldcast.models.fieldwork.subgroups import Subgroup, summarise_subgroups


@dataclass(frozen=True)
class FieldworkSummary:
    """Effort by week and in total, and case counts by state. Costs are null except for managers."""

    total: effort.EffortSummary
    weeks: list[effort.EffortSummary]
    active_cases: int
    states: list[effort.StateCount]
    notes: list[str]


@dataclass(frozen=True)
class CallingPatterns:
    """Contact rates by weekday and hour, and yield by attempt number."""

    times: list[effort.CallingTime]
    attempts: list[effort.AttemptYield]


@dataclass(frozen=True)
class BalanceSummary:
    """Balance indicators, response rates by subgroup and key estimates by week."""

    indicators: Balance | None
    """Null if the wave has no call records."""
    subgroups: dict[str, list[Subgroup]]
    """Keyed by covariate name."""
    key_estimates: list[KeyEstimate]


def summarize_fieldwork(selection: FilteredRun) -> FieldworkSummary:
    run, cases = selection.run, selection.cases
    weeks, total = effort.summarise_weekly_effort(selection.calls, selection.interviewer_weeks, run.as_of_week)
    notes = list(STAFF.get(run).notes)
    if selection.filters.where:
        notes.append("Timesheets name no case, so each person's week is shared among cases by their attempts.")
    if (hours_outside_weeks := total.hours - sum(week.hours for week in weeks)) >= 0.5:
        notes.append(
            f"The total includes {hours_outside_weeks:,.0f} hours booked to the wave but dated outside its weeks."
        )
    states = effort.count_states(cases["state"], CASE_STATES.get(run)[selection.case_mask])
    return FieldworkSummary(total, weeks, int(cases["active"].sum()), states, notes)


def compute_calling_patterns(selection: FilteredRun) -> CallingPatterns:
    return CallingPatterns(
        effort.summarise_calling_times(selection.calls), effort.summarise_yield_by_attempt(selection.calls)
    )


def summarize_balance(run: Run) -> BalanceSummary:
    cases, case_subgroups = CASES.get(run), CASE_SUBGROUPS.get(run)
    subgroups = {covariate: summarise_subgroups(cases, case_subgroups[covariate]) for covariate in case_subgroups}
    return BalanceSummary(BALANCE.find(run), subgroups, KEY_ESTIMATES.get(run))
