"""The hours forecast, on synthetic timesheets with known parameters and on simulated surveys."""

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter

from fieldcast.models.bart import Sampling
from fieldcast.models.cache import Cache
from fieldcast.models.hours.forecast import forecast_hours
from fieldcast.models.hours.results import HoursDiagnostics
from fieldcast.models.hours.summary import list_forecast_weeks, summarize_hours
from fieldcast.models.simulation import LARGE_STAFF, TELEPHONE, simulate
from fieldcast.models.survey.csv_directory import read_survey
from fieldcast.models.survey.settings import SurveySettings
from fieldcast.models.survey.snapshot import take_snapshot, truncate_survey
from fieldcast.models.survey.survey import build_survey
from tests.models.hours.timesheet_builders import (
    MODELS,
    format_interviewer_id,
    get_monday,
    make_snapshot,
    make_snapshot_at,
    make_tables,
    simulate_steady_hours,
)


def forecast_and_summarize(snapshot, **options):
    forecast = forecast_hours(snapshot, **options)
    return summarize_hours(snapshot, forecast.draws, list_forecast_weeks(snapshot), snapshot.wave.phase2_week)


def forecast_mean_hours(snapshot, **options):
    """Return the mean phase-one hours, with shape (interviewer, week)."""
    return forecast_hours(snapshot, **options).draws.phase_one.mean(axis=0)


def has_note(forecast, substring):
    return any(substring in note for note in forecast.notes)


@pytest.mark.parametrize("model", MODELS)
def test_forecast_recovers_levels_and_applies_availability(model):
    absence = {
        "interviewer_id": format_interviewer_id(11),
        "first_date": get_monday(33),
        "last_date": get_monday(34) + pd.Timedelta(days=1),
    }
    reduced_hours = {
        "interviewer_id": format_interviewer_id(10),
        "first_date": get_monday(33),
        "last_date": get_monday(40),
        "weekly_hours": 10,
    }
    leaver = {"interviewer_id": format_interviewer_id(9), "end_date": get_monday(34) - pd.Timedelta(days=3)}
    snapshot = make_snapshot(simulate_steady_hours(), availability=[absence, reduced_hours], interviewers=[leaver])
    forecast = forecast_hours(snapshot, model=model)
    hours = forecast.draws.select_hours(11)
    assert hours.shape == (1000, 12, 4)
    assert hours.min() >= 0
    assert hours[:, :9].mean(axis=(0, 2)) == pytest.approx(np.linspace(15, 35, 12)[:9], abs=4)
    assert hours[:, 11, 0].max() == 0
    assert hours[:, 11, 1].mean() == pytest.approx(hours[:, 11, 2].mean() * 3 / 5, rel=0.12)
    assert hours[:, 10].max() == pytest.approx(10)
    assert hours[:, 9, 0].mean() > 20
    assert hours[:, 9, 1:].max() == 0
    assert has_note(forecast, "applied for 3 interviewers")
    adapter = TypeAdapter(HoursDiagnostics)
    assert adapter.validate_json(adapter.dump_json(forecast.diagnostics)) == forecast.diagnostics


@pytest.mark.long
def test_pymc_engine_forecasts_and_reports_nonconvergence(monkeypatch):
    monkeypatch.setattr("fieldcast.models.bart.pymc_engine.PYMC_SAMPLING", Sampling(chains=2, burn_in=40, draws=20))
    forecast = forecast_hours(make_snapshot(simulate_steady_hours()), model="pymc-bart")
    assert forecast.draws.phase_one[..., 0].mean(axis=0) == pytest.approx(np.linspace(15, 35, 12), abs=6)
    assert has_note(forecast, "not fully settled")


@pytest.mark.parametrize("model", MODELS)
def test_forecast_is_independent_of_later_rows_and_cache_state(simulation, model):
    cache = Cache()
    forecast_hours(simulation.snapshot(7), model=model, cache=cache)
    full_data_forecast = forecast_hours(truncate_survey(simulation.survey, "Q3", 8), model=model, seed=4, cache=cache)
    truncated_data_forecast = forecast_hours(
        take_snapshot(build_survey(simulation.tables(8), simulation.settings)), model=model, seed=4
    )
    assert np.array_equal(full_data_forecast.draws.phase_two, truncated_data_forecast.draws.phase_two)
    assert np.array_equal(full_data_forecast.draws.expenses_per_hour, truncated_data_forecast.draws.expenses_per_hour)
    assert full_data_forecast.diagnostics == truncated_data_forecast.diagnostics


