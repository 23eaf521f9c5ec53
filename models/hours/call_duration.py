"""Working time estimated from call records, for weeks or surveys without timesheets."""

import numpy as np
import pandas as pd

from fieldcast.models.survey.columns import is_outcome_in

VISIT_MINUTES = 15
OTHER_CALL_MINUTES = 5
INTERVIEW_MINUTES = 60
DAILY_TRAVEL_MINUTES = 60
# Time until the next call that exceeds a call's standard duration by more than this is an unpaid break.
MAX_GAP_MINUTES = 45


def is_visit(calls: pd.DataFrame) -> np.ndarray:
    """Return a mask of the face-to-face calls. A missing mode counts as face-to-face."""
    return ((calls["mode"] == "face") | calls["mode"].isna()).to_numpy()


def estimate_call_hours(calls: pd.DataFrame, interviewer_index: np.ndarray) -> np.ndarray:
    """Return each call's duration in hours: the time to the interviewer's next call, or a standard duration.

    The standard duration applies where timestamps give no gap. A day's first visit includes the round-trip travel.
    """
    epoch_minutes = calls["called_at"].to_numpy().astype("datetime64[m]").astype(np.int64)
    order = np.argsort(
        interviewer_index.astype(np.int64) << 32 | (epoch_minutes - epoch_minutes.min(initial=0)), kind="stable"
    )
    epoch_minutes = epoch_minutes[order]
    is_face_to_face = is_visit(calls)[order]
    has_time = calls["has_time"].to_numpy()[order] > 0
    shift_index = np.cumsum(
        (np.diff(interviewer_index[order], prepend=-1) != 0) | (np.diff(epoch_minutes // 1440, prepend=-1) != 0)
    )

    minutes = np.where(is_face_to_face, VISIT_MINUTES, OTHER_CALL_MINUTES)
    minutes += INTERVIEW_MINUTES * is_outcome_in(calls["outcome"], "interview", "partial")[order]
    gap_minutes = np.diff(epoch_minutes)
    timed_indices = np.flatnonzero((np.diff(shift_index) == 0) & has_time[:-1] & has_time[1:] & (gap_minutes > 0))
    minutes[timed_indices] = np.minimum(gap_minutes[timed_indices], minutes[timed_indices] + MAX_GAP_MINUTES)
    visit_indices = np.flatnonzero(is_face_to_face)
    minutes[visit_indices[np.diff(shift_index[visit_indices], prepend=-1) != 0]] += DAILY_TRAVEL_MINUTES

    hours = np.empty(len(calls))
    hours[order] = minutes / 60
    return hours
