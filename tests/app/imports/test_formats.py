"""Reading of file formats, encodings, dates and numbers, and rejection of corrupt or oversized files."""

import gzip
import json
from datetime import date, datetime, time, timedelta

import pandas as pd
import pyreadstat
import pytest
from xlsxwriter import Workbook

from fieldcast.app.core.errors import InvalidFileError, LimitExceededError
from fieldcast.app.imports import csv_reader, limits
from tests.support.errors import raises_reason
from tests.support.field_office import CALLS_HEADER, TIMESHEETS_HEADER, WAVES_CSV, assert_file_rejected, get_counts
from tests.support.file_builders import build_workbook, build_zip

ROSTER_CSV = (
    "interviewer_id,name,hourly_rate,start_date\n0007,Renée Müller,18.5,2024-01-31\n0042,Ann Lee,1020,2024-02-01\n"
)
ROSTER_ROWS = [("0007", "Renée Müller", 18.5, date(2024, 1, 31)), ("0042", "Ann Lee", 1020, date(2024, 2, 1))]
ROSTER_FRAME = pd.DataFrame(ROSTER_ROWS, columns=["interviewer_id", "name", "hourly_rate", "start_date"])


def list_interviewers(field_office):
    return field_office.list_rows("interviewers", *ROSTER_FRAME.columns)


ROSTER_VARIANTS = {
    "windows": ROSTER_CSV.replace("\n", "\r\n").encode("cp1252"),
    "old mac": ROSTER_CSV.replace("\n", "\r"),
    "excel utf-8": ROSTER_CSV.encode("utf-8-sig"),
    "unicode text": ROSTER_CSV.replace(",", "\t").encode("utf-16"),
    "pipes": ROSTER_CSV.replace(",", "|"),
    "german": "sep=;\n" + ROSTER_CSV.replace(",", ";").replace("18.5", "18,5").replace("1020", "1.020,00 €"),
    "titled": "Staff list, North office\nWave,Q1\n\n"
    + ROSTER_CSV.replace("\n0042", "\n,,,\n  \n0042")
    + "Total,,1038.5,\n",
    "spaced": ROSTER_CSV.replace("interviewer_id", " Interviewer ID ")
    .replace("hourly_rate", "HourlyRate")
    .replace(",", ", "),
    "american": ROSTER_CSV.replace("2024-01-31", "1/31/24")
    .replace("2024-02-01", "2/1/24")
    .replace("1020", '"$1,020.00"'),
    "joined end to end": ROSTER_CSV + ROSTER_CSV,
    "protected zeros": ROSTER_CSV.replace("0007", '"=""0007"""').replace("0042", "'0042"),
}


@pytest.mark.parametrize("variant", ROSTER_VARIANTS)
def test_csv_dialects_give_same_rows(field_office, variant):
    field_office.import_files(interviewers=ROSTER_VARIANTS[variant])
    assert list_interviewers(field_office) == ROSTER_ROWS


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1250", ["Jiří Dvořák", "Šárka Němcová", "Tomáš Kučera"]),
        ("cp1250", ["Łukasz Wiśniewski", "Bożena Dąbrowska", "Piotr Nowak"]),
        ("cp1250", ["Győző Szűcs", "Enikő Tóth", "Anna Nagy"]),
        ("cp1252", ["José Muñoz", "María Peña", "Dana Clark"]),
        ("cp1252", ["João Gonçalves", "Inês Simões", "Ana Costa"]),
        ("cp1251", ["Иван Петров", "Ольга Смирнова", "Анна Кузнецова"]),
        ("cp1253", ["Γιώργος Παπαδόπουλος", "Μαρία Νικολάου", "Ελένη Δημητρίου"]),
        ("cp1256", ["محمد أحمد", "فاطمة علي", "خالد حسن"]),
        ("cp932", ["山田 太郎", "佐藤 さくら", "鈴木 花子"]),
    ],
)
def test_windows_code_page_is_detected_and_reported(field_office, encoding, names):
    rows = "".join(f"{number:04},{name},21.5\r\n" for number, name in enumerate(names * 4))
    view = field_office.import_files(interviewers=f"interviewer_id,name,hourly_rate\r\n{rows}".encode(encoding))
    assert set(field_office.list_rows("interviewers", "name")) == set(names)
    assert (
        f"with the letters {min(character for character in ''.join(names) if not character.isascii())}"
        in view.files[0].notes[0]
    )


