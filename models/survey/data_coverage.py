"""The last complete week of a wave, inferred from the records and never from the system clock."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fieldcast.models.survey.survey import Survey
from fieldcast.models.survey.wave import Wave

WEEKDAY_HISTORY_WEEKS = 26
# A weekday is a working day if its median record count is at least this fraction of the busiest weekday's.
MIN_WORKDAY_FRACTION = 0.2
# Trailing records are outliers if they follow an empty working day and total less than this fraction of a typical day.
MAX_OUTLIER_FRACTION = 0.25
BASELINE_DAYS = 10


@dataclass(frozen=True)
class DataCoverage:
    """The days on which work is recorded, as days since 1970-01-01, excluding trailing outliers."""

    days: np.ndarray
    record_counts: np.ndarray
    """The number of records on each of `days`."""
    outlier_count: int
    """The number of records dated well after all others, through a typing error or advance entry."""

    @classmethod
    def from_survey(cls, survey: Survey) -> DataCoverage:
        days, record_counts = np.concatenate([wave.daily_record_counts for wave in survey.waves], axis=1)
        if not len(days):
            return cls(days, record_counts, 0)
        record_counts = np.bincount(days - days.min(), record_counts)
        recorded_days = np.flatnonzero(record_counts) + days.min()
        record_counts = record_counts[record_counts > 0]
        is_working_weekday = _infer_working_weekdays(recorded_days, record_counts, recorded_days[-1] - 6)
        for index in range(max(1, len(recorded_days) - BASELINE_DAYS), len(recorded_days)):
            baseline = np.median(record_counts[max(0, index - BASELINE_DAYS) : index])
            gap_days = np.arange(recorded_days[index - 1] + 1, recorded_days[index])
            if (
                record_counts[index:].sum() < MAX_OUTLIER_FRACTION * baseline
                and (is_working_weekday[gap_days % 7] & ~survey.is_holiday(gap_days)).any()
            ):
                return cls(recorded_days[:index], record_counts[:index], int(record_counts[index:].sum()))
        return cls(recorded_days, record_counts, 0)

    def has_started(self, wave: Wave) -> bool:
        """Return whether `wave` has recorded work, ignoring leave booked in advance and outlier dates."""
        return wave.row_counts["interviewer_weeks"] > 0 or bool(
            (wave.daily_record_counts[0] <= self.days.max(initial=-1)).any()
        )

    def find_last_complete_week(self, survey: Survey, wave: Wave) -> int:
        """Return the last week of `wave` whose records reach the survey's last working weekday."""
        start_day = _to_epoch_day(wave.start_date)
        last_summary_weeks = [
            (_to_epoch_day(other_wave.get_week_start(other_wave.interviewer_weeks["week"].max() + 1)) - start_day) // 7
            for other_wave in survey.waves
            if other_wave.row_counts["interviewer_weeks"]
        ]
        complete_weeks = 0
        if len(self.days):
            whole_weeks, last_day_offset = divmod(int(self.days.max()) - start_day, 7)
            week_days = start_day + 7 * whole_weeks + np.arange(7)
            is_working_weekday = _infer_working_weekdays(self.days, self.record_counts, week_days[0])
            is_workday = is_working_weekday[week_days % 7] & ~survey.is_holiday(week_days)
            complete_weeks = whole_weeks + (not is_workday[last_day_offset + 1 :].any())
        return int(np.clip(max([complete_weeks, *last_summary_weeks]), 0, wave.weeks))


def _to_epoch_day(date: pd.Timestamp) -> int:
    return int(date.to_datetime64().astype("datetime64[D]").astype(np.int64))


def _infer_working_weekdays(days: np.ndarray, record_counts: np.ndarray, cutoff_day: int) -> np.ndarray:
    """Return a mask of working weekdays, indexed by `epoch_day % 7`.

    With no records before `cutoff_day`, the five days from `cutoff_day` are working days.
    """
    earlier_days = days[days < cutoff_day]
    weeks = np.unique((earlier_days - cutoff_day) // 7)[-WEEKDAY_HISTORY_WEEKS:]
    if not len(weeks):
        return (np.arange(7) - cutoff_day) % 7 < 5
    is_recent = (days < cutoff_day) & (days >= cutoff_day + weeks[0] * 7)
    cells = np.searchsorted(weeks, (days[is_recent] - cutoff_day) // 7) * 7 + days[is_recent] % 7
    counts = np.bincount(cells, record_counts[is_recent], len(weeks) * 7).reshape(-1, 7)
    typical_counts = np.median(counts, axis=0)
    if not typical_counts.any():
        typical_counts = counts.mean(axis=0)
    return typical_counts >= MIN_WORKDAY_FRACTION * typical_counts.max()
