"""The preview of a draft import on the mapping page."""

from typing import Any

from sqlalchemy.orm import Session

from fieldcast.app.core.errors import InvalidFileError, LimitExceededError
from fieldcast.app.imports.diff import compute_diff
from fieldcast.app.imports.execution import list_blocking_errors
from fieldcast.app.imports.history import list_changed_settings
from fieldcast.app.imports.import_plan import ImportPlan, SourceTable
from fieldcast.app.imports.mapping_form import FileForm, build_file_form
from fieldcast.app.imports.options import ImportOptions
from fieldcast.app.imports.reports import FileReport
from fieldcast.app.imports.settings_changes import iter_setting_changes, merge_settings
from fieldcast.app.imports.upload_service import build_draft_plan
from fieldcast.app.imports.validation_context import ValidationContext
from fieldcast.app.records.quarantine import load_waves
from fieldcast.app.records.queries import list_current_rows
from fieldcast.app.records.tables import Import
from fieldcast.app.surveys.service import parse_settings
from fieldcast.app.surveys.tables import SurveyRow


def build_preview_context(session: Session, survey: SurveyRow, import_row: Import) -> dict[str, Any]:
    """Return the template variables of `imports/draft.html`."""
    plan, reports, rejection_message = ImportPlan(ImportOptions(**import_row.options)), dict[int, FileReport](), None
    try:
        plan = build_draft_plan(session, survey, import_row)
        reports = compute_diff(session, survey, plan).reports
    except (InvalidFileError, LimitExceededError) as error:
        rejection_message = error.detail
    merged_settings = merge_settings(survey.stored_settings, plan.settings)
    settings = parse_settings(merged_settings)
    statements = [source_table.validation.statement for source_table in plan.source_tables if source_table.validation]
    context = ValidationContext(session, survey, settings, load_waves(session, survey))
    waves = sorted(
        {
            *context.waves["wave"].to_pylist(),
            *(wave for statement in statements if statement.table == "waves" for wave in statement.list_ids("wave")),
        }
    )
    interviewer_names = {
        row["interviewer_id"]: row["name"] for row in list_current_rows(session, survey, "interviewers")
    }
    interviewer_ids = context.load_interviewer_ids()

    def build_form(source_table: SourceTable) -> FileForm | None:
        # A file's ids are compared with the stored ids and with those in the other roster and call files.
        other_statements = (
            statement
            for statement in statements
            if statement.table in {"interviewers", "calls"} - {source_table.layout.table}
        )
        known_ids = sorted(
            interviewer_ids.union(*(statement.list_ids("interviewer_id") for statement in other_statements))
        )
        id_labels = {
            "wave": {wave: wave for wave in waves},
            "interviewer_id": {
                interviewer_id: f"{interviewer_id} ({interviewer_names[interviewer_id]})"
                if interviewer_names.get(interviewer_id)
                else interviewer_id
                for interviewer_id in known_ids
            },
        }
        return (
            None
            if source_table.grid is None
            else build_file_form(source_table, source_table.grid, settings.outcomes, id_labels)
        )

    return {
        "plan": plan,
        "files": [
            (source_table, build_form(source_table), reports.get(index))
            for index, source_table in enumerate(plan.source_tables)
        ],
        "reports": list(reports.values()),
        "rejection_message": rejection_message,
        "is_blocked": bool(rejection_message or list_blocking_errors(plan)),
        "blocked_file_count": sum(bool(source_table.blocking_errors) for source_table in plan.source_tables),
        "invalid_row_count": sum(
            source_table.validation.invalid_row_count for source_table in plan.source_tables if source_table.validation
        ),
        "waves": waves,
        "settings_changed": list_changed_settings(iter_setting_changes(survey.stored_settings, plan.settings)),
    }
