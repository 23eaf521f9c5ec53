"""A wave's status as one user may view it; used by the overview, the report, the API and the weekly email."""

from dataclasses import dataclass
from datetime import date

from sqlalchemy.orm import Session

from fieldcast.app.accounts.roles import Access
from fieldcast.app.alerts.service import AlertSummary, AlertView, list_alerts, summarize_alerts
from fieldcast.app.core.formatting import format_currency, format_number, format_percent
from fieldcast.app.core.urls import build_survey_url
from fieldcast.app.runs.artifacts import STAFF, WAVE_PROGRESS
from fieldcast.app.runs.freshness import DataFreshness, compute_freshness
from fieldcast.app.runs.redaction import (
    can_view_cost_totals,
    list_visible_members,
    round_monetary_fields,
)
from fieldcast.app.runs.tables import Run
from fieldcast.models.formatting import format_count, format_probability
from fieldcast.models.monitoring.wave_progress import WaveProgress


@dataclass(frozen=True)
class MissingTimesheet:
    """An interviewer and the weeks for which a timesheet is missing or incomplete."""

    interviewer_id: str
    name: str | None
    team: str | None
    weeks: list[int]


@dataclass(frozen=True)
class WeekSummary:
    """A wave's progress, data freshness, missing timesheets and open alerts as of one week."""

    progress: WaveProgress
    on_interviews: str | None
    on_spending: str | None
    freshness: DataFreshness
    missing_timesheets: list[MissingTimesheet]
    alerts: list[AlertView]
    """The open alerts, most severe first."""
    attention: list[AlertSummary]
    """The open alerts, with many of one kind collapsed into a single entry."""


def build_week_summary(
    session: Session, access: Access, run: Run, today: date | None = None, is_run_pinned: bool = False
) -> WeekSummary:
    """Summarise `run`, redacted for `access`. If `is_run_pinned`, links carry the run's id."""
    progress = WAVE_PROGRESS.get(run)
    if not access.is_manager:
        progress = (
            round_monetary_fields(progress.redact_weekly_spending())
            if can_view_cost_totals(access, run)
            else progress.redact_costs()
        )
    data_freshness = compute_freshness(session, access.survey, run, today)
    alerts = [
        alert for alert in list_alerts(session, access, run, data_freshness, is_run_pinned) if not alert.acknowledged
    ]
    missing_timesheets = [
        MissingTimesheet(member.interviewer_id, member.name, member.team, member.missing_weeks)
        for member in list_visible_members(access, run)
        if member.missing_weeks
    ]
    alert_summaries = summarize_alerts(
        alerts, build_survey_url(access.survey.name, "alerts", run=run.id if is_run_pinned else None)
    )
    spending_sentence = _format_spending_sentence(progress, is_estimated=STAFF.get(run).hours_source == "calls")
    return WeekSummary(
        progress,
        _format_interviews_sentence(progress),
        spending_sentence,
        data_freshness,
        missing_timesheets,
        alerts,
        alert_summaries,
    )


def _format_interviews_sentence(progress: WaveProgress) -> str | None:
    interview_count, target, forecast = progress.interviews, progress.target_interviews, progress.forecast_interviews
    if interview_count is None:
        return None
    sentence = f"{format_count(interview_count, 'interview')} {'in all' if progress.closed else 'so far'}"
    sentence += (
        f", {format_percent(interview_count / target)} of the target of {format_number(target)}." if target else "."
    )
    if forecast:
        sentence += f" As planned, the wave ends with about {format_number(forecast.mean)}"
        sentence += f" ({format_number(forecast.low)} to {format_number(forecast.high)})"
        sentence += _format_probability_clause(
            "reaching the target", None if target and interview_count >= target else progress.p_target_interviews
        )
    return sentence


def _format_spending_sentence(progress: WaveProgress, is_estimated: bool) -> str | None:
    spent, budget, forecast, currency = progress.spent, progress.budget, progress.forecast_cost, progress.currency
    if spent is None:
        return None
    sentence = f"{format_currency(spent, currency)} spent {'in all' if progress.closed else 'so far'}"
    sentence += " (estimated from calls)" if is_estimated else ""
    sentence += (
        f", {format_percent(spent / budget)} of the budget of {format_currency(budget, currency)}." if budget else "."
    )
    if forecast:
        sentence += f" As planned, the wave costs about {format_currency(forecast.mean, currency)}"
        sentence += f" ({format_currency(forecast.low, currency)} to {format_currency(forecast.high, currency)})"
        sentence += "" if progress.plan else " before mailings and incentives"
        sentence += _format_probability_clause("keeping the budget", progress.p_within_budget)
    return sentence


def _format_probability_clause(event: str, probability: float | None) -> str:
    return "." if probability is None else f"; the chance of {event} is {format_probability(probability)}."
