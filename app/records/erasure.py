"""Permanent erasure of the case-level rows of old waves, from the tables and from the undo journal."""

import numpy as np
import pyarrow as pa
from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from fieldcast.app.records import bulk
from fieldcast.app.records.arrays import (
    ROW_ID,
    deserialize_table,
    filter_rows,
    is_in,
    is_not_null,
    serialize_table,
    to_local_times,
)
from fieldcast.app.records.quarantine import NO_MARGIN, count_containing_waves, load_waves
from fieldcast.app.records.tables import RECORD_TABLES, Import, StatementRow
from fieldcast.app.surveys.tables import SurveyRow

CASE_TABLES = ("cases", "calls", "responses", "assignments")


def erase_case_rows(session: Session, survey: SurveyRow, wave_names: list[str]) -> dict[str, int]:
    """Erase the case-level rows of `wave_names` and return the number deleted per table.

    A call without a wave is erased if its date is in one of these waves and in no other.
    """
    waves = load_waves(session, survey)
    is_erased_wave = is_in(waves["wave"], wave_names)

    def is_erasable(rows: pa.Table) -> np.ndarray:
        has_wave = "wave" in rows.column_names
        names_erased_wave = is_in(rows["wave"], wave_names) if has_wave else np.zeros(len(rows), bool)
        if "called_at" not in rows.column_names:
            return names_erased_wave
        times = to_local_times(rows, "called_at", survey.settings.timezone)
        in_erased_wave, in_other_wave = (
            count_containing_waves(times, waves.filter(wave_mask), NO_MARGIN) > 0
            for wave_mask in (is_erased_wave, ~is_erased_wave)
        )
        return names_erased_wave | (
            in_erased_wave & ~in_other_wave & (~is_not_null(rows["wave"]) if has_wave else True)
        )

    counts, affected_import_ids = {}, set()
    for table in CASE_TABLES:
        names = ["id", "wave", *(["called_at", "clock"] if table == "calls" else [])]
        rows = bulk.read_rows(session, survey, table, RECORD_TABLES[table].c.survey_id == survey.id, names)
        ids = rows[ROW_ID].filter(is_erasable(rows)).to_pylist()
        bulk.delete_rows_by_id(session, table, ids)
        counts[table] = len(ids)
        statement_query = select(StatementRow.id, StatementRow.import_id).filter_by(
            survey_id=survey.id, table_name=table
        )
        for statement_id, import_id in session.execute(statement_query).all():
            rows = deserialize_table(session.scalars(select(StatementRow.rows).filter_by(id=statement_id)).one())
            if (is_erased := is_erasable(rows)).any():
                affected_import_ids.add(import_id)
                rewrite = update(StatementRow).values(rows=serialize_table(filter_rows(rows, ~is_erased)))
                session.execute((delete(StatementRow) if is_erased.all() else rewrite).filter_by(id=statement_id))
    # These imports' held-back rows, and the cells quoted in their reports, concern the same cases.
    for import_row in session.scalars(select(Import).filter_by(survey_id=survey.id)):
        if import_row.id in affected_import_ids or import_row.state != "done" or not import_row.changed:
            import_row.held_rows = None
            import_row.files = [report | {"faults": [], "notes": []} for report in import_row.files]
    return counts
