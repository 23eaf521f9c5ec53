"""Scheduled deletion of expired sessions, one-time links, rate limit attempts and old jobs."""

from datetime import timedelta

from sqlalchemy import delete, func, select

from fieldcast.app.accounts.tables import BrowserSession, OneTimeLink, RateLimitAttempt
from fieldcast.app.core.database import begin_transaction, utc_now
from fieldcast.app.jobs.job_types import ScheduledTask
from fieldcast.app.jobs.tables import Job

JOB_RETENTION = timedelta(days=90)


def delete_expired_rows() -> None:
    # The latest job of each kind is kept regardless of age, because pages display its state.
    latest_job_ids = select(func.max(Job.id)).group_by(Job.survey_id, Job.kind, Job.subject_id)
    with begin_transaction() as session:
        session.execute(delete(BrowserSession).where(BrowserSession.expires_at < utc_now()))
        session.execute(delete(OneTimeLink).where(OneTimeLink.expires_at < utc_now()))
        session.execute(delete(RateLimitAttempt).where(RateLimitAttempt.at < utc_now() - timedelta(days=1)))
        session.execute(delete(Job).where(Job.finished_at < utc_now() - JOB_RETENTION, Job.id.not_in(latest_job_ids)))


CLEANUP_TASK = ScheduledTask("tidy", delete_expired_rows)
