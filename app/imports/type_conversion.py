"""Conversion of mapped text columns to typed columns, recording an error for each invalid cell."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fieldcast.app.imports import datetime_columns, numbers
from fieldcast.app.imports.codes import CHOICES_BY_FIELD, CodeBook, parse_choice
from fieldcast.app.imports.column_mapping import MappedRows
from fieldcast.app.imports.datetime_columns import expand_to_rows
from fieldcast.app.imports.grid import format_cell
from fieldcast.app.imports.limits import MAX_ID_LENGTH
from fieldcast.app.imports.numbers import DecimalMark
from fieldcast.app.imports.row_errors import RowErrorCollector
from fieldcast.app.imports.table_detection import find_columns
from fieldcast.app.records.arrays import (
    is_in,
    is_not_null,
    list_distinct_values,
    repeat_text,
    replace_dictionary,
    to_array,
    to_mask,
)
from fieldcast.app.records.table_schemas import HOURS_PER_WEEK, TABLE_SCHEMAS, Field
from fieldcast.models.survey.layout import SKIP

NUMERIC_TYPES = ("number", "hours", "fraction", "integer", "flag")
PARSE_ERROR_MESSAGES = {
    "number": ("is not a number", "Write it like 1234.5."),
    "hours": ("is not a number of hours", "Write it like 7.5 or 7:30."),
    "fraction": ("is not a share", "Write it like 0.33 or 33%."),
    "integer": ("is not a whole number", "Write it like 12."),
    "flag": ("is neither yes nor no", "Write 1 or 0."),
}
# Columns in which "NA" or "None" can be a real name or label.
LITERAL_COLUMNS = ("name", "team", "stratum", "wave", "case_id", "outcome", "outcome_detail")
COMPONENT_FIELDS = (
    Field("minutes", "number", maximum=HOURS_PER_WEEK * 60),
    Field("week_ending", "date"),
    Field("week_starting", "date"),
)


def build_value_map(mapped_rows: MappedRows, name: str, outcomes: dict[str, str]) -> dict[str, str | None]:
    """Map each distinct value of the column `name` to its canonical value: None if unknown, "" if blank."""
    layout_values, choice_field = mapped_rows.layout.values.get(name, {}), name.removesuffix("_detail")
    code_book = {"outcome": CodeBook(outcomes, layout_values), "outcome_detail": CodeBook(layout_values, outcomes)}.get(
        name, CodeBook(layout_values)
    )
    source_column = next(
        iter(find_columns(mapped_rows.layout.columns.get(name, ""), mapped_rows.grid.columns).values()), ""
    )
    labels = mapped_rows.grid.labels.get(source_column, {})

    def translate_value(text: str) -> str | None:
        mapped_value = code_book.get(text)
        if choice_field not in CHOICES_BY_FIELD or mapped_value in ("", SKIP):
            return text if mapped_value is None else mapped_value
        return parse_choice(choice_field, mapped_value or text) or (
            None if mapped_value else parse_choice(choice_field, labels.get(text, ""))
        )

    return {text: translate_value(text) for text in list_distinct_values(mapped_rows.cells[name])}


def apply_value_maps(mapped_rows: MappedRows, outcomes: dict[str, str]) -> MappedRows:
    """Apply the layout's value maps and fixed values, and drop the rows mapped to `SKIP`."""
    cells, layout = dict(mapped_rows.cells), mapped_rows.layout
    required_columns = TABLE_SCHEMAS[str(layout.table)].required_columns
    for name, column in cells.items():
        if name not in LITERAL_COLUMNS and not (name == "interviewer_id" and name in required_columns):
            is_missing = numbers.is_missing_marker(column.dictionary)
            cells[name] = (
                replace_dictionary(column, pc.if_else(is_missing, None, column.dictionary))
                if is_missing.true_count
                else column
            )
    mapped_rows, is_skipped = replace(mapped_rows, cells=dict(cells)), np.zeros(len(mapped_rows), bool)
    for name, column in mapped_rows.cells.items():
        if name in layout.values or name.removesuffix("_detail") in CHOICES_BY_FIELD:
            value_map = build_value_map(mapped_rows, name, outcomes)
            is_skipped |= is_in(
                column, [text for text, mapped_value in value_map.items() if mapped_value == SKIP != text]
            )
            texts = (text if value_map.get(text) is None else value_map[text] for text in column.dictionary.to_pylist())
            cells[name] = replace_dictionary(column, pa.array((text or None for text in texts), pa.string()))
    for name, value in layout.fixed.items():
        fixed_column = repeat_text(
            (parse_choice(name, value) if name in CHOICES_BY_FIELD else None) or value.strip() or None, len(mapped_rows)
        )
        cells[name] = coalesce_text(cells[name], fixed_column) if name in cells else fixed_column
    if "outcome_detail" in cells and "outcome" in cells:
        # A partial interview stays partial, whatever break-off reason `outcome_detail` gives.
        is_partial = is_in(cells["outcome"], ["partial"])
        cells["outcome"] = coalesce_text(cells["outcome_detail"], cells["outcome"], is_partial)
    return replace(mapped_rows, cells=cells).skip_rows(is_skipped)


