"""Estimates the hours added by future hires, which the hours forecast of the current roster excludes."""

import numpy as np
import pandas as pd

from fieldcast.models.hours.work_to_date import WorkToDate
from fieldcast.models.survey.snapshot import Snapshot
from fieldcast.models.survey.wave import Wave

ORIGIN_WINDOW_WEEKS = 2
MAX_HIRE_FRACTION = 0.2


def estimate_hire_fraction(
    snapshot: Snapshot, earlier_work: list[tuple[Wave, WorkToDate]], week_count: int
) -> np.ndarray:
    """Return (horizon,): new hires' hours relative to the roster's, from similar origins in earlier waves."""
    hire_hours, weighted_roster_hours = 0.0, 1e-9
    for wave, work in earlier_work:
        start_weeks = _infer_start_weeks(snapshot, wave, work)
        for origin in range(
            max(snapshot.week - ORIGIN_WINDOW_WEEKS, 0),
            min(snapshot.week + ORIGIN_WINDOW_WEEKS + 1, wave.completed_weeks),
        ):
            horizons = np.arange(1, wave.completed_weeks - origin + 1)
            is_new_hire = start_weeks > origin
            hire_hours += work.hours[is_new_hire, origin:].sum()
            weighted_roster_hours += float(work.hours[~is_new_hire, origin:].sum(axis=0) @ horizons)
    # Hires accumulate, so their fraction is linear in the horizon.
    return np.minimum(hire_hours / weighted_roster_hours * np.arange(1, week_count + 1), MAX_HIRE_FRACTION)


def _infer_start_weeks(snapshot: Snapshot, wave: Wave, work: WorkToDate) -> np.ndarray:
    """Return the week in which each interviewer joined the roster.

    Without a start date, it is 0 for those with assigned cases or earlier work, else their first week with hours.
    """
    earlier_staff = set().union(
        *(other_wave.interviewer_ids for other_wave in snapshot.waves if other_wave.start_date < wave.start_date)
    )
    interviewer_ids = pd.Index(work.interviewers)
    first_week_worked = (work.hours > 0).argmax(axis=1) + 1
    fallback_week = np.where(
        interviewer_ids.isin(earlier_staff) | interviewer_ids.isin(wave.cases["interviewer_id"].unique()),
        0,
        first_week_worked,
    )
    start_dates = snapshot.interviewers["start_date"].reindex(interviewer_ids)
    return np.where(start_dates.isna(), fallback_week, wave.to_week_numbers(start_dates.fillna(wave.start_date)))
