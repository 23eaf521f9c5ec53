"""Converts call records to spells: the time from each call to the case's next call, or to censoring."""

from dataclasses import dataclass

import numpy as np

from fieldcast.models.survey.columns import OUTCOMES
from fieldcast.models.survey.wave import Wave

# A case's state is the class of its latest outcome. The last two classes are absorbing.
OUTCOME_CLASSES = (
    ("noncontact",),
    ("contact", "concern"),
    ("appointment",),
    ("screened",),
    ("refusal", "noninterview"),
    ("final_noncontact", "unknown_eligibility"),
    ("interview", "partial"),
    ("ineligible", "nonsample"),
)
STATE_COUNT = INTERVIEW_CLASS = 6
ACTIVE_STATE_COUNT = 4
CENSORED = -1
CLASS_BY_OUTCOME_CODE = np.array(
    [next(index for index, outcomes in enumerate(OUTCOME_CLASSES) if outcome in outcomes) for outcome in OUTCOMES]
)


@dataclass(frozen=True)
class Spells:
    """Parallel arrays with a row for each call up to its case's first final outcome, by case and time."""

    case: np.ndarray
    outcome_class: np.ndarray
    call_index: np.ndarray
    """The number of earlier calls on the case."""
    day: np.ndarray
    is_phase_two: np.ndarray
    next_class: np.ndarray
    """The class of the case's next call in the same phase, or `CENSORED`."""
    duration_days: np.ndarray
    """Days until that call, or until the end of the phase or of the data."""

    @property
    def is_latest(self) -> np.ndarray:
        return np.diff(self.case, append=-1) != 0


def get_switch_day(wave: Wave) -> int:
    """Return the 0-based day on which phase one ends."""
    return 7 * (wave.weeks if wave.phase2_week is None else wave.phase2_week - 1)


def build_spells(wave: Wave) -> Spells:
    calls = wave.calls
    case, outcome_class = calls["case"].to_numpy(), CLASS_BY_OUTCOME_CODE[calls["outcome"].cat.codes.to_numpy()]
    first_row = np.searchsorted(case, case)
    is_final = outcome_class >= STATE_COUNT
    earlier_final_count = np.cumsum(is_final) - is_final
    is_included = earlier_final_count == earlier_final_count[first_row]

    observed_days, switch_day = 7 * wave.completed_weeks, get_switch_day(wave)
    day = (calls["called_at"] - wave.start_date).dt.days.to_numpy().clip(0, max(observed_days - 1, 0))
    call_index = np.arange(len(case)) - first_row
    case, outcome_class, day, call_index = (values[is_included] for values in (case, outcome_class, day, call_index))
    is_phase_two = day >= switch_day
    has_next_call = (np.diff(case, append=-1) == 0) & (is_phase_two == np.roll(is_phase_two, -1))
    censoring_day = np.where(is_phase_two, observed_days, min(observed_days, switch_day))
    return Spells(
        case=case,
        outcome_class=outcome_class,
        call_index=call_index,
        day=day,
        is_phase_two=is_phase_two,
        next_class=np.where(has_next_call, np.roll(outcome_class, -1), CENSORED),
        duration_days=np.where(has_next_call, np.roll(day, -1), censoring_day) - day,
    )
