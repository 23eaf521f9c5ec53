"""A semi-Markov model of the calls on a case, in which cases can be abandoned without any record of it.

After each call a case is either abandoned or called again after a delay. A long silence is evidence of abandonment,
so the two are estimated together, as a mixture cure model, by expectation maximisation.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fieldcast.models.completion.spells import CENSORED, INTERVIEW_CLASS, OUTCOME_CLASSES, STATE_COUNT, Spells

MAX_CALL_COUNT = 30
# Estimates are constant within these bins of a call's index, and of the days since the previous call.
CALL_BIN_STARTS = np.array([0, 1, 2, 3, 4, 6, 9, 13])
DELAY_BIN_STARTS = np.array([0, 1, 2, 4, 7, 14, 21, 28, 42])
EM_ITERATION_COUNT = 60
# The weight of a call in an earlier wave, relative to one in the current wave.
EARLIER_WAVE_WEIGHT = 0.15

# Each call bin is shrunk towards the one before it, times a decay. Prior weights are numbers of calls.
PRIOR_RECALL_PROBABILITIES = np.array([0.95, 0.9, 0.95, 0.95, 0.1, 0.02])
RECALL_PRIOR_WEIGHT, RECALL_DECAY = 10, 0.97
OUTCOME_PRIOR_WEIGHT, INTERVIEW_DECAY = 20, 0.9
PRIOR_DAILY_HAZARD, HAZARD_PRIOR_WEIGHT = 0.12, 50
# Without a floor on the hazard, an arbitrarily long delay could not be told from abandonment.
MIN_DAILY_HAZARD = 0.07


@dataclass(frozen=True)
class CallProcess:
    """The fitted process. A state is the outcome class of the latest call, whose index is the second axis."""

    first_outcome_probabilities: np.ndarray
    """(outcome class,)."""
    outcome_probabilities: np.ndarray
    """(state, call index, outcome class) for the next call."""
    recall_probabilities: np.ndarray
    """(state, call index): the probability that the case is not abandoned."""
    delay_survival: np.ndarray
    """(state, day): the probability that a case which is not abandoned waits at least that many days."""


def fit_call_process(spells_by_wave: Sequence[Spells], max_days: int) -> CallProcess:
    """Fit the process to the current wave, which is last, and earlier ones. Delays are tabulated to `max_days`."""
    wave_weights = [EARLIER_WAVE_WEIGHT] * (len(spells_by_wave) - 1) + [1.0]
    weight = np.repeat(wave_weights, [len(spells.case) for spells in spells_by_wave])
    state, call_index, next_class, duration = (
        np.concatenate([getattr(spells, name) for spells in spells_by_wave])
        for name in ("outcome_class", "call_index", "next_class", "duration_days")
    )
    first_counts = np.bincount(state[call_index == 0], weight[call_index == 0], len(OUTCOME_CLASSES)) + 1e-3
    first_probabilities = first_counts / first_counts.sum()

    is_open, is_censored = state < STATE_COUNT, next_class == CENSORED
    call_bin, duration = _find_bins(CALL_BIN_STARTS, call_index), duration.clip(0, max_days - 1)

    def tabulate(mask: np.ndarray, column: np.ndarray, column_count: int) -> np.ndarray:
        table = np.zeros((STATE_COUNT, len(CALL_BIN_STARTS), column_count))
        np.add.at(table, (state[mask], call_bin[mask], column[mask]), weight[mask])
        return table

    recall_probabilities, delay_survival = _fit_cure_model(
        tabulate(is_open & ~is_censored, duration, max_days), tabulate(is_open & is_censored, duration, max_days)
    )
    outcome_counts = tabulate(is_open & ~is_censored, next_class, len(OUTCOME_CLASSES))
    bin_by_call = _find_bins(CALL_BIN_STARTS, np.arange(MAX_CALL_COUNT))
    return CallProcess(
        first_probabilities,
        _estimate_outcome_probabilities(outcome_counts, first_probabilities)[:, bin_by_call],
        recall_probabilities[:, bin_by_call],
        delay_survival,
    )


def _fit_cure_model(recall_counts: np.ndarray, censored_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return recall probabilities and the delay's survival function, from (state, call bin, day) spell counts."""
    day_count = recall_counts.shape[2]
    bin_by_day = _find_bins(DELAY_BIN_STARTS, np.arange(day_count))
    bin_matrix = bin_by_day[:, None] == np.arange(len(DELAY_BIN_STARTS))
    spell_counts, event_counts = (recall_counts + censored_counts).sum(axis=2), recall_counts.sum(axis=1)
    recall = np.full(spell_counts.shape, 0.8)
    survival = np.tile((1 - PRIOR_DAILY_HAZARD) ** np.arange(day_count + 1), (STATE_COUNT, 1))
    for _ in range(EM_ITERATION_COUNT):
        p_waiting = recall[:, :, None] * survival[:, None, :-1]
        waiting_counts = censored_counts * p_waiting / (p_waiting + 1 - recall[:, :, None])

        recalled_counts, prior = (recall_counts + waiting_counts).sum(axis=2), PRIOR_RECALL_PROBABILITIES
        for call_bin in range(len(CALL_BIN_STARTS)):
            recall[:, call_bin] = (recalled_counts[:, call_bin] + RECALL_PRIOR_WEIGHT * prior) / (
                spell_counts[:, call_bin] + RECALL_PRIOR_WEIGHT
            )
            prior = RECALL_DECAY * recall[:, call_bin]

        exit_counts = waiting_counts.sum(axis=1)
        at_risk = (event_counts + exit_counts)[:, ::-1].cumsum(axis=1)[:, ::-1] - exit_counts
        events, exposure = event_counts @ bin_matrix, at_risk @ bin_matrix
        pooled_hazard = (events.sum(axis=0) + HAZARD_PRIOR_WEIGHT * PRIOR_DAILY_HAZARD) / (
            exposure.sum(axis=0) + HAZARD_PRIOR_WEIGHT
        )
        hazard = (events + HAZARD_PRIOR_WEIGHT * pooled_hazard) / (exposure + HAZARD_PRIOR_WEIGHT)
        survival[:, 1:] = np.cumprod(1 - np.maximum(hazard, MIN_DAILY_HAZARD)[:, bin_by_day], axis=1)
    return recall, survival


def _estimate_outcome_probabilities(counts: np.ndarray, first_probabilities: np.ndarray) -> np.ndarray:
    """Normalise (state, call bin, outcome class) counts, shrinking each bin towards the one before it."""
    probabilities = np.zeros(counts.shape)
    prior = counts.sum(axis=1) + 5 * first_probabilities
    for call_bin in range(counts.shape[1]):
        posterior = counts[:, call_bin] + OUTCOME_PRIOR_WEIGHT * prior / prior.sum(axis=1, keepdims=True)
        probabilities[:, call_bin] = posterior / posterior.sum(axis=1, keepdims=True)
        prior = probabilities[:, call_bin].copy()
        prior[:, INTERVIEW_CLASS] *= INTERVIEW_DECAY
    return probabilities


def _find_bins(bin_starts: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.searchsorted(bin_starts, values, "right") - 1
