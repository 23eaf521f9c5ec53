"""Derives from call records each case's state before every attempt, and its current state.

An unresolved case's state combines a stage (unscreened or screened; always screened without a screener) and a
substate. Its history is two counts: noncontacts, and failed contacts (those that did not complete the stage).
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fieldcast.models.survey.case_status import CONTACT_OUTCOMES, compute_phase_two_selection
from fieldcast.models.survey.columns import FINAL_OUTCOMES, OUTCOMES, REOPENABLE_OUTCOMES, is_outcome_in
from fieldcast.models.survey.wave import Wave

UNTRIED, NOT_REACHED, CONTACTED, APPOINTMENT, CONCERN, CLOSED = range(6)
"""NOT_REACHED is attempted but not contacted at this stage; CONCERN lasts until an appointment or screening."""
SUBSTATE_COUNT = 6
STATE_COUNT = 2 * SUBSTATE_COUNT
SCREENED_OFFSET = SUBSTATE_COUNT
"""Added to a substate to give its state at the screened stage."""
RESOLVED = -1
HISTORY_TERM_COUNT = 4
RECENT_WINDOW_SECONDS = 4 * 24 * 3600
MAX_RECENT_ATTEMPTS = 8
# The factor by which each phase-two attempt multiplies novelty, and its typical mean over phase two.
NOVELTY_DECAY, MEAN_NOVELTY = 0.65, 0.4


@dataclass(frozen=True)
class CaseStates:
    """Parallel arrays of states and history counts."""

    state: np.ndarray
    """`RESOLVED` after a final outcome."""
    noncontacts: np.ndarray
    failed_contacts: np.ndarray


@dataclass(frozen=True)
class Attempts:
    """Interviewers' calls on unresolved cases, sorted by case and time, as parallel arrays."""

    case: np.ndarray
    week: np.ndarray
    time: np.ndarray
    interviewer: np.ndarray
    """An index into `interviewers`."""
    outcome: np.ndarray
    in_phase_two: np.ndarray
    recent_attempts: np.ndarray
    """The number of attempts on the same case in the previous four days."""
    effectiveness: np.ndarray
    """Contact probability relative to that of an attempt with no recent attempts."""
    preceding: CaseStates
    """A row for each attempt: its case's state immediately before it."""
    current: CaseStates
    """A row for each of the wave's cases."""
    interviewers: list[str]
    is_active: np.ndarray
    """(week, case): whether the case was active at the start of each complete week."""

    @property
    def novelty(self) -> np.ndarray:
        """1 at a case's first phase-two attempt, decaying geometrically with each later one."""
        preceding_count = np.cumsum(self.in_phase_two) - self.in_phase_two
        return NOVELTY_DECAY ** (preceding_count - preceding_count[np.searchsorted(self.case, self.case)])

    @property
    def current_novelty(self) -> np.ndarray:
        return NOVELTY_DECAY ** np.bincount(self.case, self.in_phase_two, len(self.current.state))


def match_outcome_codes(codes: np.ndarray, *outcomes: str) -> np.ndarray:
    """Return a mask of the `codes` (indices into `OUTCOMES`) that denote any of `outcomes`."""
    return is_outcome_in(pd.Series(pd.Categorical.from_codes(codes, OUTCOMES)), *outcomes)


def build_history_terms(noncontacts: np.ndarray, failed_contacts: np.ndarray) -> np.ndarray:
    """Return two log transforms of each count, stacked on a new first axis.

    Under unobserved heterogeneity, the odds after n failures are proportional to 1 / (1 + n/b) for some b.
    """
    return np.log(1 + np.stack([noncontacts, noncontacts / 4, failed_contacts, failed_contacts / 4]))


