"""Queries on the decision log."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from fieldcast.app.decisions.tables import Decision


def list_logged_decisions(session: Session, survey_id: int, wave: str | None = None) -> list[Decision]:
    query = select(Decision).filter_by(survey_id=survey_id).order_by(Decision.id.desc())
    return list(session.scalars(query if wave is None else query.filter_by(wave=wave)))


def find_committed_decision(session: Session, survey_id: int, wave: str) -> Decision | None:
    return session.scalar(select(Decision).filter_by(survey_id=survey_id, wave=wave, commits=True))
