"""Holdout validation of the propensity models, interviewer effects, and key-variable bias estimates."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import pandas as pd
from scipy.special import expit

from fieldcast.models.cache import Cache
from fieldcast.models.estimate import Estimate
from fieldcast.models.response.attempts import SCREENED_OFFSET, match_outcome_codes
from fieldcast.models.response.fitting import fit_response_models
from fieldcast.models.response.history import TrainingHistory
from fieldcast.models.response.key_variable_predictions import KeyVariableBias, estimate_nonresponse_bias
from fieldcast.models.response.propensity import AttemptTable, PropensityModels, build_risk_sets, fit_step_model
from fieldcast.models.response.sample_moments import compute_sample_moments
from fieldcast.models.stats.convergence import append_convergence_notes
from fieldcast.models.survey.snapshot import Snapshot

Stage = Literal["contact", "screening", "eligibility", "interview"]
MAX_HOLDOUT_WEEKS = 3
MAX_BIN_COUNT = 10
MIN_ATTEMPTS_PER_BIN = 40
DRAW_COUNT = 1000


@dataclass(frozen=True)
class CalibrationBin:
    """Mean predicted and observed rates in one quantile bin of the predictions."""

    attempts: int
    predicted: float
    observed: float


@dataclass(frozen=True)
class StageValidation:
    """Calibration and discrimination of one stage's model on the latest weeks, held out from its fit."""

    stage: Stage
    tested_on: str
    attempts: int
    predicted: float
    observed: float
    auc: float | None
    bins: list[CalibrationBin]


@dataclass(frozen=True)
class InterviewerEffect:
    """One interviewer's counts in the current wave, and effects estimated from all training waves.

    Effects are adjusted for case mix; 1 is average.
    """

    interviewer_id: str
    attempts: int
    interviews: int
    expected_interviews: float
    """The expected interviews of an average interviewer on the same attempts."""
    contact: Estimate
    """An odds ratio, as are `screening` and `interview`."""
    screening: Estimate | None
    interview: Estimate
    productivity: Estimate
    """Interviews per attempt, relative to the average interviewer."""


@dataclass(frozen=True)
class ResponseDiagnostics:
    """The diagnostics of the response models fitted to one snapshot."""

    stages: list[StageValidation]
    interviewers: list[InterviewerEffect]
    key_variables: list[KeyVariableBias]
    notes: list[str]


@append_convergence_notes
def compute_response_diagnostics(snapshot: Snapshot, cache: Cache | None = None) -> ResponseDiagnostics:
    history, table, propensity_models, case_predictions, key_variable_models = fit_response_models(snapshot, cache)
    weight = case_predictions.status["weight"].to_numpy()[snapshot.wave.responses.index]
    stages = validate_stage_models(history, table)
    return ResponseDiagnostics(
        stages=stages,
        interviewers=_estimate_interviewer_effects(history, table, propensity_models),
        key_variables=estimate_nonresponse_bias(
            key_variable_models, compute_sample_moments(history, case_predictions), weight
        ),
        notes=[] if stages else ["The models can be checked on later weeks once there are two weeks of calls."],
    )


