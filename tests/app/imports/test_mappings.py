"""Table detection, column and code mappings, leading zeros, and the presets for third-party exports."""

from datetime import date

import pytest

from tests.support.field_office import CALLS_HEADER, TIMESHEETS_HEADER, WAVES_CSV, assert_file_rejected, get_counts
from tests.support.file_builders import build_zip

CALL_COLUMNS = ("case_id", "interviewer_id", "called_at", "outcome")


def build_tsv(*lines):
    """Join `lines` as TSV: a space separates cells, and `~` stands for a space within a cell."""
    return "".join(line.replace(" ", "\t").replace("~", " ") + "\n" for line in lines)


@pytest.mark.parametrize(
    ("text", "table"),
    [
        (WAVES_CSV, "waves"),
        ("interviewer_id,team\na,North\n", "interviewers"),
        ("wave,case_id,interviewer_id,region\nQ1,1,a,x\n", "cases"),
        (f"wave,{CALLS_HEADER}Q1,1,a,2024-01-02,contact\n", "calls"),
        (f"{TIMESHEETS_HEADER}a,2024-01-02,1\n", "timesheets"),
        ("interviewer_id,first_date,last_date,weekly_hours\na,2024-01-02,2024-01-03,\n", "availability"),
        ("wave,case_id,interviewer_id,from_date\nQ1,1,a,2024-01-02\n", "assignments"),
        ("interviewer_id,from_date,hourly_rate\na,2024-01-02,20\n", "pay_rates"),
        ("wave,week,interviewer_id,hours,calls\nQ1,1,a,20,5\n", "interviewer_weeks"),
    ],
)
@pytest.mark.parametrize("name", ["export (3).csv", "wave 1 interviewer report.csv"])
def test_table_is_detected_from_header(field_office, text, table, name):
    assert field_office.import_files(field_office.write_file(name, text)).files[0].table == table


def test_ambiguous_table_requires_table_option(field_office):
    path = field_office.write_file("export.csv", "wave,case_id,age\nQ1,1,40\n")
    with assert_file_rejected("undetected-table"):
        field_office.import_files(path)
    assert field_office.import_files(path, table="responses").files[0].table == "responses"


def test_missing_column_error_lists_file_columns(field_office):
    with assert_file_rejected("missing-column", line=1, column="outcome", match="case_id, called_at, foo"):
        field_office.import_files(calls="case_id,called_at,foo\n1,2024-01-02,x\n")


def test_settings_mappings_apply_to_later_imports(field_office):
    toml = '[columns.calls]\ncase_id = "SampleLine"\noutcome = "RC"\n[outcomes]\n"1001" = "interview"\n"09" = "skip"\n'
    field_office.import_files(toml=toml, calls="SampleLine,called_at,RC\n1,2024-01-02,1001\n")
    view = field_office.import_files(calls="sample line,called_at,RC\n2,2024-01-03,1001.0\n3,2024-01-03,9\n")
    assert get_counts(view) == {"added": 1, "skipped": 1}
    assert field_office.list_rows("calls", "case_id", "outcome") == [("1", "interview"), ("2", "interview")]


def test_settings_file_preserves_omitted_keys(field_office):
    field_office.import_files(toml='currency = "GBP"\n[prices]\ninterview = 40\nhourly_rate = 15\n')
    second_import = field_office.import_files(toml="[prices]\ninterview = 50\n")
    assert field_office.survey_row.stored_settings == {
        "currency": "GBP",
        "prices": {"interview": 50, "hourly_rate": 15},
    }
    field_office.undo_import(second_import)
    assert field_office.survey_row.settings.prices.interview == 40


@pytest.mark.parametrize(
    ("toml", "reason", "expected_fields"),
    [
        ('currency = "USD"\n[prices]\nintervew = 4\n', "unknown-setting", {"line": 3, "column": "prices.intervew"}),
        ('timezone = "Detroit"\n', "invalid-setting", {"line": 1, "column": "timezone", "value": "Detroit"}),
        ('[outcomes]\n"1" = "done"\n', "invalid-setting", {"line": 2, "column": "outcomes.1", "value": "done"}),
        ('currency\xa0=\xa0"usd"\n', "invalid-setting", {"line": 1, "column": "currency", "value": "usd"}),
        ("timezone = UTC\n", "invalid-toml", {"match": "line 1"}),
    ],
)
def test_invalid_setting_is_located_and_nothing_is_stored(field_office, toml, reason, expected_fields):
    with assert_file_rejected(reason, **expected_fields):
        field_office.import_files(toml=toml, waves=WAVES_CSV)
    assert field_office.list_rows("waves") == []


