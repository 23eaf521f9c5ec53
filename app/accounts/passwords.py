"""Password hashing and verification, and rate limiting of attempts."""

from datetime import timedelta

from pwdlib import PasswordHash
from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from fieldcast.app.accounts.secrets import hash_secret
from fieldcast.app.accounts.sessions import revoke_all_sessions
from fieldcast.app.accounts.tables import RateLimitAttempt, User
from fieldcast.app.accounts.users import find_user
from fieldcast.app.core.database import utc_now
from fieldcast.app.core.errors import InvalidInputError, RateLimitError

PASSWORD_HASHER = PasswordHash.recommended()
MIN_PASSWORD_LENGTH, MAX_PASSWORD_LENGTH = 12, 256
MIN_DISTINCT_CHARACTERS = 5
PASSWORD_HINT = "A few unrelated words make a good one."
RATE_LIMIT_WINDOW = timedelta(minutes=15)
MAX_ATTEMPTS_PER_ACCOUNT, MAX_ATTEMPTS_PER_IP = 10, 100


def set_password(session: Session, user: User, password: str) -> None:
    """Validate and store `password`, revoke the user's sessions and one-time links, and reset the rate limit."""
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise InvalidInputError(
            f"A password has {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH} characters. {PASSWORD_HINT}",
            reason="password-length",
        )
    if password.lower() == user.email or len(set(password)) < MIN_DISTINCT_CHARACTERS:
        raise InvalidInputError(
            f"A password needs at least {MIN_DISTINCT_CHARACTERS} different characters, "
            f"and cannot be your email address. {PASSWORD_HINT}",
            reason="weak-password",
        )
    user.password_hash = PASSWORD_HASHER.hash(password)
    revoke_all_sessions(session, user)
    session.execute(delete(RateLimitAttempt).filter_by(key_hash=hash_secret(f"account {user.email}")))


def authenticate_password(session: Session, email: str, password: str, client_ip: str) -> User | None:
    """Return the user if `password` is correct, and otherwise None.

    An unknown `email` takes the same time and has the same rate limit, which prevents account enumeration.
    """
    user = find_user(session, email)
    account_key = user.email if user else email.strip().lower()
    attempts = enforce_rate_limit(
        session, {f"account {account_key}": MAX_ATTEMPTS_PER_ACCOUNT, f"from {client_ip}": MAX_ATTEMPTS_PER_IP}
    )
    if user is None or user.disabled or user.password_hash is None:
        PASSWORD_HASHER.hash(password)
        return None
    is_valid, upgraded_hash = PASSWORD_HASHER.verify_and_update(password, user.password_hash)
    if not is_valid:
        return None
    user.password_hash = upgraded_hash or user.password_hash
    _delete_attempts(session, attempts)
    return user


def enforce_rate_limit(session: Session, limit_by_key: dict[str, int]) -> list[RateLimitAttempt]:
    """Record one attempt per key, and raise `RateLimitError` if any key exceeds its limit in `RATE_LIMIT_WINDOW`.

    Attempts are committed before they are counted, so concurrent requests cannot all pass the check.
    """
    attempts = [RateLimitAttempt(key_hash=hash_secret(key)) for key in limit_by_key]
    session.add_all(attempts)
    session.commit()
    recent_count_query = (
        select(func.count()).select_from(RateLimitAttempt).where(RateLimitAttempt.at > utc_now() - RATE_LIMIT_WINDOW)
    )
    if any(
        session.scalars(recent_count_query.filter_by(key_hash=hash_secret(key))).one() > limit
        for key, limit in limit_by_key.items()
    ):
        # A rejected attempt does not extend the lockout.
        _delete_attempts(session, attempts)
        session.commit()
        raise RateLimitError(
            f"There have been too many attempts. Try again in {RATE_LIMIT_WINDOW.seconds // 60} minutes.",
            reason="rate-limited",
        )
    return attempts


def _delete_attempts(session: Session, attempts: list[RateLimitAttempt]) -> None:
    session.execute(delete(RateLimitAttempt).where(RateLimitAttempt.id.in_([attempt.id for attempt in attempts])))
