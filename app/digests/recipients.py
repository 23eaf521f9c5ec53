"""The digest's recipient list, and the role whose version each recipient receives."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from fieldcast.app.accounts.roles import Access, Actor, Role, find_access_by_email
from fieldcast.app.accounts.secrets import generate_secret
from fieldcast.app.accounts.users import find_user
from fieldcast.app.core.errors import ConflictError, LimitExceededError, NotFoundError
from fieldcast.app.digests.schedule import ensure_schedule
from fieldcast.app.digests.tables import Recipient
from fieldcast.app.mail.addresses import normalize_email
from fieldcast.app.mail.tables import Mail
from fieldcast.app.surveys.service import lock_survey
from fieldcast.app.surveys.tables import SurveyRow

WEEKLY_MAIL_KIND, TEST_MAIL_KIND = "weekly email", "test of the weekly email"
MAX_RECIPIENT_COUNT = 200


@dataclass(frozen=True)
class RecipientResponse:
    id: int
    email: str
    state: Literal["subscribed", "unsubscribed", "no_access"]
    role: Role | None
    """The role whose version of the digest this recipient receives."""
    team: str | None
    has_account: bool
    unsubscribed_at: datetime | None


def list_recipients(session: Session, survey: SurveyRow) -> list[Recipient]:
    return list(session.scalars(select(Recipient).filter_by(survey_id=survey.id).order_by(Recipient.email)))


def find_recipient(session: Session, survey: SurveyRow, email: str) -> Recipient | None:
    return session.scalar(select(Recipient).filter_by(survey_id=survey.id, email=email))


def find_recipient_access(
    session: Session, survey: SurveyRow, email: str, recipient: Recipient | None
) -> Access | None:
    """Return the account's access, or None if it has no role. An address that never had an account is a viewer."""
    if find_user(session, email) is not None:
        return find_access_by_email(session, email, survey)
    return (
        None if recipient and recipient.had_account else Access(Actor(email, is_administrator=False), survey, "viewer")
    )


def require_recipient_access(session: Session, survey: SurveyRow, email: str) -> Access:
    """Return the access for `email`; raise `ConflictError` if it has unsubscribed or has no access."""
    recipient = find_recipient(session, survey, email)
    if recipient and recipient.unsubscribed_at:
        raise ConflictError(
            f"{email} has unsubscribed. If they ask for the email again, remove the address and add it anew.",
            reason="recipient-unsubscribed",
        )
    if (access := find_recipient_access(session, survey, email, recipient)) is None:
        raise ConflictError(
            f"{email} has no access to survey {survey.name!r}. Give them a role on the Access page first.",
            reason="recipient-has-no-access",
        )
    return access


def format_audience(access: Access) -> str:
    """Return the role and team, which together determine a digest's content."""
    return f"{access.role} {access.team or ''}".strip()


def build_recipient_response(session: Session, survey: SurveyRow, recipient: Recipient) -> RecipientResponse:
    access = find_recipient_access(session, survey, recipient.email, recipient)
    return RecipientResponse(
        id=recipient.id,
        email=recipient.email,
        state="unsubscribed" if recipient.unsubscribed_at else "subscribed" if access else "no_access",
        role=access.role if access else None,
        team=access.team if access else None,
        has_account=find_user(session, recipient.email) is not None,
        unsubscribed_at=recipient.unsubscribed_at,
    )


def add_recipient(session: Session, survey: SurveyRow, address: str) -> Recipient:
    """Add `address` to the list, or return its existing row."""
    email = normalize_email(address)
    lock_survey(session, survey)
    access = require_recipient_access(session, survey, email)
    if existing_recipient := find_recipient(session, survey, email):
        return existing_recipient
    if len(list_recipients(session, survey)) >= MAX_RECIPIENT_COUNT:
        raise LimitExceededError(
            f"Cannot add {email}: a survey's email goes to at most {MAX_RECIPIENT_COUNT} addresses.",
            reason="too-many-recipients",
        )
    ensure_schedule(session, survey)
    recipient = Recipient(
        survey_id=survey.id, email=email, token=generate_secret(), had_account=access.actor.user_id is not None
    )
    session.add(recipient)
    session.flush()
    return recipient


def remove_recipient(session: Session, survey: SurveyRow, recipient_id: int) -> str:
    """Delete the recipient and return its email."""
    recipient = session.get(Recipient, recipient_id)
    if recipient is None or recipient.survey_id != survey.id:
        raise NotFoundError(
            f"Recipient {recipient_id} does not exist in survey {survey.name!r}.", reason="recipient-not-found"
        )
    session.delete(recipient)
    return recipient.email


def find_withdrawal_reason(session: Session, mail: Mail) -> str | None:
    """Return why `mail` must not be sent, or None. Access is rechecked at send time, as a mail can wait for days."""
    survey = session.get(SurveyRow, mail.survey_id)
    if survey is None:
        return "The survey was deleted."
    recipient = find_recipient(session, survey, mail.recipient)
    if recipient is None and mail.kind == WEEKLY_MAIL_KIND:
        return "The address was taken off the list."
    if recipient and recipient.unsubscribed_at:
        return "The recipient unsubscribed."
    access = find_recipient_access(session, survey, mail.recipient, recipient)
    if access is None or not (access.is_manager or format_audience(access) == mail.audience):
        return "The recipient's access changed after it was written."
    return None
