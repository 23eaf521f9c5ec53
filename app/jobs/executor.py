"""Executes one attempt of a job: claims it, supervises its process and records the outcome."""

import logging
from contextlib import suppress
from threading import Event
from time import monotonic
from typing import Any

from sqlalchemy import Update, update
from sqlalchemy.exc import OperationalError
from tenacity import Retrying, retry_if_exception_type, sleep_using_event, stop_when_event_set, wait_fixed

from fieldcast.app.core.database import begin_transaction, utc_now
from fieldcast.app.jobs.child_process import AttemptOutcome, start_job_process
from fieldcast.app.jobs.job_types import JobType, JobTypes
from fieldcast.app.jobs.tables import ACTIVE_STATES, Job, generate_workflow_id

logger = logging.getLogger(__name__)
MAX_ATTEMPTS = 3
CHECK_INTERVAL_SECONDS = 0.5
PROCESS_DIED_MESSAGE = "Its process ended before it had finished. The usual cause is too little memory."


def run_attempt(workflow_id: str, job_types: JobTypes, stop_event: Event) -> None:
    """Run the job once, retrying through a database outage until `stop_event` is set."""
    retry = Retrying(
        retry=retry_if_exception_type(OperationalError),
        wait=wait_fixed(1),
        stop=stop_when_event_set(stop_event),
        sleep=sleep_using_event(stop_event),
        reraise=True,
    )
    if (job := retry(claim_job, workflow_id)) is None:
        return
    if (job_type := job_types.get(job.kind)) is None:
        outcome = AttemptOutcome("failed", f"This worker has no job type {job.kind!r}. Upgrade it.")
    else:
        outcome = (
            AttemptOutcome("broke", PROCESS_DIED_MESSAGE)
            if job.attempts > MAX_ATTEMPTS
            else _supervise_job(job, job_type, stop_event)
        )
    retry(record_outcome, job, job_type, outcome)


def claim_job(workflow_id: str) -> Job | None:
    """Mark the job as running and count the attempt. A job that is already running belongs to a dead worker."""
    running_values = {
        "state": "running",
        "attempts": Job.attempts + 1,
        "started_at": utc_now(),
        "progress": 0.0,
        "step": "",
    }
    with begin_transaction() as session:
        return session.scalar(
            update(Job)
            .where(Job.ticket == workflow_id, Job.state.in_(ACTIVE_STATES))
            .values(running_values)
            .returning(Job)
        )


def record_outcome(job: Job, job_type: JobType | None, outcome: AttemptOutcome) -> None:
    """Mark the job done, failed or requeued. A no-op if this attempt no longer owns the job."""
    values: dict[str, Any]
    if outcome.result == "done":
        values = {"state": "done", "progress": 1.0, "step": "", "error": None, "finished_at": utc_now()}
    elif outcome.result == "interrupted" or (outcome.result == "broke" and job.attempts < MAX_ATTEMPTS):
        attempts = job.attempts - (outcome.result == "interrupted")
        values = {
            "state": "queued",
            "ticket": generate_workflow_id(),
            "attempts": attempts,
            "progress": 0.0,
            "step": "",
        }
    else:
        values = {"state": "failed", "error": (outcome.error or "").replace("\0", ""), "finished_at": utc_now()}
    with begin_transaction() as session:
        if session.scalar(_build_fenced_update(job).values(values)) is None:
            return
        if values["state"] == "failed" and job_type and job_type.on_failure:
            job_type.on_failure(session, job, values["error"])
    log_fields = {"job_id": job.id, "kind": job.kind, "survey_id": job.survey_id, "attempt": job.attempts}
    log_fields |= {
        "result": outcome.result,
        "seconds": round((utc_now() - (job.started_at or utc_now())).total_seconds(), 1),
    }
    logger.log(
        logging.WARNING if values["state"] == "failed" else logging.INFO, "job ended", extra={"fields": log_fields}
    )


def _supervise_job(job: Job, job_type: JobType, stop_event: Event) -> AttemptOutcome:
    timeout_minutes = job_type.timeout_minutes
    deadline, last_check_time, fraction, step = monotonic() + timeout_minutes * 60, 0.0, 0.0, ""
    try:
        with start_job_process(job, job_type) as receiver:
            while not stop_event.is_set():
                if receiver.poll(CHECK_INTERVAL_SECONDS):
                    if isinstance(message := receiver.recv(), AttemptOutcome):
                        return message
                    fraction, step = message
                if monotonic() > deadline:
                    return AttemptOutcome("failed", f"It was stopped at the time limit of {timeout_minutes:g} minutes.")
                if monotonic() - last_check_time >= CHECK_INTERVAL_SECONDS:
                    if not _save_progress(job, fraction, step):
                        break
                    last_check_time = monotonic()
    except EOFError, OSError:
        if not stop_event.is_set():
            return AttemptOutcome("broke", PROCESS_DIED_MESSAGE)
    return AttemptOutcome("interrupted")


def _save_progress(job: Job, fraction: float, step: str) -> bool:
    """Return False if the job was cancelled, deleted or taken over. A database outage does not stop the job."""
    with suppress(OperationalError), begin_transaction() as session:
        return (
            session.scalar(_build_fenced_update(job).values(progress=min(1.0, max(0.0, fraction)), step=step))
            is not None
        )
    return True


def _build_fenced_update(job: Job) -> Update:
    """Return an UPDATE that matches `job` only while this attempt owns it."""
    statement = update(Job).filter_by(id=job.id, ticket=job.ticket, attempts=job.attempts)
    return statement.where(Job.state.in_(ACTIVE_STATES)).returning(Job.id)
