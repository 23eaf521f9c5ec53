"""Property and fuzz tests: stored rows do not depend on row order, file splits, format or undone imports."""

import csv
import json
import os
import random
from contextlib import suppress
from datetime import date, datetime, timedelta
from io import StringIO

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from fieldcast.app.core.errors import AppError
from fieldcast.app.imports.table_detection import get_component_columns
from fieldcast.app.records.quality import get_quality_findings
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS
from tests.support.field_office import WAVES_CSV, FieldOffice
from tests.support.file_builders import build_workbook

# Shrinking a failure would take minutes, since every example is a real import.
fast_settings = settings(
    max_examples=10, derandomize=True, deadline=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
interviewer_ids, case_ids = st.sampled_from(["007", "008", "Zoë"]), st.sampled_from(["0100", "0101", "A-1", "b, c"])
dates = st.integers(0, 30).map(lambda n: date(2024, 1, 1) + timedelta(n))
timestamps = st.builds(lambda day, hour: datetime(*day.timetuple()[:3], hour, 5), dates, st.integers(0, 23))
amounts = st.integers(0, 960).map(lambda n: n / 100)


def build_rows_strategy(unique_by=None, **columns):
    return st.lists(st.fixed_dictionaries(columns), min_size=1, max_size=8, unique_by=unique_by)


STRATEGY_BY_TABLE = {
    "calls": build_rows_strategy(
        case_id=case_ids,
        interviewer_id=st.none() | interviewer_ids,
        called_at=timestamps,
        outcome=st.sampled_from(["contact", "refusal"]),
    ),
    "timesheets": build_rows_strategy(
        interviewer_id=interviewer_ids, date=dates, hours=amounts, activity=st.sampled_from(["field", "other"])
    ),
    "cases": build_rows_strategy(
        lambda row: row["case_id"], wave=st.just("Q1"), case_id=case_ids, size=st.none() | amounts
    ),
}
FILE_STYLES = [
    (",", ".", "%Y-%m-%d", "utf-8", "\n"),
    (";", ",", "%d.%m.%Y", "utf-8-sig", "\r\n"),
    ("\t", ",", "%d %b %Y", "utf-16", "\r\n"),
    ("|", ".", "%Y/%m/%d", "utf-8", "\r"),
    "xlsx",
]
"""(delimiter, decimal mark, date format, encoding, line terminator), or "xlsx"."""


def write_table_file(field_office, table, rows, style=FILE_STYLES[0], names=None):
    names = names or list(rows[0])
    cells = [[row[name] for name in names] for row in rows]
    if style == "xlsx":
        return field_office.write_file(
            f"{table}.xlsx", build_workbook(Sheet1=[["An export"], [], [name.upper() for name in names], *cells])
        )
    delimiter, decimal_mark, date_format, encoding, line_terminator = style
    formatters = {
        date: f"{{:{date_format}}}".format,
        datetime: f"{{:{date_format} %H:%M}}".format,
        float: lambda x: str(x).replace(".", decimal_mark),
    }
    cells = [[cell and formatters.get(type(cell), str)(cell) for cell in row] for row in cells]
    csv.writer(text := StringIO(), delimiter=delimiter, lineterminator=line_terminator).writerows([names, *cells])
    return field_office.write_file(f"{table}.csv", text.getvalue().encode(encoding))


@fast_settings
@given(st.data())
def test_import_is_invariant_to_order_splits_duplicates_and_format(any_field_office, data):
    reference_office, shuffled_office = FieldOffice(any_field_office.directory), FieldOffice(any_field_office.directory)
    paths = []
    for table, strategy in STRATEGY_BY_TABLE.items():
        rows = data.draw(strategy)
        reference_office.import_files(write_table_file(reference_office, table, rows))
        parts, part_by_day = {}, {}
        for row in data.draw(st.permutations(rows)):
            part = data.draw(st.integers(0, 1))
            # An interviewer's day is never split between files.
            part = part_by_day.setdefault((row["interviewer_id"], row["date"]), part) if "date" in row else part
            parts.setdefault(part, []).append(row)
        for part in parts.values():
            names = data.draw(st.permutations(list(part[0])))
            paths += [
                write_table_file(shuffled_office, table, part, data.draw(st.sampled_from(FILE_STYLES)), names)
                for _ in range(data.draw(st.integers(1, 2)))
            ]
    paths, split_index = data.draw(st.permutations(paths)), data.draw(st.integers(1, 2))
    shuffled_office.import_files(*paths[:split_index])
    shuffled_office.import_files(*paths[split_index:])
    assert shuffled_office.dump_tables() == reference_office.dump_tables()


@fast_settings
@given(st.data(), st.sampled_from(list(STRATEGY_BY_TABLE)))
def test_undo_in_any_order_equals_omitting_imports(any_field_office, data, table):
    undo_office, reference_office = FieldOffice(any_field_office.directory), FieldOffice(any_field_office.directory)
    common_rows = data.draw(STRATEGY_BY_TABLE[table])
    imports = []
    for _ in range(4):
        rows = data.draw(STRATEGY_BY_TABLE[table] | st.just(common_rows) | st.just(common_rows[:2]))
        path, replace = write_table_file(undo_office, table, rows), data.draw(st.booleans())
        imports.append((undo_office.import_files(path, replace=replace), path, replace))
    undone_indices = data.draw(st.lists(st.integers(0, len(imports) - 1), min_size=1, max_size=2, unique=True))
    for index in undone_indices:
        undo_office.undo_import(imports[index][0])
    for index, (_, path, replace) in enumerate(imports):
        if index not in undone_indices:
            reference_office.import_files(path, replace=replace)
    assert (
        undo_office.list_rows(table) == []
        if len(undone_indices) == len(imports)
        else undo_office.dump_tables() == reference_office.dump_tables()
    )


FUZZ_VALUES = [
    None,
    "",
    "NA",
    "0",
    "007",
    "-1",
    "1e400",
    "1,234",
    "1.234,5",
    "7:75",
    "50%",
    "1/0",
    "2024-01-02",
    "02/01/2024",
]
FUZZ_VALUES += [
    "2024-01-02T10:00+99:99",
    "9999-12-31",
    "45293.5",
    "contact",
    "skip",
    "\0",
    "\ud800",
    "٣",
    "²",
    "=1",
    "x" * 300,
]
FUZZ_VALUES += [True, 10**30, 1.5, float("inf"), "Q1", "#N/A", "1" * 5000]
VALID_VALUE_BY_TYPE = {"id": "007", "date": "2024-01-02", "timestamp": "2024-01-02 10:00", "choice": "contact"}


def generate_fuzz_rows(rng, table):
    """Generate mostly valid rows, so that the fuzzed cells reach the later validation stages."""
    fields = [field for field in TABLE_SCHEMAS[table].fields if field.is_required or rng.random() < 0.4]
    row = {
        field.name: VALID_VALUE_BY_TYPE.get(field.data_type, "1") if field.name not in ("mode", "activity") else "other"
        for field in fields
    }
    names = [*row, *get_component_columns(table), "own", "id", "case", "Ünï", "#id", ""]
    return [
        row | {rng.choice(names): rng.choice(FUZZ_VALUES) for _ in range(rng.randrange(3))}
        for _ in range(rng.randrange(4))
    ]


def test_fuzzed_rows_are_stored_or_rejected_without_crash(any_field_office):
    rng = random.Random(int(os.environ.get("JUNK_SEED", "1")))
    any_field_office.import_files(waves=WAVES_CSV)
    for _ in range(int(os.environ.get("JUNK_ROUNDS", "60"))):
        rows = generate_fuzz_rows(rng, table := rng.choice(list(TABLE_SCHEMAS)))
        options = rng.choice([{}, {"good_rows": True}, {"good_rows": True, "wave": "Q1"}, {"replace": True}])
        with suppress(AppError):
            if rng.random() < 0.15:
                any_field_office.delete_rows(table, *rows)
            elif (
                view := any_field_office.import_files(
                    any_field_office.write_file(f"{table}.json", json.dumps(rows)), **options
                )
            ).changed and rng.random() < 0.3:
                any_field_office.undo_import(view)
    assert any(any_field_office.dump_tables().values())
    any_field_office.load_survey()
    get_quality_findings(any_field_office.survey_row)
