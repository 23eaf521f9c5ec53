"""`FieldOffice`, a test driver that imports files into one survey and reads the stored rows back."""

from contextlib import contextmanager
from itertools import count

import pytest

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.core.errors import InvalidFileError
from fieldcast.app.imports import execution, row_edits, undo
from fieldcast.app.imports.history import build_import_view, get_import
from fieldcast.app.imports.options import build_import_options
from fieldcast.app.records.queries import list_current_rows, load_tables
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS
from fieldcast.app.surveys.service import get_or_create_survey
from fieldcast.models.survey.survey import build_survey

WAVES_CSV = "wave,start_date,weeks,phase2_week,budget\nQ1,2024-01-01,12,11,50000.5\n"
CALLS_HEADER = "case_id,interviewer_id,called_at,outcome\n"
TIMESHEETS_HEADER = "interviewer_id,date,hours\n"
_counter = count()


class FieldOffice:
    """Calls the import functions directly, each in its own transaction. Files are written under `directory`."""

    def __init__(self, directory, name=None):
        self.directory, self.name = directory, name or f"survey {next(_counter)}"

    def write_file(self, name, content):
        (directory := self.directory / f"files-{next(_counter)}").mkdir()
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return directory / name

    def import_files(self, *paths, **options):
        """`import_files(calls="...", replace=True)` imports calls.csv with that text; `toml` is survey.toml."""
        file_names = {table: f"{table}.csv" for table in TABLE_SCHEMAS} | {"toml": "survey.toml"}
        paths = [
            *paths,
            *(self.write_file(name, options.pop(key)) for key, name in file_names.items() if key in options),
        ]
        return self._run_import(execution.import_paths, paths, "tester", build_import_options(**options))

    def edit_rows(self, table, *rows):
        return self._run_import(row_edits.edit_rows, table, rows, "tester")

    def delete_rows(self, table, *keys):
        return self._run_import(row_edits.delete_rows, table, keys, "tester")

    def undo_import(self, view):
        with begin_transaction() as session:
            survey = get_or_create_survey(session, self.name)
            undo.undo_stored_import(session, survey, get_import(session, survey, view.import_id), "tester")

    def _run_import(self, function, *arguments):
        with begin_transaction() as session:
            return build_import_view(session, function(session, get_or_create_survey(session, self.name), *arguments))

    def list_rows(self, table, *columns):
        """Return the active rows: as dicts, as sorted tuples of `columns`, or as the sorted values of one column."""
        with begin_transaction() as session:
            rows = list_current_rows(session, get_or_create_survey(session, self.name), table)
        if not columns:
            return rows
        tuples = sorted(
            (tuple(row.get(column) for column in columns) for row in rows), key=lambda row: [*map(str, row)]
        )
        return tuples if columns[1:] else [value for (value,) in tuples]

    def dump_tables(self):
        return {
            table: sorted((sorted(row.items()) for row in self.list_rows(table)), key=str) for table in TABLE_SCHEMAS
        }

    @property
    def survey_row(self):
        with begin_transaction() as session:
            return get_or_create_survey(session, self.name)

    def load_survey(self):
        with begin_transaction() as session:
            survey = get_or_create_survey(session, self.name)
            return build_survey(load_tables(session, survey), survey.settings)


def get_counts(view, file_index=-1):
    """Return one file's non-zero row counts, after asserting that they sum to the number of rows read."""
    report = [report for report in view.files if report.table][file_index]
    counts = {
        name: getattr(report, name) for name in ("added", "changed", "unchanged", "duplicate", "held_back", "skipped")
    }
    assert sum(counts.values()) == report.read
    return {name: value for name, value in (counts | {"removed": report.removed}).items() if value}


@contextmanager
def assert_file_rejected(reason, *, match=None, **expected_fields):
    """Assert a `bad-file` error whose first entry has `reason` and `expected_fields`, such as `line` and `column`."""
    with pytest.raises(InvalidFileError, match=match) as raised:
        yield
    first_error = raised.value.errors[0]
    assert (raised.value.code, raised.value.reason, first_error["reason"]) == ("bad-file", reason, reason)
    assert {name: first_error[name] for name in expected_fields} == expected_fields
