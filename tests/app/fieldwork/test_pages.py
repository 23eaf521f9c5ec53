"""The fieldwork, outcome-rate and case pages and their API routes."""

import pandas as pd
import pytest

from tests.support.crawler import extract_text
from tests.support.faulty_survey import FAULTY_SURVEY_WAVE, import_and_refit_tables
from tests.support.web import Users


def get_wave_tables(faulty_survey):
    tables = faulty_survey.build_tables()
    teams = tables["interviewers"].set_index("interviewer_id")["team"]
    cases, calls, timesheets = (
        tables[name].query(f"wave == {FAULTY_SURVEY_WAVE!r}") for name in ("cases", "calls", "timesheets")
    )
    return teams, cases, calls, timesheets


def test_team_effort_matches_source_rows(faulty_survey, faulty_survey_users):
    teams, _, calls, timesheets = get_wave_tables(faulty_survey)
    calls, timesheets = (rows[rows["interviewer_id"].map(teams) == "South"] for rows in (calls, timesheets))
    total = faulty_survey_users.manager.get(f"{faulty_survey.api_url}/fieldwork?team=South").json()["total"]
    assert total["hours"] == pytest.approx(timesheets["hours"].sum())
    assert (total["attempts"], total["interviews"]) == (
        len(calls),
        calls["outcome"].isin(["interview", "partial"]).sum(),
    )
    assert f"{total['interviews']} interviews from" in extract_text(
        faulty_survey_users.manager.get(f"{faulty_survey.page_url}/fieldwork?team=South").text
    )


def test_where_filter_is_union_within_and_intersection_across_covariates(faulty_survey, faulty_survey_users):
    _, cases, calls, _ = get_wave_tables(faulty_survey)
    expected_cases = cases[cases["region"].isin(["South", "West"]) & (cases["domain"] == "A")]
    where = {"where": ["region=South", "region=West", "domain=A"]}
    assert (
        faulty_survey_users.viewer.get(f"{faulty_survey.api_url}/cases", params=where).json()["total"]
        == len(expected_cases)
        > 0
    )
    total = faulty_survey_users.viewer.get(f"{faulty_survey.api_url}/fieldwork", params=where).json()["total"]
    assert total["attempts"] == calls["case_id"].isin(expected_cases["case_id"]).sum()


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("team=Nowhere", "team-not-found"),
        ("interviewer=nobody", "interviewer-not-found"),
        ("where=region", "subgroup-not-found"),
        ("where=region=Mars", "subgroup-not-found"),
        ("state=x", "unknown-case-state"),
    ],
)
def test_unknown_filter_value_is_rejected(faulty_survey, faulty_survey_users, query, reason):
    response = faulty_survey_users.manager.get(f"{faulty_survey.api_url}/cases?{query}")
    assert (response.status_code, response.json()["reason"]) == (404, reason)


def test_case_search_and_history_match_source_calls(faulty_survey, faulty_survey_users):
    _, _, calls, _ = get_wave_tables(faulty_survey)
    case_id = calls["case_id"].value_counts().index[0]
    assert [
        case["case_id"]
        for case in faulty_survey_users.viewer.get(f"{faulty_survey.api_url}/cases?q={case_id.lower()}").json()["cases"]
    ] == [case_id]
    history = faulty_survey_users.viewer.get(f"{faulty_survey.api_url}/case?id={case_id}").json()
    assert [call["outcome"] for call in history["calls"]] == calls[calls["case_id"] == case_id]["outcome"].tolist()
    assert not set(history["covariates"]) & set(faulty_survey.build_tables()["responses"])


def test_case_list_is_paginated_and_download_has_all_rows(faulty_survey, faulty_survey_users):
    assert "Page 2 of 16" in extract_text(faulty_survey_users.viewer.get(f"{faulty_survey.page_url}/cases?page=2").text)
    assert (
        len(
            faulty_survey_users.viewer.get(
                f"{faulty_survey.page_url}/cases?page=2&download=cases.csv"
            ).text.splitlines()
        )
        == 1601
    )


def test_supervisor_is_limited_to_team_cases_and_effort(faulty_survey, faulty_survey_users):
    north_cases, south_cases = (
        faulty_survey_users.manager.get(f"{faulty_survey.api_url}/cases?team={team}&limit=5000").json()
        for team in ("North", "South")
    )
    assert faulty_survey_users.supervisor.get(f"{faulty_survey.api_url}/cases?limit=5000").json() == north_cases
    assert (
        faulty_survey_users.supervisor.get(f"{faulty_survey.api_url}/rates").json()
        == faulty_survey_users.manager.get(f"{faulty_survey.api_url}/rates?team=North").json()
    )
    forbidden_paths = [
        f"case?id={south_cases['cases'][0]['case_id']}",
        "fieldwork?team=South",
        f"cases?interviewer={faulty_survey.missing_calls_id}",
    ]
    for base_url in (faulty_survey.api_url, faulty_survey.page_url):
        assert [faulty_survey_users.supervisor.get(f"{base_url}/{path}").status_code for path in forbidden_paths] == [
            404
        ] * 3


def test_rates_page_csv_and_api_match_published_rates(shared_directory, sqlite, tmp_path):
    outcomes = ["interview"] * 4 + ["partial"] * 2 + ["refusal", "final_noncontact", "noninterview", "ineligible"]
    calls = [*enumerate(outcomes), (10, "unknown_eligibility"), (11, "contact"), (11, "unknown_eligibility")]
    tables = {
        "waves": pd.DataFrame({"wave": ["W"], "start_date": "2025-01-06", "weeks": 4}),
        "calls": pd.DataFrame(calls, columns=["case_id", "outcome"]).assign(
            interviewer_id="01", called_at=pd.date_range("2025-01-10 08:00", periods=len(calls), freq="h")
        ),
    }
    import_and_refit_tables("rates", tables, tmp_path / "files")
    viewer = Users("rates").viewer
    expected_rates = dict(pd.read_csv(shared_directory / "data/reference/aapor_rates.csv").to_numpy())
    api_rates = viewer.get("/api/v1/surveys/rates/waves/W/rates").json()[0]["rates"]
    assert {name: round(rate["value"], 3) for name, rate in api_rates.items()} == expected_rates
    lines = viewer.get("/surveys/rates/fieldwork/rates?download=overall-rates.csv").text.splitlines()[1:]
    assert {cells[0]: round(float(cells[3]), 3) for cells in (line.split(",") for line in lines)} == expected_rates
    assert "RR3 Response I / (K+eU) 37.0% 4 10.8" in extract_text(viewer.get("/surveys/rates/fieldwork/rates").text)
