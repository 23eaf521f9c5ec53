"""Hours and cost to date, imputation of missing timesheets, and weekly aggregates."""

import numpy as np
import pandas as pd
import pytest

from fieldcast.models.cache import Cache
from fieldcast.models.hours.weekly_aggregates import get_weekly_aggregates
from fieldcast.models.hours.work_to_date import compute_work_to_date
from fieldcast.models.survey.case_status import compute_case_status
from fieldcast.models.survey.snapshot import truncate_survey
from tests.support.survey_builders import make_call, make_cases, make_survey, make_timesheets

RATE_SETTINGS = {"prices": {"hourly_rate": 10}}


def compute_work(week=3, settings=RATE_SETTINGS, **tables):
    return compute_work_to_date(truncate_survey(make_survey(settings=settings, **tables), "A", week))


def compute_aggregates(week=2, **tables):
    return get_weekly_aggregates(truncate_survey(make_survey(**tables), "A", week).wave, (), Cache())


def make_daily_calls(first_date, last_date):
    return [
        make_call("c1", day + pd.Timedelta(hours=10), "noncontact") for day in pd.bdate_range(first_date, last_date)
    ]


def test_cost_is_daily_pay_with_overhead_plus_expenses():
    work = compute_work(
        settings={"prices": {"hourly_rate": 10, "overhead_rate": 0.1, "waves": {"A": {"overhead_rate": 0.5}}}},
        timesheets=[row | {"expenses": 2} for row in make_timesheets("2024-01-01", "2024-01-12")],
        pay_rates=[{"interviewer_id": "i1", "from_date": "2024-01-10", "hourly_rate": 20}],
    )
    assert work.cost[0].tolist() == [30 * 10 * 1.5 + 10, (12 * 10 + 18 * 20) * 1.5 + 10, 0]
    assert work.state[0].tolist() == ["recorded", "recorded", "zero"]
    assert np.ptp(work.simulate_total_cost(np.random.default_rng(0), 10)) == 0


def test_training_and_leave_count_as_paid_hours_but_not_field_hours():
    training = {"interviewer_id": "i1", "date": "2023-12-28", "hours": 8, "wave": "A", "activity": "other"}
    leave = {"interviewer_id": "i1", "date": "2024-01-08", "hours": 5, "activity": "other"}
    timesheets = pd.DataFrame([*make_timesheets("2024-01-01", "2024-01-05"), training, leave])
    work = compute_work(timesheets=timesheets.assign(date=timesheets["date"].map(pd.Timestamp)))
    assert (work.total_hours, work.total_cost, work.field_hours.sum()) == (43, 430, 30)


def test_week_with_calls_and_no_timesheet_is_imputed_from_recorded_weeks():
    work = compute_work(
        timesheets=make_timesheets("2024-01-01", "2024-01-12"), calls=make_daily_calls("2024-01-01", "2024-01-19")
    )
    assert work.state[0].tolist() == ["recorded", "recorded", "missing"]
    assert work.hours[0] == pytest.approx([30, 30, 30])
    draws = work.simulate_total_cost(np.random.default_rng(0), 4000)
    assert draws.mean() == pytest.approx(900, rel=0.01)
    assert draws.std() > 30
    assert draws.min() > 600
    assert "missing" in work.notes[0]


def test_partial_week_of_daily_timesheets_is_imputed_from_calls():
    work = compute_work(
        timesheets=make_timesheets("2024-01-01", "2024-01-16"), calls=make_daily_calls("2024-01-01", "2024-01-19")
    )
    assert work.state[0, 2] == "missing"
    assert work.hours[0, 2] == pytest.approx(30)


def test_weekly_timesheets_dated_monday_are_not_imputed():
    timesheets = [
        {"interviewer_id": "i1", "date": day, "hours": 30} for day in ("2024-01-01", "2024-01-08", "2024-01-15")
    ]
    work = compute_work(timesheets=timesheets, calls=make_daily_calls("2024-01-01", "2024-01-19"))
    assert set(work.state[0]) == {"recorded"}


def test_pending_week_is_missing_until_timesheet_exists():
    pending_weeks = [{"wave": "A", "week": week, "interviewer_id": "i1"} for week in (2, 3)]
    work = compute_work(timesheets=make_timesheets("2024-01-01", "2024-01-12"), awaited_weeks=pending_weeks)
    assert work.state[0].tolist() == ["recorded", "recorded", "missing"]
    assert work.hours[0, 2] == pytest.approx(30)


