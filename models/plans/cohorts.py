"""Aggregates a wave's unresolved cases into cohorts of similar cases within caseload groups.

A caseload group is the cases of one interviewer, of several on a large staff, or of a shared queue.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fieldcast.models.fieldwork.dispositions import DispositionCode, sum_by_disposition
from fieldcast.models.plans.markov_chain import INELIGIBLE, INTERVIEWED, ROW_COUNT, SUBSTATE_BY_STATE, VACANT
from fieldcast.models.response.attempts import NOT_REACHED, RESOLVED, SCREENED_OFFSET, STATE_COUNT, UNTRIED, is_closed
from fieldcast.models.response.case_predictions import CasePredictions
from fieldcast.models.response.history import TrainingHistory
from fieldcast.models.response.priority import has_shared_queue
from fieldcast.models.survey.columns import REOPENABLE_OUTCOMES, is_outcome_in
from fieldcast.models.survey.snapshot import Snapshot

DEFAULT_COHORT_COUNT = 400
MAX_CASELOAD_GROUP_COUNT = 40
UNASSIGNED = -1


@dataclass(frozen=True)
class CohortAssignment:
    """Maps cases to cohorts, and cohorts and interviewers to caseload groups."""

    case_indices: np.ndarray
    """The rows of `wave.cases` that can still be worked."""
    cohort_by_case: np.ndarray
    """Aligned with `case_indices`."""
    group_by_cohort: np.ndarray
    group_by_interviewer: np.ndarray
    """`UNASSIGNED` for an interviewer with no open cases."""
    open_case_counts: np.ndarray
    """(interviewer,)."""
    release_week: np.ndarray
    """(cohort,); 0 if already released."""

    def average_by_cohort(self, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Return each cohort's weighted mean of `values`, which has a row for every case of the wave."""
        weights = np.ones(len(self.case_indices)) if weights is None else weights[self.case_indices] + 1e-12
        sums = np.zeros((len(self.group_by_cohort), *values.shape[1:]))
        np.add.at(sums, self.cohort_by_case, (values[self.case_indices].T * weights).T)
        return (sums.T / np.maximum(np.bincount(self.cohort_by_case, weights, len(self.group_by_cohort)), 1e-300)).T


@dataclass(frozen=True)
class Cohorts:
    """The cohorts' initial state, and the weights that convert their case counts to AAPOR disposition totals."""

    case_counts: np.ndarray
    """(row, cohort)."""
    history_totals: np.ndarray
    """(2, state, cohort): total noncontacts and failed contacts."""
    release_week: np.ndarray
    reissue_fraction: np.ndarray
    """The fraction of each cohort's closed cases that phase two would reissue."""
    weight: np.ndarray
    """Each cohort's mean weight."""
    disposition_matrix: np.ndarray
    """(row, disposition code): the probability of each AAPOR disposition."""
    resolved_totals: np.ndarray
    """Weighted totals, by disposition code, of the cases in no cohort."""


def assign_cohorts(
    snapshot: Snapshot,
    history: TrainingHistory,
    case_predictions: CasePredictions,
    interviewers: list[str],
    expected_hours: np.ndarray,
    cohort_count: int = DEFAULT_COHORT_COUNT,
) -> CohortAssignment:
    """Partition cases by caseload group, stage, closure, release week and propensity band.

    `expected_hours` is (interviewer,). The result has approximately `cohort_count` cohorts.
    """
    wave = snapshot.wave
    status = case_predictions.status
    state = case_predictions.state
    release_week = case_predictions.release_week
    is_workable = (state != RESOLVED) & ~status["dropped"].to_numpy() & (wave.cases["do_not_contact"].to_numpy() == 0)
    if wave.has_phase_two_started:
        is_workable &= ~is_closed(state) | status["selected"].to_numpy()
    case_indices = np.flatnonzero(is_workable & (release_week <= wave.weeks))

    interviewer_index = pd.Index(interviewers).get_indexer(status["owner"].iloc[case_indices])
    reference_record = max(
        history.records[-2:], key=lambda record: min(len(record.attempts.case), 500) + (record.wave is wave)
    )
    if has_shared_queue(reference_record):
        interviewer_index[:] = UNASSIGNED
    open_case_counts = np.bincount(
        interviewer_index[~is_closed(state[case_indices])] + 1, minlength=len(interviewers) + 1
    )[1:]
    group_by_interviewer = _assign_caseload_groups(open_case_counts, expected_hours)
    group_by_case = np.append(group_by_interviewer, UNASSIGNED)[interviewer_index]
    group_by_case = np.where(
        group_by_case == UNASSIGNED, group_by_interviewer.max(initial=UNASSIGNED) + 1, group_by_case
    )

    closure_code = is_closed(state) * (1 + status["in_pool"].to_numpy())
    keys = np.column_stack(
        [group_by_case, state[case_indices] >= SCREENED_OFFSET, closure_code[case_indices], release_week[case_indices]]
    )
    cell = np.unique(keys, axis=0, return_inverse=True)[1]
    cell_size = np.bincount(cell)[cell]
    rank = (
        pd.Series(case_predictions.completion_probability[case_indices]).groupby(cell).rank(method="first").to_numpy()
        - 1
    )
    band_count = np.maximum(np.round(cell_size * cohort_count / max(len(case_indices), cohort_count)), 1)
    _, first_case, cohort_by_case = np.unique(
        cell * len(case_indices) + rank * band_count // cell_size, return_index=True, return_inverse=True
    )
    if not len(case_indices):
        return CohortAssignment(
            case_indices, cohort_by_case, np.zeros(1, int), group_by_interviewer, open_case_counts, np.zeros(1, int)
        )
    return CohortAssignment(
        case_indices,
        cohort_by_case,
        group_by_case[first_case],
        group_by_interviewer,
        open_case_counts,
        release_week[case_indices][first_case],
    )


