"""Loads a stored weighting's case-level weights and serves them as a file."""

from io import BytesIO
from typing import Literal

import pandas as pd
from sqlalchemy.orm import Session
from starlette.responses import Response

from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.core.report_tables import build_attachment_response
from fieldcast.app.datasets.storage import get_dataset, load_dataset_table
from fieldcast.app.weights.service import load_report
from fieldcast.app.weights.tables import WeightingRow

FileFormat = Literal["csv", "dta", "sav", "parquet"]
MEDIA_TYPES = {
    "csv": "text/csv",
    "dta": "application/x-stata-dta",
    "sav": "application/x-spss-sav",
    "parquet": "application/vnd.apache.parquet",
}


def load_weights(row: WeightingRow, columns: list[str] | None = None) -> pd.DataFrame:
    return pd.read_parquet(BytesIO(row.weights or b""), columns=columns)


def build_weights_download(
    session: Session, row: WeightingRow, file_format: FileFormat, scheme: str, include_replicates: bool
) -> Response:
    """Return an attachment with the wave's case ids, or the uploaded table's rows, and a `weight` column."""
    from fieldcast.app.weights.export import append_weight_columns, serialize_table

    report = load_report(row)
    if (scheme := scheme or report.delivered) not in (scheme_names := [score.name for score in report.schemes]):
        raise InvalidInputError(
            f"Weighting {row.id} has no scheme “{scheme}”. Its schemes are {', '.join(scheme_names)}.",
            reason="scheme-unavailable",
        )
    if include_replicates and (scheme != report.delivered or not report.replicates):
        raise InvalidInputError(
            f"Weighting {row.id} has no replicate weights for the scheme {scheme}. Make the weights again with that "
            "scheme and at least one replicate.",
            reason="no-replicate-weights",
        )
    stored_columns, value_labels = load_weights(row), None
    pattern = "^(weight$|repwt_)" if include_replicates else "^weight$"
    weights = stored_columns.filter(regex=pattern).assign(weight=stored_columns[scheme])
    if row.dataset_id:
        table = load_dataset_table(get_dataset(session, row.survey_id, row.dataset_id))
        rows, value_labels = append_weight_columns(table, weights), table.grid.labels
    else:
        rows = pd.concat(
            [stored_columns[["case_id"]].assign(wave=row.wave)[["wave", "case_id"]], weights], axis="columns"
        )
    filename = f"{'replicate-' * include_replicates}weights-{row.id}-{scheme}.{file_format}"
    return build_attachment_response(
        serialize_table(rows, file_format, value_labels), filename, MEDIA_TYPES[file_format]
    )
