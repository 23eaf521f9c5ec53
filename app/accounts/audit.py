"""The audit log. Middleware records HTTP requests; commands call `record_audit_entry` directly."""

from typing import TYPE_CHECKING

from sqlalchemy import select
from sqlalchemy.orm import Session

from fieldcast.app.accounts.tables import AuditEntry
from fieldcast.app.surveys.tables import SurveyRow

if TYPE_CHECKING:
    from fastapi import Request

CLI_ACTOR_NAME = "command line"
MAX_DETAIL_LENGTH = 1000


def record_audit_entry(
    session: Session, actor_name: str, survey: SurveyRow | None, action: str, detail: str = ""
) -> None:
    entry = AuditEntry(actor=actor_name, action=action, detail=detail[:MAX_DETAIL_LENGTH].replace("\0", ""))
    if survey is not None:
        # NULL if the audited action deleted the survey.
        entry.survey_id = session.scalar(select(SurveyRow.id).filter_by(id=survey.id))
        entry.survey_name = survey.name
    session.add(entry)


def set_audit_detail(request: Request, detail: str) -> None:
    """Set the detail of this request's audit entry. Never pass pay rates or case data: entries are not erased."""
    request.state.audit_detail = detail


def skip_audit(request: Request) -> None:
    """Suppress the automatic audit entry, for a POST that changes nothing or records its own entry."""
    request.state.audit_skipped = True
