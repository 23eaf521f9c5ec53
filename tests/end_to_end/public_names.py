"""Collects the names that users' programs depend on, grouped by the command, route, schema or table that has them.

At each release, run `python -m tests.end_to_end.public_names > tests/end_to_end/released_names.txt`.
"""

import json
import re

import typer
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute, iter_route_contexts

from fieldcast.app.application import create_app
from fieldcast.app.cli import cli
from fieldcast.app.core.errors import AppError
from fieldcast.app.core.settings import Settings
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS
from fieldcast.models.survey.settings import SurveySettings


def collect_public_names():
    app = create_app()
    groups = [
        *iter_command_names(typer.main.get_command(cli), "fieldcast"),
        *iter_api_names(app.openapi()),
        *iter_page_names(app),
        *((f"table {table}", schema.column_names) for table, schema in TABLE_SCHEMAS.items()),
        ("error codes", iter_error_codes(AppError)),
        ("environment", [f"{Settings.model_config['env_prefix']}{name}".upper() for name in Settings.model_fields]),
        ("survey.toml", iter_toml_keys(SurveySettings.model_json_schema())),
    ]
    return {group: set(names) for group, names in groups}


def iter_command_names(command, command_line):
    """Yield each command's options, option choices and positional argument count."""
    names = []
    for parameter in command.params:
        if parameter.param_type_name == "option":
            names += [*parameter.opts, *parameter.secondary_opts]
            names += [f"{parameter.opts[0]}={choice}" for choice in parameter.type_descriptor.choices or ()]
    argument_count = sum(parameter.param_type_name == "argument" for parameter in command.params)
    yield f"command {command_line}", [*names, *(f"argument{index + 1}" for index in range(argument_count))]
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from iter_command_names(subcommand, f"{command_line} {name}")


def iter_api_names(document):
    """Yield each operation's id, parameters, statuses and schemas, and each schema's fields."""
    for path, path_item in document["paths"].items():
        for method, operation in path_item.items():
            names = [operation["operationId"]]
            names += [f"{parameter['in']}:{parameter['name']}" for parameter in operation.get("parameters", [])]
            names += list_typed_names("body", operation["requestBody"]) if "requestBody" in operation else []
            for status, response in operation["responses"].items():
                names += list_typed_names(status, response)
                if error_content := response.get("content", {}).get("application/problem+json"):
                    yield "error body", error_content["schema"]["properties"]
            yield f"route {method.upper()} {path}", names
    for schema_name, schema in document["components"]["schemas"].items():
        fields = schema.get("properties", {}).items()
        yield f"schema {schema_name}", [name for field in fields for name in list_typed_names(*field)]


def list_typed_names(name, schema):
    """Return `name`, and `name:Schema` for each schema that it references."""
    return [name, *(f"{name}:{target}" for target in re.findall(r"#/components/schemas/([\w.-]+)", json.dumps(schema)))]


def iter_page_names(app):
    for route in iter_route_contexts(app.routes):
        if isinstance(route.original_route, APIRoute) and not route.include_in_schema:
            for method in route.methods:
                yield f"page {method} {route.path}", [parameter.alias for parameter in get_flat_params(route.dependant)]


def iter_error_codes(error_class):
    yield f"{error_class.status}:{error_class.code}"
    for subclass in error_class.__subclasses__():
        yield from iter_error_codes(subclass)


def iter_toml_keys(schema, prefix="", definitions=None):
    """Yield dotted keys, with `*` for a name that the user chooses."""
    definitions = definitions or schema["$defs"]
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    for key, key_schema in schema.get("properties", {}).items():
        yield prefix + key
        yield from iter_toml_keys(key_schema, f"{prefix}{key}.", definitions)
    if isinstance(value_schema := schema.get("additionalProperties"), dict):
        yield from iter_toml_keys(value_schema, f"{prefix}*.", definitions)


def parse_names(text):
    return {group: set(names.split()) for group, _, names in (line.partition(" |") for line in text.splitlines())}


def find_removed_names(released_names, current_names):
    """List the groups and names of `released_names` that `current_names` lacks."""
    removed_names = []
    for group, names in released_names.items():
        if group in current_names:
            removed_names += [f"{group} | {name}" for name in sorted(names - current_names[group])]
        else:
            removed_names.append(group)
    return removed_names


if __name__ == "__main__":
    for group, names in sorted(collect_public_names().items()):
        print(group, "|", *sorted(names))
