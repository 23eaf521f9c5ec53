"""Invitation and password reset emails."""

from uuid import uuid4

from sqlalchemy.orm import Session

from fieldcast.app.accounts.one_time_links import INVITATION_TTL, PASSWORD_RESET_TTL, create_one_time_link
from fieldcast.app.accounts.tables import User
from fieldcast.app.accounts.users import BOOTSTRAP_ADMIN_EMAIL, find_user, reject_bootstrap_email
from fieldcast.app.core.database import begin_transaction
from fieldcast.app.core.settings import get_settings
from fieldcast.app.core.urls import build_public_url
from fieldcast.app.mail.outbox import enqueue_mail, is_smtp_configured


def send_invitation(session: Session, user: User, inviter_name: str, target_name: str = "Fieldcast") -> str:
    """Queue an invitation email and return its URL.

    Show the URL only to administrators: anyone who has it can take over the account.
    """
    reject_bootstrap_email(user.email)
    if get_settings().password_sign_in:
        invitation_url = build_public_url(create_one_time_link(session, user, "password", INVITATION_TTL))
        instructions = f"Choose your password at this link, which works once and for {INVITATION_TTL.days} days:"
    else:
        invitation_url, instructions = build_public_url("/sign-in"), "Sign in with your organisation's account:"
    enqueue_mail(
        session,
        key=f"invitation:{uuid4()}",
        kind="invitation",
        to=user.email,
        subject=f"You are invited to {target_name}",
        text=f"{inviter_name} has invited you to {target_name}.\n\n{instructions}\n\n{invitation_url}\n",
        is_secret=True,
        ttl=INVITATION_TTL,
    )
    return invitation_url


def send_password_reset(email: str) -> None:
    """Queue a reset email; do nothing if `email` has no eligible account or SMTP is not configured."""
    with begin_transaction() as session:
        if (user := find_user(session, email)) is None or not is_smtp_configured() or not _can_reset_password(user):
            return
        reset_url = build_public_url(create_one_time_link(session, user, "password", PASSWORD_RESET_TTL))
        enqueue_mail(
            session,
            key=f"reset:{uuid4()}",
            kind="password reset",
            to=user.email,
            subject="Choose a new Fieldcast password",
            text=f"Choose a new password at this link, which works once and for an hour:\n\n{reset_url}\n\n"
            "If you did not ask for this, do nothing: your password stays as it is.\n",
            is_secret=True,
            ttl=PASSWORD_RESET_TTL,
        )


def _can_reset_password(user: User) -> bool:
    # A password would keep working after the identity provider has deactivated the user.
    is_oidc_only = user.oidc_subject is not None and user.password_hash is None
    return not (user.disabled or is_oidc_only or user.email == BOOTSTRAP_ADMIN_EMAIL)
