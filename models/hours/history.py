"""Each interviewer's features at the end of every past week, and the hours that they then worked."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fieldcast.models.cache import Arrays, Cache, compute_digest
from fieldcast.models.hours.rates_and_availability import DAY, compute_hour_limits, list_week_dates
from fieldcast.models.hours.seasonality import CalendarModel, WaveProfile
from fieldcast.models.hours.smoothed_levels import SmoothedLevels
from fieldcast.models.hours.weekly_aggregates import WeeklyAggregates, get_weekly_aggregates
from fieldcast.models.hours.work_to_date import impute_paid_hours
from fieldcast.models.survey.snapshot import Snapshot
from fieldcast.models.survey.wave import Wave

ROSTER_WEEKS = 3


@dataclass(frozen=True, eq=False)
class WaveHistory:
    """One wave's features and outcomes. An origin is the end of a week, from 0 to `wave.completed_weeks`."""

    wave: Wave
    aggregates: WeeklyAggregates
    interviewer_ids: list[str]
    interviewer_codes: np.ndarray
    """Shape (interviewer,): integer codes that are the same in every wave."""
    paid_hours: np.ndarray
    """Shape (interviewer, week), including imputed hours."""
    training_hours: np.ndarray
    """`paid_hours` as a training target: NaN where there is no information or an absence was announced."""
    is_missing: np.ndarray
    is_on_roster: np.ndarray
    """Shape (interviewer, origin)."""
    state_features: Arrays
    """Arrays of shape (interviewer, origin), computed from the weeks up to each origin."""
    calendar_features: Arrays
    """Arrays over weeks 1 to the last that can be forecast, estimated from earlier waves."""
    day_fractions: np.ndarray
    """Shape (7,): the usual fraction of a week's hours on each day, from the wave's first weekday."""
    is_roster_imputed: bool
    """Whether nobody qualified for the roster at the latest origin, so that a fallback roster is used."""

    def get_weekly_sums(self, name: str, interviewer_ids: list[str]) -> np.ndarray:
        """Return `aggregates.sums[name]` with a row per `interviewer_ids`; zeros for those not in the wave."""
        return _take_or_zero(
            self.aggregates.sums[name],
            pd.Index(self.aggregates.interviewer_ids, dtype="str").get_indexer(interviewer_ids),
        )

    def get_weekly_predictors(self, labels: list[str]) -> np.ndarray:
        """Return (label, interviewer, origin) paradata and covariates of each origin's week; NaN if absent."""
        values_by_label = {
            label: values for columns in self.aggregates.covariates.values() for label, values in columns.items()
        }
        values_by_label |= self.aggregates.paradata
        values = np.full((len(labels), len(self.aggregates.interviewer_ids) + 1, self.wave.completed_weeks + 1), np.nan)
        for index, label in enumerate(labels):
            values[index, :-1, 1:] = values_by_label.get(label, np.nan)
        return values[:, pd.Index(self.aggregates.interviewer_ids, dtype="str").get_indexer(self.interviewer_ids)]

    @cached_property
    def fingerprint(self) -> str:
        hasher = hashlib.sha256()
        for values in (
            self.interviewer_codes,
            self.training_hours,
            self.is_missing,
            self.is_on_roster,
            *self.state_features.values(),
            *self.calendar_features.values(),
        ):
            hasher.update(values.tobytes())
        return compute_digest(self.aggregates.cache_key, self.interviewer_ids, hasher.hexdigest())


def get_last_forecast_week(snapshot: Snapshot) -> int:
    """Return the last week that any plan for the wave could reach."""
    wave, settings = snapshot.wave, snapshot.settings
    if wave.is_closed:
        return wave.weeks
    return wave.weeks + settings.planner.extra_weeks + (settings.phase2.weeks if wave.phase2_week is None else 0)


def has_announced_departures(snapshot: Snapshot) -> bool:
    """Return whether any `end_date` is in the future.

    If none is, past ones are assumed to have been entered retrospectively, and attrition must be forecast.
    """
    return bool((snapshot.interviewers["end_date"] >= snapshot.cutoff).any())


def build_history(snapshot: Snapshot, cache: Cache) -> list[WaveHistory]:
    """Return the history of each wave with activity, oldest first, and that of `snapshot.wave` last."""
    waves = (*snapshot.other_waves, snapshot.wave)
    aggregates = [get_weekly_aggregates(wave, snapshot.settings.phase2.reissue, cache) for wave in waves]
    all_ids = [interviewer_id for wave_aggregates in aggregates for interviewer_id in wave_aggregates.interviewer_ids]
    all_ids += list(snapshot.interviewers.index)
    builder = _HistoryBuilder(snapshot, pd.Index(list(dict.fromkeys(all_ids)), dtype="str"), cache)
    return [builder.add_wave(wave, wave_aggregates) for wave, wave_aggregates in zip(waves, aggregates, strict=True)]


