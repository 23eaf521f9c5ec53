"""Charts for the balance page: R-indicator, CV, key estimates and response rates by subgroup."""

from fieldcast.app.core.charts import (
    ACCENT_COLOR,
    WARNING_COLOR,
    Chart,
    build_bar_trace,
    build_fan_traces,
    build_layout,
    build_reference_line,
    escape_label,
)
from fieldcast.app.fieldwork.charts import build_interval_hover_template, build_week_axis
from fieldcast.models.estimate import Estimate
from fieldcast.models.fieldwork.balance import Balance
from fieldcast.models.fieldwork.key_estimates import KeyEstimate
from fieldcast.models.fieldwork.subgroups import Subgroup


def build_r_indicator_chart(balance: Balance) -> Chart:
    return _build_weekly_estimate_chart("R-indicator", {week.week: week.r_indicator for week in balance.weeks}, ".2f")


def build_cv_chart(balance: Balance) -> Chart:
    """Weekly coefficient of variation (CV) of the response propensities."""
    chart = _build_weekly_estimate_chart("CV", {week.week: week.cv for week in balance.weeks}, ".2f")
    chart.layout["yaxis"]["rangemode"] = "tozero"
    return chart


def build_key_estimate_chart(estimate: KeyEstimate) -> Chart:
    value_format = "" if estimate.kind == "continuous" else ".1~%"
    return _build_weekly_estimate_chart(
        format_estimate_name(estimate), {week.week: week.estimate for week in estimate.weeks}, value_format
    )


def format_estimate_name(estimate: KeyEstimate) -> str:
    return estimate.name if estimate.level is None else f"{estimate.name} = {estimate.level}"


def build_subgroup_chart(
    covariate: str, subgroups: list[Subgroup], lagging_labels: set[str], overall_rate: float | None
) -> Chart:
    """Bar chart of the weighted response rate by subgroup, highlighting `lagging_labels`."""
    row_indices = list(range(len(subgroups)))
    labels = [escape_label(_truncate_label(group.label)) for group in subgroups]
    trace = build_bar_trace(
        "Response rate",
        [group.response_rate for group in subgroups],
        row_indices,
        orientation="h",
        marker={"color": [WARNING_COLOR if group.label in lagging_labels else ACCENT_COLOR for group in subgroups]},
        text=[" behind " if group.label in lagging_labels else "" for group in subgroups],
        textposition="inside",
        insidetextanchor="start",
        customdata=[[escape_label(group.label), group.cases] for group in subgroups],
        hovertemplate="%{customdata[0]}: %{x:.1%} (%{customdata[1]:,} cases)<extra></extra>",
    )
    y_axis = {
        "tickvals": row_indices,
        "ticktext": labels,
        "autorange": "reversed",
        "showgrid": False,
        "zeroline": False,
    }
    layout = build_layout("Weighted response rate", x_format=".0%", yaxis=y_axis, xaxis={"showgrid": True}, bargap=0.35)
    layout["shapes"] = (
        [] if overall_rate is None else [build_reference_line(overall_rate, f"All: {overall_rate:.0%}", "x")]
    )
    return Chart(f"The weighted response rate by {covariate}", [trace], layout, 110 + 32 * len(row_indices))


def _build_weekly_estimate_chart(name: str, estimate_by_week: dict[int, Estimate], value_format: str) -> Chart:
    interval_trace, mean_trace = build_fan_traces(
        name, list(estimate_by_week), list(estimate_by_week.values()), dash="solid"
    )
    bounds = [[estimate.low, estimate.high] for estimate in estimate_by_week.values()]
    hover_template = build_interval_hover_template(value_format or ",.4~r")
    mean_trace |= {"mode": "lines+markers", "customdata": bounds, "hovertemplate": hover_template}
    x_axis = build_week_axis(max(estimate_by_week, default=1), min(estimate_by_week, default=1))
    layout = build_layout("Week", y_format=value_format, xaxis=x_axis, showlegend=False, margin={"t": 8})
    return Chart(f"{name} by week, with its 95% interval", [interval_trace, mean_trace], layout, 230)


def _truncate_label(label: str) -> str:
    return label if len(label) <= 28 else label[:27] + "…"
