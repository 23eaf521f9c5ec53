"""Charts for the interviewer pages. Their size is independent of the staff count, to suit hundreds of interviewers."""

from collections.abc import Sequence

from fieldcast.app.core.charts import (
    ACCENT_COLOR,
    MUTED_COLOR,
    SERIES_COLORS,
    TEXT_COLOR,
    WARNING_COLOR,
    Chart,
    Trace,
    build_bar_trace,
    build_error_bars,
    build_layout,
    build_line_trace,
    build_reference_line,
    build_scatter_trace,
    escape_label,
)
from fieldcast.app.fieldwork.charts import build_week_axis
from fieldcast.app.interviewers.summaries import InterviewerSummary, StaffWeekTotal, WorkSummary
from fieldcast.models.monitoring.staffing import StaffWeek

MAX_LABELLED_POINTS = 40
WORKED_HOURS_COLOR = SERIES_COLORS[5]
MARKER_BY_STANDING = {
    "not clearly different": ("var(--field-line)", "circle"),
    "above average": (ACCENT_COLOR, "triangle-up"),
    "below average": (WARNING_COLOR, "triangle-down"),
}
MARKER_BY_LOAD_VERDICT = {
    "even": ("var(--field-line)", "circle"),
    "too many": (WARNING_COLOR, "triangle-up"),
    "too few": (ACCENT_COLOR, "triangle-down"),
}


def get_display_name(interviewer: InterviewerSummary) -> str:
    return interviewer.name or interviewer.interviewer_id


def build_staff_hours_chart(weeks: Sequence[StaffWeekTotal]) -> Chart:
    week_numbers = [week.week for week in weeks]
    forecast_trace = build_scatter_trace(
        "Forecast", week_numbers, [week.forecast for week in weeks], TEXT_COLOR, marker={"symbol": "diamond"}
    )
    traces = [
        build_bar_trace("Worked", week_numbers, [week.hours for week in weeks], WORKED_HOURS_COLOR),
        forecast_trace,
        *_build_contract_traces(weeks),
    ]
    return Chart("The staff's hours by week, against forecast and contract", traces, _build_weekly_layout(len(weeks)))


def build_interviewer_hours_chart(weeks: Sequence[StaffWeek]) -> Chart:
    traces = []
    for name, color, is_estimated in (("Worked", WORKED_HOURS_COLOR, False), ("Estimated", MUTED_COLOR, True)):
        series_weeks = [week for week in weeks if week.hours and (week.timesheet != "recorded") == is_estimated]
        if series_weeks:
            x, y = [week.week for week in series_weeks], [week.hours for week in series_weeks]
            traces.append(build_bar_trace(name, x, y, color, width=0.7))
    if forecasts := {week.week: week.forecast for week in weeks if week.forecast}:
        means = [forecast.mean for forecast in forecasts.values()]
        error_bars = build_error_bars(list(forecasts.values()), TEXT_COLOR)
        traces.append(
            build_scatter_trace("Forecast, 95% interval", list(forecasts), means, TEXT_COLOR, error_y=error_bars)
        )
    layout = _build_weekly_layout(len(weeks)) | {"barmode": "overlay"}
    return Chart("Hours by week, against forecast and contract", [*traces, *_build_contract_traces(weeks)], layout)


def build_last_week_chart(interviewers: Sequence[InterviewerSummary]) -> Chart | None:
    """Scatter plot of last week's hours against their forecast; None if no interviewer has both."""
    points_by_outlier_flag: dict[bool, list[tuple[str, float, float]]] = {False: [], True: []}
    for interviewer in interviewers:
        if (week := interviewer.last_week) and week.forecast and week.hours is not None and week.timesheet != "missing":
            is_outlier = not week.forecast.low <= week.hours <= week.forecast.high
            points_by_outlier_flag[is_outlier].append(
                (escape_label(get_display_name(interviewer)), week.forecast.mean, week.hours)
            )
    if not (all_points := points_by_outlier_flag[False] + points_by_outlier_flag[True]):
        return None
    hover_template = "%{text}: %{y:.1f} hours, forecast %{x:.1f}<extra></extra>"
    traces = [_build_diagonal_trace("As forecast", max(forecast for _, forecast, _ in all_points), 1)]
    traces += _build_scatter_traces(
        "Within their interval", points_by_outlier_flag[False], ACCENT_COLOR, "circle", hover_template
    )
    traces += _build_scatter_traces(
        "Outside it", points_by_outlier_flag[True], WARNING_COLOR, "diamond", hover_template
    )
    return Chart(
        "Each interviewer's hours last week against their forecast",
        traces,
        build_layout("Forecast hours", "Hours worked"),
    )


