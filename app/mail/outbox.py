"""Enqueueing of mail and its state transitions."""

from datetime import timedelta
from email.utils import make_msgid
from typing import Any

from sqlalchemy import ColumnElement, case, update
from sqlalchemy.orm import Session

from fieldcast.app.core.database import build_upsert, utc_now
from fieldcast.app.core.errors import ConflictError
from fieldcast.app.core.settings import get_settings
from fieldcast.app.jobs.queue import trigger_scheduled_task
from fieldcast.app.mail.addresses import get_sender_address, normalize_email
from fieldcast.app.mail.tables import Mail, MailEvent

DEFAULT_MAIL_TTL = timedelta(days=3)
PENDING_STATES = ("waiting", "sending")
CHART_CONTENT_ID = "chart@fieldcast"
CHART_CID_URL = f"cid:{CHART_CONTENT_ID}"


def is_smtp_configured() -> bool:
    return get_settings().smtp_host is not None


def enqueue_mail(
    session: Session,
    *,
    key: str,
    kind: str,
    to: str,
    subject: str,
    text: str,
    html: str | None = None,
    chart: bytes | None = None,
    survey_id: int | None = None,
    is_secret: bool = False,
    ttl: timedelta = DEFAULT_MAIL_TTL,
    unsubscribe_url: str | None = None,
    audience: str | None = None,
) -> bool:
    """Store a mail, to be sent if the transaction commits. Return False if `key` was already enqueued.

    The mail expires if it is not sent within `ttl`. With `is_secret`, the body is stored only while it can be sent.
    """
    content_columns: dict[str, Any] = {"state": "waiting", "text": text, "html": html, "chart": chart}
    if is_secret and not is_smtp_configured():
        content_columns = {"state": "withdrawn", "detail": "No mail server is set, and a sign-in link is never kept."}
    statement = build_upsert(Mail).values(
        key=key,
        kind=kind,
        survey_id=survey_id,
        recipient=normalize_email(to),
        audience=audience,
        subject=" ".join(subject.split()),
        message_id=make_msgid(domain=get_sender_address().domain),
        unsubscribe_url=unsubscribe_url,
        secret=is_secret,
        expires_at=utc_now() + ttl,
        **content_columns,
    )
    if session.scalar(statement.on_conflict_do_nothing().returning(Mail.id)) is None:
        return False
    trigger_scheduled_task(session, "mail")
    return True


def set_mail_state(session: Session, condition: ColumnElement[bool], state: str, detail: str, **values: Any) -> int:
    """Set the state of the mails that match `condition`, log an event for each and return their count."""
    if state not in PENDING_STATES:
        values |= {column.key: case((Mail.secret, None), else_=column) for column in (Mail.text, Mail.html, Mail.chart)}
    statement = update(Mail).where(condition).values(state=state, detail=detail, **values).returning(Mail.id)
    mail_ids = session.scalars(statement, execution_options={"synchronize_session": "fetch"}).all()
    session.add_all(MailEvent(mail_id=mail_id, state=state, detail=detail) for mail_id in mail_ids)
    return len(mail_ids)


def is_retryable(mail: Mail) -> bool:
    return is_smtp_configured() and (
        mail.state == "waiting" or (mail.state in ("refused", "expired") and not mail.secret)
    )


def requeue_mail(session: Session, mail: Mail) -> None:
    """Make a delayed, refused or expired mail due immediately. Raises `ConflictError` if it is not retryable."""
    is_unchanged = (Mail.id == mail.id) & (Mail.state == mail.state) & (Mail.attempts == mail.attempts)
    expires_at = mail.expires_at if mail.state == "waiting" else utc_now() + DEFAULT_MAIL_TTL
    detail = "Another try was asked for."
    if not is_retryable(mail) or not set_mail_state(
        session, is_unchanged, "waiting", detail, due_at=utc_now(), expires_at=expires_at
    ):
        raise ConflictError(
            f"Mail {mail.id} ({mail.state}) cannot be retried. Its page shows its delivery log.",
            reason="mail-not-retryable",
        )
    trigger_scheduled_task(session, "mail")
