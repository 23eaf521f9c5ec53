"""Template rendering, redirects, URL building and table downloads for page routes."""

from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from typing import Any
from urllib.parse import quote, unquote

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context

from fieldcast.app.core import formatting
from fieldcast.app.core.errors import NotFoundError
from fieldcast.app.core.report_tables import ReportTable, build_download_response, render_row_cells
from fieldcast.app.core.urls import append_query, build_survey_url
from fieldcast.app.runs.banner import load_run_banner
from fieldcast.app.web.navigation import list_menu_sections
from fieldcast.models import formatting as model_formatting

FLASH_COOKIE = "fieldcast_flash"


@cache
def get_template_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("fieldcast.templates", "."),
        autoescape=lambda name: not (name or "").endswith(".txt"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "format_number": formatting.format_number,
        "format_percent": formatting.format_percent,
        "format_date": formatting.format_date,
        "format_week_range": formatting.format_week_range,
        "format_count": model_formatting.format_count,
        "format_probability": model_formatting.format_probability,
        "render_row_cells": render_row_cells,
        "format_currency": _format_currency_filter,
        "format_datetime": _format_datetime_filter,
    }
    environment.globals |= {"version": version("fieldcast"), "survey_url": build_survey_url}
    return environment


def render_page(request: Request, template_name: str, status_code: int = 200, **context: Any) -> Response:
    """Render a template with `context`.

    With `?download=NAME.csv` or `.xlsx`, return the `ReportTable` of that name in `context` as a file instead.
    """
    if status_code == 200 and (download_name := request.query_params.get("download")):
        return _download_table(request, download_name, context)
    access, run = getattr(request.state, "access", None), getattr(request.state, "run", None)
    survey_settings = access.survey.settings if access else None
    base_context = {
        "request": request,
        "actor": getattr(request.state, "actor", None),
        "access": access,
        "run": run,
        "currency": survey_settings.currency if survey_settings else "USD",
        "timezone": survey_settings.timezone if survey_settings else "UTC",
        "sections": list_menu_sections(access) if access else [],
        "banner": (lambda: load_run_banner(access.survey, run)) if access else None,
        "page_url": lambda path="", **query: build_page_url(request, path, **query),
        "current_url": lambda **query: build_current_url(request, **query),
        "flash": unquote(request.cookies.get(FLASH_COOKIE, "")),
    }
    response = HTMLResponse(
        get_template_environment().get_template(template_name).render(base_context | context), status_code
    )
    if base_context["flash"]:
        response.delete_cookie(FLASH_COOKIE)
    return response


def get_row_limit(request: Request, default_limit: int) -> int | None:
    """Return `default_limit`, or None if the query has `all` or `download` and so needs every row."""
    return None if {"all", "download"} & set(request.query_params) else default_limit


def redirect_to(url: str, message: str | None = None) -> Response:
    """Return a 303 redirect to `url`, with `message` in a flash cookie that the next page shows once."""
    response = RedirectResponse(url, 303)
    if message:
        response.set_cookie(FLASH_COOKIE, quote(message[:500]), max_age=60, httponly=True)
    return response


def build_page_url(request: Request, path: str = "", **query: Any) -> str:
    """Return the URL of a page of the request's survey, preserving the `run` query parameter."""
    return build_survey_url(request.state.access.survey.name, path, **{"run": request.query_params.get("run")} | query)


def build_current_url(request: Request, **query: Any) -> str:
    """Return the request's URL with the parameters in `query` replaced; a None value removes the parameter."""
    current_query = {name: request.query_params.getlist(name) for name in request.query_params}
    return append_query(quote(request.scope["path"]), current_query | query)


def _download_table(request: Request, file_name: str, context: dict[str, Any]) -> Response:
    for table in _iter_report_tables(list(context.values())):
        for extension in ("csv", "xlsx"):
            if file_name == f"{table.name}.{extension}":
                return build_download_response(table, extension)
    raise NotFoundError(f"This page has no table to download as {file_name!r}.", reason="download-not-found")


def _iter_report_tables(values: list[Any]) -> Iterator[ReportTable]:
    for value in values:
        if isinstance(value, ReportTable):
            yield value
        elif isinstance(value, list | tuple | dict):
            items = value.values() if isinstance(value, dict) else value
            yield from (item for item in items if isinstance(item, ReportTable))


@pass_context
def _format_currency_filter(context: Context, amount: float | None, decimal_places: int = 0) -> str:
    return formatting.format_currency(amount, context["currency"], decimal_places)


@pass_context
def _format_datetime_filter(context: Context, value: Any) -> str:
    return formatting.format_datetime(value, context["timezone"])
