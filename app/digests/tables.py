"""Tables of digest schedules and recipients."""

from datetime import date, datetime, time

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from fieldcast.app.core.database import Base, utc_now


class DigestSchedule(Base):
    """A survey's weekly send time, and the last week that was sent."""

    __tablename__ = "digest_schedules"

    survey_id: Mapped[int] = mapped_column(ForeignKey("surveys.id", ondelete="CASCADE"), primary_key=True)
    enabled: Mapped[bool]
    weekday: Mapped[str]
    time_of_day: Mapped[time]
    """In the survey's time zone."""
    since: Mapped[datetime]
    """When the schedule was last changed. Earlier occurrences do not count as missed."""
    last_week: Mapped[date | None]
    """Monday of the last calendar week whose digests were enqueued."""
    last_run_id: Mapped[int | None] = mapped_column(ForeignKey("runs.id", ondelete="SET NULL"))


class Recipient(Base):
    """An email address on a survey's digest list."""

    __tablename__ = "digest_recipients"
    __table_args__ = (UniqueConstraint("survey_id", "email"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    survey_id: Mapped[int] = mapped_column(ForeignKey("surveys.id", ondelete="CASCADE"))
    email: Mapped[str]
    token: Mapped[str] = mapped_column(unique=True)
    """Secret in the recipient's unsubscribe URL; it authorises nothing else."""
    had_account: Mapped[bool]
    """Prevents a deleted account from being treated as an external recipient with viewer access."""
    unsubscribed_at: Mapped[datetime | None]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
