"""Cohort Markov chain for the expected number of cases in each state.

The chain is indexed by cumulative effort, not by time. One run therefore serves every draw of the hours and
every subsampling fraction: each interpolates the chain at its own effort per case.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from fieldcast.models.response.attempts import (
    APPOINTMENT,
    CLOSED,
    CONCERN,
    CONTACTED,
    MEAN_NOVELTY,
    NOT_REACHED,
    NOVELTY_DECAY,
    SCREENED_OFFSET,
    STATE_COUNT,
    SUBSTATE_COUNT,
    UNTRIED,
    build_history_terms,
)

# The rows of a `case_counts` array: the case states, then the three absorbing states.
INTERVIEWED, INELIGIBLE, VACANT = STATE_COUNT, STATE_COUNT + 1, STATE_COUNT + 2
ROW_COUNT = STATE_COUNT + 3
SUBSTATE_BY_STATE = np.arange(STATE_COUNT) % SUBSTATE_COUNT
IS_ACTIVE = np.append(SUBSTATE_BY_STATE != CLOSED, [False] * 3)

# Step sizes are in attempts per open case.
MAX_FIRST_STEP_SIZE, MAX_STEP_SIZE = 0.5, 1.0
STEP_GROWTH_FACTOR = 1.15
MAX_STEP_COUNT = 70
EPSILON = np.float32(1e-12)


@dataclass(frozen=True)
class LogitModel:
    """The coefficients of one step's logistic regression, on the logit scale."""

    cohort_effects: np.ndarray
    state_effects: np.ndarray
    history_slopes: np.ndarray
    phase_two_effect: float
    phase_two_sd: float
    novelty_slope: float


@dataclass(frozen=True)
class TransitionModel:
    """Transition parameters. Cohorts are sorted by caseload group: the cases of one or more interviewers."""

    logit_models: dict[str, LogitModel]
    failed_contact_probabilities: np.ndarray
    immediate_interview_probability: float
    attempt_priority: np.ndarray
    effort_per_interview: float
    has_screener: bool
    caseload_group: np.ndarray
    """(cohort,): the index of each cohort's caseload group."""
    novelty: np.ndarray
    """(cohort,): the remaining novelty of the phase-two protocol, from 1 down to 0."""

    @cached_property
    def caseload_group_starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.caseload_group, prepend=-1))

    def count_open_cases(self, case_counts: np.ndarray) -> np.ndarray:
        """Sum (row, ..., cohort) `case_counts` over the active states, giving (..., caseload group)."""
        return self.sum_by_caseload_group(case_counts[IS_ACTIVE].sum(axis=0))

    def sum_by_caseload_group(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.caseload_group_starts, axis=-1)


@dataclass(frozen=True)
class ChainState:
    """The distribution of cases over states. The effect axis indexes values of the phase-two effect."""

    case_counts: np.ndarray
    """(row, effect, cohort): the expected number of cases."""
    history_totals: np.ndarray
    """(2, state, effect, cohort): the total noncontacts and failed contacts of those cases."""


