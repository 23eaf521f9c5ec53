"""Digest scheduling. At most one digest is sent per calendar week, even if the schedule changes."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal, get_args
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from fieldcast.app.core.database import begin_transaction, build_upsert, utc_now
from fieldcast.app.digests.tables import DigestSchedule
from fieldcast.app.jobs.queue import enqueue_job, find_latest_job
from fieldcast.app.runs.tables import RefitState
from fieldcast.app.surveys.tables import SurveyRow

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)
ONE_WEEK = timedelta(days=7)
MAX_REFIT_WAIT = timedelta(hours=1)
FAILURE_RETRY_DELAY = timedelta(hours=1)


class Schedule(BaseModel):
    model_config = ConfigDict(extra="forbid")

    enabled: bool = True
    weekday: Weekday = "monday"
    time: str = Field("07:00", pattern=r"^([01][0-9]|2[0-3]):[0-5][0-9]$", description="In the survey's time zone.")

    def __str__(self) -> str:
        return f"{self.weekday} at {self.time}" if self.enabled else "paused"


class ScheduleResponse(Schedule):
    timezone: str
    next_at: datetime | None = Field(description="Null while paused; in the past while a mail is overdue.")


@dataclass(frozen=True)
class Occurrence:
    """The scheduled send time, in UTC, in one calendar week."""

    week_start: date
    """Monday of the week."""
    due_at: datetime


def compute_occurrence(week_start: date, schedule: DigestSchedule, timezone: str) -> Occurrence:
    """Return the week's occurrence. A time in a DST gap shifts forward by the gap; a repeated time uses the first."""
    send_date = week_start + timedelta(WEEKDAYS.index(schedule.weekday))
    return Occurrence(week_start, datetime.combine(send_date, schedule.time_of_day, ZoneInfo(timezone)).astimezone(UTC))


def compute_next_occurrence(schedule: DigestSchedule, timezone: str, current_time: datetime) -> Occurrence:
    """Return the latest missed occurrence, or else the next future one. Earlier missed ones would be duplicates."""
    today = current_time.astimezone(ZoneInfo(timezone)).date()
    candidates = (
        compute_occurrence(today - timedelta(today.weekday()) + week_offset * ONE_WEEK, schedule, timezone)
        for week_offset in range(-2, 3)
    )
    unsent_occurrences = [
        occurrence
        for occurrence in candidates
        if occurrence.due_at > schedule.since and occurrence.week_start > (schedule.last_week or date.min)
    ]
    missed_occurrences = [occurrence for occurrence in unsent_occurrences if occurrence.due_at <= current_time]
    return missed_occurrences[-1] if missed_occurrences else unsent_occurrences[0]


def find_due_occurrence(schedule: DigestSchedule, timezone: str, current_time: datetime) -> Occurrence | None:
    occurrence = compute_next_occurrence(schedule, timezone, current_time)
    return occurrence if schedule.enabled and occurrence.due_at <= current_time else None


def load_schedule(session: Session, survey: SurveyRow) -> ScheduleResponse:
    """Return the survey's schedule, or the default if none is stored, with its next send time."""
    schedule_row = session.get(DigestSchedule, survey.id) or DigestSchedule(**_to_column_values(Schedule()))
    timezone = survey.settings.timezone
    return ScheduleResponse(
        enabled=schedule_row.enabled,
        weekday=schedule_row.weekday,
        time=f"{schedule_row.time_of_day:%H:%M}",
        timezone=timezone,
        next_at=compute_next_occurrence(schedule_row, timezone, utc_now()).due_at if schedule_row.enabled else None,
    )


def ensure_schedule(session: Session, survey: SurveyRow) -> DigestSchedule:
    session.execute(
        build_upsert(DigestSchedule)
        .values(survey_id=survey.id, **_to_column_values(Schedule()))
        .on_conflict_do_nothing()
    )
    return session.get_one(DigestSchedule, survey.id)


def save_schedule(session: Session, survey: SurveyRow, schedule: Schedule) -> None:
    schedule_row, columns = ensure_schedule(session, survey), _to_column_values(schedule)
    if any(getattr(schedule_row, name) != value for name, value in columns.items() if name != "since"):
        for name, value in columns.items():
            setattr(schedule_row, name, value)


def enqueue_due_digest_jobs() -> None:
    """Scheduled task. Rendering is a separate job, so the worker process never loads a run or draws a chart."""
    has_run = exists().where(RefitState.survey_id == SurveyRow.id, RefitState.run_id.is_not(None))
    with begin_transaction() as session:
        for schedule, survey in session.execute(select(DigestSchedule, SurveyRow).join(SurveyRow).where(has_run)).all():
            occurrence = find_due_occurrence(schedule, survey.settings.timezone, utc_now())
            if occurrence and not _should_defer(session, survey, occurrence):
                enqueue_job(session, "digest", survey.id)


def _should_defer(session: Session, survey: SurveyRow, occurrence: Occurrence) -> bool:
    """Return whether a digest job is active or failed recently, or a pending refit is worth waiting for."""
    digest_job, refit_job = (find_latest_job(session, kind, survey.id) for kind in ("digest", "refit"))
    if digest_job and (
        digest_job.is_active or (digest_job.state != "done" and utc_now() < digest_job.created_at + FAILURE_RETRY_DELAY)
    ):
        return True
    return refit_job is not None and refit_job.is_active and utc_now() < occurrence.due_at + MAX_REFIT_WAIT


def _to_column_values(schedule: Schedule) -> dict[str, object]:
    time_of_day = time.fromisoformat(schedule.time)
    return {"enabled": schedule.enabled, "weekday": schedule.weekday, "time_of_day": time_of_day, "since": utc_now()}
