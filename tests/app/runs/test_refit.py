"""When a refit stores, replaces and deletes runs."""

import pytest
from sqlalchemy import func, select

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.imports.row_edits import edit_rows
from fieldcast.app.pipeline import analysis
from fieldcast.app.pipeline.refit import refit_survey
from fieldcast.app.runs.queries import find_current_run
from fieldcast.app.runs.storage import MAX_RUNS_PER_WEEK, PendingRun, store_runs
from fieldcast.app.runs.tables import Run
from fieldcast.app.surveys.service import get_or_create_survey
from tests.support.web import run_queued_jobs

FORECAST_URL = "/api/v1/surveys/example/waves/Q3/forecast"


def edit_row(table, survey_name="example", **row):
    with begin_transaction() as session:
        survey = get_or_create_survey(session, survey_name)
        edit_rows(session, survey, table, [row], "tests")
    return survey


def count_runs():
    with begin_transaction() as session:
        return session.scalar(select(func.count()).select_from(Run))


def test_refit_skips_unchanged_data(example_survey):
    assert not refit_survey(example_survey.id)
    assert count_runs() == 1


def test_failed_refit_leaves_last_successful_run_current(example_survey, create_users, monkeypatch):
    manager = create_users(example_survey.name).manager
    original_forecast = manager.get(FORECAST_URL).json()
    edit_row("interviewers", interviewer_id="0001", hourly_rate=99)
    monkeypatch.setattr(analysis, "fit_planner_model", lambda *_, **__: 1 / 0)
    assert [job.state for job in run_queued_jobs()] == ["failed"]
    assert manager.get(FORECAST_URL).json() == original_forecast
    html = manager.get("/surveys/example/hours").text
    assert "The last refit failed" in html
    assert f"{original_forecast['total']['hours']['mean']:,.0f} hours" in html


def test_survey_without_fieldwork_reports_missing_data(database, create_users):
    survey = edit_row("waves", "bare", wave="A", start_date="2024-01-01", weeks=6)
    assert not refit_survey(survey.id)
    manager = create_users("bare").manager
    assert "No work is recorded within any wave" in manager.get("/surveys/bare/hours").text
    assert manager.get("/api/v1/surveys/bare/waves/A/forecast").json()["code"] == "no-run-yet"


@pytest.mark.parametrize("start_date", [None, "2024-01-01"])
def test_first_wave_is_forecast_from_roster_before_start(sqlite, create_users, start_date):
    edit_row("waves", "new", wave="A", start_date="2024-01-01", weeks=6)
    edit_row("interviewers", "new", interviewer_id="a", weekly_hours=20, start_date=start_date)
    edit_row("interviewers", "new", interviewer_id="later", weekly_hours=20, start_date="2024-01-22")
    assert [(job.kind, job.state) for job in run_queued_jobs()] == [("refit", "done")]
    manager = create_users("new").manager
    forecast = manager.get("/api/v1/surveys/new/waves/A/forecast").json()
    assert (forecast["as_of_week"], [interviewer["interviewer_id"] for interviewer in forecast["interviewers"]]) == (
        0,
        ["a"],
    )
    assert forecast["total"]["hours"]["mean"] == pytest.approx(6 * 20, rel=0.2)

    edit_row("timesheets", "new", interviewer_id="a", date="2024-04-01", hours=5)
    run_queued_jobs()
    assert "No work is recorded within any wave" in manager.get("/surveys/new").text


def test_past_week_is_served_from_its_stored_run(example_survey, create_users, tmp_path):
    manager = create_users(example_survey.name).manager
    week_eight_forecast = manager.get(FORECAST_URL).json()
    example_survey.import_week(9, tmp_path / "week 9")
    assert manager.get(FORECAST_URL).json()["as_of_week"] == 9
    assert manager.get(FORECAST_URL, params={"week": 8}).json() == week_eight_forecast


def build_empty_runs(survey_id, data_version):
    run = Run(survey_id=survey_id, wave="Q3", as_of_week=8, data_version=data_version, settings={}, seed=0)
    return [PendingRun(run, {"nothing": b""})]


def test_store_runs_ignores_older_data_version(example_survey):
    store_runs(example_survey.id, 20, build_empty_runs(example_survey.id, 20))
    store_runs(example_survey.id, 19, build_empty_runs(example_survey.id, 19))
    with begin_transaction() as session:
        assert find_current_run(session, example_survey.id).data_version == 20


def test_superseded_runs_are_deleted_unless_referenced_by_decision(example_survey, create_users):
    decision = {"switch_week": 11, "note": "Keep to the plan."}
    referenced_run_id = (
        create_users(example_survey.name)
        .manager.post(FORECAST_URL.replace("forecast", "decisions"), json=decision)
        .json()["run_id"]
    )
    for data_version in range(20, 26):
        store_runs(example_survey.id, data_version, build_empty_runs(example_survey.id, data_version))
    with begin_transaction() as session:
        assert session.get(Run, referenced_run_id) is not None
    assert count_runs() == MAX_RUNS_PER_WEEK + 1


def test_late_timesheet_refits_closed_wave(sqlite, create_users):
    edit_row("waves", "two", wave="A", start_date="2024-01-01", weeks=2)
    edit_row("waves", "two", wave="B", start_date="2024-01-15", weeks=2)
    manager, wave_a_hours = create_users("two").manager, []
    for date in ("2024-01-12", "2024-01-19", "2024-01-11"):
        refit_survey(edit_row("timesheets", "two", interviewer_id="a", date=date, hours=5).id)
        wave_a_hours.append(manager.get("/api/v1/surveys/two/waves/A/spending").json()["so_far"]["weeks"][-1]["hours"])
    assert wave_a_hours == [5, 5, 10]
