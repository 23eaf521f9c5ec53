"""Creates the simulated example survey through the regular import path."""

from pathlib import Path
from tempfile import TemporaryDirectory

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.core.terminal import print_status
from fieldcast.app.imports.execution import import_paths
from fieldcast.app.surveys.service import find_survey, get_or_create_survey
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.models.simulation import EXAMPLE_NAME, write_example


def ensure_example_survey() -> SurveyRow:
    """Return the example survey, creating it only if it is missing so that a user's changes survive a restart."""
    with begin_transaction() as session:
        if survey := find_survey(session, EXAMPLE_NAME):
            return survey
    print_status("Simulating the example survey...")
    with TemporaryDirectory() as directory:
        write_example(Path(directory))
        with begin_transaction() as session:
            survey = get_or_create_survey(session, EXAMPLE_NAME)
            import_paths(session, survey, [Path(directory)], "the demo")
            survey.simulated = True
    return survey
