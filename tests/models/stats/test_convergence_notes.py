"""Convergence failures, forced by low iteration limits, in the notes of runs, weights and area estimates."""

import pandas as pd
import pytest

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.imports.row_edits import edit_rows
from fieldcast.app.pipeline.refit import refit_survey
from fieldcast.app.runs.result_cache import erase_cache
from fieldcast.app.surveys.service import get_survey
from fieldcast.models.areas.area_level import estimate_area_level
from fieldcast.models.areas.unit_level import estimate_unit_level
from fieldcast.models.hours.forecast import forecast_hours
from fieldcast.models.plans.fitting import fit_planner_model
from fieldcast.models.stats import dense_glm, glm, laplace, lbfgs
from fieldcast.models.survey.csv_directory import read_survey
from fieldcast.models.survey.snapshot import take_snapshot
from fieldcast.models.weights import entropy_balancing, penalised_logistic
from fieldcast.models.weights.sample import ColumnRoles
from fieldcast.models.weights.weighting import compute_weights
from tests.support.synthetic_areas import build_responses, simulate_country
from tests.support.synthetic_samples import PREDICTORS, build_sample, simulate_sample_frame

HOURS_MODEL = "The regression of interviewers' weekly hours"
PROPENSITY_MODEL = "The model of the chances of contact and interview"
BALANCE_MODEL = "The response model behind the R-indicator"


def list_failed_models(notes):
    return [note.partition(" did not converge")[0] for note in notes if " did not converge" in note]


def test_failures_reach_stored_run_on_cache_miss_and_hit(example_survey, create_users, monkeypatch):
    manager = create_users(example_survey.name).manager

    def fetch_failed_models():
        wave_url = f"/api/v1/surveys/{example_survey.name}/waves/{example_survey.wave}"
        forecast_models, recommendation_models = (
            list_failed_models(manager.get(f"{wave_url}/{resource}").json()["notes"])
            for resource in ("forecast", "recommendation")
        )
        assert sorted(forecast_models) == sorted(recommendation_models) == sorted(set(forecast_models))
        return set(forecast_models)

    def refit_with_hourly_rate(hourly_rate):
        with begin_transaction() as session:
            row = {"interviewer_id": "0001", "hourly_rate": hourly_rate}
            edit_rows(session, get_survey(session, example_survey.name), "interviewers", [row], "tests")
        refit_survey(example_survey.id)

    assert fetch_failed_models() == set()

    with begin_transaction() as session:
        erase_cache(session, example_survey.id)
    with monkeypatch.context() as patch:
        patch.setattr(dense_glm, "MAX_ITERATIONS", 1)
        patch.setattr(glm, "MAX_ITERATIONS", 1)
        refit_with_hourly_rate(98)
    assert fetch_failed_models() >= {HOURS_MODEL, PROPENSITY_MODEL, BALANCE_MODEL}

    # The limits are restored, so a failure can come only from a cache entry, and only hours fits are cached.
    refit_with_hourly_rate(99)
    assert fetch_failed_models() & {HOURS_MODEL, PROPENSITY_MODEL, BALANCE_MODEL} == {HOURS_MODEL}


@pytest.mark.parametrize(
    ("solver", "expected_label"),
    [(entropy_balancing, "The balancing of the weights"), (penalised_logistic, "The response model “Lasso”")],
)
def test_failure_reaches_weights_report(solver, expected_label, monkeypatch):
    sample, roles = build_sample(simulate_sample_frame(400)), ColumnRoles(PREDICTORS, ["bench_0"])
    assert list_failed_models(compute_weights(sample, roles, models=["lasso"]).report.notes) == []
    monkeypatch.setattr(solver, "MAX_ITERATIONS", 1)
    assert list_failed_models(compute_weights(sample, roles, models=["lasso"]).report.notes) == [expected_label]


@pytest.mark.parametrize("solver", [laplace, lbfgs])
def test_failure_reaches_unit_level_area_report(solver, monkeypatch):
    country = simulate_country()
    arguments = build_responses(country.draw_respondents(600)), country.population, "answer"
    assert list_failed_models(estimate_unit_level(*arguments, method="mrp").notes) == []
    monkeypatch.setattr(solver, "MAX_ITERATIONS", 1)
    assert list_failed_models(estimate_unit_level(*arguments, method="mrp").notes) == ["Standard MrP"]


def test_failure_reaches_area_level_report(monkeypatch):
    direct = pd.DataFrame({"area": list("abcdefgh"), "estimate": [5.0, 29, 4, -17, 6, 18, 5, -9], "se": [0.5, 20] * 4})
    arguments = direct.assign(period="1", source="reference"), pd.DataFrame(index=direct["area"]), "answer"
    assert list_failed_models(estimate_area_level(*arguments, is_proportion=False).notes) == []
    monkeypatch.setattr(lbfgs, "MAX_ITERATIONS", 1)
    assert list_failed_models(estimate_area_level(*arguments, is_proportion=False).notes) == ["The Fay-Herriot model"]


def test_planner_models_converge_on_real_calls(shared_directory):
    """Undamped Gauss-Newton steps of the effort model oscillate on these data."""
    snapshot = take_snapshot(read_survey(shared_directory / "data/ess7-uk/survey"), "main", 21)
    hours_forecast = forecast_hours(snapshot, model="multilevel")
    assert list_failed_models(hours_forecast.notes + fit_planner_model(snapshot, hours_forecast.draws).notes) == []
