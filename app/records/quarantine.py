"""Quarantine of rows dated far outside their wave, typically by a device whose clock was reset.

Such rows are stored with `held` set and excluded from all results, until a wave that covers them is imported.
"""

import numpy as np
import pyarrow as pa
from sqlalchemy.orm import Session

from fieldcast.app.records.arrays import ROW_ID, match_rows, to_datetime64, to_mask, to_text_array
from fieldcast.app.records.bulk import build_in_condition, read_rows
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS
from fieldcast.app.records.tables import RECORD_TABLES
from fieldcast.app.surveys.tables import SurveyRow

NO_MARGIN = np.timedelta64(0, "D")
MAX_GAP_TO_NAMED_WAVE = np.timedelta64(180, "D")
MAX_GAP_TO_NEAREST_WAVE = np.timedelta64(365, "D")
QUARANTINE_REASON = "is more than a year from every wave, or half a year from the wave that the row names"


def load_waves(session: Session, survey: SurveyRow) -> pa.Table:
    return read_rows(session, survey, "waves", RECORD_TABLES["waves"].c.survey_id == survey.id)


def compute_wave_intervals(waves: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Return each wave's start (inclusive) and end (exclusive) as `datetime64[s]` arrays."""
    starts = to_datetime64(waves["start_date"])
    return starts, starts + waves["weeks"].to_numpy() * np.timedelta64(7, "D")


def count_containing_waves(times: np.ndarray, waves: pa.Table, margin: np.timedelta64) -> np.ndarray:
    """Count, per timestamp, the waves that contain it after widening each by `margin` on both sides."""
    starts, ends = compute_wave_intervals(waves)
    started_counts = np.searchsorted(np.sort(starts - margin), times, "right")
    return started_counts - np.searchsorted(np.sort(ends + margin), times, "right")


def find_out_of_range_rows(table: str, rows: pa.Table, waves: pa.Table) -> np.ndarray:
    """Return a mask of the rows dated too far from every wave, or from the wave that they name."""
    date_column = TABLE_SCHEMAS[table].date_column
    if not date_column or not len(waves) or not len(rows):
        return np.zeros(len(rows), bool)
    times = to_datetime64(rows[date_column])
    is_out_of_range = count_containing_waves(times, waves, MAX_GAP_TO_NEAREST_WAVE) == 0
    if "wave" in rows.column_names:
        wave_names = to_text_array(rows["wave"])
        dictionary_wave_indices = match_rows(pa.table({"wave": to_text_array(wave_names.dictionary)}), waves, ["wave"])
        wave_indices = np.append(dictionary_wave_indices, -1)[wave_names.indices.fill_null(-1).to_numpy()]
        starts, ends = compute_wave_intervals(waves)
        is_out_of_range |= (wave_indices >= 0) & (
            (times < (starts - MAX_GAP_TO_NAMED_WAVE)[wave_indices])
            | (times >= (ends + MAX_GAP_TO_NAMED_WAVE)[wave_indices])
        )
    return is_out_of_range


def update_quarantine(session: Session, survey: SurveyRow) -> None:
    """Recompute the `held` flag of the stored rows after the waves have changed."""
    waves = load_waves(session, survey)
    for table, schema in TABLE_SCHEMAS.items():
        if schema.date_column:
            columns = RECORD_TABLES[table].c
            names = ["id", "held", "wave", schema.date_column]
            rows = read_rows(session, survey, table, columns.survey_id == survey.id, names)
            stale_ids = (
                rows[ROW_ID].filter(to_mask(rows["held"]) != find_out_of_range_rows(table, rows, waves)).to_pylist()
            )
            if stale_ids:
                session.execute(
                    RECORD_TABLES[table]
                    .update()
                    .where(build_in_condition(session, columns.id, stale_ids))
                    .values(held=~columns.held)
                )
