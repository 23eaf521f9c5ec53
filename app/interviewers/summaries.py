"""Interviewer and team summaries, shared by the pages and returned unchanged by the API."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from fieldcast.app.accounts.roles import Access
from fieldcast.app.runs.artifacts import FORECAST, PLANNED_PROJECTION, RESPONSE_DIAGNOSTICS, STAFF
from fieldcast.app.runs.redaction import list_visible_members
from fieldcast.app.runs.tables import Run
from fieldcast.models.estimate import Estimate
from fieldcast.models.fieldwork.effort import compute_ratio
from fieldcast.models.monitoring.staffing import (
    CaseloadAssessment,
    StaffMember,
    StaffWeek,
    assess_caseloads,
    pool_estimates,
)

ProductivityStanding = Literal["above average", "below average", "not clearly different"]


@dataclass(frozen=True)
class WorkSummary:
    """Measures common to an interviewer and a team."""

    hours: float
    contracted_hours: float | None
    """Summed over the completed weeks."""
    cost: float | None
    """Null except for managers."""
    attempts: int
    interviews: int
    hours_per_interview: float | None
    active_cases: int
    forecast_hours: Estimate | None
    """Summed over `forecast_weeks`."""
    expected_interviews: float | None
    """The interviews expected of an average interviewer from the same attempts."""
    productivity: Estimate | None
    """Interviews per attempt relative to an average interviewer on the same cases; 1 is average."""
    standing: ProductivityStanding | None


@dataclass(frozen=True)
class InterviewerSummary(WorkSummary):
    """One interviewer's measures for the wave to date."""

    interviewer_id: str
    name: str | None
    team: str | None
    on_roster: bool
    last_week: StaffWeek | None
    phase2_load: CaseloadAssessment | None


@dataclass(frozen=True)
class TeamSummary(WorkSummary):
    """One team's measures for the wave to date."""

    team: str | None
    interviewers: int
    phase2_cases: float | None


@dataclass(frozen=True)
class StaffWeekTotal:
    """One week's worked, forecast and contracted hours, summed over interviewers."""

    week: int
    hours: float | None
    forecast: float | None
    """For a past week, the forecast made one week earlier."""
    contracted: float | None


@dataclass(frozen=True)
class StaffSummary:
    """Weekly totals and summaries of the interviewers and teams that the caller may view."""

    forecast_weeks: list[int]
    weeks: list[StaffWeekTotal]
    interviewers: list[InterviewerSummary]
    teams: list[TeamSummary]


@dataclass(frozen=True)
class InterviewerDetail:
    """One interviewer's summary and weekly records."""

    interviewer: InterviewerSummary
    weeks: list[StaffWeek]


def summarize_staff(run: Run, access: Access, team: str = "") -> StaffSummary:
    staff = STAFF.get(run)
    members = list_visible_members(access, run, team)
    interviewers = _summarize_interviewers(run, access, members)
    interviewers_by_team: dict[str | None, list[InterviewerSummary]] = {}
    for interviewer in sorted(interviewers, key=lambda interviewer: (interviewer.team is None, interviewer.team or "")):
        interviewers_by_team.setdefault(interviewer.team, []).append(interviewer)
    hours_by_team = {item.team: item.hours for item in staff.teams} if staff.forecast_weeks else {}
    teams = [
        _summarize_team(name, team_interviewers, hours_by_team.get(name))
        for name, team_interviewers in interviewers_by_team.items()
    ]
    weeks = [_sum_staff_weeks(member_weeks) for member_weeks in zip(*(member.weeks for member in members), strict=True)]
    return StaffSummary(staff.forecast_weeks, weeks, interviewers, teams)


def build_interviewer_detail(run: Run, access: Access, member: StaffMember) -> InterviewerDetail:
    return InterviewerDetail(
        _summarize_interviewers(run, access, [member])[0], [_redact_week_cost(week, access) for week in member.weeks]
    )


