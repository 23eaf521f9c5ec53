"""Pages for requesting and viewing small-area estimates."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Request, Response, UploadFile

from fieldcast.app.areas import charts, maps, report_tables
from fieldcast.app.areas.api import download_map
from fieldcast.app.areas.forms import FormChoices
from fieldcast.app.areas.service import (
    AreaRequest,
    AreaSources,
    get_estimates_row,
    load_visible_report,
    submit_area_request,
)
from fieldcast.app.areas.tables import AreaEstimateRow
from fieldcast.app.core.errors import InvalidInputError, validate_model
from fieldcast.app.datasets.analysis_requests import OptionalId
from fieldcast.app.datasets.request_pages import RequestPages, read_form_values
from fieldcast.app.web.dependencies import Db, PostedForm, RowId
from fieldcast.app.web.permissions import Access, ManagerAccess, ReaderAccess
from fieldcast.app.web.rendering import build_page_url, redirect_to, render_page
from fieldcast.models.areas.catalog import AREA_LEVEL_METHODS, METHOD_LABELS, SINGLE_SURVEY_METHODS, UNIT_LEVEL_METHODS
from fieldcast.models.areas.results import AreaReport

router = APIRouter(prefix="/surveys/{survey}/areas")
PAGES = RequestPages("areas", AreaEstimateRow, load_visible_report)
MULTI_VALUE_FIELDS = ("person", "context")


@router.get("")
def show_area_requests(request: Request, access: ReaderAccess, db: Db) -> Response:
    return PAGES.render_list(request, access, db, method_labels=METHOD_LABELS)


@router.get("/new")
def show_area_form(
    request: Request, access: ManagerAccess, db: Db, answers: str = "", population: str = "", like: OptionalId = None
) -> Response:
    """Show the request form. `answers` is `wave:NAME` or `table:ID`; `like` is the id of a request to copy."""
    if like:
        row = get_estimates_row(db, access, like)
        form_values = row.options | {"wave": row.wave, "dataset_id": row.dataset_id, "population_id": row.population_id}
        return _render_form(request, access, db, form_values)
    source_type, _, name = answers.partition(":")
    if not name:
        return redirect_to(build_page_url(request, "areas"))
    form_values = {"wave" if source_type == "wave" else "dataset_id": name, "population_id": population or None}
    return _render_form(request, access, db, form_values | {"compare": True}, suggest=True)


@router.post("", name="Make area estimates")
def create_area_estimates(request: Request, access: ManagerAccess, db: Db, fields: PostedForm) -> Response:
    form_values = read_form_values(fields)
    form_values |= {name: [str(value) for value in fields.getlist(name)] for name in MULTI_VALUE_FIELDS}
    try:
        row = submit_area_request(db, access, validate_model(AreaRequest, form_values))
    except InvalidInputError as error:
        return _render_form(request, access, db, form_values, error)
    return PAGES.redirect_to_submitted(request, row)


def _render_form(
    request: Request,
    access: Access,
    db: Db,
    form_values: dict[str, Any],
    error: InvalidInputError | None = None,
    suggest: bool = False,
) -> Response:
    sources = validate_model(AreaSources, {name: form_values.get(name) for name in AreaSources.model_fields})
    choices = FormChoices.load(db, access, sources.dataset_id, sources.population_id)
    form_values = {
        name: value for name, value in ((choices.suggest_values() if suggest else {}) | form_values).items() if value
    }
    methods = (UNIT_LEVEL_METHODS if choices.population or not choices.dataset else {}) | (
        AREA_LEVEL_METHODS if choices.dataset else SINGLE_SURVEY_METHODS
    )
    return render_page(
        request,
        "areas/form.html",
        422 if error else 200,
        form_values=form_values,
        error=error,
        choices=choices,
        method_options=list(methods.items()),
    )


@router.get("/{estimates_id}")
def show_area_estimates(
    request: Request, access: ReaderAccess, db: Db, estimates_id: RowId, period: str = ""
) -> Response:
    def build_context(row: AreaEstimateRow, report: AreaReport) -> dict[str, Any]:
        areas = report_tables.select_period_areas(report, period)
        geometry = maps.load_map_geometry(db, row)
        return {
            "areas": areas,
            "value_column": report_tables.build_value_column(report),
            "choropleth": geometry and maps.build_choropleth(geometry, report, areas),
            "estimates_chart": charts.build_estimates_chart(report, areas),
            "areas_table": report_tables.build_areas_table(report),
            "needs_table": report_tables.build_needs_table(report),
        }

    return PAGES.render_result(request, access, db, estimates_id, "estimates", build_context)


@router.get("/{estimates_id}/methods")
def show_area_methods(request: Request, access: ReaderAccess, db: Db, estimates_id: RowId) -> Response:
    def build_context(_: AreaEstimateRow, report: AreaReport) -> dict[str, Any]:
        return {
            "ensemble_chart": charts.build_ensemble_chart(report),
            "methods_table": report_tables.build_methods_table(report),
            "comparison_table": report_tables.build_comparison_table(report),
            "parameters_table": report_tables.build_parameters_table(report),
        }

    return PAGES.render_result(request, access, db, estimates_id, "methods", build_context)


@router.post("/{estimates_id}/map", name="Upload a map")
def upload_map(
    request: Request,
    access: ManagerAccess,
    db: Db,
    estimates_id: RowId,
    file: UploadFile,
    key: Annotated[str, Form()] = "",
) -> Response:
    row = get_estimates_row(db, access, estimates_id)
    geometry = maps.save_map_geometry(row, "The map", file.file, load_visible_report(access, row), key.strip())
    return redirect_to(
        build_page_url(request, f"areas/{row.id}"), f"The map's shapes are matched to the areas by {geometry.key}."
    )


router.get("/{estimates_id}/map")(download_map)


@router.post("/{estimates_id}/delete", name="Delete the area estimates")
def delete_area_estimates(request: Request, access: ManagerAccess, db: Db, estimates_id: RowId) -> Response:
    message = "The area estimates from {source} are deleted."
    return PAGES.delete_and_redirect(request, access, db, estimates_id, message)