class MarkovChain:
    """A chain that is extended lazily, for several values of the phase-two effect at once.

    `logit_shifts` has each model's logit offset for each effect; `novelty_slopes` has its coefficient on novelty.
    """

    def __init__(
        self,
        transitions: TransitionModel,
        initial_state: ChainState,
        logit_shifts: dict[str, np.ndarray],
        novelty_slopes: dict[str, float],
        first_step_size: float,
    ) -> None:
        self.transitions = transitions
        self.states = [
            ChainState(initial_state.case_counts.astype(np.float32), initial_state.history_totals.astype(np.float32))
        ]
        self.open_cases = [transitions.count_open_cases(initial_state.case_counts)]
        self.effort = [np.zeros_like(self.open_cases[0])]
        self.interviews = [np.zeros_like(self.open_cases[0])]
        self.attempts = [np.zeros_like(self.states[0].case_counts[0])]
        self._step_size = min(first_step_size, MAX_FIRST_STEP_SIZE)
        self._logits = {}
        for step, model in transitions.logit_models.items():
            logits = model.state_effects[:, None, None] + logit_shifts[step][:, None] + model.cohort_effects
            self._logits[step] = logits.astype(np.float32)
        self._history_slopes = np.array(
            [model.history_slopes for model in transitions.logit_models.values()], np.float32
        )
        self._novelty_slopes, self._novelty = novelty_slopes, transitions.novelty.astype(np.float32)
        self._priority = transitions.attempt_priority.astype(np.float32)
        self._transition_tensor = _build_transition_tensor(transitions.failed_contact_probabilities)
        # Without a screener, no case is in an unscreened state.
        self._used_states = slice(0 if transitions.has_screener else SCREENED_OFFSET, STATE_COUNT)

    def extend_to(self, effort: np.ndarray) -> None:
        """Advance until each (effect, caseload group) has received `effort` or has at most 2% of its cases open."""
        while len(self.states) < 2 or (
            len(self.states) < MAX_STEP_COUNT
            and ((self.effort[-1] < effort) & (self.open_cases[-1] > 0.02 * self.open_cases[0])).any()
        ):
            self._advance()

    def _advance(self) -> None:
        transitions, current, used_states = self.transitions, self.states[-1], self._used_states
        case_counts, history_totals = current.case_counts[used_states], current.history_totals[:, used_states]
        noncontacts, failed_contacts = history_totals / (case_counts + EPSILON)
        history_effects = _contract(self._history_slopes, build_history_terms(noncontacts, failed_contacts), 1)
        history_logits = dict(zip(transitions.logit_models, history_effects, strict=True))

        def compute_probability(step: str, states: slice = slice(None)) -> np.ndarray:
            logit = self._logits[step][used_states][states] + history_logits[step][states]
            if step in self._novelty_slopes:
                logit += self._novelty_slopes[step] * (self._novelty - MEAN_NOVELTY)
            return expit(logit)

        p_attempt = self._allocate_attempts(case_counts, noncontacts + failed_contacts)
        p_contact = p_attempt * compute_probability("contact")
        p_noncontact = p_attempt - p_contact
        unreached_states = slice(UNTRIED, NOT_REACHED + 1)
        unscreened_states = slice(0, SUBSTATE_COUNT)
        screened_states = slice(-SUBSTATE_COUNT, None)
        p_vacant = p_noncontact[unreached_states] * compute_probability("vacancy", unreached_states)
        p_noncontact[unreached_states] -= p_vacant
        p_final_noncontact = p_noncontact * compute_probability("giving_up")

        updated = ChainState(current.case_counts.copy(), current.history_totals.copy())
        p_interview = p_contact[screened_states] * compute_probability("interview", screened_states)
        p_contact[screened_states] -= p_interview
        interviews = (p_interview * case_counts[screened_states]).sum(axis=0)
        if transitions.has_screener:
            p_screened = p_contact[unscreened_states] * compute_probability("screening", unscreened_states)
            p_contact[unscreened_states] -= p_screened
            p_eligible = p_screened * compute_probability("eligibility", unscreened_states)
            updated.case_counts[INELIGIBLE] += ((p_screened - p_eligible) * case_counts[unscreened_states]).sum(axis=0)
            eligible_count = (p_eligible * case_counts[unscreened_states]).sum(axis=0)
            eligible_history = (p_eligible * history_totals[:, unscreened_states]).sum(axis=1)
            p_immediate = transitions.immediate_interview_probability
            interviews += p_immediate * eligible_count
            updated.case_counts[SCREENED_OFFSET + NOT_REACHED] += (1 - p_immediate) * eligible_count
            updated.history_totals[:, SCREENED_OFFSET + NOT_REACHED] += (1 - p_immediate) * eligible_history
        p_refusal = p_contact * compute_probability("refusal")

        # The probability of each of the four transitions from each state. History totals move with the cases.
        flow_probabilities = np.stack(
            [p_noncontact - p_final_noncontact, p_final_noncontact, p_contact - p_refusal, p_refusal]
        )
        transition_matrix = self._transition_tensor[:, :, used_states].reshape(ROW_COUNT, -1)
        case_flows = flow_probabilities * case_counts
        updated.case_counts[...] += _contract(transition_matrix, case_flows)
        updated.case_counts[used_states] -= p_attempt * case_counts
        for counter_index, incrementing_flows in enumerate((slice(0, 2), slice(2, 4))):
            history_flows = flow_probabilities * history_totals[counter_index]
            history_flows[incrementing_flows] += case_flows[incrementing_flows]
            updated.history_totals[counter_index] += _contract(transition_matrix[:STATE_COUNT], history_flows)
        updated.history_totals[:, used_states] -= p_attempt * history_totals
        updated.case_counts[VACANT] += (p_vacant * case_counts[unreached_states]).sum(axis=0)
        updated.case_counts[INTERVIEWED] += interviews
        np.maximum(updated.case_counts, 0, out=updated.case_counts)
        np.maximum(updated.history_totals, 0, out=updated.history_totals)

        interviews = transitions.sum_by_caseload_group(interviews)
        attempts = (p_attempt * case_counts).sum(axis=0)
        attempted_fraction = np.minimum(attempts / (current.case_counts[IS_ACTIVE].sum(axis=0) + EPSILON), 1)
        self._novelty = self._novelty * (1 - (1 - NOVELTY_DECAY) * attempted_fraction)
        self.attempts.append(self.attempts[-1] + attempts)
        self.states.append(updated)
        self.open_cases.append(transitions.count_open_cases(updated.case_counts))
        self.interviews.append(self.interviews[-1] + interviews)
        self.effort.append(
            self.effort[-1]
            + transitions.sum_by_caseload_group(attempts)
            + transitions.effort_per_interview * interviews
            + 1e-4
        )
        self._step_size = min(self._step_size * STEP_GROWTH_FACTOR, MAX_STEP_SIZE)

    def _allocate_attempts(self, case_counts: np.ndarray, attempt_counts: np.ndarray) -> np.ndarray:
        """Return each state's attempt probability (at most 1), by priority within its caseload group."""
        column_count = self._priority.shape[1]
        column = np.minimum(attempt_counts + 0.5, column_count - 1).astype(np.intp)
        priority = self._priority.take(column + column_count * np.arange(STATE_COUNT)[self._used_states, None, None])
        total_priority = self.transitions.sum_by_caseload_group((priority * case_counts).sum(axis=0))
        rate = self._step_size * self.open_cases[-1] / (total_priority + EPSILON)
        return np.minimum(priority * rate[:, self.transitions.caseload_group].astype(np.float32), 1)


