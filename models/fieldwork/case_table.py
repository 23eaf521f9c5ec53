"""Compact case and call tables from which effort and rates can be computed for any subset."""

import numpy as np
import pandas as pd

from fieldcast.models.fieldwork.dispositions import compute_dispositions
from fieldcast.models.survey.case_status import CONTACT_OUTCOMES, compute_case_status
from fieldcast.models.survey.columns import REOPENABLE_OUTCOMES, is_outcome_in
from fieldcast.models.survey.snapshot import Snapshot
from fieldcast.models.survey.wave import Wave

ACTIVE_STATES = (
    "Not yet tried",
    "Tried, no contact",
    "Contacted",
    "Screened, eligible",
    "Appointment",
    "Reluctant or reissued",
)
CLOSED_STATES = {
    "interview": "Interviewed",
    "partial": "Partial interview",
    "refusal": "Refused",
    "noninterview": "Other non-interview",
    "final_noncontact": "Never reached",
    "unknown_eligibility": "Eligibility unknown",
    "ineligible": "Ineligible",
    "nonsample": "Not a sample unit",
}
STATES = (*ACTIVE_STATES, *CLOSED_STATES.values(), "Not yet released", "Left out of phase two", "Do not contact")
STATE_DTYPE = pd.CategoricalDtype(STATES)


def build_case_table(snapshot: Snapshot) -> pd.DataFrame:
    """Return `compute_dispositions` plus `case_id`, `segment_id`, `state`, `last_attempt` and `idle_days`.

    `idle_days` counts from the latest of an active case's last attempt, its release and the start of the phase.
    """
    wave = snapshot.wave
    cases = compute_dispositions(wave, has_screener=snapshot.has_screener, reissue=snapshot.settings.phase2.reissue)
    attempts = wave.calls[wave.calls["interviewer_id"].notna()]
    last_attempt = attempts.groupby("case")["called_at"].max().reindex(cases.index)
    phase_start = wave.get_week_start(wave.phase2_week if wave.phase2_week and wave.has_phase_two_started else 1)
    idle_since = pd.concat([last_attempt, wave.cases["released_on"]], axis=1).max(axis=1).fillna(phase_start)
    idle_time = snapshot.cutoff - idle_since.clip(lower=phase_start).dt.normalize()
    return cases.drop(columns=["outcome", "in_pool"]).assign(
        case_id=wave.cases["case_id"],
        segment_id=wave.cases["segment_id"],
        state=_classify_states(cases, wave.calls),
        last_attempt=last_attempt,
        idle_days=idle_time.dt.days.where(cases["active"]),
    )


def build_weekly_states(wave: Wave, reissue: tuple[str, ...]) -> pd.DataFrame:
    """Return each case's index in `STATES` at the end of each week, with a column per week from week 0."""
    return pd.DataFrame(
        {
            str(week): _classify_states(
                compute_case_status(wave, week, reissue), wave.calls[wave.calls["week"] <= week]
            ).codes
            for week in range(wave.completed_weeks + 1)
        },
        index=wave.cases.index,
    )


def build_call_table(wave: Wave) -> pd.DataFrame:
    """Return the calls by case and time. `attempt` counts from 1 within a case, and is 0 with no interviewer.

    `interview` marks a case's first full or partial interview. A call outside the wave counts in the nearest week.
    """
    calls = wave.calls
    is_attempt = calls["interviewer_id"].notna()
    is_interview = pd.Series(is_outcome_in(calls["outcome"], "interview", "partial"))
    return calls[["case", "called_at", "mode", "outcome"]].assign(
        interviewer_id=calls["interviewer_id"].astype("category"),
        week=calls["week"].clip(1, max(wave.completed_weeks, 1)).astype("int16"),
        has_time=calls["has_time"] == 1,
        attempt=(is_attempt.groupby(calls["case"]).cumsum() * is_attempt).astype("int32"),
        contact=is_outcome_in(calls["outcome"], *CONTACT_OUTCOMES),
        interview=is_interview & (is_interview.groupby(calls["case"]).cumsum() == 1),
    )


def _classify_states(status: pd.DataFrame, calls: pd.DataFrame) -> pd.Categorical:
    outcome, is_active = status["outcome"], status["active"].to_numpy()
    last_contacts = calls[is_outcome_in(calls["outcome"], *CONTACT_OUTCOMES)].drop_duplicates("case", keep="last")
    last_contact_outcome = last_contacts.set_index("case")["outcome"].reindex(status.index)
    is_reluctant = is_outcome_in(last_contact_outcome, "concern", "refusal") | is_outcome_in(
        outcome, *REOPENABLE_OUTCOMES
    )
    conditions_by_priority = {
        "Appointment": is_active & is_outcome_in(outcome, "appointment"),
        "Reluctant or reissued": is_active & is_reluctant,
        "Screened, eligible": is_active & status["screened"],
        "Contacted": is_active & status["contacted"],
        "Tried, no contact": is_active & (status["attempts"] > 0),
        "Not yet tried": is_active,
        **{state: is_outcome_in(outcome, name) for name, state in CLOSED_STATES.items()},
        "Not yet released": ~status["released"],
        "Left out of phase two": status["dropped"],
    }
    state_indices = [STATES.index(state) for state in conditions_by_priority]
    codes = np.select(list(conditions_by_priority.values()), state_indices, STATES.index("Do not contact"))
    return pd.Categorical.from_codes(codes, dtype=STATE_DTYPE)
