"""Transactional job queue: a job is a row, so it is dispatched only if its transaction commits."""

from datetime import timedelta

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from fieldcast.app.core.database import utc_now
from fieldcast.app.core.errors import ConflictError
from fieldcast.app.core.settings import get_settings
from fieldcast.app.jobs.job_types import JobType
from fieldcast.app.jobs.tables import ACTIVE_STATES, Heartbeat, Job, ScheduledTaskRequest


def enqueue_job(session: Session, kind: str, survey_id: int | None, subject_id: int | None = None) -> Job:
    """Return an identical queued job, or create one. A running job is not reused: it may have read older data."""
    job_key = {"kind": kind, "survey_id": survey_id, "subject_id": subject_id}
    # The no-op update locks the row, so no worker starts the job before this transaction commits.
    job = session.scalar(update(Job).filter_by(**job_key, state="queued").values(state="queued").returning(Job))
    if job is None:
        job = Job(**job_key)
        session.add(job)
        session.flush()
    return job


def find_latest_job(session: Session, kind: str, survey_id: int | None, subject_id: int | None = None) -> Job | None:
    query = select(Job).filter_by(kind=kind, survey_id=survey_id, subject_id=subject_id)
    return session.scalar(query.order_by(Job.id.desc()).limit(1))


def cancel_job(session: Session, job: Job) -> None:
    """Mark an active job as cancelled. If it is running, its worker kills the process within a second."""
    statement = update(Job).where(Job.id == job.id, Job.state.in_(ACTIVE_STATES))
    if session.scalar(statement.values(state="cancelled", finished_at=utc_now()).returning(Job.id)) is None:
        raise ConflictError(f"Job {job.id} has already ended, so it cannot be cancelled.", reason="job-already-ended")


def retry_job(session: Session, job: Job, job_type: JobType | None) -> Job:
    if job.state not in ("failed", "cancelled"):
        raise ConflictError(
            f"Job {job.id} is {job.state}. Only a failed or cancelled job can be retried.", reason="job-not-retryable"
        )
    if job_type and job_type.validate_retry:
        job_type.validate_retry(session, job)
    return enqueue_job(session, job.kind, job.survey_id, job.subject_id)


def trigger_scheduled_task(session: Session, task_name: str) -> None:
    """Run the scheduled task as soon as this transaction commits."""
    session.add(ScheduledTaskRequest(chore=task_name))


def count_live_workers(session: Session) -> int:
    is_recent = Heartbeat.at > utc_now() - timedelta(seconds=get_settings().takeover_seconds)
    return session.scalars(select(func.count()).where(is_recent)).one()
