import pytest
from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from pydantic import create_model

from fieldcast.app.application import create_app
from fieldcast.app.openapi import SCHEMA_NAMES, apply_public_names


def build_document(class_names, modules, function_name, public_names=("Inner", "Outer")):
    inner_class = create_model(class_names[0], __module__=modules[0], hours=float)
    outer_class = create_model(class_names[1], __module__=modules[1], weeks=list[inner_class])
    app = FastAPI()

    def endpoint():
        pass

    endpoint.__name__ = function_name
    app.add_api_route("/hours", endpoint, name="Get hours", response_model=outer_class, operation_id="get_hours")
    apply_public_names(app, dict(zip((inner_class, outer_class), public_names, strict=False)))
    return app.openapi()


@pytest.mark.parametrize("class_names", [("Week", "Total"), ("Outer", "Inner"), ("Same", "Same")])
def test_document_is_independent_of_class_module_and_function_names(class_names):
    expected = build_document(("Inner", "Outer"), ("first", "first"), "get_hours")
    assert list(expected["components"]["schemas"]) == ["Inner", "Outer"]
    assert build_document(class_names, ("package.second", "package.third"), "read_total") == expected


def test_api_class_without_public_name_raises():
    with pytest.raises(LookupError, match="'Total'"):
        build_document(("Week", "Total"), ("first", "first"), "get_hours", public_names=["Inner"])


def test_application_schemas_match_the_name_table():
    app = create_app()
    schema_names = [name for name in app.openapi()["components"]["schemas"] if not name.startswith("Body_")]
    assert sorted({name.partition("-")[0] for name in schema_names}) == sorted(SCHEMA_NAMES.values())


def test_api_and_write_routes_are_named_explicitly():
    """The name is the operation's summary and the audit log's action, and defaults to that of the function."""
    routes = [
        route
        for route in iter_route_contexts(create_app().routes)
        if route.path.startswith("/api/v1/") or set(route.methods or ()) - {"GET", "HEAD"}
    ]
    assert len(routes) > 100
    assert [route.path for route in routes if route.name == route.endpoint.__name__] == []
