"""Interviewers' pay rates and declared availability."""

import numpy as np
import pandas as pd

from fieldcast.models.survey.survey import Survey
from fieldcast.models.survey.wave import Wave

DAY = np.timedelta64(1, "D")


def list_week_dates(wave: Wave, weeks: range) -> np.ndarray:
    """Return the dates of `weeks` of `wave`, with shape (week, day)."""
    return wave.start_date.to_datetime64() + ((np.array(weeks, dtype=int)[:, None] - 1) * 7 + np.arange(7)) * DAY


def compute_hourly_costs(survey: Survey, wave: Wave, interviewer_ids: list[str], dates: np.ndarray) -> np.ndarray:
    """Return pay including overhead, with shape (interviewer, *dates.shape); NaN only if no rate is known.

    Precedence: the dated rate, the interviewer's rate, the survey's rate, the median of other interviewers' rates.
    """
    prices, individual_rates = survey.settings.prices.get_wave_prices(wave.name), _get_individual_rates(survey)
    default_rate = individual_rates.median() if prices.hourly_rate is None else prices.hourly_rate
    base_rates = (individual_rates if prices.hourly_rate is None else survey.interviewers["hourly_rate"]).reindex(
        interviewer_ids
    )
    base_rates = base_rates.fillna(default_rate).to_numpy()
    rates = np.multiply.outer(base_rates, np.ones(dates.shape))
    rate_changes = survey.pay_rates.sort_values("from_date", kind="stable")
    rows = pd.Index(interviewer_ids, dtype="str").get_indexer(rate_changes["interviewer_id"])
    for row, from_date, rate in zip(
        rows, rate_changes["from_date"].to_numpy(), rate_changes["hourly_rate"], strict=True
    ):
        if row >= 0:
            rates[row, dates >= from_date] = rate
    return rates * (1 + prices.overhead_rate)


def build_rate_notes(survey: Survey, wave: Wave, interviewer_ids: list[str]) -> list[str]:
    individual_rates = _get_individual_rates(survey)
    missing_count = int(individual_rates.reindex(interviewer_ids).isna().sum())
    if survey.settings.prices.get_wave_prices(wave.name).hourly_rate is not None or not missing_count:
        return []
    if individual_rates.empty:
        return ["No pay rates are known, so there is no cost. Give an hourly rate in the settings or for each person."]
    return [f"With no pay rate for {missing_count} of the interviewers, the others' median rate is used."]


def _get_individual_rates(survey: Survey) -> pd.Series:
    """Return each interviewer's `hourly_rate`, falling back to their first dated rate."""
    first_dated_rates = survey.pay_rates.groupby("interviewer_id")["hourly_rate"].first()
    return survey.interviewers["hourly_rate"].combine_first(first_dated_rates).dropna()


def compute_hour_limits(survey: Survey, interviewer_ids: list[str], dates: np.ndarray) -> np.ndarray:
    """Return the weekly-hours limit in force on each day, shape (interviewer, week, day); infinite if none.

    Of overlapping availability periods, the one that starts later applies. Holidays override all periods.
    """
    limits = np.full((len(interviewer_ids), *dates.shape), np.inf)
    periods = survey.availability
    if dates.size and len(periods):
        first_dates, last_dates, hours = (
            periods[name].to_numpy() for name in ("first_date", "last_date", "weekly_hours")
        )
        rows = pd.Index(interviewer_ids, dtype="str").get_indexer(periods["interviewer_id"])
        for index in np.flatnonzero((rows >= 0) & (first_dates <= dates.max()) & (last_dates >= dates.min())):
            limits[rows[index], (dates >= first_dates[index]) & (dates <= last_dates[index])] = hours[index]
    limits[:, survey.is_holiday(dates)] = 0
    return limits


def apply_hour_limits(hours: np.ndarray, limits: np.ndarray, day_fractions: np.ndarray) -> np.ndarray:
    """Cap `hours` of shape (draw, interviewer, week) at `limits`, weighting each day by `day_fractions`."""
    interviewer_index, week = np.nonzero(np.isfinite(limits).any(axis=2))
    original_hours = hours[:, interviewer_index, week]
    limited_hours = hours.copy()
    limited_hours[:, interviewer_index, week] = sum(
        fraction * np.minimum(original_hours, limits[interviewer_index, week, day])
        for day, fraction in enumerate(day_fractions)
    )
    return limited_hours
