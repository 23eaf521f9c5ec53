"""Browser sessions, stored in the database so that signing out takes effect immediately on every server."""

from datetime import timedelta

from sqlalchemy import bindparam, delete, select
from sqlalchemy.orm import Session

from fieldcast.app.accounts.roles import Actor, build_actor
from fieldcast.app.accounts.secrets import generate_secret, hash_secret
from fieldcast.app.accounts.tables import BrowserSession, OneTimeLink, User
from fieldcast.app.core.database import utc_now
from fieldcast.app.core.settings import get_settings

_SESSION_USER_QUERY = (
    select(User)
    .join(BrowserSession)
    .where(BrowserSession.secret_hash == bindparam("hash"), BrowserSession.expires_at > bindparam("now"))
    .where(~User.disabled)
)


def get_session_cookie_name() -> str:
    # Browsers accept a `__Host-` cookie only from the exact host, and only over TLS.
    return "__Host-fieldcast_session" if get_settings().uses_tls else "fieldcast_session"


def get_session_lifetime() -> timedelta:
    return timedelta(hours=get_settings().session_hours)


def create_browser_session(session: Session, user: User) -> str:
    """Store a new session for `user` and return its secret, which is the cookie value."""
    secret = generate_secret()
    session.add(
        BrowserSession(secret_hash=hash_secret(secret), user_id=user.id, expires_at=utc_now() + get_session_lifetime())
    )
    user.signed_in_at = utc_now()
    return secret


def authenticate_session(session: Session, secret: str) -> Actor | None:
    """Return the actor for a session secret, or None if it is unknown or expired or the user is disabled."""
    user = session.scalar(_SESSION_USER_QUERY, {"hash": hash_secret(secret), "now": utc_now()})
    return None if user is None else build_actor(user)


def revoke_session(session: Session, secret: str) -> None:
    session.execute(delete(BrowserSession).filter_by(secret_hash=hash_secret(secret)))


def revoke_all_sessions(session: Session, user: User) -> None:
    """Delete the user's sessions and unused one-time links, since each link could start a new session."""
    session.execute(delete(BrowserSession).filter_by(user_id=user.id))
    session.execute(delete(OneTimeLink).filter_by(user_id=user.id))
