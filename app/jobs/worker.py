"""The worker: dispatches queued jobs to DBOS, writes heartbeats and recovers the jobs of dead workers."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from threading import Event, Thread
from time import monotonic
from uuid import uuid4

from filelock import FileLock, Timeout
from sqlalchemy import delete, select
from sqlalchemy.exc import OperationalError

from fieldcast.app.core.database import begin_transaction, get_engine, utc_now
from fieldcast.app.core.settings import ensure_data_directory, get_settings
from fieldcast.app.jobs.child_process import AttemptOutcome, remove_stale_temp_directories
from fieldcast.app.jobs.executor import PROCESS_DIED_MESSAGE, record_outcome
from fieldcast.app.jobs.job_types import JobTypes, ScheduledTask
from fieldcast.app.jobs.tables import ACTIVE_STATES, Heartbeat, Job, ScheduledTaskRequest

logger = logging.getLogger(__name__)
POLL_INTERVAL_SECONDS = 0.25
RECONCILE_INTERVAL_SECONDS = 3
MAX_MISSED_HEARTBEATS = 6


@contextmanager
def run_background_worker(job_types: JobTypes, scheduled_tasks: Sequence[ScheduledTask]) -> Iterator[None]:
    """Run a worker in background threads of this process. On exit, its running jobs are requeued."""
    from fieldcast.app.jobs import dbos_backend

    with ExitStack() as exit_stack:
        heartbeat_monitor = HeartbeatMonitor(_acquire_worker_id(exit_stack))
        heartbeat_monitor.send_heartbeat()
        exit_stack.callback(heartbeat_monitor.stop)
        housekeeping = [
            ScheduledTask("workflow-history", dbos_backend.delete_finished_workflows),
            ScheduledTask("temporary-files", remove_stale_temp_directories),
        ]
        dbos_backend.launch_dbos(heartbeat_monitor.worker_id, job_types, [*scheduled_tasks, *housekeeping])
        exit_stack.callback(dbos_backend.shut_down_dbos)
        _start_periodic_thread(
            heartbeat_monitor.send_heartbeat,
            get_settings().takeover_seconds / MAX_MISSED_HEARTBEATS,
            dbos_backend.stop_event,
        )
        _start_periodic_thread(Dispatcher(job_types).poll, POLL_INTERVAL_SECONDS, dbos_backend.stop_event)
        logger.info("worker started", extra={"fields": {"worker": heartbeat_monitor.worker_id}})
        yield


class HeartbeatMonitor:
    """Writes this worker's heartbeat and deletes those of dead workers.

    Missed heartbeats are counted in this worker's own beats, so clock skew or a database outage causes no takeover.
    """

    def __init__(self, worker_id: str) -> None:
        self.worker_id = worker_id
        self.missed_counts: dict[tuple[str, datetime], int] = {}

    def send_heartbeat(self) -> None:
        with begin_transaction() as session:
            session.merge(Heartbeat(worker=self.worker_id, at=utc_now()))
            heartbeats = [
                (worker_id, heartbeat_at)
                for worker_id, heartbeat_at in session.execute(select(Heartbeat.worker, Heartbeat.at))
            ]
            self.missed_counts = {heartbeat: self.missed_counts.get(heartbeat, -1) + 1 for heartbeat in heartbeats}
            for (worker_id, heartbeat_at), missed_count in self.missed_counts.items():
                if missed_count >= MAX_MISSED_HEARTBEATS:
                    session.execute(delete(Heartbeat).filter_by(worker=worker_id, at=heartbeat_at))
        (ensure_data_directory() / "heartbeat").touch()

    def stop(self) -> None:
        with suppress(OperationalError), begin_transaction() as session:
            session.execute(delete(Heartbeat).filter_by(worker=self.worker_id))


class Dispatcher:
    """Reconciles the `jobs` table with the DBOS workflows."""

    def __init__(self, job_types: JobTypes) -> None:
        self.job_types = job_types
        self.workflow_ids: list[str] = []
        self.last_reconcile_time = 0.0

    def poll(self) -> None:
        from fieldcast.app.jobs import dbos_backend

        with begin_transaction() as session:
            jobs = session.scalars(select(Job).where(Job.state.in_(ACTIVE_STATES)).order_by(Job.id)).all()
            has_task_requests = session.scalar(select(ScheduledTaskRequest.id).limit(1))
            task_names = (
                set(session.scalars(delete(ScheduledTaskRequest).returning(ScheduledTaskRequest.chore)))
                if has_task_requests
                else set()
            )
        should_reconcile = monotonic() - self.last_reconcile_time > RECONCILE_INTERVAL_SECONDS
        workflow_ids = [job.ticket for job in jobs]
        if jobs and (should_reconcile or workflow_ids != self.workflow_ids):
            # A no-op if the attempt finished normally, since it has then updated the job after this read.
            for job in dbos_backend.dispatch_jobs(jobs, self.job_types):
                record_outcome(job, self.job_types.get(job.kind), AttemptOutcome("broke", PROCESS_DIED_MESSAGE))
        self.workflow_ids = workflow_ids
        dbos_backend.trigger_scheduled_tasks(task_names)
        if should_reconcile:
            # Read in this order, because a worker's first heartbeat precedes its first job.
            dbos_backend.recover_workflows(dbos_backend.list_busy_worker_ids() - _list_live_worker_ids())
            self.last_reconcile_time = monotonic()


def _list_live_worker_ids() -> set[str]:
    with begin_transaction() as session:
        return set(session.scalars(select(Heartbeat.worker)))


def _acquire_worker_id(exit_stack: ExitStack) -> str:
    """On SQLite the first worker's id is always "local", so after a crash it recovers its jobs immediately."""
    if get_engine().dialect.name == "sqlite":
        with suppress(Timeout):
            exit_stack.enter_context(FileLock(f"{get_engine().url.database}.worker-lock", timeout=0))
            return "local"
    return uuid4().hex


def _start_periodic_thread(task: Callable[[], None], interval_seconds: float, stop_event: Event) -> None:
    def run_until_stopped() -> None:
        is_failing = False
        while not stop_event.is_set():
            try:
                task()
                is_failing = False
            except Exception:
                # Log only the first failure of an outage.
                if not is_failing and not stop_event.is_set():
                    logger.exception("worker could not reach its queue")
                is_failing = True
            stop_event.wait(interval_seconds)

    Thread(target=run_until_stopped, daemon=True).start()
