"""Generates HTML form fields from pydantic models, so that a new setting or column needs no template change."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from starlette.datastructures import FormData

type FieldPath = tuple[str, ...]
type InputType = Literal["text", "number", "integer", "date", "checkbox", "select", "checkboxes", "textarea"]
INPUT_TYPE_BY_PYTHON_TYPE: dict[object, InputType] = {
    str: "text",
    float: "number",
    int: "integer",
    date: "date",
    bool: "checkbox",
}
ERROR_MESSAGE_TEMPLATES = {
    "missing": "Fill this in.",
    "float_parsing": "Enter a number, with a point for decimals.",
    "finite_number": "Enter a number, with a point for decimals.",
    "int_parsing": "Enter a whole number.",
    "greater_than": "Enter more than {gt:,.12g}.",
    "greater_than_equal": "Enter {ge:,.12g} or more.",
    "less_than_equal": "Enter {le:,.12g} or less.",
    "date_from_datetime_parsing": "Enter a date, such as 2026-03-31.",
    "date_from_datetime_inexact": "Enter a date, such as 2026-03-31.",
    "value_error": "This {error}.",
}


@dataclass(frozen=True)
class FormField:
    """One HTML form field with its current value and validation error."""

    path: FieldPath
    """The field's location in the model."""
    label: str
    hint: str
    input_type: InputType
    raw_values: list[str]
    """The values as strings: none, one, or several for the `checkboxes` and `textarea` input types."""
    initial_json: str
    """`raw_values` as JSON when the form was rendered; posted back in a hidden input to detect edits."""
    placeholder: str = ""
    options: Sequence[str] = field(default_factory=list)
    """The allowed values of a select or checkboxes, or the suggestions for a text input."""
    is_required: bool = False
    is_read_only: bool = False
    error: str = ""

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def value(self) -> Any:
        """The value to pass to the model for validation; None if blank."""
        if self.input_type == "checkbox":
            return bool(self.raw_values)
        if not self.raw_values:
            return None
        return self.raw_values if self.input_type in ("checkboxes", "textarea") else self.raw_values[0]

    def has_same_value(self, other: FormField) -> bool:
        return (
            self.value == other.value
            if self.input_type == "checkbox"
            else sorted(self.raw_values) == sorted(other.raw_values)
        )

    def is_unedited(self, form_data: FormData) -> bool:
        try:
            initial_values = [str(text) for text in json.loads(str(form_data[f"stored.{self.name}"]))]
        except KeyError, TypeError, ValueError:
            return False
        return self.has_same_value(replace(self, raw_values=initial_values))


def build_form_fields(model: type[BaseModel], values: Mapping[str, Any], path: FieldPath = ()) -> Iterator[FormField]:
    """Yield a form field for each scalar or list-of-scalars field of `model`."""
    for name, field_info in model.model_fields.items():
        input_type, options = _infer_input_type(field_info)
        if input_type is None:
            continue
        default = None if field_info.is_required() else field_info.default
        # A checkbox or select cannot be blank, so it shows the default.
        initial_value = values.get(name, None if input_type in ("text", "number", "integer", "date") else default)
        yield FormField(
            path=(*path, name),
            label=field_info.title or name.replace("_", " ").capitalize(),
            hint=field_info.description or "",
            input_type=input_type,
            raw_values=to_raw_values(initial_value),
            initial_json=json.dumps(to_raw_values(initial_value)),
            placeholder="".join(to_raw_values(default)),
            options=options,
            is_required=field_info.is_required(),
        )


def to_raw_values(value: Any) -> list[str]:
    if value is None or value is False:
        return []
    if isinstance(value, list | tuple):
        return [str(item) for item in value]
    return [str(value).removesuffix(".0") if isinstance(value, float) else str(value)]


def bind_form_data(form_field: FormField, form_data: FormData) -> FormField:
    """Bind the submitted value. An unedited field keeps its stored value, so a stale form reverts no later change."""
    raw_values = [str(text) for text in form_data.getlist(form_field.name)]
    if form_field.input_type == "textarea":
        raw_values = "\n".join(raw_values).splitlines()
    bound_field = replace(form_field, raw_values=[text.strip() for text in raw_values if text.strip()])
    return form_field if bound_field.is_unedited(form_data) else bound_field


def attach_errors(form_fields: Sequence[FormField], validation_error: ValidationError) -> tuple[list[FormField], str]:
    """Attach each error to its field. Also return a form-level message with the errors that match no field."""
    updated_fields, form_errors = list(form_fields), []
    for error in validation_error.errors():
        message = ERROR_MESSAGE_TEMPLATES.get(error["type"], "").format(**error.get("ctx", {})) or f"{error['msg']}."
        field_indices = [
            index
            for index, form_field in enumerate(updated_fields)
            if error["loc"][: len(form_field.path)] == form_field.path
        ]
        if field_indices:
            updated_fields[field_indices[0]] = replace(updated_fields[field_indices[0]], error=message)
        else:
            form_errors.append(message)
    return updated_fields, " ".join(form_errors) or "Correct what is marked below."


def _infer_input_type(field_info: FieldInfo) -> tuple[InputType | None, Sequence[str]]:
    value_type = _unwrap_annotation(field_info.annotation)
    if get_origin(value_type) is Literal:
        return "select", ["", *get_args(value_type)] if field_info.default is None else get_args(value_type)
    if get_origin(value_type) in (tuple, list):
        item_type = get_args(value_type)[0]
        return ("checkboxes", get_args(item_type)) if get_origin(item_type) is Literal else ("textarea", [])
    return INPUT_TYPE_BY_PYTHON_TYPE.get(value_type), []


def _unwrap_annotation(annotation: Any) -> Any:
    """Strip `Annotated` and `| None` from a type annotation."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return _unwrap_annotation(next(argument for argument in get_args(annotation) if argument is not NoneType))
    return annotation
