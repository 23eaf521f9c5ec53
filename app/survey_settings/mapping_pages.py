"""The settings tab for saved import mappings: outcome codes, column names and guided-import layouts."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Request, Response
from sqlalchemy.orm import Session

from fieldcast.app.accounts.audit import set_audit_detail
from fieldcast.app.core.errors import NotFoundError
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS
from fieldcast.app.survey_settings.forms import FieldPath
from fieldcast.app.survey_settings.service import get_stored_section, update_settings
from fieldcast.app.web.dependencies import Db
from fieldcast.app.web.permissions import Access, ManagerAccess
from fieldcast.app.web.rendering import build_page_url, redirect_to, render_page
from fieldcast.models.survey.columns import OUTCOMES
from fieldcast.models.survey.layout import SKIP

router = APIRouter(prefix="/surveys/{survey}/settings/mappings")
FormText = Annotated[str, Form(max_length=500)]
COLUMN_LABELS = {
    f"{table}.{name}": f"{table}: {name}"
    for table, schema in TABLE_SCHEMAS.items()
    if table != "awaited_weeks"
    for name in schema.column_names
}
OUTCOME_LABELS = {outcome: outcome.replace("_", " ") for outcome in OUTCOMES} | {SKIP: "skip these rows"}


@router.get("")
def show_mappings(request: Request, access: ManagerAccess) -> Response:
    return _render_mappings_page(request, access, {}, {})


@router.post("/outcomes", name="Map outcome")
def save_outcome_mapping(
    request: Request, access: ManagerAccess, db: Db, code: FormText = "", outcome: FormText = ""
) -> Response:
    if not code.strip() or outcome not in OUTCOME_LABELS:
        errors = {"outcomes": "Enter the code as your files write it, and choose what it means."}
        return _render_mappings_page(request, access, errors, {"code": code, "outcome": outcome})
    return _save_mapping(request, db, access, ("outcomes", code.strip()), outcome)


@router.post("/columns", name="Map column")
def save_column_mapping(
    request: Request, access: ManagerAccess, db: Db, theirs: FormText = "", ours: FormText = ""
) -> Response:
    """Map the file heading `theirs` to the Fieldcast column `ours`, given as `table.column`."""
    if not theirs.strip() or ours not in COLUMN_LABELS:
        errors = {"columns": "Enter the heading as your files write it, and choose what it holds."}
        return _render_mappings_page(request, access, errors, {"theirs": theirs, "ours": ours})
    return _save_mapping(request, db, access, ("columns", *ours.split(".")), theirs.strip())


@router.post("/remove", name="Forget mapping")
def delete_mapping(
    request: Request,
    access: ManagerAccess,
    db: Db,
    section: Annotated[Literal["outcomes", "columns", "layouts"], Form()],
    name: Annotated[str, Form()] = "",
    table: FormText = "",
) -> Response:
    parent_path = (section, table) if section == "columns" else (section,)
    if name not in get_stored_section(access.survey, parent_path):
        raise NotFoundError(
            f"There is no mapping {name!r} under {'.'.join(parent_path)}. Someone may have removed it.",
            reason="mapping-not-found",
        )
    return _save_mapping(request, db, access, (*parent_path, name), None)


def _save_mapping(request: Request, db: Session, access: Access, path: FieldPath, value: Any) -> Response:
    update_settings(db, access.survey, {path: value})
    set_audit_detail(request, ".".join(path))
    return redirect_to(build_page_url(request, "settings/mappings"), "Saved. It applies to files imported from now on.")


def _render_mappings_page(
    request: Request, access: Access, errors: Mapping[str, str], submitted_values: Mapping[str, str]
) -> Response:
    return render_page(
        request,
        "survey_settings/mappings.html",
        422 if errors else 200,
        settings=access.survey.settings,
        outcome_labels=OUTCOME_LABELS,
        column_labels=COLUMN_LABELS,
        errors=errors,
        submitted_values=submitted_values,
    )
