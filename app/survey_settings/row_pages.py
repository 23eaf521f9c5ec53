"""Settings tabs for waves, interviewers, pay rates and time off. A row's key in the query selects it for editing."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError
from sqlalchemy.orm import Session

from fieldcast.app.accounts.audit import set_audit_detail
from fieldcast.app.core.errors import InvalidInputError, NotFoundError
from fieldcast.app.core.report_tables import ReportTable
from fieldcast.app.core.urls import build_survey_url
from fieldcast.app.decisions.log import find_committed_decision
from fieldcast.app.imports.row_edits import delete_rows, edit_rows
from fieldcast.app.records.queries import list_current_rows, list_first_rows, load_interviewer_ids
from fieldcast.app.survey_settings.forms import FormField, attach_errors, bind_form_data, build_form_fields
from fieldcast.app.survey_settings.row_tabs import ROW_TABS, EditableTableName, RowTab
from fieldcast.app.survey_settings.service import DEFAULT_WAVE_ROW_LIMIT, SAVED_MESSAGE, UNCHANGED_MESSAGE
from fieldcast.app.surveys.service import lock_survey
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.app.web.dependencies import Db, PostedForm
from fieldcast.app.web.permissions import ManagerAccess
from fieldcast.app.web.rendering import get_row_limit, redirect_to, render_page

router = APIRouter(prefix="/surveys/{survey}/settings/rows/{table}")
type Row = Mapping[str, Any]


@router.get("")
def show_rows(request: Request, access: ManagerAccess, db: Db, table: EditableTableName) -> Response:
    tab = ROW_TABS[table]
    key_value = request.query_params.get(key_column := tab.schema.key[0], "")
    selected_row = _find_selected_row(
        request, tab, list_current_rows(db, access.survey, table, **{key_column: key_value.replace("\0", "")})
    )
    return _render_rows_page(
        request, db, access.survey, tab, selected_row, _build_row_fields(db, access.survey, tab, selected_row)
    )


@router.post("", name="Save row")
def save_row(
    request: Request, access: ManagerAccess, db: Db, table: EditableTableName, form_data: PostedForm
) -> Response:
    tab, survey = ROW_TABS[table], access.survey
    lock_survey(db, survey)
    rows = list_current_rows(db, survey, table)
    selected_row = _find_selected_row(request, tab, rows)
    form_fields = [
        form_field if form_field.is_read_only else bind_form_data(form_field, form_data)
        for form_field in _build_row_fields(db, survey, tab, selected_row)
    ]
    try:
        row = tab.row_model(
            **{form_field.name: form_field.value for form_field in form_fields if form_field.raw_values}
        ).model_dump()
        if selected_row is None and _get_row_key(tab, row) in (
            _get_row_key(tab, existing_row) for existing_row in rows
        ):
            raise InvalidInputError(
                f"There is already a row for {_format_row_label(tab, row)}. Open it in the table to change it.",
                reason="row-exists",
            )
        if (
            selected_row is None
            and (interviewer_ids := _list_allowed_interviewer_ids(db, survey, tab))
            and row["interviewer_id"] not in interviewer_ids
        ):
            raise InvalidInputError(
                f"The data hold no interviewer {row['interviewer_id']}. Check the id, leading zeros included, "
                "or add the person on the Interviewers tab first.",
                reason="interviewer-not-found",
            )
        edit_result = edit_rows(db, survey, table, [row], access.actor.name)
    except ValidationError as validation_error:
        return _render_rows_page(request, db, survey, tab, selected_row, *attach_errors(form_fields, validation_error))
    except InvalidInputError as input_error:
        db.rollback()
        return _render_rows_page(
            request, db, survey, tab, selected_row, form_fields, input_error.detail, input_error.reason
        )
    set_audit_detail(request, f"{tab.title}: {_format_row_label(tab, row)}")
    return redirect_to(_build_tab_url(survey, tab), SAVED_MESSAGE if edit_result.changed else UNCHANGED_MESSAGE)


@router.post("/remove", name="Remove row")
def delete_row(request: Request, access: ManagerAccess, db: Db, table: EditableTableName) -> Response:
    tab = ROW_TABS[table]
    if (row := _find_selected_row(request, tab, list_current_rows(db, access.survey, table))) is None:
        raise InvalidInputError(f"No row of {table} is selected. Open a row to remove it.", reason="row-key-missing")
    delete_rows(db, access.survey, table, [{name: row[name] for name in tab.schema.key}], access.actor.name)
    set_audit_detail(request, f"{tab.title}: {_format_row_label(tab, row)}")
    return redirect_to(
        _build_tab_url(access.survey, tab), f"Removed {_format_row_label(tab, row)}. The imports page can undo this."
    )


def _get_row_key(tab: RowTab, row: Row) -> dict[str, str]:
    return {name: str(row[name]) for name in tab.schema.key}


def _format_row_label(tab: RowTab, row: Row) -> str:
    return " from ".join(_get_row_key(tab, row).values())


def _build_tab_url(survey: SurveyRow, tab: RowTab, action: str = "", **key: str) -> str:
    return build_survey_url(survey.name, f"settings/rows/{tab.schema.name}{action}", **key)


def _find_selected_row(request: Request, tab: RowTab, rows: list[dict[str, Any]]) -> Row | None:
    """The row whose key is in the query string; None if no key is given."""
    requested_key = {name: request.query_params.get(name) for name in tab.schema.key}
    selected_row = next((row for row in rows if _get_row_key(tab, row) == requested_key), None)
    if selected_row is None and any(requested_key.values()):
        key_text = " and ".join(f"{name} {value!r}" for name, value in requested_key.items())
        raise NotFoundError(
            f"The {tab.schema.name} table has no row with {key_text}. Someone may have removed it.",
            reason="row-not-found",
        )
    return selected_row


def _list_allowed_interviewer_ids(db: Session, survey: SurveyRow, tab: RowTab) -> list[str]:
    """Valid ids for tables that refer to an interviewer, where a mistyped id would silently have no effect."""
    if tab.schema.name not in ("pay_rates", "availability"):
        return []
    return sorted(load_interviewer_ids(db, survey))


def _build_row_fields(db: Session, survey: SurveyRow, tab: RowTab, selected_row: Row | None) -> list[FormField]:
    form_fields = list(build_form_fields(tab.row_model, selected_row or {}))
    if selected_row:
        return [replace(form_field, is_read_only=form_field.name in tab.schema.key) for form_field in form_fields]
    return [replace(form_fields[0], options=_list_allowed_interviewer_ids(db, survey, tab)), *form_fields[1:]]


def _render_rows_page(
    request: Request,
    db: Session,
    survey: SurveyRow,
    tab: RowTab,
    selected_row: Row | None,
    form_fields: list[FormField],
    error: str = "",
    error_reason: str | None = None,
) -> Response:
    table = tab.schema.name
    rows, total_row_count = list_first_rows(
        db, survey, table, get_row_limit(request, DEFAULT_WAVE_ROW_LIMIT if table == "waves" else 100)
    )
    rows = [row | {"url": _build_tab_url(survey, tab, **_get_row_key(tab, row))} for row in rows]
    committed_decision = None
    if table == "waves" and rows:
        committed_decision = find_committed_decision(db, survey.id, (selected_row or rows[0])["wave"])
    return render_page(
        request,
        "survey_settings/rows.html",
        422 if error else 200,
        tab=tab,
        table=ReportTable(table, tab.title, tab.columns, rows, "There are none yet.", total_row_count),
        selected_row_label=selected_row and _format_row_label(tab, selected_row),
        delete_url=selected_row and _build_tab_url(survey, tab, "/remove", **_get_row_key(tab, selected_row)),
        form_fields=form_fields,
        error=error,
        error_reason=error_reason,
        committed_decision=committed_decision,
    )
