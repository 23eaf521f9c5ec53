"""Runs the models in the current process for CLI commands, without a server or worker."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.core.terminal import show_progress_bar
from fieldcast.app.pipeline.analysis import DEFAULT_SEED, Analysis
from fieldcast.app.runs.inputs import SurveyInputs, load_inputs
from fieldcast.app.surveys.service import get_survey
from fieldcast.models.survey.settings import ModelName
from fieldcast.models.survey.snapshot import take_snapshot


def load_inputs_by_name(survey_name: str, wave_name: str | None = None, week: int | None = None) -> SurveyInputs:
    with begin_transaction() as session:
        survey_id = get_survey(session, survey_name).id
    return load_inputs(survey_id, wave_name, week)


@contextmanager
def open_analysis(
    survey_name: str, wave_name: str | None, week: int | None, seed: int | None, model: ModelName | None = None
) -> Iterator[Analysis]:
    """Yield an `Analysis` with a progress bar and the database cache.

    With the default `seed` and `model`, its results equal those of a refit, and so those of the pages and the API.
    """
    with ThreadPoolExecutor() as executor:
        # Importing Numba takes about a second, so overlap it with the database read.
        if model in ("bart", "ri-bart"):
            executor.submit(import_module, "fieldcast.models.bart.runner")
        inputs = load_inputs_by_name(survey_name, wave_name, week)
    snapshot = take_snapshot(inputs.survey, wave_name, week)
    with show_progress_bar() as progress, inputs.open_cache() as cache:
        yield Analysis(
            snapshot,
            seed=DEFAULT_SEED if seed is None else seed,
            model=model,
            tuning=inputs.find_applicable_tuning(snapshot),
            # With an explicit `week`, the result must depend only on the rows, not on the stored runs.
            previous_run=inputs.find_previous_run(snapshot) if week is None else None,
            cache=cache,
            progress=progress,
        )
