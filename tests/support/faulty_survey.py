"""The `faulty_survey` fixture: two teams at week 8, with late records, a name that needs escaping and a stored run."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.surveys.service import get_or_create_survey
from tests.support.databases import use_installation
from tests.support.web import Users

FAULTY_SURVEY_NAME, FAULTY_SURVEY_WAVE, FAULTY_SURVEY_WEEK = "troubled", "Q2", 8
UNSAFE_NAME = '=1+1<script>alert("x")</script>'


@dataclass(frozen=True)
class FaultySurvey:
    """A simulated survey in which one interviewer's timesheets and another's calls are missing."""

    simulation: object
    missing_timesheet_id: str
    """Id of the team North interviewer who has no timesheet for week 7."""
    missing_calls_id: str
    """Id of the team South interviewer who has no calls in week 7."""
    page_url = f"/surveys/{FAULTY_SURVEY_NAME}"
    api_url = f"/api/v1/surveys/{FAULTY_SURVEY_NAME}/waves/{FAULTY_SURVEY_WAVE}"

    def build_tables(self, week=FAULTY_SURVEY_WEEK, missing_timesheet_weeks=(7,)):
        tables, wave = self.simulation.tables(week), self.simulation.survey.waves[-1]
        timesheets, calls, interviewers = tables["timesheets"], tables["calls"], tables["interviewers"]
        is_missing_timesheet = (timesheets["interviewer_id"] == self.missing_timesheet_id) & pd.Series(
            wave.to_week_numbers(timesheets["date"])
        ).isin(missing_timesheet_weeks)
        is_missing_call = (calls["interviewer_id"] == self.missing_calls_id) & (
            wave.to_week_numbers(calls["called_at"]) == 7
        )
        interviewers["name"] = interviewers["interviewer_id"].map({self.missing_timesheet_id: UNSAFE_NAME})
        # The prefix makes segment ids distinguishable from interviewer ids.
        tables["cases"]["segment_id"] = "S" + tables["cases"]["segment_id"].astype("str")
        return tables | {"timesheets": timesheets[~is_missing_timesheet], "calls": calls[~is_missing_call]}

    def import_week(self, directory, week, **table_options):
        self.simulation.write(directory, week)
        import_and_refit_tables(FAULTY_SURVEY_NAME, self.build_tables(week, **table_options), directory)


def import_and_refit_tables(survey_name, tables, directory):
    from fieldcast.app.imports.execution import import_paths
    from fieldcast.app.pipeline.refit import refit_survey

    Path(directory).mkdir(parents=True, exist_ok=True)
    for table_name, rows in tables.items():
        if len(rows):
            rows.to_csv(directory / f"{table_name}.csv", index=False)
    with begin_transaction() as session:
        survey = get_or_create_survey(session, survey_name)
        import_paths(session, survey, [directory], "tests")
    refit_survey(survey.id)


@pytest.fixture(scope="session")
def faulty_survey_home(tmp_path_factory):
    from fieldcast.models.simulation import Design, simulate

    simulation = simulate(Design(waves=2, interviewers=14, cases=1600, budget_ratio=0.9, target_interviews=300), 3)
    wave, teams = simulation.survey.waves[-1], simulation.survey.interviewers["team"]
    is_active_every_week = (
        wave.calls[wave.calls["week"].between(6, 10)].groupby("interviewer_id")["week"].nunique() == 5
    )
    first_id_by_team = (
        teams[is_active_every_week.index[is_active_every_week]].reset_index().groupby("team").first().iloc[:, 0]
    )
    survey, root = (
        FaultySurvey(simulation, first_id_by_team["North"], first_id_by_team["South"]),
        tmp_path_factory.mktemp("troubled"),
    )
    with use_installation(root / "home"):
        survey.import_week(root / "files", FAULTY_SURVEY_WEEK)
    return survey, root / "home"


@pytest.fixture
def faulty_survey(tmp_path, faulty_survey_home):
    survey, home = faulty_survey_home
    with use_installation(shutil.copytree(home, tmp_path / "home")):
        yield survey


@pytest.fixture
def faulty_survey_users(faulty_survey):
    """The `Users` of `faulty_survey`; the supervisor's team is North."""
    return Users(FAULTY_SURVEY_NAME)
