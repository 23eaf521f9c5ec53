"""Finds, creates, locks and updates surveys."""

import re
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from fieldcast.app.core.database import build_upsert
from fieldcast.app.core.errors import InvalidInputError, NotFoundError, validate_model
from fieldcast.app.jobs.queue import enqueue_job
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.models.survey.settings import SurveySettings

SURVEY_NAME_PATTERN = re.compile(r"\w[\w.\- ]{0,63}(?<! )")
IMPORT_ONLY_SETTINGS = {"columns", "outcomes", "layouts"}


def find_survey(session: Session, name: str) -> SurveyRow | None:
    return (
        session.scalar(select(SurveyRow).where(SurveyRow.name == name)) if SURVEY_NAME_PATTERN.fullmatch(name) else None
    )


def get_survey(session: Session, name: str) -> SurveyRow:
    if (survey := find_survey(session, name)) is None:
        raise NotFoundError(f"There is no survey named {name!r}. An import creates it.", reason="survey-not-found")
    return survey


def get_or_create_survey(session: Session, name: str) -> SurveyRow:
    if not SURVEY_NAME_PATTERN.fullmatch(name):
        raise InvalidInputError(
            f"Survey name {name[:80]!r} is not valid. "
            "Use up to 64 letters, digits, spaces, dots, hyphens and underscores.",
            reason="invalid-survey-name",
        )
    if find_survey(session, name) is None:
        session.execute(build_upsert(SurveyRow).values(name=name).on_conflict_do_nothing())
    return get_survey(session, name)


def lock_survey(session: Session, survey: SurveyRow) -> None:
    """Acquire the survey's write lock until the transaction ends, and refresh `survey`."""
    session.execute(update(SurveyRow).where(SurveyRow.id == survey.id).values(data_version=SurveyRow.data_version))
    session.refresh(survey)


def mark_survey_changed(session: Session, survey: SurveyRow) -> None:
    """Increment `data_version` and enqueue a refit, which is dispatched only if the transaction commits."""
    lock_survey(session, survey)
    survey.data_version += 1
    enqueue_job(session, "refit", survey.id)


def parse_settings(values: dict[str, Any]) -> SurveySettings:
    return validate_model(SurveySettings, values)


def save_settings(session: Session, survey: SurveyRow, settings: SurveySettings) -> None:
    """Store `settings`, and enqueue a refit unless only `IMPORT_ONLY_SETTINGS` changed."""
    lock_survey(session, survey)
    explicit_values = settings.model_dump(mode="json", exclude_unset=True)
    if explicit_values != survey.stored_settings:
        previous_settings, survey.stored_settings = survey.settings, explicit_values
        if previous_settings.model_dump(exclude=IMPORT_ONLY_SETTINGS) != settings.model_dump(
            exclude=IMPORT_ONLY_SETTINGS
        ):
            mark_survey_changed(session, survey)
