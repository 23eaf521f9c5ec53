"""Applies a layout to a grid: maps and filters columns, and unpivots numbered attempts. Values remain text."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fieldcast.app.imports.codes import normalize_code
from fieldcast.app.imports.grid import Grid
from fieldcast.app.imports.numbers import parse_numbers
from fieldcast.app.imports.privacy import is_personal_column
from fieldcast.app.imports.reports import ImportRejectedError, RowError
from fieldcast.app.imports.table_detection import find_columns, get_component_columns, list_missing_columns
from fieldcast.app.records.arrays import (
    TEXT,
    build_mask,
    compact_dictionary,
    is_in,
    is_not_null,
    replace_dictionary,
    take_or_null,
    to_array,
)
from fieldcast.app.records.column_names import normalize_name
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS
from fieldcast.models.survey.layout import FileLayout

TOTAL_ROW_LABELS = {"total", "totals", "grand_total", "sum", "subtotal", "summe", "gesamt", "totaal", "totale"}
# Extra columns are renamed if they collide with a column that storage or the models add.
RESERVED_NAME_REPLACEMENTS = {"case": "case_", "clock": "clock_", "held": "held_", "own": "own_"}


@dataclass(frozen=True)
class MappedRows:
    """The text columns of a grid after its layout is applied."""

    grid: Grid
    layout: FileLayout
    cells: dict[str, pa.DictionaryArray]
    """Columns by canonical or component name."""
    extra_cells: dict[str, pa.DictionaryArray]
    """User-defined extra columns, by normalised name."""
    grid_indices: np.ndarray
    """Each row's index in `grid`."""
    attempt_numbers: np.ndarray | None = None
    """Each row's attempt number, if the file is in wide format."""
    skipped_count: int = 0
    withdrawn_call_ids: pa.DictionaryArray | None = None
    """The `call_id` of each row that the file marks as void, such as a rejected form."""

    def __len__(self) -> int:
        return len(self.grid_indices)

    def get_line_number(self, row_index: int) -> int:
        return int(self.grid.line_numbers[self.grid_indices[row_index]])

    def get_heading(self, name: str, row_index: int) -> str:
        """Return the source heading from which the column `name` was read for this row."""
        name_by_number = find_columns(self.layout.columns.get(name, ""), self.grid.columns)
        number = 0 if self.attempt_numbers is None else int(self.attempt_numbers[row_index])
        return self.grid.headings.get(name_by_number.get(number) or next(iter(name_by_number.values()), ""), name)

    def skip_rows(self, is_skipped: np.ndarray) -> MappedRows:
        if not is_skipped.any():
            return self
        cells, extra_cells = (
            {name: compact_dictionary(column.filter(~is_skipped)) for name, column in columns.items()}
            for columns in (self.cells, self.extra_cells)
        )
        attempt_numbers = None if self.attempt_numbers is None else self.attempt_numbers[~is_skipped]
        skipped_count = self.skipped_count + int(is_skipped.sum())
        return replace(
            self,
            cells=cells,
            extra_cells=extra_cells,
            grid_indices=self.grid_indices[~is_skipped],
            attempt_numbers=attempt_numbers,
            skipped_count=skipped_count,
        )


def list_mapped_columns(grid: Grid, layout: FileLayout) -> set[str]:
    """Return the normalised names of the grid columns that `layout` reads."""
    return {name for spec in layout.columns.values() for name in find_columns(spec, grid.columns).values()}


def split_extra_columns(grid: Grid, layout: FileLayout) -> tuple[list[str], list[str]]:
    """Return the unmapped columns to store and those omitted as personal, if the table allows extras."""
    schema = TABLE_SCHEMAS[str(layout.table)]
    excluded_names = (
        list_mapped_columns(grid, layout)
        | set(schema.column_names)
        | {normalize_name(name) for name in layout.leave_out}
    )
    extra_names = [name for name in grid.columns if name not in excluded_names] if schema.allows_extra_columns else []
    exempt_names = {normalize_name(name) for name in layout.keep}
    personal_names = [
        name
        for name in extra_names
        if name not in exempt_names and is_personal_column(name, grid.headings[name], grid.columns[name])
    ]
    return [name for name in extra_names if name not in personal_names], personal_names