def _take_or_zero(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `values[indices]`, with zeros where an index is -1."""
    return np.concatenate([values, np.zeros((1, *values.shape[1:]), values.dtype)])[indices]


class _HistoryBuilder:
    """Processes the waves in order, carrying smoothed levels and seasonality from each to the next."""

    def __init__(self, snapshot: Snapshot, all_interviewers: pd.Index, cache: Cache) -> None:
        self.snapshot, self.cache, self.all_interviewers = snapshot, cache, all_interviewers
        self.interviewer_ids = all_interviewers.to_numpy(dtype=object)
        interviewers = snapshot.interviewers.reindex(all_interviewers)
        self.start_dates, self.end_dates = interviewers["start_date"].to_numpy(), interviewers["end_date"].to_numpy()
        self.has_announced_departures = has_announced_departures(snapshot)
        self.levels = SmoothedLevels(interviewers["weekly_hours"].to_numpy())
        self.calendar, self.wave_profile = CalendarModel(), WaveProfile()
        self.worked_until = np.full(len(all_interviewers), np.datetime64("NaT", "s"))

    def add_wave(self, wave: Wave, aggregates: WeeklyAggregates) -> WaveHistory:
        wave_codes = self.all_interviewers.get_indexer(aggregates.interviewer_ids)
        fallback_codes = self._list_fallback_roster(wave, aggregates)
        codes = np.union1d(
            wave_codes, np.concatenate([self._list_active_since(wave.get_week_start(1 - ROSTER_WEEKS)), fallback_codes])
        )
        codes = codes[np.argsort(self.interviewer_ids[codes])]
        interviewer_ids, indices = self.interviewer_ids[codes].tolist(), pd.Index(wave_codes).get_indexer(codes)
        last_week = get_last_forecast_week(self.snapshot) if wave is self.snapshot.wave else wave.weeks
        dates = list_week_dates(wave, range(1, last_week + 1))
        past_dates = dates[: wave.completed_weeks]
        origins = wave.start_date.to_datetime64() + np.arange(wave.completed_weeks + 1) * 7 * DAY

        imputed = impute_paid_hours(self.snapshot, wave, self.cache)
        paid_hours = _take_or_zero(imputed.paid_hours, indices)
        active_cases = _take_or_zero(aggregates.active_cases[:-1], indices)
        is_excluded = self._compute_excluded_weeks(codes, interviewer_ids, past_dates, paid_hours)
        hours = np.where(_take_or_zero(imputed.is_mean_imputed, indices) | is_excluded, np.nan, paid_hours)
        is_on_roster = self._compute_roster(codes, origins, paid_hours, active_cases)
        if is_roster_imputed := len(fallback_codes) > 0 and not is_on_roster[:, -1].any():
            is_on_roster[:, -1] = np.isin(codes, fallback_codes) & ~(self.end_dates[codes] < origins[-1])

        calendar = {
            "holiday_loss": self.calendar.predict_holiday_loss(dates, self.snapshot.is_holiday(dates)),
            "season": self.calendar.predict_season(dates),
            "wave_profile": self.wave_profile.predict(wave.weeks, last_week),
        }
        self.levels.begin_wave(codes[active_cases[:, 0] > 0])
        state = self._compute_state_features(
            codes, hours, is_on_roster, _take_or_zero(aggregates.sums["closures"], indices), calendar["holiday_loss"]
        )
        unassigned_per_interviewer = aggregates.active_cases[-1] / np.maximum(is_on_roster.sum(axis=0), 1)
        # Until the first cases are released, a caseload of zero is uninformative, so it is NaN.
        one_or_nan = np.where(np.cumsum(aggregates.active_cases.sum(axis=0)) > 0, 1.0, np.nan)
        state["active_cases"] = (active_cases + unassigned_per_interviewer) * one_or_nan
        pool_cases = _take_or_zero(aggregates.pool_cases[:-1], indices)
        state["pool_cases"] = (pool_cases + unassigned_per_interviewer) * one_or_nan

        self._update_seasonality(wave, aggregates, past_dates, hours, state, calendar["holiday_loss"])
        for week in range(wave.completed_weeks):
            self.worked_until[codes[paid_hours[:, week] > 0]] = origins[week + 1]
        is_missing = _take_or_zero(imputed.is_missing, indices)
        day_fractions = self.calendar.get_day_fractions(dates[0])
        return WaveHistory(
            wave,
            aggregates,
            interviewer_ids,
            codes,
            paid_hours,
            hours,
            is_missing,
            is_on_roster,
            state,
            calendar,
            day_fractions,
            is_roster_imputed,
        )

    def _list_active_since(self, date: pd.Timestamp) -> np.ndarray:
        return np.flatnonzero(self.worked_until > date.to_datetime64())

    def _list_fallback_roster(self, wave: Wave, aggregates: WeeklyAggregates) -> np.ndarray:
        """Return codes for a wave with no work yet: the previous wave's staff, else all listed interviewers."""
        if wave is not self.snapshot.wave or aggregates.sums["paid_hours"].any() or aggregates.sums["attempts"].any():
            return np.zeros(0, int)
        if np.isnat(self.worked_until).all():
            return self.all_interviewers.get_indexer(self.snapshot.interviewers.index)
        return self._list_active_since(pd.Timestamp(np.nanmax(self.worked_until) - 7 * ROSTER_WEEKS * DAY))

    def _compute_excluded_weeks(
        self, codes: np.ndarray, interviewer_ids: list[str], dates: np.ndarray, paid_hours: np.ndarray
    ) -> np.ndarray:
        """Return an (interviewer, week) mask of the weeks that are uninformative about usual hours."""
        is_excluded = np.isfinite(compute_hour_limits(self.snapshot, interviewer_ids, dates)).any(axis=2)
        is_excluded |= (self.start_dates[codes, None] > dates[:, 0]) & (paid_hours == 0)
        if self.has_announced_departures:
            is_excluded |= self.end_dates[codes, None] < dates[:, 4]
        if np.isnat(self.worked_until).all():
            # The records may start later than the first wave.
            is_excluded |= np.cumsum(paid_hours.sum(axis=0)) == 0
        return is_excluded

    def _compute_roster(
        self, codes: np.ndarray, origins: np.ndarray, paid_hours: np.ndarray, active_cases: np.ndarray
    ) -> np.ndarray:
        weeks_worked = np.pad(np.cumsum(paid_hours > 0, axis=1), ((0, 0), (1 + ROSTER_WEEKS, 0)))
        has_recent_work = weeks_worked[:, ROSTER_WEEKS:] > weeks_worked[:, :-ROSTER_WEEKS]
        has_recent_work[:, :ROSTER_WEEKS] |= (
            self.worked_until[codes, None] > origins[:ROSTER_WEEKS] - 7 * ROSTER_WEEKS * DAY
        )
        has_cases = (active_cases > 0) & ~(self.start_dates[codes, None] >= origins + 7 * DAY)
        return (has_recent_work | has_cases) & ~(self.end_dates[codes, None] < origins)

    def _compute_state_features(
        self,
        codes: np.ndarray,
        hours: np.ndarray,
        is_on_roster: np.ndarray,
        closures: np.ndarray,
        holiday_loss: np.ndarray,
    ) -> Arrays:
        states = [self.levels.compute_features(codes)]
        for week in range(hours.shape[1]):
            # Adjust for holidays, so that a short week does not lower the smoothed level.
            adjusted_hours = hours[:, week] / (1 - 0.7 * holiday_loss[week])
            self.levels.update(codes, adjusted_hours, states[-1], is_on_roster[:, week], closures[:, week])
            states.append(self.levels.compute_features(codes))
        state = {name: np.stack([week_state[name] for week_state in states], axis=1) for name in states[0]}

        # The staff's relative deviation from its levels, shrunk because in a small staff it is mostly noise.
        is_present = is_on_roster & (state["absence_spell"] == 0)
        level = (state["level"] * is_present).sum(axis=0)
        shrinkage = is_present.sum(axis=0) / (is_present.sum(axis=0) + 5)
        staff_features = {
            f"staff_{name}": shrinkage * ((state[name] * is_present).sum(axis=0) - level) / np.maximum(level, 1e-9)
            for name in ("last_hours", "fast_level", "slow_level")
        }
        is_newly_absent = is_on_roster & (state["absence_spell"] == 1)
        staff_features["staff_absence_rate"] = is_newly_absent.sum(axis=0) / (is_on_roster.sum(axis=0) + 5)
        return state | {name: np.broadcast_to(values, is_on_roster.shape) for name, values in staff_features.items()}

    def _update_seasonality(
        self,
        wave: Wave,
        aggregates: WeeklyAggregates,
        dates: np.ndarray,
        hours: np.ndarray,
        state: Arrays,
        holiday_loss: np.ndarray,
    ) -> None:
        self.calendar.update_holidays(dates, aggregates.daily_hours)
        adjusted_hours = np.nan_to_num(hours) / (1 - 0.7 * holiday_loss[: len(dates)])
        is_experienced = (adjusted_hours > 0) & (state["experience_weeks"][:, :-1] >= 4)
        actual = (adjusted_hours * is_experienced).sum(axis=0)
        baseline = (state["slow_level"][:, :-1] * is_experienced).sum(axis=0)
        self.calendar.update_season(dates, np.log(np.where(baseline > 0, actual, np.nan) / np.maximum(baseline, 1e-9)))
        if wave.is_closed and (is_informative := np.isfinite(hours).any(axis=0)).any():
            # Weeks in which all staff were excused get the mean, so that they do not affect the wave profile.
            totals = adjusted_hours.sum(axis=0)
            self.wave_profile.update(np.where(is_informative, totals, totals[is_informative].mean()))
