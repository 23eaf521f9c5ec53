"""Report tables for the interviewer pages. Columns that are blank in every row are omitted."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

from fastapi import Request

from fieldcast.app.core.formatting import format_week_range
from fieldcast.app.core.report_tables import ReportColumn, ReportTable, drop_empty_columns
from fieldcast.app.fieldwork.report_tables import (
    ATTEMPTS_COLUMN,
    COST_COLUMN,
    HOURS_COLUMN,
    HOURS_PER_INTERVIEW_COLUMN,
    INTERVIEWS_COLUMN,
    WEEK_COLUMN,
)
from fieldcast.app.interviewers.summaries import InterviewerSummary, StaffSummary
from fieldcast.app.web.rendering import build_page_url
from fieldcast.models.monitoring.staffing import StaffWeek

type UrlBuilder = Callable[[str], str]
IDENTITY_COLUMNS = [
    ReportColumn("interviewer_id", "Interviewer", link_key="url"),
    ReportColumn("name", "Name"),
    ReportColumn("team", "Team"),
]
HOURS_TO_DATE_COLUMN = ReportColumn("hours", "Hours so far", "number")
CONTRACTED_HOURS_COLUMN = ReportColumn(
    "contracted_hours", "Contracted so far", "number", help_text="Less announced absence"
)
ACTIVE_CASES_COLUMN = ReportColumn("active_cases", "Active cases", "number")
PRODUCTIVITY_COLUMN = ReportColumn(
    "productivity", "Adjusted productivity", "number", 2, has_interval=True, help_text="1 is average"
)
TIMESHEET_STATUS_LABELS = {"recorded": "In", "missing": "Missing", "zero": "No record", "estimated": "From calls"}


def build_interviewer_url(request: Request, interviewer_id: str) -> str:
    return build_page_url(request, "interviewer", id=interviewer_id)


def build_staff_hours_table(summary: StaffSummary, build_url: UrlBuilder, has_calls: bool) -> ReportTable:
    columns = [
        *IDENTITY_COLUMNS,
        ReportColumn("last_week_hours", "Last week", "number", 1),
        ReportColumn(
            "last_week_forecast", "Its forecast", "number", 1, has_interval=True, help_text="As made one week before"
        ),
        ReportColumn("timesheet", "Timesheet"),
        HOURS_TO_DATE_COLUMN,
        CONTRACTED_HOURS_COLUMN,
        *_build_forecast_columns(summary),
        *([ACTIVE_CASES_COLUMN] if has_calls else []),
        replace(COST_COLUMN, label="Cost so far"),
    ]
    rows = _build_interviewer_rows(summary.interviewers, build_url)
    for row in rows:
        if week := row["last_week"]:
            row |= {"last_week_hours": week.hours, "last_week_forecast": week.forecast}
            row["timesheet"] = TIMESHEET_STATUS_LABELS[week.timesheet]
    return _build_table("interviewers", "Each interviewer", columns, rows)


def build_productivity_table(interviewers: Sequence[InterviewerSummary], build_url: UrlBuilder) -> ReportTable:
    expected_column = ReportColumn(
        "expected_interviews", "Expected", "number", 1, help_text="For an average colleague, same attempts"
    )
    columns = [
        *IDENTITY_COLUMNS,
        ATTEMPTS_COLUMN,
        INTERVIEWS_COLUMN,
        expected_column,
        HOURS_PER_INTERVIEW_COLUMN,
        PRODUCTIVITY_COLUMN,
        ReportColumn("standing", "Reading"),
    ]
    sorted_interviewers = sorted(
        interviewers, key=lambda interviewer: interviewer.standing not in ("above average", "below average")
    )
    return _build_table(
        "productivity", "Each interviewer", columns, _build_interviewer_rows(sorted_interviewers, build_url)
    )


def build_caseload_table(interviewers: Sequence[InterviewerSummary], build_url: UrlBuilder) -> ReportTable:
    columns = [
        *IDENTITY_COLUMNS,
        ReportColumn("verdict", "Load"),
        ReportColumn("active_cases", "Active now", "number"),
        ReportColumn("cases", "Cases in phase two", "number"),
        ReportColumn("hours", "Forecast hours", "number", has_interval=True),
        ReportColumn(
            "fair_cases", "Fair share", "number", help_text="Cases, if all were shared in proportion to hours"
        ),
        ReportColumn("surplus", "Above fair share", "number"),
    ]
    rows = [
        row | vars(load) | {"surplus": load.cases - load.fair_cases}
        for row in _build_interviewer_rows(interviewers, build_url)
        if (load := row["phase2_load"])
    ]
    rows.sort(key=lambda row: (row["verdict"] == "even", -abs(row["surplus"])))
    return _build_table("phase-two-load", "Each interviewer", columns, rows)


def build_teams_table(summary: StaffSummary, build_url: UrlBuilder, has_calls: bool) -> ReportTable:
    columns = [
        ReportColumn("team", "Team", link_key="url"),
        ReportColumn("interviewers", "People", "number"),
        HOURS_TO_DATE_COLUMN,
        CONTRACTED_HOURS_COLUMN,
    ]
    columns += (
        [INTERVIEWS_COLUMN, HOURS_PER_INTERVIEW_COLUMN, PRODUCTIVITY_COLUMN, ACTIVE_CASES_COLUMN] if has_calls else []
    )
    columns += [
        *_build_forecast_columns(summary),
        ReportColumn("phase2_cases", "Cases in phase two", "number"),
        replace(COST_COLUMN, label="Cost so far"),
    ]
    rows = [
        vars(team) | {"team": team.team or "No team", "url": team.team and build_url(team.team)}
        for team in summary.teams
    ]
    return _build_table("teams", "Each team", columns, rows)


def build_weekly_totals_table(summary: StaffSummary) -> ReportTable:
    columns = [
        WEEK_COLUMN,
        HOURS_COLUMN,
        ReportColumn("forecast", "Forecast", "number", 1),
        ReportColumn("contracted", "Contracted", "number", 1),
    ]
    return _build_table("staff-hours", "All their hours by week", columns, [vars(week) for week in summary.weeks])


def build_interviewer_weeks_table(weeks: Sequence[StaffWeek], start_date: date, has_calls: bool) -> ReportTable:
    columns = [
        WEEK_COLUMN,
        ReportColumn("from", "From", "date"),
        ReportColumn("timesheet", "Timesheet"),
        HOURS_COLUMN,
        ReportColumn("forecast", "Forecast", "number", 1, has_interval=True),
        ReportColumn("contracted", "Contracted", "number", 1),
        *([ATTEMPTS_COLUMN, INTERVIEWS_COLUMN] if has_calls else []),
        COST_COLUMN,
    ]
    rows = [
        vars(week)
        | {
            "from": start_date + timedelta(weeks=week.week - 1),
            "timesheet": TIMESHEET_STATUS_LABELS.get(week.timesheet or ""),
        }
        for week in weeks
    ]
    return _build_table("weeks", "Week by week", columns, rows)


def _build_forecast_columns(summary: StaffSummary) -> list[ReportColumn]:
    weeks = summary.forecast_weeks
    return (
        [ReportColumn("forecast_hours", f"Forecast, {format_week_range(weeks)}", "number", has_interval=True)]
        if weeks
        else []
    )


def _build_interviewer_rows(interviewers: Sequence[InterviewerSummary], build_url: UrlBuilder) -> list[dict[str, Any]]:
    return [vars(interviewer) | {"url": build_url(interviewer.interviewer_id)} for interviewer in interviewers]


def _build_table(name: str, title: str, columns: list[ReportColumn], rows: list[dict[str, Any]]) -> ReportTable:
    return ReportTable(
        name, title, drop_empty_columns(columns, rows) or columns, rows, "Nobody has worked in this wave yet."
    )