@pytest.mark.parametrize(
    ("name", "write_file"),
    [
        ("staff.csv.gz", lambda path: path.write_bytes(gzip.compress(ROSTER_CSV.encode()))),
        (
            "all.zip",
            lambda path: path.write_bytes(build_zip({"x/staff.csv": ROSTER_CSV, "x/._staff.csv": "?", "a.pdf": "?"})),
        ),
        ("staff.parquet", ROSTER_FRAME.to_parquet),
        ("staff.dta", lambda path: pyreadstat.write_dta(ROSTER_FRAME, path)),
        ("staff.sav", lambda path: pyreadstat.write_sav(ROSTER_FRAME, path)),
        ("staff.xpt", lambda path: pyreadstat.write_xport(ROSTER_FRAME, path)),
        ("staff.json", lambda path: path.write_text(json.dumps(ROSTER_FRAME.to_dict("records"), default=str))),
        (
            "STAFF.XLSX",
            lambda path: path.write_bytes(build_workbook(Sheet1=[["Staff"], [], ROSTER_FRAME.columns, *ROSTER_ROWS])),
        ),
    ],
)
def test_file_formats_give_same_rows(field_office, tmp_path, name, write_file):
    write_file(tmp_path / name)
    field_office.import_files(tmp_path / name)
    assert list_interviewers(field_office) == ROSTER_ROWS


def test_value_labels_translate_outcome_codes(field_office, tmp_path):
    frame = pd.DataFrame({"case_id": [1.0, 2.0], "called_at": pd.Timestamp("2024-01-02 09:30"), "outcome": [1, 5]})
    pyreadstat.write_sav(
        frame, tmp_path / "calls.sav", variable_value_labels={"outcome": {1: "Interview", 5: "Refused"}}
    )
    field_office.import_files(tmp_path / "calls.sav")
    assert field_office.list_rows("calls", "case_id", "called_at", "outcome") == [
        ("1", "2024-01-02T09:30:00", "interview"),
        ("2", "2024-01-02T09:30:00", "refusal"),
    ]


@pytest.mark.parametrize(
    ("suffix", "write_file", "display_format"),
    [("sav", pyreadstat.write_sav, "TIME8"), ("xpt", pyreadstat.write_xport, "HHMM5")],
)
def test_statistical_duration_is_not_wrapped_at_24_hours(field_office, tmp_path, suffix, write_file, display_format):
    frame = pd.DataFrame({"interviewer_id": ["a", "b"], "date": "2024-01-02", "hours": [37.5 * 3600, 7.25 * 3600]})
    write_file(frame, path := tmp_path / f"timesheets.{suffix}", variable_format={"hours": display_format})
    field_office.import_files(path)
    assert field_office.list_rows("timesheets", "interviewer_id", "hours") == [("a", 37.5), ("b", 7.25)]


# 2024-01-02 is 23,377 days after the SAS and Stata epoch, and 161,152 days after the SPSS epoch.
@pytest.mark.parametrize(
    ("suffix", "write_file", "display_format", "raw_value", "expected"),
    [
        ("dta", pyreadstat.write_dta, "%tdNN/DD/CCYY", 23_377, "2024-01-02"),
        ("dta", pyreadstat.write_dta, "%tcDDmonCCYY_HH:MM", 23_377.75 * 86_400_000, "2024-01-02T18:00:00"),
        ("xpt", pyreadstat.write_xport, "WORDDATE18", 23_377, "2024-01-02"),
        ("xpt", pyreadstat.write_xport, "DTDATE9", 23_377.75 * 86_400, "2024-01-02"),
        ("xpt", pyreadstat.write_xport, "DATETIME20", 23_377.75 * 86_400, "2024-01-02T18:00:00"),
        ("sav", pyreadstat.write_sav, "ADATE10", 161_152 * 86_400, "2024-01-02"),
    ],
)
def test_statistical_date_is_decoded_by_display_format(
    field_office, tmp_path, suffix, write_file, display_format, raw_value, expected
):
    frame = pd.DataFrame({"case_id": ["x"], "called_at": float(raw_value), "outcome": "contact"})
    write_file(frame, path := tmp_path / f"calls.{suffix}", variable_format={"called_at": display_format})
    field_office.import_files(path)
    assert field_office.list_rows("calls", "called_at") == [expected]


def test_workbook_imports_each_worksheet_with_typed_cells(field_office):
    workbook = build_workbook(
        Notes=[["Read me first"], ["Ask the office"]],
        Visits=[["Case", "Date", "Time", "Result"], [7, date(2024, 1, 2), time(18, 5), "No answer"]],
        Time=[["interviewer_id", "date", "hours"], ["a", datetime(2024, 1, 2), timedelta(hours=7, minutes=45)]],
    )
    field_office.import_files(field_office.write_file("week.xlsx", workbook))
    assert field_office.list_rows("calls", "case_id", "called_at", "outcome") == [
        ("7", "2024-01-02T18:05:00", "noncontact")
    ]
    assert field_office.list_rows("timesheets", "date", "hours") == [(date(2024, 1, 2), 7.75)]


