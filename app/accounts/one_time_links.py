"""One-time links for first-run setup, invitations, password resets and the demo."""

from datetime import timedelta
from typing import Literal
from urllib.parse import urlencode

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from fieldcast.app.accounts.secrets import generate_secret, hash_secret
from fieldcast.app.accounts.tables import OneTimeLink, User
from fieldcast.app.accounts.users import BOOTSTRAP_ADMIN_EMAIL, ensure_first_administrator, needs_first_administrator
from fieldcast.app.core.database import begin_transaction, utc_now
from fieldcast.app.core.errors import NotFoundError
from fieldcast.app.core.settings import get_settings

LinkPurpose = Literal["password", "sign-in"]
CONSOLE_LINK_TTL = timedelta(hours=24)
INVITATION_TTL = timedelta(days=7)
PASSWORD_RESET_TTL = timedelta(hours=1)
INVALID_LINK_MESSAGE = "This link has been used or has expired. Sign in, or ask for a new link."


def create_one_time_link(session: Session, user: User, purpose: LinkPurpose, ttl: timedelta) -> str:
    """Store a link that expires after `ttl`, and return its URL path."""
    secret = generate_secret()
    session.add(
        OneTimeLink(secret_hash=hash_secret(secret), user_id=user.id, purpose=purpose, expires_at=utc_now() + ttl)
    )
    return f"/{'welcome' if purpose == 'password' else 'enter'}/{secret}"


def get_link_user(session: Session, secret: str, purpose: LinkPurpose) -> User:
    """Return the user of a valid link without consuming it, or raise `NotFoundError`."""
    is_valid = (OneTimeLink.secret_hash == hash_secret(secret)) & (OneTimeLink.expires_at > utc_now())
    user = session.scalar(
        select(User).join(OneTimeLink).where(is_valid, OneTimeLink.purpose == purpose, ~User.disabled)
    )
    if user is None:
        raise NotFoundError(INVALID_LINK_MESSAGE, reason="invalid-link")
    # The setup link remains in the server log, and must not create a second administrator.
    if purpose == "password" and user.email == BOOTSTRAP_ADMIN_EMAIL and not needs_first_administrator(session):
        raise NotFoundError(INVALID_LINK_MESSAGE, reason="invalid-link")
    return user


def consume_link(session: Session, secret: str, purpose: LinkPurpose) -> User:
    """Delete a valid link and return its user, or raise `NotFoundError`."""
    user = get_link_user(session, secret, purpose)
    # Only one of several concurrent requests deletes the row.
    if not session.scalar(
        delete(OneTimeLink).filter_by(secret_hash=hash_secret(secret)).returning(OneTimeLink.user_id)
    ):
        raise NotFoundError(INVALID_LINK_MESSAGE, reason="invalid-link")
    return user


def create_admin_sign_in_url(base_url: str, next_path: str = "/") -> str:
    """Return a URL that signs in the first administrator. Show it only to someone who has access to the database."""
    with begin_transaction() as session:
        path = create_one_time_link(session, ensure_first_administrator(session), "sign-in", CONSOLE_LINK_TTL)
    return f"{base_url}{path}?{urlencode({'next': next_path}, safe='/')}"


def create_setup_url(base_url: str) -> str | None:
    """Return the URL at which the first administrator sets a password, or None if no such setup is needed."""
    with begin_transaction() as session:
        if not get_settings().password_sign_in or not needs_first_administrator(session):
            return None
        return base_url + create_one_time_link(
            session, ensure_first_administrator(session), "password", CONSOLE_LINK_TTL
        )