def apply_layout(grid: Grid, layout: FileLayout, *, is_partial: bool = False) -> MappedRows:
    """Map `grid` with `layout`. If `is_partial`, only the table's key columns are required."""
    _validate_layout(grid, layout, is_partial)
    sources = {target: find_columns(spec, grid.columns) for target, spec in layout.columns.items()}
    wide_sources = {
        target: name_by_number
        for target, name_by_number in sources.items()
        if "{n}" in layout.columns[target] and 0 not in name_by_number
    }
    cells = {
        target: _read_column(grid, layout, target, name_by_number[min(name_by_number)])
        for target, name_by_number in sources.items()
        if target not in wide_sources
    }
    extra_cells = {
        RESERVED_NAME_REPLACEMENTS.get(name, name): grid.columns[name] for name in split_extra_columns(grid, layout)[0]
    }
    mapped_rows = MappedRows(grid, layout, cells, extra_cells, np.arange(len(grid), dtype=np.int32))

    is_skipped, is_withdrawn = _find_non_data_rows(grid), np.zeros(len(grid), bool)
    for spec, values in layout.only.items():
        is_skipped |= ~_match_filter(grid, spec, values, default=True)
    for spec, values in layout.unless.items():
        is_withdrawn |= _match_filter(grid, spec, values, default=False)
    if "outcome" in layout.extract and "outcome" in cells:
        is_skipped |= ~is_not_null(cells["outcome"])
    if is_withdrawn.any() and "call_id" in cells:
        mapped_rows = replace(mapped_rows, withdrawn_call_ids=cells["call_id"].filter(is_withdrawn).drop_null())
    mapped_rows = mapped_rows.skip_rows(is_skipped | is_withdrawn)
    return _unpivot_attempts(mapped_rows, wide_sources, sources) if wide_sources else mapped_rows


def _validate_layout(grid: Grid, layout: FileLayout, is_partial: bool) -> None:
    schema = TABLE_SCHEMAS[str(layout.table)]
    allowed_names = [*schema.column_names, *get_component_columns(schema.name)]

    def build_rejection(column: str, problem: str, remedy: str, *, reason: str) -> ImportRejectedError:
        return ImportRejectedError(RowError(grid.name, problem, remedy, grid.header_line, column, reason=reason))

    for target in (*layout.columns, *layout.fixed):
        if target not in allowed_names:
            raise build_rejection(
                target,
                f"the mapping names a column that {schema.name} lacks",
                f"Use: {', '.join(allowed_names)}.",
                reason="unknown-column",
            )
    for target, spec in layout.columns.items():
        if not find_columns(spec, grid.columns):
            raise build_rejection(
                spec,
                f"the mapping reads {target} from this column, which is missing",
                "Correct the mapping.",
                reason="missing-column",
            )
    if missing_names := [name for name in list_missing_columns(layout) if not is_partial or name in schema.key]:
        heading_list = ", ".join(list(grid.headings.values())[:12])
        problem = (
            f"{schema.name} needs {' and '.join(missing_names)}, and the file's columns are {heading_list or 'none'}"
        )
        remedy = f"Rename the column, or map it on the import page or under [columns.{schema.name}] in survey.toml."
        raise build_rejection(missing_names[0], problem, remedy, reason="missing-column")
    for name in sorted(
        grid.duplicate_names & {*list_mapped_columns(grid, layout), *split_extra_columns(grid, layout)[0]}
    ):
        raise build_rejection(
            grid.headings[name],
            "two different columns have this name",
            "Rename or delete one of them.",
            reason="duplicate-column",
        )


def _read_column(grid: Grid, layout: FileLayout, target: str, name: str) -> pa.DictionaryArray:
    """Return the grid column `name` with the layout's `extract` pattern and `blanks` for `target` applied."""
    column = grid.columns[name]
    if pattern := layout.extract.get(target):
        try:
            matches = pc.extract_regex(
                column.dictionary, pattern.replace("{question}", re.escape(layout.question or ""))
            )
            extracted_values = pc.utf8_trim_whitespace(pc.struct_field(matches, "value"))
        except pa.ArrowInvalid:
            remedy = "Give a regular expression with one group, written (?P<value>...)."
            raise ImportRejectedError(
                RowError(
                    grid.name, "is not a valid pattern", remedy, column=target, value=pattern, reason="invalid-pattern"
                )
            ) from None
        column = replace_dictionary(column, pc.if_else(pc.equal(extracted_values, ""), None, extracted_values))
    if blank_codes := layout.blanks.get(target):
        column = replace_dictionary(
            column, pc.if_else(pc.is_in(column.dictionary, pa.array(blank_codes)), None, column.dictionary)
        )
    return column


