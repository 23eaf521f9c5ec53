"""Snapshots: truncation by date, detection of the last complete week, and covariate leakage."""

import numpy as np
import pytest

from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.simulation import Design, simulate
from fieldcast.models.survey.csv_directory import read_survey
from fieldcast.models.survey.snapshot import take_snapshot, truncate_survey
from fieldcast.models.survey.survey import build_survey
from tests.support.errors import raises_reason
from tests.support.survey_builders import WAVE_A, make_call, make_cases, make_survey, make_timesheets

WAVE_B = {"wave": "B", "start_date": "2024-03-04", "weeks": 6}


@pytest.fixture(scope="module")
def simulation():
    return simulate(Design(waves=2, interviewers=6, cases=600), seed=3)


@pytest.mark.parametrize("week", [0, 1, 8, 10, 11])
def test_snapshot_is_independent_of_later_rows(simulation, week):
    wave = simulation.survey.waves[-1].name
    tables = simulation.tables(week)
    owners = tables["cases"]["interviewer_id"]
    tables["cases"]["interviewer_id"] = owners.where(owners.isin(tables["interviewers"]["interviewer_id"]))
    truncated_survey = build_survey(tables, simulation.settings)
    assert (
        truncate_survey(simulation.survey, wave, week).fingerprint
        == truncate_survey(truncated_survey, wave, week).fingerprint
    )
    assert (
        truncate_survey(simulation.survey, wave, week).fingerprint
        != truncate_survey(simulation.survey, wave, week + 1).fingerprint
    )


def test_fingerprint_is_independent_of_row_and_column_order(simulation):
    shuffled_tables = {
        name: frame.sample(frac=1, random_state=1).iloc[:, ::-1] for name, frame in simulation.tables().items()
    }
    shuffled_survey = build_survey(shuffled_tables, simulation.settings)
    assert take_snapshot(shuffled_survey).fingerprint == take_snapshot(simulation.survey).fingerprint


def test_repeated_truncation_equals_direct_truncation_and_shares_closed_waves(simulation):
    wave = simulation.survey.waves[-1].name
    earlier_snapshot = truncate_survey(truncate_survey(simulation.survey, wave, 9), wave, 4)
    assert earlier_snapshot.fingerprint == truncate_survey(simulation.survey, wave, 4).fingerprint
    assert earlier_snapshot.waves[0] is simulation.survey.waves[0]


@pytest.mark.parametrize(("last_day", "week"), [("2024-01-17", 2), ("2024-01-18", 2), ("2024-01-19", 3)])
def test_week_is_complete_when_records_reach_last_working_day(last_day, week):
    snapshot = take_snapshot(make_survey(timesheets=make_timesheets("2024-01-01", last_day)))
    assert snapshot.week == week
    assert ("Week 3 is not finished" in "".join(snapshot.notes)) == (week == 2)


def test_week_is_incomplete_until_saturday_if_saturday_is_working_day():
    saturdays = [{"interviewer_id": "i1", "date": day, "hours": 5} for day in ("2024-01-06", "2024-01-13")]
    assert take_snapshot(make_survey(timesheets=make_timesheets("2024-01-01", "2024-01-19") + saturdays)).week == 2


def test_future_leave_does_not_complete_later_weeks():
    leave = {"interviewer_id": "i1", "date": "2024-02-02", "hours": 8, "activity": "other"}
    assert take_snapshot(make_survey(timesheets=[*make_timesheets("2024-01-01", "2024-01-12"), leave])).week == 2


def test_incomplete_week_falls_back_to_previous_week_with_note():
    snapshot = take_snapshot(make_survey(timesheets=make_timesheets("2024-01-01", "2024-01-16")), week=3)
    assert snapshot.week == 2
    assert "do not reach the end of week 3" in snapshot.notes[0]


def test_default_wave_is_latest_with_activity():
    assert (
        take_snapshot(make_survey([WAVE_A, WAVE_B], timesheets=make_timesheets("2024-01-01", "2024-01-12"))).wave.name
        == "A"
    )


