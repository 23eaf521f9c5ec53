"""Forecast origins in the past, shared by backtests, tuning and forecast revisions."""

from functools import cached_property

import numpy as np
import pandas as pd

from fieldcast.models.cache import Cache, compute_digest
from fieldcast.models.hours.forecast_context import ForecastContext
from fieldcast.models.hours.weekly_aggregates import METHOD_VERSION
from fieldcast.models.hours.work_to_date import compute_work_to_date, get_hours_source
from fieldcast.models.survey.snapshot import Snapshot, truncate_survey
from fieldcast.models.survey.wave import Wave, hash_frame


class BacktestFold:
    """One rolling-origin fold: `wave` as of week `origin`. Lazy, so a cache hit on `cache_key` fits nothing."""

    def __init__(self, snapshot: Snapshot, wave: Wave, origin: int, cache: Cache) -> None:
        self.snapshot, self.wave, self.origin, self.cache = snapshot, wave, origin, cache
        self.weeks = np.arange(origin + 1, wave.completed_weeks + 1)

    @cached_property
    def cache_key(self) -> str:
        """A digest of all inputs to the forecast and its outcome, which later waves do not change."""
        snapshot, settings = self.snapshot, self.snapshot.settings
        cutoff, end = self.wave.get_week_start(self.origin + 1), self.wave.get_week_start(self.wave.weeks + 1)
        waves = [wave for wave in snapshot.waves if wave.start_date < cutoff or wave is self.wave]
        interviewers = snapshot.interviewers
        staff = interviewers[
            (interviewers["start_date"] < cutoff)
            | interviewers.index.isin(set().union(*(wave.interviewer_ids for wave in waves)))
        ]
        staff_terms = staff[["weekly_hours", "start_date"]].assign(
            end_date=staff["end_date"].where(staff["end_date"] < end)
        )
        return compute_digest(
            METHOD_VERSION,
            (self.wave.name, self.origin, get_hours_source(snapshot), [wave.fingerprint for wave in waves]),
            (settings.phase2, settings.planner.extra_weeks, settings.covariates),
            (hash_frame(staff_terms.reset_index()), bool((staff["end_date"] >= cutoff).any())),
            hash_frame(snapshot.availability[snapshot.availability["first_date"] < end]),
            sorted({day for day in settings.calendar.holidays if day < end.date()}),
        )

    @cached_property
    def context(self) -> ForecastContext:
        return ForecastContext(truncate_survey(self.snapshot, self.wave.name, self.origin), self.cache)

    @cached_property
    def observed_hours(self) -> np.ndarray:
        """Shape (roster, week after the origin): actual hours; NaN where a timesheet is missing."""
        work = compute_work_to_date(self.snapshot, self.wave, self.cache)
        hours = pd.DataFrame(np.where(work.state == "missing", np.nan, work.hours), work.interviewers)
        return hours.reindex(self.context.interviewer_ids, fill_value=0.0).to_numpy(dtype=float)[:, self.origin :]


def get_decision_week(snapshot: Snapshot, wave: Wave) -> int:
    """Return the week before phase two or, without one, `phase2.weeks` before the last complete week."""
    if wave.phase2_week is not None and wave.has_phase_two_started:
        return wave.phase2_week - 1
    return max(wave.completed_weeks - snapshot.settings.phase2.weeks, 0)


def list_scorable_waves(snapshot: Snapshot, max_count: int, cache: Cache) -> list[Wave]:
    """Return the latest `max_count` closed waves that have known hours, oldest first."""
    waves: list[Wave] = []
    for wave in reversed(snapshot.waves):
        if len(waves) < max_count and wave.is_closed and has_known_hours(snapshot, wave, cache):
            waves.insert(0, wave)
    return waves


def has_known_hours(snapshot: Snapshot, wave: Wave, cache: Cache) -> bool:
    work = compute_work_to_date(snapshot, wave, cache)
    return bool(work.hours[work.state != "missing"].any())
