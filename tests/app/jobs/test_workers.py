"""Tests of real worker processes, with stub jobs whose start and end the test controls."""

import os
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from dbos import DBOSClient, DBOSPortableJSONSerializer

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.jobs.dbos_backend import WORKFLOW_VERSION, get_system_database_url
from fieldcast.app.jobs.executor import PROCESS_DIED_MESSAGE
from fieldcast.app.jobs.queue import cancel_job, enqueue_job, trigger_scheduled_task
from fieldcast.app.jobs.tables import Job
from fieldcast.app.surveys.service import get_or_create_survey
from tests.support.web import run_process, wait_until

YEARLY, EVERY_MINUTE, EVERY_SECOND = "0 0 1 1 *", "* * * * *", "* * * * * *"


class WorkerHarness:
    """Starts stub workers, enqueues jobs and releases them through files in `directory`."""

    def __init__(self, directory, exit_stack):
        self.directory, self.exit_stack, self.log_paths = directory, exit_stack, []

    def start_workers(self, worker_count=1, cron=YEARLY, **settings):
        environment = {f"FIELDCAST_{name.upper()}": str(value) for name, value in settings.items()}
        environment |= {"STUB_CONTROL_DIRECTORY": str(self.directory), "STUB_TASK_CRON": cron}
        processes = []
        for _ in range(worker_count):
            self.log_paths.append(self.directory / f"worker-{len(self.log_paths)}.log")
            arguments = [sys.executable, "-m", "tests.app.jobs.stub_worker"]
            processes.append(self.exit_stack.enter_context(run_process(arguments, self.log_paths[-1], **environment)))
        wait_until(lambda: all("worker started" in log_path.read_text() for log_path in self.log_paths))
        return processes

    def enqueue_job(self, survey, kind="refit"):
        with begin_transaction() as session:
            return enqueue_job(session, kind, get_or_create_survey(session, survey).id).id

    def load_job(self, job_id):
        with begin_transaction() as session:
            return session.get(Job, job_id)

    def read_pids(self, file_name):
        return [int(pid) for path in self.directory.glob(file_name) for pid in path.read_text().split()]

    def wait_until_started(self, job_id, start_number=1):
        """Wait for the job's `start_number`-th start, and return that process's pid."""
        return wait_until(lambda: self.read_pids(f"started-{job_id}")[start_number - 1 :])[0]

    def wait_until_ended(self, job_id):
        wait_until(lambda: not self.load_job(job_id).is_active)
        return self.load_job(job_id)

    def release_job(self, job_id):
        (self.directory / f"release-{job_id}").touch()
        assert self.wait_until_ended(job_id).state == "done"


@pytest.fixture
def harness(tmp_path):
    with ExitStack() as exit_stack:
        yield WorkerHarness(tmp_path, exit_stack)


