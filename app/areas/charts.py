"""Charts of a small-area report."""

from dataclasses import replace

from fieldcast.app.areas.report_tables import build_value_column
from fieldcast.app.core import charts
from fieldcast.app.core.charts import Chart
from fieldcast.models.areas.results import AreaEstimate, AreaReport, DirectEstimate
from fieldcast.models.estimate import Estimate

MAX_CHART_ROWS = 120


def build_estimates_chart(report: AreaReport, areas: list[AreaEstimate]) -> Chart:
    """Plot the areas in descending order. Above `MAX_CHART_ROWS` areas, evenly spaced ranks are shown."""
    ranked = sorted(areas, key=lambda area: -area.estimate.mean)
    if len(ranked) > MAX_CHART_ROWS:
        ranked = [ranked[index * (len(ranked) - 1) // (MAX_CHART_ROWS - 1)] for index in range(MAX_CHART_ROWS)]
    digits = build_value_column(report).decimal_places
    chart = charts.build_interval_chart(
        "Each area's estimate with its 95% interval, beside the direct estimate from its own interviews.",
        [area.area for area in ranked],
        [area.estimate for area in ranked],
        charts.escape_label(report.outcome),
        f".{digits}%" if report.is_share else f",.{digits}f",
    )
    chart.layout["xaxis"] |= {"tickformat": "~%" if report.is_share else ",~r", "side": "top"}
    chart.traces[0]["marker"]["symbol"] = ["circle-open" if area.unreliable else "circle" for area in ranked]
    traces = list(chart.traces)
    if direct_rows := [(row, area.direct) for row, area in enumerate(ranked) if area.direct]:
        direct_estimates = [_to_estimate(direct) for _, direct in direct_rows]
        style = {"marker": {"symbol": "diamond", "size": 6}, "hovertemplate": "Direct: %{x}<extra></extra>"}
        whiskers = charts.build_error_bars(direct_estimates, charts.MUTED_COLOR) | {"thickness": 1}
        rows, means = [row + 0.3 for row, _ in direct_rows], [direct.mean for direct in direct_estimates]
        traces.insert(
            0, charts.build_scatter_trace("Direct", means, rows, charts.WARNING_COLOR, error_x=whiskers, **style)
        )
        # The axis ignores the direct intervals, which are very wide for small samples.
        extremes = [*means, *(end for area in ranked for end in (area.estimate.low, area.estimate.high))]
        margin = 0.03 * (max(extremes) - min(extremes))
        chart.layout["xaxis"]["range"] = [min(extremes) - margin, max(extremes) + margin]
    return replace(chart, traces=traces, layout=chart.layout | {"showlegend": False})


def _to_estimate(direct: DirectEstimate) -> Estimate:
    return Estimate(direct.mean, *(direct.mean if end is None else end for end in (direct.low, direct.high)))


def build_ensemble_chart(report: AreaReport) -> Chart | None:
    if not (members := [method for method in report.methods if method.ensemble_weight is not None]):
        return None
    bars = charts.build_bar_trace(
        "Weight", [member.ensemble_weight for member in members], [member.label for member in members], orientation="h"
    )
    layout = charts.build_layout("Weight", x_format=".0%", yaxis={"autorange": "reversed", "showgrid": False})
    return Chart("Each learner's weight in the autoMrP ensemble.", [bars], layout, 240)
