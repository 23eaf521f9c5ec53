"""Surveys with missing tables or columns, each tested through the importer, a refit and every page."""

import pandas as pd
import pytest

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.imports.execution import import_paths
from fieldcast.app.pipeline.refit import refit_survey
from fieldcast.app.surveys.service import get_or_create_survey
from fieldcast.app.web.navigation import MENU_SECTIONS
from fieldcast.models.simulation import Design, simulate

WAVE_URL = "/api/v1/surveys/less/waves/Q1"
PAGE_PATHS = [page.path for name in ("This week", "Plan", "Field") for page in MENU_SECTIONS[name]]
PAGE_PATHS += ["planner/cases", "planner/decisions", "planner/scenarios", "accuracy/model"]


@pytest.fixture(scope="module")
def single_wave_simulation():
    return simulate(Design(waves=1, interviewers=6, cases=800), seed=2)


@pytest.fixture
def import_and_refit(sqlite, create_users, single_wave_simulation, tmp_path):
    def run_import_and_refit(table_names=None, week=7, days=0, **transforms):
        directory = tmp_path / "files"
        single_wave_simulation.write(directory, week, days)
        for path in directory.glob("*.csv"):
            if table_names and path.stem not in table_names:
                path.unlink()
            elif path.stem in transforms:
                transforms[path.stem](pd.read_csv(path, dtype="str")).to_csv(path, index=False)
        with begin_transaction() as session:
            survey = get_or_create_survey(session, "less")
            import_paths(session, survey, [directory], "tests")
        assert refit_survey(survey.id)
        manager = create_users("less").manager
        assert {path: manager.get(f"/surveys/less/{path}").status_code for path in PAGE_PATHS} == dict.fromkeys(
            PAGE_PATHS, 200
        )
        return manager.get(f"{WAVE_URL}/forecast").json(), manager.get(f"{WAVE_URL}/recommendation").json()

    return run_import_and_refit


def sum_worked_hours(simulation, weeks):
    timesheets = simulation.survey.waves[0].timesheets
    return timesheets["hours"][timesheets["week"].isin(weeks)].sum()


def has_note(result, substring):
    return substring in " ".join(result["notes"]).lower()


def test_first_wave_without_history_gets_forecast_and_recommendation(import_and_refit, single_wave_simulation):
    forecast, recommendation = import_and_refit()
    assert (
        forecast["total"]["hours"]["low"]
        < sum_worked_hours(single_wave_simulation, [11, 12])
        < forecast["total"]["hours"]["high"]
    )
    assert recommendation["best"] is not None
    assert has_note(forecast, "earlier wave")
    assert recommendation["phase2_effect"]["source"] == "default"


def test_timesheets_only_give_forecast_without_recommendation(import_and_refit):
    forecast, recommendation = import_and_refit(table_names=["waves", "timesheets"])
    assert forecast["total"]["hours"]["mean"] > 0
    assert (recommendation["action"], recommendation["best"]) == ("unavailable", None)
    assert "call" in recommendation["reason"]


def test_calls_only_give_forecast_labelled_as_estimated(import_and_refit, single_wave_simulation):
    forecast, recommendation = import_and_refit(table_names=["waves", "calls"])
    assert 0.5 < forecast["total"]["hours"]["mean"] / sum_worked_hours(single_wave_simulation, [11, 12]) < 2
    assert has_note(forecast, "estimated from")
    assert recommendation["best"] is not None


def test_planned_design_is_feasible_without_budget(import_and_refit):
    _, recommendation = import_and_refit(waves=lambda waves: waves.drop(columns="budget"))
    assert [plan["feasible"] for plan in recommendation["plans"] if plan["planned"]] == [True]
    assert has_note(recommendation, "budget")


def test_forecast_covers_all_remaining_weeks_without_planned_phase_two(import_and_refit):
    forecast, recommendation = import_and_refit(
        waves=lambda waves: waves.drop(columns=["phase2_week", "phase2_fraction"])
    )
    assert forecast["weeks"] == [8, 9, 10, 11, 12]
    assert any(plan["switch_week"] for plan in recommendation["plans"])
    assert has_note(recommendation, "phase two")


def test_rmse_uses_covariates_without_key_variables(import_and_refit):
    _, recommendation = import_and_refit(table_names=["waves", "interviewers", "cases", "calls", "timesheets"])
    assert recommendation["best"]["rmse"] > 0
    assert has_note(recommendation, "covariates")


def test_new_hire_with_cases_is_forecast_without_recorded_hours(import_and_refit, single_wave_simulation):
    start_date = f"{single_wave_simulation.survey.waves[0].get_week_start(7):%Y-%m-%d}"
    new_hire = pd.DataFrame(
        [{"interviewer_id": "new", "start_date": start_date, "hourly_rate": "20", "weekly_hours": "30"}]
    )
    assigned_cases = pd.DataFrame(
        {"wave": "Q1", "case_id": [f"fresh {index}" for index in range(60)], "interviewer_id": "new"}
    )
    forecast, _ = import_and_refit(
        interviewers=lambda staff: pd.concat([staff, new_hire]), cases=lambda cases: pd.concat([cases, assigned_cases])
    )
    (hours,) = [
        interviewer["hours"] for interviewer in forecast["interviewers"] if interviewer["interviewer_id"] == "new"
    ]
    assert hours["low"] < 30 < hours["mean"] < hours["high"]
    assert has_note(forecast, "little work on record for 1 interviewer")


def test_incomplete_week_does_not_change_forecast(import_and_refit):
    baseline, _ = import_and_refit()
    with_partial_week, _ = import_and_refit(days=3)
    assert (with_partial_week["as_of_week"], with_partial_week["total"]) == (7, baseline["total"])
    assert has_note(with_partial_week, "week 8 is not finished")