def test_aapor_codes_map_to_outcomes(field_office):
    codes = {"1.1": "interview", "1.20": "partial", "2.1": "refusal", "2.10": "refusal", "2.112": "refusal"}
    codes |= {"2.21": "final_noncontact", "2.33": "noninterview", "2.9": "noninterview", "3.17": "unknown_eligibility"}
    codes |= {"4.5": "nonsample", "4.70": "ineligible"}
    field_office.import_files(calls=CALLS_HEADER + "".join(f"c{code},a,2024-01-02,{code}\n" for code in codes))
    assert dict(field_office.list_rows("calls", "case_id", "outcome")) == {
        f"c{code}": outcome for code, outcome in codes.items()
    }


def test_unknown_outcome_error_lists_all_codes(field_office):
    with assert_file_rejected("unknown-code", line=2, column="outcome", value="17", match=r"\[outcomes\].*17, X"):
        field_office.import_files(calls=f"{CALLS_HEADER}1,a,2024-01-02,17\n2,a,2024-01-02,X\n")


def test_personal_columns_are_stored_only_with_keep_option(field_office, field_office_home):
    cases = (
        "wave,case_id,RespondentName,addr1,contact,lat,region_name,has_phone,address_type\n"
        "Q1,1,Zebulon Quux,12 Quux Road,zq@example.org,51.50731,North,1,flat\n"
    )
    view = field_office.import_files(cases=cases + "Q1,,Zebulon Quux,12 Quux Road,,,,,\n", good_rows=True)
    assert "RespondentName, addr1, contact, lat" in view.files[0].notes[0]
    assert list(field_office.list_rows("cases")[0])[12:] == ["address_type", "has_phone", "region_name"]
    assert not any(b"Quux" in path.read_bytes() for path in field_office_home.iterdir() if path.is_file())
    field_office.import_files(cases=cases, keep=["lat"])
    assert field_office.list_rows("cases", "lat") == ["51.50731"]


def test_stripped_leading_zeros_are_restored(field_office):
    field_office.import_files(
        waves=WAVES_CSV, interviewers="interviewer_id\n0042\n0007\n", cases="wave,case_id\nQ1,001\nQ1,120\n"
    )
    view = field_office.import_files(calls=f"{CALLS_HEADER}1,42,2024-01-02,contact\n120,50,2024-01-02,contact\n")
    assert field_office.list_rows("calls", "case_id", "interviewer_id") == [("001", "0042"), ("120", "0050")]
    assert "42 is 0042" in " ".join(view.files[0].notes)


def test_padded_id_is_rejected_after_stripped_id_was_stored(field_office):
    field_office.import_files(timesheets=f"{TIMESHEETS_HEADER}42,2024-01-02,1\n")
    with assert_file_rejected("leading-zeros-mismatch", value="0042", match=r"\b42\b"):
        field_office.import_files(timesheets=f"{TIMESHEETS_HEADER}0042,2024-01-03,1\n")


def test_listed_ids_differing_in_leading_zeros_stay_distinct(field_office):
    field_office.import_files(
        interviewers="interviewer_id\n0042\n42\n", timesheets=f"{TIMESHEETS_HEADER}42,2024-01-02,1\n"
    )
    field_office.import_files(timesheets=f"{TIMESHEETS_HEADER}0042,2024-01-02,2\n")
    assert field_office.list_rows("timesheets", "interviewer_id", "hours") == [("0042", 2), ("42", 1)]


def test_id_in_scientific_notation_is_rejected(field_office):
    with assert_file_rejected("corrupted-id", value="1.23457E+11"):
        field_office.import_files(calls=f"{CALLS_HEADER}1.23457E+11,a,2024-01-02,contact\n")


PARADATA_LINES = (
    "abc 1 InterviewCreated int1 1 2024-01-03T01:00:00.000 -05:00:00 ",
    "abc 2 AnswerSet int1 1 2024-01-03T01:30:00.250 -05:00:00 visit||3||",
    'abc 3 AnswerSet int1 1 2024-01-03T01:31:00.000 -05:00:00 name||Zebulon~"Z"~Quux||',
    "abc 4 AnswerSet int2 1 2024-01-05T15:00:00.000 -05:00:00 visit||1||",
    "abc 5 Completed int2 1 2024-01-05T16:00:00.000 -05:00:00 ",
)


