"""The change journal. Every change to stored rows is recorded as a statement, so imports undo in any order."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
from sqlalchemy import ColumnElement, delete, false, func, insert, select, union_all
from sqlalchemy.orm import Session

from fieldcast.app.records import bulk
from fieldcast.app.records.arrays import (
    IMPORT_ID,
    ROW_ID,
    build_mask,
    deserialize_table,
    filter_rows,
    is_in,
    match_rows,
    serialize_table,
    to_array,
    to_datetime64,
)
from fieldcast.app.records.change_tracking import CHANGED_PARTITIONS_KEY, compute_partitions
from fieldcast.app.records.merge import MergeResult, Statement, apply_statement
from fieldcast.app.records.quarantine import find_out_of_range_rows, load_waves, update_quarantine
from fieldcast.app.records.row_counts import load_imported_columns
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS
from fieldcast.app.records.tables import RECORD_TABLES, StatementRow
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.models.progress import ProgressCallback, ignore_progress

# Exceeds the offset between any two time zones.
TIMEZONE_MARGIN = np.timedelta64(2, "D")


@dataclass(frozen=True)
class ChangeScope:
    """The subset of a table that some statements can affect, so that a weekly import reads only that week."""

    table: str
    date_range: tuple[date, date] | None = None
    waves: list[str] | None = None
    call_ids: list[str] | None = None

    @classmethod
    def from_statements(cls, table: str, statements: Sequence[Statement]) -> ChangeScope:
        schema = TABLE_SCHEMAS[table]
        if schema.is_keyed_by_wave:
            return cls(table, waves=sorted({wave for statement in statements for wave in statement.list_ids("wave")}))
        if not schema.date_column or any(
            schema.date_column not in statement.rows.column_names for statement in statements
        ):
            return cls(table)
        bounds: list[Any] = [
            np.datetime64(day) for statement in statements for day in (statement.first_day, statement.last_day) if day
        ]
        for times in (
            to_datetime64(statement.rows[schema.date_column]) for statement in statements if len(statement.rows)
        ):
            bounds += [times.min().astype("datetime64[D]"), times.max().astype("datetime64[D]")]
        call_ids = [call_id for statement in statements for call_id in statement.list_ids("call_id")]
        return cls(
            table,
            ((min(bounds) - TIMEZONE_MARGIN).item(), (max(bounds) + TIMEZONE_MARGIN).item()) if bounds else None,
            call_ids=call_ids,
        )

    def build_condition(self, session: Session, survey: SurveyRow) -> ColumnElement[bool]:
        """Return the SQL condition for the stored rows in scope, including quarantined rows."""
        columns = RECORD_TABLES[self.table].c
        in_survey = columns.survey_id == survey.id
        if self.waves is not None:
            return in_survey & bulk.build_in_condition(session, columns.wave, self.waves)
        if self.date_range is None:
            return in_survey
        in_date_range = (
            in_survey
            & columns.held.in_([False, True])
            & columns[str(TABLE_SCHEMAS[self.table].date_column)].between(*self.date_range)
        )
        if not self.call_ids:
            return in_date_range
        has_call_id = (
            in_survey & columns.call_id.is_not(None) & bulk.build_in_condition(session, columns.call_id, self.call_ids)
        )
        return columns.id.in_(union_all(select(columns.id).where(in_date_range), select(columns.id).where(has_call_id)))

    def select_rows(self, rows: pa.Table) -> pa.Table:
        """Return the rows that are in the scope's waves or date range."""
        if self.waves is not None:
            return filter_rows(rows, is_in(rows["wave"], self.waves))
        if self.date_range is None:
            return rows
        times = to_datetime64(rows[TABLE_SCHEMAS[self.table].date_column])
        return filter_rows(
            rows, (times >= np.datetime64(self.date_range[0])) & (times <= np.datetime64(self.date_range[1]))
        )


@dataclass(frozen=True)
class TableChange:
    """The computed, not yet stored, result of applying statements to one table."""

    table: str
    statements: Sequence[Statement]
    merge_results: list[MergeResult]
    rows: pa.Table
    """The rows in scope after the change."""
    deleted_ids: list[int]
    inserted_rows: pa.Table
    changed_partitions: list[str]
    """The partitions (see `change_tracking`) in which rows are deleted or inserted."""

    @property
    def has_effect(self) -> bool:
        return bool(self.deleted_ids or len(self.inserted_rows))


def compute_change(session: Session, survey: SurveyRow, statements: Sequence[Statement], import_id: int) -> TableChange:
    """Apply statements on one table in memory, without writing to the database."""
    table = statements[0].table
    rows = stored_rows = _load_rows_in_scope(session, survey, ChangeScope.from_statements(table, statements))
    imported_columns, merge_results = load_imported_columns(session, survey, table), []
    for statement in statements:
        rows, merge_result = apply_statement(rows, statement, import_id, imported_columns)
        imported_columns |= set(statement.rows.column_names)
        merge_results.append(merge_result)
    deleted_ids, inserted_rows = _diff_rows(stored_rows, rows, ignored_columns=(ROW_ID, IMPORT_ID))
    deleted_rows = stored_rows.filter(np.isin(to_array(stored_rows[ROW_ID]), deleted_ids))
    return TableChange(
        table,
        statements,
        merge_results,
        rows,
        deleted_ids,
        inserted_rows,
        sorted(compute_partitions(table, deleted_rows) | compute_partitions(table, inserted_rows)),
    )