def _match_filter(grid: Grid, spec: str, values: tuple[str, ...], *, default: bool) -> np.ndarray:
    """Return a mask of the rows whose `spec` column is in `values`; all `default` if the column is absent."""
    if not (name_by_number := find_columns(spec, grid.columns)):
        return np.full(len(grid), default)
    column, codes = grid.columns[name_by_number[min(name_by_number)]], {normalize_code(value) for value in values}
    return is_in(column, [text for text in column.dictionary.to_pylist() if normalize_code(text) in codes])


def _find_non_data_rows(grid: Grid) -> np.ndarray:
    """Return a mask of a final totals row and of the header rows repeated in concatenated files."""
    is_skipped = np.full(len(grid), len(grid.columns) > 1)
    for name, column in grid.columns.items():
        if is_skipped.any():
            is_skipped &= is_in(column, [grid.headings[name]])
    if grid.header_line and len(grid) > 1:
        last_row = (column[-1].as_py() for column in grid.columns.values())
        is_skipped[-1] |= normalize_name(next(filter(None, last_row), "")) in TOTAL_ROW_LABELS
    return is_skipped


def _unpivot_attempts(
    mapped_rows: MappedRows, wide_sources: dict[str, dict[int, str]], sources: dict[str, dict[int, str]]
) -> MappedRows:
    """Convert numbered columns (wide format) to one row per attempt (long format)."""
    grid, layout, row_count = mapped_rows.grid, mapped_rows.layout, len(mapped_rows)
    numbers = sorted({number for name_by_number in wide_sources.values() for number in name_by_number})

    def concat_columns(target: str, name_by_number: dict[int, str], order: list[int]) -> pa.Array:
        nulls = pa.nulls(row_count, TEXT)
        pieces = [
            _read_column(grid, layout, target, name_by_number[number]).take(mapped_rows.grid_indices)
            if number in name_by_number
            else nulls
            for number in order
        ]
        return to_array(pa.chunked_array(pieces).unify_dictionaries())

    long_columns = {
        target: concat_columns(target, name_by_number, numbers) for target, name_by_number in wide_sources.items()
    }
    indicator_names = [name for name in long_columns if name in ("called_at", "day", "month", "outcome")] or list(
        long_columns
    )
    has_attempt = np.any([is_not_null(long_columns[name]) for name in indicator_names], axis=0).reshape(
        len(numbers), row_count
    )
    row_indices, slot_indices = np.nonzero(has_attempt.T)
    cells = {target: column.take(row_indices) for target, column in mapped_rows.cells.items()}
    cells |= {target: column.take(slot_indices * row_count + row_indices) for target, column in long_columns.items()}
    attempt_numbers = np.array(numbers)[slot_indices]
    if "attempts_made" in cells and len(interviewer_columns := sources.get("interviewer_id", {})) > 1:
        # A reissued case lists its interviewers in order, each with a count of attempts.
        attempt_counts = concat_columns("attempts_made", sources["attempts_made"], list(interviewer_columns))
        attempt_counts = parse_numbers(attempt_counts.dictionary_decode(), "point").reshape(
            len(interviewer_columns), row_count
        )
        attempt_counts = np.where(attempt_counts <= len(numbers), attempt_counts, 0)
        interviewer_indices = (np.cumsum(attempt_counts, axis=0)[:, row_indices] < attempt_numbers).sum(axis=0)
        last_indices = len(interviewer_columns) - 1 - np.argmax(attempt_counts[::-1] > 0, axis=0) * 1
        interviewer_indices = np.minimum(
            interviewer_indices, np.where(attempt_counts.any(axis=0), last_indices, 0)[row_indices]
        )
        cells["interviewer_id"] = take_or_null(
            concat_columns("interviewer_id", interviewer_columns, list(interviewer_columns)),
            interviewer_indices * row_count + row_indices,
        )
    uncalled_count = int((~build_mask(row_indices, row_count)).sum())
    extra_cells = {name: column.take(row_indices) for name, column in mapped_rows.extra_cells.items()}
    return replace(
        mapped_rows,
        cells=cells,
        extra_cells=extra_cells,
        grid_indices=mapped_rows.grid_indices[row_indices],
        attempt_numbers=attempt_numbers,
        skipped_count=mapped_rows.skipped_count + uncalled_count,
    )