def test_call_hours_use_timestamps_and_cap_long_gaps():
    times = ["2024-01-02 10:00", "2024-01-02 10:30", "2024-01-02 17:00"]
    work = compute_work(calls=[make_call(f"c{index}", time, "noncontact") for index, time in enumerate(times)])
    # Travel, the half hour between the first two, the second call with the longest wait, and the last call.
    assert work.hours[0, 0] * 60 == pytest.approx(60 + 30 + (15 + 45) + 15)
    assert (work.source, work.state[0, 0]) == ("calls", "estimated")
    assert "call times" in work.notes[0]


def test_calls_without_times_use_standard_durations():
    work = compute_work(calls=[make_call("c1", "2024-01-02", "noncontact"), make_call("c2", "2024-01-02", "interview")])
    assert work.hours[0, 0] * 60 == pytest.approx(60 + 15 + 75)
    assert "no time of day" in work.notes[0]


def test_weekly_summaries_supply_hours_and_predictors_without_timesheets():
    summaries = [{"wave": "A", "week": week, "interviewer_id": "i1", "hours": 20, "trips": week} for week in (1, 2)]
    tables = {"interviewer_weeks": summaries, "timesheets": make_timesheets("2024-01-01", "2024-01-05")}
    assert compute_work(**tables).cost[0].tolist() == [300, 200, 0]
    assert compute_aggregates(**tables).paradata["Weekly trips"].tolist() == [[1, 2]]


def test_missing_rate_uses_median_and_cost_is_none_without_any_rate():
    timesheets = [
        row
        for interviewer_id in ("i1", "i2", "i3")
        for row in make_timesheets("2024-01-01", "2024-01-01", interviewer_id)
    ]
    assert compute_work(settings={}, timesheets=timesheets).total_cost is None
    rates = [{"interviewer_id": "i1", "hourly_rate": 10}, {"interviewer_id": "i2", "hourly_rate": 20}]
    work = compute_work(settings={}, timesheets=timesheets, interviewers=rates)
    assert work.cost[:, 0].tolist() == [60, 120, 90]
    assert "median" in work.notes[0]


def test_weekly_predictors_are_means_modes_and_counts_of_attempts():
    frame = make_cases("c1", "c2", "c3", segment_id=["s1", "s1", "s2"], income=[10, 40, None], region=["N", "S", None])
    aggregates = compute_aggregates(
        cases=frame,
        calls=[
            make_call("c1", "2024-01-01 10:00", "concern"),
            make_call("c1", "2024-01-02 10:00", "screened"),
            make_call("c1", "2024-01-02 11:00", "concern"),
            make_call("c2", "2024-01-02 12:00", "noncontact"),
            make_call("c3", "2024-01-02 13:00", "noncontact"),
            make_call("c3", "2024-01-03 13:00", "noncontact", mode="phone"),
        ],
    )
    first_week = {name: values[0, 0] for name, values in aggregates.paradata.items()}
    assert {name: value for name, value in first_week.items() if value} == {
        "Days worked": 3,
        "Noncontacts": 3,
        "Screenings": 1,
        "Concerns": 1,
        "Concerns after screening": 1,
        "Telephone attempts": 1,
        "Trips": 3,
    }
    assert aggregates.covariates["income"]["income"][0, 0] == (3 * 10 + 40) / 4
    assert {name: values[0, 0] for name, values in aggregates.covariates["region"].items()} == {
        "region: N": 1,
        "region: S": 0,
    }


def test_all_missing_covariate_is_imputed_with_staff_value():
    frame = make_cases("c1", "c2", litter=[3, None], dwelling=["flat", None])
    calls = [make_call("c1", "2024-01-01", "contact"), make_call("c2", "2024-01-01", "noncontact", "i2")]
    covariates = compute_aggregates(cases=frame, calls=calls).covariates
    assert covariates["litter"]["litter"][:, 0].tolist() == [3, 3]
    assert covariates["dwelling"]["dwelling: flat"][:, 0].tolist() == [1, 1]


def test_high_cardinality_text_is_not_predictor():
    ids = [f"c{index}" for index in range(100)]
    aggregates = compute_aggregates(
        cases=make_cases(*ids, address=ids), calls=[make_call("c1", "2024-01-01", "contact")]
    )
    assert aggregates.covariates == {}


def test_caseloads_match_case_status_in_every_week(simulation):
    wave, reissue = simulation.survey.waves[1], ("refusal",)
    aggregates = get_weekly_aggregates(wave, reissue, Cache())
    for week in range(wave.weeks + 1):
        status = compute_case_status(wave, week, reissue)
        for name, counts in (("active", aggregates.active_cases), ("in_pool", aggregates.pool_cases)):
            expected = status[name].groupby(status["owner"]).sum().reindex(aggregates.interviewer_ids, fill_value=0)
            assert counts[:-1, week].tolist() == expected.tolist()
            assert counts[:, week].sum() == status[name].sum()
