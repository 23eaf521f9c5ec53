"""Estimates the relative rate at which cases are attempted, by state and number of earlier attempts.

This is a Cox model whose time scale is the cumulative number of attempts within one interviewer's caseload.
"""

import numpy as np
import pandas as pd

from fieldcast.models.response.attempts import (
    APPOINTMENT,
    CLOSED,
    RESOLVED,
    STATE_COUNT,
    SUBSTATE_COUNT,
    build_sort_keys,
)
from fieldcast.models.response.history import TrainingHistory, WaveRecord
from fieldcast.models.stats.convergence import label_model, report_convergence

BAND_LOWER_BOUNDS = np.array([0, 1, 2, 3, 4, 6, 8, 11, 15, 20])
"""The minimum number of earlier attempts in each band."""
MAX_ATTEMPT_COUNT = 30
TRAINING_WAVE_COUNT = 2
MIN_ITERATIONS, MAX_ITERATIONS = 8, 100
# On the change of a log hazard in one iteration.
TOLERANCE = 0.05
PRIOR_ATTEMPTS = 5.0


@label_model("The model of which cases are attempted next")
def fit_attempt_priority(history: TrainingHistory) -> np.ndarray:
    """Return (state, earlier attempts): the hazard of an attempt relative to others in the same caseload."""
    spells, time_offset = [], 0
    for record in history.records[-TRAINING_WAVE_COUNT:]:
        start, end, *other_columns, duration = _build_spells(record)
        spells.append((start + time_offset, end + time_offset, *other_columns))
        time_offset += duration
    start, end, state, attempt_count, event = (np.concatenate(column) for column in zip(*spells, strict=True))
    band = np.searchsorted(BAND_LOWER_BOUNDS, attempt_count, side="right") - 1

    substate = np.arange(STATE_COUNT) % SUBSTATE_COUNT
    prior_hazard = np.select([substate == APPOINTMENT, substate == CLOSED], [2.0, 0.01], 1.0)
    state_hazard, band_hazard = prior_hazard, np.ones(len(BAND_LOWER_BOUNDS))
    for iteration_count in range(1, MAX_ITERATIONS + 1):
        previous_hazards = np.outer(state_hazard, band_hazard)
        hazard = state_hazard[state] * band_hazard[band]
        risk_set_hazard = np.cumsum(
            np.bincount(start, hazard, time_offset + 1) - np.bincount(end, hazard, time_offset + 1)
        )
        cumulative_baseline_hazard = np.concatenate([[0], np.cumsum(1 / np.maximum(risk_set_hazard, 1e-3))])
        exposure = cumulative_baseline_hazard[end] - cumulative_baseline_hazard[start]
        expected_events = np.bincount(state, exposure * band_hazard[band], STATE_COUNT)
        state_hazard = (np.bincount(state, event, STATE_COUNT) + PRIOR_ATTEMPTS * prior_hazard) / (
            expected_events + PRIOR_ATTEMPTS
        )
        band_hazard = _estimate_band_hazards(
            np.bincount(band, event, len(BAND_LOWER_BOUNDS)),
            np.bincount(band, exposure * state_hazard[state], len(BAND_LOWER_BOUNDS)),
        )
        converged = np.abs(np.log(np.outer(state_hazard, band_hazard) / previous_hazards)).max() < TOLERANCE
        if converged and iteration_count >= MIN_ITERATIONS:
            break
    report_convergence(converged)
    return np.outer(
        state_hazard,
        band_hazard[np.searchsorted(BAND_LOWER_BOUNDS, np.arange(MAX_ATTEMPT_COUNT + 1), side="right") - 1],
    )


def _estimate_band_hazards(event_counts: np.ndarray, exposures: np.ndarray) -> np.ndarray:
    """Return each band's hazard ratio, shrunk towards that of the previous band."""
    hazards = [1.0]
    for event_count, exposure in zip(event_counts, exposures, strict=True):
        hazards.append((event_count + 4 * PRIOR_ATTEMPTS * hazards[-1]) / (exposure + 4 * PRIOR_ATTEMPTS))
    return np.array(hazards[1:])


def _build_spells(record: WaveRecord) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    """Return each phase-one spell's start, end, state, attempt count and event flag, and the total duration.

    A spell is a case's wait for its next attempt.
    """
    wave, attempts = record.wave, record.attempts
    cases = wave.cases
    caseload_index = pd.Index(attempts.interviewers).get_indexer(cases["interviewer_id"])
    caseload_index[attempts.case] = attempts.interviewer
    caseload_index = np.zeros(len(cases), int) if has_shared_queue(record) else caseload_index + 1

    is_phase_one = ~attempts.in_phase_two
    time_keys = build_sort_keys(caseload_index[attempts.case], attempts.time)
    order = np.flatnonzero(is_phase_one)[np.argsort(time_keys[is_phase_one], kind="stable")]
    release_dates = cases["released_on"].fillna(pd.Timestamp(0)).to_numpy()
    entry_time = np.searchsorted(time_keys[order], build_sort_keys(caseload_index, release_dates))
    censoring_time = np.searchsorted(caseload_index[attempts.case[order]], caseload_index, side="right")
    end = censoring_time[attempts.case]
    end[order] = np.arange(len(order)) + 1

    is_first_attempt = np.diff(attempts.case, prepend=-1) != 0
    start = np.where(is_first_attempt, np.minimum(entry_time[attempts.case], end - is_phase_one), np.roll(end, 1))
    last_spell_start = entry_time.copy()
    last_spell_start[attempts.case] = end
    is_censored = (attempts.current.state != RESOLVED) & (cases["do_not_contact"].to_numpy() == 0)
    preceding, current = attempts.preceding, attempts.current
    return (
        np.concatenate([start, last_spell_start[is_censored]]),
        np.concatenate([end, censoring_time[is_censored]]),
        np.concatenate([preceding.state, current.state[is_censored]]),
        np.concatenate(
            [
                preceding.noncontacts + preceding.failed_contacts,
                (current.noncontacts + current.failed_contacts)[is_censored],
            ]
        ),
        np.concatenate([is_phase_one * 1.0, np.zeros(is_censored.sum())]),
        len(order),
    )


def has_shared_queue(record: WaveRecord) -> bool:
    """Return whether cases go to any free interviewer: over 30% of repeat attempts change interviewer."""
    attempts = record.attempts
    is_repeat = np.diff(attempts.case) == 0
    if is_repeat.sum() < 20:
        return bool(record.wave.cases["interviewer_id"].isna().all() and record.wave.assignments.empty)
    return bool((np.diff(attempts.interviewer) != 0)[is_repeat].mean() > 0.3)
