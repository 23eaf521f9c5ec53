"""Fits all response models to a snapshot once, for the planner, the diagnostics and the case ranking."""

from typing import NamedTuple

from fieldcast.models.cache import Cache
from fieldcast.models.response.case_predictions import CasePredictions, predict_cases
from fieldcast.models.response.history import TrainingHistory, build_training_history
from fieldcast.models.response.key_variable_models import KeyVariableModels, fit_key_variable_models
from fieldcast.models.response.propensity import (
    AttemptTable,
    PropensityModels,
    build_attempt_table,
    fit_propensity_models,
)
from fieldcast.models.survey.snapshot import Snapshot


class ResponseModels(NamedTuple):
    """The training data, fitted models and per-case predictions of one snapshot."""

    history: TrainingHistory
    table: AttemptTable
    propensity_models: PropensityModels
    case_predictions: CasePredictions
    key_variable_models: KeyVariableModels


def fit_response_models(snapshot: Snapshot, cache: Cache | None = None) -> ResponseModels:
    def fit_models() -> ResponseModels:
        history = build_training_history(snapshot)
        table = build_attempt_table(history)
        propensity_models = fit_propensity_models(history, table)
        key_variable_models = fit_key_variable_models(snapshot, history.encoder, history.has_screener)
        return ResponseModels(
            history, table, propensity_models, predict_cases(snapshot, history, propensity_models), key_variable_models
        )

    return (cache or Cache()).memoize_latest("response", snapshot, fit_models)