def _assign_caseload_groups(open_case_counts: np.ndarray, expected_hours: np.ndarray) -> np.ndarray:
    """Give each interviewer with cases a group; on a large staff, merge those with similar hours per case."""
    assigned_indices = np.flatnonzero(open_case_counts)
    hours_per_case = expected_hours[assigned_indices] / open_case_counts[assigned_indices]
    assigned_indices = assigned_indices[np.argsort(hours_per_case, kind="stable")]
    group_by_interviewer = np.full(len(open_case_counts), UNASSIGNED)
    group_by_interviewer[assigned_indices] = (
        np.arange(len(assigned_indices))
        * min(len(assigned_indices), MAX_CASELOAD_GROUP_COUNT)
        // max(len(assigned_indices), 1)
    )
    return group_by_interviewer


def build_cohorts(
    snapshot: Snapshot, history: TrainingHistory, case_predictions: CasePredictions, assignment: CohortAssignment
) -> Cohorts:
    current, status, case_indices = history.current.attempts.current, case_predictions.status, assignment.case_indices
    index = (case_predictions.state[case_indices], assignment.cohort_by_case)
    case_counts = np.zeros((ROW_COUNT, len(assignment.group_by_cohort)))
    history_totals = np.zeros((2, STATE_COUNT, len(assignment.group_by_cohort)))
    np.add.at(case_counts, index, 1)
    np.add.at(history_totals[0], index, current.noncontacts[case_indices])
    np.add.at(history_totals[1], index, current.failed_contacts[case_indices])

    outcomes = pd.concat([record.wave.calls["outcome"] for record in history.records])
    reissue = snapshot.settings.phase2.reissue
    default_reissue_fraction = (is_outcome_in(outcomes, *reissue).sum() + bool(reissue)) / (
        is_outcome_in(outcomes, *REOPENABLE_OUTCOMES).sum() + 1
    )
    complete_fraction = (is_outcome_in(outcomes, "interview").sum() + 1) / (
        is_outcome_in(outcomes, "interview", "partial").sum() + 1
    )
    disposition_matrix = _build_disposition_matrix(history.has_screener, complete_fraction)
    weight = assignment.average_by_cohort(status["weight"].to_numpy())
    cohort_totals = disposition_matrix.T @ case_counts @ (weight * (assignment.release_week == 0))
    current_totals = sum_by_disposition(status["disposition"], status["weight"].to_numpy())
    # The cohorts code every known-eligible nonrespondent as O, so subtracting them would otherwise make O negative.
    merged_codes = [DispositionCode.R, DispositionCode.NC]
    current_totals[DispositionCode.O] += current_totals[merged_codes].sum()
    current_totals[merged_codes] = 0
    return Cohorts(
        case_counts=case_counts,
        history_totals=history_totals,
        release_week=assignment.release_week,
        reissue_fraction=assignment.average_by_cohort(
            np.where(is_closed(case_predictions.state), status["in_pool"], default_reissue_fraction)
        ),
        weight=weight,
        disposition_matrix=disposition_matrix,
        # Computed as a difference, so that zero further effort reproduces the current response rate exactly.
        resolved_totals=current_totals - cohort_totals,
    )


def _build_disposition_matrix(has_screener: bool, complete_fraction: float) -> np.ndarray:
    states = np.arange(STATE_COUNT)
    is_unknown_household = (
        (states < SCREENED_OFFSET) & (SUBSTATE_BY_STATE <= NOT_REACHED)
        if has_screener
        else SUBSTATE_BY_STATE == UNTRIED
    )
    matrix = np.zeros((ROW_COUNT, len(DispositionCode)))
    code_by_state = np.select(
        [is_unknown_household, states < SCREENED_OFFSET], [DispositionCode.UH, DispositionCode.UO], DispositionCode.O
    )
    matrix[states, code_by_state] = 1
    matrix[INTERVIEWED, [DispositionCode.I, DispositionCode.P]] = complete_fraction, 1 - complete_fraction
    matrix[INELIGIBLE, DispositionCode.INELIGIBLE] = matrix[VACANT, DispositionCode.NONSAMPLE] = 1
    return matrix
