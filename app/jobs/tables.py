"""Tables of jobs, worker heartbeats and scheduled task requests."""

from datetime import datetime
from uuid import uuid4

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from fieldcast.app.core.database import Base, utc_now

ACTIVE_STATES = ("queued", "running")


def generate_workflow_id() -> str:
    return uuid4().hex


class Job(Base):
    """A background job with its state, progress and attempt count."""

    __tablename__ = "jobs"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    survey_id: Mapped[int | None] = mapped_column(ForeignKey("surveys.id", ondelete="CASCADE"), index=True)
    kind: Mapped[str]
    subject_id: Mapped[int | None]
    """Id of the row that the job processes, such as an import."""
    state: Mapped[str] = mapped_column(default="queued", index=True)
    """queued, running, done, failed or cancelled."""
    progress: Mapped[float] = mapped_column(default=0.0)
    step: Mapped[str] = mapped_column(default="")
    error: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]
    attempts: Mapped[int] = mapped_column(default=0)
    ticket: Mapped[str] = mapped_column(default=generate_workflow_id)
    """The job's DBOS workflow id. It is regenerated when the job is requeued."""

    @property
    def is_active(self) -> bool:
        return self.state in ACTIVE_STATES


class Heartbeat(Base):
    """The time of a worker's latest heartbeat."""

    __tablename__ = "heartbeats"

    worker: Mapped[str] = mapped_column(primary_key=True)
    at: Mapped[datetime]


class ScheduledTaskRequest(Base):
    """A request to run a scheduled task before its next scheduled time."""

    __tablename__ = "chore_calls"

    id: Mapped[int] = mapped_column(primary_key=True)
    chore: Mapped[str]
