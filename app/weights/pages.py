"""Pages for requesting and viewing weightings."""

from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, Request, Response

from fieldcast.app.core.errors import InvalidInputError, validate_model
from fieldcast.app.datasets.analysis_requests import OptionalId
from fieldcast.app.datasets.request_pages import RequestPages, read_form_values
from fieldcast.app.datasets.storage import get_dataset, list_datasets
from fieldcast.app.records.column_names import normalize_name
from fieldcast.app.web.dependencies import Db, PostedForm, RowId
from fieldcast.app.web.permissions import Access, ManagerAccess, ReaderAccess
from fieldcast.app.web.rendering import build_page_url, redirect_to, render_page
from fieldcast.app.weights import charts, methods_note, report_tables, service
from fieldcast.app.weights.api import download_weights
from fieldcast.app.weights.service import WeightRequest, get_weighting_row, load_report
from fieldcast.app.weights.tables import WeightingRow
from fieldcast.models.weights.catalog import SCHEME_LABELS
from fieldcast.models.weights.results import WeightingReport

router = APIRouter(prefix="/surveys/{survey}/weights")
PAGES = RequestPages("weights", WeightingRow, lambda _, row: load_report(row))


@router.get("")
def show_weightings(request: Request, access: ReaderAccess, db: Db) -> Response:
    return PAGES.render_list(request, access, db, scheme_labels=SCHEME_LABELS)


@router.get("/new")
def show_weighting_form(
    request: Request, access: ManagerAccess, db: Db, wave: str = "", dataset: OptionalId = None, like: OptionalId = None
) -> Response:
    form_values: dict[str, Any] = {"wave": wave, "dataset_id": dataset}
    if like:
        row = get_weighting_row(db, access, like)
        form_values = {
            name: ", ".join(value) if isinstance(value, list) else value for name, value in row.options.items()
        }
        form_values |= {"wave": row.wave, "dataset_id": row.dataset_id, "margins_id": row.margins_id}
    if not (form_values["wave"] or form_values["dataset_id"]):
        return redirect_to(build_page_url(request, "weights"))
    return _render_form(
        request, access, db, {name: str(value) for name, value in form_values.items() if value not in (None, "")}
    )


@router.post("", name="Make weights")
def create_weighting(request: Request, access: ManagerAccess, db: Db, fields: PostedForm) -> Response:
    form_values = read_form_values(fields)
    try:
        row = service.submit_weighting(db, access, validate_model(WeightRequest, form_values))
    except InvalidInputError as error:
        return _render_form(request, access, db, form_values, error)
    return PAGES.redirect_to_submitted(request, row)


def _render_form(
    request: Request, access: Access, db: Db, form_values: Mapping[str, str], error: InvalidInputError | None = None
) -> Response:
    dataset_id = validate_model(WeightRequest, {"dataset_id": form_values.get("dataset_id")}).dataset_id
    dataset = get_dataset(db, access.survey.id, dataset_id) if dataset_id else None
    margin_options = [
        (str(candidate.id), candidate.name)
        for candidate in list_datasets(db, access.survey.id)
        if {"variable", "level"} <= set(map(normalize_name, candidate.headings))
    ]
    return render_page(
        request,
        "weights/form.html",
        422 if error else 200,
        form_values=form_values,
        error=error,
        dataset=dataset,
        margin_options=margin_options,
        scheme_labels=SCHEME_LABELS,
    )


@router.get("/{weighting_id}")
def show_recommendation(
    request: Request, access: ReaderAccess, db: Db, weighting_id: RowId, beside: str = ""
) -> Response:
    def build_context(_: WeightingRow, report: WeightingReport) -> dict[str, Any]:
        return {
            "gaps_chart": charts.build_gaps_chart(report),
            "main_schemes_table": report_tables.build_schemes_table(report, include_all=False),
            "all_schemes_table": report_tables.build_schemes_table(report),
            "gaps_table": report_tables.build_gaps_table(report, report_tables.select_compared_schemes(report, beside)),
        }

    return PAGES.render_result(request, access, db, weighting_id, "recommendation", build_context)


@router.get("/{weighting_id}/models")
def show_response_models(request: Request, access: ReaderAccess, db: Db, weighting_id: RowId) -> Response:
    def build_context(_: WeightingRow, report: WeightingReport) -> dict[str, Any]:
        return {
            "models_table": report_tables.build_models_table(report),
            "confusion_table": report_tables.build_confusion_table(report),
            "roc_chart": charts.build_roc_chart(report) if report.models else None,
            "calibration_chart": charts.build_calibration_chart(report) if report.models else None,
        }

    return PAGES.render_result(request, access, db, weighting_id, "models", build_context)


@router.get("/{weighting_id}/estimates")
def show_weighted_estimates(
    request: Request, access: ReaderAccess, db: Db, weighting_id: RowId, beside: str = ""
) -> Response:
    def build_context(_: WeightingRow, report: WeightingReport) -> dict[str, Any]:
        schemes = report_tables.select_compared_schemes(report, beside)
        return {
            "estimate_tables": report_tables.build_estimate_tables(report, schemes),
            "all_estimates_table": report_tables.build_all_estimates_table(report),
        }

    return PAGES.render_result(request, access, db, weighting_id, "estimates", build_context)


@router.get("/{weighting_id}/note")
def show_methods_note(request: Request, access: ReaderAccess, db: Db, weighting_id: RowId) -> Response:
    def build_context(_: WeightingRow, report: WeightingReport) -> dict[str, Any]:
        return {
            "note_sections": methods_note.build_note_sections(report),
            "note_tables": methods_note.build_note_tables(report),
        }

    return PAGES.render_result(request, access, db, weighting_id, "methods_note", build_context)


router.get("/{weighting_id}/file")(download_weights)


@router.post("/{weighting_id}/delete", name="Delete the weights")
def delete_weighting(request: Request, access: ManagerAccess, db: Db, weighting_id: RowId) -> Response:
    return PAGES.delete_and_redirect(request, access, db, weighting_id, "The weights for {source} are deleted.")
