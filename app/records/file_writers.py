"""CSV and zip encoding of rows for download."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.records.arrays import TEXT, is_in, to_array, with_column


def encode_csv(rows: pa.Table) -> bytes:
    """Encode `rows` as UTF-8 CSV. Formula-like text gets a leading apostrophe, which the importer strips."""
    columns = [
        _escape_formulas(column.dictionary).take(column.indices) if column.type == TEXT else column
        for column in map(to_array, rows.columns)
    ]
    names = _escape_formulas(pa.array(rows.column_names, pa.string())).to_pylist()
    sink = pa.BufferOutputStream()
    csv.write_csv(pa.table(columns, names=names), sink)
    # Without the byte-order mark, Excel reads UTF-8 as the local code page.
    return "\ufeff".encode() + sink.getvalue().to_pybytes()


def _escape_formulas(text: pa.Array) -> pa.Array:
    is_negative_number = pc.match_substring_regex(text, r"^-[\d.,]+(e[-+]?\d+)?$")
    return pc.if_else(is_negative_number, text, pc.replace_substring_regex(text, r"^([-=+@])", r"'\1"))


def encode_zip(members: Mapping[str, bytes]) -> bytes:
    """Encode `members` as a zip archive. The output is deterministic."""
    buffer = BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(ZipInfo(name), data, ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def write_file(path: Path, data: bytes) -> None:
    try:
        path.write_bytes(data)
    except OSError as error:
        raise InvalidInputError(f"{path} cannot be written: {error.strerror}.", reason="file-not-writable") from None


def format_call_times(calls: pa.Table) -> pa.Table:
    """Replace `called_at` and `clock` with text: a date, a local time, or a UTC time ending in Z."""
    text = to_array(calls["called_at"]).cast(pa.string())
    text = pc.if_else(is_in(calls["clock"], ["utc"]), pc.binary_join_element_wise(text, "Z", ""), text)
    text = pc.if_else(is_in(calls["clock"], ["day"]), pc.utf8_slice_codeunits(text, 0, 10), text)
    return with_column(calls, "called_at", text).drop_columns("clock")
