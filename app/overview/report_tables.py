"""Report tables for the overview page."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from fieldcast.app.core.report_tables import ColumnType, ReportColumn, ReportTable, drop_empty_columns
from fieldcast.app.fieldwork.report_tables import WEEK_COLUMN
from fieldcast.app.overview.summary import MissingTimesheet
from fieldcast.models.formatting import format_weeks
from fieldcast.models.monitoring.wave_progress import WaveProgress


def build_progress_table(progress: WaveProgress) -> ReportTable:
    columns, row_by_week = [WEEK_COLUMN], defaultdict[int, dict[str, Any]](dict)
    for curve in progress.curves:
        measure = curve.measure
        column_kind: ColumnType = "money" if measure == "spending" else "number"
        columns.append(ReportColumn(measure, measure.capitalize(), column_kind))
        if curve.ahead:
            columns.append(ReportColumn(f"{measure}_forecast", f"Forecast {measure}", column_kind, has_interval=True))
        for week, total in enumerate(curve.so_far[1:], 1):
            row_by_week[week][measure] = total
        for week, estimate in enumerate(curve.ahead, len(curve.so_far)):
            row_by_week[week][f"{measure}_forecast"] = estimate
    return ReportTable(
        "progress", "Running totals", columns, [{"week": week} | row_by_week[week] for week in sorted(row_by_week)]
    )


def build_missing_timesheets_table(
    missing_timesheets: list[MissingTimesheet], build_url: Callable[[str], str]
) -> ReportTable:
    columns = [
        ReportColumn("interviewer_id", "Interviewer", link_key="url"),
        ReportColumn("name", "Name"),
        ReportColumn("team", "Team"),
    ]
    rows = [
        vars(item) | {"weeks": format_weeks(item.weeks), "url": build_url(item.interviewer_id)}
        for item in missing_timesheets
    ]
    columns = [*drop_empty_columns(columns, rows), ReportColumn("weeks", "For")]
    return ReportTable("missing-timesheets", "Timesheets missing or unfinished", columns, rows)
