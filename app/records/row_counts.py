"""Row counts and imported column names of a survey's tables."""

import json

from sqlalchemy import ColumnElement, ScalarSelect, false, func, select
from sqlalchemy.orm import Session

from fieldcast.app.core.memory_cache import cache_in_memory
from fieldcast.app.records.summary_cache import load_summary
from fieldcast.app.records.tables import RECORD_TABLES, StatementRow
from fieldcast.app.surveys.tables import SurveyRow

ROW_COUNTS_KEY = "counts"


def build_active_condition(survey: SurveyRow, table: str) -> ColumnElement[bool]:
    """Return the SQL condition for the survey's rows of `table`, excluding quarantined rows."""
    columns = RECORD_TABLES[table].c
    in_survey = columns.survey_id == survey.id
    return in_survey & (columns.held == false()) if "held" in columns else in_survey


def load_imported_columns(session: Session, survey: SurveyRow, table: str) -> set[str]:
    """Return the name of every column that any statement on `table` has supplied."""
    query = select(StatementRow.column_names).filter_by(survey_id=survey.id, table_name=table)
    return set().union(*session.scalars(query))


def count_rows(session: Session, survey: SurveyRow) -> dict[str, int]:
    """Count the survey's rows per table, excluding quarantined rows."""
    return dict(zip(RECORD_TABLES, session.execute(select(*_build_count_subqueries(survey))).one(), strict=True))


@cache_in_memory(key=lambda session, survey: survey.cache_key)
def get_cached_row_counts(session: Session, survey: SurveyRow) -> dict[str, int]:
    """Return `count_rows`, cached per data version. Not for writers, whose version may be rolled back."""
    if cached_json := load_summary(session, survey, ROW_COUNTS_KEY):
        return dict.fromkeys(RECORD_TABLES, 0) | json.loads(cached_json)
    return count_rows(session, survey)


def _build_count_subqueries(survey: SurveyRow) -> list[ScalarSelect[int]]:
    return [
        select(func.count()).where(build_active_condition(survey, table)).scalar_subquery() for table in RECORD_TABLES
    ]
