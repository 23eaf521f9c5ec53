"""Exception handlers: HTML error pages for browsers, `application/problem+json` (RFC 9457) for the API."""

from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from fieldcast.app.core.errors import AppError, InvalidInputError, LimitExceededError, NoRunError, NotAuthenticatedError
from fieldcast.app.web.rendering import render_page
from fieldcast.models.errors import InsufficientDataError

PROBLEM_MEDIA_TYPE = "application/problem+json"


class ProblemDetails(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str
    reason: str | None = None
    detail: str
    errors: list[dict[str, Any]]


OPENAPI_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "A refusal", "content": {PROBLEM_MEDIA_TYPE: {"schema": ProblemDetails.model_json_schema()}}}
}


def build_error_response(request: Request, error: Exception) -> Response:
    """Return problem details for an API request; for a page request, an error page or a redirect to sign in."""
    app_error = _to_app_error(error)
    headers = dict(getattr(error, "headers", None) or {})
    if request.url.path.startswith("/api/"):
        fields = {name: getattr(app_error, name) for name in ("title", "status", "code", "reason", "detail", "errors")}
        headers |= {"WWW-Authenticate": "Bearer"} if app_error.status == 401 else {}
        return JSONResponse(ProblemDetails(**fields).model_dump(), app_error.status, headers, PROBLEM_MEDIA_TYPE)
    if isinstance(app_error, NotAuthenticatedError):
        if "HX-Request" in request.headers:
            return Response(status_code=401, headers={"HX-Refresh": "true"})
        current_url = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        return RedirectResponse("/sign-in?" + urlencode({"next": current_url if request.method == "GET" else "/"}), 303)
    if isinstance(app_error, NoRunError):
        return render_page(request, "runs/no_run.html")
    return render_page(request, "problem.html", status_code=app_error.status, problem=app_error)


def register_error_handlers(app: FastAPI) -> None:
    for exception_class in (AppError, InsufficientDataError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(exception_class, build_error_response)


def _to_app_error(error: Exception) -> AppError:
    if isinstance(error, AppError):
        return error
    if isinstance(error, RequestValidationError):
        return InvalidInputError.from_validation_errors(error.errors())
    if isinstance(error, InsufficientDataError):
        return InvalidInputError(str(error), reason=error.reason)
    if isinstance(error, HTTPException) and error.status_code == LimitExceededError.status:
        # `BodyLimitMiddleware` raises `HTTPException`, because FastAPI turns other errors in a body into a 400.
        return LimitExceededError(error.detail, reason="request-too-large")
    if isinstance(error, HTTPException):
        status, detail = HTTPStatus(error.status_code), str(error.detail)
    else:
        status, detail = HTTPStatus.INTERNAL_SERVER_ERROR, "Something went wrong. The server's log has the details."
    app_error = AppError(detail)
    app_error.status, app_error.title = status.value, status.phrase
    app_error.code = status.name.lower().replace("_", "-")
    return app_error
