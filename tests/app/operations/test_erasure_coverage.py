"""Every table is classified by whether it holds case data, and erasure must remove the rows of those that do."""

from datetime import timedelta

from sqlalchemy import update

from fieldcast.app.alerts.tables import AcknowledgedFact
from fieldcast.app.core.database import begin_transaction, utc_now
from fieldcast.app.records.erasure import CASE_TABLES
from fieldcast.app.records.tables import Import
from fieldcast.app.registry import load_metadata
from tests.app.operations.releases import FIXTURE_DIRECTORY, OPEN_SURVEY_URL
from tests.support.database_dump import dump_tables
from tests.support.web import run_cli

# For each table with case data, whether a row holds any.
HAS_CASE_DATA = {
    **dict.fromkeys(
        [
            *("cases", "calls", "responses", "assignments", "pool_cases", "runs", "run_parts", "acknowledged_facts"),
            *("datasets", "weightings", "area_estimates"),
        ],
        lambda row: True,
    ),
    "statements": lambda row: row.table_name in CASE_TABLES,
    "imports": lambda row: row.held_rows is not None,
    "kept_results": lambda row: row.key != "erasure",
}
# Pending uploads belong to no wave yet, and a scheduled task deletes them after a day.
EXPIRING_TABLES = {"upload_chunks"}
TABLES_WITHOUT_CASE_DATA = {
    *("surveys", "waves", "interviewers", "timesheets", "availability", "pay_rates", "interviewer_weeks"),
    *("awaited_weeks", "decisions", "scenarios", "studies", "fits", "jobs", "heartbeats", "chore_calls"),
    *("users", "memberships", "api_tokens", "browser_sessions", "one_time_links", "attempts", "audit_entries"),
    *("mails", "mail_events", "digest_schedules", "digest_recipients"),
}


def list_tables_with_case_data():
    return {
        table for table, rows in dump_tables().items() if any(map(HAS_CASE_DATA.get(table, lambda row: False), rows))
    }


def test_every_table_is_classified():
    assert set(load_metadata().tables) == set(HAS_CASE_DATA) | EXPIRING_TABLES | TABLES_WITHOUT_CASE_DATA


def test_erasing_all_waves_leaves_no_case_data_in_any_table(sqlite, create_users):
    run_cli("restore", FIXTURE_DIRECTORY / "0002-d6c6bed.backup")
    client, case = create_users("example").administrator, dump_tables()["cases"][0]
    assignment = {"wave": case.wave, "case_id": case.case_id, "interviewer_id": case.interviewer_id}
    rows = [assignment | {"from_date": str(dump_tables()["waves"][0].start_date)}]
    client.post(f"{OPEN_SURVEY_URL}/tables/assignments/rows", json={"rows": rows}).raise_for_status()
    client.post(f"{OPEN_SURVEY_URL}/datasets", files={"file": ("panel.csv", "x,y\n1,2\n3,4\n")}).raise_for_status()
    with begin_transaction() as session:
        session.execute(update(Import).filter_by(id=1).values(held_rows=b"quarantined calls"))
        fact = {"alert_id": "any", "fact": case.case_id, "acknowledged_by": "tests", "note": ""}
        session.add(AcknowledgedFact(survey_id=case.survey_id, wave=case.wave, **fact))
    assert list_tables_with_case_data() == set(HAS_CASE_DATA)

    for survey_name in ("example", "adopted"):
        run_cli("delete", survey_name, "--cases-before", utc_now().date() + timedelta(days=2), "--yes")
    assert list_tables_with_case_data() == set()
