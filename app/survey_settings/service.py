"""Reads and updates individual survey settings by path."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import tomli_w
from sqlalchemy.orm import Session

from fieldcast.app.survey_settings.forms import FieldPath
from fieldcast.app.surveys.service import lock_survey, save_settings
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.models.survey.settings import SurveySettings

DEFAULT_WAVE_ROW_LIMIT = 24
SAVED_MESSAGE = "Saved. The forecast is being brought up to date."
UNCHANGED_MESSAGE = "Nothing had changed."


def get_stored_section(survey: SurveyRow, path: FieldPath) -> dict[str, Any]:
    """The explicitly stored settings under `path`, without defaults."""
    values = survey.stored_settings
    for name in path:
        values = values.get(name, {})
    return values


def update_settings(session: Session, survey: SurveyRow, changes: Mapping[FieldPath, Any]) -> None:
    """Apply `changes` by path; None resets a setting. On pydantic's `ValidationError` nothing is changed."""
    lock_survey(session, survey)
    values = deepcopy(survey.stored_settings)
    for path, value in changes.items():
        _set_nested_value(values, path, value)
    save_settings(session, survey, SurveySettings.model_validate(values))


def format_settings_toml(survey: SurveyRow) -> str:
    return tomli_w.dumps(survey.settings.model_dump(mode="json", exclude_unset=True, exclude_none=True))


def _set_nested_value(values: dict[str, Any], path: FieldPath, value: Any) -> None:
    """Set `value` at `path`, deleting keys whose value becomes None or empty."""
    name, remaining_path = path[0], path[1:]
    if remaining_path:
        _set_nested_value(values.setdefault(name, {}), remaining_path, value)
    else:
        values[name] = value
    if values[name] in (None, {}):
        del values[name]
