"""Recording decisions, drawing the subsample, and their effect on later runs."""

import csv
import io

import pytest

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.imports.execution import import_paths
from fieldcast.app.imports.row_edits import edit_rows
from fieldcast.app.pipeline.refit import refit_survey
from fieldcast.app.runs.inputs import load_inputs
from fieldcast.app.surveys.service import get_survey
from fieldcast.models.survey.case_status import compute_case_status
from fieldcast.models.survey.snapshot import take_snapshot

WAVE_URL = "/api/v1/surveys/example/waves/Q3"
IMMEDIATE_SWITCH = {"switch_week": 9, "end_week": 10, "fraction": 0.5, "note": "The budget was cut.", "seed": 7}


@pytest.fixture
def example_users(example_survey, create_users):
    return create_users(example_survey.name)


def edit_wave(**values):
    with begin_transaction() as session:
        edit_rows(session, get_survey(session, "example"), "waves", [{"wave": "Q3"} | values], "tests")


def test_later_switch_is_logged_without_commit(example_users):
    response = example_users.manager.post(
        f"{WAVE_URL}/decisions", json={"switch_week": 11, "note": "Keep to the plan."}
    )
    assert response.status_code == 201
    (decision,) = example_users.manager.get(f"{WAVE_URL}/decisions").json()
    assert (decision["commits"], decision["as_of_week"], decision["decided_by"]) == (
        False,
        8,
        response.json()["decided_by"],
    )
    assert decision["advice"] == example_users.manager.get(f"{WAVE_URL}/recommendation").json()["headline"]
    assert decision["run_id"] is not None
    assert example_users.manager.get(f"{WAVE_URL}/subsample").json()["reason"] == "subsample-not-drawn"


def test_override_requires_note_and_feasible_week(example_users):
    no_note_response = example_users.manager.post(
        f"{WAVE_URL}/decisions", json=IMMEDIATE_SWITCH | {"fraction": 0.77, "note": " "}
    )
    early_week_response = example_users.manager.post(
        f"{WAVE_URL}/decisions", json=IMMEDIATE_SWITCH | {"switch_week": 8}
    )
    assert (no_note_response.status_code, early_week_response.status_code) == (422, 422)
    assert no_note_response.json()["reason"] == "note-required"
    assert early_week_response.json()["reason"] == "switch-week-too-early"
    assert "week 9" in early_week_response.json()["detail"]
    assert example_users.manager.get(f"{WAVE_URL}/decisions").json() == []


def test_committed_switch_draws_subsample_from_open_cases_once(example_users, example_survey):
    pool_size = compute_case_status(take_snapshot(load_inputs(example_survey.id).survey).wave)["in_pool"].sum()
    assert example_users.manager.post(f"{WAVE_URL}/decisions", json=IMMEDIATE_SWITCH).json()["commits"]
    subsample = example_users.manager.get(f"{WAVE_URL}/subsample").json()
    assert subsample["pool"] == pool_size
    assert abs(subsample["mailings"] - pool_size / 2) <= 2
    assert subsample["mailings"] == sum(load["selected"] for load in subsample["loads"])
    assert {case["phase2_probability"] for case in subsample["cases"]} == {0.5}

    refit_survey(example_survey.id)
    overview = example_users.manager.get("/surveys/example").text
    assert "The switch is adopted: phase two follows up 50% of open cases from week 9" in overview
    assert "Decide by" not in overview
    repeat_response = example_users.manager.post(f"{WAVE_URL}/decisions", json=IMMEDIATE_SWITCH | {"seed": 8})
    assert (repeat_response.status_code, example_users.manager.get(f"{WAVE_URL}/subsample").json()) == (409, subsample)
    assert repeat_response.json()["reason"] == "switch-already-adopted"


def test_adopted_switch_overrides_imported_design(example_users, example_survey):
    example_users.manager.post(f"{WAVE_URL}/decisions", json=IMMEDIATE_SWITCH)
    edit_wave(phase2_week=12, phase2_fraction=0.9)
    refit_survey(example_survey.id)
    assert example_users.manager.get(f"{WAVE_URL}/forecast").json()["weeks"] == [9, 10]
    best = example_users.manager.get(f"{WAVE_URL}/recommendation").json()["best"]
    assert (best["switch_week"], best["fraction"]) == (9, 0.5)


def test_phase_two_applies_subsample_weights_and_reports_progress(example_users, example_survey, tmp_path):
    example_users.manager.post(f"{WAVE_URL}/decisions", json=IMMEDIATE_SWITCH)
    expected_weights = {
        case["case_id"]: case["weight"] for case in example_users.manager.get(f"{WAVE_URL}/subsample").json()["cases"]
    }
    example_survey.import_week(9, tmp_path / "week 9")

    wave = take_snapshot(load_inputs(example_survey.id).survey).wave
    weights = compute_case_status(wave)["weight"].set_axis(wave.cases["case_id"])
    assert weights[list(expected_weights)].to_dict() == pytest.approx(expected_weights)
    assert example_users.manager.get(f"{WAVE_URL}/recommendation").json()["action"] == "in_phase_two"
    spending = example_users.manager.get(f"{WAVE_URL}/spending").json()
    assert [week["week"] for week in spending["expected_before_phase_two"]["weeks"]] == [9, 10]
    assert spending["ahead"]["cost_to_complete"]["mean"] > 0
    assert "Interviews against the forecast" in example_users.manager.get("/surveys/example/planner").text


