"""Typed column access to a table that has no predefined schema."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fieldcast.app.datasets.columns import match_headings, resolve_heading
from fieldcast.app.imports import numbers
from fieldcast.app.imports.datetime_columns import expand_to_rows
from fieldcast.app.imports.grid import Grid
from fieldcast.app.imports.numbers import DecimalMark
from fieldcast.app.imports.reports import MAX_EXTRA_LINES, ImportRejectedError, RowError
from fieldcast.app.records.arrays import is_in, is_not_null, replace_dictionary
from fieldcast.app.records.column_names import normalize_name


@dataclass(frozen=True)
class DataTable:
    """A grid whose columns keep their original headings. Lookup ignores case, spaces and punctuation."""

    grid: Grid

    def __len__(self) -> int:
        return len(self.grid)

    @property
    def name(self) -> str:
        return self.grid.name

    @property
    def headings(self) -> list[str]:
        return list(self.grid.headings.values())

    @cached_property
    def frame(self) -> pd.DataFrame:
        """All columns: float if every value is numeric, else text. NA markers are null; codes like 007 are text."""
        return pd.DataFrame({heading: self._convert_column(key) for key, heading in self.grid.headings.items()})

    def has_column(self, name: str) -> bool:
        return normalize_name(name) in self.grid.columns

    def get_column(self, name: str) -> pd.Series:
        """Return one column of `frame`, without converting the other columns."""
        return self._convert_column(self._resolve_key(name))

    def has_value(self, name: str) -> np.ndarray:
        """Return a mask of the cells that are neither blank nor a missing-value marker such as NA."""
        return is_not_null(_replace_markers_with_null(self.grid.columns[self._resolve_key(name)]))

    def get_labelled_text(self, name: str) -> pd.Series:
        """Return `get_text`, with codes replaced by their SPSS, Stata or SAS value labels."""
        text = self.get_text(name)
        return text.map(self.grid.labels.get(self._resolve_key(name), {})).astype("str").fillna(text)

    def with_nulls(self, name: str, mask: np.ndarray) -> DataTable:
        """Return a copy in which the column `name` is null where `mask` is True."""
        key = self._resolve_key(name)
        cells = pc.if_else(pa.array(mask), None, self.grid.columns[key].dictionary_decode()).dictionary_encode()
        return DataTable(replace(self.grid, columns=self.grid.columns | {key: cells}))

    def get_heading(self, name: str) -> str:
        return self.grid.headings[self._resolve_key(name)]

    def match_headings(self, patterns: str | Iterable[str]) -> list[str]:
        return match_headings(self.headings, patterns, self.name)

    def get_text(self, name: str) -> pd.Series:
        """Return the cells verbatim, for identifiers: 0042 differs from 42, and NA can be a place name."""
        return pd.Series(self.grid.columns[self._resolve_key(name)].dictionary_decode(), dtype="str")

    def parse_numbers(self, name: str) -> np.ndarray:
        """Parse the column as floats, with NaN for blanks. A non-numeric cell raises with its line number."""
        key = self._resolve_key(name)
        cells = _replace_markers_with_null(self.grid.columns[key])
        values = expand_to_rows(cells, numbers.parse_numbers(cells.dictionary, self._infer_decimal_mark(key, cells)))
        self.reject_rows(
            np.isnan(values) & is_not_null(cells),
            name,
            "is not a number",
            "Write it like 1234.5.",
            reason="invalid-number",
        )
        return values

    def parse_flags(self, name: str) -> np.ndarray:
        """Parse the column as 1 or 0 from digits, yes/no words or value labels, with NaN for blanks."""
        key = self._resolve_key(name)
        cells, labels = _replace_markers_with_null(self.grid.columns[key]), self.grid.labels.get(key, {})
        codes = cells.dictionary.to_pylist()
        values = numbers.parse_typed_values("flag", cells.dictionary, self._infer_decimal_mark(key, cells))
        label_values = numbers.parse_typed_values(
            "flag", pa.array([labels.get(code) for code in codes], pa.string()), "point"
        )
        values = expand_to_rows(cells, np.where(np.isnan(label_values), values, label_values))
        self.reject_rows(
            is_not_null(cells) & ~np.isin(values, (0, 1)),
            name,
            "is neither yes nor no",
            "Write 1 or 0.",
            reason="invalid-flag",
        )
        return values

    def describe_mixed_columns(self, names: Iterable[str]) -> list[str]:
        """Return a warning for each of `names` that is typed as text although many cells are numeric."""
        warnings = []
        for name in (name for name in names if self._resolve_key(name) not in self._numeric_columns):
            cells = _replace_markers_with_null(self.grid.columns[self._resolve_key(name)])
            candidates = (numbers.parse_numbers(cells.dictionary, decimal_mark) for decimal_mark in ("point", "comma"))
            values = expand_to_rows(cells, np.fmax(*candidates))
            text_indices = np.flatnonzero(np.isnan(values) & is_not_null(cells))
            if 0 < len(text_indices) < 2 * np.sum(~np.isnan(values)) and pd.Series(values).nunique() > 2:
                example, line = cells[text_indices[0]].as_py()[:40], self.grid.line_numbers[text_indices[0]]
                warnings.append(
                    f"{name} is read as categories, not numbers, because of values like “{example}” (line {line})."
                )
        return warnings

    def reject_rows(
        self, mask: np.ndarray, name: str, problem: str, remedy: str, *, reason: str = "invalid-value"
    ) -> None:
        """Raise `ImportRejectedError` if `mask` selects any row. `problem` follows the cell's value, if any."""
        if len(row_indices := np.flatnonzero(mask)):
            line_numbers = self.grid.line_numbers[row_indices].tolist()
            value = _replace_markers_with_null(self.grid.columns[self._resolve_key(name)])[row_indices[0]].as_py()
            raise ImportRejectedError(
                RowError(
                    self.name,
                    problem,
                    remedy,
                    line_numbers[0],
                    self.get_heading(name),
                    value,
                    len(row_indices),
                    line_numbers[1 : 1 + MAX_EXTRA_LINES],
                    reason=reason,
                )
            )

    def _resolve_key(self, name: str) -> str:
        return normalize_name(resolve_heading(self.headings, name, self.name))

    def _convert_column(self, key: str) -> pd.Series:
        if (cells := self._numeric_columns.get(key)) is None:
            return pd.Series(_replace_markers_with_null(self.grid.columns[key]).dictionary_decode(), dtype="str")
        values = expand_to_rows(cells, numbers.parse_numbers(cells.dictionary, self._infer_decimal_mark(key, cells)))
        self.reject_rows(
            np.isnan(values) & is_not_null(cells),
            key,
            "has another decimal mark than the rest",
            "Use one mark.",
            reason="mixed-decimal-marks",
        )
        return pd.Series(values)

    @cached_property
    def _numeric_columns(self) -> dict[str, pa.DictionaryArray]:
        return {
            key: cells
            for key, column in self.grid.columns.items()
            if (cells := numbers.to_numeric_text(column)) is not None
        }

    @cached_property
    def _file_decimal_marks(self) -> set[DecimalMark]:
        return numbers.detect_decimal_marks(
            [pa.concat_arrays([column.dictionary for column in self._numeric_columns.values()])]
        )

    def _infer_decimal_mark(self, key: str, cells: pa.DictionaryArray) -> DecimalMark:
        decimal_marks = numbers.detect_decimal_marks([cells.dictionary])
        if not decimal_marks and (index := numbers.find_ambiguous_index(cells.dictionary)) >= 0:
            decimal_marks = self._file_decimal_marks if self._numeric_columns else set()
            if len(decimal_marks) != 1 and not self.grid.prefers_decimal_point:
                is_ambiguous = is_in(cells, [cells.dictionary[index].as_py()])
                remedy = "Write numbers with no mark between thousands, or save the file with commas between cells."
                self.reject_rows(
                    is_ambiguous,
                    key,
                    "could have a decimal mark or a thousands mark",
                    remedy,
                    reason="ambiguous-decimal-mark",
                )
        return "comma" if decimal_marks == {"comma"} else "point"


def _replace_markers_with_null(cells: pa.DictionaryArray) -> pa.DictionaryArray:
    values = cells.dictionary
    # In a text column, "None" is a valid answer.
    is_missing = pc.and_(numbers.is_missing_marker(values), pc.not_equal(pc.utf8_lower(values), "none"))
    return replace_dictionary(cells, pc.if_else(is_missing, None, values)) if is_missing.true_count else cells
