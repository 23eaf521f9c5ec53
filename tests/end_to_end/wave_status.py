"""A wave's headline results, for comparison across the pages, the API and the weekly email."""

import time
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import update

from fieldcast.app.core.database import begin_transaction, utc_now
from fieldcast.app.digests.tables import DigestSchedule
from fieldcast.app.jobs.queue import trigger_scheduled_task
from fieldcast.app.mail.tables import Mail
from tests.support.web import wait_until

MANAGER_EMAIL = "manager@example.org"
JOB_TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class WaveStatus:
    """The results that every interface must report identically."""

    headline: str
    interviews: int
    spent: int
    forecast_hours: int | None
    """Total hours forecast for the remaining phase-two weeks."""
    alert_titles: frozenset[str]

    def has_alert(self, substring):
        return any(substring in title for title in self.alert_titles)


def fetch_wave_status(client, wave_url):
    overview, recommendation, forecast, alerts = (
        client.get(f"{wave_url}/{endpoint}").raise_for_status().json()
        for endpoint in ("overview", "recommendation", "forecast", "alerts")
    )
    return WaveStatus(
        recommendation["headline"],
        overview["progress"]["interviews"],
        round(overview["progress"]["spent"]),
        round(forecast["total"]["hours"]["mean"]) if forecast["weeks"] else None,
        frozenset(alert["title"] for alert in alerts),
    )


def wait_for_job(client, path):
    def poll_finished_job():
        # Requests take priority over jobs, so frequent polling would delay this job.
        time.sleep(0.3)
        job = client.get(path).raise_for_status().json()
        return job["state"] not in ("queued", "running") and job

    job = wait_until(poll_finished_job, JOB_TIMEOUT_SECONDS)
    assert job["state"] == "done", job


def trigger_weekly_digest(smtp):
    """Make the weekly digest due by backdating its schedule, and return the email that the worker sends."""
    received_count = len(smtp.messages)
    with begin_transaction() as session:
        session.execute(update(Mail).values(key=Mail.key + ":earlier"))
        session.execute(update(DigestSchedule).values(since=utc_now() - timedelta(weeks=3), last_week=None))
        trigger_scheduled_task(session, "digests")
    (mail,) = wait_until(lambda: smtp.messages[received_count:], JOB_TIMEOUT_SECONDS)
    return mail


def assert_mail_matches_status(mail, status, currency_symbol="$"):
    """Assert that `mail` reports `status`. Amounts are exact only for the manager, as they can disclose pay."""
    text = " ".join(mail.get_body(("plain",)).get_content().split())
    spent = status.spent if mail["To"] == MANAGER_EMAIL else float(f"{status.spent:.3g}")
    assert status.headline in mail["Subject"]
    assert f"{status.interviews:,} interviews" in text
    assert f"{currency_symbol}{spent:,.0f} spent" in text
    assert status.forecast_hours is None or f"should take {status.forecast_hours:,} hours" in text
    return text
