"""Repeated, corrected, out-of-order and undone imports, as they occur during fieldwork."""

import csv
from datetime import date
from io import BytesIO, StringIO
from zipfile import ZipFile

import pytest
from sqlalchemy import delete, func, select

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.core.errors import ConflictError, InvalidFileError, InvalidInputError
from fieldcast.app.jobs.tables import Job
from fieldcast.app.records.tables import Import
from fieldcast.models.fieldwork.dispositions import compute_dispositions
from fieldcast.models.survey.case_status import compute_case_status
from fieldcast.models.survey.csv_directory import read_survey
from fieldcast.models.survey.snapshot import take_snapshot
from tests.support.errors import raises_reason
from tests.support.field_office import (
    CALLS_HEADER,
    TIMESHEETS_HEADER,
    WAVES_CSV,
    FieldOffice,
    assert_file_rejected,
    get_counts,
)
from tests.support.web import run_cli

CALL_X, CALL_Y, CALL_Z = (
    f"{case},a,2024-01-{day} 10:00,contact\n" for case, day in (("x", "02"), ("y", "09"), ("z", "16"))
)


def count_refit_jobs(field_office, clear_jobs=False):
    with begin_transaction() as session:
        if clear_jobs:
            session.execute(delete(Job))
        return session.scalar(select(func.count(Job.id)).filter_by(survey_id=field_office.survey_row.id, kind="refit"))


def test_reimport_changes_nothing_and_enqueues_no_refit(any_field_office):
    files = {
        "toml": 'currency = "EUR"',
        "waves": WAVES_CSV,
        "calls": CALLS_HEADER + CALL_X,
        "timesheets": TIMESHEETS_HEADER + "a,2024-01-02,0.1\n" * 3,
    }
    assert any_field_office.import_files(**files).changed
    version, _ = any_field_office.survey_row.data_version, count_refit_jobs(any_field_office, clear_jobs=True)
    assert not any_field_office.import_files(**files).changed
    assert (any_field_office.survey_row.data_version, count_refit_jobs(any_field_office)) == (version, 0)


def test_reimport_of_conflicting_files_changes_nothing(field_office):
    paths = [
        field_office.write_file("timesheets.csv", f"{TIMESHEETS_HEADER}a,2024-01-02,{hours}\n") for hours in (1, 2)
    ]
    field_office.import_files(*paths)
    assert not field_office.import_files(*paths).changed


def test_one_invalid_file_rejects_entire_import(any_field_office):
    with assert_file_rejected("value-too-small", file="timesheets.csv", line=3, column="hours", value="-2"):
        any_field_office.import_files(
            waves=WAVES_CSV,
            calls=CALLS_HEADER + CALL_X,
            timesheets=f"{TIMESHEETS_HEADER}a,2024-01-02,1\na,2024-01-03,-2\n",
        )
    assert not any(any_field_office.dump_tables().values())


def test_held_back_rows_can_be_corrected_and_reimported(field_office):
    view = field_office.import_files(calls=f"{CALLS_HEADER}{CALL_X}{CALL_X}=cmd,a,soon,contact\n", good_rows=True)
    assert get_counts(view) == {"added": 1, "duplicate": 1, "held_back": 1}
    with begin_transaction() as session:
        held_csv = ZipFile(BytesIO(session.get(Import, view.import_id).held_rows)).read("calls-held-back.csv")
    [row] = csv.DictReader(StringIO(held_csv.decode("utf-8-sig")))
    assert (row["case_id"], row["fieldcast_line"]) == ("'=cmd", "4")
    assert "is not a date" in row["fieldcast_reason"]
    field_office.import_files(field_office.write_file("calls-held-back.csv", held_csv.replace(b"soon", b"2024-01-03")))
    assert field_office.list_rows("calls", "case_id") == ["=cmd", "x"]


def test_import_command_error_suggests_good_rows_flag(field_office):
    path = field_office.write_file("calls.csv", f"{CALLS_HEADER}{CALL_X}y,a,soon,contact\n")
    with pytest.raises(InvalidFileError, match=r"(?s)line 3.*--good-rows") as raised:
        run_cli("import", field_office.name, path)
    assert raised.value.reason == "invalid-date"
    assert field_office.list_rows("calls") == []
    run_cli("import", field_office.name, path, "--good-rows", "--held-back", path.with_name("held.zip"))
    assert ZipFile(path.with_name("held.zip")).namelist() == ["calls-held-back.csv"]


