"""Runs a job in a child process, which can be killed at any time and releases its memory on exit."""

import logging
import multiprocessing
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from time import monotonic, time
from typing import Any, Literal

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_fixed

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.core.errors import AppError, ServiceUnavailableError
from fieldcast.app.core.log_config import configure_logging
from fieldcast.app.core.settings import get_settings
from fieldcast.app.jobs.job_types import JobType
from fieldcast.app.jobs.tables import Job
from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.progress import ProgressCallback

logger = logging.getLogger(__name__)
HAS_FORK_SERVER = "forkserver" in multiprocessing.get_all_start_methods()
PROCESS_CONTEXT: Any = multiprocessing.get_context("forkserver" if HAS_FORK_SERVER else "spawn")
PROGRESS_INTERVAL_SECONDS = 0.2
NICENESS_BY_QUEUE = {"quick": 5, "long": 15, "background": 19}
TEMP_DIRECTORY_PREFIX = "fieldcast-job-"


@dataclass(frozen=True)
class AttemptOutcome:
    """An attempt's result: `failed` is permanent, `broke` (a crash) is retried, `interrupted` is not counted."""

    result: Literal["done", "failed", "broke", "interrupted"]
    error: str | None = None


def start_fork_server(preload_module: str) -> None:
    """Start the fork server, so that jobs begin with the libraries already imported."""
    if HAS_FORK_SERVER:
        from multiprocessing import forkserver

        PROCESS_CONTEXT.set_forkserver_preload([preload_module])
        forkserver.ensure_running()


def lower_session_priority() -> None:
    """Move this process, and the jobs forked from it, to a new session with a low scheduling priority.

    Linux autogroups divide CPU time equally among sessions, and each Postgres connection is a session. A process's
    niceness then applies only within its session, so every page query would wait for a job's time slice to end.
    """
    os.setsid()
    # The kernel allows one autogroup change per 100 ms, and workers may start simultaneously.
    retry = Retrying(
        retry=retry_if_exception_type(BlockingIOError), wait=wait_fixed(0.1), stop=stop_after_attempt(20), reraise=True
    )
    retry(Path("/proc/self/autogroup").write_text, str(get_settings().job_niceness))


@contextmanager
def start_job_process(job: Job, job_type: JobType) -> Iterator[Connection]:
    """Start the job and kill it on exit. The yielded pipe carries (fraction, step) pairs, then an `AttemptOutcome`."""
    receiver, sender = PROCESS_CONTEXT.Pipe(duplex=False)
    # The parent owns the directory: a killed process cannot delete temporary files, which may hold personal data.
    temp_directory = tempfile.TemporaryDirectory(prefix=TEMP_DIRECTORY_PREFIX, ignore_cleanup_errors=True)
    process = PROCESS_CONTEXT.Process(target=_run_child_process, args=(job.id, job_type, sender, temp_directory.name))
    process.start()
    sender.close()
    try:
        yield receiver
    finally:
        if process.is_alive():
            _kill_process_group(process.pid)
            process.kill()
        process.join()
        process.close()
        receiver.close()
        temp_directory.cleanup()


def remove_stale_temp_directories() -> None:
    """Remove temporary directories older than any job's timeout, left by jobs that died with their worker."""
    cutoff_time = time() - 60 * max(get_settings().job_minutes, get_settings().long_job_minutes) - 3600
    for directory in Path(tempfile.gettempdir()).glob(f"{TEMP_DIRECTORY_PREFIX}*"):
        with suppress(OSError):
            if directory.stat().st_mtime < cutoff_time:
                shutil.rmtree(directory)


def execute_job(job_id: int, job_type: JobType, progress: ProgressCallback) -> AttemptOutcome:
    """Call the job's handler in this process, and convert any exception to an outcome."""
    try:
        with begin_transaction() as session:
            job = session.get_one(Job, job_id)
        job_type.run(job, progress)
    except (AppError, InsufficientDataError) as error:
        return AttemptOutcome("broke" if isinstance(error, ServiceUnavailableError) else "failed", str(error))
    except Exception as error:
        logger.exception("job raised", extra={"fields": {"job_id": job_id}})
        return AttemptOutcome(
            "broke", f"Something went wrong ({type(error).__name__}). See job {job_id} in the server's log."
        )
    return AttemptOutcome("done")


def _run_child_process(job_id: int, job_type: JobType, sender: Connection, temp_directory: str) -> None:
    tempfile.tempdir = temp_directory
    if HAS_FORK_SERVER:
        # A separate process group can be killed with its descendants, and does not receive the worker's Ctrl-C.
        os.setpgid(0, 0)
        # Priority order: requests, then refits, then long jobs.
        os.nice(NICENESS_BY_QUEUE[job_type.queue])
    threading.Thread(target=_exit_with_parent, args=(temp_directory,), daemon=True).start()
    configure_logging()
    send_lock, last_report_time, last_step = threading.Lock(), 0.0, ""

    def report_progress(fraction: float, step: str) -> None:
        nonlocal last_report_time, last_step
        with send_lock:
            if step != last_step or monotonic() - last_report_time > PROGRESS_INTERVAL_SECONDS:
                last_report_time, last_step = monotonic(), step
                sender.send((float(fraction), step))

    sender.send(execute_job(job_id, job_type, report_progress))


def _exit_with_parent(temp_directory: str) -> None:
    PROCESS_CONTEXT.parent_process().join()
    shutil.rmtree(temp_directory, ignore_errors=True)
    _kill_process_group(os.getpid())
    os._exit(1)


def _kill_process_group(group_id: int) -> None:
    if HAS_FORK_SERVER:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group_id, signal.SIGKILL)
