"""The minimum role of each route, read from routes.toml."""

import tomllib
from pathlib import Path

from fastapi.routing import iter_route_contexts

from tests.support.web import get_application

AUDIENCE_BY_ROUTE = {
    route: audience
    for audience, routes in tomllib.loads(Path(__file__).with_suffix(".toml").read_text()).items()
    for route in routes
}


def list_application_routes():
    route_contexts = iter_route_contexts(get_application().routes)
    return {f"{method} {route.path}" for route in route_contexts for method in set(route.methods or ["GET"]) - {"HEAD"}}
