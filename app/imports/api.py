"""API routes to import files, push or delete rows, and list or undo imports."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Annotated, Literal

from fastapi import APIRouter, File, Query, Request, Response, UploadFile
from pydantic import BaseModel, ConfigDict, Field

from fieldcast.app.accounts.audit import set_audit_detail
from fieldcast.app.core.database import MAX_ROW_ID
from fieldcast.app.imports import history
from fieldcast.app.imports.history import ImportView, build_import_view, get_import
from fieldcast.app.imports.limits import MAX_PUSHED_ROWS
from fieldcast.app.imports.options import ImportOptions, build_import_options
from fieldcast.app.imports.pages import build_held_rows_response
from fieldcast.app.imports.upload_storage import spool_uploads
from fieldcast.app.records.api import ZIP_RESPONSES
from fieldcast.app.records.table_schemas import TableName
from fieldcast.app.web.dependencies import Db, RowId
from fieldcast.app.web.permissions import Access, ImporterAccess, ManagerAccess

router = APIRouter(prefix="/surveys/{survey}", tags=["Imports"])
OptionalText = Annotated[str | None, Field(max_length=200, pattern=r"^[^\x00]*$")]


class RowImportOptions(BaseModel):
    """Query parameters for pushed rows."""

    model_config = ConfigDict(extra="forbid")

    good_rows: bool = Field(False, description=ImportOptions.model_fields["good_rows"].description)
    replace: bool = Field(False, description=ImportOptions.model_fields["replace"].description)
    first_day: date | None = Field(None, description="The first day to replace; by default the rows' first.")
    last_day: date | None = Field(None, description="The last day to replace; by default the rows' last.")
    wave: OptionalText = Field(None, description="The wave of rows that name none.")
    date_order: Literal["day-first", "month-first"] | None = Field(None, description="How to read 01/02/2024.")
    decimal: Literal["point", "comma"] | None = Field(None, description="The decimal mark.")
    timezone: OptionalText = Field(None, description="The zone of the call times, if it is not the survey's.")
    keep: list[str] = Field([], description="Columns to store although they look personal.")
    exact_ids: bool = Field(False, description="Never put leading zeros back.")


class FileImportOptions(RowImportOptions):
    """Query parameters for uploaded files."""

    table: TableName | None = Field(None, description="The table, where no name or header tells it.")
    sheet: OptionalText = Field(None, description="The workbook's sheet to read.")
    encoding: OptionalText = Field(None, description="The text's encoding, if it is misjudged.")
    question: OptionalText = Field(None, description="The form's field that holds a visit's outcome.")


class RowBatch(BaseModel):
    """Rows as objects that map column names to values."""

    model_config = ConfigDict(extra="forbid")

    rows: list[dict[str, str | bool | int | float | None]] = Field(max_length=MAX_PUSHED_ROWS)


@dataclass(frozen=True)
class ImportPage:
    """One page of the import history."""

    imports: list[ImportView]
    next: int | None
    """Give this as `after` to get the next page; null on the last."""


@router.post(
    "/imports", operation_id="import_files_api_v1_surveys__survey__imports_post", status_code=202, name="Import files"
)
def import_files(
    request: Request,
    db: Db,
    access: ImporterAccess,
    file: Annotated[list[UploadFile], File(description="One file or several. Either all are stored, or none.")],
    options: Annotated[FileImportOptions, Query()],
) -> ImportView:
    """Import files, creating the survey if need be. Very large ones are `queued`: follow them by their id."""
    from fieldcast.app.imports.upload_service import import_upload

    with spool_uploads([(upload.filename, upload.file) for upload in file]) as sources:
        import_row = import_upload(
            db, access.survey, sources, build_import_options(**options.model_dump()), access.actor.name
        )
    set_audit_detail(request, import_row.title)
    return build_import_view(db, import_row)


@router.post(
    "/tables/{table}/rows",
    operation_id="push_rows_api_v1_surveys__survey__tables__table__rows_post",
    status_code=202,
    name="Push rows",
)
def push_rows(
    db: Db, access: ImporterAccess, table: TableName, body: RowBatch, options: Annotated[RowImportOptions, Query()]
) -> ImportView:
    """Add or correct rows. They are checked and mapped as a file's are, and columns not given stay as they are."""
    from fieldcast.app.imports import row_edits

    import_options = build_import_options(**options.model_dump())
    return build_import_view(
        db, row_edits.push_rows(db, access.survey, table, body.rows, access.actor.name, import_options)
    )


@router.post(
    "/tables/{table}/deletions",
    operation_id="delete_rows_api_v1_surveys__survey__tables__table__deletions_post",
    status_code=202,
    name="Delete rows",
)
def delete_rows(db: Db, access: ManagerAccess, table: TableName, body: RowBatch) -> ImportView:
    """Remove rows, each named by the columns that identify it. This can be undone like any import."""
    from fieldcast.app.imports import row_edits

    return build_import_view(db, row_edits.delete_rows(db, access.survey, table, body.rows, access.actor.name))


@router.get("/imports", operation_id="list_imports_api_v1_surveys__survey__imports_get", name="List imports")
def list_imports(
    db: Db,
    access: ImporterAccess,
    after: Annotated[int | None, Query(ge=1, le=MAX_ROW_ID, description="The `next` of the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
) -> ImportPage:
    """The import history, newest first."""
    views = [_redact_view(access, view) for view in history.list_import_views(db, access.survey, after, limit + 1)]
    return ImportPage(views[:limit], views[limit - 1].import_id if len(views) > limit else None)


@router.get(
    "/imports/{import_id}",
    operation_id="show_import_api_v1_surveys__survey__imports__import_id__get",
    name="Show import",
)
def get_import_report(db: Db, access: ImporterAccess, import_id: RowId) -> ImportView:
    """An import's state and progress, and what became of each file's rows."""
    return _redact_view(access, build_import_view(db, get_import(db, access.survey, import_id)))


def _redact_view(access: Access, view: ImportView) -> ImportView:
    """Remove quoted cell values from other users' imports if the token's scope is "import"."""
    if access.actor.scope != "import" or view.made_by == access.actor.name:
        return view
    return replace(view, error=None, files=[replace(report, notes=[], faults=[]) for report in view.files])


@router.get(
    "/imports/{import_id}/held-back",
    operation_id="download_held_rows_api_v1_surveys__survey__imports__import_id__held_back_get",
    response_class=Response,
    responses=ZIP_RESPONSES,
    name="Download held rows",
)
def download_held_rows(db: Db, access: ManagerAccess, import_id: RowId) -> Response:
    """The rows that were held back, each with its reason, as CSV files in a zip file."""
    return build_held_rows_response(get_import(db, access.survey, import_id))


@router.post(
    "/imports/{import_id}/undo",
    operation_id="undo_import_api_v1_surveys__survey__imports__import_id__undo_post",
    name="Undo import",
)
def undo_import(db: Db, access: ManagerAccess, import_id: RowId) -> ImportView:
    """Leave the survey as it would be if this import had never been made."""
    from fieldcast.app.imports.undo import undo_stored_import

    import_row = get_import(db, access.survey, import_id)
    undo_stored_import(db, access.survey, import_row, access.actor.name)
    return build_import_view(db, import_row)
