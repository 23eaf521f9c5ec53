"""Account tables. Secrets are stored only as hashes, so a copy of the database grants no access."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from fieldcast.app.core.database import Base, utc_now


class User(Base):
    """A user account, identified by its normalised email address."""

    __tablename__ = "users"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    email: Mapped[str] = mapped_column(unique=True)
    password_hash: Mapped[str | None]
    oidc_subject: Mapped[str | None] = mapped_column(unique=True)
    """The user's OIDC identity, as the JSON array `[issuer, subject]`."""
    is_administrator: Mapped[bool] = mapped_column(default=False)
    may_create_surveys: Mapped[bool] = mapped_column(default=False)
    disabled: Mapped[bool] = mapped_column(default=False)
    signed_in_at: Mapped[datetime | None]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)

    @property
    def has_credentials(self) -> bool:
        return self.password_hash is not None or self.oidc_subject is not None


class Membership(Base):
    """A user's role in one survey; `team` is set only for supervisors."""

    __tablename__ = "memberships"

    user_id: Mapped[int] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), primary_key=True)
    survey_id: Mapped[int] = mapped_column(ForeignKey("surveys.id", ondelete="CASCADE"), primary_key=True, index=True)
    role: Mapped[str]
    team: Mapped[str | None]


class BrowserSession(Base):
    """A signed-in browser, keyed by the hash of its cookie value."""

    __tablename__ = "browser_sessions"

    secret_hash: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), index=True)
    expires_at: Mapped[datetime]


class OneTimeLink(Base):
    """A single-use URL for an invitation, a password reset or a sign-in."""

    __tablename__ = "one_time_links"

    secret_hash: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), index=True)
    purpose: Mapped[str]
    """`password` allows setting a password; `sign-in` only starts a session."""
    expires_at: Mapped[datetime]


class ApiToken(Base):
    """A bearer token, limited to a scope and optionally to one survey."""

    __tablename__ = "api_tokens"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    secret_hash: Mapped[str] = mapped_column(unique=True)
    user_id: Mapped[int | None] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), index=True)
    """The user whose rights the token has; None for an installation-wide token created with the CLI."""
    survey_id: Mapped[int | None] = mapped_column(ForeignKey("surveys.id", ondelete="CASCADE"))
    scope: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
    expires_at: Mapped[datetime]
    used_at: Mapped[datetime | None]


class RateLimitAttempt(Base):
    """One rate-limited attempt, such as a password check, under a hashed key."""

    __tablename__ = "attempts"

    id: Mapped[int] = mapped_column(primary_key=True)
    key_hash: Mapped[str] = mapped_column(index=True)
    at: Mapped[datetime] = mapped_column(default=utc_now)


class AuditEntry(Base):
    """An audit log entry. It stores names as well as ids, because it outlives the accounts and surveys it refers to."""

    __tablename__ = "audit_entries"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[datetime] = mapped_column(default=utc_now)
    actor: Mapped[str]
    survey_id: Mapped[int | None] = mapped_column(ForeignKey("surveys.id", ondelete="SET NULL"), index=True)
    survey_name: Mapped[str | None]
    action: Mapped[str]
    detail: Mapped[str]
