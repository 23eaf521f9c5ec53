"""Lookup and creation of user accounts."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from fieldcast.app.accounts.tables import User
from fieldcast.app.core.database import build_upsert
from fieldcast.app.core.errors import InvalidInputError, NotFoundError
from fieldcast.app.mail.addresses import normalize_email

BOOTSTRAP_ADMIN_EMAIL = "administrator@localhost"
"""Email of the passwordless placeholder account, used until the first administrator enters their own."""


def find_user(session: Session, email: str) -> User | None:
    """Return the user with this email, or None if there is none or `email` is not a valid address."""
    try:
        return session.scalar(select(User).filter_by(email=normalize_email(email)))
    except InvalidInputError:
        return None


def get_user(session: Session, email: str) -> User:
    if (user := find_user(session, email)) is None:
        raise NotFoundError(f"There is no account for {email}.", reason="account-not-found")
    return user


def reject_bootstrap_email(email: str) -> None:
    if normalize_email(email) == BOOTSTRAP_ADMIN_EMAIL:
        raise InvalidInputError(
            f"{BOOTSTRAP_ADMIN_EMAIL} is a placeholder for the first administrator. Give a person's own address.",
            reason="bootstrap-account",
        )


def ensure_user(session: Session, email: str) -> User:
    """Return the user with this email, creating the account if it does not exist."""
    reject_bootstrap_email(email)
    return _get_or_create_user(session, email)


def _get_or_create_user(session: Session, email: str) -> User:
    session.execute(build_upsert(User).values(email=normalize_email(email)).on_conflict_do_nothing())
    return get_user(session, email)


def list_administrators(session: Session) -> list[User]:
    """Return the enabled administrators, oldest account first."""
    return list(session.scalars(select(User).filter_by(is_administrator=True, disabled=False).order_by(User.id)))


def needs_first_administrator(session: Session) -> bool:
    """Return whether no enabled administrator has a password or an OIDC identity."""
    return not any(user.has_credentials for user in list_administrators(session))


def ensure_first_administrator(session: Session) -> User:
    """Return the oldest enabled administrator, creating the bootstrap account if there is none."""
    if administrators := list_administrators(session):
        return administrators[0]
    user = _get_or_create_user(session, BOOTSTRAP_ADMIN_EMAIL)
    user.is_administrator, user.disabled = True, False
    return user
