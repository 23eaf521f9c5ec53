"""Declarations of job types and scheduled tasks. `registry.py` lists the instances."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from sqlalchemy.orm import Session

from fieldcast.app.core.settings import get_settings
from fieldcast.app.jobs.tables import Job
from fieldcast.models.progress import ProgressCallback

type QueueName = Literal["quick", "long", "background"]


@dataclass(frozen=True)
class JobType:
    """One kind of job. The web process imports it too, so `run` imports heavy libraries only when called."""

    kind: str
    """Stored in `Job.kind`, so it never changes."""
    label: str
    run: Callable[[Job, ProgressCallback], None]
    """Called in a child process, and must be idempotent."""
    queue: QueueName = "quick"
    """Queues are independent, so a long job never delays a refit."""
    is_listed: bool = True
    """Whether the jobs page shows a job of this type that succeeded."""
    on_failure: Callable[[Session, Job, str], None] | None = None
    """Called with the error message, in the transaction that records the final failure."""
    validate_retry: Callable[[Session, Job], None] | None = None
    """Raises if a manager may not retry the job."""

    @property
    def timeout_minutes(self) -> float:
        return get_settings().job_minutes if self.queue == "quick" else get_settings().long_job_minutes


type JobTypes = Mapping[str, JobType]
"""Job types by `kind`."""


@dataclass(frozen=True)
class ScheduledTask:
    """A function that one worker calls on a schedule. Each call processes everything that is due."""

    name: str
    run: Callable[[], None]
    cron: str = "* * * * *"