def validate_stage_models(history: TrainingHistory, table: AttemptTable) -> list[StageValidation]:
    """Refit each stage's model without the last third of the weeks (one to three) and score it on them."""
    wave_index = table.columns["wave"]
    if not len(wave_index):
        return []
    is_latest_wave = wave_index == wave_index[-1]
    last_week = int(table.week[is_latest_wave].max())
    first_week = last_week + 1 - int(np.clip(last_week // 3, 1, MAX_HOLDOUT_WEEKS))
    is_holdout = is_latest_wave & (table.week >= first_week)
    weeks_text = f"week {last_week}" if first_week == last_week else f"weeks {first_week} to {last_week}"
    tested_on = f"{weeks_text} of wave {history.records[wave_index[-1]].wave.name}"
    validations, risk_sets = [], build_risk_sets(table, history.has_screener)
    for stage in get_args(Stage):
        at_risk, has_event = risk_sets[stage]
        if (at_risk & is_holdout).any() and (at_risk & ~is_holdout).any():
            model = fit_step_model(stage, history, table, at_risk & ~is_holdout, has_event)
            predicted = expit(model.predict(table.select_rows(at_risk & is_holdout)))
            observed = has_event[at_risk & is_holdout]
            validations.append(_score_predictions(stage, tested_on, predicted, observed))
    return validations


def compute_auc(predicted: np.ndarray, observed: np.ndarray) -> float | None:
    """Return the area under the ROC curve (Mann-Whitney), or None if only one class is observed."""
    positive_count, negative_count = observed.sum(), (~observed).sum()
    if not positive_count or not negative_count:
        return None
    ranks = pd.Series(predicted).rank().to_numpy()
    return float((ranks[observed].mean() - (positive_count + 1) / 2) / negative_count)


def _score_predictions(stage: Stage, tested_on: str, predicted: np.ndarray, observed: np.ndarray) -> StageValidation:
    bins = np.array_split(np.argsort(predicted), np.clip(len(predicted) // MIN_ATTEMPTS_PER_BIN, 1, MAX_BIN_COUNT))
    return StageValidation(
        stage=stage,
        tested_on=tested_on,
        attempts=len(predicted),
        predicted=float(predicted.mean()),
        observed=float(observed.mean()),
        auc=compute_auc(predicted, observed),
        bins=[
            CalibrationBin(len(bin_indices), float(predicted[bin_indices].mean()), float(observed[bin_indices].mean()))
            for bin_indices in bins
        ],
    )


def _estimate_interviewer_effects(
    history: TrainingHistory, table: AttemptTable, propensity_models: PropensityModels
) -> list[InterviewerEffect]:
    is_current_wave = table.columns["wave"] == len(history.records) - 1
    columns, fits = table.select_rows(is_current_wave), propensity_models.fits
    case_columns = {term: values for term, values in columns.items() if term != "interviewer"}
    base_probability = {stage: expit(fits[stage].predict(case_columns)) for stage in get_args(Stage)}
    is_screened = columns["state"] >= SCREENED_OFFSET
    expected_interviews = propensity_models.predict_interview_probability(case_columns)
    is_interview = match_outcome_codes(table.outcome[is_current_wave], "interview", "partial")
    normal_draws = dict(
        zip(("contact", "screening", "interview"), np.random.default_rng(0).normal(size=(3, DRAW_COUNT)), strict=True)
    )
    effect_sd = {stage: fits[stage].get_coefficient_sd("interviewer") for stage in normal_draws}

    effects = []
    for interviewer_index in np.unique(columns["interviewer"]):
        is_by_interviewer = columns["interviewer"] == interviewer_index
        odds_ratio = {
            stage: np.exp(
                fits[stage]["interviewer"][interviewer_index]
                + effect_sd[stage][interviewer_index] * normal_draws[stage]
            )
            for stage in normal_draws
        }
        risk_ratio = {
            stage: odds_ratio[stage] / (1 + base_probability[stage][is_by_interviewer].mean() * (odds_ratio[stage] - 1))
            for stage in normal_draws
        }
        # Attempts per interview are the sum of those before and after screening.
        screened_fraction = is_screened[is_by_interviewer].mean()
        relative_attempts = (
            (1 - screened_fraction) / risk_ratio["screening"] + screened_fraction / risk_ratio["interview"]
        ) / risk_ratio["contact"]
        effects.append(
            InterviewerEffect(
                interviewer_id=history.interviewers[interviewer_index],
                attempts=int(is_by_interviewer.sum()),
                interviews=int(is_interview[is_by_interviewer].sum()),
                expected_interviews=float(expected_interviews[is_by_interviewer].sum()),
                contact=Estimate.from_draws(odds_ratio["contact"]),
                screening=Estimate.from_draws(odds_ratio["screening"]) if history.has_screener else None,
                interview=Estimate.from_draws(odds_ratio["interview"]),
                productivity=Estimate.from_draws(1 / relative_attempts),
            )
        )
    return effects