def test_two_worksheets_for_one_table_require_sheet_option(field_office):
    worksheets = {name: [["interviewer_id", "team"], ["a", name]] for name in ("Draft", "Final")}
    path = field_office.write_file("staff.xlsx", build_workbook(**worksheets))
    with assert_file_rejected("ambiguous-worksheet", match="Draft, Final"):
        field_office.import_files(path)
    field_office.import_files(path, sheet="Final")
    assert field_office.list_rows("interviewers", "team") == ["Final"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-01-15T14:30", "2024-01-15T14:30:00"),
        ("2024-01-15 14:30:05.123", "2024-01-15T14:30:05"),
        ("2024-01-15", "2024-01-15"),
        ("2024-01-15 00:00", "2024-01-15T00:00:00"),
        ("2024-01-15T14:30:00-05:00", "2024-01-15T19:30:00Z"),
        ("2024-01-15 14:30:00 UTC", "2024-01-15T14:30:00Z"),
        ("2024/1/15 2:30 pm", "2024-01-15T14:30:00"),
        ("Jan 15, 2024 12:26:24 AM", "2024-01-15T00:26:24"),
        ("Monday, 15th January 2024", "2024-01-15"),
        ("15-Jan-24", "2024-01-15"),
        ("3. März 2024", "2024-03-03"),
        ("15JAN2024:14:30:00", "2024-01-15T14:30:00"),
        ("02.01.2024 14:30", "2024-01-02T14:30:00"),
        ("20240115", "2024-01-15"),
        ("45306.75", "2024-01-15T18:00:00"),
        ("1705329000", "2024-01-15T14:30:00Z"),
    ],
)
def test_call_time_formats_are_parsed(field_office, text, expected):
    field_office.import_files(calls=f'{CALLS_HEADER}1,a,"{text}",contact\n')
    assert field_office.list_rows("calls", "called_at") == [expected]


@pytest.mark.parametrize("text", ["2024-02-30", "2024-01-15 25:00", "15 Foo 2024", "0001-01-01", "12", "2024-01"])
def test_invalid_date_is_rejected(field_office, text):
    with assert_file_rejected("invalid-date", line=2, column="called_at", value=text):
        field_office.import_files(calls=f"{CALLS_HEADER}1,a,{text},contact\n")


def test_duration_formats_are_parsed(field_office):
    spellings = ["7.5", "7:30", "07:30:00", "7h 30m", "7h30", "7.5 hours", "450 min", '"7,5"', "PT7H30M", "７.５"]
    field_office.import_files(
        timesheets=TIMESHEETS_HEADER + "".join(f"p{n},2024-01-02,{text}\n" for n, text in enumerate(spellings))
    )
    assert field_office.list_rows("timesheets", "hours") == [7.5] * len(spellings)


def test_date_order_is_inferred_from_one_unambiguous_date(field_office):
    field_office.import_files(timesheets=f"{TIMESHEETS_HEADER}a,03/02/2024,1\na,13/02/2024,1\n")
    assert field_office.list_rows("timesheets", "date") == [date(2024, 2, 3), date(2024, 2, 13)]


def test_date_order_is_inferred_from_waves(field_office):
    field_office.import_files(waves=WAVES_CSV, timesheets=f"{TIMESHEETS_HEADER}a,02/05/2024,1\na,02/06/2024,1\n")
    assert field_office.list_rows("timesheets", "date") == [date(2024, 2, 5), date(2024, 2, 6)]


@pytest.mark.parametrize("extra_rows", ["", "a,13/02/2024,1\na,02/14/2024,1\n"])
def test_ambiguous_date_order_requires_option(field_office, extra_rows):
    with assert_file_rejected("ambiguous-date-order", line=2, column="date", value="03/02/2024"):
        field_office.import_files(
            waves=WAVES_CSV, timesheets=f"{TIMESHEETS_HEADER}a,03/02/2024,1\n{extra_rows}", good_rows=True
        )
    field_office.import_files(timesheets=f"{TIMESHEETS_HEADER}a,03/02/2024,1\n", date_order="month-first")
    assert field_office.list_rows("timesheets", "date") == [date(2024, 3, 2)]


def test_ambiguous_decimal_mark_is_inferred_from_file_or_rejected(field_office):
    waves = "wave;start_date;weeks;budget;phase2_fraction\nQ1;2024-01-01;12;110.000;{}\n"
    with assert_file_rejected("ambiguous-decimal-mark", value="110.000"):
        field_office.import_files(waves=waves.format(""))
    field_office.import_files(waves=waves.format("0,5"))
    assert field_office.list_rows("waves", "budget", "phase2_fraction") == [(110_000, 0.5)]


