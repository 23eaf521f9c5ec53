import multiprocessing
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest
from sqlalchemy import event, select
from sqlalchemy.exc import OperationalError

from fieldcast.app.core.database import begin_transaction, get_engine
from fieldcast.app.imports.tasks import IMPORT_JOB
from fieldcast.app.jobs import child_process
from fieldcast.app.jobs.child_process import AttemptOutcome, remove_stale_temp_directories, start_job_process
from fieldcast.app.jobs.executor import claim_job, record_outcome
from fieldcast.app.jobs.queue import enqueue_job
from fieldcast.app.jobs.tables import Job
from fieldcast.app.pipeline.tasks import REFIT_JOB
from fieldcast.app.records.tables import Import
from fieldcast.app.registry import load_job_types
from fieldcast.app.surveys.service import get_or_create_survey
from tests.app.jobs import stub_worker
from tests.support.errors import get_error_reason
from tests.support.web import run_queued_jobs

JOBS_URL = "/surveys/study/jobs"


def enqueue_refit(survey="study"):
    with begin_transaction() as session:
        return enqueue_job(session, "refit", get_or_create_survey(session, survey).id)


def list_job_states():
    with begin_transaction() as session:
        return list(session.scalars(select(Job.state).order_by(Job.id)))


def replace_refit(run):
    return {"refit": replace(REFIT_JOB, run=run)}


def test_enqueue_reuses_queued_job_but_not_running_job(database):
    first = enqueue_refit()
    assert (enqueue_refit().id, enqueue_refit("other").id) == (first.id, first.id + 1)
    claim_job(first.ticket)
    enqueue_refit()
    assert list_job_states() == ["running", "queued", "queued"]


def test_reused_job_is_locked_until_transaction_commits(database):
    queued_job = enqueue_refit()

    @event.listens_for(get_engine(), "checkout")
    def fail_instead_of_waiting_for_lock(connection, *_):
        connection.execute("PRAGMA busy_timeout = 0" if database == "sqlite" else "SET lock_timeout = 1")

    with begin_transaction() as session:
        enqueue_job(session, "refit", queued_job.survey_id)
        with pytest.raises(OperationalError, match=r"database is locked|lock timeout"):
            claim_job(queued_job.ticket)
    assert claim_job(queued_job.ticket).id == queued_job.id


def test_rolled_back_job_is_not_queued(sqlite):
    with begin_transaction() as session:
        enqueue_job(session, "refit", None)
        session.rollback()
    assert list_job_states() == []


def test_superseded_attempt_cannot_record_outcome(database):
    workflow_id = enqueue_refit().ticket
    first_attempt, second_attempt = claim_job(workflow_id), claim_job(workflow_id)
    record_outcome(first_attempt, REFIT_JOB, AttemptOutcome("failed", "Too late."))
    assert list_job_states() == ["running"]
    record_outcome(second_attempt, REFIT_JOB, AttemptOutcome("done"))
    assert list_job_states() == ["done"]


def test_queue_module_does_not_import_dbos():
    code = "import sys, fieldcast.app.cli, fieldcast.app.jobs.queue; sys.exit('dbos' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_app_error_fails_job_without_retry(sqlite):
    enqueue_refit()
    [job] = run_queued_jobs(replace_refit(stub_worker.raise_app_error))
    assert (job.state, job.error, job.attempts) == ("failed", "The waves file is missing.", 1)


def test_unexpected_error_gets_three_attempts_and_is_redacted(sqlite):
    enqueue_refit()
    [job] = run_queued_jobs(replace_refit(stub_worker.raise_unexpected_error))
    assert (job.state, job.attempts, "KeyError" in job.error, "respondent" in job.error) == ("failed", 3, True, False)


def test_failing_refit_notifies_managers_once_per_day(sqlite, create_users, smtp_server):
    create_users("study")
    job = claim_job(enqueue_refit().ticket)
    record_outcome(job, REFIT_JOB, AttemptOutcome("broke", "Once."))
    assert smtp_server.flush_outbox() == []
    for _ in range(2):
        enqueue_refit()
        run_queued_jobs(replace_refit(stub_worker.raise_unexpected_error))
    [mail] = smtp_server.flush_outbox()
    assert (mail["To"], JOBS_URL in mail.get_body(["plain"]).get_content()) == ("manager@example.org", True)


