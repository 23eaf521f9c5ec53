"""Case search and case history. Questionnaire responses are never exposed."""

from dataclasses import dataclass
from datetime import date, time
from typing import Annotated, Any, Literal

import pandas as pd
from fastapi import Depends, Query

from fieldcast.app.core.errors import NotFoundError
from fieldcast.app.fieldwork.filters import FilteredRun
from fieldcast.app.runs.artifacts import CALLS, CASE_DETAILS, STAFF
from fieldcast.models.alerts.rules import MIN_IDLE_DAYS
from fieldcast.models.fieldwork.case_table import STATES

CaseOrder = Literal["case", "waiting", "attempts", "weight"]
SORT_COLUMN_BY_ORDER = {"case": "case_id", "waiting": "idle_days", "attempts": "attempts", "weight": "weight"}
STATE_GROUP_LABELS = {"active": "Any active state", "untouched": f"Active, untouched for {MIN_IDLE_DAYS} days"}


@dataclass(frozen=True)
class CaseSearch:
    """A case search: an id substring `q`, a state filter and a sort order."""

    q: str
    state: str
    order: CaseOrder


async def parse_case_search(
    q: Annotated[str, Query(max_length=200, description="Part of a case's or a segment's id.")] = "",
    state: Annotated[str, Query(description="`active`, `untouched`, or a state as it is listed.")] = "",
    order: CaseOrder = "case",
) -> CaseSearch:
    return CaseSearch(q.strip(), state, order)


CaseSearchParams = Annotated[CaseSearch, Depends(parse_case_search)]


@dataclass(frozen=True)
class CaseSummary:
    """The current state of one case."""

    case_id: str
    interviewer_id: str | None
    segment_id: str | None
    state: str
    active: bool
    disposition: str | None
    """The case's current AAPOR disposition category."""
    attempts: int
    last_attempt: date | None
    idle_days: int | None
    """For an active case, the number of days without an attempt."""
    weight: float
    selected: bool
    """Whether the case was selected for phase two."""


@dataclass(frozen=True)
class CallRecord:
    """One call record of a case."""

    attempt: int | None
    """Null for a record with no interviewer, such as a web return."""
    week: int
    date: date
    time: time | None
    interviewer_id: str | None
    """Also null if the caller may not view the interviewer's team."""
    mode: str | None
    outcome: str


@dataclass(frozen=True)
class CaseHistory:
    """A case with its covariates and call records."""

    case: CaseSummary
    covariates: dict[str, float | str | None]
    calls: list[CallRecord]


def search_cases(selection: FilteredRun, search: CaseSearch) -> pd.DataFrame:
    cases = selection.cases
    if search.state in STATE_GROUP_LABELS:
        cases = cases[cases["active"] if search.state == "active" else cases["idle_days"] >= MIN_IDLE_DAYS]
    elif search.state:
        if search.state not in STATES:
            raise NotFoundError(
                f"Case state {search.state!r} does not exist. Use one of: {'; '.join([*STATE_GROUP_LABELS, *STATES])}.",
                reason="unknown-case-state",
            )
        cases = cases[cases["state"] == search.state]
    if search.q:
        match_masks = [
            cases[column].str.contains(search.q, case=False, regex=False) for column in ("case_id", "segment_id")
        ]
        cases = cases[match_masks[0] | match_masks[1]]
    return cases.sort_values(SORT_COLUMN_BY_ORDER[search.order], ascending=search.order == "case", kind="stable")


def to_case_summaries(cases: pd.DataFrame) -> list[CaseSummary]:
    date_columns = {"last_attempt": cases["last_attempt"].dt.date, "idle_days": cases["idle_days"].astype("Int64")}
    summary_table = cases.assign(interviewer_id=cases["owner"], **date_columns)[list(CaseSummary.__annotations__)]
    return [CaseSummary(*row) for row in _to_python_rows(summary_table)]


def load_case_history(selection: FilteredRun, case_id: str) -> CaseHistory:
    run = selection.run
    matching_cases = selection.cases[selection.cases["case_id"] == case_id]
    if matching_cases.empty:
        raise NotFoundError(f"Wave {run.wave} has no case {case_id!r} that you may see.", reason="case-not-found")
    case_index, calls, details = matching_cases.index[0], CALLS.get(run), CASE_DETAILS.get(run)
    calls = calls[calls["case"] == case_index]
    staff, access = STAFF.get(run).member_by_id, selection.access
    call_records = [
        CallRecord(
            attempt=attempt or None,
            week=week,
            date=called_at.date(),
            time=called_at.time() if has_time else None,
            interviewer_id=interviewer_id
            if interviewer_id in staff and access.can_view_team(staff[interviewer_id].team)
            else None,
            mode=mode,
            outcome=outcome,
        )
        for attempt, week, called_at, has_time, interviewer_id, mode, outcome in _to_python_rows(
            calls[["attempt", "week", "called_at", "has_time", "interviewer_id", "mode", "outcome"]]
        )
    ]
    covariates = dict(zip(details.columns, _to_python_rows(details.iloc[[case_index]])[0], strict=True))
    return CaseHistory(to_case_summaries(matching_cases)[0], covariates, call_records)


def _to_python_rows(frame: pd.DataFrame) -> list[list[Any]]:
    """The rows of `frame` as lists of Python values, with None for missing values."""
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
