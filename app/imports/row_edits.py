"""Row changes from forms and the API, with the same validation, history and undo as file imports."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from sqlalchemy.orm import Session

from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.imports.execution import begin_import, execute_import, list_blocking_errors, store_changes
from fieldcast.app.imports.grid import build_grid_from_records
from fieldcast.app.imports.import_plan import ImportPlan, resolve_source_table, validate_source_tables
from fieldcast.app.imports.options import ImportOptions
from fieldcast.app.imports.reports import FileReport, ImportRejectedError
from fieldcast.app.records import journal
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS
from fieldcast.app.records.tables import Import
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.models.survey.layout import FileLayout
from fieldcast.models.survey.settings import SurveySettings

Rows = Sequence[Mapping[str, Any]]


def push_rows(
    session: Session, survey: SurveyRow, table: str, rows: Rows, author: str, options: ImportOptions
) -> Import:
    """Import rows that use the field office's column names and codes. The survey's mappings apply."""
    plan = _build_row_plan(session, survey, table, rows, options, survey.settings)
    return execute_import(session, survey, plan, Import(survey_id=survey.id, made_by=author, title=f"Rows of {table}"))


def edit_rows(session: Session, survey: SurveyRow, table: str, rows: Rows, author: str) -> Import:
    """Upsert rows that hold their key and the columns to set. None or "" clears a value."""
    import_row = Import(survey_id=survey.id, made_by=author, title=f"Edit of {table}")
    try:
        return execute_import(session, survey, _build_unmapped_plan(session, survey, table, rows), import_row)
    except ImportRejectedError as rejection:
        raise _to_form_error(rejection) from None


def delete_rows(session: Session, survey: SurveyRow, table: str, keys: Rows, author: str) -> Import:
    """Delete the rows identified by `keys`. Calls match by `call_id` if all have one, else by all columns."""
    schema = TABLE_SCHEMAS[table]
    # Keys go through normal row validation, so the other required columns need placeholder values.
    placeholders: dict[str, dict[str, Any]] = {
        "timesheets": {"hours": 0},
        "calls": {"case_id": "0", "called_at": "2000-01-01", "outcome": "contact"},
    }
    matches_by_key = table != "calls" or (bool(keys) and all(key.get("call_id") for key in keys))
    rows = [
        {name: key.get(name) for name in schema.key} | placeholders.get(table, {}) if matches_by_key else key
        for key in keys
    ]
    plan = _build_unmapped_plan(session, survey, table, rows)
    if errors := list_blocking_errors(plan):
        raise _to_form_error(ImportRejectedError(*errors))
    parsed_statements = [
        source_table.validation.statement for source_table in plan.source_tables if source_table.validation
    ]
    if matches_by_key and not all(
        name in statement.rows.column_names and not statement.rows[name].null_count
        for statement in parsed_statements
        for name in schema.key
    ):
        raise InvalidInputError(
            f"Each row to delete from {table} requires {' and '.join(schema.key)}.", reason="missing-value"
        )
    statements = [
        replace(
            statement, action="delete", rows=statement.rows.select(schema.key) if matches_by_key else statement.rows
        )
        for statement in parsed_statements
    ]
    import_row = Import(survey_id=survey.id, made_by=author, title=f"Deletion from {table}")
    begin_import(session, survey, import_row)
    change = journal.compute_change(session, survey, statements, import_row.id)
    import_row.files = [asdict(FileReport("rows", table, removed=len(change.deleted_ids)))]
    store_changes(session, survey, [change], import_row)
    return import_row


def _build_unmapped_plan(session: Session, survey: SurveyRow, table: str, rows: Rows) -> ImportPlan:
    """Build a plan for rows with canonical names and exact ids, ignoring the survey's mappings."""
    options = ImportOptions(layout=FileLayout(exact_ids=True))
    return _build_row_plan(session, survey, table, rows, options, SurveySettings(timezone=survey.settings.timezone))


def _build_row_plan(
    session: Session, survey: SurveyRow, table: str, rows: Rows, options: ImportOptions, settings: SurveySettings
) -> ImportPlan:
    schema = TABLE_SCHEMAS[table]
    options = options.model_copy(update={"layout": options.layout.with_changes(table=table)})
    # Rows are grouped by their set of columns, so that a column omitted from a row keeps its stored value.
    indices_by_columns = defaultdict(list)
    for index, row in enumerate(rows):
        indices_by_columns[frozenset(() if schema.date_column else row)].append(index)
    grids = [
        build_grid_from_records("rows", [rows[index] for index in indices]) for indices in indices_by_columns.values()
    ]
    grids = [
        replace(grid, line_numbers=np.array(indices)[grid.line_numbers - 1] + 1)
        for grid, indices in zip(grids, indices_by_columns.values(), strict=True)
    ]
    if not grids:
        grids = [build_grid_from_records("rows", [dict.fromkeys(schema.required_columns)])]
    plan = ImportPlan(options, [resolve_source_table(grid, settings, options) for grid in grids], is_single_batch=True)
    validate_source_tables(session, survey, plan, settings, is_partial=not schema.date_column)
    return plan


def _to_form_error(rejection: ImportRejectedError) -> InvalidInputError:
    errors = [
        {"loc": (error.column or "",), "msg": f"{error.message}. {error.remedy}"} for error in rejection.row_errors
    ]
    form_error = InvalidInputError.from_validation_errors(errors)
    form_error.reason = rejection.reason
    return form_error
