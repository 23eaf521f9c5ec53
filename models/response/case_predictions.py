"""The current state and predicted probabilities of each case in the current wave."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from fieldcast.models.fieldwork.dispositions import DispositionCode, compute_dispositions, sum_by_disposition
from fieldcast.models.fieldwork.rates import estimate_eligibility_rates
from fieldcast.models.response.attempts import (
    MEAN_NOVELTY,
    RESOLVED,
    SCREENED_OFFSET,
    build_history_terms,
    reopen_closed,
)
from fieldcast.models.response.history import TrainingHistory
from fieldcast.models.response.propensity import PropensityModels
from fieldcast.models.survey.snapshot import Snapshot


@dataclass(frozen=True)
class CasePredictions:
    """Per-case predictions. Each array has a row for each case of the wave."""

    status: pd.DataFrame
    """The result of `compute_dispositions`."""
    state: np.ndarray
    base_logits: dict[str, np.ndarray]
    """Each step's time-invariant logit: the intercept and the wave, covariate and interviewer effects."""
    next_attempt_probabilities: dict[str, np.ndarray]
    """Each step's conditional probability on the next attempt."""
    eligibility: np.ndarray
    release_week: np.ndarray
    """0 if already released."""

    @property
    def completion_probability(self) -> np.ndarray:
        """The probability that the next attempt completes the case's current stage."""
        probabilities = self.next_attempt_probabilities
        return probabilities["contact"] * np.where(
            self.state < SCREENED_OFFSET, probabilities["screening"], probabilities["interview"]
        )


def predict_cases(snapshot: Snapshot, history: TrainingHistory, propensity_models: PropensityModels) -> CasePredictions:
    record, wave = history.current, snapshot.wave
    status = compute_dispositions(wave, has_screener=history.has_screener, reissue=snapshot.settings.phase2.reissue)
    current, case_count = record.attempts.current, len(status)
    state = np.where(status["active"], reopen_closed(current.state), current.state)
    invariant_predictors = {
        "intercept": np.ones((case_count, 1)),
        "covariates": record.covariates,
        "interviewer": pd.Index(history.interviewers).get_indexer(status["owner"]),
        "wave": np.full(case_count, len(history.records) - 1),
    }
    varying_predictors = {
        "state": np.maximum(state, 0),
        "history": build_history_terms(current.noncontacts, current.failed_contacts).T,
        "phase_two": np.full((case_count, 1), wave.has_phase_two_started * 1.0),
        "novelty": wave.has_phase_two_started * (record.attempts.current_novelty[:, None] - MEAN_NOVELTY),
        "wave_phase_two": np.full(case_count, len(history.records) - 1 if wave.has_phase_two_started else -1),
    }
    base_logits = {step: model.predict(invariant_predictors) for step, model in propensity_models.fits.items()}
    probabilities = {
        step: expit(base_logits[step] + model.predict(varying_predictors))
        for step, model in propensity_models.fits.items()
    }

    code = status["disposition"].cat.codes.to_numpy()
    e_uh, e_uo = estimate_eligibility_rates(
        sum_by_disposition(status["disposition"], status["weight"].to_numpy()), history.has_screener
    )
    if history.has_screener:
        unscreened_eligibility = probabilities["eligibility"] * np.where(
            code == DispositionCode.UO, 1, e_uh / e_uo if e_uo else 1
        )
        eligibility = np.where(state < SCREENED_OFFSET, unscreened_eligibility, 1.0)
    else:
        eligibility = np.where(status["contacted"], 1.0, e_uh)
    eligibility = np.where(state == RESOLVED, wave.is_interviewed, eligibility)
    release_week = np.where(
        status["released"], 0, wave.to_week_numbers(wave.cases["released_on"].fillna(wave.start_date))
    )
    return CasePredictions(status, state, base_logits, probabilities, eligibility, release_week)
