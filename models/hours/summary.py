"""Means and intervals of hours and cost, computed from any model's draws."""

from dataclasses import dataclass

import numpy as np

from fieldcast.models.estimate import Estimate
from fieldcast.models.hours.draws import HoursDraws
from fieldcast.models.survey.snapshot import Snapshot


@dataclass(frozen=True)
class WeekHours:
    """One week's forecast hours."""

    week: int
    hours: Estimate


@dataclass(frozen=True)
class InterviewerHours:
    """One interviewer's forecast hours and cost."""

    interviewer_id: str
    name: str | None
    team: str | None
    weekly_hours: float | None
    """Contracted hours."""
    hours: Estimate
    cost: Estimate | None
    by_week: list[WeekHours]


@dataclass(frozen=True)
class HoursTotal:
    """The forecast for the whole roster."""

    hours: Estimate
    cost: Estimate | None
    """Pay, overhead and expenses; None if any interviewer's rate is unknown."""


@dataclass(frozen=True)
class HoursSummary:
    """Forecast hours and cost over `weeks`, in total and per interviewer."""

    weeks: list[int]
    total: HoursTotal
    interviewers: list[InterviewerHours]


def list_forecast_weeks(snapshot: Snapshot) -> list[int]:
    """Return the remaining planned phase-two weeks, or all remaining weeks if no phase two is planned."""
    wave = snapshot.wave
    return list(range(max(snapshot.week + 1, wave.phase2_week or 1), wave.weeks + 1))


def summarize_hours(snapshot: Snapshot, draws: HoursDraws, weeks: list[int], switch_week: int | None) -> HoursSummary:
    """Summarise hours and cost over `weeks`, assuming that phase two starts in `switch_week`."""
    columns = [draws.weeks.index(week) for week in weeks]
    all_hours = draws.select_hours(switch_week)
    hours = all_hours[:, :, columns]
    cost = np.where(hours > 0, draws.compute_cost(all_hours)[:, :, columns], 0).sum(axis=2)
    staff = snapshot.interviewers.reindex(draws.interviewers)[["name", "team", "weekly_hours"]]
    details = staff.astype(object).where(staff.notna(), None).to_numpy()
    interviewers = [
        InterviewerHours(
            interviewer_id=interviewer_id,
            name=name,
            team=team,
            weekly_hours=weekly_hours,
            hours=Estimate.from_draws(hours[:, row].sum(axis=1)),
            cost=_summarize_cost(cost[:, row]),
            by_week=[WeekHours(week, Estimate.from_draws(hours[:, row, column])) for column, week in enumerate(weeks)],
        )
        for row, (interviewer_id, (name, team, weekly_hours)) in enumerate(
            zip(draws.interviewers, details, strict=True)
        )
    ]
    total = HoursTotal(Estimate.from_draws(hours.sum(axis=(1, 2))), _summarize_cost(cost.sum(axis=1)))
    return HoursSummary(list(weeks), total, interviewers)


def _summarize_cost(cost: np.ndarray) -> Estimate | None:
    return None if np.isnan(cost).any() else Estimate.from_draws(cost)
