"""Writes the manual's reference tables from the commands' help and the settings' descriptions."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import typer
from pydantic import BaseModel, SecretStr
from pydantic.fields import FieldInfo

from fieldcast.app.cli import cli
from fieldcast.app.core.settings import Settings
from fieldcast.models.survey.layout import FileLayout
from fieldcast.models.survey.settings import SurveySettings

MARKER = "<!-- `make reference` generates the rest of this page from the code. -->"
BOUND_SYMBOLS = {"gt": ">", "ge": "≥", "le": "≤"}


def format_row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def format_header(*headings: str) -> str:
    return f"\n{format_row(*headings)}\n{'|---' * len(headings)}|"


def iter_command_lines(command: Any, command_line: str) -> Iterator[str]:
    if hasattr(command, "commands"):
        for name, subcommand in sorted(command.commands.items()):
            yield from iter_command_lines(subcommand, f"{command_line} {name}")
        return
    yield f"\n### {command_line}\n\n{command.help}"
    if command.params:
        yield format_header("Parameter", "Default", "Description")
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            usage = parameter.metavar or parameter.name.upper()
        elif parameter.is_flag:
            usage = " / ".join([*parameter.opts, *parameter.secondary_opts])
        else:
            usage = f"{parameter.opts[0]} {format_value_type(parameter)}{'...' if parameter.multiple else ''}"
        default = "required" if parameter.required else format_default(parameter.default)
        yield format_row(f"`{usage}`", default, parameter.help or "")


def format_value_type(parameter: Any) -> str:
    if parameter.type_descriptor.choices:
        return "|".join(parameter.type_descriptor.choices)
    if parameter.type_descriptor.is_datetime:
        return "YYYY-MM-DD"
    return parameter.metavar or ("VALUE" if parameter.multiple else parameter.bare_type().upper())


def format_default(value: object) -> str:
    return "" if isinstance(value, SecretStr) or value in (None, "", (), {}) else f"`{json.dumps(value)}`"


def format_setting(key: str, field: FieldInfo) -> str:
    """Format one table row: the key, default, allowed values and description."""
    allowed_values = [f"`{choice}`" for choice in iter_choices(field.annotation)]
    for constraint in field.metadata:
        allowed_values += [
            f"{symbol} {getattr(constraint, bound):,.10g}"
            for bound, symbol in BOUND_SYMBOLS.items()
            if hasattr(constraint, bound)
        ]
    default = "" if field.default_factory else format_default(field.default)
    return format_row(f"`{key}`", default, ", ".join(allowed_values), field.description or "")


def iter_choices(annotation: Any) -> Iterator[str]:
    """Yield the strings of every `Literal` nested in `annotation`."""
    for argument in get_args(annotation):
        yield from [argument] if isinstance(argument, str) else iter_choices(argument)


def iter_toml_rows(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from iter_toml_rows(type(field.default), f"{prefix}{name}.")
        else:
            yield format_setting(prefix + name, field)


def render_pages() -> dict[Path, str]:
    """Return each page's text, with everything after `MARKER` regenerated."""
    header = format_header("Name", "Default", "Allowed", "Description")
    lines_by_page = {
        Path(__file__).with_name("reference.md"): [
            "\n## Commands",
            *iter_command_lines(typer.main.get_command(cli), "fieldcast"),
            "\n## Environment variables",
            header,
            *(format_setting(f"FIELDCAST_{name.upper()}", field) for name, field in Settings.model_fields.items()),
        ],
        Path(__file__).with_name("settings.md"): [
            "\n## Keys",
            header,
            *iter_toml_rows(SurveySettings),
            "\n## Layout keys",
            header,
            *iter_toml_rows(FileLayout),
        ],
    }
    return {
        page: page.read_text("utf-8").partition(MARKER)[0] + "\n".join([MARKER, *lines, ""])
        for page, lines in lines_by_page.items()
    }


if __name__ == "__main__":
    for page, text in render_pages().items():
        page.write_text(text, "utf-8")
