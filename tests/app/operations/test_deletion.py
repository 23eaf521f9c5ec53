import re
import sqlite3
from datetime import timedelta

import numpy as np
import pytest
from sqlalchemy import event, update

from fieldcast.app.core.database import begin_transaction, get_engine, utc_now
from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.core.settings import get_settings
from fieldcast.app.imports.execution import import_paths
from fieldcast.app.jobs.executor import claim_job
from fieldcast.app.jobs.queue import enqueue_job
from fieldcast.app.jobs.tables import Job
from fieldcast.app.operations.cleanup import delete_expired_rows
from fieldcast.app.pipeline.cli_analysis import load_inputs_by_name
from fieldcast.app.records.queries import list_current_rows
from fieldcast.app.runs.inputs import load_inputs
from fieldcast.app.runs.result_cache import ERASURE_TOKEN_KEY
from fieldcast.app.runs.storage import PendingRun, store_runs
from fieldcast.app.runs.tables import Run
from fieldcast.app.surveys.service import get_or_create_survey, get_survey
from tests.support.accounts import is_signed_in, read_audit_log
from tests.support.database_dump import dump_tables
from tests.support.errors import raises_reason
from tests.support.web import run_cli, run_queued_jobs

CSV_BY_TABLE = {
    "waves": "wave,start_date,weeks\nold,2020-01-06,4\nnew,2021-01-04,4\n",
    "cases": "wave,case_id\nold,case-of-2020\nnew,case-of-2021\n",
    "calls": "case_id,called_at,outcome\ncase-of-2020,2020-01-07,interview\ncase-of-2021,2021-01-05,interview\n",
    "responses": "wave,case_id,income\nold,case-of-2020,1\nnew,case-of-2021,2\n",
    "timesheets": "interviewer_id,date,hours\nA,2020-01-07,5\nA,2021-01-05,6\n",
}


def import_test_survey(survey_name, directory):
    for table, text in CSV_BY_TABLE.items():
        (directory / f"{table}.csv").write_text(text)
    with begin_transaction() as session:
        import_paths(session, get_or_create_survey(session, survey_name), sorted(directory.glob("*.csv")), "tests")


def read_column(survey_name, table, column_name):
    with begin_transaction() as session:
        return [row[column_name] for row in list_current_rows(session, get_survey(session, survey_name), table)]


def is_on_disk(text):
    return any(text.encode() in path.read_bytes() for path in get_settings().home.rglob("*") if path.is_file())


def test_delete_survey_leaves_only_accounts_and_audit_log(example_survey, create_users):
    manager, deletion_url = create_users(example_survey.name).manager, f"/surveys/{example_survey.name}/deletion/survey"
    case_id = read_column(example_survey.name, "cases", "case_id")[0]
    assert (manager.post(deletion_url, data={"confirm": "another"}).status_code, is_on_disk(case_id)) == (422, True)
    assert manager.post(deletion_url, data={"confirm": example_survey.name}, follow_redirects=False).status_code == 303
    assert {name for name, rows in dump_tables().items() if rows} == {"users", "api_tokens", "audit_entries"}
    assert read_audit_log()[-1][:3] == ("manager@example.org", example_survey.name, "Delete survey")
    assert not is_on_disk(case_id)


def test_delete_command_requires_confirmation_and_keeps_other_surveys(database, tmp_path):
    for name in ("study", "other"):
        import_test_survey(name, tmp_path)
    assert run_cli("delete", "study", input="n\n").exit_code == 1
    assert len(dump_tables()["calls"]) == 4
    run_cli("delete", "study", input="y\n")
    assert (len(dump_tables()["calls"]), len(read_column("other", "calls", "case_id"))) == (2, 2)


