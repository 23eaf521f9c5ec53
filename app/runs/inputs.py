"""Loads a survey's model inputs from the database in one consistent read."""

from dataclasses import dataclass

from fieldcast.app.core.database import begin_consistent_read, begin_transaction
from fieldcast.app.decisions.overrides import load_adopted_switches
from fieldcast.app.runs.queries import find_run_before_week
from fieldcast.app.runs.result_cache import DatabaseCache, load_erasure_token
from fieldcast.app.runs.studies import load_tuning
from fieldcast.app.runs.survey_loader import load_survey
from fieldcast.app.runs.tables import Run
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.models.hours.results import Tuning
from fieldcast.models.survey.snapshot import Snapshot, take_snapshot
from fieldcast.models.survey.survey import Survey


@dataclass(frozen=True)
class SurveyInputs:
    """A survey's rows and settings at one data version."""

    survey_id: int
    data_version: int
    survey: Survey
    tuning: Tuning | None
    erasure_token: bytes | None
    wave_cache_entries: dict[str, bytes]

    def open_cache(self) -> DatabaseCache:
        return DatabaseCache(self.survey_id, self.erasure_token, self.wave_cache_entries)

    def find_applicable_tuning(self, snapshot: Snapshot) -> Tuning | None:
        """The stored tuning if all its waves are closed in `snapshot`; otherwise it would leak future data."""
        closed_waves = {wave.name for wave in snapshot.waves if wave.is_closed}
        return self.tuning if self.tuning and closed_waves.issuperset(self.tuning.waves) else None

    def find_previous_run(self, snapshot: Snapshot) -> Run | None:
        with begin_transaction() as session:
            return find_run_before_week(session, self.survey_id, snapshot.wave.name, snapshot.week)


def load_inputs(survey_id: int, wave_name: str | None = None, week: int | None = None) -> SurveyInputs:
    """Load the survey's inputs. If `week` is given, switches adopted after that week are excluded."""
    with begin_consistent_read() as session:
        survey_row = session.get_one(SurveyRow, survey_id)
        switches = load_adopted_switches(session, survey_row)
        survey, wave_cache_entries = load_survey(session, survey_row, switches)
        if week is not None and switches:
            cutoff_date = take_snapshot(survey, wave_name).wave.get_week_start(week)
            waves_by_name = {wave.name: wave for wave in survey.waves}
            prior_switches = [
                switch
                for switch in switches
                if switch.wave in waves_by_name
                and waves_by_name[switch.wave].get_week_start(switch.decided_in_week) <= cutoff_date
            ]
            if len(prior_switches) < len(switches):
                survey, _ = load_survey(session, survey_row, prior_switches)
        tuning, erasure_token = load_tuning(session, survey_id), load_erasure_token(session, survey_id)
    return SurveyInputs(survey_id, survey_row.data_version, survey, tuning, erasure_token, wave_cache_entries)
