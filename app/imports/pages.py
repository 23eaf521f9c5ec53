"""Pages to create a survey, upload and map files, and review or undo imports."""

from typing import Annotated

from fastapi import APIRouter, File, Form, Query, Request, Response, UploadFile
from sqlalchemy.orm import Session

from fieldcast.app.accounts.audit import set_audit_detail, skip_audit
from fieldcast.app.accounts.roles import Actor
from fieldcast.app.core.database import MAX_ROW_ID
from fieldcast.app.core.errors import ConflictError, ForbiddenError, InvalidInputError, NotFoundError
from fieldcast.app.core.report_tables import build_attachment_response
from fieldcast.app.core.urls import build_survey_url
from fieldcast.app.imports.history import (
    COUNT_NAMES,
    build_import_view,
    format_counts,
    format_undo_message,
    get_import,
    list_import_views,
)
from fieldcast.app.imports.options import ImportOptions
from fieldcast.app.imports.upload_storage import discard_upload, spool_uploads
from fieldcast.app.records.row_counts import get_cached_row_counts
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS
from fieldcast.app.records.tables import Import
from fieldcast.app.surveys.service import find_survey
from fieldcast.app.web.dependencies import Db, PostedForm, RowId
from fieldcast.app.web.permissions import Access, CurrentActor, ManagerAccess, require_survey_importer
from fieldcast.app.web.rendering import redirect_to, render_page

router = APIRouter()
IMPORTS_PATH = "/surveys/{survey}/imports"
IMPORTS_PER_PAGE = 25
UploadedFiles = Annotated[list[UploadFile], File(default_factory=list)]
FormText = Annotated[str, Form()]
TEMPLATE_CONTEXT = {"count_names": COUNT_NAMES, "format_counts": format_counts, "schemas": TABLE_SCHEMAS}


@router.get("/new")
def show_new_survey_form(request: Request, actor: CurrentActor) -> Response:
    _require_survey_creator(actor)
    return render_page(request, "imports/new.html")


@router.post("/new", name="Create survey")
def create_survey(request: Request, db: Db, actor: CurrentActor, name: FormText, file: UploadedFiles) -> Response:
    _require_survey_creator(actor)
    if find_survey(db, name.strip()):
        raise ConflictError(
            f"Survey '{name.strip()}' already exists. Go back and choose another name.", reason="survey-exists"
        )
    access = require_survey_importer(name.strip(), request, actor, db)
    if not any(upload.filename for upload in file):
        return redirect_to(
            build_survey_url(access.survey.name, "imports"), "The survey is created. Now give it its files."
        )
    return upload_files(request, db, access, file)


def _require_survey_creator(actor: Actor) -> None:
    if not actor.may_create_surveys:
        raise ForbiddenError(
            "Your account may not create surveys. Ask an administrator to create it, or to allow you to.",
            reason="cannot-create-surveys",
        )


@router.get(IMPORTS_PATH)
def show_imports(
    request: Request, db: Db, access: ManagerAccess, before: Annotated[int | None, Query(ge=1, le=MAX_ROW_ID)] = None
) -> Response:
    history = list_import_views(db, access.survey, before, IMPORTS_PER_PAGE + 1)
    next_cursor = history[IMPORTS_PER_PAGE - 1].import_id if len(history) > IMPORTS_PER_PAGE else None
    context = {
        "history": history[:IMPORTS_PER_PAGE],
        "next_cursor": next_cursor,
        "row_counts": get_cached_row_counts(db, access.survey),
    }
    return render_page(request, "imports/index.html", 200, **context, **TEMPLATE_CONTEXT)


@router.post(IMPORTS_PATH, name="Upload files")
def upload_files(
    request: Request, db: Db, access: ManagerAccess, file: UploadedFiles, preview: FormText = ""
) -> Response:
    from fieldcast.app.imports.upload_service import receive_upload

    if not (uploads := [(upload.filename, upload.file) for upload in file if upload.filename]):
        raise InvalidInputError("Choose at least one file.", reason="no-files")
    with spool_uploads(uploads) as sources:
        import_row = receive_upload(db, access.survey, sources, access.actor.name, force_preview=bool(preview))
    set_audit_detail(request, import_row.title)
    return _redirect_to_import(access, import_row)


@router.get(IMPORTS_PATH + "/{import_id}")
def show_import(request: Request, db: Db, access: ManagerAccess, import_id: RowId) -> Response:
    import_row = get_import(db, access.survey, import_id)
    if import_row.state != "draft":
        return render_page(
            request, "imports/report.html", 200, view=build_import_view(db, import_row), **TEMPLATE_CONTEXT
        )
    from fieldcast.app.imports.preview import build_preview_context

    return render_page(
        request,
        "imports/draft.html",
        200,
        import_row=import_row,
        **build_preview_context(db, access.survey, import_row),
        **TEMPLATE_CONTEXT,
    )


@router.post(IMPORTS_PATH + "/{import_id}", name="Confirm import")
def submit_mapping_form(
    request: Request, db: Db, access: ManagerAccess, import_id: RowId, form: PostedForm
) -> Response:
    """Handle every button of the mapping page, so that each one saves the form's current values."""
    from fieldcast.app.imports.mapping_form import parse_mapping_form
    from fieldcast.app.imports.row_edits import edit_rows
    from fieldcast.app.imports.upload_service import confirm_draft

    import_row, action = get_import(db, access.survey, import_id), form.get("action")
    if import_row.state != "draft":
        return _redirect_to_import(access, import_row)
    if action == "discard":
        return _discard_draft(request, db, access, import_row)
    import_row.options = parse_mapping_form(form, ImportOptions(**import_row.options)).model_dump(
        mode="json", exclude_defaults=True
    )
    if wave := {name: form[f"new.{name}"] for name in TABLE_SCHEMAS["waves"].column_names if form.get(f"new.{name}")}:
        edit_rows(db, access.survey, "waves", [{"wave": None} | wave], access.actor.name)
        set_audit_detail(request, f"only added wave {wave['wave']}")
    elif action != "confirm" or not confirm_draft(db, access.survey, import_row, access.actor.name):
        skip_audit(request)
    return _redirect_to_import(access, import_row)


def _discard_draft(request: Request, session: Session, access: Access, import_row: Import) -> Response:
    skip_audit(request)
    discard_upload(session, import_row)
    session.delete(import_row)
    return redirect_to(build_survey_url(access.survey.name, "imports"), "The files are discarded. Nothing was stored.")


@router.post(IMPORTS_PATH + "/{import_id}/undo", name="Undo import")
def undo_import(db: Db, access: ManagerAccess, import_id: RowId) -> Response:
    from fieldcast.app.imports.undo import undo_stored_import

    has_changed = undo_stored_import(db, access.survey, get_import(db, access.survey, import_id), access.actor.name)
    return redirect_to(build_survey_url(access.survey.name, "imports"), format_undo_message(import_id, has_changed))


@router.get(IMPORTS_PATH + "/{import_id}/held-back")
def download_held_rows(db: Db, access: ManagerAccess, import_id: RowId) -> Response:
    return build_held_rows_response(get_import(db, access.survey, import_id))


def build_held_rows_response(import_row: Import) -> Response:
    if import_row.held_rows is None:
        raise NotFoundError(f"Import {import_row.id} has no held-back rows.", reason="no-held-rows")
    return build_attachment_response(import_row.held_rows, f"held-back-{import_row.id}.zip", "application/zip")


def _redirect_to_import(access: Access, import_row: Import) -> Response:
    return redirect_to(build_survey_url(access.survey.name, f"imports/{import_row.id}"))
