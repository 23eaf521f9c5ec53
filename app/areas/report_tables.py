"""Tables of a small-area report."""

import math
from dataclasses import replace
from typing import Any

from fieldcast.app.core.errors import NotFoundError
from fieldcast.app.core.report_tables import ReportColumn, ReportTable, drop_empty_columns
from fieldcast.models.areas.results import ADDITIONAL_INTERVIEW_COUNT, AreaEstimate, AreaReport

AREA_COLUMN, PERIOD_COLUMN = ReportColumn("area", "Area"), ReportColumn("period", "Period")


def build_value_column(
    report: AreaReport, key: str = "estimate", label: str = "Estimate", has_interval: bool = True
) -> ReportColumn:
    """Return a column with enough decimals to show two significant digits of the median interval width."""
    widths = sorted(area.estimate.high - area.estimate.low for area in report.areas)
    magnitude = max(abs(area.estimate.mean) for area in report.areas)
    width = median_width if (median_width := widths[len(widths) // 2]) > 1e-6 * magnitude else magnitude / 10
    width *= 100 if report.is_share else 1
    digits = min(max(1 - math.floor(math.log10(width)), int(report.is_share)), 8) if width > 0 else 1
    return ReportColumn(key, label, "percent" if report.is_share else "number", digits, has_interval=has_interval)


def select_period_areas(report: AreaReport, period: str = "") -> list[AreaEstimate]:
    """Return the estimates for `period`, by default the last one."""
    if period and period not in report.periods:
        raise NotFoundError(
            f"These estimates have no period “{period}”. Their periods are: {', '.join(report.periods) or 'none'}.",
            reason="period-not-found",
        )
    return [area for area in report.areas if area.period in (None, period or "".join(report.periods[-1:]))]


def _build_direct_cells(area: AreaEstimate) -> dict[str, Any]:
    if not (direct := area.direct):
        return {}
    return {"direct": direct.mean, "direct_se": direct.standard_error, "effective_n": direct.effective_n}


def build_areas_table(report: AreaReport) -> ReportTable:
    value_column = build_value_column(report)
    point_column = replace(value_column, has_interval=False)
    rows = [vars(area) | _build_direct_cells(area) | {"flags": "; ".join(area.flags) or None} for area in report.areas]
    columns = [
        *(AREA_COLUMN, PERIOD_COLUMN, value_column),
        ReportColumn("cv", "CV", "percent", help_text="The standard error over the estimate."),
        replace(point_column, key="direct", label="Direct", help_text="From the area's own interviews alone."),
        replace(point_column, key="direct_se", label="Its standard error"),
        replace(point_column, key="large_survey", label="Large survey", help_text="Its own estimate, bias included."),
        ReportColumn("interviews", "Interviews", "number"),
        ReportColumn(
            "effective_n", "Effective size", "number", 1, help_text="The simple random sample that is as precise."
        ),
        ReportColumn("flags", "Caution"),
    ]
    return ReportTable("areas", "Every area", drop_empty_columns(columns, rows), rows)


def build_comparison_table(report: AreaReport) -> ReportTable:
    """Tabulate every method's estimates. Area-level models include CVs, the usual basis for comparing them."""
    value_column = build_value_column(report)
    columns = [AREA_COLUMN, PERIOD_COLUMN]
    has_cv_columns = report.overall is None
    for method in report.methods:
        columns.append(replace(value_column, key=method.name, label=method.label))
        columns += [ReportColumn(f"{method.name}_cv", "Its CV", "percent", 1)] * has_cv_columns
    rows = [
        {"area": area.area, "period": area.period}
        | {name: result.estimate for name, result in area.methods.items()}
        | {f"{name}_cv": result.cv for name, result in area.methods.items()}
        for area in report.areas
    ]
    return ReportTable("areas-by-method", "Every area by each method", drop_empty_columns(columns, rows), rows)


def build_methods_table(report: AreaReport) -> ReportTable:
    value_column, rows = build_value_column(report), []
    for method in report.methods:
        results = [area.methods[method.name] for area in report.areas]
        differences = [
            abs(result.estimate.mean - area.estimate.mean) for result, area in zip(results, report.areas, strict=True)
        ]
        cvs = sorted(result.cv for result in results if result.cv is not None)
        summary = {
            "width": sum(result.estimate.high - result.estimate.low for result in results) / len(results),
            "median_cv": cvs[len(cvs) // 2] if cvs else None,
            "difference": sum(differences) / len(differences) if method.name != report.method else None,
        }
        rows.append(vars(method) | summary | {"label": method.label + " (shown)" * (method.name == report.method)})
    columns = [
        ReportColumn("label", "Method"),
        ReportColumn("ensemble_weight", "Weight in autoMrP", "percent"),
        replace(value_column, key="bias", label="Bias of the large survey"),
        replace(value_column, key="width", label="Mean width of intervals", has_interval=False),
        ReportColumn("median_cv", "Median CV", "percent", 1),
        replace(value_column, key="difference", label="Mean difference from the one shown", has_interval=False),
        ReportColumn("setting", "Tuning chose"),
    ]
    return ReportTable("methods", "The methods", drop_empty_columns(columns, rows), rows)


def build_parameters_table(report: AreaReport) -> ReportTable:
    rows = [{"method": method.label} | vars(parameter) for method in report.methods for parameter in method.parameters]
    number_columns = [
        ReportColumn(key, label, "number", 4) for key, label in (("value", "Value"), ("low", "From"), ("high", "To"))
    ]
    return ReportTable(
        "parameters",
        "Parameters",
        [ReportColumn("method", "Method"), ReportColumn("label", "Parameter"), *number_columns],
        rows,
    )


def build_needs_table(report: AreaReport) -> ReportTable:
    columns = [
        AREA_COLUMN,
        ReportColumn("interviews", "Interviews", "number"),
        ReportColumn("open_cases", "Open cases", "number"),
        build_value_column(report, "width", "Width of interval", has_interval=False),
        build_value_column(report, "width_after", f"With up to {ADDITIONAL_INTERVIEW_COUNT} more", has_interval=False),
        ReportColumn("interviews_to_reliable", "More needed to quote it", "number"),
    ]
    return ReportTable(
        "more-interviews", "Where more interviews would help most", columns, [vars(need) for need in report.needs]
    )