def test_summary_totals_equal_sums_and_cost_uses_individual_rates(simulation):
    snapshot = simulation.snapshot(8)
    summary = forecast_and_summarize(snapshot)
    assert summary.weeks == [11, 12]
    assert sum(interviewer.hours.mean for interviewer in summary.interviewers) == pytest.approx(
        summary.total.hours.mean
    )
    assert sum(interviewer.cost.mean for interviewer in summary.interviewers) == pytest.approx(summary.total.cost.mean)
    for interviewer in summary.interviewers:
        assert sum(week.hours.mean for week in interviewer.by_week) == pytest.approx(interviewer.hours.mean)
        hourly_pay = 1.3 * snapshot.interviewers.loc[interviewer.interviewer_id, "hourly_rate"]
        assert hourly_pay + 1 < interviewer.cost.mean / interviewer.hours.mean < hourly_pay + 12


def test_diagnostics_report_blend_calibration_and_convergence(simulation):
    diagnostics = forecast_hours(simulation.snapshot(8)).diagnostics
    assert sum(member.weight for member in diagnostics.blend) == pytest.approx(1)
    assert diagnostics.calibration.waves == ["Q2"]
    assert diagnostics.convergence.reached
    assert {"Trips", "Active cases", "Days worked"} <= {share.predictor for share in diagnostics.split_shares}


def test_roster_requires_recent_work_or_cases_and_excludes_leavers():
    hours = simulate_steady_hours(interviewer_count=5, week_count=20)
    hours[0, -3:] = hours[1, -2:] = hours[2, -5:] = 0
    snapshot = make_snapshot(
        hours,
        cases=[{"wave": "W2", "case_id": "c1", "interviewer_id": format_interviewer_id(2)}],
        interviewers=[{"interviewer_id": format_interviewer_id(3), "end_date": get_monday(20) + pd.Timedelta(days=4)}],
    )
    assert forecast_hours(snapshot).draws.interviewers == [
        format_interviewer_id(1),
        format_interviewer_id(2),
        format_interviewer_id(4),
    ]


def test_phases_use_common_random_numbers():
    draws = forecast_hours(make_snapshot(simulate_steady_hours())).draws
    assert np.corrcoef(draws.phase_one[:, 0, 0], draws.phase_two[:, 0, 0])[0, 1] > 0.95


def test_forecast_adapts_to_level_shift():
    hours = simulate_steady_hours()
    hours[0, -6:] += 15
    assert forecast_mean_hours(make_snapshot(hours))[0, 0] > 15 + 15 / 3


def test_high_variance_interviewer_has_wider_interval():
    hours = simulate_steady_hours(interviewer_count=12, week_count=44, noise_sd=3)
    hours[5] = 25 + 12 * np.random.default_rng(1).standard_normal(44).clip(-2, 2)
    sds = forecast_hours(make_snapshot(hours)).draws.phase_one[:, :, 0].std(axis=0)
    assert sds[5] > 1.5 * sds[6]


def test_shared_shocks_widen_interval_of_total():
    baseline_hours = simulate_steady_hours(interviewer_count=30, week_count=56)
    shocked_hours = baseline_hours * np.random.default_rng(2).normal(1, 0.2, 56)
    sds = [
        forecast_hours(make_snapshot(hours)).draws.phase_one[..., 0].sum(axis=1).std()
        for hours in (baseline_hours, shocked_hours)
    ]
    assert sds[0] < 0.07 * 750
    assert sds[1] == pytest.approx(0.2 * 750, rel=0.3)


def test_two_week_absence_makes_future_absences_correlated():
    hours = simulate_steady_hours()
    hours[11, -2:] = 0
    draws = forecast_hours(make_snapshot(hours)).draws.phase_one[:, 11]
    is_absent = draws == 0
    assert 0.1 < is_absent[:, 0].mean() < 0.9
    assert is_absent.all(axis=1).mean() > 2 * is_absent.mean(axis=0).prod()


def test_recurring_holiday_is_inferred_from_earlier_years():
    tables = make_tables(simulate_steady_hours(week_count=130, noise_sd=2))
    timesheets = tables["timesheets"]
    tables["timesheets"] = timesheets[~((timesheets["date"].dt.month == 7) & timesheets["date"].dt.day.isin([1, 2]))]
    totals = forecast_mean_hours(make_snapshot_at(tables, 129)).sum(axis=0)
    # The second week ahead holds Wednesday 1 and Thursday 2 July 2026.
    assert totals[1] / totals[0] == pytest.approx(3 / 5, abs=0.15)


