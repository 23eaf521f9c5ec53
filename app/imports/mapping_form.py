"""The mapping form: builds its fields for each source table and parses the submitted values."""

import json
from dataclasses import dataclass
from typing import Any

import pyarrow.compute as pc
from pydantic import ValidationError
from starlette.datastructures import FormData

from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.imports.codes import CHOICES_BY_FIELD
from fieldcast.app.imports.column_mapping import list_mapped_columns, split_extra_columns
from fieldcast.app.imports.grid import Grid, format_cell
from fieldcast.app.imports.import_plan import SourceTable
from fieldcast.app.imports.options import ImportOptions
from fieldcast.app.imports.table_detection import (
    find_columns,
    get_column_description,
    get_component_columns,
    list_missing_columns,
    list_numbered_patterns,
)
from fieldcast.app.imports.type_conversion import build_value_map
from fieldcast.app.records.file_writers import format_call_times
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS
from fieldcast.models.survey.layout import SKIP, FileLayout

IGNORE_FILE, WAVE_FROM_CASE = "-", "{case}"
MAX_PREVIEW_ROWS, MAX_VALUE_CHOICES, MAX_PREVIEW_COLUMNS = 5, 150, 16
READ_OPTIONS = ("date_order", "decimal", "encoding", "timezone")
VALUE_SECTION_TITLES = {
    "outcome": "Outcome codes",
    "outcome_detail": "Finer outcome codes",
    "mode": "Modes",
    "activity": "Activities",
    "wave": "Waves",
    "interviewer_id": "Ids that the survey does not know, such as payroll ids",
}
SelectOptions = list[tuple[str, str]]


@dataclass(frozen=True)
class ColumnChoice:
    """The select field that assigns a source column to one target column."""

    name: str
    label: str
    selected_source: str
    is_missing: bool
    is_component: bool

    @property
    def description(self) -> str:
        return get_column_description(self.name)


@dataclass(frozen=True)
class ValueChoice:
    """The select field that maps one distinct source value."""

    text: str
    row_count: int
    is_recognized: bool
    is_translated: bool
    options: SelectOptions
    """The first option shows the current mapping and submits no change."""


@dataclass(frozen=True)
class ExtraColumn:
    """The checkbox that selects whether an unmapped column is stored."""

    name: str
    heading: str
    is_stored: bool
    is_personal: bool


@dataclass(frozen=True)
class FileForm:
    """The form fields and preview rows of one source table."""

    columns: list[ColumnChoice]
    source_options: SelectOptions
    value_choices: dict[str, list[ValueChoice]]
    extra_columns: list[ExtraColumn]
    preview_headings: list[str]
    preview_rows: list[list[str]]


def build_file_form(
    source_table: SourceTable, grid: Grid, outcomes: dict[str, str], id_labels: dict[str, dict[str, str]]
) -> FileForm:
    """Build the form. `id_labels` maps "wave" and "interviewer_id" to the survey's ids and their labels."""
    layout, schema = source_table.layout, TABLE_SCHEMAS.get(source_table.layout.table or "")
    if source_table.validation:
        rows = source_table.validation.statement.rows.slice(0, MAX_PREVIEW_ROWS)
        rows = format_call_times(rows) if layout.table == "calls" else rows
        cells = {
            name: rows[name].to_pylist()
            for name in [*(schema.column_names if schema else ()), *rows.column_names]
            if name in rows.column_names
        }
    else:
        cells = {grid.headings[name]: column[:MAX_PREVIEW_ROWS].to_pylist() for name, column in grid.columns.items()}
    preview_headings = list(cells)[:MAX_PREVIEW_COLUMNS]
    preview_rows = [
        [(format_cell(value) or "")[:60] for value in row]
        for row in zip(*map(cells.__getitem__, preview_headings), strict=True)
    ]
    if schema is None or source_table.is_ignored:
        return FileForm([], [], {}, [], preview_headings, preview_rows)

    missing_names, components = list_missing_columns(layout), get_component_columns(schema.name)
    source_by_target = {target: _to_option_value(spec, grid) for target, spec in layout.columns.items()}
    labels = {name: name for name in schema.column_names if name != "adopted" or name in source_by_target} | components
    columns = [
        ColumnChoice(name, label, source_by_target.get(name, ""), name in missing_names, name in components)
        for name, label in labels.items()
    ]
    patterns = [
        *list_numbered_patterns(grid.columns),
        *(spec for spec in source_by_target.values() if spec not in grid.headings),
    ]
    source_options = [
        *grid.headings.items(),
        *(
            (pattern, f"{pattern.split('|')[0].replace('{n}', '1, 2, 3…').replace('{k}', '1, 2…')}")
            for pattern in dict.fromkeys(patterns)
        ),
    ]
    stored_names = split_extra_columns(grid, layout)[0]
    personal_names = split_extra_columns(grid, layout.with_changes(keep=(), leave_out=()))[1]
    used_names = list_mapped_columns(grid, layout) | set(schema.column_names)
    extra_columns = [
        ExtraColumn(name, heading, name in stored_names, name in personal_names)
        for name, heading in grid.headings.items()
        if schema.allows_extra_columns and name not in used_names
    ]
    value_choices = {
        VALUE_SECTION_TITLES[name]: choices
        for name in VALUE_SECTION_TITLES
        if (choices := _build_value_choices(source_table, name, outcomes, id_labels))
    }
    return FileForm(columns, source_options, value_choices, extra_columns, preview_headings, preview_rows)


