"""Routes an upload to an immediate import, a draft for review, or a background job."""

from collections.abc import Sequence
from dataclasses import asdict

from sqlalchemy import select
from sqlalchemy.orm import Session

from fieldcast.app.core.database import begin_transaction, utc_now
from fieldcast.app.core.errors import ConflictError, InvalidFileError, LimitExceededError
from fieldcast.app.imports.archives import SourceFile, is_large
from fieldcast.app.imports.execution import execute_import, list_blocking_errors, raise_if_blocked, require_import_state
from fieldcast.app.imports.import_plan import ImportPlan, build_import_plan
from fieldcast.app.imports.options import ImportOptions
from fieldcast.app.imports.reports import FileReport
from fieldcast.app.imports.upload_storage import discard_upload, open_stored_upload, store_upload
from fieldcast.app.jobs.queue import enqueue_job
from fieldcast.app.jobs.tables import ACTIVE_STATES, Job
from fieldcast.app.records.tables import Import
from fieldcast.app.surveys.service import lock_survey
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.models.progress import ProgressCallback


def import_upload(
    session: Session, survey: SurveyRow, sources: Sequence[SourceFile], options: ImportOptions, author: str
) -> Import:
    """Import or enqueue an API upload. Files that are not large are validated first, so errors raise here."""
    import_row = _build_import_row(survey, sources, options, author)
    _execute_or_enqueue(
        session,
        survey,
        sources,
        import_row,
        None if is_large(sources) else build_import_plan(session, survey, sources, options),
    )
    return import_row


def receive_upload(
    session: Session, survey: SurveyRow, sources: Sequence[SourceFile], author: str, *, force_preview: bool
) -> Import:
    """Import a browser upload directly if every file is valid and has a saved layout; else store a draft."""
    import_row = _build_import_row(survey, sources, ImportOptions(), author)
    if not force_preview and survey.settings.layouts:
        plan = build_import_plan(session, survey, sources, ImportOptions(), sample_large_files=True)
        if (
            not plan.settings_files
            and not list_blocking_errors(plan)
            and all(source_table.saved_layout_name or source_table.is_ignored for source_table in plan.source_tables)
        ):
            _execute_or_enqueue(session, survey, sources, import_row, None if is_large(sources) else plan)
            return import_row
    store_upload(session, import_row, sources)
    return import_row


def build_draft_plan(session: Session, survey: SurveyRow, import_row: Import) -> ImportPlan:
    with open_stored_upload(session, import_row) as sources:
        return build_import_plan(
            session, survey, sources, ImportOptions(**import_row.options), is_interactive=True, sample_large_files=True
        )


def confirm_draft(session: Session, survey: SurveyRow, import_row: Import, author: str) -> bool:
    """Import a draft as previewed and save its layouts. Return False if it has blocking errors."""
    with open_stored_upload(session, import_row) as sources:
        plan = build_import_plan(
            session, survey, sources, ImportOptions(**import_row.options), is_interactive=True, sample_large_files=True
        )
        if list_blocking_errors(plan):
            return False
        import_row.made_by, import_row.created_at = author, utc_now()
        plan.options.chosen = {
            source_table.name: source_table.layout for source_table in plan.source_tables if source_table.validation
        }
        import_row.options = plan.options.model_dump(mode="json", exclude_defaults=True)
        _execute_or_enqueue(session, survey, sources, import_row, None if is_large(sources) else plan)
    return True


def _build_import_row(survey: SurveyRow, sources: Sequence[SourceFile], options: ImportOptions, author: str) -> Import:
    title, options_json = (
        ", ".join(source.name for source in sources),
        options.model_dump(mode="json", exclude_defaults=True),
    )
    return Import(survey_id=survey.id, made_by=author, title=title[:300], state="draft", options=options_json)


def _execute_or_enqueue(
    session: Session, survey: SurveyRow, sources: Sequence[SourceFile], import_row: Import, plan: ImportPlan | None
) -> None:
    """Execute `plan`, or enqueue a job if it is None or sampled, or if an earlier import job is open."""
    if plan:
        raise_if_blocked(plan)
    # Imports must apply in order: a correction cannot run before the large file that it corrects.
    open_job_id = session.scalar(
        select(Job.id).filter_by(kind="import", survey_id=survey.id).where(Job.state.in_(ACTIVE_STATES))
    )
    is_stored = import_row.id is not None
    if plan and not plan.is_sampled and not open_job_id:
        execute_import(session, survey, plan, import_row)
        if is_stored:
            discard_upload(session, import_row)
        return
    lock_survey(session, survey)
    if not is_stored:
        store_upload(session, import_row, sources)
    else:
        require_import_state(session, import_row, "draft")
    import_row.state = "queued"
    enqueue_job(session, "import", survey.id, import_row.id)


def run_import_job(job: Job, progress: ProgressCallback) -> None:
    """Execute a queued import. A rejection is recorded on the import in a separate transaction."""
    try:
        with begin_transaction() as session:
            import_row, survey = session.get_one(Import, job.subject_id), session.get_one(SurveyRow, job.survey_id)
            if import_row.state == "failed":
                raise ConflictError(
                    f"The files of import {import_row.id} have been deleted. Correct them and upload them again.",
                    reason="upload-deleted",
                )
            if import_row.state == "queued":
                with open_stored_upload(session, import_row) as sources:
                    plan = build_import_plan(session, survey, sources, ImportOptions(**import_row.options), progress)
                execute_import(session, survey, plan, import_row, progress)
                discard_upload(session, import_row)
    except (InvalidFileError, LimitExceededError) as error:
        with begin_transaction() as session:
            import_row = session.get_one(Import, job.subject_id)
            import_row.state, import_row.error = "failed", error.detail
            import_row.files = [asdict(FileReport(import_row.title, "", faults=list(getattr(error, "row_errors", ()))))]
            discard_upload(session, import_row)
        # Job errors appear on the jobs page and in notifications, so they must not quote cell values.
        raise InvalidFileError(
            f"Import {import_row.id} was refused, and nothing was stored. Its page gives the reasons.",
            reason=error.reason,
        ) from None
