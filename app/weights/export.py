"""Exports weights as CSV, Stata, SPSS or Parquet."""

import re
import unicodedata
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from fieldcast.app.core.report_tables import escape_formula
from fieldcast.app.datasets.data_table import DataTable
from fieldcast.app.records.column_names import normalize_name

MAX_VARIABLE_NAME_LENGTH = 32
# Reserved words and other names that Stata or SPSS rejects.
INVALID_NAME_PATTERN = re.compile(
    r"all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with|byte|double|float|if|in|int|long|str\d*|strl|using|[^a-z].*|", re.I
)


def build_weight_columns(weight: np.ndarray, replicates: np.ndarray) -> pd.DataFrame:
    names = [f"repwt_{number}" for number in range(1, replicates.shape[1] + 1)]
    return pd.concat([pd.DataFrame({"weight": weight}), pd.DataFrame(replicates, columns=names)], axis="columns")


def append_weight_columns(table: DataTable, weights: pd.DataFrame) -> pd.DataFrame:
    """Return the table's rows with the weight columns. A colliding input column gets the suffix `_original`."""
    columns = {}
    for name, values in table.frame.items():
        heading = str(name)
        while normalize_name(heading) in weights or (heading != name and normalize_name(heading) in table.grid.columns):
            heading += "_original"
        columns[heading] = values if values.dtype.kind == "f" else table.get_text(str(name))
    return pd.concat([pd.DataFrame(columns), weights], axis="columns")


def serialize_table(rows: pd.DataFrame, file_format: str, labels: dict[str, dict[str, str]] | None = None) -> bytes:
    """Serialise `rows` as csv, parquet, dta or sav. `labels` are value labels, by normalised column name and code."""
    if file_format == "csv":
        return _serialize_csv(rows)
    if file_format == "parquet":
        return rows.to_parquet(index=False)
    import pyreadstat

    names = _build_variable_names(list(rows))
    value_labels: dict[str, dict[int | float, str]] = {
        name: {int(code): text for code, text in codes.items() if re.fullmatch(r"-?\d{1,9}", code or "")}
        for name, heading in zip(names, rows, strict=True)
        if rows[heading].dtype.kind == "f" and (codes := (labels or {}).get(normalize_name(heading)))
    }
    columns = {
        heading: column.astype(float) if column.dtype.kind == "f" else column.fillna("").astype(object)
        for heading, column in rows.items()
    }
    write = pyreadstat.write_dta if file_format == "dta" else pyreadstat.write_sav
    with TemporaryDirectory(prefix="fieldcast-") as directory:
        write(
            pd.DataFrame(columns).set_axis(names, axis="columns"),
            path := Path(directory) / "weights",
            column_labels=[heading[:80] for heading in rows],
            variable_value_labels={name: codes for name, codes in value_labels.items() if codes},
        )
        return path.read_bytes()


def _serialize_csv(rows: pd.DataFrame) -> bytes:
    def format_column(column: pd.Series) -> pd.Series:
        if column.dtype.kind != "f":
            return column.map(escape_formula).where(pd.to_numeric(column, errors="coerce").isna(), column)
        return column.astype("Int64") if column.abs().max() < 2**53 and not (column % 1).any() else column

    text = pd.DataFrame({escape_formula(name): format_column(column) for name, column in rows.items()}).to_csv(
        index=False
    )
    # Excel needs the byte-order mark only for non-ASCII text, and it can break scripts.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def _build_variable_names(headings: list[str]) -> list[str]:
    """Return unique names valid in both Stata and SPSS. The weights are the last columns, and take precedence."""
    name_by_lowercase: dict[str, str] = {}
    for suffix, heading in enumerate(reversed(headings)):
        name = re.sub(r"\W+", "_", unicodedata.normalize("NFKD", heading).encode("ascii", "ignore").decode()).strip("_")
        name = (f"v{name}" if INVALID_NAME_PATTERN.fullmatch(name) else name)[:MAX_VARIABLE_NAME_LENGTH]
        while name.lower() in name_by_lowercase:
            name = f"{name[: MAX_VARIABLE_NAME_LENGTH - 6]}_{(suffix := suffix + 1)}"
        name_by_lowercase[name.lower()] = name
    return list(reversed(name_by_lowercase.values()))