def store_change(
    session: Session, survey: SurveyRow, change: TableChange, import_id: int, progress: ProgressCallback
) -> None:
    """Append the change's statements to the journal and write its rows. It must be computed under the survey lock."""
    for statement in change.statements:
        terms: dict[str, Any] = {field.name: getattr(statement, field.name) for field in fields(statement)[2:]}
        session.execute(
            insert(StatementRow).values(
                survey_id=survey.id,
                import_id=import_id,
                table_name=change.table,
                column_names=statement.rows.column_names,
                people=statement.list_ids("interviewer_id"),
                terms=terms | {CHANGED_PARTITIONS_KEY: change.changed_partitions},
                rows=serialize_table(statement.rows),
            )
        )
    _write_rows(session, survey, change.table, change.deleted_ids, change.inserted_rows, progress)


def revert_import(session: Session, survey: SurveyRow, import_id: int) -> bool:
    """Delete the import's statements and rebuild the affected rows. Return whether any value changed."""
    has_changed = False
    import_statements = select(StatementRow).filter_by(survey_id=survey.id, import_id=import_id)
    for table in TABLE_SCHEMAS:
        if statements := [
            _load_statement(session, row)
            for row in session.scalars(import_statements.filter_by(table_name=table)).all()
        ]:
            # A call with a `call_id` can move to another date, so no date range covers all its versions.
            has_call_ids = "call_id" in load_imported_columns(session, survey, table) and table == "calls"
            scope = ChangeScope(table) if has_call_ids else ChangeScope.from_statements(table, statements)
            stored_rows = _load_rows_in_scope(session, survey, scope)
            session.execute(delete(StatementRow).filter_by(survey_id=survey.id, import_id=import_id, table_name=table))
            replayed_rows = _replay_statements(session, survey, scope, stored_rows)
            _write_rows(session, survey, table, *_diff_rows(stored_rows, replayed_rows, (ROW_ID,)))
            has_changed |= any(map(len, _diff_rows(stored_rows, replayed_rows, (ROW_ID, IMPORT_ID))))
    return has_changed


def load_single_statement_rows(
    session: Session, survey: SurveyRow, table: str, names: Sequence[str]
) -> pa.Table | None:
    """Return the active rows if `table` has exactly one statement, else None.

    That is the state after a first import, and decoding the statement is much faster than reading the table.
    """
    if session.scalar(select(func.count(StatementRow.id)).filter_by(survey_id=survey.id, table_name=table)) != 1:
        return None
    template = bulk.read_rows(session, survey, table, false(), names)
    rows = _replay_statements(session, survey, ChangeScope(table), template).select(template.column_names)
    return filter_rows(rows, ~find_out_of_range_rows(table, rows, load_waves(session, survey)))


def _replay_statements(session: Session, survey: SurveyRow, scope: ChangeScope, template: pa.Table) -> pa.Table:
    """Rebuild the rows in `scope` from the journal. `template` supplies the Arrow schema."""
    rows, imported_columns = template.slice(0, 0), set[str]()
    history = select(StatementRow).filter_by(survey_id=survey.id, table_name=scope.table).order_by(StatementRow.id)
    for row in session.scalars(history).all():
        statement = _load_statement(session, row)
        if statement.action == "put":
            statement = replace(statement, rows=scope.select_rows(statement.rows))
        if len(statement.rows) or statement.action == "keep":
            rows = apply_statement(rows, statement, row.import_id, imported_columns)[0]
        imported_columns |= set(row.column_names)
    # A partial edit leaves an incomplete row once the import that created the row is undone.
    return rows.filter(
        np.all([rows[name].is_valid().to_numpy() for name in TABLE_SCHEMAS[scope.table].required_columns], axis=0)
    )


def _load_statement(session: Session, row: StatementRow) -> Statement:
    data = session.scalars(select(StatementRow.rows).filter_by(id=row.id)).one()
    terms = {name: value for name, value in row.terms.items() if name != CHANGED_PARTITIONS_KEY}
    return Statement(row.table_name, deserialize_table(data), **terms)


def _load_rows_in_scope(session: Session, survey: SurveyRow, scope: ChangeScope) -> pa.Table:
    names = ["id", "import_id", *bulk.list_value_columns(scope.table)]
    return bulk.read_rows(session, survey, scope.table, scope.build_condition(session, survey), names)


def _diff_rows(
    stored_rows: pa.Table, target_rows: pa.Table, ignored_columns: Sequence[str]
) -> tuple[list[int], pa.Table]:
    """Return the ids to delete and the rows to insert to turn `stored_rows` into `target_rows`."""
    names = [name for name in target_rows.column_names if name not in ignored_columns]
    match_indices = match_rows(target_rows, stored_rows, names)
    return stored_rows[ROW_ID].filter(~build_mask(match_indices, len(stored_rows))).to_pylist(), filter_rows(
        target_rows, match_indices < 0
    )


def _write_rows(
    session: Session,
    survey: SurveyRow,
    table: str,
    deleted_ids: list[int],
    inserted_rows: pa.Table,
    progress: ProgressCallback = ignore_progress,
) -> None:
    bulk.delete_rows_by_id(session, table, deleted_ids)
    if len(inserted_rows):
        if TABLE_SCHEMAS[table].date_column:
            inserted_rows = inserted_rows.append_column(
                "held", pa.array(find_out_of_range_rows(table, inserted_rows, load_waves(session, survey)))
            )
        bulk.insert_rows(session, survey, table, inserted_rows, progress)
    if table == "waves" and (deleted_ids or len(inserted_rows)):
        update_quarantine(session, survey)
