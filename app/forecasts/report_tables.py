"""The headline and report table of an hours forecast."""

from collections.abc import Callable

from fieldcast.app.core import formatting
from fieldcast.app.core.report_tables import ReportColumn, ReportTable
from fieldcast.models.hours.summary import InterviewerHours
from fieldcast.models.plans.cost_forecast import Forecast


def format_forecast_headline(forecast: Forecast) -> str:
    if not forecast.weeks:
        return f"Wave {forecast.wave} has ended"
    hours, cost = forecast.total.hours, forecast.total.cost
    subject = "Phase two" if forecast.is_phase_two else "The rest of the wave"
    cost_text = f" and {formatting.format_currency(cost.mean, forecast.currency)}" if cost else ""
    week_range = formatting.format_week_range(forecast.weeks)
    return f"{subject} ({week_range}) should take {formatting.format_number(hours.mean)} hours{cost_text}"


def build_hours_forecast_table(forecast: Forecast, build_url: Callable[[str], str] | None = None) -> ReportTable:
    interviewers = forecast.interviewers
    optional_columns = [
        ReportColumn("name", "Name"),
        ReportColumn("team", "Team"),
        ReportColumn("weekly_hours", "Contract, a week", "number"),
    ]
    columns = [
        ReportColumn("interviewer_id", "Interviewer", link_key="url"),
        *(
            column
            for column in optional_columns
            if any(getattr(interviewer, column.key) is not None for interviewer in interviewers)
        ),
        ReportColumn("hours", "Hours", "number", 1, has_interval=True),
        *(
            [ReportColumn("cost", "Cost", "money", has_interval=True)]
            if any(interviewer.cost for interviewer in interviewers)
            else []
        ),
        *(ReportColumn(f"week_{week}", f"Week {week}", "number", 1, has_interval=True) for week in forecast.weeks),
    ]
    rows = [
        vars(interviewer)
        | {f"week_{week.week}": week.hours for week in interviewer.by_week}
        | {"url": build_url and build_url(interviewer.interviewer_id)}
        for interviewer in interviewers
    ]
    empty_message = "Nobody has worked in the last three weeks or holds an active case."
    return ReportTable("hours-forecast", "Each interviewer", columns, rows, empty_message)


def format_interviewer_label(interviewer: InterviewerHours) -> str:
    return f"{interviewer.name} ({interviewer.interviewer_id})" if interviewer.name else interviewer.interviewer_id
