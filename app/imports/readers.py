"""One reader per family of file formats. Each returns a `Grid` for every table in the file."""

import csv
import json
import re
from collections.abc import Callable
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyarrow as pa

from fieldcast.app.imports.archives import SourceFile
from fieldcast.app.imports.csv_reader import read_delimited, read_text
from fieldcast.app.imports.grid import (
    MAX_HEADER_LINE,
    Grid,
    build_grid,
    build_grid_from_records,
    format_cell,
    score_header,
)
from fieldcast.app.imports.limits import enforce_limit
from fieldcast.app.imports.reports import ImportRejectedError, RowError
from fieldcast.app.imports.statistical_formats import (
    SAS_FORMATS,
    SPSS_FORMATS,
    STATA_FORMATS,
    TemporalFormat,
    decode_values,
)
from fieldcast.app.records.arrays import replace_dictionary, to_array, to_text_array

Reader = Callable[[SourceFile, set[str], str | None], list[Grid]]


def read_grids(source: SourceFile, known_names: set[str], encoding: str | None = None) -> list[Grid]:
    """Read every table of `source`. The normalised `known_names` distinguish the header from title rows."""
    if not source.path.stat().st_size:
        raise ImportRejectedError(RowError(source.name, "the file is empty", "Export it again.", reason="no-rows"))
    try:
        return READERS.get(source.suffix, read_delimited)(source, known_names, encoding)
    except UnicodeError, LookupError:
        remedy = "Name its encoding, such as cp1252, or save it as CSV UTF-8."
        raise ImportRejectedError(
            RowError(source.name, "the text cannot be decoded", remedy, reason="invalid-encoding")
        ) from None
    except (pa.ArrowException, csv.Error, BadZipFile, ValueError, OverflowError, OSError, RecursionError) as error:
        raise _build_unreadable_error(source, error) from None


def _build_unreadable_error(source: SourceFile, error: Exception) -> ImportRejectedError:
    problem = (
        f"the file cannot be read as {source.suffix[1:] or 'CSV'} ({str(error)[:120].replace(str(source.path), '')})"
    )
    return ImportRejectedError(
        RowError(
            source.name,
            problem,
            "Check that it is whole and has no password, or export it again.",
            reason="unreadable-file",
        )
    )


def _read_workbook(source: SourceFile, known_names: set[str], _: str | None) -> list[Grid]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    if source.suffix != ".xls":
        _enforce_workbook_size(source)
    grids = []
    try:
        with source.path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
            visible_names = [
                worksheet.name
                for worksheet in workbook.sheets_metadata
                if worksheet.visible == SheetVisibleEnum.Visible
            ]
            hidden_names = tuple(name for name in workbook.sheet_names if name not in visible_names)
            worksheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in visible_names)
            # Without `preserve_errors`, a formula error reads as a blank and clears the stored value.
            rows_by_worksheet = {
                worksheet.name: worksheet.to_python(skip_empty_area=False, preserve_errors=True)
                for worksheet in worksheets
            }
    except CalamineError as error:
        raise _build_unreadable_error(source, error) from None
    rows_by_worksheet = {name: rows for name, rows in rows_by_worksheet.items() if rows}
    for worksheet, rows in rows_by_worksheet.items():
        first_rows = [[format_cell(cell) or "" for cell in row] for row in rows[:MAX_HEADER_LINE]]
        header_index = max(range(len(first_rows)), key=lambda index: score_header(first_rows[index], known_names))
        cells = [
            to_text_array([format_cell(row[index]) for row in rows[header_index + 1 :]])
            for index in range(len(first_rows[header_index]))
        ]
        name = f"{source.name}, sheet {worksheet}" if len(rows_by_worksheet) > 1 else source.name
        line_numbers = np.arange(header_index + 2, len(rows) + 1)
        grids.append(
            build_grid(
                name,
                first_rows[header_index],
                cells,
                line_numbers,
                header_line=header_index + 1,
                worksheet=worksheet,
                hidden_worksheets=hidden_names,
            )
        )
    if not grids:
        remedy = f"Unhide the sheet to import: {', '.join(hidden_names)}." if hidden_names else "Export it again."
        raise ImportRejectedError(
            RowError(
                source.name,
                "the workbook has no cells" + " on a visible sheet" * bool(hidden_names),
                remedy,
                reason="no-rows",
            )
        )
    return grids


