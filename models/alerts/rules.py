"""Alert rules. `benchmarks/alerts.py` measures their false-alarm and detection rates."""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from functools import partial
from math import hypot

import pandas as pd

from fieldcast.models.alerts.alert import Alert, AlertKind
from fieldcast.models.estimate import Estimate
from fieldcast.models.fieldwork.balance import Balance
from fieldcast.models.formatting import format_count, format_probability, format_weeks
from fieldcast.models.monitoring.staffing import StaffMember, StaffWeek
from fieldcast.models.monitoring.wave_progress import WaveProgress

# z-score thresholds for hours, by window length in weeks. The deviation must also be a working day per week.
Z_THRESHOLD_BY_WINDOW = {1: 3.5, 2: 2.75}
MIN_WEEKLY_HOURS_DEVIATION = 8
COMMON_SHOCK_CV = 0.06
MIN_HOURS_WITHOUT_CALLS = 4
MIN_IDLE_DAYS = 21
MIN_IDLE_CASE_COUNT = 5
MIN_IDLE_FRACTION = 1 / 3
MIN_SUBGROUP_SHORTFALL = 1 / 3
MAX_LISTED_GROUPS = 4
MIN_TARGET_PROBABILITY = 0.2


def detect_alerts(
    progress: WaveProgress,
    staff: Sequence[StaffMember],
    cases: pd.DataFrame,
    balance: Balance | None,
    budget_probability: float,
) -> list[Alert]:
    """Apply all rules; a closed wave gets only the budget and missing-data rules.

    `budget_probability` is the required probability of staying within the budget.
    """
    has_calls = progress.interviews is not None
    alerts = [
        *_check_budget(progress, budget_probability),
        *_check_missing_timesheets(staff),
        *(_check_missing_calls(staff) if has_calls else ()),
    ]
    if not progress.closed:
        week = progress.as_of_week
        alerts += [
            *_check_interview_target(progress),
            *_check_total_hours(staff, week),
            *_check_interviewer_hours(staff, week),
        ]
        leaver_alerts = list(_check_leavers(staff, progress.data_through, week))
        remaining_cases = cases[~cases["owner"].isin([alert.interviewer_id for alert in leaver_alerts])]
        alerts += (
            [*leaver_alerts, *_check_idle_cases(staff, remaining_cases, week), *_check_subgroups(balance, week)]
            if has_calls
            else []
        )
    return alerts


def _check_budget(progress: WaveProgress, budget_probability: float) -> Iterator[Alert]:
    budget, spent, probability = progress.budget, progress.spent, progress.p_within_budget
    if not budget or spent is None:
        return
    build_alert = partial(Alert, "budget", since_week=progress.as_of_week)
    if spent > budget:
        reason = f"Spending has passed the budget, and stands at {spent / budget:.0%} of it."
        yield build_alert(f"over {budget}", "high", "The budget is overspent", reason)
    elif probability is not None and progress.forecast_cost and probability < budget_probability:
        probability_text = format_probability(probability)
        probability_text = (
            f"just under {probability_text}"
            if probability_text == format_probability(budget_probability)
            else probability_text
        )
        reason = (
            f"As planned, the wave is forecast to use {progress.forecast_cost.mean / budget:.0%} of its budget. "
            f"The chance of keeping it is {probability_text}, and you ask for {budget_probability:.0%}."
        )
        yield build_alert(
            f"at risk {budget}", "high" if probability < 0.5 else "medium", "The budget is at risk", reason
        )


def _check_interview_target(progress: WaveProgress) -> Iterator[Alert]:
    target = progress.target_interviews
    forecast = progress.forecast_interviews
    probability = progress.p_target_interviews
    if target and forecast and probability is not None and probability < MIN_TARGET_PROBABILITY:
        reason = (
            f"As planned, the wave is forecast to end with {forecast.mean:,.0f} interviews. "
            f"The chance of reaching {target:,.0f} is {format_probability(probability)}."
        )
        yield Alert("target", str(target), "high", "The interview target is at risk", reason, progress.as_of_week)


