"""Queries for a survey's current rows. Arrow and pandas are imported only when a DataFrame is requested."""

import json
from typing import TYPE_CHECKING, Any

from sqlalchemy import ColumnElement, Row, Select, and_, func, select
from sqlalchemy.orm import Session

from fieldcast.app.records.column_names import normalize_name
from fieldcast.app.records.row_counts import build_active_condition
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS
from fieldcast.app.records.tables import RECORD_TABLES, StatementRow
from fieldcast.app.surveys.tables import SurveyRow

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


def load_tables(session: Session, survey: SurveyRow) -> dict[str, pd.DataFrame]:
    """Load every table in the form that `build_survey` takes, with call times in the survey's time zone."""
    return {table: load_table(session, survey, table) for table in TABLE_SCHEMAS}


def load_table(session: Session, survey: SurveyRow, table: str, *conditions: ColumnElement[bool]) -> pd.DataFrame:
    """Load the active rows of `table` that satisfy all `conditions`."""
    from fieldcast.app.records import bulk, journal

    names = [name for name in bulk.list_value_columns(table) if name != "call_id"]
    if conditions or (rows := journal.load_single_statement_rows(session, survey, table, names)) is None:
        rows = bulk.read_rows(session, survey, table, and_(build_active_condition(survey, table), *conditions), names)
    return to_frame(table, rows, survey)


def to_frame(table: str, rows: pa.Table, survey: SurveyRow) -> pd.DataFrame:
    """Convert stored Arrow rows to a DataFrame with the dtypes that the models expect."""
    import pandas as pd
    import pyarrow as pa

    from fieldcast.app.records import arrays
    from fieldcast.models.survey.columns import TABLE_DTYPES

    settings = survey.settings
    # The settings may use a covariate's original heading instead of its normalised name.
    covariate_names = {normalize_name(name): name for name in settings.covariates.observed} if table == "cases" else {}
    columns: dict[str, Any] = {}
    for name in rows.column_names:
        column, dtype = arrays.to_array(rows[name]), TABLE_DTYPES[table].get(name)
        if table == "calls" and name == "clock":
            columns["has_time"] = 1.0 - arrays.is_in(column, ["day"])
        elif pa.types.is_temporal(column.type):
            columns[name] = arrays.to_local_times(rows, name, settings.timezone)
        elif isinstance(dtype, pd.CategoricalDtype):
            columns[name] = column.to_pandas().cat.set_categories(dtype.categories, ordered=dtype.ordered)
        elif column.type == arrays.TEXT:
            text = column.dictionary.cast(pa.large_string()).take(column.indices)
            columns[name if dtype else covariate_names.get(name, name)] = pd.array(text, dtype="str")
        else:
            columns[name] = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    frame = pd.DataFrame(columns, copy=False)
    if table == "timesheets":
        # A correction can lower `hours` without updating `travel_hours`.
        frame["travel_hours"] = frame["travel_hours"].clip(upper=frame["hours"])
    return frame


def list_current_rows(session: Session, survey: SurveyRow, table: str, **filters: Any) -> list[dict[str, Any]]:
    """Return the active rows of a small table as dicts, ordered by key."""
    return [
        to_importable_row(table, row)
        for row in session.execute(_build_ordered_query(survey, table).filter_by(**filters))
    ]


def list_first_rows(
    session: Session, survey: SurveyRow, table: str, limit: int | None
) -> tuple[list[dict[str, Any]], int]:
    """Return up to `limit` rows and the total row count. Waves are ordered newest first, other tables by key."""
    query = _build_ordered_query(survey, table).limit(limit)
    if table == "waves":
        query = query.order_by(None).order_by(RECORD_TABLES[table].c.start_date.desc(), RECORD_TABLES[table].c.wave)
    total_count = session.scalars(select(func.count()).where(build_active_condition(survey, table))).one()
    return [to_importable_row(table, row) for row in session.execute(query)], total_count


def _build_ordered_query(survey: SurveyRow, table: str) -> Select:
    sql_table = RECORD_TABLES[table]
    return (
        select(sql_table)
        .where(build_active_condition(survey, table))
        .order_by(*sql_table.c[(*TABLE_SCHEMAS[table].key, "id")])
    )


def list_team_names(session: Session, survey: SurveyRow) -> list[str]:
    teams = (
        select(RECORD_TABLES["interviewers"].c.team).where(build_active_condition(survey, "interviewers")).distinct()
    )
    return sorted(filter(None, session.scalars(teams)))


def load_interviewer_ids(session: Session, survey: SurveyRow) -> set[str]:
    """Return every interviewer id that occurs in any statement of the survey."""
    return set[str]().union(*session.scalars(select(StatementRow.people).filter_by(survey_id=survey.id)))


def to_importable_row(table: str, row: Row) -> dict[str, Any]:
    """Convert a stored row to a dict that can be imported again."""
    schema, stored_values = TABLE_SCHEMAS[table], row._mapping
    values = {name: stored_values[name] for name in schema.column_names}
    if table == "calls":
        timestamp = values["called_at"].isoformat()
        values["called_at"] = {"local": timestamp, "utc": timestamp + "Z", "day": timestamp[:10]}[
            stored_values["clock"]
        ]
    return values | json.loads(stored_values["own"]) if schema.allows_extra_columns else values
