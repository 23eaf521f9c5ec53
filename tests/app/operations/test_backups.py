import gzip
import subprocess
from datetime import timedelta

import pytest

from fieldcast.app.accounts.invitations import send_invitation
from fieldcast.app.accounts.tokens import authenticate_token, create_token
from fieldcast.app.accounts.users import ensure_user
from fieldcast.app.core.database import begin_transaction, utc_now
from fieldcast.app.core.errors import ConflictError, InvalidInputError
from fieldcast.app.digests.schedule import ensure_schedule, find_due_occurrence
from fieldcast.app.imports.row_edits import edit_rows
from fieldcast.app.jobs.executor import claim_job
from fieldcast.app.jobs.queue import enqueue_job, find_latest_job
from fieldcast.app.jobs.worker import HeartbeatMonitor
from fieldcast.app.surveys.service import get_or_create_survey, get_survey
from tests.support.accounts import is_signed_in
from tests.support.database_dump import dump_tables
from tests.support.databases import use_installation
from tests.support.errors import raises_reason
from tests.support.web import FIELDCAST_EXECUTABLE, run_cli

NAME_WITH_ESCAPES = 'Zoë \\N "O\'Neil", \\t 名'


@pytest.fixture
def backup_path(tmp_path):
    return tmp_path / "fieldcast.backup"


def dump_stable_tables():
    """Return the rows of all tables except those that a backup or restore changes."""
    return {name: rows for name, rows in dump_tables().items() if name not in ("audit_entries", "jobs", "api_tokens")}


def test_sqlite_postgres_round_trip_preserves_rows_and_forecast(
    example_survey, create_users, postgres_server, tmp_path, backup_path
):
    with begin_transaction() as session:
        survey = get_survey(session, example_survey.name)
        edit_rows(session, survey, "interviewers", [{"interviewer_id": "0042", "name": NAME_WITH_ESCAPES}], "tests")
    manager = create_users(example_survey.name).manager
    forecast_url = f"/api/v1/surveys/{example_survey.name}/waves/{example_survey.wave}/forecast"
    rows, forecast = dump_stable_tables(), manager.get(forecast_url).json()
    assert (len(rows["calls"]) > 1000, forecast["total"]["hours"]["mean"] > 0) == (True, True)
    run_cli("backup", backup_path)
    assert backup_path.stat().st_mode & 0o077 == 0

    with use_installation(tmp_path / "moved", postgres_server.create_database()):
        run_cli("restore", backup_path, "--keep-tokens")
        assert (dump_stable_tables(), manager.get(forecast_url).json()) == (rows, forecast)
        assert not is_signed_in(manager)
        run_cli("backup", tmp_path / "second")
        with begin_transaction() as session:
            assert get_or_create_survey(session, "next").id == example_survey.id + 1
    with use_installation(tmp_path / "back"):
        run_cli("restore", tmp_path / "second")
        assert dump_stable_tables() == rows


def test_restore_requeues_running_job(database, backup_path):
    with begin_transaction() as session:
        job = enqueue_job(session, "refit", get_or_create_survey(session, "study").id)
    claim_job(job.ticket)
    run_cli("backup", backup_path)
    run_cli("restore", backup_path, "--replace")
    with begin_transaction() as session:
        restored_job = find_latest_job(session, "refit", job.survey_id)
    assert (restored_job.state, restored_job.ticket != job.ticket) == ("queued", True)


def test_backup_excludes_invitation_links(sqlite, smtp_server, backup_path):
    with begin_transaction() as session:
        link = send_invitation(session, ensure_user(session, "new@example.org"), "tests")
    run_cli("backup", backup_path)
    backup_bytes = gzip.decompress(backup_path.read_bytes())
    assert (b"new@example.org" in backup_bytes, link[-30:].encode() in backup_bytes) == (True, False)


def test_backup_and_restore_do_not_overwrite_by_default(sqlite, backup_path):
    run_cli("backup", backup_path)
    with begin_transaction() as session:
        get_or_create_survey(session, "made since")
    with raises_reason(InvalidInputError, "output-path-invalid"):
        run_cli("backup", backup_path)
    with raises_reason(ConflictError, "installation-not-empty"):
        run_cli("restore", backup_path)
    heartbeat_monitor = HeartbeatMonitor("busy")
    heartbeat_monitor.send_heartbeat()
    with raises_reason(ConflictError, "worker-running"):
        run_cli("restore", backup_path, "--replace")
    assert len(dump_tables()["surveys"]) == 1
    heartbeat_monitor.stop()
    run_cli("restore", backup_path, "--replace")
    assert dump_tables()["surveys"] == []


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: content[:-20],
        lambda content: content[:900] + bytes([content[900] ^ 1]) + content[901:],
        lambda content: b"",
        lambda content: b"wave,weeks\n",
        lambda content: gzip.compress(b"wave,weeks\n" * 100),
    ],
)
def test_restore_rejects_corrupt_backup(sqlite, backup_path, corrupt):
    run_cli("backup", backup_path)
    backup_path.write_bytes(corrupt(backup_path.read_bytes()))
    with begin_transaction() as session:
        get_or_create_survey(session, "study")
    with raises_reason(InvalidInputError, "invalid-backup"):
        run_cli("restore", backup_path, "--replace")
    assert len(dump_tables()["surveys"]) == 1


@pytest.mark.long
def test_backup_can_be_piped_to_restore(example_survey, tmp_path):
    rows = dump_stable_tables()
    backup_bytes = subprocess.run([FIELDCAST_EXECUTABLE, "backup", "-"], stdout=subprocess.PIPE, check=True).stdout
    with use_installation(tmp_path / "other"):
        subprocess.run([FIELDCAST_EXECUTABLE, "restore", "-"], input=backup_bytes, check=True)
        assert dump_stable_tables() == rows


def test_restore_skips_overdue_digest_and_prints_warning(sqlite, backup_path):
    with begin_transaction() as session:
        schedule = ensure_schedule(session, get_or_create_survey(session, "study"))
        schedule.since = utc_now() - timedelta(days=10)
    assert find_due_occurrence(schedule, "UTC", utc_now()) is not None
    run_cli("backup", backup_path)
    assert "passwords" in run_cli("restore", backup_path, "--replace").output
    with begin_transaction() as session:
        assert find_due_occurrence(ensure_schedule(session, get_survey(session, "study")), "UTC", utc_now()) is None


def test_restore_does_not_reactivate_tokens_accounts_or_sessions(database, create_users, backup_path, tmp_path):
    def list_valid_token_names():
        with begin_transaction() as session:
            return [name for name, secret in tokens.items() if authenticate_token(session, secret)]

    viewer = create_users("study").viewer
    with begin_transaction() as session:
        former_user = ensure_user(session, "leaver@example.org")
        tokens = {name: create_token(session, name) for name in ("payroll", "leaked")}
        tokens["leaver's"] = create_token(session, "leaver's", former_user.id)
    run_cli("backup", backup_path)
    run_cli("token", "revoke", "leaked")
    with begin_transaction() as session:
        ensure_user(session, "leaver@example.org").disabled = True
    assert "leaked" in run_cli("restore", backup_path, "--replace").output
    assert (list_valid_token_names(), is_signed_in(viewer)) == (["payroll"], False)
    with use_installation(tmp_path / "after a disaster"):
        run_cli("restore", backup_path)
        assert list_valid_token_names() == []
