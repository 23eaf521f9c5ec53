"""Tables of the outbox and its delivery events."""

from datetime import datetime

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from fieldcast.app.core.database import Base, utc_now


class Mail(Base):
    """One email to one recipient. `key` is its idempotency key."""

    __tablename__ = "mails"
    __table_args__ = (Index(None, "state", "due_at"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    survey_id: Mapped[int | None] = mapped_column(ForeignKey("surveys.id", ondelete="CASCADE"), index=True)
    key: Mapped[str] = mapped_column(unique=True)
    kind: Mapped[str]
    message_id: Mapped[str]
    recipient: Mapped[str]
    audience: Mapped[str | None]
    """The recipient's role and team when the mail was rendered."""
    subject: Mapped[str]
    text: Mapped[str | None] = mapped_column(deferred=True, deferred_group="body")
    html: Mapped[str | None] = mapped_column(deferred=True, deferred_group="body")
    chart: Mapped[bytes | None] = mapped_column(deferred=True, deferred_group="body")
    """A PNG that the HTML body references as `CHART_CID_URL`."""
    unsubscribe_url: Mapped[str | None]
    secret: Mapped[bool]
    """Whether the body contains a sign-in link. Such a body is never displayed, and is erased in a final state."""
    state: Mapped[str]
    """waiting, sending, sent, refused, expired or withdrawn."""
    attempts: Mapped[int] = mapped_column(default=0)
    """Incremented by each claim, so it also serves as the lease's fencing token."""
    due_at: Mapped[datetime] = mapped_column(default=utc_now)
    """Time of the next attempt; in state `sending`, the lease's expiry."""
    expires_at: Mapped[datetime]
    detail: Mapped[str] = mapped_column(default="")
    """Description of the latest event."""
    created_at: Mapped[datetime] = mapped_column(default=utc_now, index=True)
    sent_at: Mapped[datetime | None]
    events: Mapped[list[MailEvent]] = relationship(order_by="MailEvent.id", viewonly=True)


class MailEvent(Base):
    """One state transition of a mail."""

    __tablename__ = "mail_events"

    id: Mapped[int] = mapped_column(primary_key=True)
    mail_id: Mapped[int] = mapped_column(ForeignKey("mails.id", ondelete="CASCADE"), index=True)
    at: Mapped[datetime] = mapped_column(default=utc_now)
    state: Mapped[str]
    detail: Mapped[str]
