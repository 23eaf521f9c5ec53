"""Reference data for validation: the stored survey and the earlier files of the same import."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from sqlalchemy import select
from sqlalchemy.orm import Session

from fieldcast.app.records import bulk
from fieldcast.app.records.arrays import concat_tables, factorize_rows, list_distinct_values
from fieldcast.app.records.merge import Statement
from fieldcast.app.records.quarantine import compute_wave_intervals
from fieldcast.app.records.queries import load_interviewer_ids
from fieldcast.app.records.tables import RECORD_TABLES
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.models.survey.settings import SurveySettings


@dataclass
class ValidationContext:
    """Looks up waves, interviewers and cases in the database and in `pending_statements`."""

    session: Session
    survey: SurveyRow
    settings: SurveySettings
    waves: pa.Table
    pending_statements: list[Statement] = field(default_factory=list)
    """Statements of this import that are validated but not yet stored."""

    def load_interviewer_ids(self) -> set[str]:
        pending_ids = (statement.list_ids("interviewer_id") for statement in self.pending_statements)
        return load_interviewer_ids(self.session, self.survey).union(*pending_ids)

    def load_cases(self, waves: list[str] | None = None) -> pa.Table:
        """Return the distinct (wave, case_id) rows of `waves`, or of all waves if it is None."""
        columns, names = RECORD_TABLES["cases"].c, ["wave", "case_id"]
        where = columns.survey_id == self.survey.id
        if waves is not None:
            where &= bulk.build_in_condition(self.session, columns.wave, waves)
        pending_cases = [
            statement.rows.select(names) for statement in self.pending_statements if statement.table == "cases"
        ]
        cases = concat_tables(bulk.read_rows(self.session, self.survey, "cases", where, names), *pending_cases)
        return cases.take(np.unique(factorize_rows(cases, names), return_index=True)[1])

    def load_case_column_values(self, name: str) -> list[str]:
        """Return the distinct values of a case id column in all waves, since persons and areas recur."""
        columns = RECORD_TABLES["cases"].c
        query = select(columns[name]).where(columns.survey_id == self.survey.id, columns[name].is_not(None))
        pending_ids = (statement.list_ids(name) for statement in self.pending_statements if statement.table == "cases")
        return sorted(set(self.session.scalars(query.distinct())).union(*pending_ids))

    def load_case_ids(
        self, waves: list[str], first_time: np.datetime64 | None, last_time: np.datetime64 | None
    ) -> list[str]:
        """Return the case ids of `waves` and of waves open in the time range: from cases, else from calls."""
        starts, ends = compute_wave_intervals(self.waves)
        names = np.array(self.waves["wave"].to_pylist(), object)
        is_relevant_wave = np.isin(names, waves) | (
            (ends > first_time) & (starts <= last_time) if first_time is not None else False
        )
        if case_ids := list_distinct_values(
            self.load_cases([*waves, *names[is_relevant_wave]] if is_relevant_wave.any() or waves else None)["case_id"]
        ):
            return case_ids
        if not is_relevant_wave.any():
            return []
        columns = RECORD_TABLES["calls"].c
        in_period = columns.called_at.between(
            starts[is_relevant_wave].min().item(), ends[is_relevant_wave].max().item()
        )
        where = (columns.survey_id == self.survey.id) & columns.held.in_([False]) & in_period
        return list_distinct_values(bulk.read_rows(self.session, self.survey, "calls", where, ["case_id"])["case_id"])
