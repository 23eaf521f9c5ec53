"""Arrow table operations. Text is dictionary-encoded, so a string operation runs once per distinct value."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.dictionary(pa.int32(), pa.string())
TIMESTAMP = pa.timestamp("s")
# Internal columns. They cannot collide with a user's column, because `normalize_name` strips "#".
ROW_ID, IMPORT_ID = "#id", "#import_id"
type ArrowColumn = pa.Array | pa.ChunkedArray


def to_array(column: ArrowColumn) -> pa.Array:
    """Return `column` as one contiguous array, without copying if it has a single chunk."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def to_text_array(values: ArrowColumn | Sequence[str | None]) -> pa.DictionaryArray:
    """Return `values` as a dictionary-encoded string array."""
    array = to_array(values) if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, pa.string())
    return array if array.type == TEXT else array.cast(pa.string()).dictionary_encode()


def replace_dictionary(column: ArrowColumn, values: pa.Array) -> pa.Array:
    """Replace each dictionary entry of the text `column` with the element of `values` at the same index.

    A string result has a deduplicated dictionary, which row comparison requires.
    """
    indices = to_array(column).indices
    if not pa.types.is_string(values.type):
        return values.take(indices)
    encoded = values.dictionary_encode()
    indices = indices if len(encoded.dictionary) == len(values) else encoded.indices.take(indices)
    return pa.DictionaryArray.from_arrays(indices, encoded.dictionary, safe=False)


def compact_dictionary(column: pa.DictionaryArray) -> pa.DictionaryArray:
    """Remove the dictionary entries that no row references."""
    indices = column.indices.fill_null(-1).to_numpy()
    is_used = build_mask(indices, len(column.dictionary))
    if is_used.all():
        return column
    new_indices = pa.array(np.cumsum(is_used, dtype=np.int32) - 1).take(column.indices)
    return pa.DictionaryArray.from_arrays(new_indices, column.dictionary.filter(is_used), safe=False)


def repeat_text(value: str | None, count: int) -> pa.DictionaryArray:
    return to_text_array([value]).take(np.zeros(count, np.int32))


def list_distinct_values(column: ArrowColumn) -> list:
    """Return the distinct non-null values of `column`, in order of first occurrence."""
    return pc.unique(to_array(column)).drop_null().to_pylist()


def to_mask(column: ArrowColumn) -> np.ndarray:
    """Convert a boolean column to a NumPy mask, with null as False."""
    return to_array(column).fill_null(False).to_numpy(zero_copy_only=False)


def is_not_null(column: ArrowColumn) -> np.ndarray:
    return to_mask(column.is_valid())


def is_in(column: ArrowColumn, values: Iterable[str]) -> np.ndarray:
    """Return a mask of the rows of the text `column` whose value is in `values`."""
    return to_mask(
        replace_dictionary(column, pc.is_in(to_array(column).dictionary, pa.array(list(values), pa.string())))
    )


def to_datetime64(column: ArrowColumn) -> np.ndarray:
    """Convert dates or timestamps to `datetime64[s]`, with null as NaT."""
    return to_array(column).cast(TIMESTAMP).to_numpy(zero_copy_only=False)


def filter_rows(rows: pa.Table, mask: np.ndarray) -> pa.Table:
    """Return the rows where `mask` is True, without copying if it selects all of them."""
    return rows if mask.all() else rows.filter(mask)


def with_column(rows: pa.Table, name: str, column: ArrowColumn | np.ndarray) -> pa.Table:
    """Return `rows` with the column `name` replaced or appended."""
    column = pa.array(column) if isinstance(column, np.ndarray) else column
    if name in rows.column_names:
        return rows.set_column(rows.column_names.index(name), name, column)
    return rows.append_column(name, column)


def concat_tables(*tables: pa.Table) -> pa.Table:
    """Concatenate tables by row. A column missing from a table is null in that table's rows."""
    combined = pa.concat_tables(tables, promote_options="default")
    non_empty_tables = [table for table in tables if len(table)]
    if len(non_empty_tables) == 1:
        # Avoids a copy, which matters for a very large first import.
        source = non_empty_tables[0]
        null_columns = {
            field.name: pa.nulls(len(source), field.type)
            for field in combined.schema
            if field.name not in source.column_names
        }
        return pa.table(
            {name: null_columns[name] if name in null_columns else source[name] for name in combined.column_names}
        )
    return combined.combine_chunks()


