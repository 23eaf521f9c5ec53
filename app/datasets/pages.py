"""Form handlers to upload and delete datasets from the weights and areas pages."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response, UploadFile

from fieldcast.app.accounts.audit import set_audit_detail
from fieldcast.app.datasets.storage import delete_permanently, get_dataset, store_dataset
from fieldcast.app.web.dependencies import Db, RowId
from fieldcast.app.web.permissions import ManagerAccess
from fieldcast.app.web.rendering import build_page_url, redirect_to

router = APIRouter(prefix="/surveys/{survey}/datasets")
ReturnPage = Annotated[Literal["weights", "areas"], Form()]
FormText = Annotated[str, Form()]


@router.post("", name="Upload a table")
def upload_dataset(
    request: Request,
    access: ManagerAccess,
    db: Db,
    file: UploadFile,
    back: ReturnPage,
    sheet: FormText = "",
    keep: FormText = "",
) -> Response:
    dataset = store_dataset(db, access.survey.id, file.filename, file.file, access.actor.name, sheet, keep.split(","))
    set_audit_detail(request, dataset.name)
    omission_note = (
        f" Left out, as they would identify people: {', '.join(dataset.left_out)}." if dataset.left_out else ""
    )
    return redirect_to(
        build_page_url(request, back), f"{dataset.name} is uploaded, with {dataset.rows:,} rows.{omission_note}"
    )


@router.post("/{dataset_id}/delete", name="Delete a table")
def delete_dataset(request: Request, access: ManagerAccess, db: Db, dataset_id: RowId, back: ReturnPage) -> Response:
    dataset = get_dataset(db, access.survey.id, dataset_id)
    set_audit_detail(request, dataset.name)
    delete_permanently(db, dataset)
    return redirect_to(
        build_page_url(request, back), f"{dataset.name} is deleted, with everything that was made from it."
    )
