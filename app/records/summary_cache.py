"""Database cache of row counts and quality findings, computed by a worker for one data version of a survey."""

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from fieldcast.app.core.database import utc_now
from fieldcast.app.surveys.service import lock_survey
from fieldcast.app.surveys.tables import CacheEntry, SurveyRow

KEY_PREFIX = "about rows"


def load_summary(session: Session, survey: SurveyRow, name: str) -> bytes | None:
    """Return the summary `name` for the survey's current data version, or None if it is not cached."""
    key = f"{KEY_PREFIX} {survey.data_version} {name}"
    return session.scalar(select(CacheEntry.body).filter_by(survey_id=survey.id, key=key))


def store_summaries(session: Session, survey_id: int, data_version: int, summaries: dict[str, bytes]) -> None:
    """Replace the cached summaries, unless `data_version` is stale: their rows may have been erased since."""
    survey = session.get_one(SurveyRow, survey_id)
    lock_survey(session, survey)
    if session.scalar(select(SurveyRow.data_version).filter_by(id=survey_id)) != data_version:
        return
    session.execute(delete(CacheEntry).filter_by(survey_id=survey_id).where(CacheEntry.key.startswith(KEY_PREFIX)))
    for name, body in summaries.items():
        session.add(
            CacheEntry(survey_id=survey_id, key=f"{KEY_PREFIX} {data_version} {name}", body=body, used_at=utc_now())
        )
