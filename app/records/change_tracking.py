"""Tracks which waves each statement changed, so that unchanged waves need not be reloaded.

A row's partition is the wave that it names, or else the calendar week of its date.
"""

from datetime import date

import numpy as np
import pyarrow as pa
from sqlalchemy import select
from sqlalchemy.orm import Session

from fieldcast.app.records.arrays import is_not_null, list_distinct_values, to_datetime64
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS
from fieldcast.app.records.tables import Import, StatementRow
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.models.survey.wave import WAVE_TABLES

CHANGED_PARTITIONS_KEY = "touched"
"""The key in `StatementRow.terms` that lists the changed partitions."""
ALL_PARTITIONS = "anywhere"
"""The partition assumed for a statement that recorded none; it invalidates every wave."""


def compute_partitions(table: str, rows: pa.Table) -> set[str]:
    """Return the partitions that contain `rows`; empty if `table` is not split by wave."""
    if table not in WAVE_TABLES or not len(rows):
        return set()
    partitions = {f"wave {name}" for name in list_distinct_values(rows["wave"])}
    if (date_column := TABLE_SCHEMAS[table].date_column) and rows["wave"].null_count:
        weeks = np.unique(_to_week_numbers(to_datetime64(rows[date_column])[~is_not_null(rows["wave"])]))
        partitions |= {f"week {week}" for week in weeks}
    return partitions


class ChangeTracker:
    """The id of the latest statement that changed each partition of a survey."""

    def __init__(self, session: Session, survey: SurveyRow) -> None:
        statement_query = (
            select(StatementRow.id, StatementRow.terms).filter_by(survey_id=survey.id).order_by(StatementRow.id)
        )
        self._statement_id_by_partition = {
            partition: statement_id
            for statement_id, terms in session.execute(statement_query)
            for partition in terms.get(CHANGED_PARTITIONS_KEY, [ALL_PARTITIONS])
        }
        # An undo replays later statements, which can then change different rows than they did originally.
        undone_query = select(Import.id).filter_by(survey_id=survey.id, state="undone").order_by(Import.id)
        self._undone_import_ids = session.scalars(undone_query).all()

    def get_wave_version(self, name: str, first_day: date, last_day: date) -> object:
        """Return a value that changes with any row of the wave `name`, or any waveless row in these days."""
        first_week, last_week = _to_week_numbers(np.array([first_day, last_day], "datetime64[D]"))
        partitions = [ALL_PARTITIONS, f"wave {name}", *(f"week {week}" for week in range(first_week, last_week + 1))]
        return [self._statement_id_by_partition.get(partition) for partition in partitions], self._undone_import_ids


def _to_week_numbers(times: np.ndarray) -> np.ndarray:
    return times.astype("datetime64[W]").astype(np.int64)
