"""Export of an import's invalid and quarantined rows in their source layout, for correction and re-import."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import pyarrow as pa

from fieldcast.app.imports.column_mapping import list_mapped_columns, split_extra_columns
from fieldcast.app.imports.grid import LINE_COLUMN, REASON_COLUMN
from fieldcast.app.imports.table_detection import find_columns
from fieldcast.app.imports.validation import ValidationResult
from fieldcast.app.records.arrays import to_text_array
from fieldcast.app.records.column_names import normalize_name
from fieldcast.app.records.file_writers import encode_csv, encode_zip


def build_held_rows_archive(results: Sequence[ValidationResult]) -> bytes | None:
    """Return a zip archive with one CSV file per source table that has held-back rows, or None."""
    if not (results := [result for result in results if result.invalid_row_count or result.quarantine_error]):
        return None
    members = {}
    for number, result in enumerate(results, 1):
        headings, *rows = _iter_held_rows(result)
        table = pa.table([to_text_array(column) for column in zip(*rows, strict=True)], names=headings)
        members[f"{result.statement.table}-held-back{f'-{number}' if len(results) > 1 else ''}.csv"] = encode_csv(table)
    return encode_zip(members)


def _iter_held_rows(result: ValidationResult) -> Iterator[list[str | None]]:
    """Yield the header and then each held-back row, with its line number and reasons appended."""
    mapped_rows = result.errors.mapped_rows
    grid, layout = mapped_rows.grid, mapped_rows.layout
    reasons = defaultdict(list)
    for group in (*result.errors.groups, *filter(None, [result.quarantine_error])):
        heading = mapped_rows.get_heading(group.column, int(group.row_indices[0]))
        for row in group.row_indices.tolist():
            column = heading if mapped_rows.attempt_numbers is None else mapped_rows.get_heading(group.column, row)
            reasons[int(mapped_rows.grid_indices[row])].append(f"{column}: {group.problem}. {group.remedy}")
    # Unstored columns and partly extracted cells can contain personal data, so they are left blank.
    exported_columns = (
        list_mapped_columns(grid, layout)
        | set(split_extra_columns(grid, layout)[0])
        | {normalize_name(name) for name in layout.only}
    )
    exported_columns -= {
        name
        for target in layout.extract
        for name in find_columns(layout.columns.get(target, ""), exported_columns).values()
    }
    grid_indices = sorted(reasons)
    cells = [
        column.take(grid_indices).to_pylist()
        if name in exported_columns and grid_indices
        else [None] * len(grid_indices)
        for name, column in grid.columns.items()
    ]
    yield [*grid.headings.values(), LINE_COLUMN, REASON_COLUMN]
    for row, *values in zip(grid_indices, *cells, strict=True):
        yield [*values, str(grid.line_numbers[row]), " ".join(reasons[row])]
    for line, problem in grid.malformed_rows:
        yield [*[None] * len(cells), str(line), problem]
