"""Collection of the row-level errors found while validating one source table."""

from dataclasses import dataclass

import numpy as np

from fieldcast.app.imports.column_mapping import MappedRows
from fieldcast.app.imports.grid import build_malformed_rows_error
from fieldcast.app.imports.reports import MAX_EXTRA_LINES, ImportRejectedError, RowError


@dataclass(frozen=True)
class RowErrorGroup:
    """The rows that have the same error in the same column."""

    row_indices: np.ndarray
    column: str
    problem: str
    remedy: str
    reason: str


class RowErrorCollector:
    """Accumulates the errors of `mapped_rows`. `is_invalid` marks every row that has at least one."""

    def __init__(self, mapped_rows: MappedRows) -> None:
        self.mapped_rows = mapped_rows
        self.groups: list[RowErrorGroup] = []
        self.is_invalid = np.zeros(len(mapped_rows), bool)

    def add(self, mask: np.ndarray, column: str, problem: str, remedy: str, *, reason: str) -> None:
        """Record an error for the rows in `mask`. `problem` follows the cell's value, as in `“x” is not a number`."""
        if mask.any():
            self.groups.append(RowErrorGroup(np.flatnonzero(mask), column, problem, remedy, reason=reason))
            self.is_invalid |= mask

    def build_rejection(
        self, mask: np.ndarray, column: str, problem: str, remedy: str, *, reason: str
    ) -> ImportRejectedError:
        """Return the exception for an ambiguity that makes every row of the file unreliable."""
        return ImportRejectedError(
            self.to_row_error(RowErrorGroup(np.flatnonzero(mask)[:1], column, problem, remedy, reason=reason))
        )

    def to_row_error(self, group: RowErrorGroup) -> RowError:
        mapped_rows, first_index = self.mapped_rows, int(group.row_indices[0])
        cells = mapped_rows.cells.get(group.column, mapped_rows.extra_cells.get(group.column))
        return RowError(
            mapped_rows.grid.name,
            group.problem,
            group.remedy,
            mapped_rows.get_line_number(first_index),
            mapped_rows.get_heading(group.column, first_index),
            None if cells is None else cells[first_index].as_py(),
            len(group.row_indices),
            [mapped_rows.get_line_number(index) for index in group.row_indices[1 : 1 + MAX_EXTRA_LINES]],
            reason=group.reason,
        )

    def list_errors(self) -> list[RowError]:
        """Return one `RowError` per group and one for all malformed rows, ordered by line number."""
        errors = [self.to_row_error(group) for group in self.groups]
        if self.mapped_rows.grid.malformed_rows:
            errors.append(build_malformed_rows_error(self.mapped_rows.grid))
        return sorted(errors, key=lambda error: error.line or 0)
