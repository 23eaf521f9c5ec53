"""Validation of the table, column and outcome names in a survey's mapping settings."""

from typing import Any

from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.imports.codes import CHOICES_BY_FIELD, parse_choice
from fieldcast.app.imports.table_detection import get_component_columns
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS
from fieldcast.models.survey.layout import SKIP


def validate_mappings(settings: dict[str, Any]) -> None:
    errors = [
        {"loc": ("outcomes", code), "msg": f"Use one of {', '.join(CHOICES_BY_FIELD['outcome'])} or {SKIP}"}
        for code, outcome in settings.get("outcomes", {}).items()
        if outcome != SKIP and not parse_choice("outcome", outcome)
    ]
    for table, columns in settings.get("columns", {}).items():
        if table not in TABLE_SCHEMAS:
            errors.append({"loc": ("columns", table), "msg": f"The tables are {', '.join(TABLE_SCHEMAS)}"})
            continue
        target_names = [*TABLE_SCHEMAS[table].column_names, *get_component_columns(table)]
        message = f"The key must be a column of {table}: one of {', '.join(target_names)}"
        errors += [{"loc": ("columns", table, name), "msg": message} for name in columns if name not in target_names]
    if errors:
        raise InvalidInputError.from_validation_errors(errors)