def has_exited(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    # Without an init process to reap it, as in a container, an orphan remains a zombie.
    status = Path(f"/proc/{pid}/status")
    return status.exists() and "zombie" in status.read_text()


@pytest.mark.long
def test_worker_runs_backlog_and_enforces_cancellation_and_timeout(sqlite, harness):
    backlog_job_id = harness.enqueue_job("a")
    # The timeout leaves the job time to record its pid on a busy machine.
    harness.start_workers(long_job_minutes=0.2, log_level="info")
    wait_until(
        lambda: (harness.load_job(backlog_job_id).progress, harness.load_job(backlog_job_id).step) == (0.5, "Halfway")
    )
    harness.release_job(backlog_job_id)

    timed_out_job_id, cancelled_job_id, failing_job_id = (
        harness.enqueue_job("a", "long"),
        harness.enqueue_job("a"),
        harness.enqueue_job("a", "failing"),
    )
    child_pid = harness.wait_until_started(cancelled_job_id)
    with begin_transaction() as session:
        cancel_job(session, session.get(Job, cancelled_job_id))
    wait_until(lambda: has_exited(child_pid))
    assert "0.2 minutes" in harness.wait_until_ended(timed_out_job_id).error
    assert has_exited(harness.wait_until_started(timed_out_job_id))
    assert (harness.wait_until_ended(failing_job_id).attempts, harness.load_job(cancelled_job_id).state) == (
        3,
        "cancelled",
    )
    log = harness.log_paths[0].read_text()
    assert ("KeyError" in log, "respondent" in log) == (True, False)


@pytest.mark.long
def test_refits_are_serial_per_survey_and_not_blocked_by_long_jobs(postgres, harness):
    first_minute = time.time() // 60
    harness.start_workers(2, cron=EVERY_MINUTE)
    for survey in "ab":
        harness.wait_until_started(harness.enqueue_job(survey, "long"))
    harness.wait_until_started(first_job_id := harness.enqueue_job("a"))
    second_job_id = harness.enqueue_job("a")
    # The idle worker starts this later job, so it has passed over the earlier one.
    harness.wait_until_started(other_survey_job_id := harness.enqueue_job("b"))
    assert harness.load_job(second_job_id).state == "queued"
    for job_id in (other_survey_job_id, first_job_id, second_job_id):
        harness.release_job(job_id)

    # The task runs once when each worker starts, and then once per minute between the two of them.
    scheduled_run_count = len(harness.read_pids("task-runs"))
    assert 2 <= scheduled_run_count <= time.time() // 60 - first_minute + 2
    with begin_transaction() as session:
        trigger_scheduled_task(session, "stub")
    wait_until(lambda: len(harness.read_pids("task-runs")) > scheduled_run_count, 5)


@pytest.mark.long
def test_restart_recovers_job_and_graceful_shutdown_uses_no_attempt(sqlite, harness):
    job_id = harness.enqueue_job("a")
    [worker] = harness.start_workers(takeover_seconds=600)
    orphan_pid = harness.wait_until_started(job_id)
    worker.kill()
    wait_until(lambda: has_exited(orphan_pid))
    [worker] = harness.start_workers(takeover_seconds=600)
    harness.wait_until_started(job_id, 2)
    worker.terminate()
    assert worker.wait(20) == 0
    assert (harness.load_job(job_id).state, harness.load_job(job_id).attempts) == ("queued", 1)

    later_job_id = harness.enqueue_job("a", "failing")
    harness.start_workers()
    for start_number in (3, 4):
        child_pid = harness.wait_until_started(job_id, start_number)
        assert harness.load_job(later_job_id).attempts == 0
        os.kill(child_pid, signal.SIGKILL)
    assert harness.wait_until_ended(job_id).error == PROCESS_DIED_MESSAGE


@pytest.mark.long
def test_suspended_worker_loses_job_and_kills_it_on_resume(postgres, harness):
    job_id = harness.enqueue_job("a")
    [suspended_worker] = harness.start_workers(takeover_seconds=3)
    stale_pid = harness.wait_until_started(job_id)
    [other_worker] = harness.start_workers(takeover_seconds=3)
    suspended_worker.send_signal(signal.SIGSTOP)
    harness.wait_until_started(job_id, 2)
    suspended_worker.send_signal(signal.SIGCONT)
    wait_until(lambda: has_exited(stale_pid))
    harness.release_job(job_id)
    other_worker.terminate()
    other_worker.wait()
    harness.release_job(harness.enqueue_job("a"))


@pytest.mark.long
@pytest.mark.skipif(not Path("/proc/self/autogroup").exists(), reason="this system does not share cores by session")
def test_jobs_run_in_separate_low_priority_session(postgres, harness):
    [worker] = harness.start_workers(job_niceness=3)
    job_pid = harness.wait_until_started(harness.enqueue_job("a"))
    assert Path(f"/proc/{job_pid}/autogroup").read_text().split()[-1] == "3"
    assert os.getsid(worker.pid) != os.getsid(job_pid)


def test_scheduled_task_runs_at_worker_start_and_on_its_cron_schedule(database, harness):
    harness.start_workers(cron=EVERY_SECOND)
    assert wait_until(lambda: len(harness.read_pids("task-runs")) >= 4)


@pytest.mark.long
def test_worker_cancels_chore_workflow_of_released_version(database, harness):
    harness.start_workers()
    client = DBOSClient(
        system_database_url=get_system_database_url().render_as_string(hide_password=False),
        serializer=DBOSPortableJSONSerializer(),
    )
    harness.exit_stack.callback(client.destroy)
    options = {"workflow_name": "chore", "queue_name": "chores", "app_version": WORKFLOW_VERSION}
    workflow = client.enqueue(options, "mail")
    assert workflow.get_status().status == "ENQUEUED"
    harness.start_workers()
    assert workflow.get_status().status == "CANCELLED"
