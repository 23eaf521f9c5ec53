"""The `example_survey` fixture: a small simulated survey at week 8 of its third wave, with a stored run."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.surveys.service import get_or_create_survey, get_survey
from tests.support.databases import use_installation

EXAMPLE_SURVEY_NAME, EXAMPLE_WEEK = "example", 8


@dataclass(frozen=True)
class ExampleSurvey:
    """The stored example survey, the name of its latest wave, and the simulation that generated it."""

    name: str
    id: int
    wave: str
    simulation: object

    def import_week(self, week, directory):
        """Import the data through `week` and refit."""
        import_and_refit_simulation(self.simulation, week, directory)


def import_and_refit_simulation(simulation, week, directory, survey_name=EXAMPLE_SURVEY_NAME):
    from fieldcast.app.imports.execution import import_paths
    from fieldcast.app.pipeline.refit import refit_survey

    simulation.write(Path(directory), week)
    with begin_transaction() as session:
        survey = get_or_create_survey(session, survey_name)
        import_paths(session, survey, [Path(directory)], "tests")
    refit_survey(survey.id)
    return survey


@pytest.fixture(scope="session")
def example_simulation():
    from fieldcast.models.simulation import Design, simulate

    return simulate(Design(waves=3, interviewers=8, cases=1100), seed=1)


@pytest.fixture(scope="session")
def example_home(tmp_path_factory, example_simulation, worker_id):
    """The example survey's data directory, built once by the first xdist worker that needs it."""
    base_directory = tmp_path_factory.getbasetemp()
    cache_directory = base_directory if worker_id == "master" else base_directory.parent
    with FileLock(cache_directory / "example.lock"):
        if not (cache_directory / "example").exists():
            build_directory = tmp_path_factory.mktemp("building")
            with use_installation(build_directory / "home"):
                import_and_refit_simulation(example_simulation, EXAMPLE_WEEK, build_directory / "files")
            (build_directory / "home").rename(cache_directory / "example")
    return cache_directory / "example"


@pytest.fixture
def example_survey(tmp_path, example_home, example_simulation):
    shutil.copytree(example_home, tmp_path / "home")
    with use_installation(tmp_path / "home"):
        with begin_transaction() as session:
            survey_id = get_survey(session, EXAMPLE_SURVEY_NAME).id
        yield ExampleSurvey(
            EXAMPLE_SURVEY_NAME, survey_id, example_simulation.survey.waves[-1].name, example_simulation
        )
