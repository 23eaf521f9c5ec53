"""Test clients for each role, server subprocesses, and Playwright pages that fail a test on any console error."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from sqlalchemy import select

from fieldcast.app.accounts.roles import grant_role
from fieldcast.app.accounts.sessions import create_browser_session, get_session_cookie_name
from fieldcast.app.accounts.tokens import create_token
from fieldcast.app.accounts.users import ensure_user
from fieldcast.app.core.database import begin_transaction
from fieldcast.app.core.settings import get_settings
from fieldcast.app.jobs.child_process import execute_job
from fieldcast.app.jobs.executor import claim_job, record_outcome
from fieldcast.app.jobs.tables import Job
from fieldcast.app.registry import load_job_types
from fieldcast.app.surveys.service import get_or_create_survey
from fieldcast.models.progress import ignore_progress
from tests.support.databases import skip_missing_program

FIELDCAST_EXECUTABLE = str(Path(sys.executable).with_name("fieldcast"))
ROLES = ("administrator", "manager", "supervisor", "viewer", "outsider")
CHROMIUM_OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@cache
def get_application():
    from fieldcast.app.application import create_app

    return create_app()


def create_client(session_secret=None, token=None):
    from fastapi.testclient import TestClient

    client = TestClient(get_application(), base_url=get_settings().base_url or "http://localhost")
    client.session_secret = session_secret
    if session_secret:
        # The domain that the cookie jar uses for this host, so that a Set-Cookie header replaces this cookie.
        host = client.base_url.host
        client.cookies.set(get_session_cookie_name(), session_secret, domain=host if "." in host else f"{host}.local")
    if token:
        client.headers["Authorization"] = f"Bearer {token}"
    return client


class Users:
    """One test client per role, with that user's session cookie and API token. Emails are ROLE@example.org."""

    def __init__(self, survey_name, team="North"):
        self.survey_name, self.team = survey_name, team
        with begin_transaction() as session:
            survey = get_or_create_survey(session, survey_name)
            for role in ROLES:
                user = ensure_user(session, f"{role}@example.org")
                user.is_administrator = role == "administrator"
                if role in ("manager", "supervisor", "viewer"):
                    grant_role(session, user.id, survey, role, team)
                setattr(
                    self,
                    role,
                    create_client(create_browser_session(session, user), create_token(session, "tests", user.id)),
                )
        self.anonymous = create_client()


@pytest.fixture
def create_users():
    """Factory of `Users`; call it after the installation exists: `create_users("example")`."""
    return Users


def run_queued_jobs(job_types=None):
    """Run all queued jobs in this process and return their final rows."""
    job_types = job_types or load_job_types()
    job_ids = {}
    while True:
        with begin_transaction() as session:
            workflow_id = session.scalar(select(Job.ticket).filter_by(state="queued").order_by(Job.id).limit(1))
            if workflow_id is None:
                return [session.get(Job, job_id) for job_id in job_ids]
        job = claim_job(workflow_id)
        job_ids[job.id] = None
        record_outcome(job, job_types[job.kind], execute_job(job.id, job_types[job.kind], ignore_progress))


def wait_until(condition, timeout_seconds=60):
    """Poll `condition` and return its first truthy value; fail after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition not met within {timeout_seconds} s"
        time.sleep(0.05)
    return value


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        return probe_socket.getsockname()[1]


@contextmanager
def run_process(arguments, log_path, **environment):
    """Run a subprocess on the current installation, logging to `log_path`, which pytest shows on failure."""
    with log_path.open("ab") as log_file:
        process_environment = {"FIELDCAST_LOG_LEVEL": "debug"} | os.environ | environment
        process = subprocess.Popen(arguments, stdout=log_file, stderr=log_file, env=process_environment)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGCONT)
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()
            print("".join(line for line in log_path.read_text().splitlines(True) if '"status": 200' not in line))


@dataclass
class LiveServer:
    """A running `fieldcast serve` subprocess."""

    url: str
    process: subprocess.Popen
    log_path: Path


@contextmanager
def run_server(log_directory, with_worker=False, port=None, **environment):
    port = port or find_free_port()
    log_path = log_directory / f"server-{port}-{time.monotonic_ns()}.log"
    arguments = [FIELDCAST_EXECUTABLE, "serve", "--port", str(port), "--worker" if with_worker else "--no-worker"]
    with run_process(arguments, log_path, **environment) as process:
        wait_until(lambda: "Fieldcast is at" in log_path.read_text() or process.poll() is not None, 120)
        assert process.poll() is None, log_path.read_text()
        yield LiveServer(f"http://127.0.0.1:{port}", process, log_path)


@pytest.fixture
def start_server(tmp_path):
    """Factory that starts `fieldcast serve` on the current installation: `start_server(with_worker=True)`."""
    with ExitStack() as exit_stack:
        yield lambda with_worker=False, **options: exit_stack.enter_context(
            run_server(tmp_path, with_worker, **options)
        )


@contextmanager
def launch_chromium():
    from playwright.sync_api import expect, sync_playwright

    # Refits compete for the cores, so the default 5 s timeout would make tests flaky.
    expect.set_options(timeout=60_000)
    executable_path = shutil.which("chromium") or shutil.which("chromium-browser") or skip_missing_program("Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path, args=CHROMIUM_OFFLINE_FLAGS)


@pytest.fixture(scope="module")
def browser():
    """Module-scoped, because Playwright runs an event loop in this thread that would break other modules' tests."""
    with launch_chromium() as chromium:
        yield chromium


def create_monitored_page(browser, server, client=None, is_mobile=False, is_dark=False):
    """Return a page whose `errors` list collects console errors and blocked requests to other hosts."""
    context = browser.new_context(
        base_url=server.url,
        viewport={"width": 390, "height": 844} if is_mobile else {"width": 1360, "height": 900},
        color_scheme="dark" if is_dark else "light",
    )
    if client is not None and client.session_secret:
        context.add_cookies([{"name": get_session_cookie_name(), "value": client.session_secret, "url": server.url}])
    page = context.new_page()
    page.set_default_timeout(90_000)
    page.errors = []

    def block_request(route):
        page.errors.append(f"request to {route.request.url}")
        route.abort()

    context.route(lambda url: not url.startswith((f"{server.url}/", "data:", "blob:")), block_request)
    page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    return page


@pytest.fixture
def open_page(browser):
    """Factory: `open_page(server, client)` is signed in as `client`. Clear `page.errors` after an expected error."""
    pages = []

    def open_monitored_page(server, client=None, path=None, is_mobile=False, is_dark=False):
        pages.append(page := create_monitored_page(browser, server, client, is_mobile, is_dark))
        if path is not None:
            page.goto(path)
        return page

    yield open_monitored_page
    errors = [error for page in pages for error in page.errors]
    for page in pages:
        page.context.close()
    assert errors == []


def assert_accessible(page):
    from axe_playwright_python.sync_playwright import Axe

    results = Axe().run(page)
    assert results.violations_count == 0, f"{page.url}\n{results.generate_report()}"


@pytest.fixture
def override_settings(monkeypatch):
    """`override_settings(base_url=...)` sets `FIELDCAST_*` variables for this process and later subprocesses."""

    def set_settings(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"FIELDCAST_{name.upper()}", str(value))
        get_settings.cache_clear()

    return set_settings


def run_cli(*arguments, **options):
    """Run `fieldcast` in this process. An `AppError` propagates to the caller."""
    from typer.testing import CliRunner

    from fieldcast.app.cli import cli

    return CliRunner().invoke(cli, [str(argument) for argument in arguments], catch_exceptions=False, **options)