def test_survey_solutions_paradata_imports_only_named_question(field_office):
    header = "interview__id order event responsible role timestamp_utc tz_offset parameters"
    path = field_office.write_file(
        "export.zip", build_zip({"paradata.tab": build_tsv(header, *PARADATA_LINES), "form.tab": "a\tb\n1\t2\n"})
    )
    field_office.import_files(toml='[outcomes]\n1 = "interview"\n3 = "noncontact"\n')
    assert get_counts(field_office.import_files(path, question="visit")) == {"added": 2, "skipped": 3}
    assert field_office.list_rows("calls", *CALL_COLUMNS) == [
        ("abc", "int1", "2024-01-03T01:30:00Z", "noncontact"),
        ("abc", "int2", "2024-01-05T15:00:00Z", "interview"),
    ]


def test_survey_solutions_older_paradata_layout_is_detected(field_office):
    header = "interview__id order event responsible role timestamp offset parameters"
    field_office.import_files(field_office.write_file("paradata.tab", build_tsv(header, *PARADATA_LINES)))
    assert field_office.list_rows("calls", *CALL_COLUMNS) == [("abc", "int2", "2024-01-05T21:00:00Z", "interview")]


@pytest.mark.parametrize("responsible", ["responsible__name", "responsible_name"])
def test_survey_solutions_recompleted_interview_counts_once(field_office, responsible):
    text = build_tsv(
        f"interview__key interview__id date time action originator role {responsible} responsible__role",
        "11-22 abc 2024-01-06 09:00:00 3 int1 1 sup1 2",
        "11-22 abc 2024-01-05 10:00:00 7 sup1 2 int1 1",
        "11-22 abc 2024-01-04 02:00:00 3 int1 1 sup1 2",
    )
    assert get_counts(field_office.import_files(field_office.write_file("interview__actions.tab", text))) == {
        "added": 1,
        "duplicate": 1,
        "skipped": 1,
    }
    assert field_office.list_rows("calls", *CALL_COLUMNS) == [("abc", "int1", "2024-01-04T02:00:00Z", "interview")]


@pytest.mark.parametrize("days", [("04", "11"), ("11", "04")])
def test_interview_recompleted_in_another_file_keeps_earliest_date(any_field_office, days):
    def import_day(day, **options):
        header = "interview__id date time action originator responsible__name"
        text = build_tsv(
            header, f"abc 2024-01-{day} 09:00:00 3 int1 sup1", f"new{day} 2024-01-{day} 10:00:00 3 int1 sup1"
        )
        return any_field_office.import_files(any_field_office.write_file("interview__actions.tab", text), **options)

    def list_interviews():
        return [
            (case_id, called_at[8:10])
            for case_id, called_at in any_field_office.list_rows("calls", "case_id", "called_at")
        ]

    imports_by_day = {day: import_day(day) for day in days}
    assert list_interviews() == [("abc", "04"), ("new04", "04"), ("new11", "11")]
    any_field_office.undo_import(imports_by_day["04"])
    assert list_interviews() == [("abc", "11"), ("new11", "11")]
    import_day("04")
    import_day("11", replace=True, first_day="2024-01-01")
    assert list_interviews() == [("abc", "11"), ("new11", "11")]


def test_blaise_survey_code_overrides_dial_result(field_office):
    header = (
        "Id,PrimaryKeyValue,CallNumber,DialNumber,StartTime,EndTime,Interviewer,DialResult,DialedNumber,AdditionalData"
    )
    additional_data = '"<Fields><Field Name=""QHAdmin.HOut"" Status=""Response"" Value=""430"" /></Fields>"'
    text = f"{header}\n1,900,1,1,2024-01-02 18:00:00,,ann,NoAnswer,555-010-0000,\n"
    text += f"2,900,2,1,2024-01-03 18:00:00,,ann,Questionnaire,555-010-0000,{additional_data}\n"
    field_office.import_files(
        field_office.write_file("DialHistory.csv", text), toml='[outcomes]\n430 = "refusal"\n', question="QHAdmin.HOut"
    )
    assert field_office.list_rows("calls", "call_id", "mode", "outcome") == [
        ("1", "phone", "noncontact"),
        ("2", "phone", "refusal"),
    ]


