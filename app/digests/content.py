"""Builds a digest for one role. All numbers come from the stored run, through the functions that pages use."""

from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from fieldcast.app.accounts.roles import Access
from fieldcast.app.core.formatting import format_number, format_percent
from fieldcast.app.core.urls import build_public_url, build_survey_url
from fieldcast.app.digests.chart import describe_progress_chart, render_progress_chart
from fieldcast.app.digests.tables import DigestSchedule
from fieldcast.app.forecasts.report_tables import format_forecast_headline, format_interviewer_label
from fieldcast.app.mail.outbox import CHART_CID_URL
from fieldcast.app.overview.summary import WeekSummary, build_week_summary
from fieldcast.app.runs.artifacts import FORECAST, RECOMMENDATION, WAVE_PROGRESS
from fieldcast.app.runs.queries import find_run_before_week
from fieldcast.app.runs.redaction import load_redacted_forecast, load_redacted_recommendation
from fieldcast.app.runs.tables import Run
from fieldcast.app.web.rendering import get_template_environment
from fieldcast.models.plans.results import Recommendation

# Gmail truncates HTML at about 100 kB, which would hide the unsubscribe link.
MAX_INTERVIEWER_COUNT, MAX_ALERT_COUNT = 50, 8


@dataclass(frozen=True)
class Digest:
    """The subject and template context of one audience's weekly email."""

    subject: str
    context: dict[str, Any]

    def render_chart(self) -> bytes:
        return render_progress_chart(self.context["progress"])

    def render_body(self, extension: str, unsubscribe_url: str | None = None) -> str:
        """Render the body; `extension` is "html" or "txt"."""
        template = get_template_environment().get_template(f"digests/weekly.{extension}")
        return template.render(self.context, subject=self.subject, unsubscribe_url=unsubscribe_url)

    def mark_as_test(self) -> Digest:
        return replace(self, subject=f"[Test] {self.subject}")


def build_digest(session: Session, access: Access, run: Run) -> Digest:
    """Build the digest for `access`. The run's notes are omitted: they can name cases or other teams' interviewers."""
    survey, summary = access.survey, build_week_summary(session, access, run)
    recommendation, forecast = load_redacted_recommendation(access, run), load_redacted_forecast(access, run)
    progress = summary.progress
    interviewers_by_hours = (
        sorted(forecast.interviewers, key=lambda interviewer: -interviewer.hours.mean) if forecast.weeks else []
    )
    headline = _build_headline(access, run)
    context = {
        "access": access,
        "survey": survey,
        "run": run,
        "currency": progress.currency,
        "timezone": survey.settings.timezone,
        "headline": headline,
        "recommendation": recommendation,
        "warnings": [summary.freshness.sentence] * summary.freshness.stale
        + _list_staleness_warnings(session, access, run),
        "changes": _describe_changes(session, run, recommendation),
        "other_waves": _list_other_wave_headlines(session, access, run),
        "summary": summary,
        "progress": progress,
        "progress_sentences": _describe_progress(summary),
        "alerts": summary.attention[:MAX_ALERT_COUNT],
        "omitted_alert_count": len(summary.attention[MAX_ALERT_COUNT:]),
        "forecast": forecast,
        "forecast_sentence": format_forecast_headline(forecast),
        "interviewers": interviewers_by_hours[:MAX_INTERVIEWER_COUNT],
        "format_interviewer_label": format_interviewer_label,
        "shows_cost": any(interviewer.cost for interviewer in interviewers_by_hours),
        "chart_url": CHART_CID_URL,
        "chart_description": describe_progress_chart(progress),
        "public_url": build_public_url,
        "survey_page_url": lambda path="", **query: build_public_url(build_survey_url(survey.name, path, **query)),
    }
    subject_prefix = "[Simulated] " * survey.simulated + "[Stale data] " * summary.freshness.stale
    return Digest(f"{subject_prefix}{survey.name}, {run.wave} week {run.as_of_week}: {headline}", context)


def _build_headline(access: Access, run: Run) -> str:
    recommendation = load_redacted_recommendation(access, run)
    return (
        format_forecast_headline(load_redacted_forecast(access, run))
        if recommendation.action == "unavailable"
        else recommendation.headline
    )


def _list_other_wave_headlines(session: Session, access: Access, run: Run) -> list[tuple[Run, str]]:
    """Return the run and headline of each other open wave, since an overlapping wave's phase switch may be due."""
    same_refit_query = select(Run).filter_by(survey_id=run.survey_id, data_version=run.data_version).order_by(Run.id)
    run_by_wave = {
        other_run.wave: other_run for other_run in session.scalars(same_refit_query.where(Run.wave != run.wave))
    }
    return [
        (other_run, _build_headline(access, other_run))
        for other_run in run_by_wave.values()
        if not WAVE_PROGRESS.get(other_run).closed
    ]


def _list_staleness_warnings(session: Session, access: Access, run: Run) -> list[str]:
    schedule = session.get(DigestSchedule, run.survey_id)
    if run.data_version < access.survey.data_version:
        return ["The data or settings have changed, and no refit has brought these figures up to date yet."]
    if schedule and schedule.last_run_id == run.id:
        return ["Nothing new has been imported since the last weekly email, so these are the same figures."]
    return []


def _describe_progress(summary: WeekSummary) -> list[str]:
    response_rate, target_rate = summary.progress.response_rate, summary.progress.target_response_rate
    effort_sentence = f"{format_number(summary.progress.hours)} hours worked"
    effort_sentence += (
        "" if response_rate is None else f", for a weighted response rate of {format_percent(response_rate, 1)}"
    )
    effort_sentence += (
        f" against a target of {format_percent(target_rate, 1)}." if target_rate and response_rate is not None else "."
    )
    return [sentence for sentence in (summary.on_interviews, summary.on_spending, effort_sentence) if sentence]


def _describe_changes(session: Session, run: Run, recommendation: Recommendation) -> list[str]:
    previous_run = find_run_before_week(session, run.survey_id, run.wave, run.as_of_week)
    if previous_run is None:
        return []
    previous_week, changes = f"week {previous_run.as_of_week}", []
    if recommendation.change:
        changes.append(recommendation.change)
    elif recommendation.action != "unavailable":
        previous_headline = RECOMMENDATION.get(previous_run).headline
        is_unchanged = previous_headline == recommendation.headline
        changes.append(
            f"The advice is the same as in {previous_week}."
            if is_unchanged
            else f"In {previous_week} the advice was: {previous_headline}."
        )
    progress, previous_progress = WAVE_PROGRESS.get(run), WAVE_PROGRESS.get(previous_run)
    old_hours, new_hours = format_number(previous_progress.hours), format_number(progress.hours)
    effort_sentence = f"Hours worked went from {old_hours} to {new_hours} since {previous_week}"
    if progress.interviews is not None and previous_progress.interviews is not None:
        old_count, new_count = format_number(previous_progress.interviews), format_number(progress.interviews)
        effort_sentence += f", and interviews from {old_count} to {new_count}"
    changes.append(f"{effort_sentence}.")
    forecast, previous_forecast = FORECAST.get(run), FORECAST.get(previous_run)
    if forecast.weeks and forecast.weeks == previous_forecast.weeks:
        old_mean, new_mean = format_number(previous_forecast.total.hours.mean), format_number(forecast.total.hours.mean)
        movement = f"stays at {old_mean}" if old_mean == new_mean else f"moved from {old_mean} to {new_mean}"
        changes.append(f"The hours forecast {movement}.")
    return changes