@pytest.mark.parametrize(
    ("arguments", "reason", "values"),
    [
        ({"wave": "Z"}, "wave-not-found", ["'Z'", ": A"]),
        ({"week": 7}, "week-out-of-range", ["7", "1 to 6"]),
        ({"week": -1}, "week-out-of-range", ["-1", "1 to 6"]),
    ],
)
def test_unknown_wave_or_week_raises_error_listing_valid_values(arguments, reason, values):
    with raises_reason(InsufficientDataError, reason) as exception_info:
        take_snapshot(make_survey(timesheets=make_timesheets("2024-01-01", "2024-01-12")), **arguments)
    assert all(value in str(exception_info.value) for value in values)


@pytest.mark.parametrize(("waves", "reason"), [([], "no-waves"), ([WAVE_A], "no-work-recorded")])
def test_survey_without_waves_or_work_has_no_snapshot(waves, reason):
    with raises_reason(InsufficientDataError, reason):
        take_snapshot(make_survey(waves))


def test_interviewer_is_included_from_start_date_or_first_record():
    interviewers = [
        {"interviewer_id": "early", "start_date": "2024-01-02"},
        {"interviewer_id": "late", "start_date": "2024-01-22"},
        {"interviewer_id": "i1"},
        {"interviewer_id": "undated"},
    ]
    timesheets = make_timesheets("2024-01-01", "2024-01-26") + make_timesheets("2024-01-22", "2024-01-26", "undated")
    survey = make_survey(interviewers=interviewers, timesheets=timesheets, cases=make_cases("c", interviewer_id="late"))
    assert list(truncate_survey(survey, "A", 2).interviewers.index) == ["early", "i1"]
    assert list(truncate_survey(survey, "A", 4).interviewers.index) == ["early", "i1", "late", "undated"]


def test_response_is_included_from_interview_date_or_wave_end():
    survey = make_survey(
        cases=make_cases("soon", "later", "never"),
        calls=[make_call("soon", "2024-01-03", "interview"), make_call("later", "2024-01-24", "interview")],
        responses=make_cases("soon", "later", "never", age=[30, 40, 50]),
    )
    case_ids_by_week = {
        week: sorted(truncate_survey(survey, "A", week).wave.responses["case_id"]) for week in (2, 5, 6)
    }
    assert case_ids_by_week == {2: ["soon"], 5: ["later", "soon"], 6: ["later", "never", "soon"]}


def test_snapshot_masks_future_selection_and_observed_covariates():
    survey = make_survey(
        [WAVE_A | {"phase2_week": 5}],
        {"covariates": {"observed": ["litter"]}},
        cases=make_cases("a", "b", phase2_selected=[1, 0], litter=["none", "much"]),
        calls=[make_call("a", "2024-01-03", "noncontact"), make_call("b", "2024-01-30", "noncontact")],
    )
    before, after = (truncate_survey(survey, "A", week).wave.cases for week in (4, 5))
    assert before["phase2_selected"].isna().all()
    assert before["litter"].isna().tolist() == [False, True]
    assert after["phase2_selected"].tolist() == [1, 0]


def test_overlapping_waves_are_truncated_at_same_cutoff():
    overlapping_wave = {"wave": "B", "start_date": "2024-01-15", "weeks": 6}
    timesheets = [row | {"wave": "A"} for row in make_timesheets("2024-01-01", "2024-02-09")]
    timesheets += [row | {"wave": "B"} for row in make_timesheets("2024-01-15", "2024-02-09", "i2")]
    snapshot = truncate_survey(make_survey([WAVE_A, overlapping_wave], timesheets=timesheets), "B", 1)
    assert [(wave.completed_weeks, len(wave.timesheets)) for wave in snapshot.waves] == [(3, 15), (1, 5)]


