"""Backtests and tunes the hours models on a survey's closed waves."""

from collections.abc import Sequence

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.pipeline.analysis import DEFAULT_SEED
from fieldcast.app.runs.inputs import SurveyInputs
from fieldcast.app.runs.studies import TUNING, store_study
from fieldcast.app.surveys.service import mark_survey_changed
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.models.hours.backtest import DEFAULT_MODELS, BacktestModelName, run_backtest
from fieldcast.models.hours.backtest_results import Backtest
from fieldcast.models.hours.results import Tuning
from fieldcast.models.hours.tuning import tune_hyperparameters
from fieldcast.models.progress import ProgressCallback
from fieldcast.models.survey.settings import ModelName
from fieldcast.models.survey.snapshot import take_snapshot


def backtest_survey(
    inputs: SurveyInputs,
    progress: ProgressCallback,
    wave_count: int = 6,
    models: Sequence[ModelName] | None = None,
    seed: int | None = None,
) -> Backtest:
    """Backtest on the last `wave_count` closed waves. Tuned priors are ignored: they were selected on those waves."""
    model_names: list[BacktestModelName] = [inputs.survey.settings.forecast.model, *DEFAULT_MODELS]
    if models:
        model_names = [*models, "paper", "last-week"]
    with inputs.open_cache() as cache:
        return run_backtest(
            take_snapshot(inputs.survey),
            waves=wave_count,
            models=tuple(dict.fromkeys(model_names)),
            seed=DEFAULT_SEED if seed is None else seed,
            cache=cache,
            progress=progress,
        )


def tune_survey(inputs: SurveyInputs, progress: ProgressCallback) -> Tuning:
    """Tune and store the BART priors, and enqueue a refit if they changed."""
    with inputs.open_cache() as cache:
        tuning = tune_hyperparameters(take_snapshot(inputs.survey), seed=DEFAULT_SEED, cache=cache, progress=progress)
    with begin_transaction() as session:
        store_study(session, inputs.survey_id, TUNING, inputs.data_version, tuning)
        if tuning != inputs.tuning:
            mark_survey_changed(session, session.get_one(SurveyRow, inputs.survey_id))
    return tuning
