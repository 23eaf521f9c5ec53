"""Permanent deletion of a survey, or of the case-level data of its ended waves."""

from datetime import date, timedelta

from sqlalchemy import delete, select, update
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from fieldcast.app.alerts.tables import AcknowledgedFact
from fieldcast.app.areas.tables import AreaEstimateRow
from fieldcast.app.core.database import get_engine, utc_now
from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.datasets.storage import erase_datasets
from fieldcast.app.decisions.tables import Decision, PoolCase
from fieldcast.app.jobs.tables import Job
from fieldcast.app.records.row_counts import build_active_condition
from fieldcast.app.records.tables import RECORD_TABLES
from fieldcast.app.runs.result_cache import erase_cache
from fieldcast.app.runs.storage import invalidate_running_refits
from fieldcast.app.runs.tables import Run
from fieldcast.app.surveys.service import lock_survey, mark_survey_changed
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.app.weights.tables import WeightingRow

VACUUM_FAILED_WARNING = (
    "The database was busy or its disk full, so traces of the deleted data stay in its file until the next deletion."
)


def delete_survey(session: Session, survey: SurveyRow) -> None:
    """Delete the survey. The deletion cascades to all its rows except audit entries."""
    session.execute(delete(SurveyRow).filter_by(id=survey.id))


def list_ended_waves(session: Session, survey: SurveyRow, before: date | None = None) -> dict[str, date]:
    """Return end dates by wave, oldest first, for waves that ended before both `before` and today."""
    cutoff_date, wave_columns = min(before or date.max, utc_now().date()), RECORD_TABLES["waves"].c
    waves = session.execute(
        select(wave_columns.wave, wave_columns.start_date, wave_columns.weeks).where(
            build_active_condition(survey, "waves")
        )
    )
    end_dates = sorted(
        (start_date + timedelta(days=7 * week_count - 1), wave) for wave, start_date, week_count in waves
    )
    return {wave: end_date for end_date, wave in end_dates if end_date < cutoff_date}


def erase_cases(session: Session, survey: SurveyRow, before: date) -> str:
    """Erase the cases of waves that ended before `before`, and all data derived from them. Return a summary."""
    from fieldcast.app.records.erasure import erase_case_rows

    lock_survey(session, survey)
    if not (waves := list(list_ended_waves(session, survey, before))):
        raise InvalidInputError(
            f"No wave of survey {survey.name!r} ended before {before}. Nothing was erased.", reason="no-ended-wave"
        )
    row_count_by_table = erase_case_rows(session, survey, waves)
    decision_ids = select(Decision.id).where(Decision.survey_id == survey.id, Decision.wave.in_(waves))
    session.execute(delete(PoolCase).where(PoolCase.decision_id.in_(decision_ids)))
    for derived_table in (Run, AcknowledgedFact, WeightingRow, AreaEstimateRow):
        session.execute(
            delete(derived_table).where(derived_table.survey_id == survey.id, derived_table.wave.in_(waves))
        )
    erase_cache(session, survey.id)
    invalidate_running_refits(session, survey)
    running_fits = update(Job).filter_by(survey_id=survey.id, state="running")
    running_fits = running_fits.where(Job.kind.in_(("refit", "backtest", "tuning")))
    session.execute(running_fits.values(state="cancelled", finished_at=utc_now()))
    erase_datasets(session, survey.id, before)
    mark_survey_changed(session, survey)
    count_summary = ", ".join(f"{row_count:,} {table}" for table, row_count in row_count_by_table.items())
    return f"{count_summary} of {', '.join(waves)}"


def vacuum_database() -> str:
    """Remove deleted data from SQLite's free pages and WAL; call it after the commit. Return a warning or ""."""
    if get_engine().dialect.name != "sqlite":
        return ""
    try:
        with get_engine().connect() as connection:
            connection.exec_driver_sql("VACUUM")
            is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
    except OperationalError:
        return VACUUM_FAILED_WARNING
    return VACUUM_FAILED_WARNING if is_busy else ""