def test_invalid_timesheet_row_holds_back_entire_day(field_office):
    field_office.import_files(timesheets=f"{TIMESHEETS_HEADER}a,2024-01-02,8\n")
    view = field_office.import_files(
        timesheets=f"{TIMESHEETS_HEADER}a,2024-01-02,4\na,2024-01-02,four\n", good_rows=True
    )
    assert (get_counts(view), field_office.list_rows("timesheets", "hours")) == ({"held_back": 2}, [8])


def test_conflicting_rows_with_same_key_are_rejected(field_office):
    with assert_file_rejected("conflicting-rows", line=2, column="interviewer_id", value="a", more_lines=[4]):
        field_office.import_files(interviewers="interviewer_id,team\na,North\nb,North\na,South\n")


def test_omitted_columns_keep_values_and_blank_cells_clear_them(any_field_office):
    any_field_office.import_files(cases="wave,case_id,interviewer_id,region,size\nQ1,1,a,North,3\n")
    view = any_field_office.import_files(cases="wave,case_id,size,phase2_selected\nQ1,1,,yes\n")
    assert get_counts(view) == {"changed": 1}
    assert any_field_office.list_rows("cases", "interviewer_id", "region", "size", "phase2_selected") == [
        ("a", "North", None, 1)
    ]


def test_added_call_column_does_not_duplicate_calls(field_office):
    field_office.import_files(calls=CALLS_HEADER + CALL_X)
    assert get_counts(field_office.import_files(calls=f"mode,call_id,{CALLS_HEADER}phone,c1,{CALL_X}")) == {
        "changed": 1
    }
    assert get_counts(field_office.import_files(calls=CALLS_HEADER + CALL_X)) == {"unchanged": 1}
    assert field_office.list_rows("calls", "mode", "call_id") == [("phone", "c1")]


def test_call_id_matches_correction_with_distant_date(any_field_office):
    any_field_office.import_files(calls=f"call_id,{CALLS_HEADER}c1,{CALL_X}")
    correction = any_field_office.import_files(calls=f"call_id,{CALLS_HEADER}c1,x,a,2024-03-01,refusal\n")
    assert any_field_office.list_rows("calls", "called_at", "outcome") == [("2024-03-01", "refusal")]
    any_field_office.undo_import(correction)
    assert any_field_office.list_rows("calls", "outcome") == ["contact"]


def test_replace_deletes_absent_rows_in_period(any_field_office):
    any_field_office.import_files(waves=WAVES_CSV, calls=CALLS_HEADER + CALL_X + CALL_Y + CALL_Z)
    corrected_call = CALL_Y.replace("contact", "refusal")
    view = any_field_office.import_files(calls=CALLS_HEADER + corrected_call, replace=True, last_day=date(2024, 1, 31))
    assert get_counts(view) == {"added": 1, "removed": 2}
    assert any_field_office.list_rows("calls", "case_id", "outcome") == [("x", "contact"), ("y", "refusal")]
    any_field_office.undo_import(view)
    assert any_field_office.list_rows("calls", "outcome") == ["contact"] * 3


def test_replace_combines_files_and_affects_only_their_waves(field_office):
    field_office.import_files(cases="wave,case_id\nQ1,1\nQ2,1\nQ2,2\nQ2,3\n")
    field_office.import_files(
        *(field_office.write_file("cases.csv", f"wave,case_id\nQ2,{case}\n") for case in (1, 2)), replace=True
    )
    assert field_office.list_rows("cases", "wave", "case_id") == [("Q1", "1"), ("Q2", "1"), ("Q2", "2")]


def test_replace_period_excludes_quarantined_dates(field_office):
    field_office.import_files(waves=WAVES_CSV, calls=CALLS_HEADER + CALL_X + CALL_Z)
    field_office.import_files(calls=f"{CALLS_HEADER}{CALL_Z}w,a,2010-01-01,contact\n", replace=True)
    assert field_office.list_rows("calls", "case_id") == ["x", "z"]


def test_replace_is_rejected_if_file_has_invalid_rows(field_office):
    field_office.import_files(calls=CALLS_HEADER + CALL_X + CALL_Y + CALL_Z)
    with assert_file_rejected("replace-with-invalid-rows"):
        field_office.import_files(
            calls=CALLS_HEADER + CALL_X + CALL_Y.replace("contact", "?") + CALL_Z, replace=True, good_rows=True
        )