def test_covariate_numbers_are_normalized_and_codes_preserved(field_office):
    field_office.import_files(cases="wave;case_id;Income Band;area;tenure\nQ1;1;1.200,50;007;NA\nQ1;2;NA;010;own\n")
    assert field_office.list_rows("cases", "income_band", "area", "tenure") == [
        ("1200.5", "007", "NA"),
        (None, "010", "own"),
    ]


def test_error_line_numbers_count_titles_blank_lines_and_multiline_cells(field_office):
    text = 'Title\n\ninterviewer_id,name,hourly_rate\na,"Two\nlines",1\n\nb,x\nc,y,lots\n'
    with pytest.raises(InvalidFileError) as rejection:
        field_office.import_files(interviewers=text)
    assert [(error["file"], error["line"], error["column"], error["value"]) for error in rejection.value.errors] == [
        ("interviewers.csv", 7, None, None),
        ("interviewers.csv", 8, "hourly_rate", "lots"),
    ]
    assert get_counts(field_office.import_files(interviewers=text, good_rows=True)) == {"added": 1, "held_back": 2}


def test_duplicates_are_detected_across_csv_blocks(field_office, monkeypatch):
    monkeypatch.setattr(csv_reader, "MIN_HIGH_CARDINALITY", 1)
    monkeypatch.setattr(csv_reader, "BLOCK_BYTES", 256)
    rows = "".join(f"c{n},x{n},a,2024-01-02 10:{n:02},contact\n" for n in range(40))
    assert get_counts(field_office.import_files(calls=f"call_id,{CALLS_HEADER}{rows}{rows}")) == {
        "added": 40,
        "duplicate": 40,
    }


def test_unclosed_quote_is_rejected(field_office):
    with assert_file_rejected("malformed-row", line=2):
        field_office.import_files(interviewers='interviewer_id,name\na,"Ann\nb,Bo\nc,Cy\n')


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.zip", "a.csv.gz", "a.parquet", "a.sav", "a.sas7bdat", "a.json"])
@pytest.mark.parametrize("content", [b"", bytes(range(256)) * 9])
def test_empty_or_corrupt_file_is_rejected_with_file_name(field_office, name, content):
    with pytest.raises(InvalidFileError, match=name.removesuffix(".gz")):
        field_office.import_files(field_office.write_file(name, content))


@pytest.mark.parametrize(
    ("limit_name", "limit", "name", "content"),
    [
        ("bytes in a file", 10, "staff.csv", ROSTER_CSV),
        ("bytes once unpacked", 1000, "staff.csv.gz", gzip.compress(b"a" * 5000)),
        ("bytes once unpacked", 1000, "staff.zip", build_zip({"staff.csv": "a" * 5000})),
        ("rows", 1, "staff.csv", ROSTER_CSV),
        ("columns", 3, "staff.csv", ROSTER_CSV),
        ("characters in a cell", 15, "staff.csv", ROSTER_CSV + "a,a very long name indeed,,\n"),
        ("cells in a sheet", 5, "staff.xlsx", build_workbook(Staff=[ROSTER_FRAME.columns, *ROSTER_ROWS])),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "",
)
def test_oversized_input_is_rejected_with_limit(field_office, monkeypatch, limit_name, limit, name, content):
    monkeypatch.setitem(limits.LIMITS, limit_name, limit)
    with raises_reason(LimitExceededError, "limit-exceeded") as raised:
        field_office.import_files(field_office.write_file(name, content))
    assert f"{limit:,} {limit_name}" in raised.value.detail


def test_notes_worksheet_is_ignored_when_file_name_suggests_table(field_office):
    hours = [["interviewer_id", "date", "hours"], ["a", date(2024, 1, 2), 7.5]]
    view = field_office.import_files(
        field_office.write_file("timesheets.xlsx", build_workbook(Notes=[["Read me"], ["Ask payroll"]], Sheet1=hours))
    )
    assert field_office.list_rows("timesheets", "hours") == [7.5]
    assert ["Not imported, since it lacks columns."] in [report.notes for report in view.files]


def test_formula_error_is_rejected_and_keeps_stored_value(field_office):
    field_office.import_files(interviewers=ROSTER_CSV)
    with Workbook(path := field_office.write_file("interviewers.xlsx", "")) as workbook:
        worksheet = workbook.add_worksheet()
        worksheet.write_column(0, 0, ["interviewer_id", "0007"])
        worksheet.write(0, 1, "hourly_rate")
        worksheet.write_formula(1, 1, "=1/0", None, "#DIV/0!")
    with assert_file_rejected("invalid-number", line=2, column="hourly_rate", value="#DIV/0!"):
        field_office.import_files(path)
    assert list_interviewers(field_office) == ROSTER_ROWS
