"""Queries that select stored runs."""

from sqlalchemy import bindparam, func, select
from sqlalchemy.orm import Session

from fieldcast.app.runs.tables import RefitState, Run
from fieldcast.app.surveys.tables import SurveyRow

_CURRENT_RUN_QUERY = (
    select(Run).join(RefitState, RefitState.run_id == Run.id).where(RefitState.survey_id == bindparam("survey_id"))
)


def find_current_run(session: Session, survey_id: int) -> Run | None:
    """The run shown by default: the latest successful run of the latest wave with activity."""
    return session.scalar(_CURRENT_RUN_QUERY, {"survey_id": survey_id})


def find_latest_run(session: Session, survey_id: int, wave: str, week: int | None = None) -> Run | None:
    query = select(Run).filter_by(survey_id=survey_id, wave=wave).order_by(Run.id.desc()).limit(1)
    return session.scalar(query if week is None else query.filter_by(as_of_week=week))


def find_run_before_week(session: Session, survey_id: int, wave: str, week: int) -> Run | None:
    query = select(Run).filter_by(survey_id=survey_id, wave=wave).where(Run.as_of_week < week)
    return session.scalar(query.order_by(Run.as_of_week.desc(), Run.id.desc()).limit(1))


def list_weekly_runs(session: Session, survey_id: int) -> list[Run]:
    """The latest run of each wave and week, newest first."""
    latest_ids = select(func.max(Run.id)).filter_by(survey_id=survey_id).group_by(Run.wave, Run.as_of_week)
    return list(session.scalars(select(Run).where(Run.id.in_(latest_ids)).order_by(Run.id.desc())))


def is_refit_current(session: Session, survey: SurveyRow) -> bool:
    """Whether a refit has processed the survey's current `data_version`."""
    refit_state = session.get(RefitState, survey.id)
    return refit_state is not None and refit_state.data_version >= survey.data_version