def _check_missing_timesheets(staff: Sequence[StaffMember]) -> Iterator[Alert]:
    for member in staff:
        if weeks := [week for week in member.weeks if week.timesheet == "missing"]:
            attempts = sum(week.attempts or 0 for week in weeks)
            evidence = (
                f"They made {format_count(attempts, 'attempt')} then" if attempts else "It is marked as still to come"
            )
            title = f"{member.title}: timesheet missing or unfinished for {format_weeks(member.missing_weeks)}"
            reason = f"{evidence}, so hours and cost are estimated until it arrives."
            yield _build_interviewer_alert(
                member, "missing_timesheet", title, reason, weeks[0].week, member.missing_weeks
            )


def _check_missing_calls(staff: Sequence[StaffMember]) -> Iterator[Alert]:
    for member in staff:
        hours_by_week = {week.week: week.field_hours or 0 for week in member.weeks if week.timesheet == "recorded"}
        weeks = [
            week_number
            for week_number in hours_by_week
            if hours_by_week[week_number] >= MIN_HOURS_WITHOUT_CALLS and not member.weeks[week_number - 1].attempts
        ]
        if weeks:
            title = f"{member.title}: field hours but no calls in {format_weeks(weeks)}"
            reason = (
                f"The timesheet has {sum(hours_by_week[week] for week in weeks):,.0f} field hours. "
                "Call records may not have been sent, or training or leave was booked as fieldwork."
            )
            yield _build_interviewer_alert(member, "no_calls", title, reason, weeks[0], weeks)


def _check_interviewer_hours(staff: Sequence[StaffMember], week: int) -> Iterator[Alert]:
    for member in staff:
        for window, z_threshold in Z_THRESHOLD_BY_WINDOW.items():
            weeks = member.weeks[week - window : week] if week >= window else []
            # Both weeks are compared with the first week's forecast, since the second forecast has adapted to it.
            if not weeks or not all(map(_is_comparable, weeks)) or not (forecast := weeks[0].forecast):
                continue
            deviations = [(staff_week.hours or 0) - forecast.mean for staff_week in weeks]
            if deviations[0] * deviations[-1] > 0 and abs(sum(deviations)) >= max(
                z_threshold * _estimate_forecast_sd(forecast) * window**0.5, MIN_WEEKLY_HOURS_DEVIATION * window
            ):
                direction = "above" if deviations[0] > 0 else "below"
                period = format_weeks([staff_week.week for staff_week in weeks])
                reason = _describe_hours_deviation(
                    sum(staff_week.hours or 0 for staff_week in weeks), period, window * forecast.mean
                )
                yield _build_interviewer_alert(
                    member,
                    "hours",
                    f"{member.title}: hours far {direction} forecast",
                    reason,
                    week,
                    direction=direction,
                )
                break


def _check_total_hours(staff: Sequence[StaffMember], week: int) -> Iterator[Alert]:
    """Detect a deviation common to all interviewers, which can be significant when no individual one is."""
    weeks = [member.weeks[week - 1] for member in staff] if week else []
    comparisons = [
        (staff_week.hours or 0, staff_week.forecast)
        for staff_week in weeks
        if staff_week.forecast and _is_comparable(staff_week)
    ]
    actual_hours = sum(hours for hours, _ in comparisons)
    expected_hours = sum(forecast.mean for _, forecast in comparisons)
    total_sd = hypot(
        *(_estimate_forecast_sd(forecast) for _, forecast in comparisons), COMMON_SHOCK_CV * expected_hours
    )
    if len(comparisons) >= 3 and abs(actual_hours - expected_hours) >= max(
        Z_THRESHOLD_BY_WINDOW[1] * total_sd, MIN_WEEKLY_HOURS_DEVIATION
    ):
        direction = "above" if actual_hours > expected_hours else "below"
        reason = _describe_hours_deviation(actual_hours, f"week {week}", expected_hours)
        yield Alert("hours", direction, "high", f"The whole staff's hours are far {direction} forecast", reason, week)


