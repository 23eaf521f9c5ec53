"""API routes for small-area estimates."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response, UploadFile
from pydantic import BaseModel, Field

from fieldcast.app.accounts.audit import set_audit_detail
from fieldcast.app.areas import maps
from fieldcast.app.areas.report_tables import build_areas_table, select_period_areas
from fieldcast.app.areas.service import AreaRequest, get_estimates_row, load_visible_report, submit_area_request
from fieldcast.app.areas.tables import AreaEstimateRow
from fieldcast.app.core.errors import NotFoundError
from fieldcast.app.core.report_tables import build_attachment_response, build_download_response
from fieldcast.app.datasets.analysis_requests import RequestStatus, list_requests
from fieldcast.app.datasets.request_api import delete_and_audit_request, serialize_request
from fieldcast.app.web.dependencies import Db, RowId
from fieldcast.app.web.permissions import ManagerAccess, ReaderAccess
from fieldcast.models.areas.results import AreaReport

router = APIRouter(prefix="/surveys/{survey}/areas", tags=["Areas"])
SVG_MEDIA_TYPE = "image/svg+xml"


class AreasOut(RequestStatus):
    """A request for area estimates and the state of its job."""

    population_id: int | None
    method: str | None


class AreasWithReport(AreasOut):
    """A request for area estimates with its report, which is null until the job has finished."""

    report: AreaReport | None


class MapOut(BaseModel):
    """How the uploaded boundaries matched the areas."""

    key: str = Field(description="The property that names the areas.")
    missing: list[str] = Field(description="The areas that have no shape.")
    repeated: list[str] = Field(description="The areas that have several.")


@router.post(
    "",
    operation_id="request_area_estimates_api_v1_surveys__survey__areas_post",
    status_code=202,
    name="Request area estimates",
)
def create_area_estimates(request: Request, access: ManagerAccess, db: Db, body: AreaRequest) -> AreasOut:
    """Queue a job that estimates each area from a wave or an uploaded table. Poll the returned id for the result."""
    row = submit_area_request(db, access, body)
    set_audit_detail(request, row.source)
    return serialize_request(db, access, row, AreasOut)


@router.get("", operation_id="list_area_estimates_api_v1_surveys__survey__areas_get", name="List area estimates")
def list_area_estimates(access: ReaderAccess, db: Db) -> list[AreasOut]:
    """List requests, newest first. Those of uploaded tables are listed only to managers."""
    return [serialize_request(db, access, row, AreasOut) for row in list_requests(db, access, AreaEstimateRow)]


@router.get(
    "/{estimates_id}",
    operation_id="read_area_estimates_api_v1_surveys__survey__areas__estimates_id__get",
    name="Read area estimates",
)
def get_area_estimates(access: ReaderAccess, db: Db, estimates_id: RowId) -> AreasWithReport:
    """Return the job's progress and, once finished, every area's estimate."""
    row = get_estimates_row(db, access, estimates_id)
    report = load_visible_report(access, row) if row.done else None
    return serialize_request(db, access, row, AreasWithReport, report=report)


@router.get(
    "/{estimates_id}/file",
    operation_id="download_area_estimates_api_v1_surveys__survey__areas__estimates_id__file_get",
    response_class=Response,
    responses={200: {"content": {"text/csv": {}}}},
    name="Download area estimates",
)
def download_area_estimates(access: ReaderAccess, db: Db, estimates_id: RowId) -> Response:
    return build_download_response(
        build_areas_table(load_visible_report(access, get_estimates_row(db, access, estimates_id))), "csv"
    )


@router.post(
    "/{estimates_id}/map",
    operation_id="upload_boundaries_api_v1_surveys__survey__areas__estimates_id__map_post",
    name="Upload boundaries",
)
def upload_boundaries(
    access: ManagerAccess,
    db: Db,
    estimates_id: RowId,
    file: UploadFile,
    key: Annotated[str, Query(description="The property that names the areas; by default the best match.")] = "",
) -> MapOut:
    """Upload the areas' boundaries as GeoJSON. Other estimates from the same population table reuse them."""
    row = get_estimates_row(db, access, estimates_id)
    geometry = maps.save_map_geometry(row, "The map", file.file, load_visible_report(access, row), key)
    return MapOut(key=geometry.key, missing=geometry.missing, repeated=geometry.repeated)


@router.get(
    "/{estimates_id}/map",
    operation_id="download_map_api_v1_surveys__survey__areas__estimates_id__map_get",
    response_class=Response,
    responses={200: {"content": {SVG_MEDIA_TYPE: {}}}},
    name="Download map",
)
def download_map(access: ReaderAccess, db: Db, estimates_id: RowId, period: str = "") -> Response:
    row = get_estimates_row(db, access, estimates_id)
    report, geometry = load_visible_report(access, row), maps.load_map_geometry(db, row)
    if geometry is None:
        raise NotFoundError(f"No boundaries have been uploaded for area estimates {row.id}.", reason="map-not-found")
    choropleth = maps.build_choropleth(geometry, report, select_period_areas(report, period))
    return build_attachment_response(maps.render_map_svg(choropleth).encode(), f"areas-{row.id}.svg", SVG_MEDIA_TYPE)


@router.delete(
    "/{estimates_id}",
    operation_id="delete_area_estimates_api_v1_surveys__survey__areas__estimates_id__delete",
    status_code=204,
    name="Delete area estimates",
)
def delete_area_estimates(request: Request, access: ManagerAccess, db: Db, estimates_id: RowId) -> None:
    delete_and_audit_request(request, db, get_estimates_row(db, access, estimates_id))
