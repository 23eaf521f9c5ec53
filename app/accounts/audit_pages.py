"""Renders the audit log of one survey or of the installation, as a page or a download."""

from typing import Annotated

from fastapi import Query, Request, Response
from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from fieldcast.app.accounts.tables import AuditEntry
from fieldcast.app.core.formatting import format_datetime
from fieldcast.app.core.report_tables import ReportColumn, ReportTable
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.app.web.rendering import render_page

PAGE_SIZE = 200
SearchQuery = Annotated[str, Query(max_length=200, pattern=r"^[^\x00]*$")]
COLUMN_LABELS = {"actor": "Who", "survey_name": "Survey", "action": "Action", "detail": "Detail"}


def render_audit_log(request: Request, session: Session, survey: SurveyRow | None, search: str) -> Response:
    """Render the newest `PAGE_SIZE` entries that match `search`; a download contains all matches."""
    labels = {key: label for key, label in COLUMN_LABELS.items() if survey is None or key != "survey_name"}
    fields = [getattr(AuditEntry, key) for key in labels]
    query = select(AuditEntry.at, *fields).order_by(AuditEntry.id.desc())
    if survey is not None:
        query = query.where(AuditEntry.survey_id == survey.id)
    if search:
        query = query.where(or_(*(field.icontains(search.strip(), autoescape=True) for field in fields)))
    is_download = "download" in request.query_params
    timezone = survey.settings.timezone if survey else "UTC"
    rows = [
        {**row, "at": row["at"].isoformat(timespec="seconds") if is_download else format_datetime(row["at"], timezone)}
        for row in session.execute(query if is_download else query.limit(PAGE_SIZE)).mappings()
    ]
    columns = [ReportColumn(key, label) for key, label in ({"at": "When"} | labels).items()]
    table = ReportTable("audit-log", "Newest first", columns, rows, "Nothing matches." if search else "Nothing yet.")
    return render_page(request, "accounts/audit.html", table=table, search=search, page_size=PAGE_SIZE)