def _summarize_interviewers(run: Run, access: Access, members: Sequence[StaffMember]) -> list[InterviewerSummary]:
    forecast = FORECAST.get(run)
    response_diagnostics = RESPONSE_DIAGNOSTICS.find(run)
    loads = _compute_phase_two_loads(run)
    hours_by_id = {item.interviewer_id: item.hours for item in forecast.interviewers} if forecast.weeks else {}
    effect_by_id = (
        {item.interviewer_id: item for item in response_diagnostics.interviewers} if response_diagnostics else {}
    )
    interviewers = []
    for member in members:
        interviewer_id, past_weeks = member.interviewer_id, member.weeks[: run.as_of_week]
        effect = effect_by_id.get(interviewer_id) if member.attempts else None
        interviewers.append(
            InterviewerSummary(
                interviewer_id=interviewer_id,
                name=member.name,
                team=member.team,
                on_roster=member.on_roster,
                hours=member.hours,
                contracted_hours=_sum_or_none(week.contracted for week in past_weeks),
                cost=member.cost if access.is_manager else None,
                attempts=member.attempts,
                interviews=member.interviews,
                hours_per_interview=compute_ratio(member.hours, member.interviews),
                active_cases=member.active_cases,
                last_week=_redact_week_cost(past_weeks[-1], access) if past_weeks else None,
                forecast_hours=hours_by_id.get(interviewer_id),
                expected_interviews=effect.expected_interviews if effect else None,
                productivity=effect.productivity if effect else None,
                standing=_classify_productivity(effect.productivity if effect else None),
                phase2_load=loads.get(interviewer_id),
            )
        )
    return interviewers


def _compute_phase_two_loads(run: Run) -> dict[str, CaseloadAssessment]:
    projection = PLANNED_PROJECTION.find(run)
    if projection is None or not any(item.open_cases for item in projection.interviewers):
        return {}
    case_count_by_id = {item.interviewer_id: item.phase2_cases for item in projection.interviewers}
    return assess_caseloads(
        case_count_by_id, {item.interviewer_id: item.hours for item in FORECAST.get(run).interviewers}
    )


def _summarize_team(name: str | None, interviewers: list[InterviewerSummary], forecast: Estimate | None) -> TeamSummary:
    hours, interviews = sum(item.hours for item in interviewers), sum(item.interviews for item in interviewers)
    productivity_pairs = [
        (item.productivity, item.expected_interviews or 0) for item in interviewers if item.productivity
    ]
    productivity = pool_estimates(*zip(*productivity_pairs, strict=True)) if productivity_pairs else None
    phase2_case_counts = [item.phase2_load.cases for item in interviewers if item.phase2_load]
    return TeamSummary(
        team=name,
        interviewers=len(interviewers),
        hours=hours,
        contracted_hours=_sum_or_none(item.contracted_hours for item in interviewers),
        cost=_sum_or_none(item.cost for item in interviewers),
        attempts=sum(item.attempts for item in interviewers),
        interviews=interviews,
        hours_per_interview=compute_ratio(hours, interviews),
        active_cases=sum(item.active_cases for item in interviewers),
        forecast_hours=forecast,
        expected_interviews=sum(expected for _, expected in productivity_pairs) if productivity_pairs else None,
        productivity=productivity,
        standing=_classify_productivity(productivity),
        phase2_cases=sum(phase2_case_counts) if phase2_case_counts else None,
    )


def _sum_staff_weeks(weeks: Sequence[StaffWeek]) -> StaffWeekTotal:
    forecasts = [week.forecast.mean for week in weeks if week.forecast]
    hours, contracted = (_sum_or_none(getattr(week, name) for week in weeks) for name in ("hours", "contracted"))
    return StaffWeekTotal(weeks[0].week, hours, sum(forecasts) if forecasts else None, contracted)


def _classify_productivity(productivity: Estimate | None) -> ProductivityStanding | None:
    if productivity is None:
        return None
    if productivity.low > 1:
        return "above average"
    return "below average" if productivity.high < 1 else "not clearly different"


def _redact_week_cost(week: StaffWeek, access: Access) -> StaffWeek:
    return week if access.is_manager else replace(week, cost=None)


def _sum_or_none(values: Iterable[float | None]) -> float | None:
    """The sum of `values`, or None if any value is None."""
    total = 0.0
    for value in values:
        if value is None:
            return None
        total += value
    return total
