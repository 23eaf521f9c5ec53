"""The general, phase-two and prices settings tabs."""

from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError
from sqlalchemy.orm import Session
from starlette.datastructures import FormData

from fieldcast.app.accounts.audit import set_audit_detail, skip_audit
from fieldcast.app.core.errors import NotFoundError
from fieldcast.app.core.report_tables import ReportColumn, ReportTable
from fieldcast.app.core.urls import build_survey_url
from fieldcast.app.records.queries import list_current_rows, list_first_rows
from fieldcast.app.survey_settings.field_groups import (
    SETTING_LABELS,
    FieldGroup,
    build_general_groups,
    build_phase_two_groups,
    build_price_groups,
)
from fieldcast.app.survey_settings.forms import attach_errors, bind_form_data
from fieldcast.app.survey_settings.service import (
    DEFAULT_WAVE_ROW_LIMIT,
    SAVED_MESSAGE,
    UNCHANGED_MESSAGE,
    update_settings,
)
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.app.web.dependencies import Db, PostedForm
from fieldcast.app.web.permissions import ManagerAccess
from fieldcast.app.web.rendering import build_current_url, get_row_limit, redirect_to, render_page
from fieldcast.models.survey.settings import Prices

router = APIRouter(prefix="/surveys/{survey}/settings")


@router.get("")
def show_general_settings(request: Request, access: ManagerAccess, db: Db) -> Response:
    return render_page(
        request, "survey_settings/general.html", groups=build_general_groups(db, access.survey), error=""
    )


@router.post("", name="Change general settings")
def update_general_settings(request: Request, access: ManagerAccess, db: Db, form_data: PostedForm) -> Response:
    return _save_settings_form(
        request, db, access.survey, build_general_groups(db, access.survey), form_data, "survey_settings/general.html"
    )


@router.get("/phase-two")
def show_phase_two_settings(request: Request, access: ManagerAccess) -> Response:
    return render_page(
        request, "survey_settings/phase_two.html", groups=build_phase_two_groups(access.survey), error=""
    )


@router.post("/phase-two", name="Change phase two settings")
def update_phase_two_settings(request: Request, access: ManagerAccess, db: Db, form_data: PostedForm) -> Response:
    return _save_settings_form(
        request, db, access.survey, build_phase_two_groups(access.survey), form_data, "survey_settings/phase_two.html"
    )


@router.get("/prices")
def show_prices(request: Request, access: ManagerAccess, db: Db, wave: str = "") -> Response:
    context = _build_prices_context(request, db, access.survey, wave)
    return render_page(
        request, "survey_settings/prices.html", groups=build_price_groups(access.survey, wave), error="", **context
    )


@router.post("/prices", name="Change prices")
def update_prices(request: Request, access: ManagerAccess, db: Db, form_data: PostedForm, wave: str = "") -> Response:
    context = _build_prices_context(request, db, access.survey, wave)
    return _save_settings_form(
        request,
        db,
        access.survey,
        build_price_groups(access.survey, wave),
        form_data,
        "survey_settings/prices.html",
        **context,
    )


def _save_settings_form(
    request: Request,
    db: Session,
    survey: SurveyRow,
    groups: list[FieldGroup],
    form_data: FormData,
    template: str,
    **context: Any,
) -> Response:
    """Save the changed fields and redirect, or render `template` with the validation errors."""
    stored_fields = [field for group in groups for field in group.fields]
    submitted_fields = [bind_form_data(field, form_data) for field in stored_fields]
    changed_fields = [
        new for old, new in zip(stored_fields, submitted_fields, strict=True) if not old.has_same_value(new)
    ]
    if not changed_fields:
        skip_audit(request)
        return redirect_to(build_current_url(request), UNCHANGED_MESSAGE)
    try:
        update_settings(db, survey, {field.path: field.value for field in changed_fields})
    except ValidationError as validation_error:
        fields_with_errors, error = attach_errors(submitted_fields, validation_error)
        fields_by_name = {field.name: field for field in fields_with_errors}
        groups = [replace(group, fields=[fields_by_name[field.name] for field in group.fields]) for group in groups]
        return render_page(request, template, 422, groups=groups, error=error, **context)
    set_audit_detail(request, ", ".join(field.name for field in changed_fields))
    return redirect_to(build_current_url(request), SAVED_MESSAGE)


def _build_prices_context(request: Request, db: Session, survey: SurveyRow, wave: str) -> dict[str, Any]:
    prices = survey.settings.prices
    latest_waves, total_row_count = list_first_rows(db, survey, "waves", get_row_limit(request, DEFAULT_WAVE_ROW_LIMIT))
    wave_names = list(dict.fromkeys([*(row["wave"] for row in latest_waves), *prices.waves]))
    if (
        wave
        and wave not in wave_names
        and not (wave.isprintable() and list_current_rows(db, survey, "waves", wave=wave))
    ):
        raise NotFoundError(f"Wave {wave!r} does not exist in survey {survey.name!r}.", reason="wave-not-found")
    columns = [
        ReportColumn(
            name, SETTING_LABELS.get(name, name), *(("percent", 1) if name == "overhead_rate" else ("money", 2))
        )
        for name in Prices.model_fields
    ]
    rows = [
        prices.get_wave_prices(name).model_dump()
        | {
            "wave": name,
            "phase2_interview": prices.get_wave_prices(name).phase_two_incentive,
            "own_prices": name in prices.waves,
            "url": build_survey_url(survey.name, "settings/prices", wave=name),
        }
        for name in wave_names
    ]
    total_row_count = max(total_row_count, len(rows))
    leading_columns = [
        ReportColumn("wave", "Wave", link_key="url"),
        ReportColumn("own_prices", "Its own prices", "flag"),
    ]
    return {
        "wave": wave,
        "table": ReportTable(
            "prices", "What each wave pays", leading_columns + columns, rows, "There is no wave yet.", total_row_count
        ),
    }