def test_undo_keeps_rows_supplied_by_later_import(any_field_office):
    first_import = any_field_office.import_files(calls=CALLS_HEADER + CALL_X + CALL_Y)
    any_field_office.import_files(calls=CALLS_HEADER + CALL_Y + CALL_Z)
    any_field_office.undo_import(first_import)
    assert any_field_office.list_rows("calls", "case_id") == ["y", "z"]
    with raises_reason(ConflictError, "import-already-undone"):
        any_field_office.undo_import(first_import)


def test_no_op_import_keeps_rows_and_settings_after_earlier_undo(any_field_office):
    first_import = any_field_office.import_files(calls=CALLS_HEADER + CALL_X + CALL_Y, toml='currency = "EUR"')
    second_import = any_field_office.import_files(calls=CALLS_HEADER + CALL_Y, toml='currency = "EUR"')
    assert (second_import.changed, second_import.settings_changed) == (False, [])
    any_field_office.undo_import(first_import)
    assert (any_field_office.list_rows("calls", "case_id"), any_field_office.survey_row.settings.currency) == (
        ["y"],
        "EUR",
    )
    any_field_office.undo_import(second_import)
    assert (any_field_office.list_rows("calls"), any_field_office.survey_row.settings.currency) == ([], "USD")


def test_undo_of_duplicate_import_reports_no_change_and_enqueues_no_refit(field_office):
    first_import, _ = (field_office.import_files(calls=CALLS_HEADER + CALL_X) for _ in range(2))
    count_refit_jobs(field_office, clear_jobs=True)
    assert "other imports give the same rows" in run_cli("undo", field_office.name, first_import.import_id).output
    assert (field_office.list_rows("calls", "case_id"), count_refit_jobs(field_office)) == (["x"], 0)


def test_edits_are_undone_per_column_in_any_order(any_field_office):
    initial_import = any_field_office.import_files(interviewers="interviewer_id,team,hourly_rate\na,North,20\n")
    end_date_edit = any_field_office.edit_rows("interviewers", {"interviewer_id": "a", "end_date": date(2024, 2, 1)})
    any_field_office.edit_rows("interviewers", {"interviewer_id": "a", "hourly_rate": "21,50"})
    any_field_office.undo_import(end_date_edit)
    assert any_field_office.list_rows("interviewers", "team", "hourly_rate", "end_date") == [("North", 21.5, None)]
    any_field_office.undo_import(any_field_office.delete_rows("interviewers", {"interviewer_id": "a"}))
    any_field_office.undo_import(initial_import)
    assert any_field_office.list_rows("interviewers", "team", "hourly_rate") == [(None, 21.5)]


def test_edit_is_validated_with_stored_columns(field_office):
    initial_import = field_office.import_files(waves=WAVES_CSV)
    with pytest.raises(InvalidInputError) as raised:
        field_office.edit_rows("waves", {"wave": "Q1", "weeks": 8})
    assert (raised.value.reason, raised.value.errors[0]["field"]) == ("misordered-values", "phase2_week")
    with pytest.raises(InvalidInputError) as raised:
        field_office.edit_rows("waves", {"wave": "Q2", "weeks": 8})
    assert (raised.value.reason, raised.value.errors[0]["field"]) == ("missing-value", "start_date")
    field_office.edit_rows("waves", {"wave": "Q1", "budget": None})
    field_office.undo_import(initial_import)
    assert field_office.list_rows("waves") == []


def test_rows_in_overlapping_waves_require_wave(field_office):
    with assert_file_rejected("ambiguous-wave", line=3, column="called_at"):
        field_office.import_files(waves=f"{WAVES_CSV}Q2,2024-01-08,4,,\n", calls=CALLS_HEADER + CALL_X + CALL_Y)


def test_utc_times_convert_to_local_day_and_week_across_dst_change(field_office):
    calls = (
        f"{CALLS_HEADER}x,a,2024-03-04T04:30:00Z,contact\n"
        "y,a,2024-03-11T03:30:00Z,contact\nz,a,2024-03-11T04:30Z,contact\n"
    )
    field_office.import_files(waves=WAVES_CSV, calls=calls)
    field_office.import_files(toml='timezone = "America/Detroit"')
    loaded_calls = field_office.load_survey().waves[0].calls
    assert list(loaded_calls["called_at"].astype(str)) == [
        "2024-03-03 23:30:00",
        "2024-03-10 23:30:00",
        "2024-03-11 00:30:00",
    ]
    assert list(loaded_calls["week"]) == [9, 10, 11]
    assert get_counts(field_office.import_files(calls=f"{CALLS_HEADER}x,a,2024-03-03 23:30,contact\n")) == {
        "unchanged": 1
    }