def test_ess_contact_forms_are_unpivoted_with_year_from_waves(field_office):
    header = "idno,intnum1,intnum2,totcint1,totcint2," + ",".join(
        f"{name}{n}" for n in (1, 2, 3) for name in ("datev", "monv", "hourv", "minv", "resulb", "outnic")
    )
    blank_attempt = ",66,66,66,66,66,66"
    text = f"{header}\n1,7,8,2,1,30,12,18,5,6,66,2,1,99,99,3,2,9,1,10,0,1,66\n"
    text += f"2,7,,1,,3,1,9,0,4,1{blank_attempt * 2}\n3,7,,,{blank_attempt * 3}\n"
    view = field_office.import_files(
        field_office.write_file("ESS9CF.csv", text), waves="wave,start_date,weeks\nR9,2023-12-04,12\n"
    )
    assert get_counts(view) == {"added": 4, "skipped": 1}
    assert field_office.list_rows("calls", *CALL_COLUMNS) == [
        ("1", "7", "2023-12-30T18:05:00", "noncontact"),
        ("1", "7", "2024-01-02", "refusal"),
        ("1", "8", "2024-01-09T10:00:00", "interview"),
        ("2", "7", "2024-01-03T09:00:00", "appointment"),
    ]


def test_odk_submission_uses_start_time_and_is_deleted_when_rejected(field_office):
    text = "SubmissionDate,start,case_id,visit-status,KEY,SubmitterName,ReviewState\n"
    text += "2024-01-09T08:00:00.000Z,2024-01-02T10:00:00.000+01:00,1,completed,uuid:a,ann,\n"
    text += "2024-01-09T08:00:00.000Z,2024-01-03T10:00:00.000+01:00,2,refused,uuid:b,ann,{}\n"
    field_office.import_files(field_office.write_file("form.csv", text.format("")), question="visit-status")
    view = field_office.import_files(
        field_office.write_file("form.csv", text.format("rejected")), question="visit-status"
    )
    assert get_counts(view) == {"unchanged": 1, "skipped": 1, "removed": 1}
    assert field_office.list_rows("calls", *CALL_COLUMNS) == [("1", "ann", "2024-01-02T09:00:00Z", "interview")]


def test_kobo_and_surveycto_exports_use_column_settings(field_office):
    toml = '[columns.calls]\ncall_id = "rootUuid"\ninterviewer_id = "_submitted_by"\ncalled_at = "starttime"\n'
    kobo_csv = "case_id;starttime;outcome;_uuid;rootUuid;_submitted_by\n1;Oct 10, 2015 6:26:24 PM;{};{};r1;ann\n"
    field_office.import_files(toml=toml, calls=kobo_csv.format("contact", "u1"))
    assert get_counts(field_office.import_files(calls=kobo_csv.format("interview", "u2"))) == {"changed": 1}
    assert field_office.list_rows("calls", *CALL_COLUMNS) == [("1", "ann", "2015-10-10T18:26:24", "interview")]


def test_shifts_are_summed_on_start_date(field_office):
    text = "User,Start Date,Start Time,End Date,End Time{}\nann,01/15/2024,09:00 AM,01/15/2024,11:30 AM{}\n"
    text += "ann,01/15/2024,10:00 PM,01/16/2024,01:00 AM{}\n"
    for durations in (("", "", ""), (",Duration (h)", ",2:30:00", ",3:00:00")):
        field_office.import_files(field_office.write_file("report.csv", text.format(*durations)))
        assert field_office.list_rows("timesheets", "date", "hours") == [(date(2024, 1, 15), 5.5)]


def test_weekly_payroll_is_split_into_days_with_mapped_ids(field_office):
    toml = (
        '[layouts.payroll]\ntable = "timesheets"\nvalues = { interviewer_id = { P900 = "0042" } }\n'
        'columns = { interviewer_id = "EmployeeID", week_ending = "Date", hours = "Hours", activity = "PayType" }\n'
    )
    text = "EmployeeID,Date,Hours,PayType\nP900,14/01/2024,30,Regular\nP900,14/01/2024,5,Overtime\n"
    text += "P900,14/01/2024,7,Holiday\n"
    assert get_counts(
        field_office.import_files(field_office.write_file("pay.csv", text), toml=toml, waves=WAVES_CSV)
    ) == {"added": 3}
    timesheets = field_office.load_survey().waves[0].timesheets
    assert timesheets.groupby(["interviewer_id", "week", "activity"])["hours"].sum().to_dict() == {
        ("0042", 2, "field"): 35,
        ("0042", 2, "other"): 7,
    }