@pytest.mark.parametrize("weeks", [26, 130], ids=["never seen", "seen in earlier years"])
def test_declared_holiday_is_not_double_counted(weeks):
    tables = make_tables(simulate_steady_hours(week_count=weeks, noise_sd=2))
    timesheets = tables["timesheets"]
    tables["timesheets"] = timesheets[~((timesheets["date"].dt.month == 7) & timesheets["date"].dt.day.isin([1, 2]))]
    year = get_monday(weeks).year
    snapshot = make_snapshot_at(tables, weeks - 1, calendar={"holidays": [f"{year}-07-01", f"{year}-07-02"]})
    forecast = forecast_hours(snapshot)
    totals = forecast.draws.phase_one.mean(axis=0).sum(axis=0)
    holiday_index = (pd.Timestamp(year, 7, 1) - get_monday(weeks)).days // 7
    assert totals[holiday_index] / totals[holiday_index + 1] == pytest.approx(3 / 5, abs=0.06)
    assert has_note(forecast, "the 2 holidays")
    assert not has_note(forecast, "Known absences")


def test_evenly_spread_weekly_totals_do_not_imply_weekend_work():
    days = pd.date_range(get_monday(1), get_monday(8), inclusive="left")
    timesheets = pd.DataFrame(
        [{"interviewer_id": interviewer_id, "date": day, "hours": 4.0} for interviewer_id in "abc" for day in days]
    )
    tables = make_tables(np.zeros((0, 0))) | {"timesheets": timesheets}
    totals = forecast_mean_hours(make_snapshot_at(tables, 7, calendar={"holidays": [get_monday(9).date()]})).sum(axis=0)
    assert totals[1] / totals[0] == pytest.approx(4 / 5, abs=0.03)


def test_week_zero_roster_of_first_wave_includes_working_and_listed_interviewers():
    timesheets = pd.DataFrame({"interviewer_id": ["a", "b"], "date": get_monday(1), "hours": 6.0})
    tables = make_tables(np.zeros((0, 0)), interviewers=[{"interviewer_id": "c"}]) | {"timesheets": timesheets}
    snapshot = take_snapshot(build_survey(tables, SurveySettings()))
    assert (snapshot.week, forecast_hours(snapshot).draws.interviewers) == (0, ["a", "b", "c"])


@pytest.mark.parametrize(("weeks", "share"), [(1, 1), (3, 1), (11, 0.45)])
def test_field_fraction_excludes_initial_training_but_not_recurring_office_time(weeks, share):
    tables = make_tables(simulate_steady_hours(week_count=weeks))
    timesheets = tables["timesheets"]
    is_office_day = (timesheets["date"].dt.day_of_week < 3) & ((timesheets["date"] < get_monday(2)) | (share < 1))
    timesheets["activity"] = np.where(is_office_day, "other", "field")
    timesheets["expenses"] = 2 * timesheets["hours"] * ~is_office_day
    draws = forecast_hours(make_snapshot_at(tables, weeks)).draws
    assert draws.field_fraction == pytest.approx(share, abs=0.02)
    assert draws.expenses_per_hour.mean() == pytest.approx(2 * share, rel=0.05)


def test_declared_closure_weeks_do_not_lower_later_forecasts():
    hours = simulate_steady_hours(week_count=41, noise_sd=2)
    closure_weeks = [7, 19, 31, 41]
    hours[:, np.array(closure_weeks) - 1] = 0
    days = [day.date() for week in closure_weeks for day in pd.date_range(get_monday(week), periods=7)]
    totals = forecast_mean_hours(make_snapshot(hours, {"calendar": {"holidays": days}})).sum(axis=0)
    # The second week ahead is week 7 of its wave, which was closed in all three earlier waves.
    assert totals[:3] == pytest.approx([12 * 25] * 3, rel=0.06)


def test_pending_timesheet_is_not_treated_as_absence():
    hours = simulate_steady_hours()
    hours[11, -2:] = 0
    pending_weeks = [{"wave": "W3", "week": week, "interviewer_id": format_interviewer_id(11)} for week in (7, 8)]
    assert forecast_mean_hours(make_snapshot(hours, awaited_weeks=pending_weeks))[11, 0] == pytest.approx(35, abs=4)


def test_announced_absence_is_not_treated_as_attrition():
    hours = simulate_steady_hours()
    hours[11, -2:] = 0
    absence = {
        "interviewer_id": format_interviewer_id(11),
        "first_date": get_monday(31),
        "last_date": get_monday(33) - pd.Timedelta(days=1),
    }
    assert forecast_mean_hours(make_snapshot(hours, availability=[absence]))[11, 0] == pytest.approx(35, abs=4)


@pytest.mark.parametrize("model", MODELS)
def test_new_hire_with_cases_is_forecast_near_staff_mean(model):
    hire = {"interviewer_id": "new", "start_date": get_monday(32) + pd.Timedelta(days=4)}
    owners = [*map(format_interviewer_id, range(12)), "new"]
    cases = [
        {"wave": "W3", "case_id": f"{owner}-{index}", "interviewer_id": owner}
        for owner in owners
        for index in range(30)
    ]
    forecast = forecast_hours(make_snapshot(simulate_steady_hours(), interviewers=[hire], cases=cases), model=model)
    assert 15 < forecast.draws.phase_one[:, -1].mean() < 32
    assert has_note(forecast, "little work on record for 1 interviewer")