def test_switch_is_excluded_as_of_week_before_decision(example_users, example_survey):
    example_users.manager.post(f"{WAVE_URL}/decisions", json=IMMEDIATE_SWITCH)
    switch_week_by_as_of_week = {
        week: load_inputs(example_survey.id, None, week).survey.waves[-1].phase2_week for week in (7, 8)
    }
    assert switch_week_by_as_of_week == {7: 11, 8: 9}


def test_decision_on_stale_run_is_rejected(example_users, example_survey):
    (old_run_id,) = [
        example_users.manager.post(f"{WAVE_URL}/decisions", json={"switch_week": 11, "note": "x"}).json()["run_id"]
    ]
    edit_wave(budget=1000)
    pending_response = example_users.manager.post(f"{WAVE_URL}/decisions", json=IMMEDIATE_SWITCH)
    assert pending_response.json()["reason"] == "refit-pending"
    refit_survey(example_survey.id)
    stale_response = example_users.manager.post(f"{WAVE_URL}/decisions", json=IMMEDIATE_SWITCH | {"run_id": old_run_id})
    assert stale_response.json()["reason"] == "run-superseded"


def test_subsample_download_is_limited_to_supervisor_team(example_users):
    example_users.manager.post(f"{WAVE_URL}/decisions", json=IMMEDIATE_SWITCH)
    url = "/surveys/example/planner/decisions?download=subsample.csv"
    all_rows, team_rows = (
        list(csv.DictReader(io.StringIO(client.get(url).content.decode("utf-8-sig"))))
        for client in (example_users.manager, example_users.supervisor)
    )
    assert len(all_rows) == example_users.manager.get(f"{WAVE_URL}/subsample").json()["pool"]
    team_ids = {
        interviewer["interviewer_id"]
        for interviewer in example_users.supervisor.get(f"{WAVE_URL}/forecast").json()["interviewers"]
    }
    assert team_rows == [row for row in all_rows if row["interviewer_id"] in team_ids]
    assert 0 < len(team_rows) < len(all_rows)


def update_phase_two_settings(example_users, example, **phase2):
    example_users.manager.patch("/api/v1/surveys/example/settings", json={"phase2": phase2}).raise_for_status()
    refit_survey(example.id)


def test_subsample_drawn_within_lead_time_excludes_cases_finalized_later(example_users, example_survey, tmp_path):
    update_phase_two_settings(example_users, example_survey, lead_weeks=3)
    assert example_users.manager.post(f"{WAVE_URL}/decisions", json={}).json()["commits"]
    pool_ids = {case["case_id"] for case in example_users.manager.get(f"{WAVE_URL}/subsample").json()["cases"]}
    example_survey.import_week(9, tmp_path / "week 9")
    wave = take_snapshot(load_inputs(example_survey.id).survey).wave
    interviewed_ids = set(wave.cases["case_id"][wave.is_interviewed])
    assert pool_ids & interviewed_ids
    assert not interviewed_ids & {
        case["case_id"] for case in example_users.manager.get(f"{WAVE_URL}/subsample").json()["cases"]
    }


def test_subsample_excludes_cases_interviewed_in_incomplete_week(example_users, example_survey, tmp_path):
    example_survey.simulation.write(tmp_path / "files", 8, days=3)
    with begin_transaction() as session:
        import_paths(session, get_survey(session, "example"), [tmp_path / "files"], "tests")
    update_phase_two_settings(example_users, example_survey, fixed_end=True)
    decision = example_users.manager.post(f"{WAVE_URL}/decisions", json={"switch_week": 9, "note": "Now."}).json()
    assert (decision["as_of_week"], decision["end_week"]) == (8, 12)
    calls = load_inputs(example_survey.id).survey.waves[-1].calls
    interviewed_ids = set(calls["case_id"][(calls["week"] == 9) & (calls["outcome"] == "interview")])
    assert interviewed_ids
    assert not interviewed_ids & {
        case["case_id"] for case in example_users.manager.get(f"{WAVE_URL}/subsample").json()["cases"]
    }


def test_case_ranking_predictions_and_costs_require_manager_role(example_users):
    manager_columns, viewer_columns = (
        set(client.get(f"{WAVE_URL}/case-ranking").json()[0])
        for client in (example_users.manager, example_users.viewer)
    )
    assert {name.split()[0] for name in manager_columns - viewer_columns} == {"predicted", "sd", "remaining_cost"}
