"""Charts for the planner and evidence pages."""

from collections.abc import Sequence
from itertools import groupby

from fieldcast.app.core import formatting
from fieldcast.app.core.charts import (
    ACCENT_COLOR,
    MUTED_COLOR,
    SERIES_COLORS,
    TEXT_COLOR,
    WARNING_COLOR,
    Chart,
    Trace,
    build_bar_trace,
    build_fan_traces,
    build_layout,
    build_line_trace,
    build_reference_line,
    build_scatter_trace,
    escape_label,
)
from fieldcast.app.plans.report_tables import list_plan_roles
from fieldcast.models.plans.results import Plan, PlanForecast, Recommendation, Spending
from fieldcast.models.response.diagnostics import StageValidation


def build_plan_comparison_chart(recommendation: Recommendation, selected_plan: Plan) -> Chart:
    """RMSE against cost, or against hours if cost is unknown. Lines join plans with the same switch and end week."""
    has_costs = selected_plan.cost is not None

    def build_scatter(name: str, plans: Sequence[Plan], color: str, **marker: object) -> Trace:
        x = [(plan.cost or plan.hours).mean for plan in plans]
        text = [escape_label(_format_plan_hover(plan, recommendation.currency)).replace("\n", "<br>") for plan in plans]
        return build_scatter_trace(
            name, x, [plan.rmse for plan in plans], color, marker=marker, text=text, hoverinfo="text"
        )

    traces, labels = [], []
    sorted_plans = sorted(recommendation.plans, key=lambda plan: (plan.switch_week or 0, plan.end_week, plan.fraction))
    for (week, _), group in groupby(sorted_plans, lambda plan: (plan.switch_week, plan.end_week)):
        group_trace = build_scatter("", list(group), MUTED_COLOR)
        traces.append(
            build_line_trace(
                "", group_trace["x"], group_trace["y"], MUTED_COLOR, showlegend=False, hoverinfo="skip", opacity=0.6
            )
        )
        text = f"week {week}" if week else "no phase two"
        labels.append(
            {"x": group_trace["x"][0], "y": group_trace["y"][0], "text": text, "showarrow": False, "yshift": 15}
        )
    traces += [
        build_scatter(
            "Within budget and targets", [plan for plan in recommendation.plans if plan.feasible], ACCENT_COLOR
        ),
        build_scatter(
            "Not within them",
            [plan for plan in recommendation.plans if not plan.feasible],
            MUTED_COLOR,
            symbol="x",
            size=7,
        ),
    ]
    highlight_marker = {"size": 18, "line": {"width": 2}}
    if recommendation.best:
        traces.append(
            build_scatter(
                list_plan_roles(recommendation.best, recommendation)[0],
                [recommendation.best],
                WARNING_COLOR,
                symbol="circle-open",
                **highlight_marker,
            )
        )
    traces.append(
        build_scatter(
            "As planned",
            [plan for plan in recommendation.plans if plan.planned],
            TEXT_COLOR,
            symbol="square-open",
            **highlight_marker,
        )
    )
    if not (selected_plan.planned or (recommendation.best and selected_plan.design == recommendation.best.design)):
        traces.append(
            build_scatter("Your choice", [selected_plan], SERIES_COLORS[2], symbol="diamond-open", **highlight_marker)
        )
    budget_label = "Budget" if recommendation.budget_source != "planned_design" else "Ceiling"
    layout = build_layout(
        f"Expected cost of the wave ({recommendation.currency})" if has_costs else "Hours still to be worked",
        "Error (lower is better)",
        x_format=",.0f",
        annotations=labels[:: 1 + len(labels) // 9],
        shapes=[build_reference_line(recommendation.budget, budget_label, "x")]
        if has_costs and recommendation.budget
        else [],
        legend={"y": 1.08},
    )
    description = "Every plan's expected cost against its error, with the budget. The table of plans has the figures."
    return Chart(description, traces, layout, height=440)


def _format_plan_hover(plan: Plan, currency: str) -> str:
    lines = [plan.label, f"{formatting.format_number(plan.interviews.mean)} interviews, error {plan.rmse:.4f}"]
    if plan.cost:
        probability_text = (
            "" if plan.p_within_budget is None else f", {formatting.format_percent(plan.p_within_budget)} within budget"
        )
        lines.append(formatting.format_currency(plan.cost.mean, currency) + probability_text)
    return "\n".join(lines)


def build_marginal_cost_chart(spending: Spending, projection: PlanForecast | None, currency: str) -> Chart:
    past_weeks = [week for week in spending.weeks if week.marginal_cost is not None]
    traces = [
        build_bar_trace("So far", [week.week for week in past_weeks], [week.marginal_cost for week in past_weeks])
    ]
    if projection:
        for phase, color in ((1, MUTED_COLOR), (2, SERIES_COLORS[4])):
            future_weeks = [week for week in projection.weeks if week.phase == phase]
            name = f"Expected, phase {'one' if phase == 1 else 'two'}"
            traces.append(
                build_bar_trace(
                    name, [week.week for week in future_weeks], [week.marginal_cost for week in future_weeks], color
                )
            )
    layout = build_layout(
        "Week", f"Cost of each interview ({currency})", y_format=",.0f", xaxis={"dtick": 1}, barmode="overlay"
    )
    return Chart("Each week's cost divided by its interviews, so far and as planned.", traces, layout)


def build_calibration_chart(check: StageValidation) -> Chart:
    x = [calibration_bin.predicted for calibration_bin in check.bins]
    y = [calibration_bin.observed for calibration_bin in check.bins]
    max_probability = max([*x, *y], default=1)
    traces = [
        build_line_trace("Agreement", [0, max_probability], [0, max_probability], MUTED_COLOR, hoverinfo="skip"),
        build_scatter_trace("Attempts", x, y),
    ]
    layout = build_layout("Predicted", "Observed", ".0%", ".0%", showlegend=False)
    return Chart(f"Predicted against observed chance of {check.stage}, on later weeks.", traces, layout, height=260)


def build_phase_two_charts(forecast: PlanForecast, spending: Spending, include_costs: bool) -> list[tuple[str, Chart]]:
    """Observed interviews and spending since the switch, against the `forecast` made before it."""
    measures = {"interviews": "Interviews"} | ({"spending": "Spending"} if include_costs and forecast.plan.cost else {})
    return [(label, _build_phase_two_chart(measure, label, forecast, spending)) for measure, label in measures.items()]


def _build_phase_two_chart(measure: str, label: str, forecast: PlanForecast, spending: Spending) -> Chart:
    weeks = [week for week in forecast.weeks if getattr(week, measure) is not None]
    traces = build_fan_traces(
        "Forecast before phase two", [week.week for week in weeks], [getattr(week, measure) for week in weeks]
    )
    first_week = forecast.weeks[0].week - 1
    past_weeks = [week for week in spending.weeks if week.week >= first_week]
    observed = [week.cumulative_cost if measure == "spending" else week.cumulative_interviews for week in past_weeks]
    traces.append(
        build_line_trace("So far", [week.week for week in past_weeks], observed, WARNING_COLOR, mode="lines+markers")
    )
    return Chart(
        f"{label} against the forecast.", traces, build_layout("Week", label, y_format=",.0f", xaxis={"dtick": 1})
    )
