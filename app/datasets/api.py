"""API routes to upload, list and delete datasets."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query, Request, UploadFile
from pydantic import BaseModel, ConfigDict, Field

from fieldcast.app.accounts.audit import set_audit_detail
from fieldcast.app.datasets.storage import delete_permanently, get_dataset, list_datasets, store_dataset
from fieldcast.app.web.dependencies import Db, RowId
from fieldcast.app.web.permissions import ManagerAccess

router = APIRouter(prefix="/surveys/{survey}/datasets", tags=["Uploaded tables"])


class DatasetColumn(BaseModel):
    """A column of an uploaded table, with its counts of distinct and blank values."""

    name: str
    numeric: bool
    distinct: int
    blank: int


class DatasetResponse(BaseModel):
    """The metadata of an uploaded table."""

    model_config = ConfigDict(from_attributes=True)

    id: int
    name: str
    rows: int
    columns: list[DatasetColumn]
    left_out: list[str] = Field(description="Columns that were not stored, because they would identify people.")
    uploaded_by: str
    created_at: datetime


@router.post(
    "", operation_id="upload_table_api_v1_surveys__survey__datasets_post", status_code=201, name="Upload table"
)
def upload_dataset(
    request: Request,
    access: ManagerAccess,
    db: Db,
    file: UploadFile,
    sheet: Annotated[str, Query(description="The workbook's sheet to read.")] = "",
    keep: Annotated[str, Query(description="Columns to store although they look personal.")] = "",
) -> DatasetResponse:
    """Keep a table of any shape, in any format that imports take, for weights or small-area estimates."""
    dataset = store_dataset(db, access.survey.id, file.filename, file.file, access.actor.name, sheet, keep.split(","))
    set_audit_detail(request, dataset.name)
    return DatasetResponse.model_validate(dataset)


@router.get("", operation_id="list_uploaded_tables_api_v1_surveys__survey__datasets_get", name="List uploaded tables")
def list_uploaded_datasets(access: ManagerAccess, db: Db) -> list[DatasetResponse]:
    return [DatasetResponse.model_validate(dataset) for dataset in list_datasets(db, access.survey.id)]


@router.delete(
    "/{dataset_id}",
    operation_id="delete_uploaded_table_api_v1_surveys__survey__datasets__dataset_id__delete",
    status_code=204,
    name="Delete uploaded table",
)
def delete_dataset(request: Request, access: ManagerAccess, db: Db, dataset_id: RowId) -> None:
    """Delete a table for good, with everything that was made from it."""
    dataset = get_dataset(db, access.survey.id, dataset_id)
    set_audit_detail(request, dataset.name)
    delete_permanently(db, dataset)
