"""Each interviewer's weekly hours against forecast and contract, with attempts, interviews and caseload."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

import numpy as np
import pandas as pd

from fieldcast.models.estimate import Estimate
from fieldcast.models.hours.draws import HoursDraws
from fieldcast.models.hours.rates_and_availability import compute_hour_limits, list_week_dates
from fieldcast.models.hours.work_to_date import WorkToDate
from fieldcast.models.survey.snapshot import Snapshot

# A caseload is unbalanced if it differs from its proportional size by both this factor and this many cases,
# or if it is empty.
IMBALANCE_RATIO = 1.5
MIN_IMBALANCE_CASES = 5


@dataclass(frozen=True)
class StaffWeek:
    """One interviewer-week. In a future week the fields from `hours` onwards are None."""

    week: int
    contracted: float | None
    """Contracted hours minus announced absence; 0 outside the employment dates."""
    excused: bool
    """Whether an announced absence or a date outside the employment falls in this week."""
    forecast: Estimate | None
    """For a past week, the one-week-ahead forecast."""
    hours: float | None = None
    timesheet: Literal["recorded", "missing", "zero", "estimated"] | None = None
    """`missing` and `estimated` hours are imputed from the calls; `zero` is a week with no records."""
    field_hours: float | None = None
    attempts: int | None = None
    interviews: int | None = None
    cost: float | None = None


@dataclass(frozen=True)
class StaffMember:
    """One interviewer's details, totals for the wave and weekly figures."""

    interviewer_id: str
    name: str | None
    team: str | None
    weekly_hours: float | None
    end_date: date | None
    on_roster: bool
    hours: float
    cost: float | None
    attempts: int
    interviews: int
    active_cases: int
    weeks: list[StaffWeek]

    @property
    def label(self) -> str:
        return f"{self.name} ({self.interviewer_id})" if self.name else self.interviewer_id

    @property
    def title(self) -> str:
        return self.label if self.name else f"Interviewer {self.interviewer_id}"

    @property
    def missing_weeks(self) -> list[int]:
        return [week.week for week in self.weeks if week.timesheet == "missing"]


@dataclass(frozen=True)
class CaseloadAssessment:
    """An interviewer's caseload compared with a proportional allocation."""

    cases: float
    hours: Estimate
    fair_cases: float
    """The caseload if all cases were allocated in proportion to hours."""
    verdict: Literal["too many", "too few", "even"]


def build_staff_members(
    snapshot: Snapshot,
    work: WorkToDate,
    draws: HoursDraws,
    past_forecasts: Mapping[tuple[str, int], Estimate],
    cases: pd.DataFrame,
    calls: pd.DataFrame,
) -> list[StaffMember]:
    """Return every interviewer who has worked in the wave, is assigned a case or is on its roster.

    `cases` and `calls` are from `build_case_table` and `build_call_table`.
    """
    wave = snapshot.wave
    interviewer_ids = sorted({*work.interviewers, *draws.interviewers, *cases["owner"].dropna().unique()})
    contracted, excused = _compute_contracted_hours(snapshot, interviewer_ids)
    forecasts = dict(past_forecasts) | _summarise_future_hours(draws, wave.phase2_week)
    interviews = calls[calls["interview"]].groupby(["interviewer_id", "week"], observed=True).size().to_dict()
    attempts = calls.groupby(["interviewer_id", "week"], observed=True).size().to_dict()
    active_counts = cases["owner"][cases["active"]].value_counts().to_dict()
    interviewer_table = snapshot.interviewers.reindex(interviewer_ids)[["name", "team", "weekly_hours", "end_date"]]
    details = interviewer_table.astype(object).where(interviewer_table.notna(), None).to_numpy()
    row_by_interviewer = {interviewer_id: row for row, interviewer_id in enumerate(work.interviewers)}
    roster = set(draws.interviewers)

    def get_actuals(interviewer_id: str, week: int) -> dict[str, Any]:
        counts = {
            "attempts": attempts.get((interviewer_id, week), 0),
            "interviews": interviews.get((interviewer_id, week), 0),
        }
        if interviewer_id not in row_by_interviewer:
            return counts | {"hours": 0.0, "field_hours": 0.0, "timesheet": "zero", "cost": 0.0}
        cell = row_by_interviewer[interviewer_id], week - 1
        hours = {"hours": float(work.hours[cell]), "field_hours": float(work.field_hours[cell])}
        return counts | hours | {"timesheet": str(work.state[cell]), "cost": _convert_nan_to_none(work.cost[cell])}

    members = []
    for index, (interviewer_id, (name, team, weekly_hours, end_date)) in enumerate(
        zip(interviewer_ids, details, strict=True)
    ):
        weeks = [
            StaffWeek(
                week,
                _convert_nan_to_none(contracted[index, week - 1]),
                bool(excused[index, week - 1]),
                forecasts.get((interviewer_id, week)),
                **(get_actuals(interviewer_id, week) if week <= snapshot.week else {}),
            )
            for week in range(1, wave.weeks + 1)
        ]
        row = row_by_interviewer.get(interviewer_id)
        members.append(
            StaffMember(
                interviewer_id=interviewer_id,
                name=name,
                team=team,
                weekly_hours=weekly_hours,
                end_date=end_date and end_date.date(),
                on_roster=interviewer_id in roster,
                hours=0.0 if row is None else float(work.hours[row].sum() + work.outside_hours[row]),
                cost=0.0 if row is None else _convert_nan_to_none(work.cost[row].sum() + work.outside_cost[row]),
                attempts=sum(week.attempts or 0 for week in weeks),
                interviews=sum(week.interviews or 0 for week in weeks),
                active_cases=active_counts.get(interviewer_id, 0),
                weeks=weeks,
            )
        )
    return members


