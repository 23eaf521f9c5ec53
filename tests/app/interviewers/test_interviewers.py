"""Interviewer and team summaries, their access rules, and the forms on an interviewer's page."""

import numpy as np
import pandas as pd
import pytest

from fieldcast.models.estimate import Estimate
from fieldcast.models.monitoring.staffing import assess_caseloads, pool_estimates
from tests.support.crawler import extract_text
from tests.support.faulty_survey import (
    FAULTY_SURVEY_NAME,
    FAULTY_SURVEY_WAVE,
    FAULTY_SURVEY_WEEK,
    import_and_refit_tables,
)
from tests.support.web import Users, run_queued_jobs


def test_uneven_caseload_requires_relative_and_absolute_difference():
    hours = {name: Estimate(mean, 0, 99) for name, mean in {"a": 40, "b": 40, "c": 20, "d": 2}.items()}
    loads = assess_caseloads({"a": 10, "b": 45, "c": 43, "d": 4}, hours)
    assert [(load.fair_cases, load.verdict) for load in loads.values()] == [
        (40, "too few"),
        (40, "even"),
        (20, "too many"),
        (2, "even"),
    ]


def test_team_interval_matches_weighted_mean_of_member_draws():
    rng = np.random.default_rng(0)
    draws, weights = np.exp(rng.normal([0.2, -0.1, 0], [0.1, 0.15, 0.2], (100_000, 3))), np.array([30, 20, 10])
    actual = pool_estimates([Estimate.from_draws(member_draws) for member_draws in draws.T], weights)
    expected = Estimate.from_draws(draws @ weights / 60)
    assert vars(actual) == pytest.approx(vars(expected), abs=0.005)


def test_interviewer_and_team_totals_match_wave_totals_and_forecast(faulty_survey, faulty_survey_users):
    staff = faulty_survey_users.manager.get(f"{faulty_survey.api_url}/interviewers").json()
    total = faulty_survey_users.manager.get(f"{faulty_survey.api_url}/fieldwork").json()["total"]
    for rows in (staff["interviewers"], staff["teams"]):
        for measure in ("hours", "cost", "attempts", "interviews"):
            assert sum(row[measure] for row in rows) == pytest.approx(total[measure])
    forecast = faulty_survey_users.manager.get(f"{faulty_survey.api_url}/forecast").json()
    hours_by_id = {
        interviewer["interviewer_id"]: interviewer["forecast_hours"]
        for interviewer in staff["interviewers"]
        if interviewer["on_roster"]
    }
    assert hours_by_id == {
        interviewer["interviewer_id"]: interviewer["hours"] for interviewer in forecast["interviewers"]
    }
    assert sum(team["forecast_hours"]["mean"] for team in staff["teams"]) == pytest.approx(
        forecast["total"]["hours"]["mean"]
    )


def test_missing_timesheet_is_imputed_and_flagged(faulty_survey, faulty_survey_users):
    week = faulty_survey_users.viewer.get(
        f"{faulty_survey.api_url}/interviewer?id={faulty_survey.missing_timesheet_id}"
    ).json()["weeks"][6]
    assert week["timesheet"] == "missing" and week["hours"] > 0 and week["forecast"]["mean"] > 0


def test_supervisor_cannot_view_interviewers_of_other_teams(faulty_survey, faulty_survey_users):
    staff = faulty_survey_users.supervisor.get(f"{faulty_survey.api_url}/interviewers").json()
    assert {row["team"] for row in staff["interviewers"] + staff["teams"]} == {"North"}
    for base_url in (faulty_survey.api_url, faulty_survey.page_url):
        assert (
            faulty_survey_users.supervisor.get(
                f"{base_url}/interviewer?id={faulty_survey.missing_calls_id}"
            ).status_code
            == 404
        )


@pytest.mark.parametrize("form_path", ["availability", "availability/remove", "end-date", "awaited"])
def test_interviewer_forms_require_manager_role(faulty_survey, faulty_survey_users, form_path):
    values = {"first_date": "2024-06-01", "last_date": "2024-06-02", "week": 1}
    assert (
        faulty_survey_users.supervisor.post(
            f"{faulty_survey.page_url}/interviewer/{form_path}?id={faulty_survey.missing_timesheet_id}", data=values
        ).status_code
        == 403
    )


def test_availability_ending_before_start_is_rejected(faulty_survey, faulty_survey_users):
    url = f"{faulty_survey.page_url}/interviewer/availability?id={faulty_survey.missing_timesheet_id}"
    assert (
        faulty_survey_users.manager.post(url, data={"first_date": "2024-06-09", "last_date": "2024-06-01"}).status_code
        == 422
    )


def test_absence_end_date_and_awaited_timesheet_update_forecast_reversibly(sqlite, tmp_path):
    days = pd.bdate_range("2025-01-06", periods=20)
    timesheets = pd.DataFrame(
        [(interviewer_id, day, 6) for interviewer_id in ("a/1", "b", "c") for day in days],
        columns=["interviewer_id", "date", "hours"],
    )
    waves = pd.DataFrame({"wave": [FAULTY_SURVEY_WAVE], "start_date": "2025-01-06", "weeks": FAULTY_SURVEY_WEEK})
    import_and_refit_tables(FAULTY_SURVEY_NAME, {"waves": waves, "timesheets": timesheets[:-5]}, tmp_path / "files")
    manager = Users(FAULTY_SURVEY_NAME).manager

    def submit_form(form_path, interviewer_id, **values):
        response = manager.post(
            f"/surveys/{FAULTY_SURVEY_NAME}/interviewer/{form_path}", params={"id": interviewer_id}, data=values
        )
        assert response.status_code == 200
        return extract_text(response.text)

    def get_weeks(interviewer_id):
        return manager.get(
            f"/api/v1/surveys/{FAULTY_SURVEY_NAME}/waves/{FAULTY_SURVEY_WAVE}/interviewer",
            params={"id": interviewer_id},
        ).json()["weeks"]

    assert "3 Feb 2025 to 9 Feb 2025: away" in submit_form(
        "availability", "a/1", first_date="2025-02-03", last_date="2025-02-09"
    )
    submit_form("end-date", "b", end_date="2025-02-16")
    submit_form("awaited", "c", week=4)
    run_queued_jobs()
    assert [week["forecast"]["mean"] > 0 for week in get_weeks("a/1")[4:6]] == [False, True]
    assert [week["forecast"]["mean"] > 0 for week in get_weeks("b")[5:7]] == [True, False]
    assert (get_weeks("c")[3]["timesheet"], get_weeks("c")[3]["hours"]) == ("missing", pytest.approx(30))

    submit_form("availability/remove", "a/1", first_date="2025-02-03")
    submit_form("end-date", "b", end_date="")
    submit_form("awaited", "c", week=4, undo="true")
    run_queued_jobs()
    assert get_weeks("a/1")[4]["forecast"]["mean"] > 0 and get_weeks("b")[6]["forecast"]["mean"] > 0
    assert get_weeks("c")[3]["timesheet"] == "zero"
