"""Each interviewer's caseload at the end of every week.

Equivalent to counting `compute_case_status` by owner, but incremental: recomputing that for every week of every
wave would take longer than fitting the model. A test asserts that the two agree.
"""

import numpy as np
import pandas as pd

from fieldcast.models.survey.case_status import compute_phase_two_selection
from fieldcast.models.survey.columns import FINAL_OUTCOMES, REOPENABLE_OUTCOMES, is_outcome_in
from fieldcast.models.survey.wave import Wave


def get_interviewer_indices(interviewer_ids: pd.Index, ids: pd.Series) -> np.ndarray:
    """Return the index of each of `ids` in `interviewer_ids`; -1 for a missing value."""
    codes, unique_ids = pd.factorize(ids)
    return np.append(interviewer_ids.get_indexer(unique_ids), -1)[codes]


def compute_caseloads(
    wave: Wave, interviewer_ids: pd.Index, caller_index: np.ndarray, reissue: tuple[str, ...]
) -> np.ndarray:
    """Return counts of active cases and of the phase-two pool, with shape (2, interviewer + 1, origin).

    The last row counts unassigned cases. `caller_index` is each call's index in `interviewer_ids`.
    """
    cases, calls, case_count = wave.cases, wave.calls, len(wave.cases)
    case_indices, call_week = calls["case"].to_numpy(), calls["week"].to_numpy().clip(0)
    is_final, is_closing, is_reissuable = (
        is_outcome_in(calls["outcome"], *outcomes) for outcomes in (FINAL_OUTCOMES, REOPENABLE_OUTCOMES, reissue)
    )
    called_at, released_on = calls["called_at"].to_numpy(), cases["released_on"].to_numpy()
    assigned_cases, assignment_week = wave.assignments["case"].to_numpy(), wave.assignments["week"].to_numpy().clip(0)
    assignee_index = get_interviewer_indices(interviewer_ids, wave.assignments["interviewer_id"])
    assigned_on = wave.assignments["from_date"].to_numpy()
    is_contactable = cases["do_not_contact"].to_numpy() == 0

    owner = get_interviewer_indices(interviewer_ids, cases["interviewer_id"])
    owned_since = np.full(case_count, np.datetime64(0, "s"))
    is_called, is_finalized, is_closed, is_reissued, is_called_in_phase_two, is_selected, is_dropped = np.zeros(
        (7, case_count), bool
    )
    counts = np.zeros((2, len(interviewer_ids) + 1, wave.completed_weeks + 1))
    for week in range(wave.completed_weeks + 1):
        week_calls = np.flatnonzero(call_week == week)
        is_finalized[case_indices[week_calls[is_final[week_calls]]]] = True
        last_calls = _select_last_per_case(week_calls, case_indices)
        is_called[case_indices[last_calls]] = True
        is_closed[case_indices[last_calls]] = is_closing[last_calls]
        is_reissued[case_indices[last_calls]] = is_reissuable[last_calls]

        assignments = _select_last_per_case(np.flatnonzero(assignment_week == week), assigned_cases)
        owner[assigned_cases[assignments]] = assignee_index[assignments]
        owned_since[assigned_cases[assignments]] = assigned_on[assignments]
        attempts = _select_last_per_case(week_calls[caller_index[week_calls] >= 0], case_indices)
        attempts = attempts[called_at[attempts] >= owned_since[case_indices[attempts]]]
        owner[case_indices[attempts]] = caller_index[attempts]

        if week == wave.phase2_week:
            is_selected, is_dropped, _ = compute_phase_two_selection(wave, reissue)
        is_open, in_pool = ~is_closed, ~is_closed | is_reissued
        if wave.phase2_week is not None and week >= wave.phase2_week:
            is_called_in_phase_two[case_indices[week_calls]] = True
            is_open = in_pool = ~is_closed | (is_reissued & is_selected & ~is_called_in_phase_two)
        is_released = is_called | ~(wave.is_unlisted | (released_on >= wave.get_week_start(week + 1).to_datetime64()))
        is_workable = is_released & is_contactable & ~is_finalized & ~is_dropped
        for index, case_mask in enumerate((is_open, in_pool)):
            counts[index, :, week] = np.bincount(
                owner[is_workable & case_mask] % (len(interviewer_ids) + 1), minlength=len(interviewer_ids) + 1
            )
    return counts


def _select_last_per_case(rows: np.ndarray, case_indices: np.ndarray) -> np.ndarray:
    return rows[np.diff(case_indices[rows], append=-1) != 0]
