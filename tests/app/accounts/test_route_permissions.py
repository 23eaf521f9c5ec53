"""Requests every route with every role, and compares the result with routes.toml."""

import re
from collections import defaultdict

from tests.app.accounts.routes import AUDIENCE_BY_ROUTE, list_application_routes
from tests.support.database_dump import dump_tables
from tests.support.errors import get_error_reason

ROLES_BY_PRIVILEGE = ["administrator", "manager", "supervisor", "viewer", "outsider", "anonymous"]
MIN_ROLE_BY_AUDIENCE = {
    "administrator": "administrator",
    "manager": "manager",
    "member": "viewer",
    "signed_in": "outsider",
    "anyone": "anonymous",
}
# Valid request bodies for routes that check permissions after validation.
REQUEST_BODIES = {"POST /api/v1/surveys": {"json": {"name": "another"}}, "POST /new": {"data": {"name": "another"}}}
# These require the bootstrap account or a started OIDC flow, which no role here has.
ALWAYS_FORBIDDEN_ROUTES = {"POST /account/claim", "GET /sign-in/oidc/callback"}


def build_route_url(route, example, ids):
    values = defaultdict(lambda: "999999", survey=example.name, wave=example.wave, table="pay_rates", import_id="1")
    path = re.sub(r"\{(\w+)[^}]*\}", lambda match: values[match[1]], route.split()[1])
    return f"{path}?id={ids[path.rpartition('/')[2]]}" if path.endswith(("/case", "/interviewer")) else path


def classify_response(response):
    if response.status_code == 401 or response.headers.get("Location", "").startswith("/sign-in?"):
        return "unauthenticated"
    if response.status_code == 404 and get_error_reason(response) == "survey-not-found":
        return "survey not found"
    return {403: "forbidden", 500: "server error"}.get(response.status_code, "allowed")


def get_expected_outcome(route, role):
    if ROLES_BY_PRIVILEGE.index(role) <= ROLES_BY_PRIVILEGE.index(MIN_ROLE_BY_AUDIENCE[AUDIENCE_BY_ROUTE[route]]):
        return "forbidden" if route in ALWAYS_FORBIDDEN_ROUTES else "allowed"
    if role == "anonymous":
        return "unauthenticated"
    return "survey not found" if role == "outsider" and "{survey}" in route else "forbidden"


def test_every_route_allows_exactly_its_listed_roles(example_survey, create_users):
    assert sorted(list_application_routes() ^ set(AUDIENCE_BY_ROUTE)) == [], (
        "list each new route in tests/app/accounts/routes.toml"
    )
    users = create_users(example_survey.name)
    cases = users.supervisor.get(f"/api/v1/surveys/{example_survey.name}/waves/{example_survey.wave}/cases").text
    ids = {name: re.search(f'"{name}_id":"(.+?)"', cases)[1] for name in ("case", "interviewer")}
    route_roles = [(route, role) for route in AUDIENCE_BY_ROUTE for role in ROLES_BY_PRIVILEGE]
    mismatches = []

    def send_requests(selected_route_roles):
        for route, role in selected_route_roles:
            client = getattr(
                create_users(example_survey.name) if route.endswith(("/sign-out", "everywhere")) else users, role
            )
            method, path = route.split()[0], build_route_url(route, example_survey, ids)
            response = client.request(method, path, follow_redirects=False, **REQUEST_BODIES.get(route, {}))
            if classify_response(response) != get_expected_outcome(route, role):
                mismatches.append(f"{route} as {role}: {classify_response(response)} ({response.status_code})")

    rows_before = dump_tables() | {"api_tokens": None, "users": None}
    send_requests(route_role for route_role in route_roles if get_expected_outcome(*route_role) != "allowed")
    assert dump_tables() | {"api_tokens": None, "users": None} == rows_before, "a rejected request changed the database"
    # GET requests first and sign-out last, so that no request invalidates a later one.
    allowed_route_roles = [route_role for route_role in route_roles if get_expected_outcome(*route_role) == "allowed"]
    send_requests(
        sorted(
            allowed_route_roles,
            key=lambda route_role: ("sign-out" in route_role[0], not route_role[0].startswith("GET")),
        )
    )
    assert mismatches == []