def test_import_order_does_not_affect_wave_fingerprint(field_office, tmp_path):
    field_office.import_files(waves=WAVES_CSV, calls=CALLS_HEADER + CALL_X + CALL_Y + CALL_Z)
    other_office = FieldOffice(tmp_path)
    for files in ({"calls": CALLS_HEADER + CALL_Z + CALL_X}, {"calls": CALLS_HEADER + CALL_Y}, {"waves": WAVES_CSV}):
        other_office.import_files(**files)
    assert other_office.load_survey().waves[0].fingerprint == field_office.load_survey().waves[0].fingerprint


def test_duplicate_calls_are_stored_once_and_reported(field_office):
    assert get_counts(field_office.import_files(calls=CALLS_HEADER + CALL_X + CALL_Y + CALL_X)) == {
        "added": 2,
        "duplicate": 1,
    }
    assert get_counts(field_office.import_files(calls=CALLS_HEADER + CALL_Y + CALL_Z)) == {"added": 1, "unchanged": 1}


def test_reassigned_case_interviewed_twice_counts_once_and_keeps_both_calls(field_office):
    field_office.import_files(
        waves=WAVES_CSV,
        cases="wave,case_id,interviewer_id\nQ1,x,a\n",
        assignments="wave,case_id,interviewer_id,from_date\nQ1,x,b,2024-01-03\n",
        calls=f"{CALLS_HEADER}x,a,2024-01-04,interview\nx,b,2024-01-05,interview\n",
    )
    wave = field_office.load_survey().waves[0]
    assert list(compute_dispositions(wave, has_screener=False)["disposition"]) == ["I"]
    assert list(wave.calls["interviewer_id"]) == ["a", "b"]


def test_open_and_uncalled_cases_have_dispositions_and_stay_active(field_office):
    field_office.import_files(
        waves=WAVES_CSV,
        cases="wave,case_id\nQ1,w\nQ1,x\nQ1,y\n",
        calls=f"{CALLS_HEADER}w,a,2024-01-02,interview\n{CALL_X}",
    )
    wave = field_office.load_survey().waves[0]
    assert list(compute_dispositions(wave, has_screener=False)["disposition"]) == ["I", "O", "UH"]
    assert list(compute_case_status(wave)["active"]) == [False, True, True]


def test_out_of_range_dates_are_quarantined_and_reported(any_field_office):
    view = any_field_office.import_files(
        waves=WAVES_CSV,
        calls=f"wave,{CALLS_HEADER}Q1,{CALL_X}Q1,y,a,2010-01-01 00:05,contact\n,z,a,2031-01-01,contact\n",
    )
    assert get_counts(view) == {"added": 1, "held_back": 2}
    assert (view.files[1].faults[0].line, view.files[1].faults[0].value) == (3, "2010-01-01 00:05")
    assert take_snapshot(any_field_office.load_survey()).week == 0


def test_quarantined_rows_are_released_when_wave_is_imported(any_field_office):
    any_field_office.import_files(calls=f"{CALLS_HEADER}{CALL_X}y,a,2027-01-05,contact\n")
    any_field_office.import_files(waves=WAVES_CSV)
    assert any_field_office.list_rows("calls", "case_id") == ["x"]
    later_import = any_field_office.import_files(waves="wave,start_date,weeks\nQ13,2027-01-04,12\n")
    assert any_field_office.list_rows("calls", "case_id") == ["x", "y"]
    any_field_office.undo_import(later_import)
    assert any_field_office.list_rows("calls", "case_id") == ["x"]


def test_corrected_timesheet_replaces_day_and_enqueues_refit(any_field_office):
    header = "interviewer_id,date,hours,activity\n"
    any_field_office.import_files(
        timesheets=f"{header}a,2024-01-02,3,\na,2024-01-02,4,field\na,2024-01-02,1,training\na,2024-01-03,5,\n"
    )
    assert any_field_office.list_rows("timesheets", "hours") == [1, 5, 7]
    count_refit_jobs(any_field_office, clear_jobs=True)
    assert get_counts(any_field_office.import_files(timesheets=f"{header}a,2024-01-02,7,\n")) == {"changed": 1}
    assert (any_field_office.list_rows("timesheets", "hours"), count_refit_jobs(any_field_office)) == ([5, 7], 1)


