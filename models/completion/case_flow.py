"""Each case's expected interviews and calls to the end of the planned design, by backward induction."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import toeplitz

from fieldcast.models.completion.call_process import MAX_CALL_COUNT, CallProcess, fit_call_process
from fieldcast.models.completion.curves import compute_release_days
from fieldcast.models.completion.spells import (
    ACTIVE_STATE_COUNT,
    INTERVIEW_CLASS,
    OUTCOME_CLASSES,
    STATE_COUNT,
    Spells,
    build_spells,
    get_switch_day,
)
from fieldcast.models.survey.case_status import compute_case_status, compute_phase_two_selection
from fieldcast.models.survey.wave import Wave

# The quantities that are accumulated, as indices of the last axis of every value array.
INTERVIEWS, PHASE_ONE_CALLS, PHASE_TWO_CALLS = range(3)
QUANTITY_COUNT = 3
# A phase's first calls fall off with this power of the time that is left.
START_CURVE_POWER = 3
PRIOR_START_PROBABILITY, START_PRIOR_WEIGHT = 0.97, 20


@dataclass(frozen=True)
class _Phase:
    """The expected quantities from a point in one phase of `day_count` days to the end of the wave."""

    process: CallProcess
    day_count: int
    call_quantity: int
    terminal_values: np.ndarray
    """(state, call index, quantity): for a case that is unresolved at the end of the phase."""
    untried_terminal_values: np.ndarray
    """(quantity,): for a case that is never called in the phase."""

    @cached_property
    def call_values(self) -> tuple[np.ndarray, np.ndarray]:
        """Values just before a first call, (day, quantity), and a later one, (state, call index, day, quantity)."""
        process, day_count = self.process, self.day_count
        delay_probabilities = -np.diff(process.delay_survival[:, : day_count + 1])
        # (state, day of a call, day of the next call).
        delay_matrices = np.array([np.triu(toeplitz(row)) for row in delay_probabilities])
        p_recall_in_time = delay_matrices.sum(axis=2)[:, :, None]

        def compute_call_value(outcome_probabilities: np.ndarray, values_after_call: np.ndarray) -> np.ndarray:
            values = np.tensordot(outcome_probabilities[..., :STATE_COUNT], values_after_call, 1)
            values[..., INTERVIEWS] += outcome_probabilities[..., [INTERVIEW_CLASS]]
            values[..., self.call_quantity] += 1
            return values

        values = np.zeros((STATE_COUNT, MAX_CALL_COUNT, day_count, QUANTITY_COUNT))
        values_after_call = np.zeros((STATE_COUNT, day_count, QUANTITY_COUNT))
        for call_index in reversed(range(MAX_CALL_COUNT)):
            values[:, call_index] = compute_call_value(process.outcome_probabilities[:, call_index], values_after_call)
            recall = process.recall_probabilities[:, call_index, None, None]
            values_after_call = (
                recall * (delay_matrices @ values[:, call_index])
                + (1 - recall * p_recall_in_time) * self.terminal_values[:, call_index, None]
            )
        return compute_call_value(process.first_outcome_probabilities, values_after_call), values

    def compute_waiting_values(
        self, state: np.ndarray, call_index: np.ndarray, idle_days: np.ndarray, today: int
    ) -> np.ndarray:
        """Return (case, quantity) on day `today` for cases whose latest call was `idle_days` earlier in this phase."""
        (state, call_index, idle_days), inverse = np.unique([state, call_index, idle_days], axis=1, return_inverse=True)
        recall = self.process.recall_probabilities[state, call_index, None]
        survival = self.process.delay_survival[
            state[:, None], idle_days[:, None] + np.arange(self.day_count - today + 1)
        ]
        p_call = -np.diff(survival) * recall / (recall * survival[:, :1] + 1 - recall)
        values = np.einsum("cd,cdq->cq", p_call, self.call_values[1][state, call_index, today:])
        return (values + (1 - p_call.sum(axis=1, keepdims=True)) * self.terminal_values[state, call_index])[inverse]

    def compute_start_probabilities(self, p_start: float, release_day: np.ndarray, today: int) -> np.ndarray:
        """Return (case, day): when a case gets its first call of the phase, given that it had none before `today`."""
        days_left = self.day_count - np.arange(self.day_count + 1)
        survival = np.minimum(days_left / np.maximum(self.day_count - release_day[:, None], 1), 1) ** START_CURVE_POWER
        p_call = -np.diff(survival) * (np.arange(self.day_count) >= today)
        return p_start * p_call / (p_start * survival[:, [today]] + 1 - p_start)

    def compute_untried_values(
        self, p_start: float, release_day: np.ndarray, today: int, min_reach: float = 0.0
    ) -> np.ndarray:
        """Return (case, quantity) on day `today` for uncalled cases, of which at least `min_reach` will be called."""
        release_day, inverse = np.unique(release_day, return_inverse=True)
        p_call = self.compute_start_probabilities(p_start, release_day, today)
        reach = p_call.sum(axis=1, keepdims=True)
        p_call *= np.maximum(min_reach / np.maximum(reach, 1e-12), 1)
        values = p_call @ self.call_values[0] + np.outer(1 - p_call.sum(axis=1), self.untried_terminal_values)
        return values[inverse]


def forecast_case_flow(wave: Wave, earlier_waves: Sequence[Wave], reissue: tuple[str, ...]) -> np.ndarray:
    """Return (case, quantity): the expected remaining interviews and calls of each case of the open `wave`."""
    earlier_spells, spells = [build_spells(earlier_wave) for earlier_wave in earlier_waves], build_spells(wave)
    process = fit_call_process([*earlier_spells, spells], 7 * max(other.weeks for other in (*earlier_waves, wave)) + 1)
    p_first_call, p_phase_two_call = _estimate_start_probabilities(wave, earlier_waves, earlier_spells, reissue)
    switch_day, today, release_day = get_switch_day(wave), 7 * wave.completed_weeks, compute_release_days(wave)

    zero_values = np.zeros((STATE_COUNT, MAX_CALL_COUNT, QUANTITY_COUNT))
    phase_two = _Phase(process, 7 * wave.weeks - switch_day, PHASE_TWO_CALLS, zero_values, zero_values[0, 0])
    phase_two_today = max(today - switch_day, 0)
    # For a selected case that has had no phase-two call yet.
    selected_values, untried_selected_values = zero_values, zero_values[0, 0]
    if phase_two.day_count:
        (p_call,) = phase_two.compute_start_probabilities(p_phase_two_call, np.zeros(1), phase_two_today)
        untried_selected_values, selected_values = (p_call @ values for values in phase_two.call_values)

    status = compute_case_status(wave, reissue=reissue)
    is_waiting = spells.is_latest & (spells.outcome_class < STATE_COUNT)
    case, state = spells.case[is_waiting], spells.outcome_class[is_waiting]
    call_index, idle_days = spells.call_index[is_waiting].clip(max=MAX_CALL_COUNT - 1), spells.duration_days[is_waiting]
    is_untried = status["outcome"].isna().to_numpy()
    values = np.zeros((len(wave.cases), QUANTITY_COUNT))
    if wave.has_phase_two_started:
        is_selected, is_restarted = status["selected"].to_numpy(), spells.is_phase_two[is_waiting]
        values[is_untried & is_selected] = untried_selected_values
        values[case] = selected_values[state, call_index] * is_selected[case, None]
        values[case[is_restarted]] = phase_two.compute_waiting_values(
            state[is_restarted], call_index[is_restarted], idle_days[is_restarted], phase_two_today
        )
    else:
        is_reissued = [np.isin(outcomes, reissue).any() for outcomes in OUTCOME_CLASSES[ACTIVE_STATE_COUNT:STATE_COUNT]]
        p_selected = wave.phase2_fraction * np.array([True] * ACTIVE_STATE_COUNT + is_reissued)
        phase_one = _Phase(
            process,
            switch_day,
            PHASE_ONE_CALLS,
            p_selected[:, None, None] * selected_values,
            wave.phase2_fraction * untried_selected_values,
        )
        values[is_untried] = phase_one.compute_untried_values(
            p_first_call,
            release_day[is_untried],
            today,
            _estimate_min_reach(wave, spells, (is_untried & (release_day < today)).sum()),
        )
        values[case] = phase_one.compute_waiting_values(state, call_index, idle_days, today)

    # Cases released during phase two are not subsampled.
    is_late = is_untried & (release_day > switch_day)
    if phase_two.day_count:
        values[is_late] = phase_two.compute_untried_values(
            p_first_call, release_day[is_late] - switch_day, phase_two_today
        )
    return values * ((wave.cases["do_not_contact"].to_numpy() == 0) & (release_day < 7 * wave.weeks))[:, None]


def _estimate_start_probabilities(
    wave: Wave, earlier_waves: Sequence[Wave], earlier_spells: Sequence[Spells], reissue: tuple[str, ...]
) -> tuple[float, float]:
    """Return the probabilities that a released case is ever called, and that a selected case is in phase two.

    With no earlier phase two, a small subsample is assumed to be worked in full, and a whole pool by half.
    """
    call_counts = START_PRIOR_WEIGHT * np.array([PRIOR_START_PROBABILITY, 1 - wave.phase2_fraction / 2])
    case_counts = np.full(2, START_PRIOR_WEIGHT, float)
    for earlier_wave, spells in zip(earlier_waves, earlier_spells, strict=True):
        call_counts[0] += spells.is_latest.sum()
        case_counts[0] += max(
            (compute_release_days(earlier_wave) < 7 * earlier_wave.weeks).sum(), spells.is_latest.sum()
        )
        if earlier_wave.has_phase_two_started:
            is_selected = compute_phase_two_selection(earlier_wave, reissue)[0]
            call_counts[1] += is_selected[spells.case[spells.is_latest & spells.is_phase_two]].sum()
            case_counts[1] += is_selected.sum()
    p_first_call, p_phase_two_call = call_counts / case_counts
    return float(p_first_call), float(p_phase_two_call)


def _estimate_min_reach(wave: Wave, spells: Spells, untried_count: int) -> float:
    """Return the fraction of the released, uncalled cases that phase one reaches at last week's rate of first calls."""
    first_call_count = ((spells.call_index == 0) & (spells.day >= 7 * (wave.completed_weeks - 1))).sum()
    return min(first_call_count * (get_switch_day(wave) / 7 - wave.completed_weeks) / max(untried_count, 1), 1.0)
