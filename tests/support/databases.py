"""Fixtures for an empty installation: `sqlite`, `postgres`, and `database`, which is parametrised over both."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import psycopg
import pytest

from fieldcast.app.core.database import get_engine
from fieldcast.app.core.settings import get_settings


def skip_missing_program(program):
    """Skip the test because `program` is not installed, or fail it if `CI` is set."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


class PostgresServer:
    """A temporary Postgres server that listens only on a Unix socket in its own directory."""

    def __init__(self, bin_directory):
        self.bin_directory = bin_directory
        self.directory = Path(tempfile.mkdtemp(prefix="fieldcast-pg-"))
        # Postgres refuses to run as root.
        self.user = "postgres" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.directory, self.user)
        self._run_program("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")

    def _run_program(self, program, *arguments):
        command = [self.bin_directory / program, *arguments]
        subprocess.run(command, cwd=self.directory, user=self.user, check=True, stdout=subprocess.DEVNULL)

    def start(self, options="-c fsync=off"):
        self._run_program("pg_ctl", "start", "-D", "data", "-l", "log", "-o", f"-k {self.directory} -h '' {options}")

    def stop(self):
        self._run_program("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def get_url(self, database="postgres"):
        return f"postgresql://postgres@/{database}?host={self.directory}"

    def create_database(self):
        """Create an empty database and return its URL."""
        name = f"test_{uuid4().hex}"
        with psycopg.connect(self.get_url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.get_url(name)


@contextmanager
def run_postgres(**start_options):
    initdb_path = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb_path is None:
        skip_missing_program("Postgres")
    server = PostgresServer(Path(initdb_path).resolve().parent)
    server.start(**start_options)
    try:
        yield server
    finally:
        server.stop()
        shutil.rmtree(server.directory)


def reset_installation_caches():
    """Clear the cached settings and engine, so that the `FIELDCAST_*` variables are read again."""
    if get_engine.cache_info().currsize:
        get_engine().dispose()
    get_engine.cache_clear()
    get_settings.cache_clear()


@contextmanager
def use_installation(home, database_url=None):
    """Configure this process and its subprocesses to use the data directory `home` and `database_url`."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name in [name for name in os.environ if name.startswith("FIELDCAST_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("FIELDCAST_HOME", str(home))
        if "PYTEST_CURRENT_TEST" in os.environ:
            # Other tests can saturate every core, and a job at the default niceness would time out.
            monkeypatch.setenv("FIELDCAST_JOB_NICENESS", "1")
        if database_url:
            monkeypatch.setenv("FIELDCAST_DATABASE_URL", database_url)
        reset_installation_caches()
        try:
            yield
        finally:
            reset_installation_caches()


@pytest.fixture(scope="session")
def postgres_server():
    with run_postgres() as server:
        yield server


@pytest.fixture
def sqlite(tmp_path):
    with use_installation(tmp_path / "home"):
        yield "sqlite"


@pytest.fixture
def postgres(tmp_path, postgres_server):
    with use_installation(tmp_path / "home", postgres_server.create_database()):
        yield "postgres"


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue(request.param)