def test_erase_cases_keeps_later_waves_and_timesheets(database, tmp_path):
    import_test_survey("study", tmp_path)
    with raises_reason(InvalidInputError, "no-ended-wave"):
        run_cli("delete", "study", "--cases-before", "2020-02-02")
    run_cli("delete", "study", "--cases-before", "2020-02-03", "--yes")
    assert [read_column("study", table, "case_id") for table in ("cases", "calls", "responses")] == [
        ["case-of-2021"]
    ] * 3
    assert read_column("study", "timesheets", "hours") == [5, 6]
    assert not is_on_disk("case-of-2020")


@pytest.mark.long
def test_forecast_succeeds_after_first_wave_is_erased(example_survey, create_users):
    manager, survey_url = create_users(example_survey.name).manager, f"/surveys/{example_survey.name}"
    cutoff_date = re.search(r'value="([\d-]+)">Q1, which ended', manager.get(f"{survey_url}/deletion").text)[1]
    assert (
        "Erased"
        in manager.post(
            f"{survey_url}/deletion/cases", data={"before": cutoff_date, "confirm": example_survey.name}
        ).text
    )
    assert {job.state for job in run_queued_jobs()} == {"done"}
    forecast = manager.get(f"/api/v1{survey_url}/waves/{example_survey.wave}/forecast").json()
    assert (len(set(read_column(example_survey.name, "cases", "wave"))), forecast["total"]["hours"]["mean"] > 0) == (
        2,
        True,
    )


def test_cleanup_deletes_old_jobs_but_keeps_latest_job_and_valid_session(database, create_users):
    viewer = create_users("study").viewer
    with begin_transaction() as session:
        for _ in range(3):
            enqueue_job(session, "refit", None)
            session.execute(update(Job).values(state="failed", finished_at=utc_now() - timedelta(days=91)))
    delete_expired_rows()
    assert ([job.id for job in dump_tables()["jobs"]], is_signed_in(viewer)) == ([3], True)


def test_running_refit_cannot_restore_erased_cases(sqlite, tmp_path):
    import_test_survey("study", tmp_path)
    with begin_transaction() as session:
        survey = get_survey(session, "study")
        job = enqueue_job(session, "refit", survey.id)
    claim_job(job.ticket)
    with load_inputs(survey.id).open_cache() as cache:
        cache._load_or_compute("old wave", lambda: {"cases": np.arange(3)})
        run_cli("delete", "study", "--cases-before", "2020-02-03", "--yes")
    run = Run(survey_id=survey.id, wave="old", as_of_week=4, data_version=survey.data_version, settings={}, seed=0)
    store_runs(survey.id, survey.data_version, [PendingRun(run, {"cases": b"case-of-2020"})])
    remaining_rows = dump_tables()
    assert (len(remaining_rows["runs"]), [row.key for row in remaining_rows["kept_results"]]) == (
        0,
        [ERASURE_TOKEN_KEY],
    )
    assert [job.state for job in remaining_rows["jobs"]] == ["cancelled", "queued"]


def test_inputs_loaded_before_erasure_are_not_cached(sqlite, tmp_path):
    import_test_survey("study", tmp_path)
    stale_inputs = load_inputs_by_name("study")
    run_cli("delete", "study", "--cases-before", "2020-02-03", "--yes")
    for inputs, expects_cache_entry in ((stale_inputs, False), (load_inputs_by_name("study"), True)):
        with inputs.open_cache() as cache:
            cache._load_or_compute("old wave", lambda: {"cases": np.arange(3)})
        assert any(row.key != ERASURE_TOKEN_KEY for row in dump_tables()["kept_results"]) == expects_cache_entry


def test_deletion_is_audited_once_and_warns_if_vacuum_fails(sqlite, create_users):
    manager = create_users("study").manager

    @event.listens_for(get_engine(), "do_execute")
    def fail_vacuum(cursor, statement, *_):
        if statement == "VACUUM":
            raise sqlite3.OperationalError("database or disk is full")

    assert "traces" in manager.post("/surveys/study/deletion/survey", data={"confirm": "study"}).text
    assert read_audit_log().count(("manager@example.org", "study", "Delete survey", "")) == 1
