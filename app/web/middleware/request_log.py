"""Logs and times every request, and writes an audit entry for each successful change or download."""

import logging
from time import perf_counter
from urllib.parse import unquote

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from prometheus_client import Histogram
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fieldcast.app.accounts.audit import record_audit_entry
from fieldcast.app.core.database import begin_transaction
from fieldcast.app.web.permissions import SAFE_METHODS

logger = logging.getLogger(__name__)
REQUEST_SECONDS = Histogram("fieldcast_request_seconds", "Time to answer a request.", ["method", "route", "status"])
UNLOGGED_PATH_PREFIXES = ("/static/", "/healthz", "/readyz")
STANDARD_METHODS = (*SAFE_METHODS, "POST", "PUT", "PATCH", "DELETE")


class LoggingMiddleware:
    """Writes the audit entry before the response starts, and the log line and latency metric after it ends."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"].startswith(UNLOGGED_PATH_PREFIXES):
            return await self.app(scope, receive, send)
        request, start_time, status_code = Request(scope), perf_counter(), 500

        async def audit_and_send(message: Message) -> None:
            nonlocal status_code
            if message["type"] == "http.response.start":
                content_disposition = Headers(raw=message["headers"]).get("Content-Disposition", "")
                if message["status"] < 400 and (content_disposition or request.method not in SAFE_METHODS):
                    await run_in_threadpool(_audit_request, request, content_disposition)
                status_code = message["status"]
            await send(message)

        try:
            return await self.app(scope, receive, audit_and_send)
        finally:
            _log_request(request, status_code, perf_counter() - start_time)


def _audit_request(request: Request, content_disposition: str) -> None:
    state = request.scope.get("state", {})
    if "actor" not in state or ("audit_skipped" in state and not content_disposition):
        return
    if request.method in SAFE_METHODS:
        action, detail = "Download", unquote(content_disposition.rpartition("=")[2].strip('"').removeprefix("UTF-8''"))
    else:
        action = request.scope["route"].name
        path_ids = {name.removesuffix("_id"): value for name, value in request.path_params.items() if name != "survey"}
        detail = ", ".join(f"{name} {value}" for name, value in path_ids.items())
    with begin_transaction() as session:
        record_audit_entry(
            session, state["actor"].name, state.get("logged_survey"), action, state.get("audit_detail", detail)
        )


def _log_request(request: Request, status_code: int, duration_seconds: float) -> None:
    """Log the route pattern and not the URL, which can contain a case id or a one-time secret."""
    state = request.scope.get("state", {})
    route = getattr(request.scope.get("route"), "path", "unknown")
    route = "/api/v1" + route if request.scope["path"].startswith("/api/") and route.startswith("/") else route
    method = request.method if request.method in STANDARD_METHODS else "other"
    REQUEST_SECONDS.labels(method, route, status_code).observe(duration_seconds)
    log_fields = {
        "method": method,
        "route": route,
        "status": status_code,
        "milliseconds": round(duration_seconds * 1000),
    }
    log_fields |= {"user_id": state["actor"].user_id} if "actor" in state else {}
    log_fields |= {"survey_id": state["logged_survey"].id} if "logged_survey" in state else {}
    logger.info("request", extra={"fields": log_fields})
