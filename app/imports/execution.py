"""Execution of an import plan in a single transaction: either everything is stored, or nothing."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import reduce
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from fieldcast.app.core.errors import ConflictError
from fieldcast.app.imports.archives import list_source_files
from fieldcast.app.imports.diff import compute_diff
from fieldcast.app.imports.held_rows import build_held_rows_archive
from fieldcast.app.imports.import_plan import ImportPlan, build_import_plan, build_saved_layouts
from fieldcast.app.imports.options import ImportOptions
from fieldcast.app.imports.reports import FileReport, ImportRejectedError, RowError
from fieldcast.app.imports.settings_changes import iter_setting_changes, merge_settings
from fieldcast.app.records import journal
from fieldcast.app.records.tables import Import
from fieldcast.app.surveys.service import lock_survey, mark_survey_changed, parse_settings, save_settings
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.models.progress import ProgressCallback, ignore_progress, scale_progress


def import_paths(
    session: Session,
    survey: SurveyRow,
    paths: Sequence[Path],
    author: str,
    options: ImportOptions | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Import:
    """Import the files and directories at `paths`, and return the history record."""
    title = ", ".join(Path(path).resolve().name for path in paths)
    import_row = Import(survey_id=survey.id, made_by=author, title=title)
    sources = list_source_files([Path(path) for path in paths])
    plan = build_import_plan(session, survey, sources, options or ImportOptions(), progress)
    return execute_import(session, survey, plan, import_row, progress)


def list_blocking_errors(plan: ImportPlan) -> list[RowError]:
    """Return the errors that prevent `plan` from being stored under its options."""
    errors = list(
        {str(error): error for source_table in plan.source_tables for error in source_table.blocking_errors}.values()
    )
    invalid_results = [
        source_table.validation
        for source_table in plan.source_tables
        if source_table.validation and source_table.validation.invalid_row_count
    ]
    if invalid_results and plan.options.replace and plan.options.good_rows:
        problem = "a file with bad rows cannot replace stored rows, since their stored versions would be lost"
        errors.append(
            RowError(
                invalid_results[0].errors.mapped_rows.grid.name,
                problem,
                "Correct the rows, or import without replacing.",
                reason="replace-with-invalid-rows",
            )
        )
    if plan.options.replace or not plan.options.good_rows:
        errors += [error for result in invalid_results for error in result.errors.list_errors()]
    if (
        not errors
        and not plan.settings_files
        and not any(source_table.validation for source_table in plan.source_tables)
    ):
        errors.append(
            RowError(
                "The import",
                "there is no table among the files",
                "Give CSV, xlsx or other data files.",
                reason="no-tables",
            )
        )
    return errors


def raise_if_blocked(plan: ImportPlan) -> None:
    if errors := list_blocking_errors(plan):
        has_only_row_errors = not list_blocking_errors(
            replace(plan, options=plan.options.model_copy(update={"good_rows": True}))
        )
        raise ImportRejectedError(
            *errors,
            advice="To store the good rows and hold back the rest, set the option good_rows." * has_only_row_errors,
        )


def execute_import(
    session: Session,
    survey: SurveyRow,
    plan: ImportPlan,
    import_row: Import,
    progress: ProgressCallback = ignore_progress,
) -> Import:
    """Store the plan's rows and settings under `import_row`. Empties `plan.source_tables` to free memory."""
    raise_if_blocked(plan)
    progress(0.5, "Comparing with the stored rows")
    begin_import(session, survey, import_row)
    try:
        diff = compute_diff(session, survey, plan, import_row.id)
    except ImportRejectedError:
        # A form handler can display the error and still commit the transaction.
        session.delete(import_row)
        raise
    reports = (
        diff.reports.get(index) or FileReport(source_table.name, "", notes=source_table.notes)
        for index, source_table in enumerate(plan.source_tables)
    )
    import_row.files = (
        [asdict(reduce(FileReport.combine, reports))] if plan.is_single_batch else list(map(asdict, reports))
    )
    import_row.held_rows = build_held_rows_archive(
        [source_table.validation for source_table in plan.source_tables if source_table.validation]
    )
    saved_layouts = build_saved_layouts(plan)
    updates = merge_settings(plan.settings, {"layouts": saved_layouts}) if saved_layouts else plan.settings
    plan.source_tables.clear()

    settings = merge_settings(survey.stored_settings, updates)
    import_row.settings_changes = list(iter_setting_changes(survey.stored_settings, updates))
    if any(
        path[0] != "layouts" and old_value != new_value for path, old_value, new_value in import_row.settings_changes
    ):
        import_row.changed = True
        save_settings(session, survey, parse_settings(settings))
    elif import_row.settings_changes:
        # A saved mapping affects no result, so it must not trigger a refit.
        survey.stored_settings = settings
    store_changes(session, survey, diff.changes, import_row, scale_progress(progress, 0.55, 1))
    return import_row


def require_import_state(session: Session, import_row: Import, *expected_states: str) -> None:
    """Raise `ConflictError` if a concurrent request has moved the import out of `expected_states`."""
    state = session.scalar(select(Import.state).filter_by(id=import_row.id))
    if state not in expected_states:
        detail = f"Import {import_row.id} has already been processed: its state is '{state or 'discarded'}'."
        raise ConflictError(detail, reason="import-already-processed")


def begin_import(session: Session, survey: SurveyRow, import_row: Import) -> None:
    """Lock the survey, mark `import_row` as done, and flush it so that it has an id."""
    lock_survey(session, survey)
    if import_row.id:
        require_import_state(session, import_row, "draft", "queued")
    import_row.state = "done"
    session.add(import_row)
    session.flush()


def store_changes(
    session: Session,
    survey: SurveyRow,
    changes: list[journal.TableChange],
    import_row: Import,
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Journal `changes` even if they have no effect, so that their rows survive the undo of an earlier import."""
    for index, change in enumerate(changes):
        table_progress = scale_progress(progress, index / len(changes), (index + 1) / len(changes))
        journal.store_change(session, survey, change, import_row.id, table_progress)
    if any(change.has_effect for change in changes):
        import_row.changed = True
        mark_survey_changed(session, survey)
    session.flush()