def build_work_table(work: WorkToDate) -> pd.DataFrame:
    """Return a row for each interviewer and week; week 0 holds work booked to the wave but dated outside it."""
    interviewer_ids, weeks = np.array(work.interviewers, object), np.array([0, *work.weeks])
    return pd.DataFrame(
        {
            "interviewer_id": pd.Categorical(np.repeat(interviewer_ids, len(weeks))),
            "week": np.tile(weeks, len(interviewer_ids)),
            "hours": np.column_stack([work.outside_hours, work.hours]).ravel(),
            "cost": np.column_stack([work.outside_cost, work.cost]).ravel(),
            "attempts": np.pad(work.attempts, ((0, 0), (1, 0))).ravel(),
        }
    )


def assess_caseloads(cases: Mapping[str, float], hours: Mapping[str, Estimate]) -> dict[str, CaseloadAssessment]:
    """Compare each caseload with an allocation proportional to hours. Empty if no cases are assigned."""
    total_cases, total_hours = sum(cases.values()), sum(estimate.mean for estimate in hours.values())
    if not total_cases or not total_hours:
        return {}
    assessments = {}
    for interviewer_id, case_count in cases.items():
        proportional_count = total_cases * hours[interviewer_id].mean / total_hours
        smaller, larger = sorted((case_count, proportional_count))
        is_unbalanced = larger - smaller >= MIN_IMBALANCE_CASES and larger > IMBALANCE_RATIO * smaller
        is_unbalanced |= case_count < 0.5 and proportional_count >= 1
        assessments[interviewer_id] = CaseloadAssessment(
            case_count,
            hours[interviewer_id],
            proportional_count,
            ("too many" if case_count > proportional_count else "too few") if is_unbalanced else "even",
        )
    return assessments


def pool_estimates(estimates: Sequence[Estimate], weights: Sequence[float]) -> Estimate | None:
    """Return the weighted mean of independent positive estimates, such as team members' productivity."""
    if not sum(weights):
        return None
    normalised_weights = np.array(weights) / sum(weights)
    mean = float(normalised_weights @ [estimate.mean for estimate in estimates])
    margin = float(np.linalg.norm(normalised_weights * [(estimate.high - estimate.low) / 2 for estimate in estimates]))
    # An interval of the same width that is symmetric on the log scale.
    factor = float(np.exp(np.arcsinh(margin / mean)))
    return Estimate(mean, mean / factor, mean * factor)


def _compute_contracted_hours(snapshot: Snapshot, interviewer_ids: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return (interviewer, week) arrays of contracted hours and of whether the week is excused."""
    dates = list_week_dates(snapshot.wave, range(1, snapshot.wave.weeks + 1))
    interviewer_table = snapshot.interviewers.reindex(interviewer_ids)
    start_date, end_date, weekly_hours = (
        interviewer_table[name].to_numpy()[:, None, None] for name in ("start_date", "end_date", "weekly_hours")
    )
    limits = np.where(
        (dates < start_date) | (dates > end_date), 0, compute_hour_limits(snapshot, interviewer_ids, dates)
    )
    # A contract's hours are spread over Monday to Friday.
    is_weekday = np.is_busday(dates.astype("datetime64[D]"))
    return (np.minimum(weekly_hours, limits) * is_weekday).sum(axis=2) / 5, np.isfinite(limits.min(axis=2))


def _summarise_future_hours(draws: HoursDraws, switch_week: int | None) -> dict[tuple[str, int], Estimate]:
    hours = draws.select_hours(switch_week)
    return {
        (interviewer_id, week): Estimate.from_draws(hours[:, row, column])
        for row, interviewer_id in enumerate(draws.interviewers)
        for column, week in enumerate(draws.weeks)
    }


def _convert_nan_to_none(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
