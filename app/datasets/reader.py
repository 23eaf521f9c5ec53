"""Reads a single table from a file in any format that the importer supports."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from fieldcast.app.datasets.data_table import DataTable
from fieldcast.app.imports.archives import SourceFile, extract_archives, list_source_files
from fieldcast.app.imports.grid import build_malformed_rows_error
from fieldcast.app.imports.readers import read_grids
from fieldcast.app.imports.reports import ImportRejectedError, RowError
from fieldcast.app.records.column_names import normalize_name


def read_table_file(path: Path, expected_columns: Iterable[str | None] = (), worksheet: str | None = None) -> DataTable:
    if path.is_dir():
        raise ImportRejectedError(
            RowError(str(path), "this is a folder", "Name the file that holds the table.", reason="path-is-directory")
        )
    return read_table(list_source_files([path])[0], expected_columns, worksheet)


def read_table(
    source: SourceFile, expected_columns: Iterable[str | None] = (), worksheet: str | None = None
) -> DataTable:
    """Read the only table in `source`. `expected_columns` help to locate the header row and the worksheet."""
    known_names = {normalize_name(name) for name in expected_columns if name}
    with TemporaryDirectory(prefix="fieldcast-") as temp_directory:
        grids = [
            grid for file in extract_archives([source], Path(temp_directory)) for grid in read_grids(file, known_names)
        ]
    if worksheet:
        grids = [grid for grid in grids if normalize_name(grid.worksheet or "") == normalize_name(worksheet)]
        if not grids:
            raise ImportRejectedError(
                RowError(source.name, f"there is no sheet “{worksheet}”", "Check its name.", reason="unknown-worksheet")
            )
    grids = [grid for grid in grids if len(grid)]
    grids = [grid for grid in grids if known_names <= set(grid.columns)] or grids
    if not grids:
        raise ImportRejectedError(RowError(source.name, "the file has no rows", "Export it again.", reason="no-rows"))
    if len(grids) > 1:
        problem = f"it holds {len(grids)} tables ({', '.join(grid.worksheet or grid.name for grid in grids[:6])})"
        raise ImportRejectedError(
            RowError(
                source.name, problem, "Name the sheet, or save the one table by itself.", reason="ambiguous-worksheet"
            )
        )
    (grid,) = grids
    if grid.malformed_rows:
        raise ImportRejectedError(build_malformed_rows_error(grid))
    if grid.duplicate_names:
        heading = grid.headings[min(grid.duplicate_names)]
        raise ImportRejectedError(
            RowError(
                grid.name,
                "more than one column has this name",
                "Give each a name of its own.",
                column=heading,
                reason="duplicate-column",
            )
        )
    return DataTable(grid)