def coalesce_text(primary: pa.Array, fallback: pa.Array, use_fallback: np.ndarray | bool = False) -> pa.DictionaryArray:
    """Return `primary`, taking the value of `fallback` where it is null or `use_fallback` is True."""
    combined = to_array(pa.chunked_array([primary, fallback]).unify_dictionaries())
    return combined.take(np.arange(len(primary)) + len(primary) * (~is_not_null(primary) | use_fallback))


def convert_columns(
    mapped_rows: MappedRows, waves: pa.Table, timezone: str, errors: RowErrorCollector, notes: list[str]
) -> dict[str, pa.Array]:
    """Return the typed columns by name. Invalid cells are added to `errors`, and inferences to `notes`."""
    schema = TABLE_SCHEMAS[str(mapped_rows.layout.table)]
    present_fields = [field for field in (*schema.fields, *COMPONENT_FIELDS) if field.name in mapped_rows.cells]
    date_order, note = datetime_columns.infer_date_order(
        mapped_rows, [field.name for field in present_fields if field.data_type in ("date", "timestamp")], waves, errors
    )
    notes += [note] if note else []
    numeric_columns = {
        field.name: mapped_rows.cells[field.name] for field in present_fields if field.data_type in NUMERIC_TYPES
    }
    numeric_extras = {
        name: numeric_column
        for name, column in mapped_rows.extra_cells.items()
        if (numeric_column := numbers.to_numeric_text(column)) is not None
    }
    # In a comma-delimited file, "1,3" in an extra column is more likely a list than a decimal.
    evidence_columns = numeric_columns if mapped_rows.grid.prefers_decimal_point else numeric_columns | numeric_extras
    file_marks = numbers.detect_decimal_marks(column.dictionary for column in evidence_columns.values())
    if mapped_rows.grid.prefers_decimal_point and "comma" not in {*file_marks, mapped_rows.layout.decimal}:
        numeric_extras = {
            name: column
            for name, column in numeric_extras.items()
            if "comma" not in numbers.detect_decimal_marks([column.dictionary])
        }

    columns = {}
    for field in present_fields:
        name, column = field.name, mapped_rows.cells[field.name]
        if field.is_required and name == "wave" and mapped_rows.layout.wave_from_cases:
            errors.add(
                ~is_not_null(column),
                "case_id",
                "is not a case of exactly one wave",
                "Import the case, or give the wave.",
                reason="ambiguous-wave",
            )
        elif field.is_required and not (name == "hours" and {"minutes", "end_time"} & set(mapped_rows.cells)):
            errors.add(
                ~is_not_null(column), name, "the cell is blank", f"Every row needs its {name}.", reason="missing-value"
            )
        if field.data_type in NUMERIC_TYPES:
            columns[name] = _convert_numbers(
                field, column, _infer_decimal_mark(mapped_rows, name, column, file_marks, errors, field), errors
            )
        elif field.data_type == "date":
            columns[name] = pa.array(
                datetime_columns.parse_date_column(mapped_rows, name, date_order, timezone, errors)
            )
        elif field.data_type != "timestamp":
            columns[name] = _convert_text(field, column, errors)
    if schema.name == "calls":
        columns |= datetime_columns.build_call_times(mapped_rows, date_order, waves, columns.get("wave"), errors)
    columns |= {name: replace_dictionary(column, column.dictionary) for name, column in mapped_rows.extra_cells.items()}
    for name, column in numeric_extras.items():
        values = numbers.parse_numbers(
            column.dictionary, _infer_decimal_mark(mapped_rows, name, column, file_marks, errors)
        )
        if not np.isnan(values).any():
            columns[name] = replace_dictionary(column, pa.array(map(format_cell, values.tolist()), pa.string()))
    return columns