def _enforce_workbook_size(source: SourceFile) -> None:
    with ZipFile(source.path) as archive:
        enforce_limit(
            "bytes in a workbook or JSON file, unpacked",
            sum(entry.file_size for entry in archive.infolist()),
            source.name,
        )
        for name in (
            name for name in archive.namelist() if name.startswith("xl/worksheets/") and name.endswith(".xml")
        ):
            # The reader allocates every cell up to the last used one, however sparse the worksheet is.
            with archive.open(name) as worksheet:
                last_cell = re.search(rb'<dimension ref="(?:\w+:)?([A-Z]{1,3})(\d+)"', worksheet.read(4096))
            if last_cell:
                column_count = sum(
                    (letter - 64) * 26**exponent for exponent, letter in enumerate(reversed(last_cell[1]))
                )
                enforce_limit("cells in a sheet", column_count * int(last_cell[2]), source.name)


def _convert_to_grid(name: str, table: pa.Table) -> Grid:
    """Format the typed columns of `table` as text. Nested columns become null."""
    cells = []
    for column in table.columns:
        column = to_array(column)
        column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        if pa.types.is_nested(column.type) or pa.types.is_null(column.type):
            column = pa.nulls(len(column), pa.string())
        elif pa.types.is_float32(column.type):
            column = column.cast(pa.string())
        elif not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
            encoded = column.dictionary_encode()
            column = replace_dictionary(
                encoded, pa.array(map(format_cell, encoded.dictionary.to_pylist()), pa.string())
            )
        cells.append(column)
    return build_grid(name, table.column_names, cells, np.arange(1, len(table) + 1), header_line=None)


def _enforce_dimensions(row_count: int, column_count: int, file_name: str) -> None:
    for limit_name, amount in (("rows", row_count), ("columns", column_count), ("cells", row_count * column_count)):
        enforce_limit(limit_name, amount, file_name)


def _read_parquet(source: SourceFile, *_: Any) -> list[Grid]:
    from pyarrow import parquet

    with parquet.ParquetFile(source.path) as file:
        metadata = file.metadata
        _enforce_dimensions(metadata.num_rows, metadata.num_columns, source.name)
        enforce_limit(
            "bytes once unpacked",
            sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups)),
            source.name,
        )
        table = file.read()
    index_columns = [name for name in table.column_names if name.startswith("__index")]
    return [_convert_to_grid(source.name, table.drop_columns(index_columns))]


def _read_statistical_file(source: SourceFile, _: set[str], encoding: str | None) -> list[Grid]:
    """Read a SAS, Stata or SPSS file with its value labels."""
    import pyreadstat

    readers: dict[str, tuple[Any, tuple[TemporalFormat, ...]]] = {
        ".sas7bdat": (pyreadstat.read_sas7bdat, SAS_FORMATS),
        ".xpt": (pyreadstat.read_xport, SAS_FORMATS),
        ".dta": (pyreadstat.read_dta, STATA_FORMATS),
    }
    read_file, formats = readers.get(source.suffix, (pyreadstat.read_sav, SPSS_FORMATS))
    try:
        metadata = read_file(str(source.path), metadataonly=True, encoding=encoding)[1]
        _enforce_dimensions(metadata.number_rows or 0, metadata.number_columns, source.name)
        columns, metadata = read_file(
            str(source.path), encoding=encoding, output_format="dict", disable_datetime_conversion=True
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise _build_unreadable_error(source, error) from None
    cells = {}
    for name, raw_values in columns.items():
        values = decode_values(raw_values, metadata.original_variable_types.get(name), formats)
        cells[name] = to_text_array([format_cell(value) for value in values])
    grid = _convert_to_grid(source.name, pa.table(cells))
    labels = {
        name: {str(format_cell(code)): label for code, label in label_by_code.items()}
        for name, label_by_code in metadata.variable_value_labels.items()
    }
    grid.labels.update({key: labels[heading] for key, heading in grid.headings.items() if heading in labels})
    return [grid]


def _read_json(source: SourceFile, _: set[str], encoding: str | None) -> list[Grid]:
    enforce_limit("bytes in a workbook or JSON file, unpacked", source.path.stat().st_size, source.name)
    text = read_text(source, encoding)
    if source.suffix == ".json":
        records = json.loads(text, parse_float=str)
    else:
        records = [json.loads(line, parse_float=str) for line in re.split(r"[\r\n]+", text) if line.strip()]
    return [
        build_grid_from_records(source.name, records.get("rows", records) if isinstance(records, dict) else records)
    ]


READERS: dict[str, Reader] = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], read_delimited),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], _read_workbook),
    **dict.fromkeys([".sas7bdat", ".xpt", ".dta", ".sav", ".zsav"], _read_statistical_file),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], _read_json),
    ".parquet": _read_parquet,
}
