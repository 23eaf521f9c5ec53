"""Reverts the rows and settings of one import."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from fieldcast.app.core.database import utc_now
from fieldcast.app.core.errors import ConflictError
from fieldcast.app.imports.settings_changes import revert_settings
from fieldcast.app.records import journal
from fieldcast.app.records.tables import Import
from fieldcast.app.surveys.service import lock_survey, mark_survey_changed, parse_settings, save_settings
from fieldcast.app.surveys.tables import SurveyRow


def undo_stored_import(session: Session, survey: SurveyRow, import_row: Import, author: str) -> bool:
    """Revert `import_row` and mark it as undone. Return whether any row or setting changed."""
    lock_survey(session, survey)
    session.refresh(import_row)
    if import_row.state == "undone":
        raise ConflictError(f"Import {import_row.id} is already undone.", reason="import-already-undone")
    if import_row.state != "done":
        detail = f"Import {import_row.id} cannot be undone: its state is '{import_row.state}', so it stored nothing."
        raise ConflictError(detail, reason="import-not-stored")
    has_changed = journal.revert_import(session, survey, import_row.id)
    has_changed |= _undo_settings(session, survey, import_row)
    import_row.state, import_row.undone_by, import_row.undone_at, import_row.held_rows = (
        "undone",
        author,
        utc_now(),
        None,
    )
    if has_changed:
        mark_survey_changed(session, survey)
    session.flush()
    return has_changed


def _undo_settings(session: Session, survey: SurveyRow, import_row: Import) -> bool:
    completed_query = select(Import).filter_by(survey_id=survey.id, state="done")
    later_imports = session.scalars(completed_query.where(Import.id > import_row.id)).all()
    overridden_paths = [path for item in later_imports for path, *_ in item.settings_changes]
    settings = revert_settings(
        survey.stored_settings, [item for item in import_row.settings_changes if item[0] not in overridden_paths]
    )
    # Undoing a later import of the same setting must not restore this import's value.
    original_values = {
        (*path, repr(new_value)): old_value for path, old_value, new_value in import_row.settings_changes
    }
    for item in later_imports:
        item.settings_changes = [
            [path, original_values.get((*path, repr(old_value)), old_value), new_value]
            for path, old_value, new_value in item.settings_changes
        ]
    if has_changed := settings != survey.stored_settings:
        save_settings(session, survey, parse_settings(settings))
    return has_changed
