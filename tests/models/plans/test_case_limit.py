"""Plans for surveys in which the cases, not the hours, limit the work."""

import pytest

from fieldcast.models.cache import Cache
from fieldcast.models.hours.forecast import forecast_hours
from fieldcast.models.hours.work_to_date import compute_work_to_date
from fieldcast.models.plans.case_limit import fit_case_limit
from fieldcast.models.plans.fitting import fit_planner_model
from fieldcast.models.plans.forecast import forecast_plan
from fieldcast.models.plans.recommendation import recommend_plan
from fieldcast.models.survey.csv_directory import read_survey
from fieldcast.models.survey.snapshot import truncate_survey
from tests.models.plans.helpers import bootstrap_hours_draws, fit_test_planner
from tests.support.case_limited import build_test_survey, simulate_abandonment


def test_hours_and_interviews_stop_when_cases_are_abandoned():
    survey = build_test_survey(simulate_abandonment(1500, seed=3), hourly_rate=20)
    snapshot, final_snapshot = (truncate_survey(survey, "W1", week) for week in (3, 12))
    actual_hours = compute_work_to_date(final_snapshot).hours[:, 3:].sum()
    # These hours continue at the level of the first three weeks.
    assert bootstrap_hours_draws(snapshot).phase_one[:, :, :9].sum(axis=(1, 2)).mean() > 5 * actual_hours

    forecast = forecast_plan(fit_test_planner(snapshot))
    assert forecast.plan.interviews.mean == pytest.approx(final_snapshot.wave.is_interviewed.sum(), rel=0.08)
    assert forecast.plan.hours.mean == pytest.approx(actual_hours, rel=0.5)
    assert forecast.cost_to_complete.mean == pytest.approx(20 * forecast.plan.hours.mean, rel=0.05)
    assert forecast.plan.response_rate.mean == pytest.approx(forecast.plan.interviews.mean / 1500, abs=0.01)


def test_survey_limited_by_paid_hours_has_no_case_limit(small_simulation):
    snapshot = small_simulation.snapshot(8)
    assert fit_case_limit(snapshot, bootstrap_hours_draws(snapshot), 0, Cache()) is None


@pytest.mark.parametrize(
    ("directory", "wave", "week", "tolerance"),
    [("ess7-uk/survey", "main", 8, 0.15), ("nigeria-phone", "R2", 1, 0.08), ("nigeria-phone", "R4", 0, 0.03)],
)
def test_real_survey_forecast_is_close_and_advice_gives_up_no_interviews(
    shared_directory, directory, wave, week, tolerance
):
    survey = read_survey(shared_directory / "data" / directory)
    snapshot, actual = truncate_survey(survey, wave, week), survey.get_wave(wave).is_interviewed.sum()
    recommendation = recommend_plan(fit_planner_model(snapshot, forecast_hours(snapshot).draws))
    interviews = next(plan.interviews for plan in recommendation.plans if plan.planned)
    assert interviews.mean == pytest.approx(actual, rel=tolerance)
    assert interviews.low <= actual <= interviews.high
    assert recommendation.best.interviews.mean >= 0.99 * interviews.mean


def test_first_wave_of_the_sample_survey_has_no_case_limit(shared_directory):
    snapshot = truncate_survey(read_survey(shared_directory / "samples/survey"), "Q1", 6)
    assert fit_case_limit(snapshot, bootstrap_hours_draws(snapshot), 0, Cache()) is None
