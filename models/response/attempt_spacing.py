"""Discounts attempts that closely follow others on the same case, since absence is autocorrelated.

Each attempt gets an effectiveness, 1 with no recent attempts, and effort and noncontacts are counted in that
unit. An intensively worked small subsample therefore gains less than its attempt count suggests.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from fieldcast.models.response.attempts import (
    HISTORY_TERM_COUNT,
    STATE_COUNT,
    Attempts,
    build_history_terms,
    match_outcome_codes,
)
from fieldcast.models.stats.convergence import label_model
from fieldcast.models.stats.glm import Prior, fit_glm
from fieldcast.models.survey.case_status import CONTACT_OUTCOMES

MAX_TRAINING_ATTEMPTS = 60_000


@label_model("The model of repeated attempts on a case")
def discount_repeat_attempts(attempts_by_wave: list[Attempts]) -> list[Attempts]:
    contacts_by_wave = [match_outcome_codes(attempts.outcome, *CONTACT_OUTCOMES) for attempts in attempts_by_wave]
    columns_by_wave = [
        {
            "trend": np.column_stack(
                [np.ones(len(wave_attempts.case)), wave_attempts.recent_attempts, wave_attempts.in_phase_two]
            ),
            "history": build_history_terms(
                wave_attempts.preceding.noncontacts, wave_attempts.preceding.failed_contacts
            ).T,
            "state": wave_attempts.preceding.state,
        }
        for wave_attempts in attempts_by_wave
    ]
    columns = {
        term: np.concatenate([wave_columns[term] for wave_columns in columns_by_wave])[-MAX_TRAINING_ATTEMPTS:]
        for term in columns_by_wave[0]
    }
    priors = {
        "trend": Prior(3, [2.0, 0.1, 0.3]),
        "history": Prior(HISTORY_TERM_COUNT, 0.6),
        "state": Prior(STATE_COUNT, 0.8),
    }
    outcome = np.concatenate(contacts_by_wave)[-MAX_TRAINING_ATTEMPTS:]
    slope = fit_glm(columns, outcome * 1.0, priors, "binomial", tol=0.3)["trend"][1]
    base_logit = np.log((outcome.sum() + 1) / ((~outcome).sum() + 1))
    return [
        _apply_effectiveness(
            attempts, expit(base_logit + slope * attempts.recent_attempts) / expit(base_logit), ~is_contact
        )
        for attempts, is_contact in zip(attempts_by_wave, contacts_by_wave, strict=True)
    ]


def _apply_effectiveness(attempts: Attempts, effectiveness: np.ndarray, is_noncontact: np.ndarray) -> Attempts:
    increments = effectiveness * is_noncontact
    cumulative = np.append(0, np.cumsum(increments))[:-1]
    preceding_noncontacts = cumulative - cumulative[np.searchsorted(attempts.case, attempts.case)]
    current_noncontacts = np.bincount(attempts.case, increments, len(attempts.current.noncontacts))
    return replace(
        attempts,
        effectiveness=effectiveness,
        preceding=replace(attempts.preceding, noncontacts=preceding_noncontacts),
        current=replace(attempts.current, noncontacts=current_noncontacts),
    )
