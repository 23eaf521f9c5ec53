"""Charts for the hours forecast and accuracy pages."""

from fieldcast.app.core import formatting
from fieldcast.app.core.charts import (
    MUTED_COLOR,
    SERIES_COLORS,
    TEXT_COLOR,
    WARNING_COLOR,
    Chart,
    build_bar_trace,
    build_error_bars,
    build_fan_traces,
    build_interval_chart,
    build_layout,
    build_line_trace,
    build_scatter_trace,
    escape_label,
)
from fieldcast.app.forecasts.accuracy import MODEL_LABELS
from fieldcast.app.forecasts.report_tables import format_interviewer_label
from fieldcast.models.hours.backtest_results import Backtest
from fieldcast.models.hours.results import SplitShare
from fieldcast.models.plans.cost_forecast import Forecast

COLOR_BY_MODEL = dict(
    zip(MODEL_LABELS, [*SERIES_COLORS[:4], SERIES_COLORS[5], SERIES_COLORS[4], MUTED_COLOR], strict=True)
)
SYMBOL_BY_MODEL = dict(
    zip(MODEL_LABELS, ["circle", "square", "diamond", "triangle-up", "star", "triangle-down", "cross"], strict=True)
)
MAX_CHARTED_PREDICTORS = 20


def build_hours_forecast_chart(forecast: Forecast) -> Chart:
    interviewers = sorted(forecast.interviewers, key=lambda interviewer: -interviewer.hours.mean)
    chart = build_interval_chart(
        "Each interviewer's predicted hours with a 95% credible interval. The table below has the figures.",
        [format_interviewer_label(interviewer) for interviewer in interviewers],
        [interviewer.hours for interviewer in interviewers],
        f"Hours in {formatting.format_week_range(forecast.weeks)}",
    )
    contracted_hours = [
        interviewer.weekly_hours and interviewer.weekly_hours * len(forecast.weeks) for interviewer in interviewers
    ]
    if not any(contracted_hours):
        return chart
    marker = {"symbol": "line-ns-open", "size": 12, "line": {"width": 2}}
    contract_trace = build_scatter_trace(
        "Contracted hours",
        contracted_hours,
        list(range(len(interviewers))),
        WARNING_COLOR,
        marker=marker,
        hoverinfo="x+name",
    )
    return Chart(chart.description, [*chart.traces, contract_trace], chart.layout, chart.height)


def build_wave_totals_chart(backtest: Backtest) -> Chart:
    models = [model for model in backtest.models if model != "last-week"]
    index_by_wave = {wave: wave_index for wave_index, wave in enumerate(backtest.waves)}
    traces = []
    for model_index, model in enumerate(models):
        totals = [total for total in backtest.totals if total.model == model]
        x_offset = 0.7 * ((model_index + 0.5) / len(models) - 0.5)
        hours = [total.hours for total in totals]
        traces.append(
            build_scatter_trace(
                MODEL_LABELS[model],
                [index_by_wave[total.wave] + x_offset for total in totals],
                [estimate.mean for estimate in hours],
                COLOR_BY_MODEL[model],
                marker={"symbol": SYMBOL_BY_MODEL[model]},
                error_y=build_error_bars(hours, COLOR_BY_MODEL[model]),
                hoverinfo="y+name",
            )
        )
    observed_by_index = {index_by_wave[total.wave]: total.observed for total in backtest.totals}
    x = [coordinate for wave_index in observed_by_index for coordinate in (wave_index - 0.42, wave_index + 0.42, None)]
    y = [coordinate for hours in observed_by_index.values() for coordinate in (hours, hours, None)]
    traces.append(build_line_trace("What was worked", x, y, TEXT_COLOR, hoverinfo="y+name"))
    x_axis = {
        "tickvals": list(index_by_wave.values()),
        "ticktext": [escape_label(wave) for wave in index_by_wave],
        "zeroline": False,
    }
    description = "Each model's predicted total hours with its 95% interval, against what was worked, by wave."
    return Chart(description, traces, build_layout("Wave", "Total hours", xaxis=x_axis), height=380)


def build_error_by_wave_chart(backtest: Backtest, measure: str, label: str) -> Chart:
    traces = []
    for model in backtest.models:
        scores = [score for score in backtest.by_wave if score.model == model]
        x, y = [escape_label(score.wave) for score in scores], [getattr(score, measure) for score in scores]
        marker = {"symbol": SYMBOL_BY_MODEL[model], "size": 7}
        traces.append(
            build_line_trace(MODEL_LABELS[model], x, y, COLOR_BY_MODEL[model], mode="lines+markers", marker=marker)
        )
    layout = build_layout("Wave", label, xaxis={"type": "category"})
    return Chart(f"{label} of each model, by wave.", traces, layout, height=360)


def build_predicted_vs_observed_chart(backtest: Backtest, model: str) -> Chart:
    model_points = [point for point in backtest.points if point.model == model]
    max_hours = max((max(point.observed, point.predicted) for point in backtest.points), default=1)
    scatter_trace = build_scatter_trace(
        MODEL_LABELS[model],
        [point.observed for point in model_points],
        [point.predicted for point in model_points],
        COLOR_BY_MODEL[model],
        marker={"opacity": 0.7, "size": 7},
        hovertemplate="Worked %{x:.1f}, predicted %{y:.1f}<extra></extra>",
    )
    identity_line = build_line_trace("Agreement", [0, max_hours], [0, max_hours], MUTED_COLOR, hoverinfo="skip")
    description = f"{MODEL_LABELS[model]}: predicted against worked hours, one dot for each interviewer's week."
    return Chart(
        description,
        [identity_line, scatter_trace],
        build_layout("Hours worked", "Hours predicted", showlegend=False),
        height=280,
    )


def build_split_frequency_chart(split_fractions: list[SplitShare], model: str) -> Chart:
    top_predictors = split_fractions[:MAX_CHARTED_PREDICTORS][::-1]
    x, y = [item.share for item in top_predictors], [escape_label(item.predictor) for item in top_predictors]
    layout = build_layout("Share of splits", x_format=".1%", yaxis={"type": "category", "showgrid": False, "dtick": 1})
    description = f"{MODEL_LABELS[model]}: the predictors on which its trees split most often."
    return Chart(
        description,
        [build_bar_trace("Share", x, y, COLOR_BY_MODEL[model], orientation="h")],
        layout,
        100 + 20 * len(top_predictors),
    )


def build_forecast_history_chart(backtest: Backtest) -> Chart:
    weeks, hours = [step.as_of_week for step in backtest.movement], [step.hours for step in backtest.movement]
    layout = build_layout("Forecast made after week", "Total hours", xaxis={"dtick": 1})
    return Chart(
        "How this wave's forecast moved, week by week.", build_fan_traces("Forecast", weeks, hours, "solid"), layout
    )