def _contract(matrix: np.ndarray, values: np.ndarray, axis_count: int = 2) -> np.ndarray:
    """Contract `matrix` with the leading axes of `values`; faster than `np.tensordot` on small arrays."""
    return (matrix @ values.reshape(matrix.shape[1], -1)).reshape(-1, *values.shape[axis_count:])


def _build_transition_tensor(failed_contact_probabilities: np.ndarray) -> np.ndarray:
    """Return (to row, transition, from state) for noncontact, final noncontact, failed contact and refusal."""
    state = np.arange(STATE_COUNT)
    stage_offset, is_reluctant = state - SUBSTATE_BY_STATE, SUBSTATE_BY_STATE >= CONCERN
    state_after_contact = stage_offset + np.where(is_reluctant, CONCERN, CONTACTED)
    tensor = np.zeros((ROW_COUNT, 4, STATE_COUNT), np.float32)
    tensor[np.where(SUBSTATE_BY_STATE <= NOT_REACHED, stage_offset + NOT_REACHED, state_after_contact), 0, state] = 1
    tensor[stage_offset + CLOSED, 1, state] = tensor[stage_offset + CLOSED, 3, state] = 1
    destination_rows = (state_after_contact, stage_offset + APPOINTMENT, stage_offset + CONCERN, INELIGIBLE)
    for outcome_index, row in enumerate(destination_rows):
        tensor[row, 2, state] += failed_contact_probabilities[:, outcome_index]
    return tensor
