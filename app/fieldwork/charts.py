"""Charts for the effort and calling-pattern pages."""

from fieldcast.app.core.charts import SERIES_COLORS, Chart, build_bar_trace, build_layout, build_line_trace
from fieldcast.app.fieldwork.summaries import FieldworkSummary
from fieldcast.models.fieldwork.case_table import ACTIVE_STATES
from fieldcast.models.fieldwork.effort import WEEKDAYS, AttemptYield, CallingTime

# A rate based on fewer attempts is mostly noise; comparing time slots requires a larger sample still.
MIN_ATTEMPTS_TO_SHOW, MIN_ATTEMPTS_TO_COMPARE = 10, 30
SHADE_COUNT = 6


def build_week_axis(last_week: int, first_week: int = 1) -> dict:
    return {"range": [first_week - 0.6, last_week + 0.6], "dtick": 1 + last_week // 15, "zeroline": False}


def build_interval_hover_template(value_format: str) -> str:
    """Plotly hover text for a weekly estimate whose `customdata` holds the interval's bounds."""
    mean, low, high = (f"%{{{variable}:{value_format}}}" for variable in ("y", "customdata[0]", "customdata[1]"))
    return f"Week %{{x}}: {mean} ({low} to {high})<extra></extra>"


def build_weekly_effort_chart(summary: FieldworkSummary, measure: str, title: str) -> Chart:
    weeks, values = [week.week for week in summary.weeks], [getattr(week, measure) for week in summary.weeks]
    hover_template = "Week %{x}: %{y:,.1~f}<extra></extra>"
    layout = build_layout(
        "Week", xaxis=build_week_axis(len(weeks)), y_format=",.1~f", yaxis={"rangemode": "tozero"}, margin={"t": 8}
    )
    return Chart(
        f"{title}, by week", [build_bar_trace(title, weeks, values, hovertemplate=hover_template)], layout, 210
    )


def build_active_cases_chart(summary: FieldworkSummary) -> Chart:
    weeks = [week.week for week in summary.weeks]
    active_states = [state for state in summary.states if state.active]
    traces = [
        build_bar_trace(state.state, weeks, state.by_week, SERIES_COLORS[ACTIVE_STATES.index(state.state)])
        for state in active_states
    ]
    layout = build_layout(
        "End of week", "Active cases", xaxis=build_week_axis(len(weeks)), barmode="stack", hovermode="x unified"
    )
    layout |= {"showlegend": True, "legend": {"traceorder": "normal"}}
    return Chart("Active cases by state at the end of each week", traces, layout, 440)


def build_contact_heatmap(time_slots: list[CallingTime]) -> dict[str, dict[int, tuple[CallingTime | None, int]]]:
    """Map weekday and hour to `(slot, shade)`: 1 (lowest contact rate) to `SHADE_COUNT`, or 0 if too few attempts."""
    slot_by_time = {(slot.weekday, slot.hour): slot for slot in time_slots if slot.attempts >= MIN_ATTEMPTS_TO_SHOW}
    if not slot_by_time:
        return {}
    rates = [slot.contact_rate for slot in time_slots if slot.attempts >= MIN_ATTEMPTS_TO_COMPARE]
    min_rate, rate_range = min(rates, default=0), max(rates, default=0) - min(rates, default=0)

    def build_cell(slot: CallingTime | None) -> tuple[CallingTime | None, int]:
        if slot is None or slot.attempts < MIN_ATTEMPTS_TO_COMPARE:
            return slot, 0
        return slot, 1 + round((SHADE_COUNT - 1) * (slot.contact_rate - min_rate) / (rate_range or 1))

    hours = range(min(hour for _, hour in slot_by_time), max(hour for _, hour in slot_by_time) + 1)
    return {weekday: {hour: build_cell(slot_by_time.get((weekday, hour))) for hour in hours} for weekday in WEEKDAYS}


def build_attempt_yield_chart(attempt_yields: list[AttemptYield]) -> Chart:
    plotted_yields = [item for item in attempt_yields if item.attempts >= MIN_ATTEMPTS_TO_SHOW] or attempt_yields
    labels = [format_attempt_label(item) for item in plotted_yields]
    traces = [
        build_line_trace("Made contact", labels, [item.contact_rate for item in plotted_yields], mode="lines+markers"),
        build_line_trace(
            "Gave an interview",
            labels,
            [item.interview_rate for item in plotted_yields],
            SERIES_COLORS[1],
            mode="lines+markers",
        ),
    ]
    layout = build_layout("Attempt on the case", "Share of attempts", y_format=".0%", hovermode="x unified")
    layout["xaxis"] |= {"type": "category"}
    layout["yaxis"] |= {"rangemode": "tozero"}
    return Chart("Contacts and interviews for each attempt, by its number", traces, layout, 300)


def format_attempt_label(attempt_yield: AttemptYield) -> str:
    return f"{attempt_yield.attempt}{'+' if attempt_yield.and_later else ''}"
