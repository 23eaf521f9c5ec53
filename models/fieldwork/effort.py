"""Hours, attempts, contacts and interviews for any subset of the case and call tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fieldcast.models.fieldwork.case_table import ACTIVE_STATES, STATES

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MAX_UNPOOLED_ATTEMPT = 15


@dataclass(frozen=True)
class EffortSummary:
    """Effort, outcomes and cost for one week or for the wave to date."""

    week: int | None
    """None for the wave to date."""
    hours: float
    attempts: int
    contacts: int
    interviews: int
    """Full or partial."""
    contact_rate: float | None
    hours_per_interview: float | None
    cost: float | None
    """Interviewers' pay, overhead and expenses."""
    cost_per_interview: float | None


@dataclass(frozen=True)
class StateCount:
    """The number of cases in one state, currently and by week."""

    state: str
    active: bool
    cases: int
    by_week: list[int]
    """At the end of each week, from week 1."""


@dataclass(frozen=True)
class CallingTime:
    """Attempts and contacts in one local weekday and hour."""

    weekday: str
    hour: int
    attempts: int
    contacts: int
    contact_rate: float


@dataclass(frozen=True)
class AttemptYield:
    """Outcomes at one attempt number; with `and_later`, pooled with all higher numbers."""

    attempt: int
    and_later: bool
    attempts: int
    contacts: int
    interviews: int
    contact_rate: float
    interview_rate: float


def compute_ratio(numerator: float | None, denominator: float | None) -> float | None:
    """Return the quotient, or None if either value is None or `denominator` is 0."""
    return numerator / denominator if numerator is not None and denominator else None


def summarise_weekly_effort(
    calls: pd.DataFrame, work: pd.DataFrame, week_count: int
) -> tuple[list[EffortSummary], EffortSummary]:
    """Return each week's effort and the total. Week 0 of `work` (`build_work_table`) is only in the total."""

    def sum_by_week(rows: pd.DataFrame, values: pd.Series) -> np.ndarray:
        return np.bincount(rows["week"].to_numpy(), values.to_numpy(float), week_count + 1)[: week_count + 1]

    is_attempt = calls["attempt"] > 0
    call_totals = [
        sum_by_week(calls, values) for values in (is_attempt, is_attempt & calls["contact"], calls["interview"])
    ]
    table = np.array([sum_by_week(work, work["hours"]), sum_by_week(work, work["cost"]), *call_totals], float)
    if work["cost"].isna().any():
        table[1] = np.nan
    summaries = [_build_effort_summary(week, *row) for week, row in enumerate(table.T.tolist())]
    return summaries[1:], _build_effort_summary(None, *table.sum(axis=1).tolist())


def apportion_work(work: pd.DataFrame, calls: pd.DataFrame) -> pd.DataFrame:
    """Return the hours and cost attributable to `calls`, pro rata by attempts: timesheets name no case."""
    attempt_counts = calls.groupby(["interviewer_id", "week"], observed=True).size()
    keys = pd.MultiIndex.from_frame(work[["interviewer_id", "week"]])
    fraction = attempt_counts.reindex(keys, fill_value=0).to_numpy() / work["attempts"].clip(lower=1).to_numpy()
    return work.assign(hours=work["hours"] * fraction, cost=work["cost"] * fraction)


def count_states(states: pd.Series, weekly_states: pd.DataFrame) -> list[StateCount]:
    """Return counts for every state that any of these cases has been in."""
    current_counts = np.bincount(states.cat.codes, minlength=len(STATES))
    weekly_counts = np.array([np.bincount(codes, minlength=len(STATES)) for codes in weekly_states.to_numpy().T], int)
    return [
        StateCount(state, state in ACTIVE_STATES, int(count), history.tolist())
        for state, count, history in zip(STATES, current_counts, weekly_counts[1:].T, strict=True)
        if count or history.any()
    ]


def summarise_calling_times(calls: pd.DataFrame) -> list[CallingTime]:
    """Return contact rates by local weekday and hour, among the attempts whose time is known."""
    has_time = (calls["has_time"] & (calls["attempt"] > 0)).to_numpy()
    hours = calls["called_at"].to_numpy()[has_time].astype("datetime64[h]").astype(np.int64)
    slot = (hours + 3 * 24) % (7 * 24)  # 1 January 1970 was a Thursday
    attempts, contacts = np.bincount(slot), np.bincount(slot, calls["contact"].to_numpy()[has_time])
    return [
        CallingTime(
            WEEKDAYS[index // 24],
            index % 24,
            int(attempts[index]),
            int(contacts[index]),
            contacts[index] / attempts[index],
        )
        for index in np.flatnonzero(attempts).tolist()
    ]


def summarise_yield_by_attempt(calls: pd.DataFrame) -> list[AttemptYield]:
    pooled_number = MAX_UNPOOLED_ATTEMPT + 1
    attempt_numbers = np.minimum(calls["attempt"].to_numpy(), pooled_number)
    counts = [np.bincount(attempt_numbers, values) for values in (None, calls["contact"], calls["interview"])]
    return [
        AttemptYield(
            attempt_number,
            attempt_number == pooled_number,
            attempt_count,
            contacts,
            interviews,
            contacts / attempt_count,
            interviews / attempt_count,
        )
        for attempt_number, (attempt_count, contacts, interviews) in enumerate(np.array(counts, int).T.tolist())
        if attempt_number and attempt_count
    ]


def _build_effort_summary(
    week: int | None, hours: float, cost: float, attempts: float, contacts: float, interviews: float
) -> EffortSummary:
    cost_or_none = None if np.isnan(cost) else cost
    return EffortSummary(
        week=week,
        hours=hours,
        attempts=int(attempts),
        contacts=int(contacts),
        interviews=int(interviews),
        contact_rate=compute_ratio(contacts, attempts),
        hours_per_interview=compute_ratio(hours, interviews),
        cost=cost_or_none,
        cost_per_interview=compute_ratio(cost_or_none, interviews),
    )
