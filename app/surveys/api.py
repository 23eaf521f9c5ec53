"""API routes for surveys, their settings and their refit status."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict
from sqlalchemy.orm import Session

from fieldcast.app.core.errors import ConflictError, ForbiddenError
from fieldcast.app.imports.mapping_validation import validate_mappings
from fieldcast.app.jobs.queue import find_latest_job
from fieldcast.app.records.row_counts import get_cached_row_counts
from fieldcast.app.runs.queries import is_refit_current
from fieldcast.app.runs.tables import RefitState
from fieldcast.app.surveys.service import find_survey, lock_survey, parse_settings, save_settings
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.app.web.dependencies import Db
from fieldcast.app.web.permissions import (
    Access,
    CurrentActor,
    ImporterAccess,
    ManagerAccess,
    ReaderAccess,
    list_accessible_surveys,
    require_survey_importer,
)
from fieldcast.models.survey.settings import SurveySettings

router = APIRouter(prefix="/surveys", tags=["Surveys"])


@dataclass(frozen=True)
class SurveyEntry:
    """A survey and the caller's role in it."""

    name: str
    role: str
    created_at: datetime
    data_version: int
    """Incremented by every change that can affect a result."""


@dataclass(frozen=True)
class SurveyStatus(SurveyEntry):
    """A survey with the row count of each table."""

    rows: dict[str, int]


@dataclass(frozen=True)
class RefitStatus:
    """The state of a survey's latest refit."""

    state: Literal["queued", "running", "done", "failed", "cancelled"]
    """`done` once the stored results reflect the current data."""
    progress: float
    step: str
    error: str | None
    obstacle: str | None
    """Why there is no forecast although the refit is done, such as a survey with no waves."""
    run_id: int | None


class NewSurvey(BaseModel):
    """The name and initial settings of a survey to create."""

    model_config = ConfigDict(extra="forbid")

    name: str
    settings: SurveySettings = SurveySettings()


def _build_survey_entry(access: Access) -> SurveyEntry:
    return SurveyEntry(access.survey.name, access.role, access.survey.created_at, access.survey.data_version)


@router.get("", operation_id="list_surveys_api_v1_surveys_get", name="List surveys")
def list_surveys(db: Db, actor: CurrentActor) -> list[SurveyEntry]:
    """The surveys that this token may see."""
    return [_build_survey_entry(access) for access in list_accessible_surveys(db, actor)]


@router.post("", operation_id="create_survey_api_v1_surveys_post", status_code=201, name="Create survey")
def create_survey(request: Request, db: Db, actor: CurrentActor, body: NewSurvey) -> SurveyEntry:
    """Create an empty survey. An import would create it too."""
    if not actor.may_create_surveys:
        raise ForbiddenError(
            f"This token may not create survey {body.name!r}, or any other.", reason="survey-creation-forbidden"
        )
    if find_survey(db, body.name):
        raise ConflictError(f"Survey {body.name!r} exists already. Choose another name.", reason="survey-exists")
    access = require_survey_importer(body.name, request, actor, db)
    _save_settings(db, access.survey, body.settings)
    return _build_survey_entry(access)


@router.get("/{survey}", operation_id="show_survey_api_v1_surveys__survey__get", name="Show survey")
def get_survey_status(db: Db, access: ReaderAccess) -> SurveyStatus:
    """A survey, with the number of rows in each of its tables."""
    return SurveyStatus(**vars(_build_survey_entry(access)), rows=get_cached_row_counts(db, access.survey))


@router.get(
    "/{survey}/settings", operation_id="show_settings_api_v1_surveys__survey__settings_get", name="Show settings"
)
def get_survey_settings(access: ManagerAccess) -> SurveySettings:
    """All settings, with defaults filled in except within a wave's own prices."""
    return _build_settings_response(access.survey)


@router.put(
    "/{survey}/settings", operation_id="replace_settings_api_v1_surveys__survey__settings_put", name="Replace settings"
)
def replace_settings(db: Db, access: ManagerAccess, settings: SurveySettings) -> SurveySettings:
    """Replace the settings. Omitted settings are reset to their defaults."""
    return _save_settings(db, access.survey, settings)


@router.patch(
    "/{survey}/settings",
    operation_id="change_some_settings_api_v1_surveys__survey__settings_patch",
    name="Change some settings",
)
def patch_settings(db: Db, access: ManagerAccess, patch: Annotated[dict[str, Any], Body()]) -> SurveySettings:
    """Update only the given settings. A null resets a setting to its default (RFC 7396)."""
    lock_survey(db, access.survey)
    return _save_settings(db, access.survey, parse_settings(_apply_merge_patch(access.survey.stored_settings, patch)))


@router.get("/{survey}/refit", operation_id="show_refit_api_v1_surveys__survey__refit_get", name="Show refit")
def get_refit_status(db: Db, access: ImporterAccess) -> RefitStatus:
    """Whether the stored results reflect the current data. Poll this after an import."""
    refit_state, job = db.get(RefitState, access.survey.id), find_latest_job(db, "refit", access.survey.id)
    obstacle_and_run_id = (refit_state.obstacle, refit_state.run_id) if refit_state else (None, None)
    if job is None or is_refit_current(db, access.survey):
        return RefitStatus("done", 1, "", None, *obstacle_and_run_id)
    return RefitStatus(job.state, job.progress, job.step, job.error, *obstacle_and_run_id)  # type: ignore[arg-type]


def _save_settings(session: Session, survey: SurveyRow, settings: SurveySettings) -> Any:
    validate_mappings(settings.model_dump())
    save_settings(session, survey, settings)
    return _build_settings_response(survey)


def _build_settings_response(survey: SurveyRow) -> Any:
    # Per-wave prices are overrides: filling in their defaults would change them on a GET-PUT round trip.
    values = survey.settings.model_dump(mode="json")
    values["prices"]["waves"] = survey.stored_settings.get("prices", {}).get("waves", {})
    return JSONResponse(values)


def _apply_merge_patch(values: Any, patch: Any) -> Any:
    """Apply a JSON Merge Patch (RFC 7396) to `values`."""
    if not isinstance(patch, dict):
        return patch
    values = values if isinstance(values, dict) else {}
    merged = values | {key: _apply_merge_patch(values.get(key), patch_value) for key, patch_value in patch.items()}
    return {key: value for key, value in merged.items() if value is not None}
