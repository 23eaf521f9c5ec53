"""Charts of a weighting report."""

from dataclasses import replace

from fieldcast.app.core import charts
from fieldcast.app.core.charts import Chart, Trace
from fieldcast.app.weights.report_tables import select_main_schemes
from fieldcast.models.weights.results import WeightingReport


def build_gaps_chart(report: WeightingReport) -> Chart | None:
    if report.random_loss_gap is None:
        return None
    scheme_gaps = [(scheme, scheme.gap_interval) for scheme in select_main_schemes(report) if scheme.gap_interval]
    chart = charts.build_interval_chart(
        "Each main scheme's mean gap on the benchmarks, with its 95% interval, beside that of random loss.",
        [scheme.label.split(":")[0] for scheme, _ in scheme_gaps],
        [gap for _, gap in scheme_gaps],
        "Mean gap, in points",
    )
    colours = [
        charts.WARNING_COLOR if scheme.name == report.recommended else charts.ACCENT_COLOR for scheme, _ in scheme_gaps
    ]
    chart.traces[0]["marker"] |= {"color": colours, "size": 11}
    chart.layout["xaxis"]["rangemode"] = "tozero"
    random_loss_line = charts.build_reference_line(report.random_loss_gap.mean, "Random loss", "x")
    random_loss_line["label"]["xanchor"] = "left"
    layout = chart.layout | {"shapes": [random_loss_line]}
    return replace(chart, layout=layout, height=120 + 30 * len(scheme_gaps))


def _build_model_traces(report: WeightingReport, attribute: str, **trace_options: str) -> list[Trace]:
    traces = []
    for index, model in enumerate(report.models):
        cycle, colour_index = divmod(index, len(charts.SERIES_COLORS))
        x, y = zip(*getattr(model, attribute), strict=True)
        traces.append(
            charts.build_line_trace(
                model.label, x, y, charts.SERIES_COLORS[colour_index], "dot" if cycle else "solid", **trace_options
            )
        )
    return traces


def _build_diagonal_trace(name: str, low: float, high: float) -> Trace:
    return charts.build_line_trace(name, [low, high], [low, high], charts.MUTED_COLOR, "dash", hoverinfo="skip")


def build_roc_chart(report: WeightingReport) -> Chart:
    layout = charts.build_layout("Nonrespondents called respondents", "Respondents found", ".0%", ".0%")
    return Chart(
        "Each model's ROC curve.",
        [*_build_model_traces(report, "roc"), _build_diagonal_trace("Chance", 0, 1)],
        layout,
        440,
    )


def build_calibration_chart(report: WeightingReport) -> Chart:
    rates = [rate for model in report.models for point in model.calibration for rate in point]
    traces = [
        *_build_model_traces(report, "calibration", mode="lines+markers"),
        _build_diagonal_trace("Exact", min(rates), max(rates)),
    ]
    layout = charts.build_layout("Predicted chance", "Responded", ".0%", ".0%")
    return Chart("Each model's predicted chances against the share that responded.", traces, layout, 440)
