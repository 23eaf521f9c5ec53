"""Guards against rows being silently dropped, merged, misdated or ignored."""

import pytest
from xlsxwriter import Workbook

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.records.row_counts import get_cached_row_counts
from tests.support.field_office import CALLS_HEADER, TIMESHEETS_HEADER, WAVES_CSV, get_counts

WIDE_CALLS_TOML = '[columns.calls]\ncalled_at = "date{n}"\noutcome = "result{n}"\n'


def get_notes_by_file(view):
    return {report.file: " ".join(report.notes) for report in view.files}


def build_wide_calls_csv(*outcomes):
    header = "".join(f",date{n},result{n}" for n in range(1, len(outcomes) + 1))
    return f"case_id,interviewer_id{header}\nx,ann{''.join(f',2024-01-02,{outcome}' for outcome in outcomes)}\n"


def test_cached_row_counts_track_imports_quarantine_and_undo(field_office):
    def count_calls(survey=None):
        survey = survey or field_office.survey_row
        with begin_transaction() as session:
            return get_cached_row_counts(session, survey)["calls"]

    assert count_calls() == 0
    first_import = field_office.import_files(
        calls=f"{CALLS_HEADER}x,ann,2024-01-02,contact\nx,ann,2001-01-02,contact\n"
    )
    stale_survey_row = field_office.survey_row
    assert count_calls() == 2
    field_office.import_files(waves=WAVES_CSV)
    assert count_calls() == 1
    field_office.undo_import(first_import)
    # A reader that still holds an earlier data version gets that version's count and does not affect the latest.
    assert (count_calls(stale_survey_row), count_calls()) == (2, 0)


def test_identical_attempts_on_one_day_are_each_stored_once(field_office):
    field_office.import_files(toml=WIDE_CALLS_TOML, waves=WAVES_CSV, calls=build_wide_calls_csv("noncontact"))
    three_attempts_csv = build_wide_calls_csv("noncontact", "noncontact", "noncontact")
    second_import = field_office.import_files(calls=three_attempts_csv)
    assert get_counts(second_import) == {"added": 2, "unchanged": 1}
    repeated_import = field_office.import_files(calls=three_attempts_csv + three_attempts_csv.splitlines()[1])
    assert get_counts(repeated_import) == {"unchanged": 3, "duplicate": 3}
    assert get_counts(field_office.import_files(calls=build_wide_calls_csv("noncontact"))) == {"unchanged": 1}
    assert len(field_office.list_rows("calls")) == 3
    correction = field_office.import_files(calls=build_wide_calls_csv("noncontact", "contact"), replace=True)
    assert field_office.list_rows("calls", "outcome") == ["contact", "noncontact"]
    field_office.undo_import(correction)
    field_office.undo_import(second_import)
    field_office.undo_import(repeated_import)
    assert field_office.list_rows("calls", "outcome") == ["noncontact"]


@pytest.mark.parametrize(
    ("timezone", "text", "expected_date"),
    [
        ("America/Detroit", "2024-01-08T01:00:00Z", "2024-01-07"),
        ("America/Detroit", "2024-01-08T00:00:00Z", "2024-01-08"),
        ("America/Detroit", "2024-01-08T23:00:00-05:00", "2024-01-08"),
        ("Europe/Berlin", "2024-01-07T23:00:00Z", "2024-01-08"),
        ("UTC", "2024-01-08T23:00:00-05:00", "2024-01-08"),
    ],
)
def test_timestamp_in_date_column_uses_survey_timezone(field_office, timezone, text, expected_date):
    field_office.import_files(
        toml=f'timezone = "{timezone}"', timesheets=f"{TIMESHEETS_HEADER}ann,{text},8\nbob,2024-01-09 01:00,8\n"
    )
    assert [str(date) for date in field_office.list_rows("timesheets", "date")] == [expected_date, "2024-01-09"]


@pytest.mark.parametrize("name", ["person_id", "psu", "segment_id", "stratum"])
def test_leading_zeros_are_restored_in_person_and_area_ids(field_office, name):
    field_office.import_files(cases=f"wave,case_id,{name}\nQ1,a,007\nQ1,b,012\n")
    view = field_office.import_files(cases=f"wave,case_id,{name}\nQ2,c,7\nQ2,d,13\n")
    assert field_office.list_rows("cases", name) == ["007", "007", "012", "013"]
    assert f"The {name} column had lost its leading zeros" in get_notes_by_file(view)["cases.csv"]


def test_report_lists_ignored_subdirectories_and_hidden_worksheets(field_office):
    directory = field_office.write_file("waves.csv", WAVES_CSV).parent
    for name in ("week 2", "old.zip", ".git"):
        (directory / name).mkdir()
    with Workbook(directory / "timesheets.xlsx") as workbook:
        for name, interviewer_id in (("Final", "ann"), ("Draft", "bob")):
            worksheet = workbook.add_worksheet(name)
            worksheet.write_row(0, 0, ["interviewer_id", "date", "hours"])
            worksheet.write_row(1, 0, [interviewer_id, "2024-01-02", 8])
        worksheet.hide()
    notes = get_notes_by_file(field_office.import_files(directory))
    assert "subfolder" in notes["week 2"] and "subfolder" in notes["old.zip"] and ".git" not in notes
    assert "hidden" in notes["timesheets.xlsx, sheet Draft"]
    assert field_office.list_rows("timesheets", "interviewer_id") == ["ann"]


def test_report_notes_conflicting_rows_across_files(field_office):
    first_path = field_office.write_file("timesheets_9.csv", f"{TIMESHEETS_HEADER}ann,2024-01-02,8\nbob,2024-01-02,4\n")
    second_path = field_office.write_file(
        "timesheets_10.csv", f"{TIMESHEETS_HEADER}ann,2024-01-02,5\nbob,2024-01-02,4\ncy,2024-01-02,3\n"
    )
    notes = get_notes_by_file(field_office.import_files(first_path, second_path))
    assert "disagrees: 1, such as ann, 2024-01-02 in timesheets_9.csv" in notes["timesheets_10.csv"]
    assert not notes["timesheets_9.csv"]
    disjoint_paths = (
        field_office.write_file(f"cases_{name}.csv", f"wave,case_id,{name}\nQ1,a,1\n") for name in ("age", "urban")
    )
    assert "disagrees" not in str(get_notes_by_file(field_office.import_files(*disjoint_paths)))