def _is_comparable(week: StaffWeek) -> bool:
    return not week.excused and week.timesheet != "missing"


def _estimate_forecast_sd(forecast: Estimate) -> float:
    """Derive a standard deviation from the interval's upper side, since absences skew the lower side."""
    return (forecast.high - forecast.mean) / 1.96


def _describe_hours_deviation(actual_hours: float, period: str, expected_hours: float) -> str:
    return f"{format_count(actual_hours, 'hour')} in {period}, against a forecast of {expected_hours:,.0f}."


def _check_leavers(staff: Sequence[StaffMember], today: date, week: int) -> Iterator[Alert]:
    for member in staff:
        if member.end_date and member.active_cases and member.end_date <= today + timedelta(weeks=1):
            departure_text = "has left" if member.end_date <= today else "leaves within a week"
            title = f"{member.title} {departure_text} and holds {format_count(member.active_cases, 'active case')}"
            reason = "The plans assume that colleagues take them over. A case moves when another person calls it."
            yield _build_interviewer_alert(member, "leaver", title, reason, week)


def _check_idle_cases(staff: Sequence[StaffMember], cases: pd.DataFrame, week: int) -> Iterator[Alert]:
    """Detect caseloads with many idle cases. Some idle cases are normal, unless they were never attempted."""
    active_cases = cases[cases["active"]]
    is_idle = active_cases["idle_days"] >= MIN_IDLE_DAYS
    counts = pd.DataFrame({"active": 1, "idle": is_idle, "untried": is_idle & (active_cases["attempts"] == 0)})
    member_by_id = {member.interviewer_id: member for member in staff}
    for interviewer_id, active_count, idle_count, untried_count in (
        counts.groupby(active_cases["owner"], dropna=False).sum().itertuples()
    ):
        if untried_count >= MIN_IDLE_CASE_COUNT or idle_count >= max(
            MIN_IDLE_CASE_COUNT, MIN_IDLE_FRACTION * active_count
        ):
            title = f"{idle_count:,} active cases untouched for {MIN_IDLE_DAYS} days or more"
            untried_text = f" Of these, {untried_count:,} never had an attempt." if untried_count else ""
            if member := member_by_id.get(interviewer_id):
                reason = f"That is {idle_count / active_count:.0%} of their active cases.{untried_text}"
                yield _build_interviewer_alert(member, "untouched", f"{member.title}: {title}", reason, week)
            else:
                yield Alert("untouched", "", "medium", title, f"They are assigned to nobody.{untried_text}", week)


def _check_subgroups(balance: Balance | None, week: int) -> Iterator[Alert]:
    """Raise one alert for all under-represented subgroups, since they overlap."""
    if balance is None or not balance.behind:
        return
    overall_rate = balance.weeks[-1].mean_propensity
    rate_by_name = {f"{group.variable} = {group.label}": group.propensity for group in balance.behind}
    if names := tuple(
        name for name, rate in rate_by_name.items() if rate <= (1 - MIN_SUBGROUP_SHORTFALL) * overall_rate
    ):
        title = f"Falling behind: {names[0]}" + (
            f" and {format_count(len(names) - 1, 'other group')}" if names[1:] else ""
        )
        rates_text = ", ".join(f"{rate_by_name[name]:.0%} where {name}" for name in names[:MAX_LISTED_GROUPS])
        reason = f"Of the whole sample {overall_rate:.0%} have responded, but only {rates_text}."
        yield Alert("subgroup", "", "medium", title, reason, week, names)


def _build_interviewer_alert(
    member: StaffMember,
    kind: AlertKind,
    title: str,
    reason: str,
    since_week: int,
    weeks: Sequence[int] = (),
    direction: str = "",
) -> Alert:
    interviewer_id = member.interviewer_id
    return Alert(
        kind,
        f"{direction}:{interviewer_id}",
        "medium",
        title,
        reason,
        since_week,
        tuple(f"week {week}" for week in weeks),
        interviewer_id,
        member.team,
    )
