"""Holiday effects, annual seasonality and the within-wave profile of hours, estimated from earlier weeks."""

import numpy as np
import pandas as pd
from dateutil.easter import easter

from fieldcast.models.hours.rates_and_availability import DAY

# A day's baseline is the median of the same weekday over this many weeks on either side.
BASELINE_WINDOW_WEEKS = 4
SEASON_BANDWIDTH_DAYS = 21
HOLIDAY_LOSS = 0.7
MIN_PROFILE_WEIGHT = 0.1
RULE_COUNT, KEYS_PER_RULE = 4, 490
RECURRENCE_KEY_COUNT = RULE_COUNT * KEYS_PER_RULE
EASTER_KEY = 120
# Good Friday, Easter Sunday and Monday, Ascension, Whit Monday and Corpus Christi.
EASTER_HOLIDAY_OFFSETS = np.array([-2, 0, 1, 39, 50, 60])


class CalendarModel:
    """Estimates holiday and seasonal effects incrementally, one wave at a time.

    A holiday recurs by one of four rules: a fixed date, the nth weekday from the start or from the end of a month,
    or an offset from Easter. Each day has a recurrence key under each rule.
    """

    def __init__(self) -> None:
        self._hours_by_weekday = np.array([1.0, 1, 1, 1, 1, 0, 0]) * 1e-6
        self._recurrence_keys, self._relative_changes = np.zeros((RULE_COUNT, 0), int), np.zeros(0)
        self._season_samples: list[np.ndarray] = []

    def get_day_fractions(self, dates: np.ndarray) -> np.ndarray:
        """Return the usual fraction of a week's hours that falls on the weekday of each of `dates`."""
        return (self._hours_by_weekday / self._hours_by_weekday.sum())[_to_weekday(dates)]

    def update_holidays(self, dates: np.ndarray, daily_hours: np.ndarray) -> None:
        """Add the staff's `daily_hours`, with shape (week, day)."""
        self._hours_by_weekday += np.bincount(_to_weekday(dates).ravel(), daily_hours.ravel(), 7)
        if len(daily_hours) <= BASELINE_WINDOW_WEEKS:
            return
        padded = np.pad(daily_hours, ((BASELINE_WINDOW_WEEKS, BASELINE_WINDOW_WEEKS), (0, 0)), constant_values=np.nan)
        windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * BASELINE_WINDOW_WEEKS + 1, axis=0)
        baseline = np.nanmedian(windows, axis=2)
        is_workday = (baseline > 0.05 * baseline.sum(axis=1, keepdims=True)) & (baseline > 0)
        if not len(self._relative_changes):
            # Exclude the survey's first week, whose low hours are not a holiday.
            is_workday[: np.argmax(daily_hours.any(axis=1)) + 1] = False
        self._relative_changes = np.append(
            self._relative_changes, np.minimum(daily_hours[is_workday] / baseline[is_workday] - 1, 0.5)
        )
        self._recurrence_keys = np.append(self._recurrence_keys, _compute_recurrence_keys(dates[is_workday]), axis=1)

    def predict_holiday_loss(self, dates: np.ndarray, is_declared_holiday: np.ndarray) -> np.ndarray:
        """Return the expected fraction of each week's hours lost to holidays, based on earlier years.

        Declared holidays are removed from the forecast separately, so they are excluded here to avoid double counting.
        """
        if not len(self._relative_changes):
            return np.zeros(len(dates))

        def sum_by_key(values: np.ndarray) -> np.ndarray:
            return np.bincount(
                self._recurrence_keys.ravel(),
                np.broadcast_to(values, self._recurrence_keys.shape).ravel(),
                RECURRENCE_KEY_COUNT,
            )

        year_counts = np.maximum(sum_by_key(np.ones(1)), 1)
        loss = np.maximum(-sum_by_key(self._relative_changes) / year_counts, 0)
        noise_variance = max(float(np.mean(self._relative_changes**2)), 0.01)
        # The log likelihood ratio of an annual loss of `HOLIDAY_LOSS` against random variation.
        squared_error_gain = self._relative_changes**2 - (self._relative_changes + HOLIDAY_LOSS) ** 2
        log_likelihood_ratio = sum_by_key(squared_error_gain) / (2 * noise_variance)
        odds = (_compute_prior_odds() * np.exp(np.minimum(log_likelihood_ratio, 500)))[self._recurrence_keys]
        # The rules are competing explanations of each drop, so after one year its loss is divided among them.
        posterior = sum_by_key(odds / (1 + odds.sum(axis=0))) / (year_counts + 0.25)
        daily_loss = np.minimum((posterior * loss)[_compute_recurrence_keys(dates.ravel())].sum(axis=0), 1)
        return (daily_loss.reshape(dates.shape) * ~is_declared_holiday * self.get_day_fractions(dates)).sum(axis=1)

    def update_season(self, dates: np.ndarray, log_ratio: np.ndarray) -> None:
        """Add each week's log ratio of hours to the staff's long-run levels."""
        is_finite = np.isfinite(log_ratio)
        self._season_samples.append(np.stack([_to_epoch_days(dates[is_finite, 3]), log_ratio[is_finite]]))

    def predict_season(self, dates: np.ndarray) -> np.ndarray:
        """Return each week's seasonal log ratio, kernel-smoothed from the same time of earlier years."""
        day, log_ratio = np.concatenate([np.zeros((2, 0)), *self._season_samples], axis=1)
        days_ago = _to_epoch_days(dates[:, 3])[:, None] - day
        weight = np.exp(-0.5 * (((days_ago + 182.6) % 365.25 - 182.6) / SEASON_BANDWIDTH_DAYS) ** 2) * (days_ago > 270)
        return weight @ log_ratio / (weight.sum(axis=1) + 5)