@pytest.mark.parametrize("model", [*MODELS, "pymc-bart"])
def test_forecast_without_history_uses_contracted_hours(model):
    staff = {"interviewer_id": ["a", "b"], "weekly_hours": [10, 40], "start_date": get_monday(0)}
    forecast = forecast_hours(make_snapshot(np.zeros((0, 0)), interviewers=staff), model=model)
    assert forecast.draws.phase_one[..., 0].mean(axis=0) == pytest.approx([10, 40], rel=0.2)
    assert has_note(forecast, "contracted hours")
    assert has_note(forecast, "no earlier phase two")


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("weeks", [1, 5, 12])
def test_forecast_is_accurate_with_short_history(model, weeks):
    forecast = forecast_hours(make_snapshot(simulate_steady_hours(week_count=weeks)), model=model)
    assert forecast.draws.phase_one[..., 0].sum(axis=1).mean() == pytest.approx(300, rel=0.15)
    assert has_note(forecast, "no earlier wave") == (weeks < 12)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "hours", [np.full((6, 20), 30.0), simulate_steady_hours(interviewer_count=1, week_count=56)], ids=["fixed", "alone"]
)
def test_forecast_handles_constant_hours_and_single_interviewer(model, hours):
    assert forecast_mean_hours(make_snapshot(hours), model=model)[0, 0] == pytest.approx(hours.mean(), rel=0.15)


def test_roster_falls_back_to_previous_staff_after_empty_waves():
    hours = np.pad(simulate_steady_hours(week_count=12), ((0, 0), (0, 24)))
    forecast = forecast_hours(make_snapshot(hours))
    assert forecast.draws.phase_one[..., 0].sum(axis=1).mean() == pytest.approx(300, rel=0.15)
    assert has_note(forecast, "stand in")


def test_closed_wave_forecasts_zero_hours():
    snapshot = truncate_survey(make_snapshot(simulate_steady_hours()), "W2", 12)
    assert forecast_and_summarize(snapshot).total.hours.high == 0
    assert has_note(forecast_hours(snapshot), "has ended")


def test_draws_without_planned_phase_two_cover_remaining_weeks_and_extension():
    snapshot = make_snapshot(simulate_steady_hours(), {"planner": {"extra_weeks": 1}}, phase2_week=None)
    forecast = forecast_hours(snapshot)
    assert list_forecast_weeks(snapshot) == [9, 10, 11, 12]
    assert forecast.draws.weeks == list(range(9, 16))
    assert has_note(forecast, "plans no phase two")
    assert forecast_and_summarize(snapshot).total.cost is None
    assert has_note(forecast, "No pay rates")


def test_forecast_from_weekly_summaries_uses_custom_columns():
    rng = np.random.default_rng(0)
    appointments = rng.integers(0, 20, (12, 33))
    rows = [
        {"wave": f"W{week // 12 + 1}", "week": week % 12 + 1, "interviewer_id": format_interviewer_id(index)}
        | {"hours": 10 + appointments[index, week] + rng.normal(), "booked": appointments[index, week + 1]}
        for index in range(12)
        for week in range(32)
    ]
    tables = make_tables(simulate_steady_hours(), interviewer_weeks=rows)
    del tables["timesheets"]
    forecast = forecast_hours(make_snapshot_at(tables, 32), model="ri-bart")
    assert has_note(forecast, "weekly summaries")
    assert np.corrcoef(forecast.draws.phase_one[..., 0].mean(axis=0), appointments[:, 32])[0, 1] > 0.7


def test_interval_covers_actual_hours_of_small_telephone_staff():
    simulation = simulate(TELEPHONE, seed=1)
    total = forecast_and_summarize(simulation.snapshot(8)).total.hours
    assert total.low < simulation.actual().phase2_hours[0] < total.high < 2 * total.mean


@pytest.mark.long
def test_forecast_scales_to_500_interviewers():
    simulation = simulate(LARGE_STAFF, seed=1)
    summary = forecast_and_summarize(simulation.snapshot(10))
    assert len(summary.interviewers) > 450
    assert summary.total.hours.mean == pytest.approx(simulation.actual().phase2_hours[0], rel=0.15)


def test_forecast_from_real_calls_declines_over_wave(shared_directory):
    snapshot = take_snapshot(read_survey(shared_directory / "data/ess7-uk/survey"), "main", 12)
    forecast = forecast_hours(snapshot)
    by_week = forecast.draws.phase_one.sum(axis=1).mean(axis=0)
    assert has_note(forecast, "estimated from call times")
    assert by_week[-1] < by_week[0] / 2
    assert forecast.draws.phase_two[..., -8:].sum() > forecast.draws.phase_one[..., -8:].sum()
