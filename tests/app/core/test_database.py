import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text
from sqlalchemy.exc import IntegrityError

from fieldcast.app.core.database import get_engine
from fieldcast.app.core.errors import ConflictError, ServiceUnavailableError
from fieldcast.app.registry import load_metadata
from tests.support.databases import reset_installation_caches, use_installation
from tests.support.errors import raises_reason


def test_migrations_match_orm_metadata(database):
    with get_engine().connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), load_metadata()) == []


def test_concurrent_processes_migrate_empty_database(database):
    arguments = [sys.executable, "-c", "from fieldcast.app.core.database import get_engine; get_engine()"]
    processes = [subprocess.Popen(arguments) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]


def test_database_from_newer_release_is_rejected(database):
    with get_engine().begin() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    reset_installation_caches()
    with raises_reason(ConflictError, "newer-schema"):
        get_engine()


def test_foreign_keys_are_enforced_after_migration(database):
    with get_engine().connect() as connection, pytest.raises(IntegrityError):
        connection.execute(text("INSERT INTO fits (survey_id, data_version) VALUES (404, 0)"))


def test_unreachable_database_raises_unavailable(tmp_path):
    with (
        use_installation(tmp_path, f"postgresql://@/none?host={tmp_path}"),
        raises_reason(ServiceUnavailableError, "database-unreachable"),
    ):
        get_engine()


def test_sqlite_file_is_private_in_world_readable_directory(tmp_path):
    tmp_path.chmod(0o755)
    with use_installation(tmp_path), get_engine().connect():
        assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("fieldcast.sqlite*")} == {0o600}
