"""Reader for delimited text files, with detection of the encoding, delimiter and header row."""

import codecs
import csv
import re
from itertools import islice

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from fieldcast.app.imports.archives import SourceFile
from fieldcast.app.imports.grid import MAX_HEADER_LINE, Grid, build_grid, score_header
from fieldcast.app.imports.limits import MEGABYTE, enforce_limit
from fieldcast.app.imports.reports import ImportRejectedError, RowError
from fieldcast.app.records.arrays import TEXT, compact_dictionary, replace_dictionary, to_array

DELIMITERS = ",;\t|"
BLOCK_BYTES, MIN_HIGH_CARDINALITY = 8 * MEGABYTE, 200_000
# chardet scores byte pairs, and a table's digits and delimiters bias it, for example from cp1252 to cp1250.
NON_LETTERS_TO_SPACES = bytes.maketrans(b'0123456789.,;"\t\r\n', b" " * 17)


def detect_encoding(data: bytes, file_name: str) -> str:
    """Return the codec name for `data`, with "utf-8" for ASCII. Raise if `data` is binary."""
    words = data.translate(NON_LETTERS_TO_SPACES)
    # All bytes are examined, because the only accented name can be on the last line.
    encoding = chardet.detect(words, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(data) or 1)["encoding"]
    if encoding is None:
        raise ImportRejectedError(
            RowError(
                file_name,
                "this is not a text file",
                "Save it as CSV or xlsx, with that ending to its name.",
                reason="unreadable-file",
            )
        )
    return "utf-8" if encoding == "ascii" else encoding


def read_text(source: SourceFile, encoding: str | None = None) -> str:
    data = source.path.read_bytes()
    return data.decode(encoding or detect_encoding(data, source.name))


def read_delimited(source: SourceFile, known_names: set[str], encoding: str | None) -> list[Grid]:
    """Read a delimited file as one grid. Rows with the wrong number of cells are recorded, not raised."""
    encoding = _resolve_encoding(source, encoding)
    with source.path.open(encoding=encoding) as stream:
        first_lines = list(islice(iter(lambda: stream.readline(MEGABYTE), ""), MAX_HEADER_LINE))
    enforce_limit(
        "characters in a cell",
        max((len(cell) for line in first_lines for cell in re.split("[,;\t|]", line)), default=0),
        source.name,
    )
    # Choose the line and delimiter whose cells look most like column names.
    candidates = (
        (index, delimiter, next(csv.reader([line], delimiter=delimiter)))
        for index, line in enumerate(first_lines)
        for delimiter in DELIMITERS
    )
    header_index, delimiter, _ = max(
        candidates, key=lambda candidate: score_header(candidate[2], known_names), default=(0, ",", [])
    )
    header_reader = csv.reader(first_lines[header_index:], delimiter=delimiter, skipinitialspace=True)
    headings = next(header_reader, [])
    enforce_limit("columns", len(headings), source.name)
    ragged_rows: list[arrow_csv.InvalidRow] = []

    def collect_invalid_row(row: arrow_csv.InvalidRow) -> str:
        ragged_rows.append(row)
        return "skip" if len(ragged_rows) <= 10**6 else "error"

    names = [str(index) for index in range(len(headings))]
    table = arrow_csv.read_csv(
        pa.input_stream(str(source.path), compression=None),
        arrow_csv.ReadOptions(
            use_threads=False, block_size=BLOCK_BYTES, skip_rows=header_index, column_names=names, encoding=encoding
        ),
        arrow_csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=collect_invalid_row,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT)),
    )
    cells = []
    for name in names:
        cells.append(_combine_chunks(table[name]))
        table = table.drop_columns(name)
        pa.default_memory_pool().release_unused()
    line_numbers, malformed_rows = _compute_line_numbers(cells, ragged_rows, header_index, delimiter)
    enforce_limit("rows of the wrong length", len(malformed_rows), source.name)
    # The first row parsed is the header itself.
    is_data_row = ~np.isin(line_numbers, [line_numbers[0], *(line for line, _ in malformed_rows)])
    for index, column in enumerate(cells):
        cells[index] = compact_dictionary(column.filter(is_data_row) if malformed_rows else column[1:])
    grid_fields = {
        "header_line": header_index + 1,
        "prefers_decimal_point": delimiter == ",",
        "malformed_rows": malformed_rows,
        "encoding": encoding,
    }
    return [build_grid(source.name, headings, cells, line_numbers[is_data_row], **grid_fields)]


def _combine_chunks(column: pa.ChunkedArray) -> pa.DictionaryArray:
    """Concatenate the chunks, skipping dictionary unification for high-cardinality columns such as call times."""
    sizes = [len(chunk.dictionary) for chunk in column.chunks]
    if sum(sizes) < max(len(column) / 2, MIN_HIGH_CARDINALITY):
        return to_array(column)
    offsets = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    indices = np.concatenate(
        [chunk.indices.to_numpy() + offset for chunk, offset in zip(column.chunks, offsets, strict=True)]
    )
    return pa.DictionaryArray.from_arrays(
        indices, pa.concat_arrays([chunk.dictionary for chunk in column.chunks]), safe=False
    )


def _resolve_encoding(source: SourceFile, encoding: str | None) -> str:
    """Return the codec name for `encoding`, detecting it if None. Also enforces the row limit."""
    data = source.path.read_bytes()
    enforce_limit("rows", data.count(b"\n") - MAX_HEADER_LINE, source.name)
    name = codecs.lookup(encoding or detect_encoding(data, source.name)).name
    # Arrow skips a UTF-8 byte-order mark itself, and is much faster when it does not transcode.
    return "utf-8" if name == "utf-8-sig" else name


def _compute_line_numbers(
    cells: list[pa.DictionaryArray], ragged_rows: list[arrow_csv.InvalidRow], header_index: int, delimiter: str
) -> tuple[np.ndarray, list[tuple[int, str]]]:
    """Return the first line number of each parsed row, and (line number, problem) for each malformed row."""
    is_parsed = np.ones(len(cells[0]) + len(ragged_rows), bool)
    line_counts = np.ones(len(is_parsed), np.int32)
    for row in ragged_rows:
        is_parsed[row.number - header_index - 1] = False
        line_counts[row.number - header_index - 1] += row.text.count("\n")
    has_unclosed_quote = np.zeros(len(cells[0]), bool)
    # An unclosed quote makes the parser read the following rows as one cell.
    embedded_row_pattern = (
        rf"[\r\n]([^\r\n{delimiter}]*[{delimiter}]){{{min(len(cells) - 1, 1000)}}}[^\r\n{delimiter}]*([\r\n]|$)"
    )
    for column in cells:
        if pc.ascii_is_printable(column.dictionary).false_count:
            line_counts[is_parsed] += replace_dictionary(column, pc.count_substring(column.dictionary, "\n")).to_numpy()
            contains_row = replace_dictionary(column, pc.match_substring_regex(column.dictionary, embedded_row_pattern))
            has_unclosed_quote |= contains_row.to_numpy(zero_copy_only=False)
    starts = np.cumsum(line_counts, dtype=np.int32) - line_counts + header_index + 1
    malformed_rows = [
        (
            int(starts[row.number - header_index - 1]),
            f"the row has {row.actual_columns} cells and the header has {len(cells)}",
        )
        for row in ragged_rows
        if re.search(r"\w", row.text)
    ]
    line_numbers = starts[is_parsed]
    return line_numbers, sorted(
        malformed_rows
        + [(int(line), "a quotation mark is opened and not closed") for line in line_numbers[has_unclosed_quote]]
    )
