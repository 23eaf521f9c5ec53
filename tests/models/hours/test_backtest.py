"""Backtests, forecast revisions and hyperparameter tuning."""

import numpy as np
import pytest
from pydantic import TypeAdapter

from fieldcast.models.cache import Cache
from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.hours.backtest import DEFAULT_MODELS, run_backtest
from fieldcast.models.hours.backtest_results import Backtest
from fieldcast.models.hours.forecast import forecast_hours
from fieldcast.models.hours.forecast_revisions import compute_forecast_revisions
from fieldcast.models.hours.results import Hyperparameters
from fieldcast.models.hours.summary import list_forecast_weeks, summarize_hours
from fieldcast.models.hours.tuning import tune_hyperparameters
from tests.models.hours.timesheet_builders import (
    format_interviewer_id,
    get_monday,
    make_snapshot,
    make_snapshot_at,
    make_tables,
    simulate_steady_hours,
)
from tests.support.errors import raises_reason

HOURS = simulate_steady_hours(interviewer_count=8, week_count=27)


class RecordingCache(Cache):
    """Records the first element of each key that misses."""

    def __init__(self):
        super().__init__()
        self.computed_keys = []

    def get_or_compute(self, key, compute):
        return super().get_or_compute(key, lambda: self.computed_keys.append(key[0]) or compute())


@pytest.fixture(scope="module")
def backtest():
    return run_backtest(make_snapshot(HOURS))


def test_backtest_reports_scores_points_and_totals_for_all_models(backtest):
    assert backtest.waves == ["W1", "W2"]
    assert [score.model for score in backtest.overall] == list(DEFAULT_MODELS)
    assert {score.horizon for score in backtest.by_horizon} == {1, 2, 3, 4, 5, 6}
    assert set(backtest.split_shares) == {"bart", "ri-bart"}
    assert [share.predictor for share in backtest.split_shares["bart"] if "Interviewer" in share.predictor] == [
        "Interviewer"
    ]
    assert sum(share.share for share in backtest.split_shares["bart"]) == pytest.approx(1)
    assert [point.observed for point in backtest.points if point.model == "paper"] == pytest.approx(
        HOURS[:, 22:24].ravel()
    )
    totals = [total.observed for total in backtest.totals if total.model == "ensemble"]
    assert totals == pytest.approx([HOURS[:, 10:12].sum(), HOURS[:, 22:24].sum()])
    adapter = TypeAdapter(Backtest)
    assert adapter.validate_json(adapter.dump_json(backtest)) == backtest


def test_last_week_baseline_matches_manual_mse_and_is_worse_than_ensemble(backtest):
    scores = {score.model: score for score in backtest.overall}
    errors = np.concatenate([HOURS[:, week : week + 2] - HOURS[:, [week - 1]] for week in (10, 22)])
    assert scores["last-week"].mse == pytest.approx(np.mean(errors**2))
    assert scores["ensemble"].mse < scores["last-week"].mse


def test_backtest_predictions_are_independent_of_target_weeks(backtest):
    changed_hours = HOURS.copy()
    changed_hours[:, 22:] *= 2
    changed_backtest = run_backtest(make_snapshot(changed_hours), waves=1)
    assert [point.predicted for point in changed_backtest.points] == [point.predicted for point in backtest.points]


def test_closed_wave_cache_is_invalidated_by_correction_but_not_by_new_data():
    cache, options = RecordingCache(), {"models": ["ensemble"], "waves": 1}
    run_backtest(make_snapshot_at(make_tables(HOURS), 25), cache=cache, **options)
    availability = [
        {"interviewer_id": format_interviewer_id(0), "first_date": get_monday(30), "last_date": get_monday(31)}
    ]
    later_snapshot = make_snapshot_at(make_tables(HOURS, availability=availability), 26)
    cache.computed_keys.clear()
    assert run_backtest(later_snapshot, cache=cache, **options) == run_backtest(later_snapshot, **options)
    assert not {"hours-backtest", "hours-scored"} & set(cache.computed_keys)

    corrected_hours = HOURS.copy()
    corrected_hours[0, 3] += 5
    run_backtest(make_snapshot_at(make_tables(corrected_hours), 26), cache=cache, **options)
    assert "hours-backtest" in cache.computed_keys


def test_backtest_of_first_wave_uses_its_latest_weeks():
    assert run_backtest(make_snapshot(HOURS[:, :1])).overall == []
    result = run_backtest(make_snapshot(HOURS[:, :4]), models=["ensemble", "paper"])
    assert [(total.model, total.weeks) for total in result.totals] == [("ensemble", [3, 4])]
    assert "too little history for paper" in result.notes[-1]


def test_revisions_cover_each_origin_and_end_at_live_forecast():
    snapshot = make_snapshot(HOURS)
    revisions = compute_forecast_revisions(snapshot)
    live_summary = summarize_hours(snapshot, forecast_hours(snapshot).draws, list_forecast_weeks(snapshot), 11)
    assert [revision.as_of_week for revision in revisions.revisions] == [0, 1, 2, 3]
    assert revisions.revisions[-1].hours.mean == pytest.approx(live_summary.total.hours.mean)
    assert {(forecast.interviewer_id, forecast.week) for forecast in revisions.one_step_forecasts} == {
        (format_interviewer_id(index), week) for index in range(8) for week in (1, 2, 3)
    }


def test_tuning_rejects_overly_tight_prior_and_forecast_uses_result():
    snapshot, fractions = make_snapshot(HOURS), []
    tuning = tune_hyperparameters(
        snapshot,
        grid=[Hyperparameters(5, 500), Hyperparameters(45, 2)],
        progress=lambda fraction, _: fractions.append(fraction),
    )
    bart = tuning.models[0]
    assert (bart.model, bart.chosen.trees) == ("bart", 45)
    assert [trial.mean_rank for trial in bart.trials[:2]] == [2, 1]
    assert fractions == sorted(fractions)
    tuned_forecast, default_forecast = (
        forecast_hours(snapshot, model="bart", tuning=candidate) for candidate in (tuning, None)
    )
    assert tuned_forecast.diagnostics.split_shares != default_forecast.diagnostics.split_shares


def test_tuning_requires_closed_wave():
    with raises_reason(InsufficientDataError, "no-closed-wave"):
        tune_hyperparameters(make_snapshot(HOURS[:, :8]))