def factorize_rows(rows: pa.Table, names: Iterable[str]) -> np.ndarray:
    """Return an int64 code per row, equal exactly where the columns `names` are equal. Nulls compare equal."""
    codes, code_count = np.zeros(len(rows), np.int64), 1
    # Timestamps have the widest range, so they come last, after any re-factorisation of the codes.
    for column in sorted((to_array(rows[name]) for name in names), key=lambda column: column.type == TIMESTAMP):
        if column.null_count == len(column):
            continue
        column_codes, cardinality = _factorize_column(column)
        if code_count * cardinality >= 2**63:
            codes, unique_codes = pd.factorize(codes, size_hint=1024)
            code_count = len(unique_codes)
        codes *= cardinality
        codes += column_codes
        code_count *= cardinality
    return codes


def _factorize_column(column: pa.Array) -> tuple[np.ndarray, int]:
    """Return a non-negative code per value and the exclusive upper bound of the codes."""
    if column.type == TIMESTAMP:
        column = column.view(pa.int64())
        minimum, maximum = pc.min_max(column).as_py().values()
        return column.fill_null(maximum + 1).to_numpy() - minimum, maximum - minimum + 2
    column = column if column.type == TEXT else column.dictionary_encode()
    return column.indices.fill_null(len(column.dictionary)).to_numpy(), len(column.dictionary) + 1


def is_duplicate(codes: np.ndarray) -> np.ndarray:
    """Return a mask of the codes that repeat an earlier one. Sorting needs less memory than a hash table."""
    sorted_codes = np.sort(codes)
    candidate_indices = np.flatnonzero(pd.Index(codes).isin(sorted_codes[1:][sorted_codes[1:] == sorted_codes[:-1]]))
    return build_mask(candidate_indices[pd.Index(codes[candidate_indices]).duplicated()], len(codes))


def find_first_indices(reference_codes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the index of each code's first occurrence in `reference_codes`, or -1."""
    first_indices = np.flatnonzero(~is_duplicate(reference_codes))
    return np.append(first_indices, -1)[pd.Index(reference_codes[first_indices]).get_indexer(codes)]


def match_rows(rows: pa.Table, reference_rows: pa.Table, names: Sequence[str]) -> np.ndarray:
    """Return, per row, the index of the first reference row that is equal in the columns `names`, or -1."""
    if not len(rows) or not len(reference_rows):
        return np.full(len(rows), -1, np.int32)
    combined = concat_tables(
        *(table.select([name for name in table.column_names if name in names]) for table in (reference_rows, rows))
    )
    codes = factorize_rows(combined, combined.column_names)
    return find_first_indices(codes[: len(reference_rows)], codes[len(reference_rows) :])


def build_mask(indices: np.ndarray, size: int) -> np.ndarray:
    """Return a mask of length `size` that is True at `indices`. An index of -1 is ignored."""
    mask = np.zeros(size + 1, bool)
    mask[indices] = True
    return mask[:-1]


def take_or_null(column: ArrowColumn, indices: np.ndarray) -> pa.Array:
    """Return the elements of `column` at `indices`, with null for a negative index."""
    return to_array(column).take(pa.array(indices, mask=indices < 0))


def to_local_times(rows: pa.Table, name: str, timezone: str) -> np.ndarray:
    """Return the column `name` as naive local times, converting rows whose `clock` is "utc" to `timezone`."""
    times = to_datetime64(rows[name])
    if "clock" not in rows.column_names or not (is_utc := is_in(rows["clock"], ["utc"])).any():
        return times
    local_times = pd.DatetimeIndex(times).tz_localize("UTC").tz_convert(timezone).tz_localize(None)
    return np.where(is_utc, local_times.to_numpy(), times)


def serialize_table(rows: pa.Table) -> bytes:
    """Encode `rows` as a zstd-compressed Arrow IPC stream."""
    # A dictionary can still contain the text of rows that were filtered out or erased.
    rows = pa.table(
        [compact_dictionary(to_array(column)) if column.type == TEXT else column for column in rows.columns],
        names=rows.column_names,
    )
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(rows)
    return sink.getvalue().to_pybytes()


def deserialize_table(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all().combine_chunks()