class WaveProfile:
    """The profile of total hours over earlier waves, by elapsed fraction of the wave."""

    def __init__(self) -> None:
        self._profiles: list[np.ndarray] = []

    def update(self, weekly_totals: np.ndarray) -> None:
        if len(weekly_totals) > 1 and (weekly_totals > 0).mean() > 0.5:
            self._profiles.append(np.log(np.maximum(weekly_totals / weekly_totals.mean(), 0.2)))

    def predict(self, wave_weeks: int, last_week: int) -> np.ndarray:
        """Return the log ratio for weeks 1 to `last_week`, shrunk towards 0 where earlier waves disagree."""
        if not self._profiles:
            return np.zeros(last_week)
        elapsed_fraction = np.arange(last_week) / max(wave_weeks - 1, 1)
        profiles = np.array(
            [np.interp(elapsed_fraction, np.linspace(0, 1, len(profile)), profile) for profile in self._profiles[-12:]]
        )
        profiles -= profiles[:, :wave_weeks].mean(axis=1, keepdims=True)
        if len(profiles) == 1:
            return profiles[0] * MIN_PROFILE_WEIGHT
        median = np.median(profiles, axis=0)
        sampling_variance = 1.5 * profiles[:, :wave_weeks].var(axis=0, ddof=1).mean() / len(profiles)
        reliability = 1 - sampling_variance / (np.mean(median[:wave_weeks] ** 2) + 1e-9)
        return median * np.clip(reliability, MIN_PROFILE_WEIGHT, 1)


def _to_epoch_days(dates: np.ndarray) -> np.ndarray:
    return dates.astype("datetime64[D]").astype(np.int64)


def _to_weekday(dates: np.ndarray) -> np.ndarray:
    return (_to_epoch_days(dates) + 3) % 7


def _compute_recurrence_keys(dates: np.ndarray) -> np.ndarray:
    """Return each date's recurrence key under each rule, with shape (rule, date)."""
    days = pd.DatetimeIndex(dates)
    month, day, month_length = days.month.to_numpy(), days.day.to_numpy(), days.days_in_month.to_numpy()
    years, year_index = np.unique(days.year, return_inverse=True)
    easter_dates = np.array([easter(int(calendar_year)) for calendar_year in years], dtype="datetime64[D]")[year_index]
    weekday = month * 35 + _to_weekday(dates)
    from_easter = (dates - easter_dates) // DAY + EASTER_KEY
    keys = np.stack(
        [month * 31 + day, weekday + (day - 1) // 7 * 7, weekday + (month_length - day) // 7 * 7, from_easter]
    )
    return keys + np.arange(RULE_COUNT)[:, None] * KEYS_PER_RULE


def _compute_prior_odds() -> np.ndarray:
    """Return each recurrence key's prior odds of being a holiday. Weekday-based holidays are mostly Mondays."""
    odds, key = np.zeros((RULE_COUNT, KEYS_PER_RULE)), np.arange(KEYS_PER_RULE)
    odds[0] = 0.02
    odds[1] = np.where(key % 7 == 0, 0.05, 0.005)
    odds[2] = np.where(key % 35 < 7, odds[1], 0)
    odds[3, EASTER_KEY + EASTER_HOLIDAY_OFFSETS] = 0.3
    return odds.ravel()