def build_productivity_chart(labels: Sequence[str], summaries: Sequence[WorkSummary]) -> Chart | None:
    """Adjusted productivity with 95% intervals, in input order: a sorted chart would be read as a ranking."""
    entries = [
        (escape_label(name), item.productivity, item.standing)
        for name, item in zip(labels, summaries, strict=True)
        if item.productivity
    ]
    if not entries:
        return None
    hover_template = "%{customdata[0]}: %{y:.2f} (%{customdata[1]:.2f} to %{customdata[2]:.2f})<extra></extra>"
    has_labels, traces = len(entries) <= MAX_LABELLED_POINTS, []
    for standing, (color, symbol) in MARKER_BY_STANDING.items():
        if indices := [index for index, (_, _, entry_standing) in enumerate(entries) if entry_standing == standing]:
            estimates = [entries[index][1] for index in indices]
            trace = build_scatter_trace(
                standing.capitalize(),
                indices,
                [item.mean for item in estimates],
                color,
                marker={"symbol": symbol, "size": 11 if has_labels else 6},
                error_y=build_error_bars(estimates, color) | {"thickness": 2 if has_labels else 0.5},
                customdata=[
                    [entries[index][0], item.low, item.high] for index, item in zip(indices, estimates, strict=True)
                ],
                hovertemplate=hover_template,
            )
            traces.append(trace)
    ticks = (
        {"tickvals": list(range(len(entries))), "ticktext": [name for name, _, _ in entries]}
        if has_labels
        else {"tickvals": []}
    )
    x_axis = ticks | {"range": [-0.8, len(entries) - 0.2], "zeroline": False, "tickfont": {"size": 11}}
    layout = build_layout(
        y_title="Against an average colleague",
        y_format=".2f",
        xaxis=x_axis,
        shapes=[build_reference_line(1, "")],
        showlegend=True,
    )
    return Chart("Productivity adjusted for the cases, with 95% intervals", traces, layout, 380)


def build_caseload_chart(interviewers: Sequence[InterviewerSummary]) -> Chart | None:
    """Scatter plot of phase-two cases against forecast hours; None if no interviewer has a phase-two load."""
    loads = [
        (escape_label(get_display_name(interviewer)), interviewer.phase2_load)
        for interviewer in interviewers
        if interviewer.phase2_load
    ]
    if not loads:
        return None
    max_hours_load = max((load for _, load in loads), key=lambda load: load.hours.mean)
    traces = [
        _build_diagonal_trace(
            "A fair share", max_hours_load.hours.mean, max_hours_load.fair_cases / max(max_hours_load.hours.mean, 1e-9)
        )
    ]
    for verdict, (color, symbol) in MARKER_BY_LOAD_VERDICT.items():
        verdict_points = [(name, load.hours.mean, load.cases) for name, load in loads if load.verdict == verdict]
        traces += _build_scatter_traces(
            verdict.capitalize(),
            verdict_points,
            color,
            symbol,
            "%{text}: %{y:.0f} cases, %{x:.0f} hours<extra></extra>",
        )
    layout = build_layout("Forecast hours in phase two", "Cases in phase two")
    return Chart("Each interviewer's phase-two cases against their hours", traces, layout, 380)


def _build_weekly_layout(week_count: int) -> dict:
    y_axis = {"rangemode": "tozero", "hoverformat": ",.1~f"}
    return build_layout(
        "Week", "Hours", xaxis=build_week_axis(week_count), yaxis=y_axis, hovermode="x unified", showlegend=True
    )


def _build_contract_traces(weeks: Sequence[StaffWeekTotal | StaffWeek]) -> list[Trace]:
    if all(week.contracted is None for week in weeks):
        return []
    trace = build_line_trace(
        "Contracted", [week.week for week in weeks], [week.contracted for week in weeks], WARNING_COLOR, "dash"
    )
    trace["line"]["shape"] = "hvh"
    return [trace]


def _build_diagonal_trace(name: str, max_x: float, slope: float) -> Trace:
    return build_line_trace(name, [0, 1.05 * max_x], [0, 1.05 * max_x * slope], MUTED_COLOR, "dash", hoverinfo="skip")


def _build_scatter_traces(
    name: str, labelled_points: list[tuple[str, float, float]], color: str, symbol: str, hover_template: str
) -> list[Trace]:
    if not labelled_points:
        return []
    names, x, y = zip(*labelled_points, strict=True)
    marker = {"symbol": symbol, "size": 10 if len(labelled_points) <= 60 else 7, "opacity": 0.85}
    return [build_scatter_trace(name, x, y, color, marker=marker, text=names, hovertemplate=hover_template)]
