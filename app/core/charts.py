"""Builders of Plotly figures as plain dicts, which are much faster to create than graph objects.

Colours are CSS variables resolved by the browser, so one figure works in the light and dark themes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

from plotly.io.json import to_json_plotly

from fieldcast.models.estimate import Estimate

Trace = dict[str, Any]

# The Okabe-Ito palette, distinguishable under all common forms of colour blindness.
SERIES_COLORS = [f"var(--series-{series_number})" for series_number in range(1, 7)]
ACCENT_COLOR, BAND_COLOR, MUTED_COLOR, TEXT_COLOR, WARNING_COLOR = (
    SERIES_COLORS[0],
    "var(--band)",
    "var(--faint)",
    "var(--text)",
    SERIES_COLORS[1],
)


@dataclass(frozen=True)
class Chart:
    """A Plotly figure with its text alternative; `height` is in pixels."""

    description: str
    """Text alternative for screen readers."""
    traces: Sequence[Trace]
    layout: dict[str, Any] = field(default_factory=dict)
    height: int = 320

    def to_json(self) -> str:
        return to_json_plotly({"data": list(self.traces), "layout": {"height": self.height} | self.layout})


def escape_label(text: object) -> str:
    """Escape user-supplied text, because Plotly interprets HTML tags and `%{...}` in labels."""
    return escape(str(text), quote=False).replace("%{", "%&#123;")


def build_layout(
    x_title: str = "", y_title: str = "", x_format: str = "", y_format: str = "", **layout: Any
) -> dict[str, Any]:
    """Return a layout with axis titles and d3 tick formats, merged with the overrides in `layout`."""
    axis_defaults = {
        "xaxis": {"title": {"text": x_title}, "tickformat": x_format, "hoverformat": x_format or ",.4~r"},
        "yaxis": {"title": {"text": y_title}, "tickformat": y_format, "hoverformat": y_format or ",.4~r"},
    }
    return layout | {name: axis | layout.get(name, {}) for name, axis in axis_defaults.items()}


def build_line_trace(
    name: str, x: Sequence[Any], y: Sequence[Any], color: str = ACCENT_COLOR, dash: str = "solid", **trace_options: Any
) -> Trace:
    style = {"color": color, "dash": dash, "width": 2}
    return {
        "type": "scatter",
        "mode": "lines",
        "name": escape_label(name),
        "x": x,
        "y": y,
        "line": style,
    } | trace_options


def build_scatter_trace(
    name: str, x: Sequence[Any], y: Sequence[Any], color: str = ACCENT_COLOR, **trace_options: Any
) -> Trace:
    marker = {"color": color, "size": 8} | trace_options.pop("marker", {})
    return {
        "type": "scatter",
        "mode": "markers",
        "name": escape_label(name),
        "x": x,
        "y": y,
        "marker": marker,
    } | trace_options


def build_bar_trace(
    name: str, x: Sequence[Any], y: Sequence[Any], color: str = ACCENT_COLOR, **trace_options: Any
) -> Trace:
    return {"type": "bar", "name": escape_label(name), "x": x, "y": y, "marker": {"color": color}} | trace_options


def build_fan_traces(name: str, x: Sequence[Any], estimates: Sequence[Estimate], dash: str = "dot") -> list[Trace]:
    """Return the two traces of a fan chart: the 95% interval band and the line of means."""
    band_outline = [estimate.high for estimate in estimates] + [estimate.low for estimate in reversed(estimates)]
    band = build_line_trace(
        "95% interval", [*x, *reversed(x)], band_outline, "transparent", fill="toself", fillcolor=BAND_COLOR
    )
    return [
        band | {"hoverinfo": "skip"},
        build_line_trace(name, x, [estimate.mean for estimate in estimates], dash=dash),
    ]


def build_error_bars(estimates: Sequence[Estimate], color: str = ACCENT_COLOR) -> dict[str, Any]:
    """Return the intervals of `estimates` as a trace's `error_x` or `error_y`."""
    above, below = (
        [estimate.high - estimate.mean for estimate in estimates],
        [estimate.mean - estimate.low for estimate in estimates],
    )
    return {"array": above, "arrayminus": below, "symmetric": False, "color": color, "thickness": 2, "width": 0}


def build_interval_chart(
    description: str, labels: Sequence[str], estimates: Sequence[Estimate], axis_title: str, axis_format: str = ""
) -> Chart:
    """Return a forest plot with one mean and interval per label, top to bottom at y = 0, 1, 2..."""
    row_indices, escaped_labels = list(range(len(labels))), [escape_label(label) for label in labels]
    hover_format = axis_format or ",.3~r"
    trace = build_scatter_trace(
        "Estimate with 95% interval",
        [estimate.mean for estimate in estimates],
        row_indices,
        error_x=build_error_bars(estimates),
        customdata=[
            [escaped_label, estimate.low, estimate.high]
            for escaped_label, estimate in zip(escaped_labels, estimates, strict=True)
        ],
        hovertemplate=f"%{{customdata[0]}}: %{{x:{hover_format}}} "
        f"(%{{customdata[1]:{hover_format}}} to %{{customdata[2]:{hover_format}}})<extra></extra>",
    )
    y_axis = {
        "tickvals": row_indices,
        "ticktext": escaped_labels,
        "range": [len(row_indices) - 0.4, -0.6],
        "zeroline": False,
    }
    layout = build_layout(
        axis_title, x_format=axis_format, yaxis=y_axis | {"showgrid": False}, xaxis={"showgrid": True}
    )
    return Chart(description, [trace], layout, height=120 + 20 * len(row_indices))


def build_reference_line(value: float, label: str, axis: str = "y") -> dict[str, Any]:
    """Return a labelled line across the plot at `value` on `axis`, for `layout["shapes"]`."""
    other_axis = "x" if axis == "y" else "y"
    caption = {"text": escape_label(label), "textposition": "start" if axis == "y" else "end", "textangle": 0}
    caption["xanchor"] = "left" if axis == "y" else "center"
    return {
        "type": "line",
        f"{axis}0": value,
        f"{axis}1": value,
        f"{other_axis}ref": "paper",
        f"{other_axis}0": 0,
        f"{other_axis}1": 1,
        "line": {"color": TEXT_COLOR, "width": 1, "dash": "dash"},
        "label": caption | {"font": {"color": TEXT_COLOR, "size": 12}, "yanchor": "bottom"},
    }
