"""A web server and workers in separate processes that share only Postgres."""

import json
from contextlib import ExitStack
from itertools import count

import httpx2
from sqlalchemy import select, text

from fieldcast.app.accounts.tokens import create_token
from fieldcast.app.core.database import begin_transaction
from fieldcast.app.jobs.tables import ACTIVE_STATES, Job
from tests.support.web import FIELDCAST_EXECUTABLE, find_free_port, run_process, run_server, wait_until


class Cluster(ExitStack):
    """Starts the processes, each with its own data directory, and stops them on exit."""

    def __init__(self, directory):
        super().__init__()
        self.directory, self.port, self.workers, self.counter = directory, find_free_port(), {}, count()
        with begin_transaction() as session:
            headers = {"Authorization": f"Bearer {create_token(session, 'cluster')}"}
        self.url = f"http://127.0.0.1:{self.port}"
        self.api = self.enter_context(httpx2.Client(base_url=f"{self.url}/api/v1", headers=headers, timeout=60))

    def _build_process_environment(self):
        return {"FIELDCAST_HOME": str(self.directory / f"home-{next(self.counter)}"), "FIELDCAST_BASE_URL": self.url}

    def start_web(self):
        self.web_process = self.enter_context(
            run_server(self.directory, port=self.port, **self._build_process_environment())
        ).process

    def start_worker(self, *command_prefix):
        log_path = self.directory / f"worker-{next(self.counter)}.log"
        process = self.enter_context(
            run_process(
                [*command_prefix, FIELDCAST_EXECUTABLE, "worker"], log_path, **self._build_process_environment()
            )
        )
        [line] = wait_until(lambda: [line for line in log_path.read_text().splitlines() if "worker started" in line])
        self.workers[json.loads(line)["worker"]] = process

    def kill_workflow_worker(self, workflow_pattern):
        """Send SIGKILL to the worker that is running the workflow whose id matches `workflow_pattern`."""
        executor_query = text(
            "SELECT executor_id FROM dbos.workflow_status WHERE status = 'PENDING' AND workflow_uuid LIKE :id"
        )
        with begin_transaction() as session:
            self.workers.pop(session.scalars(executor_query, {"id": workflow_pattern}).one()).kill()


def upload_tables(api, survey, directory):
    tables = ("calls", "timesheets", "responses", "cases", "interviewers")
    files = [("file", (f"{table}.csv", (directory / f"{table}.csv").read_bytes())) for table in tables]
    return api.post(f"/surveys/{survey}/imports", files=files)


def list_active_jobs(*kinds):
    with begin_transaction() as session:
        return session.scalars(
            select(Job).where(Job.kind.in_(kinds), Job.state.in_(ACTIVE_STATES)).order_by(Job.id)
        ).all()
