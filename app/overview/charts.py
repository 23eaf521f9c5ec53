"""Charts of cumulative totals against their target, with the forecast interval and earlier waves."""

from fieldcast.app.core.charts import (
    MUTED_COLOR,
    WARNING_COLOR,
    Chart,
    Trace,
    build_error_bars,
    build_fan_traces,
    build_layout,
    build_line_trace,
    build_reference_line,
    build_scatter_trace,
    escape_label,
)
from fieldcast.app.core.formatting import format_currency, format_number
from fieldcast.app.fieldwork.charts import build_interval_hover_template
from fieldcast.models.estimate import Estimate
from fieldcast.models.monitoring.wave_progress import ProgressCurve, WaveProgress
from fieldcast.models.plans.results import Plan


def build_progress_chart(progress: WaveProgress, curve: ProgressCurve, recommended_plan: Plan | None) -> Chart:
    """Chart `curve`. The final total of `recommended_plan` is marked, unless it is the wave's planned design."""
    traces, week, value_format = list[Trace](), progress.as_of_week, ",.0f"
    last_week = max(progress.weeks, recommended_plan.end_week if recommended_plan else 0)
    for wave_index, (wave, wave_totals) in enumerate(curve.earlier.items()):
        totals = wave_totals[: last_week + 1]
        hover_template = f"{escape_label(wave)}, week %{{x}}: %{{y:{value_format}}}<extra></extra>"
        trace = build_line_trace(
            "Earlier waves", list(range(len(totals))), totals, MUTED_COLOR, hovertemplate=hover_template
        )
        trace["line"]["width"] = 1.2
        traces.append(trace | {"legendgroup": "earlier", "showlegend": not wave_index, "legendrank": 1001})
    interval_hover_template = build_interval_hover_template(value_format)
    if curve.ahead:
        forecasts = [Estimate(*[curve.so_far[-1]] * 3), *curve.ahead]
        interval_trace, mean_trace = build_fan_traces("As planned", list(range(week, week + len(forecasts))), forecasts)
        bounds = [[estimate.low, estimate.high] for estimate in forecasts]
        traces += [
            interval_trace | {"showlegend": False},
            mean_trace | {"customdata": bounds, "hovertemplate": interval_hover_template},
        ]
    observed_trace = build_line_trace("This wave", list(range(week + 1)), curve.so_far, legendrank=1)
    observed_trace["line"]["width"] = 3
    traces.append(observed_trace | {"hovertemplate": f"Week %{{x}}: %{{y:{value_format}}}<extra></extra>"})
    final_estimate = recommended_plan and {
        "interviews": recommended_plan.interviews,
        "spending": recommended_plan.cost,
    }.get(curve.measure)
    if recommended_plan and final_estimate and not recommended_plan.planned:
        style: Trace = {
            "error_y": build_error_bars([final_estimate], WARNING_COLOR),
            "marker": {"symbol": "diamond", "size": 10},
        }
        plan_trace = build_scatter_trace(
            "As advised", [recommended_plan.end_week], [final_estimate.mean], WARNING_COLOR, **style
        )
        traces.append(
            plan_trace
            | {"customdata": [[final_estimate.low, final_estimate.high]], "hovertemplate": interval_hover_template}
        )

    shapes, y_max = [], max(max(trace["y"]) for trace in traces)
    if curve.measure == "interviews" and (target := progress.target_interviews):
        shapes, y_max = [build_reference_line(target, f"Target {format_number(target)}")], max(y_max, target)
    if curve.measure == "spending" and (budget := progress.budget):
        shapes = [build_reference_line(budget, f"Budget {format_currency(budget, progress.currency)}")]
        y_max = max(y_max, budget)
    if progress.phase2_week:
        shapes.append(_build_phase_two_shading(progress.phase2_week, progress.weeks))
    x_axis = {"range": [0, last_week + 0.3], "dtick": 1 + last_week // 15, "zeroline": False}
    y_axis = {"range": [0, 1.1 * y_max or 1], "tickformat": ",~r" if y_max < 1e5 else "~s"}
    layout = build_layout("End of week", xaxis=x_axis, yaxis=y_axis, shapes=shapes, showlegend=True)
    return Chart(f"The wave's {curve.measure} so far and as forecast, beside earlier waves", traces, layout, 330)


def _build_phase_two_shading(first_week: int, last_week: int) -> dict:
    caption = {"text": "Phase two", "textposition": "bottom center", "font": {"size": 11}}
    position = {"x0": first_week - 1, "x1": last_week, "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
    return {
        "type": "rect",
        "fillcolor": "var(--sunken)",
        "opacity": 0.7,
        "line": {"width": 0},
        "label": caption,
    } | position
