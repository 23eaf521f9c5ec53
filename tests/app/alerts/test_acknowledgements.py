"""Listing, acknowledging and reopening alerts through the pages and the API."""

from datetime import date

import pandas as pd

from fieldcast.app.accounts.roles import find_access_by_email
from fieldcast.app.core.database import begin_transaction
from fieldcast.app.overview.summary import build_week_summary
from fieldcast.app.runs.queries import find_current_run
from fieldcast.app.surveys.service import get_survey
from tests.support.crawler import extract_text
from tests.support.faulty_survey import FAULTY_SURVEY_NAME, import_and_refit_tables
from tests.support.web import Users


def get_alerts_by_key(client, faulty_survey, query=""):
    return {
        (alert["kind"], alert["interviewer_id"]): alert
        for alert in client.get(f"{faulty_survey.api_url}/alerts{query}").json()
    }


def test_late_records_and_tight_budget_raise_alerts_with_valid_links(faulty_survey, faulty_survey_users):
    alerts = get_alerts_by_key(faulty_survey_users.manager, faulty_survey)
    assert {
        ("missing_timesheet", faulty_survey.missing_timesheet_id),
        ("no_calls", faulty_survey.missing_calls_id),
        ("budget", None),
    } <= set(alerts)
    assert "week 7" in alerts["missing_timesheet", faulty_survey.missing_timesheet_id]["title"]
    for client in (faulty_survey_users.manager, faulty_survey_users.supervisor, faulty_survey_users.viewer):
        assert {
            client.get(alert["link"]).status_code for alert in get_alerts_by_key(client, faulty_survey).values()
        } == {200}
    assert ("no_calls", faulty_survey.missing_calls_id) not in get_alerts_by_key(
        faulty_survey_users.supervisor, faulty_survey
    )


def test_acknowledgement_persists_across_refits_until_facts_change(faulty_survey, faulty_survey_users, tmp_path):
    def get_open_alert_keys():
        return {
            key
            for key, alert in get_alerts_by_key(faulty_survey_users.manager, faulty_survey).items()
            if not alert["acknowledged"]
        }

    alert_ids = " ".join(
        alert["id"] for alert in faulty_survey_users.manager.get(f"{faulty_survey.api_url}/alerts").json()
    )
    response = faulty_survey_users.manager.post(
        f"{faulty_survey.page_url}/alerts/acknowledge", data={"alerts": alert_ids, "note": "Chased"}
    )
    assert "Nothing needs your attention" in extract_text(response.text) and not get_open_alert_keys()
    assert faulty_survey_users.manager.get(f"{faulty_survey.api_url}/overview").json()["alerts"] == []
    audit_text = extract_text(faulty_survey_users.manager.get(f"{faulty_survey.page_url}/people/audit").text)
    assert "missing_timesheet" in audit_text and faulty_survey.missing_calls_id + ":" not in audit_text
    assert (
        "Chased" in response.text
        and "Chased" not in faulty_survey_users.viewer.get(f"{faulty_survey.page_url}/alerts").text
    )

    faulty_survey.import_week(tmp_path / "nine", 9, missing_timesheet_weeks=(7, 9))
    assert {("missing_timesheet", faulty_survey.missing_timesheet_id), ("stale", None)} <= get_open_alert_keys()
    alerts = get_alerts_by_key(faulty_survey_users.manager, faulty_survey)
    assert alerts["no_calls", faulty_survey.missing_calls_id]["acknowledged"]["note"] == "Chased"
    assert alerts["budget", None]["acknowledged"] and alerts["budget", None]["since_week"] == 8


def test_acknowledge_and_reopen_require_manager_role(faulty_survey, faulty_survey_users):
    alert_id = get_alerts_by_key(faulty_survey_users.manager, faulty_survey)["budget", None]["id"]
    url = f"{faulty_survey.api_url}/alerts/{alert_id}/acknowledgement"
    assert [client.put(url).status_code for client in (faulty_survey_users.viewer, faulty_survey_users.supervisor)] == [
        403,
        403,
    ]
    assert faulty_survey_users.manager.put(url, json={"note": "x" * 501}).status_code == 422
    assert [faulty_survey_users.manager.put(url, json={"note": note}).status_code for note in ("one", "two")] == [
        204,
        204,
    ]
    assert (
        get_alerts_by_key(faulty_survey_users.manager, faulty_survey)["budget", None]["acknowledged"]["note"] == "two"
    )
    assert faulty_survey_users.manager.delete(url).status_code == 204
    assert get_alerts_by_key(faulty_survey_users.manager, faulty_survey)["budget", None]["acknowledged"] is None
    assert faulty_survey_users.manager.put(f"{faulty_survey.api_url}/alerts/nothing/acknowledgement").status_code == 404


def test_data_become_stale_three_days_after_next_week_ends(faulty_survey, faulty_survey_users):
    with begin_transaction() as session:
        survey = get_survey(session, FAULTY_SURVEY_NAME)
        access, run = find_access_by_email(session, "viewer@example.org", survey), find_current_run(session, survey.id)
        fresh_summary, stale_summary = (
            build_week_summary(session, access, run, date(2024, 6, day)) for day in (12, 13)
        )
    assert fresh_summary.freshness.data_through == date(2024, 6, 2)
    assert not fresh_summary.freshness.stale and "stale" not in [alert.kind for alert in fresh_summary.alerts]
    assert stale_summary.alerts[0].kind == "stale" and "11 days old" in stale_summary.freshness.sentence


def test_repeated_acknowledgement_and_run_history_work_on_both_databases(database, tmp_path):
    timesheets = pd.DataFrame({"interviewer_id": "a", "date": pd.bdate_range("2025-01-06", periods=5), "hours": 6})
    waves = pd.DataFrame({"wave": ["W"], "start_date": "2025-01-06", "weeks": 3})
    import_and_refit_tables("old", {"waves": waves, "timesheets": timesheets}, tmp_path / "files")
    manager, alerts_url = Users("old").manager, "/api/v1/surveys/old/waves/W/alerts"
    (stale_alert,) = manager.get(alerts_url).json()
    for note in ("one", "two"):
        manager.put(f"{alerts_url}/{stale_alert['id']}/acknowledgement", json={"note": note})
    assert manager.get(alerts_url).json()[0]["acknowledged"]["note"] == "two"
    assert "W Week 1" in extract_text(manager.get("/surveys/old/weeks").text)
