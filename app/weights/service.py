"""Submits weighting requests and loads their results, without importing the numerical libraries."""

from pydantic import Field
from sqlalchemy.orm import Session

from fieldcast.app.accounts.roles import Access
from fieldcast.app.core.errors import ConflictError, InvalidInputError
from fieldcast.app.core.serialization import build_json_codec
from fieldcast.app.datasets.analysis_requests import DatasetId, get_request, resolve_source_name, submit_request
from fieldcast.app.datasets.columns import ColumnName, match_headings, resolve_heading
from fieldcast.app.datasets.storage import get_dataset
from fieldcast.app.weights.options import DESIGN_OPTIONS, WeightOptions
from fieldcast.app.weights.tables import WeightingRow
from fieldcast.models.weights.results import WeightingReport

REPORT_ADAPTER = build_json_codec("weights report", WeightingReport)


class WeightRequest(WeightOptions):
    """A request to weight a wave or an uploaded table. A list of columns may use `*` as a wildcard."""

    wave: ColumnName | None = None
    dataset_id: DatasetId = None
    margins_id: DatasetId = Field(None, description="An uploaded table of population margins: variable, level, total.")


def submit_weighting(session: Session, access: Access, request: WeightRequest) -> WeightingRow:
    """Validate the request against its source's columns, store it and queue its job."""
    survey, design_columns = access.survey, request.model_dump(include=set(DESIGN_OPTIONS), exclude_none=True)
    source = resolve_source_name(session, access, request.wave, request.dataset_id)
    if request.margins_id:
        get_dataset(session, survey.id, request.margins_id)
    if request.dataset_id:
        headings = get_dataset(session, survey.id, request.dataset_id).headings
        if request.responded is None:
            raise InvalidInputError(
                f"Name the column of {source} that says who responded.", reason="response-column-required"
            )
        for name in design_columns.values():
            resolve_heading(headings, name, source)
        match_headings(
            headings, [*request.benchmarks, *request.related, *request.ignore, *request.rake, *request.outcomes], source
        )
    elif design_columns:
        raise InvalidInputError(
            f"The option {next(iter(design_columns))} applies only to uploaded tables. The design of wave {source} "
            "comes from its cases.",
            reason="table-only-option",
        )
    options = request.model_dump(include=set(WeightOptions.model_fields), exclude_defaults=True)
    source_ids = request.model_dump(include={"wave", "dataset_id", "margins_id"})
    return submit_request(session, access, WeightingRow(source=source, options=options, **source_ids))


def get_weighting_row(session: Session, access: Access, weighting_id: int) -> WeightingRow:
    return get_request(session, access, WeightingRow, weighting_id)


def load_report(row: WeightingRow) -> WeightingReport:
    if row.report is None:
        raise ConflictError(
            f"Weighting {row.id} has no results, because its job has not finished.", reason="report-not-ready"
        )
    return REPORT_ADAPTER.decode(row.report, row.format_version)
