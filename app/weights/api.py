"""API routes for weightings."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from fieldcast.app.accounts.audit import set_audit_detail
from fieldcast.app.datasets.analysis_requests import RequestStatus, list_requests
from fieldcast.app.datasets.request_api import delete_and_audit_request, serialize_request
from fieldcast.app.web.dependencies import Db, RowId
from fieldcast.app.web.permissions import ManagerAccess, ReaderAccess
from fieldcast.app.weights import service
from fieldcast.app.weights.downloads import MEDIA_TYPES, FileFormat, build_weights_download
from fieldcast.app.weights.methods_note import render_note_markdown
from fieldcast.app.weights.service import WeightRequest, get_weighting_row, load_report
from fieldcast.app.weights.tables import WeightingRow
from fieldcast.models.weights.results import WeightingReport

router = APIRouter(prefix="/surveys/{survey}/weights", tags=["Weights"])


class WeightingOut(RequestStatus):
    """A weighting request and the state of its job."""

    recommended: str | None


class WeightingWithReport(WeightingOut):
    """A weighting request with its report, which is null until the job has finished."""

    report: WeightingReport | None


@router.post(
    "", operation_id="request_weights_api_v1_surveys__survey__weights_post", status_code=202, name="Request weights"
)
def create_weighting(request: Request, access: ManagerAccess, db: Db, body: WeightRequest) -> WeightingOut:
    """Queue a job that weights a wave or an uploaded table. Poll the returned id for the result."""
    row = service.submit_weighting(db, access, body)
    set_audit_detail(request, row.source)
    return serialize_request(db, access, row, WeightingOut)


@router.get("", operation_id="list_weights_api_v1_surveys__survey__weights_get", name="List weights")
def list_weightings(access: ReaderAccess, db: Db) -> list[WeightingOut]:
    """List weightings, newest first. Those of uploaded tables are listed only to managers."""
    return [serialize_request(db, access, row, WeightingOut) for row in list_requests(db, access, WeightingRow)]


@router.get(
    "/{weighting_id}",
    operation_id="read_weights_report_api_v1_surveys__survey__weights__weighting_id__get",
    name="Read weights report",
)
def get_weighting(access: ReaderAccess, db: Db, weighting_id: RowId) -> WeightingWithReport:
    """Return the job's progress and, once finished, the models, benchmark test, recommendation and estimates."""
    row = get_weighting_row(db, access, weighting_id)
    return serialize_request(db, access, row, WeightingWithReport, report=load_report(row) if row.done else None)


@router.get(
    "/{weighting_id}/note",
    operation_id="read_methods_note_api_v1_surveys__survey__weights__weighting_id__note_get",
    response_class=Response,
    responses={200: {"content": {"text/markdown": {}}}},
    name="Read methods note",
)
def get_methods_note(access: ReaderAccess, db: Db, weighting_id: RowId) -> Response:
    """Return the methods note as Markdown."""
    row = get_weighting_row(db, access, weighting_id)
    return Response(render_note_markdown(load_report(row), row.source), media_type="text/markdown")


@router.get(
    "/{weighting_id}/file",
    operation_id="download_weights_api_v1_surveys__survey__weights__weighting_id__file_get",
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type in MEDIA_TYPES.values()}}},
    name="Download weights",
)
def download_weights(
    access: ManagerAccess,
    db: Db,
    weighting_id: RowId,
    format: FileFormat = "csv",
    scheme: Annotated[str, Query(description="By default the delivered one.")] = "",
    replicates: bool = False,
) -> Response:
    """Download a wave's case ids, or the uploaded table's rows, with `weight`, which is blank for nonrespondents."""
    return build_weights_download(db, get_weighting_row(db, access, weighting_id), format, scheme, replicates)


@router.delete(
    "/{weighting_id}",
    operation_id="delete_weights_api_v1_surveys__survey__weights__weighting_id__delete",
    status_code=204,
    name="Delete weights",
)
def delete_weighting(request: Request, access: ManagerAccess, db: Db, weighting_id: RowId) -> None:
    delete_and_audit_request(request, db, get_weighting_row(db, access, weighting_id))
