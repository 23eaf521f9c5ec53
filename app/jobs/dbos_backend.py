"""The DBOS layer: runs each job on one worker, one at a time per survey, and recovers it if that worker dies.

The `jobs` table is the source of truth. A workflow carries only `Job.ticket`, and is recreated if it is lost.
"""

import logging
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from threading import Event
from time import monotonic, sleep

from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer, EnqueueOptions
from sqlalchemy import URL

from fieldcast.app.core.database import create_database_engine, get_database_url, utc_now
from fieldcast.app.core.settings import get_settings
from fieldcast.app.jobs.executor import MAX_ATTEMPTS, run_attempt
from fieldcast.app.jobs.job_types import JobType, JobTypes, ScheduledTask
from fieldcast.app.jobs.tables import Job

logger = logging.getLogger(__name__)
WORKFLOW_VERSION = "1"
"""Change it only when the workflow steps change, so that jobs queued before an upgrade still run."""
JOB_QUEUES = ("quick", "long", "background")
SCHEDULE_QUEUE = "scheduled"
TERMINAL_STATUSES = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]
SHUTDOWN_TIMEOUT_SECONDS = 5
stop_event = Event()
_running_workflow_ids: set[str] = set()
# DBOS registers workflows on import and passes them only JSON, so `launch_dbos` stores the declarations here.
_job_types: dict[str, JobType] = {}
_scheduled_tasks: dict[str, ScheduledTask] = {}


@DBOS.workflow(name="job", max_recovery_attempts=MAX_ATTEMPTS)
def _run_job_workflow(workflow_id: str) -> None:
    _running_workflow_ids.add(workflow_id)
    try:
        DBOS.run_step({"name": "attempt"}, run_attempt, workflow_id, _job_types, stop_event)
    finally:
        _running_workflow_ids.discard(workflow_id)


@DBOS.workflow(name="scheduled_task", max_recovery_attempts=MAX_ATTEMPTS)
def _run_scheduled_workflow(scheduled_at: datetime, task_name: str) -> None:
    DBOS.run_step({"name": "call"}, _run_scheduled_task, task_name)


def _run_scheduled_task(task_name: str) -> None:
    try:
        _scheduled_tasks[task_name].run()
    except Exception:
        logger.exception("scheduled task raised", extra={"fields": {"chore": task_name}})


def get_system_database_url() -> URL:
    """On SQLite DBOS has a separate file, so that polling never blocks on an import's write lock."""
    url = get_database_url()
    if url.get_backend_name() == "sqlite":
        return url.set(database=str(Path(url.database or "").with_suffix(".queue.sqlite")))
    return url


def launch_dbos(worker_id: str, job_types: JobTypes, scheduled_tasks: Sequence[ScheduledTask]) -> None:
    _job_types.update(job_types)
    _scheduled_tasks.update({task.name: task for task in scheduled_tasks})
    config: DBOSConfig = {
        "name": "fieldcast",
        "executor_id": worker_id,
        "application_version": WORKFLOW_VERSION,
        "serializer": DBOSPortableJSONSerializer(),
        "use_listen_notify": False,
        "log_level": "WARNING",
    }
    url = get_system_database_url()
    config["system_database_url"] = url.render_as_string(hide_password=False)
    config["system_database_engine"] = create_database_engine(url)
    DBOS(config=config)
    DBOS.launch()
    _cancel_obsolete_workflows()
    concurrency_by_queue = {"quick": get_settings().jobs_per_worker, SCHEDULE_QUEUE: len(scheduled_tasks)}
    for queue in (*JOB_QUEUES, SCHEDULE_QUEUE):
        concurrency = concurrency_by_queue.get(queue, 1)
        DBOS.register_queue(queue, worker_concurrency=concurrency, partition_concurrency=1, on_conflict="always_update")
    DBOS.apply_schedules(
        [
            {
                "schedule_name": task.name,
                "workflow_fn": _run_scheduled_workflow,
                "schedule": task.cron,
                "context": task.name,
                "queue_name": SCHEDULE_QUEUE,
                "queue_partition_key": task.name,
            }
            for task in scheduled_tasks
        ]
    )
    # Work may have fallen due while no worker was running.
    trigger_scheduled_tasks(_scheduled_tasks)


def shut_down_dbos() -> None:
    """Wait up to `SHUTDOWN_TIMEOUT_SECONDS` for running jobs to be requeued; another worker recovers the rest."""
    stop_event.set()
    deadline = monotonic() + SHUTDOWN_TIMEOUT_SECONDS
    while _running_workflow_ids and monotonic() < deadline:
        sleep(0.05)
    DBOS.destroy()


def dispatch_jobs(jobs: Collection[Job], job_types: JobTypes) -> list[Job]:
    """Enqueue the missing workflows of `jobs`, which are oldest first. Return the jobs whose workflows have ended."""
    workflows = DBOS.list_workflows(workflow_ids=[job.ticket for job in jobs], load_input=False, load_output=False)
    status_by_id = {workflow.workflow_id: workflow.status for workflow in workflows}
    first_job_by_partition: dict[tuple[str, int | None], Job] = {}
    for job in jobs:
        queue = job_types[job.kind].queue if job.kind in job_types else "quick"
        # Only a survey's oldest job is enqueued, so that none overtakes an import that needs a retry.
        if first_job_by_partition.setdefault((queue, job.survey_id), job) is job and job.ticket not in status_by_id:
            _enqueue_workflow(job, queue)
    for queue_name in JOB_QUEUES:
        DBOS.wake_queue(queue_name)
    return [job for job in jobs if status_by_id.get(job.ticket) in TERMINAL_STATUSES]


def trigger_scheduled_tasks(task_names: Collection[str]) -> None:
    for task_name in task_names:
        DBOS.trigger_schedule(task_name)
        DBOS.wake_queue(SCHEDULE_QUEUE)


def list_busy_worker_ids() -> set[str]:
    pending_workflows = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
    return {workflow.executor_id for workflow in pending_workflows if workflow.executor_id}


def recover_workflows(worker_ids: Collection[str]) -> None:
    if worker_ids and (recovered := DBOS.recover_workflows(list(worker_ids))):
        logger.warning("took over the work of a lost worker", extra={"fields": {"workflows": len(recovered)}})


def delete_finished_workflows() -> None:
    cutoff = (utc_now() - timedelta(hours=1)).isoformat()
    workflows = DBOS.list_workflows(
        status=TERMINAL_STATUSES, end_time=cutoff, limit=500, load_input=False, load_output=False
    )
    if workflows:
        DBOS.delete_workflows([workflow.workflow_id for workflow in workflows])


def _cancel_obsolete_workflows() -> None:
    """Cancel the `chore` workflows in a queue of an earlier version, which DBOS would retry at every launch."""
    workflows = DBOS.list_workflows(name="chore", status=["ENQUEUED", "PENDING"], load_input=False, load_output=False)
    if workflows:
        DBOS.cancel_workflows([workflow.workflow_id for workflow in workflows])


def _enqueue_workflow(job: Job, queue: str) -> None:
    options: EnqueueOptions = {
        "workflow_name": "job",
        "workflow_id": job.ticket,
        "queue_name": queue,
        "queue_partition_key": str(job.survey_id),
        "app_version": WORKFLOW_VERSION,
    }
    DBOS.enqueue_workflow_with_options(options, job.ticket)