def _infer_decimal_mark(
    mapped_rows: MappedRows,
    name: str,
    column: pa.DictionaryArray,
    file_marks: set[DecimalMark],
    errors: RowErrorCollector,
    field: Field | None = None,
) -> DecimalMark:
    """Infer a column's decimal mark from the layout, its values, its valid range or the file's other columns."""
    if mapped_rows.layout.decimal:
        return mapped_rows.layout.decimal
    column_marks = numbers.detect_decimal_marks([column.dictionary])
    if len(column_marks) == 1:
        return column_marks.pop()
    if (index := numbers.find_ambiguous_index(column.dictionary)) < 0:
        return "either" if column_marks else "point"
    text = column.dictionary[index].as_py()
    if not column_marks:
        if field and field.maximum < 1000:
            return "comma" if "," in text else "point"
        if len(file_marks) == 1:
            return next(iter(file_marks))
        if mapped_rows.grid.prefers_decimal_point and ("." in text or not file_marks):
            return "point"
    remedy = "Say which with the option decimal (point or comma), or write numbers with no mark between thousands."
    raise errors.build_rejection(
        is_in(column, [text]),
        name,
        "could have a decimal mark or a thousands mark",
        remedy,
        reason="ambiguous-decimal-mark",
    )


def _convert_numbers(
    field: Field, column: pa.DictionaryArray, decimal_mark: DecimalMark, errors: RowErrorCollector
) -> pa.Array:
    values = numbers.parse_typed_values(field.data_type, column.dictionary, decimal_mark)
    if field.data_type in ("integer", "flag"):
        values[(values % 1 != 0) | ((field.data_type == "flag") & ~np.isin(values, (0, 1)))] = np.nan
    values = expand_to_rows(column, values)
    errors.add(
        np.isnan(values) & is_not_null(column),
        field.name,
        *PARSE_ERROR_MESSAGES[field.data_type],
        reason="invalid-flag" if field.data_type == "flag" else "invalid-number",
    )
    is_too_small, is_too_large = (
        (values < field.minimum) | (field.must_be_positive & (values == 0)),
        values > field.maximum,
    )
    bound = "more than 0" if field.must_be_positive else f"at least {field.minimum:,.0f}"
    errors.add(is_too_small, field.name, "is too small", f"It must be {bound}.", reason="value-too-small")
    hint = " Write 33% as 0.33 or with its sign." if field.data_type == "fraction" else ""
    errors.add(
        is_too_large,
        field.name,
        "is too large",
        f"It must be at most {field.maximum:,.0f}.{hint}",
        reason="value-too-large",
    )
    array = pa.array(values, mask=np.isnan(values) | is_too_small | is_too_large)
    return array.cast(pa.int64()) if field.data_type in ("integer", "flag") else array


def _convert_text(field: Field, column: pa.DictionaryArray, errors: RowErrorCollector) -> pa.DictionaryArray:
    name, values = field.name, column.dictionary
    if field.data_type == "choice":
        unknown_values = [text for text in list_distinct_values(column) if text not in CHOICES_BY_FIELD[name]]
        location = "on the import page" + (" or under [outcomes] in survey.toml" if name == "outcome" else "")
        value_list = ", ".join(text[:30] for text in unknown_values[:10]) + f" and {len(unknown_values) - 10} more" * (
            len(unknown_values) > 10
        )
        unknown_note = f" The unknown values are {value_list}." if len(unknown_values) > 1 else ""
        remedy = f"Map it {location}, or use one of: {', '.join(CHOICES_BY_FIELD[name])}.{unknown_note}"
        errors.add(is_in(column, unknown_values), name, f"is not a known {name}", remedy, reason="unknown-code")
        return column
    is_too_long = to_mask(replace_dictionary(column, pc.greater(pc.utf8_length(values), MAX_ID_LENGTH)))
    errors.add(
        is_too_long,
        name,
        "is too long",
        f"It may have {MAX_ID_LENGTH} characters. Check the mapping.",
        reason="value-too-long",
    )
    if field.data_type == "id" and name != "wave" and pc.ascii_is_alnum(values).false_count:
        is_corrupted = to_mask(
            replace_dictionary(
                column, pc.match_substring_regex(values, r"^\d([.,]\d+)?[eE]\+\d+$|^#[A-Z/0]+[!?]$|^#N/A$")
            )
        )
        remedy = "Export the file again without saving it in a spreadsheet, or format the column there as text."
        errors.add(is_corrupted, name, "is an id that a spreadsheet has spoilt", remedy, reason="corrupted-id")
        if not pc.match_substring_regex(values, r"^\d+(\.0)?$").false_count:
            values = pc.replace_substring(values, ".0", "")
    return replace_dictionary(column, values)
