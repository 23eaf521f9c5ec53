"""Queries and views of the mail delivery log, for pages and the API."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session
from starlette.responses import HTMLResponse, Response

from fieldcast.app.core.errors import NotFoundError
from fieldcast.app.core.formatting import format_datetime
from fieldcast.app.core.report_tables import ReportColumn, ReportTable
from fieldcast.app.mail.outbox import CHART_CID_URL, is_smtp_configured
from fieldcast.app.mail.tables import Mail

MAX_LOG_ENTRIES = 1000
# Emails need inline styles, which the pages' CSP forbids, so a preview is framed with its own policy.
PREVIEW_CSP = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'none'; frame-ancestors 'self'"


@dataclass(frozen=True)
class DeliveryLogEntry:
    id: int
    kind: str
    recipient: str
    subject: str
    message_id: str
    state: str
    """waiting, kept (no mail server is set), sending, sent, refused, expired or withdrawn."""
    detail: str
    attempts: int
    created_at: datetime
    sent_at: datetime | None
    next_attempt_at: datetime | None


def to_log_entry(mail: Mail) -> DeliveryLogEntry:
    state = "kept" if mail.state == "waiting" and not is_smtp_configured() else mail.state
    return DeliveryLogEntry(
        id=mail.id,
        kind=mail.kind,
        recipient=mail.recipient,
        subject=mail.subject,
        message_id=mail.message_id,
        state=state,
        detail=mail.detail,
        attempts=mail.attempts,
        created_at=mail.created_at,
        sent_at=mail.sent_at,
        next_attempt_at=mail.due_at if state == "waiting" else None,
    )


def list_log_entries(
    session: Session, survey_id: int | None, limit: int = MAX_LOG_ENTRIES, before_id: int | None = None
) -> list[DeliveryLogEntry]:
    """Return entries newest first, for one survey or, if `survey_id` is None, for the installation."""
    query = select(Mail).order_by(Mail.id.desc()).limit(limit)
    query = query if survey_id is None else query.filter_by(survey_id=survey_id)
    return [
        to_log_entry(mail) for mail in session.scalars(query if before_id is None else query.where(Mail.id < before_id))
    ]


def get_mail(session: Session, mail_id: int, survey_id: int | None) -> Mail:
    """Return the mail, or raise `NotFoundError`. Unless `survey_id` is None, it must belong to that survey."""
    mail = session.get(Mail, mail_id)
    if mail is None or survey_id not in (None, mail.survey_id):
        raise NotFoundError(f"Mail {mail_id} does not exist in this outbox.", reason="mail-not-found")
    return mail


def build_log_table(
    entries: Sequence[DeliveryLogEntry], build_mail_url: Callable[[int], str], timezone: str = "UTC"
) -> ReportTable:
    columns = [
        ReportColumn("state", "State"),
        ReportColumn("recipient", "To", link_key="url"),
        ReportColumn("written", "Written"),
        ReportColumn("kind", "Mail"),
        ReportColumn("attempts", "Tries", "number"),
        ReportColumn("detail", "What happened last"),
    ]
    rows = [
        vars(entry) | {"written": format_datetime(entry.created_at, timezone), "url": build_mail_url(entry.id)}
        for entry in entries
    ]
    return ReportTable("delivery-log", "Delivery log", columns, rows, "No mail has been written yet.")


def build_preview_response(html: str, chart_png: bytes | None) -> Response:
    """Return an email's HTML for display in an iframe, with its chart inlined as a data URL."""
    chart_data_url = f"data:image/png;base64,{b64encode(chart_png or b'').decode()}"
    preview_html = html.replace(f'src="{CHART_CID_URL}"', f'src="{chart_data_url}"')
    return HTMLResponse(preview_html, headers={"Content-Security-Policy": PREVIEW_CSP})
