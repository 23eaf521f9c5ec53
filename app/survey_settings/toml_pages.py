"""Pages that download and edit all settings as `survey.toml`."""

import tomllib
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.core.report_tables import build_attachment_response
from fieldcast.app.imports.mapping_validation import validate_mappings
from fieldcast.app.survey_settings.service import SAVED_MESSAGE, UNCHANGED_MESSAGE, format_settings_toml
from fieldcast.app.surveys.service import lock_survey, parse_settings, save_settings
from fieldcast.app.web.dependencies import Db
from fieldcast.app.web.permissions import ManagerAccess
from fieldcast.app.web.rendering import build_current_url, redirect_to, render_page
from fieldcast.models.cache import compute_digest

router = APIRouter(prefix="/surveys/{survey}/settings")
EDIT_CONFLICT_MESSAGE = (
    "The settings were changed after you opened this page. Compare your text with the download, "
    "and save again to replace them."
)


@router.get("/survey.toml")
def download_settings_toml(access: ManagerAccess) -> Response:
    return build_attachment_response(format_settings_toml(access.survey).encode(), "survey.toml", "application/toml")


@router.get("/file")
def show_settings_toml(request: Request, access: ManagerAccess) -> Response:
    text = format_settings_toml(access.survey)
    return render_page(
        request,
        "survey_settings/toml_editor.html",
        settings_toml=text,
        original_digest=compute_digest(text),
        error="",
        error_reason=None,
    )


@router.post("/file", name="Replace settings")
def update_settings_toml(
    request: Request, access: ManagerAccess, db: Db, seen: Annotated[str, Form()], text: Annotated[str, Form()] = ""
) -> Response:
    """Replace all settings. `seen` is the digest of the TOML originally shown, for conflict detection."""
    lock_survey(db, access.survey)
    previous_toml = format_settings_toml(access.survey)
    error_reason: str | None
    try:
        settings = parse_settings(tomllib.loads(text))
        validate_mappings(settings.model_dump())
    except (tomllib.TOMLDecodeError, RecursionError) as decode_error:
        error, error_reason = f"This is not valid TOML. {decode_error}.", "invalid-toml"
    except InvalidInputError as input_error:
        error, error_reason = input_error.detail, input_error.reason
    else:
        if seen == compute_digest(previous_toml):
            save_settings(db, access.survey, settings)
            return redirect_to(
                build_current_url(request),
                UNCHANGED_MESSAGE if format_settings_toml(access.survey) == previous_toml else SAVED_MESSAGE,
            )
        error, error_reason = EDIT_CONFLICT_MESSAGE, "settings-changed"
        seen = compute_digest(previous_toml)
    return render_page(
        request,
        "survey_settings/toml_editor.html",
        422,
        settings_toml=text,
        original_digest=seen,
        error=error,
        error_reason=error_reason,
    )
