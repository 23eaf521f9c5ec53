"""Protection applied to every route: Host validation, CSRF checks and security response headers."""

import logging
import re
from base64 import b64encode
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.resources import files
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse
from sqlalchemy.exc import OperationalError
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.core.errors import AppError, ForbiddenError, ServiceUnavailableError
from fieldcast.app.core.settings import get_settings
from fieldcast.app.web.error_handlers import build_error_response
from fieldcast.app.web.permissions import SAFE_METHODS, authenticate_request

MAX_ANONYMOUS_BODY_BYTES = 64 * 1024
SECURITY_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}
UNKNOWN_HOST_MESSAGE = (
    "Fieldcast does not answer to this host name. Set FIELDCAST_BASE_URL to the address that users type."
)


class SecurityMiddleware:
    """Rejects unknown hosts, cross-site writes and large anonymous bodies, and adds security headers to responses."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in build_security_headers(scope["path"]).items():
                    headers.setdefault(name, value)
                if get_settings().uses_tls:
                    message["headers"] = [
                        (header_name, header_value + b"; Secure" if header_name == b"set-cookie" else header_value)
                        for header_name, header_value in headers.raw
                    ]
            await send(message)

        if get_settings().uses_tls:
            scope["scheme"] = "https"
        return await (await self._select_handler(Request(scope)))(scope, receive, send_with_headers)

    async def _select_handler(self, request: Request) -> ASGIApp:
        """Return the wrapped application if the request passes the checks, and otherwise an error response."""
        if not is_allowed_host(request.headers.get("Host", "")):
            return PlainTextResponse(UNKNOWN_HOST_MESSAGE, 400)
        if request.method not in SAFE_METHODS:
            try:
                reject_cross_site_request(request)
                if has_large_body(request):
                    # FastAPI spools the body before running dependencies, so an anonymous client could fill the disk.
                    await run_in_threadpool(_require_authentication, request)
            except AppError as error:
                return build_error_response(request, error)
            except OperationalError as error:
                return handle_database_error(request, error)
        return self.app


@cache
def build_content_security_policy() -> str:
    """Return the CSP. Plotly's two style elements are allowed by hash: an empty one, and its map styles."""
    plotly_source = (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    styles = [b"", *re.findall(rb"textContent=`(\.maplibregl-[^`]*)`", plotly_source)]
    style_hashes = " ".join(f"'sha256-{b64encode(sha256(style).digest()).decode()}'" for style in styles)
    return (
        f"default-src 'none'; script-src 'self'; style-src 'self' {style_hashes}; img-src 'self' data: blob:; "
        "connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )


def build_security_headers(path: str) -> dict[str, str]:
    cache_headers = {"Cache-Control": "max-age=3600" if path.startswith("/static/") else "no-store"}
    headers = SECURITY_HEADERS | cache_headers | {"Content-Security-Policy": build_content_security_policy()}
    return headers | ({"Strict-Transport-Security": "max-age=31536000"} if get_settings().uses_tls else {})


def is_allowed_host(host_header: str) -> bool:
    """Accept configured host names and any IP address, since DNS rebinding needs a host name."""
    with suppress(ValueError):
        host_name = urlsplit(f"//{host_header}").hostname or ""
        return host_name in get_settings().host_names or bool(ip_address(host_name))
    return False


def reject_cross_site_request(request: Request) -> None:
    """Raise `ForbiddenError` if Sec-Fetch-Site, or else Origin, identifies another site.

    A request with neither header is not from a browser, so it carries no user's cookie.
    """
    fetch_site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    allowed_origins = (get_settings().base_url, f"{request.scope['scheme']}://{request.headers['Host']}")
    if not (fetch_site in ("same-origin", "none") if fetch_site else origin is None or origin in allowed_origins):
        raise ForbiddenError(
            f"This request came from another site ({origin or fetch_site}), so it was refused.",
            reason="cross-site-request",
        )


def has_large_body(request: Request) -> bool:
    content_length = request.headers.get("Content-Length", "0")
    return (
        "Transfer-Encoding" in request.headers
        or not content_length.isdecimal()
        or int(content_length) > MAX_ANONYMOUS_BODY_BYTES
    )


def handle_database_error(request: Request, error: Exception) -> Response:
    """Log a database connection failure and return a 503 response."""
    logging.getLogger(__name__).error("database is not answering", exc_info=error)
    # With these set, the base template would query the database for the run banner.
    request.state.access = request.state.run = None
    return build_error_response(
        request,
        ServiceUnavailableError("The database is not answering. Try again in a minute.", reason="database-unreachable"),
    )


def _require_authentication(request: Request) -> None:
    with begin_transaction() as session:
        authenticate_request(request, session)
