"""The digest's progress chart, which shows no costs. It is a PNG: mail clients run no scripts and few render SVG."""

from io import BytesIO

from fieldcast.app.core.memory_cache import cache_in_memory
from fieldcast.models.estimate import Estimate
from fieldcast.models.monitoring.wave_progress import WaveProgress

ACCENT_COLOR, OTHER_WAVE_COLOR, TEXT_COLOR, MUTED_COLOR, GRID_COLOR = (
    "#0072b2",
    "#b4bcc8",
    "#17202e",
    "#556070",
    "#dfe3ea",
)
CumulativeSeries = tuple[float, ...]


def describe_progress_chart(progress: WaveProgress) -> str:
    measure_label = "Interviews" if progress.find_curve("interviews") else "Hours worked"
    return f"{measure_label} week by week" + ("" if progress.closed else ", with the forecast to the wave's end")


def render_progress_chart(progress: WaveProgress) -> bytes:
    curve = progress.find_curve("interviews") or next(curve for curve in progress.curves if curve.measure == "hours")
    target = progress.target_interviews if curve.measure == "interviews" else None
    other_waves = tuple(tuple(totals) for totals in curve.earlier.values())
    return _render_png(
        curve.measure, tuple(curve.so_far), tuple(curve.ahead), other_waves, target, progress.phase2_week
    )


@cache_in_memory(key=lambda *arguments: arguments)
def _render_png(
    measure: str,
    observed: CumulativeSeries,
    forecast: tuple[Estimate, ...],
    other_waves: tuple[CumulativeSeries, ...],
    target: float | None,
    phase2_week: int | None,
) -> bytes:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    # Twice the display resolution for high-DPI screens, on white so that it stays legible in dark themes.
    figure = Figure(figsize=(4.8, 2.7), dpi=230, facecolor="white", layout="constrained")
    axes = figure.subplots()
    current_week, last_week = len(observed) - 1, max(len(observed) - 1 + len(forecast), 1)
    axes.plot(
        observed, color=ACCENT_COLOR, linewidth=2.5, marker="o", markevery=[-1], label=f"{measure.capitalize()} so far"
    )
    if forecast:
        weeks, estimates = (
            range(current_week, last_week + 1),
            [Estimate(observed[-1], observed[-1], observed[-1]), *forecast],
        )
        axes.plot(
            weeks,
            [estimate.mean for estimate in estimates],
            color=ACCENT_COLOR,
            linewidth=2,
            linestyle=":",
            label="Forecast",
        )
        axes.fill_between(
            weeks,
            [estimate.low for estimate in estimates],
            [estimate.high for estimate in estimates],
            color=ACCENT_COLOR,
            alpha=0.16,
            linewidth=0,
        )
    for wave_index, totals in enumerate(other_waves):
        axes.plot(
            totals[: last_week + 1],
            color=OTHER_WAVE_COLOR,
            linewidth=1,
            zorder=1,
            label="" if wave_index else "Other waves",
        )
    if target:
        axes.axhline(target, color=TEXT_COLOR, linewidth=1, linestyle="--")
        axes.annotate(f"Target {target:,.0f}", (0, target), (4, 4), textcoords="offset points", color=TEXT_COLOR)
    if phase2_week and phase2_week <= last_week:
        axes.axvspan(phase2_week - 1, last_week, color=GRID_COLOR, alpha=0.4, linewidth=0, zorder=0)
        axes.annotate("Phase two", (last_week, 0), (-4, 5), textcoords="offset points", color=MUTED_COLOR, ha="right")
    axes.margins(y=0.1)
    axes.set(xlim=(0, last_week), ylim=(0, None), axisbelow=True)
    axes.set_xlabel("Week", color=MUTED_COLOR)
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5]))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.tick_params(length=0, labelcolor=MUTED_COLOR)
    axes.grid(axis="y", color=GRID_COLOR)
    axes.spines[:].set_visible(False)
    figure.legend(loc="outside upper left", ncols=3, frameon=False, labelcolor=MUTED_COLOR, columnspacing=1.2)
    buffer = BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()
