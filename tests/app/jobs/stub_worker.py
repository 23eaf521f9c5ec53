"""A worker with stub jobs that tests control through files: `python -m tests.app.jobs.stub_worker`."""

import os
import tempfile
import time
from pathlib import Path

from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.jobs.job_types import JobType, ScheduledTask


def get_control_directory():
    return Path(os.environ["STUB_CONTROL_DIRECTORY"])


def record_pid(file_name):
    with (get_control_directory() / file_name).open("a") as pid_file:
        print(os.getpid(), file=pid_file)


def run_until_released(job, progress):
    """Block until the test creates the job's release file."""
    record_pid(f"started-{job.id}")
    progress(0.5, "Halfway")
    while not (get_control_directory() / f"release-{job.id}").exists():
        time.sleep(0.02)


def create_temp_file_and_block(job, progress):
    """Report the path of a temporary file as the progress step, then block until killed."""
    progress(0.5, tempfile.mkstemp()[1])
    time.sleep(60)


def raise_app_error(job, progress):
    raise InvalidInputError("The waves file is missing.")


def raise_unexpected_error(job, progress):
    raise KeyError("a respondent's name")


def run_stub_task():
    record_pid("task-runs")


if __name__ == "__main__":
    from fieldcast.app import server

    server.load_job_types = lambda: {
        "refit": JobType("refit", "Refit", run_until_released),
        "long": JobType("long", "Long", run_until_released, queue="long"),
        "failing": JobType("failing", "Failing", raise_unexpected_error),
    }
    server.load_scheduled_tasks = lambda: [ScheduledTask("stub", run_stub_task, cron=os.environ["STUB_TASK_CRON"])]
    server.run_worker()
