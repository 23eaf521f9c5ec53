"""The web application. Every router requires authentication, except those of `load_public_routers`."""

from collections.abc import AsyncIterator
from importlib.metadata import version
from importlib.resources import files

from anyio import Semaphore
from fastapi import Depends, FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from sqlalchemy.exc import OperationalError
from starlette.types import ASGIApp

from fieldcast.app.openapi import apply_public_names
from fieldcast.app.registry import load_api_routers, load_page_routers, load_public_routers
from fieldcast.app.web.error_handlers import OPENAPI_ERROR_RESPONSES, register_error_handlers
from fieldcast.app.web.middleware.body_limit import BodyLimitMiddleware
from fieldcast.app.web.middleware.etags import ETagMiddleware
from fieldcast.app.web.middleware.request_log import LoggingMiddleware
from fieldcast.app.web.middleware.security import SecurityMiddleware, handle_database_error
from fieldcast.app.web.permissions import require_authenticated

API_PREFIX = "/api/v1"
# A request can hold two connections, so unbounded concurrency could exhaust the pool and deadlock.
MAX_CONCURRENT_REQUESTS = 16


class Application(FastAPI):
    """FastAPI application whose logging and security middleware wrap the entire stack."""

    def build_middleware_stack(self) -> ASGIApp:
        # Outside `ServerErrorMiddleware`, so that 500 responses also get security headers and a log line.
        return LoggingMiddleware(SecurityMiddleware(super().build_middleware_stack()))


def create_app() -> FastAPI:
    app = Application(title="Fieldcast", version=version("fieldcast"), docs_url=None, redoc_url=None)
    request_slots = Semaphore(MAX_CONCURRENT_REQUESTS)

    async def acquire_request_slot() -> AsyncIterator[None]:
        async with request_slots:
            yield

    request_slot = Depends(acquire_request_slot, scope="function")
    page_dependencies = [request_slot, Depends(require_authenticated)]
    # `HTTPBearer` only documents the token in OpenAPI; `require_authenticated` verifies it.
    api_dependencies = [*page_dependencies, Depends(HTTPBearer(auto_error=False, scheme_name="Token"))]
    for router in load_api_routers():
        app.include_router(router, prefix=API_PREFIX, dependencies=api_dependencies, responses=OPENAPI_ERROR_RESPONSES)
    for router in load_page_routers():
        app.include_router(router, dependencies=page_dependencies, include_in_schema=False)
    for router in load_public_routers():
        app.include_router(router, dependencies=[request_slot], include_in_schema=False)
    app.add_api_route("/healthz", get_liveness, include_in_schema=False)
    app.mount("/static/plotly", StaticFiles(directory=str(files("plotly") / "package_data")))
    app.mount("/static/swagger", StaticFiles(directory=str(files("fastapi_offline") / "static")))
    app.mount("/static", StaticFiles(directory=str(files("fieldcast.static"))))
    app.add_middleware(BodyLimitMiddleware)
    app.add_middleware(ETagMiddleware, prefix=API_PREFIX)
    app.add_middleware(GZipMiddleware, compresslevel=1)
    register_error_handlers(app)
    app.add_exception_handler(OperationalError, handle_database_error)
    apply_public_names(app)
    return app


async def get_liveness() -> dict[str, str]:
    """Liveness probe. It needs no request slot and no database, since a restart would not fix a database outage."""
    return {"status": "ok"}
