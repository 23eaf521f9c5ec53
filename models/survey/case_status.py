"""The status of each case at the end of a week: the definition shared by caseloads, rates and plans."""

import numpy as np
import pandas as pd

from fieldcast.models.survey.columns import FINAL_OUTCOMES, OUTCOME_DTYPE, OUTCOMES, REOPENABLE_OUTCOMES, is_outcome_in
from fieldcast.models.survey.wave import Wave

CONTACT_OUTCOMES = (
    *("contact", "appointment", "concern", "screened"),
    *("refusal", "noninterview", "interview", "partial", "ineligible"),
)


def compute_case_status(wave: Wave, week: int | None = None, reissue: tuple[str, ...] = ()) -> pd.DataFrame:
    """Return one row per case in `wave.cases` as of the end of `week`, by default after all calls.

    `released`, `contacted`, `screened`: whether that has happened;
    `attempts`: the number of calls made by an interviewer;
    `outcome`: the final outcome if any (an interview takes precedence), else the latest, else missing;
    `owner`: the interviewer of the latest assignment or attempt, else `cases.interviewer_id`;
    `selected`, `dropped`: the result of phase-two subsampling, once phase two has started;
    `active`: still to be worked;
    `in_pool`: in the sampling frame of a phase two that starts next week;
    `weight`: the base weight, divided by the selection probability if selected, and 0 if dropped.
    """
    calls = wave.calls if week is None else wave.calls[wave.calls["week"] <= week]
    week = wave.completed_weeks if week is None else week
    cases, case_count = wave.cases, len(wave.cases)
    case_indices = calls["case"].to_numpy()
    is_attempt = calls["interviewer_id"].notna().to_numpy()

    def count_calls(call_mask: np.ndarray) -> np.ndarray:
        return np.bincount(case_indices[call_mask], minlength=case_count)

    outcome = _compute_current_outcomes(calls, case_count)
    is_released = ~(cases["released_on"] >= wave.get_week_start(week + 1)).to_numpy() | outcome.notna().to_numpy()
    is_contactable = is_released & (cases["do_not_contact"].to_numpy() == 0)
    is_open = ~is_outcome_in(outcome, *FINAL_OUTCOMES, *REOPENABLE_OUTCOMES)
    is_reissued = is_outcome_in(outcome, *reissue)
    is_selected, is_dropped = np.zeros(case_count, bool), np.zeros(case_count, bool)
    weight = cases["base_weight"].to_numpy().copy()
    if wave.phase2_week is not None and week >= wave.phase2_week:
        is_selected, is_dropped, probability = compute_phase_two_selection(wave, reissue)
        weight = np.where(is_dropped, 0, weight / probability)
        # A reissued case is open again until its first call in phase two.
        is_reissued &= is_selected & (count_calls(calls["week"].to_numpy() >= wave.phase2_week) == 0)
        is_open |= is_reissued
    return pd.DataFrame(
        {
            "released": is_released,
            "attempts": count_calls(is_attempt),
            "contacted": count_calls(is_outcome_in(calls["outcome"], *CONTACT_OUTCOMES)) > 0,
            "screened": count_calls(is_outcome_in(calls["outcome"], "screened")) > 0,
            "outcome": outcome,
            "owner": _compute_owners(wave, calls[is_attempt], week),
            "selected": is_selected,
            "dropped": is_dropped,
            "active": is_contactable & is_open & ~is_dropped,
            "in_pool": is_contactable & (is_open | is_reissued) & ~is_dropped,
            "weight": weight,
        }
    )


def compute_phase_two_selection(wave: Wave, reissue: tuple[str, ...] = ()) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return per case (is selected, is dropped, selection probability), once phase two has started.

    The probability is 1 outside the subsample. Where it is not recorded, it is the realised sampling fraction.
    """
    assert wave.phase2_week is not None
    selection_flags = wave.cases["phase2_selected"].to_numpy()
    if np.isnan(selection_flags).all():
        is_selected = compute_case_status(wave, wave.phase2_week - 1, reissue)["in_pool"].to_numpy()
        return is_selected, np.zeros(len(selection_flags), bool), np.ones(len(selection_flags))
    is_unfinished = ~is_finalized_in_phase_one(wave)
    is_selected, is_dropped = (selection_flags == 1) & is_unfinished, (selection_flags == 0) & is_unfinished
    sampling_fraction = (selection_flags == 1).sum() / (~np.isnan(selection_flags)).sum()
    return (
        is_selected,
        is_dropped,
        np.where(is_selected, wave.cases["phase2_probability"].fillna(sampling_fraction), 1.0),
    )


def is_finalized_in_phase_one(wave: Wave) -> np.ndarray:
    """Return a mask of the cases with a final outcome in phase one.

    With a lead time, the subsample is drawn before phase one ends. These cases keep their base weight regardless.
    """
    is_phase_one_final = ~wave.is_phase_two(wave.calls["week"]) & is_outcome_in(wave.calls["outcome"], *FINAL_OUTCOMES)
    return np.bincount(wave.calls["case"][is_phase_one_final], minlength=len(wave.cases)) > 0


def _compute_current_outcomes(calls: pd.DataFrame, case_count: int) -> pd.Series:
    case_indices, codes = calls["case"].to_numpy(), calls["outcome"].cat.codes.to_numpy()
    current_codes = np.full(case_count, -1, np.int8)
    is_last_call = _is_last_per_case(case_indices)
    current_codes[case_indices[is_last_call]] = codes[is_last_call]
    for final_outcome in reversed(FINAL_OUTCOMES):
        current_codes[case_indices[codes == OUTCOMES.index(final_outcome)]] = OUTCOMES.index(final_outcome)
    return pd.Series(pd.Categorical.from_codes(current_codes, dtype=OUTCOME_DTYPE))


def _compute_owners(wave: Wave, attempts: pd.DataFrame, week: int) -> pd.Series:
    owners = wave.cases["interviewer_id"].to_numpy(dtype=object, copy=True)
    owned_since = np.full(len(owners), np.datetime64(0, "s"))
    assignments = wave.assignments[wave.assignments["week"] <= week]
    for events, date_column in ((assignments, "from_date"), (attempts, "called_at")):
        latest_events = events[_is_last_per_case(events["case"].to_numpy())]
        case_indices, dates = latest_events["case"].to_numpy(), latest_events[date_column].to_numpy()
        is_newer = dates >= owned_since[case_indices]
        owners[case_indices[is_newer]] = latest_events["interviewer_id"].to_numpy(dtype=object)[is_newer]
        owned_since[case_indices[is_newer]] = dates[is_newer]
    return pd.Series(owners, dtype="str")


def _is_last_per_case(sorted_case_indices: np.ndarray) -> np.ndarray:
    return np.diff(sorted_case_indices, append=-1) != 0
