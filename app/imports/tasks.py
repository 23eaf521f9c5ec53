"""The import job type, and the scheduled removal of abandoned uploads."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from fieldcast.app.accounts.notifications import send_failure_notice
from fieldcast.app.core.errors import ConflictError
from fieldcast.app.imports.upload_service import run_import_job
from fieldcast.app.imports.upload_storage import discard_stale_uploads
from fieldcast.app.jobs.job_types import JobType, ScheduledTask
from fieldcast.app.jobs.tables import ACTIVE_STATES, Job
from fieldcast.app.records.tables import Import


def _notify_import_failure(session: Session, job: Job, error: str) -> None:
    advice = "Nothing of it was stored. Its files are kept for a day at most; after that, upload them again."
    send_failure_notice(session, job, error, headline="an import failed", advice=advice)


def _validate_import_retry(session: Session, job: Job) -> None:
    """Reject the retry if a later import has changed rows or is queued, since it could overwrite them."""
    failed_import = session.get_one(Import, job.subject_id)
    is_pending = Import.id.in_(select(Job.subject_id).where(Job.kind == "import", Job.state.in_(ACTIVE_STATES)))
    later_imports = select(Import.id).where(
        Import.survey_id == failed_import.survey_id,
        Import.created_at > failed_import.created_at,
        (Import.changed & (Import.state == "done")) | is_pending,
    )
    if later_import_id := session.scalar(later_imports.limit(1)):
        raise ConflictError(
            f"Import {failed_import.id} could overwrite the newer data of import {later_import_id}. "
            "Upload its files again.",
            reason="import-superseded",
        )


IMPORT_JOB = JobType(
    "import", "Import", run_import_job, on_failure=_notify_import_failure, validate_retry=_validate_import_retry
)
UPLOAD_CLEANUP_TASK = ScheduledTask("uploads", discard_stale_uploads)
