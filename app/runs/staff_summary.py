"""The stored summary of a wave's interviewers and teams."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

from fieldcast.models.estimate import Estimate
from fieldcast.models.hours.results import HoursSource
from fieldcast.models.monitoring.staffing import StaffMember


@dataclass(frozen=True)
class TeamForecast:
    """A team's total forecast hours."""

    team: str | None
    hours: Estimate


@dataclass(frozen=True)
class WaveStaff:
    """A wave's interviewers with their weekly records, and the hours forecast of each team."""

    start_date: date
    """The wave's start date."""
    hours_source: HoursSource
    forecast_weeks: list[int]
    members: list[StaffMember]
    teams: list[TeamForecast]
    """Hours in `forecast_weeks`; stored because members' intervals cannot be summed."""
    notes: list[str]

    @cached_property
    def member_by_id(self) -> dict[str, StaffMember]:
        return {member.interviewer_id: member for member in self.members}
