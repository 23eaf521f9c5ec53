"""At-least-once delivery of the outbox, safe for any number of concurrent workers.

A worker claims a mail with a time-limited lease, and renews the lease just before DATA. SMTP cannot be asked whether
a message arrived, so if a worker dies before recording the reply, the mail is resent with the same Message-ID.
"""

from collections.abc import Callable
from datetime import timedelta
from smtplib import SMTP
from typing import Any

from sqlalchemy import ColumnElement, delete, exists, select, update
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session, undefer_group
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from fieldcast.app.core.database import begin_transaction, utc_now
from fieldcast.app.core.settings import get_settings
from fieldcast.app.mail import smtp
from fieldcast.app.mail.message import serialize_mail
from fieldcast.app.mail.outbox import PENDING_STATES, is_smtp_configured, set_mail_state
from fieldcast.app.mail.tables import Mail, MailEvent

INITIAL_RETRY_DELAY, MAX_RETRY_DELAY = timedelta(minutes=1), timedelta(minutes=30)
LOG_RETENTION = timedelta(days=180)

type RecipientCheck = Callable[[Session, Mail], str | None]
"""Returns the reason to withdraw a mail that has an `audience`, or None if it may still be sent."""


def send_due_mail(check_recipient: RecipientCheck) -> None:
    """Send every due mail. If the connection fails, reschedule them all with exponential backoff."""
    _expire_and_purge_mail()
    while is_smtp_configured() and _has_matching_mail(_build_due_condition()):
        try:
            with smtp.open_connection() as server:
                # After a failure the SMTP session's state is unknown, so the next mail uses a new connection.
                while (mail := _claim_next_mail()) and _send_mail(server, mail, check_recipient):
                    pass
        except smtp.DeliveryError as error:
            due_condition = _build_due_condition()
            while mail := _claim_next_mail(due_condition):
                _record_failure(mail, error)
            return


def _build_due_condition() -> ColumnElement[bool]:
    return Mail.state.in_(PENDING_STATES) & (Mail.due_at <= utc_now()) & (Mail.expires_at > utc_now())


def _has_matching_mail(condition: ColumnElement[bool]) -> bool:
    """Check with a read first, so that an idle worker does not contend for SQLite's single write lock."""
    with begin_transaction() as session:
        return bool(session.scalar(select(exists().where(condition))))


def _expire_and_purge_mail() -> None:
    is_unclaimed = (Mail.state == "waiting") | ((Mail.state == "sending") & (Mail.due_at <= utc_now()))
    if _has_matching_mail(is_expired := is_unclaimed & (Mail.expires_at <= utc_now())):
        with begin_transaction() as session:
            set_mail_state(session, is_expired, "expired", "It could not be sent while it was still of use.")
    is_past_retention = (Mail.created_at < utc_now() - LOG_RETENTION) & Mail.state.not_in(PENDING_STATES)
    if _has_matching_mail(is_past_retention):
        with begin_transaction() as session:
            session.execute(delete(Mail).where(is_past_retention))


def _get_lease_duration() -> timedelta:
    """Allow four SMTP timeouts, since sending a message waits for the server three times."""
    return timedelta(seconds=4 * get_settings().smtp_timeout)


def _build_lease_condition(mail: Mail) -> ColumnElement[bool]:
    """Match `mail` only while this worker's claim on it is the latest."""
    return (Mail.id == mail.id) & (Mail.attempts == mail.attempts) & (Mail.state == "sending")


def _claim_next_mail(due_condition: ColumnElement[bool] | None = None) -> Mail | None:
    due_condition = _build_due_condition() if due_condition is None else due_condition
    while True:
        with begin_transaction() as session:
            # Sign-in links have priority, because a user is waiting for them.
            next_mail_query = select(Mail).where(due_condition).order_by(Mail.secret.desc(), Mail.id).limit(1)
            if (mail := session.scalar(next_mail_query.options(undefer_group("body")))) is None:
                return None
            session.expunge(mail)
            claim_statement = (
                update(Mail).where(due_condition, Mail.id == mail.id, Mail.attempts == mail.attempts).returning(Mail.id)
            )
            mail.attempts += 1
            if session.scalar(
                claim_statement.values(
                    state="sending", attempts=mail.attempts, due_at=utc_now() + _get_lease_duration()
                )
            ):
                if mail.state == "sending":
                    session.add(MailEvent(mail_id=mail.id, state="waiting", detail="A worker stopped while sending."))
                return mail


def _send_mail(server: SMTP, mail: Mail, check_recipient: RecipientCheck) -> bool:
    """Send a claimed mail, and return whether the connection can be reused."""
    try:
        smtp.send_envelope(server, mail.recipient)
        if not _renew_lease(mail, check_recipient):
            return False
        reply = smtp.send_data(server, serialize_mail(mail))
    except smtp.DeliveryError as error:
        _record_failure(mail, error)
        return False
    _record_state(Mail.id == mail.id, "sent", f"The mail server accepted it: {reply}", sent_at=utc_now())
    return True


def _renew_lease(mail: Mail, check_recipient: RecipientCheck) -> bool:
    """Extend the lease. Return False if it was lost, or if the mail had to be withdrawn."""
    with begin_transaction() as session:
        if mail.audience and (reason := check_recipient(session, mail)):
            set_mail_state(session, _build_lease_condition(mail), "withdrawn", reason)
            return False
        renewal = (
            update(Mail)
            .where(_build_lease_condition(mail))
            .values(due_at=utc_now() + _get_lease_duration())
            .returning(Mail.id)
        )
        return session.scalar(renewal) is not None


def _record_failure(mail: Mail, error: smtp.DeliveryError) -> None:
    retry_delay = min(INITIAL_RETRY_DELAY * 2 ** min(mail.attempts - 1, 10), MAX_RETRY_DELAY)
    _record_state(
        _build_lease_condition(mail),
        "refused" if error.is_permanent else "waiting",
        str(error),
        due_at=utc_now() + retry_delay,
    )


def _record_state(condition: ColumnElement[bool], state: str, detail: str, **values: Any) -> None:
    """Retry through a database restart, because an unrecorded delivery would be repeated."""
    for attempt in Retrying(
        retry=retry_if_exception_type(OperationalError),
        wait=wait_fixed(1),
        stop=stop_after_delay(_get_lease_duration()),
        reraise=True,
    ):
        with attempt, begin_transaction() as session:
            set_mail_state(session, condition, state, detail, **values)
