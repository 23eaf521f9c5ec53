"""Submits requests for area estimates and loads their results, without importing the numerical libraries."""

from dataclasses import replace

from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from fieldcast.app.accounts.roles import Access
from fieldcast.app.areas.options import TABLE_ONLY_OPTIONS, AreaOptions
from fieldcast.app.areas.tables import AreaEstimateRow
from fieldcast.app.core.errors import ConflictError, ForbiddenError, InvalidInputError
from fieldcast.app.core.serialization import build_json_codec
from fieldcast.app.datasets.analysis_requests import DatasetId, get_request, resolve_source_name, submit_request
from fieldcast.app.datasets.columns import ColumnName, match_headings, resolve_heading
from fieldcast.app.datasets.storage import get_dataset
from fieldcast.models.areas.results import AreaReport

REPORT_ADAPTER = build_json_codec("areas report", AreaReport)
# A direct estimate from fewer interviews than this could disclose individual answers.
MIN_INTERVIEWS_TO_DISCLOSE = 5


class AreaSources(BaseModel):
    """The wave or uploaded table that holds the answers, and the population table."""

    wave: ColumnName | None = None
    dataset_id: DatasetId = None
    population_id: DatasetId = Field(None, description="An uploaded table of the areas and their people.")


class AreaRequest(AreaSources, AreaOptions):
    """A request for area estimates from a wave or an uploaded table. A list of columns may use `*` as a wildcard."""


def submit_area_request(session: Session, access: Access, request: AreaRequest) -> AreaEstimateRow:
    """Validate the request against its tables' columns, store it and queue its job."""
    source = resolve_source_name(session, access, request.wave, request.dataset_id)
    table_options = request.model_dump(include=set(TABLE_ONLY_OPTIONS), exclude_none=True)
    if request.dataset_id:
        headings = get_dataset(session, access.survey.id, request.dataset_id).headings
        for name in filter(None, [request.area, request.outcome, *table_options.values()]):
            resolve_heading(headings, name, source)
    elif table_options:
        raise InvalidInputError(
            f"The option {next(iter(table_options))} applies only to uploaded tables. The design of wave {source} "
            "comes from its cases.",
            reason="table-only-option",
        )
    if request.population_id:
        population = get_dataset(session, access.survey.id, request.population_id)
        required_columns = [request.population_area or request.area, *filter(None, [request.count])]
        for name in required_columns:
            resolve_heading(population.headings, name, population.name)
        match_headings(population.headings, request.person, population.name)
        if not (request.count or request.is_area_level):
            raise InvalidInputError(
                f"Name the count column of the population table {population.name}.", reason="count-column-required"
            )
    elif request.dataset_id and not request.is_area_level:
        raise InvalidInputError(
            f"Estimates from {source} require a population table, with the number of people in each area and "
            "category. Name one, or choose Fay-Herriot.",
            reason="population-required",
        )
    options = request.model_dump(include=set(AreaOptions.model_fields), exclude_defaults=True)
    source_ids = request.model_dump(include=set(AreaSources.model_fields))
    return submit_request(session, access, AreaEstimateRow(source=source, options=options, **source_ids))


def get_estimates_row(session: Session, access: Access, estimates_id: int) -> AreaEstimateRow:
    return get_request(session, access, AreaEstimateRow, estimates_id)


def load_visible_report(access: Access, row: AreaEstimateRow) -> AreaReport:
    """Return the report. For users other than managers, estimates that could disclose answers are suppressed."""
    if row.report is None:
        raise ConflictError(
            f"Area estimates {row.id} have no results, because their job has not finished.", reason="report-not-ready"
        )
    report = REPORT_ADAPTER.decode(row.report, row.format_version)
    if access.is_manager:
        return report
    areas = [
        area if (area.interviews or 0) >= MIN_INTERVIEWS_TO_DISCLOSE else replace(area, direct=None)
        for area in report.areas
        # If those few respondents are at least half of the population, the model estimate could disclose them too.
        if not (area.population and area.population <= 2 * (area.interviews or 0) < 2 * MIN_INTERVIEWS_TO_DISCLOSE)
    ]
    if not areas:
        raise ForbiddenError(
            f"Area estimates {row.id} are visible only to managers, because every area is small enough to disclose "
            "individual answers.",
            reason="estimates-suppressed",
        )
    return replace(report, areas=areas)