def test_jobs_page_shows_errors_and_supports_retry_and_cancel(sqlite, create_users):
    manager = create_users("study").manager
    failed_job = enqueue_refit()
    run_queued_jobs(replace_refit(stub_worker.raise_app_error))
    page = manager.get(JOBS_URL).text
    assert ("The waves file is missing." in page, "No worker is running" in page) == (True, True)
    response = manager.post(f"{JOBS_URL}/{failed_job.id}/cancel")
    assert (response.status_code, get_error_reason(response)) == (409, "job-already-ended")
    assert "Waiting" in manager.post(f"{JOBS_URL}/{failed_job.id}/retry").text
    manager.post(f"{JOBS_URL}/{failed_job.id + 1}/cancel")
    assert (list_job_states(), run_queued_jobs(replace_refit(stub_worker.raise_app_error))) == (
        ["failed", "cancelled"],
        [],
    )


def test_manager_cannot_cancel_job_of_other_survey(sqlite, create_users):
    response = create_users("study").manager.post(f"{JOBS_URL}/{enqueue_refit('other').id}/cancel")
    assert (response.status_code, get_error_reason(response)) == (404, "job-not-found")
    assert list_job_states() == ["queued"]


def create_failed_import_job():
    with begin_transaction() as session:
        import_row = Import(survey_id=get_or_create_survey(session, "study").id, made_by="tests", state="queued")
        session.add(import_row)
        session.flush()
        job = enqueue_job(session, "import", import_row.survey_id, import_row.id)
    record_outcome(claim_job(job.ticket), IMPORT_JOB, AttemptOutcome("failed", "It was stopped at the time limit."))
    return job


@pytest.mark.parametrize(("changed", "status"), [(True, 409), (False, 303)])
def test_failed_import_cannot_be_retried_over_newer_data(sqlite, create_users, changed, status):
    manager, job = create_users("study").manager, create_failed_import_job()
    with begin_transaction() as session:
        session.add(Import(survey_id=job.survey_id, made_by="tests", state="done", changed=changed))
    assert manager.post(f"{JOBS_URL}/{job.id}/retry", follow_redirects=False).status_code == status


def test_failed_import_notifies_managers(sqlite, create_users, smtp_server):
    create_users("study")
    create_failed_import_job()
    assert [(mail["To"], mail["Subject"]) for mail in smtp_server.flush_outbox()] == [
        ("manager@example.org", "study: an import failed")
    ]


def test_backtest_uses_separate_queue_from_weights_and_tuning(monkeypatch):
    from fieldcast.app.jobs import dbos_backend

    monkeypatch.setattr(dbos_backend, "DBOS", dbos := Mock(list_workflows=lambda **_: []))
    job_specs = [("backtest", 1), ("weights", 1), ("tuning", 2)]
    dbos_backend.dispatch_jobs(
        [Job(kind=kind, survey_id=survey, ticket=kind) for kind, survey in job_specs], load_job_types()
    )
    queue_by_kind = {
        call.args[1]: call.args[0]["queue_name"] for call in dbos.enqueue_workflow_with_options.call_args_list
    }
    assert queue_by_kind["backtest"] not in (queue_by_kind["weights"], queue_by_kind["tuning"])


@pytest.mark.long
def test_killed_job_leaves_no_temporary_file(sqlite, monkeypatch):
    # A fork server that an earlier test started would have that test's environment.
    monkeypatch.setattr(child_process, "PROCESS_CONTEXT", multiprocessing.get_context("spawn"))
    with start_job_process(enqueue_refit(), replace(REFIT_JOB, run=stub_worker.create_temp_file_and_block)) as receiver:
        assert (temp_path := Path(receiver.recv()[1])).exists()
    assert not temp_path.exists()


def test_only_stale_job_temp_directories_are_removed(sqlite, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    stale_directory, live_directory, unrelated_directory = directories = [
        tmp_path / name for name in ("fieldcast-job-old", "fieldcast-job-live", "other")
    ]
    for directory in directories:
        directory.mkdir()
    for directory in (stale_directory, unrelated_directory):
        os.utime(directory, (0, 0))
    remove_stale_temp_directories()
    assert (stale_directory.exists(), live_directory.exists(), unrelated_directory.exists()) == (False, True, True)
