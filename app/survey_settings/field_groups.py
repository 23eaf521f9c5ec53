"""Groups and labels the form fields of each settings tab."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from pydantic import BaseModel
from sqlalchemy.orm import Session

from fieldcast.app.records.column_names import normalize_name
from fieldcast.app.records.row_counts import load_imported_columns
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS
from fieldcast.app.survey_settings.forms import FieldPath, FormField, build_form_fields, to_raw_values
from fieldcast.app.survey_settings.service import get_stored_section
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.models.survey.settings import Prices, SurveySettings

PHASE_TWO_SECTIONS = ("phase2", "planner")
SECTION_TITLES = {"phase2": "Phase two", "planner": "How plans are judged", "forecast": "Hours forecast"}
SETTING_LABELS = {
    "timezone": "Time zone",
    "hourly_rate": "Pay for an hour",
    "overhead_rate": "Overhead on pay",
    "interview": "Incentive for an interview",
    "phase2_interview": "Incentive in phase two",
    "phase2_mailing": "Phase-two mailing",
    "phase2_prepaid_unscreened": "Prepaid, not yet screened",
    "phase2_prepaid_screened": "Prepaid, known eligible",
    "weeks": "Length in weeks",
    "lead_weeks": "Notice in weeks",
    "fixed_end": "The wave's end is fixed",
    "reissue": "Cases to reissue",
    "budget_probability": "Chance of keeping the budget",
    "phase2_effect": "Effect of phase two",
    "observed": "Observed on a visit",
}


@dataclass(frozen=True)
class FieldGroup:
    """Form fields shown under one heading."""

    title: str
    fields: list[FormField]


def build_general_groups(session: Session, survey: SurveyRow) -> list[FieldGroup]:
    """The top-level settings, plus every section that has no dedicated tab."""
    groups = [FieldGroup("Time and money", _build_setting_fields(survey, SurveySettings, ()))]
    groups += [
        _build_section_group(survey, name)
        for name in _get_section_models()
        if name not in ("prices", *PHASE_TWO_SECTIONS)
    ]
    overrides: dict[str, dict[str, Any]] = {
        "timezone": {
            "options": _list_timezones(),
            "hint": "The zone in which days and weeks are cut, such as Europe/Paris.",
        },
        "currency": {"hint": "Three capitals, such as USD or EUR. Changing it converts no amount."},
        "covariates.observed": {"input_type": "checkboxes", "options": _list_covariate_options(session, survey)},
    }
    return [
        FieldGroup(group.title, [replace(field, **overrides.get(field.name, {})) for field in group.fields])
        for group in groups
    ]


def build_phase_two_groups(survey: SurveyRow) -> list[FieldGroup]:
    return [_build_section_group(survey, name) for name in PHASE_TWO_SECTIONS]


def build_price_groups(survey: SurveyRow, wave: str) -> list[FieldGroup]:
    """The survey-wide prices if `wave` is empty; otherwise that wave's overrides."""
    if not wave:
        return [FieldGroup("Prices in every wave", _build_setting_fields(survey, Prices, ("prices",)))]
    default_prices = survey.settings.prices
    form_fields = [
        replace(form_field, placeholder="".join(to_raw_values(getattr(default_prices, form_field.path[-1]))))
        for form_field in _build_setting_fields(survey, Prices, ("prices", "waves", wave))
    ]
    return [FieldGroup(f"Prices that differ in wave {wave}", form_fields)]


def _get_section_models() -> dict[str, type[BaseModel]]:
    fields = SurveySettings.model_fields
    return {
        name: type(field_info.default)
        for name, field_info in fields.items()
        if isinstance(field_info.default, BaseModel)
    }


def _build_section_group(survey: SurveyRow, name: str) -> FieldGroup:
    return FieldGroup(
        SECTION_TITLES.get(name, name.capitalize()), _build_setting_fields(survey, _get_section_models()[name], (name,))
    )


def _build_setting_fields(survey: SurveyRow, model: type[BaseModel], path: FieldPath) -> list[FormField]:
    form_fields = build_form_fields(model, get_stored_section(survey, path), path)
    return [
        replace(form_field, label=SETTING_LABELS.get(form_field.path[-1], form_field.label))
        for form_field in form_fields
    ]


@cache
def _list_timezones() -> list[str]:
    return sorted(zone for zone in available_timezones() if "/" in zone and not zone.startswith("Etc/"))


def _list_covariate_options(session: Session, survey: SurveyRow) -> list[str]:
    """The selected covariates in their original spelling, then the other non-standard columns of `cases`."""
    selected_names = survey.settings.covariates.observed
    imported_columns = load_imported_columns(session, survey, "cases")
    return [
        *selected_names,
        *sorted(imported_columns - {*TABLE_SCHEMAS["cases"].column_names, *map(normalize_name, selected_names)}),
    ]