def test_special_characters_and_floats_round_trip_exactly(any_field_office):
    extra_values = {"note": 'a "b" \\ ü, 日本 {x}', "share": "0.30000000000000004"}
    rows = [{"wave": "Q1", "case_id": "1", "psu": None, "base_weight": 0.1 + 0.2}, {"wave": "Q1", "case_id": 'a,"\\N'}]
    any_field_office.edit_rows("cases", rows[0] | extra_values, rows[1] | {"psu": "p"})
    any_field_office.import_files(waves=WAVES_CSV)
    cases = any_field_office.load_survey().waves[0].cases
    assert list(cases["case_id"]) == ["1", 'a,"\\N']
    assert (cases["base_weight"][0], cases["share"][0], cases["note"][0]) == (
        0.1 + 0.2,
        0.1 + 0.2,
        extra_values["note"],
    )
    assert list(cases["psu"].fillna("blank")) == ["blank", "p"]


def test_imported_sample_survey_equals_directly_read_files(any_field_office, shared_directory):
    any_field_office.import_files(shared_directory / "samples/survey")
    reference_survey = read_survey(shared_directory / "samples/survey")
    assert take_snapshot(any_field_office.load_survey()).fingerprint == take_snapshot(reference_survey).fingerprint


@pytest.mark.parametrize(("directory", "row_count"), [("ess7-uk/survey", 33_512), ("real-hours", 23_887)])
def test_real_files_import_all_rows_unedited(field_office, shared_directory, directory, row_count):
    view = field_office.import_files(shared_directory / "data" / directory)
    assert (view.sum_count("added"), view.sum_count("read")) == (row_count, row_count)


def test_date_order_of_new_wave_is_not_inferred_from_stored_waves(field_office):
    field_office.import_files(waves=WAVES_CSV)
    with assert_file_rejected("ambiguous-date-order", column="start_date"):
        field_office.import_files(waves="wave,start_date,weeks\nQ2,04/01/2024,12\n")


def test_header_conflicting_with_file_name_is_rejected(field_office):
    with assert_file_rejected("undetected-table"):
        field_office.import_files(
            field_office.write_file(
                "responses_q1.csv", "wave,case_id,interviewer_id,date,duration\nQ1,1,a,2024-01-02,55\n"
            )
        )


def test_cumulative_file_matches_calls_despite_new_columns_or_stripped_zeros(field_office):
    field_office.import_files(calls=CALLS_HEADER + CALL_X)
    field_office.import_files(calls=f"mode,{CALLS_HEADER}face,{CALL_Y}")
    for first_id, second_id in (("01", "02"), ("1", "2")):
        field_office.import_files(calls=f"call_id,mode,{CALLS_HEADER}{first_id},face,{CALL_X}{second_id},face,{CALL_Y}")
    assert field_office.list_rows("calls", "case_id", "mode") == [("x", "face"), ("y", "face")]


def test_ambiguous_columns_do_not_affect_parsing_of_other_columns(field_office):
    field_office.import_files(
        cases='wave,case_id,base_weight,ticked\nQ1,1,1.125,"1,3"\n',
        timesheets='date,interviewer_id,hours,minutes\n2024-01-02, "a",7,45\n',
        calls="case_id,called_at,time,outcome\nx,2024-01-02T18:00Z,00:03:20,contact\ny,2024-01-02,14:30:05-05:00,contact\n",
        interviewers="interviewer_id,name\na,Hélène\nb,Søren\n".encode("cp1252"),
    )
    assert field_office.list_rows("cases", "base_weight", "ticked") == [(1.125, "1,3")]
    assert field_office.list_rows("timesheets", "interviewer_id", "hours") == [("a", 7.75)]
    assert field_office.list_rows("calls", "called_at") == ["2024-01-02T18:00:00Z", "2024-01-02T19:30:05Z"]
    assert field_office.list_rows("interviewers", "name") == ["Hélène", "Søren"]


def test_undoing_two_setting_changes_oldest_first_restores_default(field_office):
    for view in [field_office.import_files(toml=f"[prices]\ninterview = {price}") for price in (400, 40)]:
        field_office.undo_import(view)
    assert field_office.survey_row.settings.prices.interview == 0