@pytest.mark.parametrize("week", [3, 8])
@pytest.mark.parametrize("form", ["status", "date", "minutes"])
def test_leaking_covariate_is_excluded_and_reported(simulation, form, week):
    tables, last_wave = simulation.tables(), simulation.survey.waves[-1]
    tables = {
        name: frame[frame["wave"] == last_wave.name] if "wave" in frame else frame for name, frame in tables.items()
    }
    is_interviewed = tables["cases"]["case_id"].isin(last_wave.cases["case_id"][last_wave.is_interviewed])
    row_indices = np.arange(len(is_interviewed))
    leaking_values = {
        "status": np.where(is_interviewed, "complete", "not"),
        "date": np.where(is_interviewed, np.char.add("day ", row_indices.astype(str)), None),
        "minutes": np.where(is_interviewed, 30 + row_indices / 7, np.nan),
    }
    tables["cases"] = tables["cases"].assign(exported=leaking_values[form])
    snapshot = take_snapshot(build_survey(tables, simulation.settings), last_wave.name, week)
    assert snapshot.leaking_covariates == ["exported"]
    assert "exported" not in snapshot.covariates
    assert "exported" in snapshot.notes[-1]


def test_sample_survey_defaults_to_week_eight_of_last_wave(shared_directory):
    snapshot = take_snapshot(read_survey(shared_directory / "samples/survey"))
    assert (snapshot.wave.name, snapshot.week, snapshot.notes) == ("Q6", 8, ())


def make_team_timesheets(first_date, last_date):
    return [row for interviewer_id in "abcde" for row in make_timesheets(first_date, last_date, interviewer_id)]


@pytest.mark.parametrize("date", ["2024-01-19", "2024-02-02", "2024-03-08"])
def test_outlier_date_does_not_change_default_wave_or_week(date):
    timesheets = [*make_team_timesheets("2024-01-01", "2024-01-16"), {"interviewer_id": "a", "date": date, "hours": 5}]
    snapshot = take_snapshot(make_survey([WAVE_A, WAVE_B], timesheets=timesheets))
    assert (snapshot.wave.name, snapshot.week) == ("A", 2)
    assert "1 record is dated well after" in snapshot.notes[0]


def test_records_after_holiday_are_not_outliers():
    timesheets = make_team_timesheets("2024-01-01", "2024-01-12") + make_team_timesheets("2024-01-26", "2024-01-26")
    assert take_snapshot(make_survey(timesheets=timesheets)).week == 4


def test_leave_in_next_wave_does_not_change_default_wave():
    leave = {"interviewer_id": "i1", "date": "2024-03-08", "hours": 8, "activity": "other"}
    survey = make_survey([WAVE_A, WAVE_B], timesheets=[*make_timesheets("2024-01-01", "2024-01-12"), leave])
    assert take_snapshot(survey).wave.name == "A"


def test_closed_wave_includes_overrun_records_unless_week_is_specified():
    survey = make_survey(timesheets=[row | {"wave": "A"} for row in make_timesheets("2024-01-01", "2024-02-16")])
    assert [len(take_snapshot(survey, week=week).wave.timesheets) for week in (None, 6)] == [35, 30]


def test_snapshot_excludes_pay_rates_of_future_hires():
    rates = [
        {"interviewer_id": interviewer_id, "from_date": "2024-06-03", "hourly_rate": 30}
        for interviewer_id in ("i1", "later")
    ]
    survey = make_survey(timesheets=make_timesheets("2024-01-01", "2024-01-12"), pay_rates=rates)
    assert take_snapshot(survey).pay_rates["interviewer_id"].tolist() == ["i1"]


def test_week_ending_in_holidays_is_complete_on_last_working_day():
    timesheets = make_timesheets("2024-01-01", "2024-01-17")
    assert take_snapshot(make_survey(timesheets=timesheets)).week == 2
    settings = {"calendar": {"holidays": ["2024-01-18", "2024-01-19"]}}
    assert take_snapshot(make_survey(settings=settings, timesheets=timesheets)).week == 3