def build_attempts(wave: Wave, has_screener: bool, reissue: tuple[str, ...] = ()) -> Attempts:
    calls = wave.calls
    case, outcomes = calls["case"].to_numpy(), calls["outcome"]
    interviewer, interviewer_ids = pd.factorize(calls["interviewer_id"], sort=True)
    is_attempt = interviewer >= 0
    is_first_call = np.diff(case, prepend=-1) != 0
    rows = np.arange(len(case))
    case_start = np.maximum.accumulate(np.where(is_first_call, rows, 0))

    def count_within_case(mask: np.ndarray) -> np.ndarray:
        total = np.cumsum(mask)
        return total - (total - mask)[case_start]

    def find_latest_row(mask: np.ndarray) -> np.ndarray:
        return np.maximum(np.maximum.accumulate(np.where(mask, rows, -1)), case_start - 1)

    is_screening = is_outcome_in(outcomes, "screened")
    is_screening &= count_within_case(is_screening) == 1
    is_contact = is_outcome_in(outcomes, *CONTACT_OUTCOMES)
    is_closing, is_appointment = is_outcome_in(outcomes, *REOPENABLE_OUTCOMES), is_outcome_in(outcomes, "appointment")
    substate = np.select(
        [
            is_closing,
            is_appointment,
            find_latest_row(is_closing | is_outcome_in(outcomes, "concern"))
            > find_latest_row(is_appointment | is_screening),
            find_latest_row(is_contact) > find_latest_row(is_screening),
        ],
        [CLOSED, APPOINTMENT, CONCERN, CONTACTED],
        NOT_REACHED,
    )
    initial_state = UNTRIED if has_screener else SCREENED_OFFSET + UNTRIED
    state = substate + SCREENED_OFFSET * ((count_within_case(is_screening) > 0) | (not has_screener))
    state = np.where(count_within_case(is_outcome_in(outcomes, *FINAL_OUTCOMES)) > 0, RESOLVED, state)
    values_after_call = (
        (state, initial_state),
        (count_within_case(is_attempt & ~is_contact), 0),
        (count_within_case(is_attempt & is_contact & ~is_screening), 0),
    )

    week = calls["week"].to_numpy()
    in_phase_two = wave.is_phase_two(week)
    is_active = _compute_weekly_active(wave, (state != RESOLVED) & ~is_closing, reissue)
    state, noncontacts, failed_contacts = (
        np.where(is_first_call, initial, np.roll(values, 1)) for values, initial in values_after_call
    )
    state = np.where(in_phase_two & ~np.roll(in_phase_two, 1), reopen_closed(state), state)
    is_included = is_attempt & (state != RESOLVED)

    is_last_call = np.diff(case, append=-1) != 0
    current_values = [np.full(len(wave.cases), initial) for _, initial in values_after_call]
    for case_values, (values, _) in zip(current_values, values_after_call, strict=True):
        case_values[case[is_last_call]] = values[is_last_call]
    time_keys = build_sort_keys(case[is_included], calls["called_at"].to_numpy()[is_included])
    return Attempts(
        case=case[is_included],
        week=week[is_included].clip(1, wave.weeks),
        time=calls["called_at"].to_numpy()[is_included],
        interviewer=interviewer[is_included],
        outcome=outcomes.cat.codes.to_numpy()[is_included],
        in_phase_two=in_phase_two[is_included],
        recent_attempts=(
            np.arange(is_included.sum()) - np.searchsorted(time_keys, time_keys - RECENT_WINDOW_SECONDS)
        ).clip(0, MAX_RECENT_ATTEMPTS),
        effectiveness=np.ones(is_included.sum()),
        preceding=CaseStates(state[is_included], noncontacts[is_included], failed_contacts[is_included]),
        current=CaseStates(*current_values),
        interviewers=list(interviewer_ids),
        is_active=is_active,
    )


def build_sort_keys(group: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Return integers that sort by `group` and then by `time`, in seconds."""
    return group.astype(np.int64) * 2**40 + time.astype("datetime64[s]").astype(np.int64)


def _compute_weekly_active(wave: Wave, is_open_after_call: np.ndarray, reissue: tuple[str, ...]) -> np.ndarray:
    case, week = wave.calls["case"].to_numpy(), wave.calls["week"].to_numpy().clip(0)
    release_dates = wave.cases["released_on"].fillna(wave.start_date)
    is_open = wave.cases["do_not_contact"].to_numpy() == 0
    is_allowed = is_open & (wave.to_week_numbers(release_dates) <= np.arange(1, wave.completed_weeks + 1)[:, None])
    is_active = np.zeros_like(is_allowed)
    for week_index in range(wave.completed_weeks):
        is_open[case[week == week_index]] = is_open_after_call[week == week_index]
        if week_index + 1 == wave.phase2_week:
            is_selected, is_dropped, _ = compute_phase_two_selection(wave, reissue)
            is_open |= is_selected
            is_allowed[week_index:] &= ~is_dropped
        is_active[week_index] = is_open & is_allowed[week_index]
    return is_active


def is_closed(state: np.ndarray) -> np.ndarray:
    return (state != RESOLVED) & (state % SUBSTATE_COUNT == CLOSED)


def reopen_closed(state: np.ndarray) -> np.ndarray:
    """Map `CLOSED` states to `CONCERN`, as when phase two reissues a case."""
    return np.where(is_closed(state), state - CLOSED + CONCERN, state)