def _to_option_value(spec: str, grid: Grid) -> str:
    """Return the name of the single column that `spec` selects, or `spec` itself if it is a pattern."""
    return find_columns(spec, grid.columns).get(0, spec)


def _build_value_choices(
    source_table: SourceTable, name: str, outcomes: dict[str, str], id_labels: dict[str, dict[str, str]]
) -> list[ValueChoice]:
    mapped_rows = source_table.mapped_rows
    if (
        mapped_rows is None
        or name not in mapped_rows.cells
        or source_table.layout.table == {"wave": "waves", "interviewer_id": "interviewers"}.get(name)
    ):
        return []
    fixed_choices = CHOICES_BY_FIELD.get(name.removesuffix("_detail"))
    targets = {value: value.replace("_", " ") for value in fixed_choices} if fixed_choices else id_labels[name]
    if not targets:
        return []
    value_map = build_value_map(mapped_rows, name, outcomes)
    counts = {
        entry["values"]: entry["counts"] for entry in pc.value_counts(mapped_rows.cells[name].drop_null()).to_pylist()
    }
    choices = []
    for text, mapped_value in value_map.items():
        if not fixed_choices and mapped_value == text and text in targets:
            continue
        option_labels = (
            targets | ({"": "no finer outcome"} if name == "outcome_detail" else {}) | {SKIP: "leave these rows out"}
        )
        current_label = option_labels.get(str(mapped_value), "Choose…" if fixed_choices else f"keep as {mapped_value}")
        options = [
            (json.dumps([name, text, value]), label) for value, label in option_labels.items() if value != mapped_value
        ]
        options += (
            [] if fixed_choices or mapped_value == text else [(json.dumps([name, text, text]), f"keep as {text}")]
        )
        choices.append(
            ValueChoice(
                text,
                counts[text],
                mapped_value in option_labels,
                bool(fixed_choices) and mapped_value != text,
                [("", current_label), *options],
            )
        )
    return sorted(choices, key=lambda choice: (choice.is_recognized, -choice.row_count))[:MAX_VALUE_CHOICES]


def parse_mapping_form(form: FormData, previous_options: ImportOptions) -> ImportOptions:
    """Parse the submitted form into import options, keeping the outcome codes of `previous_options`."""

    def get_text(name: str) -> str:
        return str(form.get(name, "")).strip()

    outcomes, layouts, ignored_files = dict(previous_options.outcomes), {}, []
    try:
        for index, name in enumerate(map(str, form.getlist("file"))):
            displayed_layout, table = (
                FileLayout.model_validate_json(get_text(f"{index}.layout")),
                get_text(f"{index}.table"),
            )
            question = get_text(f"{index}.question") or None
            read_options = {option: get_text(f"{index}.{option}") or None for option in READ_OPTIONS}
            if table == IGNORE_FILE:
                ignored_files.append(name)
            elif (table or None, question, read_options["encoding"]) != (
                displayed_layout.table,
                displayed_layout.question,
                displayed_layout.encoding,
            ) or not get_text(f"{index}.mapped"):
                # The displayed columns were for another table, question or encoding, so they are inferred again.
                layouts[name] = FileLayout(table=table or None, question=question, encoding=read_options["encoding"])
            else:
                layouts[name] = _apply_form_values(form, f"{index}.", displayed_layout, outcomes).with_changes(
                    **read_options
                )
        period = {name: get_text(name) or None for name in ("first_day", "last_day")} if get_text("replace") else {}
        option_values: dict[str, Any] = {
            "good_rows": bool(get_text("good_rows")),
            "replace": bool(get_text("replace")),
        } | period
        return ImportOptions(chosen=layouts, ignored=ignored_files, outcomes=outcomes, **option_values)
    except ValidationError as error:
        raise InvalidInputError.from_validation_errors(error.errors()) from None
    except ValueError as error:
        raise InvalidInputError(
            f"The mapping form is malformed ({error}). Reload the page.", reason="malformed-form"
        ) from None


def _apply_form_values(form: FormData, prefix: str, layout: FileLayout, outcomes: dict[str, str]) -> FileLayout:
    """Return `layout` updated from the form. Outcome codes are survey-wide, so they are added to `outcomes`."""
    column_prefix = f"{prefix}column."
    columns = {
        key.removeprefix(column_prefix): str(value)
        for key, value in form.items()
        if key.startswith(column_prefix) and value
    }
    values = {name: dict(value_map) for name, value_map in layout.values.items()}
    for name, text, mapped_value in (
        json.loads(str(selection)) for selection in form.getlist(f"{prefix}value") if selection
    ):
        (outcomes if name == "outcome" else values.setdefault(name, {}))[text] = mapped_value
    wave = str(form.get(f"{prefix}wave", ""))
    fixed = {name: value for name, value in layout.fixed.items() if name not in ("wave", "year")}
    submitted_values = {"wave": "" if wave == WAVE_FROM_CASE else wave, "year": str(form.get(f"{prefix}year", ""))}
    fixed |= {name: value for name, value in submitted_values.items() if value}
    stored_names = form.getlist(f"{prefix}store")
    return layout.with_changes(
        columns=columns,
        values=values,
        fixed=fixed,
        wave_from_cases=wave == WAVE_FROM_CASE,
        keep=[name for name in form.getlist(f"{prefix}personal") if name in stored_names],
        leave_out=[name for name in form.getlist(f"{prefix}own") if name not in stored_names],
        exact_ids=bool(form.get(f"{prefix}exact_ids")),
    )
