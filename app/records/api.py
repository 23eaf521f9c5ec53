"""API routes for stored rows, the survey export and data-quality findings."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, Response

from fieldcast.app.records.pages import build_export_response
from fieldcast.app.records.pagination import RowPage, load_row_page
from fieldcast.app.records.quality import MAX_FINDING_ROWS, QualityFinding, get_quality_findings
from fieldcast.app.records.table_schemas import TableName
from fieldcast.app.web.dependencies import Db
from fieldcast.app.web.permissions import ManagerAccess

router = APIRouter(prefix="/surveys/{survey}", tags=["Stored rows"])
RowFilter = Annotated[str | None, Query(max_length=200, pattern=r"^[^\x00]*$")]
ZIP_RESPONSES: dict[int | str, dict] = {200: {"content": {"application/zip": {}}}}


@router.get(
    "/tables/{table}/rows", operation_id="list_rows_api_v1_surveys__survey__tables__table__rows_get", name="List rows"
)
def list_rows(
    db: Db,
    access: ManagerAccess,
    table: TableName,
    after: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    held: Annotated[bool, Query(description="List the calls or timesheets held back for their dates.")] = False,
    wave: RowFilter = None,
    case_id: RowFilter = None,
    interviewer_id: RowFilter = None,
) -> RowPage:
    """A table's rows as they were imported. Calls and timesheets go by date, and other tables by their keys."""
    filters = {"wave": wave, "case_id": case_id, "interviewer_id": interviewer_id}
    return load_row_page(db, access.survey, table, after, limit, held, **filters)


@router.get(
    "/export",
    operation_id="export_survey_api_v1_surveys__survey__export_get",
    response_class=Response,
    responses=ZIP_RESPONSES,
    name="Export survey",
)
def export_survey(access: ManagerAccess) -> Response:
    """All tables and settings, as a zip file that can be imported."""
    return build_export_response(access.survey)


@router.get("/quality", operation_id="list_findings_api_v1_surveys__survey__quality_get", name="List findings")
def list_quality_findings(
    access: ManagerAccess, limit: Annotated[int, Query(ge=0, le=MAX_FINDING_ROWS)] = 20
) -> list[QualityFinding]:
    """What the checks across tables found, each with its count and its first `limit` rows."""
    return [replace(finding, rows=finding.rows[:limit]) for finding in get_quality_findings(access.survey)]
