"""The format-independent text representation of a table. Types are converted after column mapping."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fieldcast.app.imports.limits import enforce_limit
from fieldcast.app.imports.reports import MAX_EXTRA_LINES, ImportRejectedError, RowError
from fieldcast.app.records.arrays import is_not_null, replace_dictionary, to_text_array
from fieldcast.app.records.column_names import normalize_name

MAX_HEADER_LINE = 40
# Columns added to a download of held-back rows. They are ignored, so that it can be re-imported.
LINE_COLUMN, REASON_COLUMN = "fieldcast_line", "fieldcast_reason"
CONTROL_CHARACTERS = r"[\x00-\x1f\x7f]+"
INVISIBLE_CHARACTERS = r"[\x{200b}\x{200e}\x{200f}\x{feff}]"


@dataclass(frozen=True)
class Grid:
    """The cells of one file or worksheet as text columns, keyed by normalised name."""

    name: str
    headings: dict[str, str]
    """The original heading of each column, by normalised name."""
    columns: dict[str, pa.DictionaryArray]
    """In a very large file, a column's dictionary can contain duplicates."""
    line_numbers: np.ndarray
    """The 1-based line on which each row starts."""
    header_line: int | None = 1
    prefers_decimal_point: bool = True
    """Whether the file format suggests that the point in 1.234 is a decimal mark."""
    malformed_rows: list[tuple[int, str]] = field(default_factory=list)
    """(line number, problem) for each row that could not be split into the header's columns."""
    worksheet: str | None = None
    hidden_worksheets: tuple[str, ...] = ()
    """Names of the workbook's hidden worksheets, which are not read."""
    encoding: str = "utf-8"
    duplicate_names: frozenset[str] = frozenset()
    """Normalised names shared by columns with different contents."""
    labels: dict[str, dict[str, str]] = field(default_factory=dict)
    """SPSS, Stata or SAS value labels, by column and code."""

    def __len__(self) -> int:
        return len(self.line_numbers)


def build_grid(
    name: str, headings: Sequence[str], cells: Sequence[pa.Array], line_numbers: np.ndarray, **grid_fields: Any
) -> Grid:
    """Build a grid with cleaned cells, dropping empty rows and empty unnamed columns."""
    enforce_limit("columns", len(headings), name)
    enforce_limit("rows", len(line_numbers), name)
    heading_by_key: dict[str, str] = {}
    columns: dict[str, pa.DictionaryArray] = {}
    duplicate_names, has_value = set(), np.zeros(len(line_numbers), bool)
    for column_number, (heading, raw_cells) in enumerate(zip(headings, cells, strict=True), 1):
        column, key = _clean_column(to_text_array(raw_cells), name), normalize_name(heading)
        enforce_limit("characters in a cell", len(heading), name)
        has_value |= is_not_null(column)
        if key in columns:
            if not column.dictionary_decode().equals(columns[key].dictionary_decode()):
                duplicate_names.add(key)
        elif key not in (LINE_COLUMN, REASON_COLUMN) and (key or column.null_count < len(column)):
            key = key or f"unnamed_{column_number}"
            heading_by_key[key], columns[key] = re.sub(CONTROL_CHARACTERS, " ", heading).strip() or key, column
    if not has_value.all():
        columns, line_numbers = (
            {key: column.filter(has_value) for key, column in columns.items()},
            line_numbers[has_value],
        )
    return Grid(name, heading_by_key, columns, line_numbers, duplicate_names=frozenset(duplicate_names), **grid_fields)


def _clean_column(column: pa.DictionaryArray, file_name: str) -> pa.DictionaryArray:
    """Strip whitespace, control characters and spreadsheet escapes, and convert empty strings to null."""
    values = column.dictionary
    enforce_limit("characters in a cell", pc.max(pc.utf8_length(values)).as_py() or 0, file_name)
    if pc.ascii_is_printable(values).false_count:
        values = pc.replace_substring_regex(
            pc.replace_substring_regex(values, CONTROL_CHARACTERS, " "), INVISIBLE_CHARACTERS, ""
        )
        # No-break spaces and full-width letters look like ASCII but would split one label into two.
        values = pc.utf8_normalize(values, "NFKC")
    if pc.starts_with(values, ' "').true_count:
        # The CSV parser treats a quote that follows a space as literal text.
        values = pc.replace_substring_regex(values, r'^ "(.*)" *$', r"\1")
    values = pc.utf8_trim_whitespace(values)
    if pc.starts_with(values, "'").true_count or pc.starts_with(values, "=").true_count:
        # `'x` and `="x"` are the two CSV escapes that stop a spreadsheet from interpreting a cell.
        values = pc.replace_substring_regex(values, r"""^'([-=+@0].*)$|^="(.*)"$""", r"\1\2")
    is_empty = pc.equal(values, "")
    if not is_empty.true_count and values.equals(column.dictionary):
        return column
    return replace_dictionary(column, pc.if_else(is_empty, None, values))


def build_malformed_rows_error(grid: Grid) -> RowError:
    """Summarise the non-empty `grid.malformed_rows` as one error, located at the first."""
    (line, problem), *other_rows = grid.malformed_rows
    return RowError(
        grid.name,
        problem,
        "Put quotation marks round any cell that holds the separator, and give each row every cell.",
        line,
        rows=len(grid.malformed_rows),
        more_lines=[other_line for other_line, _ in other_rows[:MAX_EXTRA_LINES]],
        reason="malformed-row",
    )


def list_non_ascii_letters(grid: Grid) -> list[str]:
    texts = list(grid.headings.values())
    for values in (column.dictionary for column in grid.columns.values()):
        texts += values.filter(pc.invert(pc.string_is_ascii(values)))[:1000].to_pylist()
    return sorted({letter for text in texts for letter in text if not letter.isascii()})


def score_header(cells: Iterable[str], known_names: set[str]) -> int:
    """Score a row as a header: 1 per distinct name that does not start with a digit, 3 if in `known_names`.

    Title rows score low because they have few cells, and data rows because they contain numbers.
    """
    names = {normalize_name(cell) for cell in cells if len(cell) < 300}
    return sum((1 + 2 * (name in known_names)) for name in names if name and not name[0].isdigit())


def format_cell(value: Any) -> str | None:
    """Format a typed cell as canonical CSV text, with None for null and NaN."""
    match value:
        case None | str():
            return value and value.encode(errors="replace").decode()
        case bool():
            return str(int(value))
        case float() if math.isnan(value):
            return None
        case float():
            return str(int(value)) if value.is_integer() and abs(value) < 2**53 else repr(value)
        case date() | time():
            return value.isoformat()
        case timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)


def build_grid_from_records(name: str, records: Sequence[Mapping[str, Any]]) -> Grid:
    """Build a grid from JSON or form rows. Line numbers are the 1-based row positions."""
    if not isinstance(records, list | tuple) or not all(isinstance(record, Mapping) for record in records):
        raise ImportRejectedError(
            RowError(
                name,
                "this is not a list of rows",
                'Give a list of objects, as in [{"wave": "Q1"}].',
                reason="unreadable-file",
            )
        )
    headings = list(dict.fromkeys(key for record in records for key in record))
    enforce_limit("cells in a sheet", len(headings) * len(records), name)
    cells = [to_text_array([format_cell(record.get(key)) for record in records]) for key in headings]
    return build_grid(
        name, [format_cell(key) or "" for key in headings], cells, np.arange(1, len(records) + 1), header_line=None
    )
