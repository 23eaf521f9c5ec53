"""The age of a run's data: the only result that depends on the current date."""

from dataclasses import dataclass
from datetime import date, timedelta
from zoneinfo import ZoneInfo

from sqlalchemy.orm import Session

from fieldcast.app.core.database import utc_now
from fieldcast.app.core.formatting import format_date
from fieldcast.app.runs.artifacts import WAVE_PROGRESS
from fieldcast.app.runs.queries import find_latest_run
from fieldcast.app.runs.tables import Run
from fieldcast.app.surveys.tables import SurveyRow

# One further week of fieldwork, plus three days to import it.
MAX_DATA_AGE = timedelta(days=7 + 3)


@dataclass(frozen=True)
class DataFreshness:
    """The dates that a run's data cover, and whether the data are stale."""

    data_through: date
    """The last day of the last complete week."""
    last_call: date | None
    last_timesheet: date | None
    days_old: int
    stale: bool
    sentence: str


def compute_freshness(session: Session, survey: SurveyRow, run: Run, today: date | None = None) -> DataFreshness:
    """Age as of `today`, or as of its creation date if `run` is superseded. Simulated surveys are never stale."""
    progress, timezone = WAVE_PROGRESS.get(run), ZoneInfo(survey.settings.timezone)
    newest_run = find_latest_run(session, survey.id, run.wave)
    if newest_run is not None and newest_run.id != run.id:
        today = run.created_at.astimezone(timezone).date()
    age = max((today or utc_now().astimezone(timezone).date()) - progress.data_through, timedelta(0))
    is_stale = age > MAX_DATA_AGE and not progress.closed and not survey.simulated
    if progress.closed:
        sentence = f"The wave ended on {format_date(progress.data_through)}."
    elif not progress.as_of_week:
        start_date = progress.data_through + timedelta(days=1)
        sentence = f"Week 1 starts on {format_date(start_date)}, and the data hold no whole week yet."
    else:
        sentence = f"The data run to {format_date(progress.data_through)}, the end of week {progress.as_of_week}."
    if is_stale:
        sentence += f" They are stale: {age.days:,} days old."
    return DataFreshness(
        progress.data_through, progress.last_call, progress.last_timesheet, age.days, is_stale, sentence
    )
