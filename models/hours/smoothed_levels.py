"""Exponentially smoothed hours, absence and volatility of each interviewer, from past weeks only."""

import numpy as np

from fieldcast.models.cache import Arrays
from fieldcast.models.hours.work_to_date import DEFAULT_WEEKLY_HOURS

# In weeks worked. A combination of the three approximates a mean-reverting level.
HALF_LIFE_WEEKS = np.array([1.5, 5.0, 25.0])
DECAY_FACTORS = 0.5 ** (1 / HALF_LIFE_WEEKS)[:, None]
# The weight of the prior mean for a new interviewer, in weeks of data, for each half-life.
PRIOR_WEEKS = np.array([0.3, 0.7, 1.0])[:, None]
PRIOR_ABSENCE_RATE = 0.08


class SmoothedLevels:
    """Exponentially weighted sums for all interviewers in the survey, indexed by interviewer code."""

    def __init__(self, contracted_hours: np.ndarray) -> None:
        interviewer_count = len(contracted_hours)
        self._contracted_hours = np.where(contracted_hours > 0, contracted_hours, np.nan)
        self._hours, self._weeks_worked, self._weeks_absent, self._weeks_observed = np.zeros(
            (4, len(HALF_LIFE_WEEKS), interviewer_count)
        )
        self._last_hours = np.full((2, interviewer_count), np.nan)
        self._absence_spell, self._experience = np.zeros((2, interviewer_count))
        self._squared_errors, self._closures = np.zeros((2, 2, interviewer_count))
        # Staff-wide sums: (hours, weeks), (hours, contracted hours) and (squared relative errors, weeks).
        self._staff_totals, self._contract_totals, self._staff_squared_errors = np.zeros((3, 2))

    def begin_wave(self, codes_with_cases: np.ndarray) -> None:
        """Cap the absence spell at one week for interviewers with cases in a new wave: they have not left."""
        self._absence_spell[codes_with_cases] = np.minimum(self._absence_spell[codes_with_cases], 1)

    def compute_features(self, codes: np.ndarray) -> Arrays:
        """Return the current features of the interviewers in `codes`, by name.

        `fast_level`, `level` and `slow_level` are mean weekly hours at the three half-lives. `prior_level` is their
        prior mean: the rescaled contracted hours, else the staff's mean. `prior_uncertainty` decays to 0 as the staff
        records weeks. `relative_volatility` is the interviewer's squared error relative to the staff's.
        """
        contracted_hours = self._contracted_hours[codes]
        hours, weeks = self._staff_totals
        staff_mean = hours / weeks if weeks else DEFAULT_WEEKLY_HOURS
        contract_ratio = (self._contract_totals[0] + 30) / (self._contract_totals[1] + 30)
        prior_level = np.where(np.isnan(contracted_hours), staff_mean, contracted_hours * contract_ratio)
        slow_level = (self._hours[2, codes] + PRIOR_WEEKS[2] * prior_level) / (
            self._weeks_worked[2, codes] + PRIOR_WEEKS[2]
        )
        weighted_hours = self._hours[:2, codes] + PRIOR_WEEKS[:2] * slow_level
        fast_level, level = weighted_hours / (self._weeks_worked[:2, codes] + PRIOR_WEEKS[:2])
        absence = (self._weeks_absent[1:, codes] + 3 * PRIOR_ABSENCE_RATE) / (self._weeks_observed[1:, codes] + 3)
        staff_mse = (self._staff_squared_errors[0] + 0.15) / (self._staff_squared_errors[1] + 1)
        volatility = (self._squared_errors[0, codes] / staff_mse + 8) / (self._squared_errors[1, codes] + 8)
        last_hours = np.where(np.isnan(self._last_hours[:, codes]), level, self._last_hours[:, codes])
        return {
            "last_hours": last_hours[0],
            "previous_hours": last_hours[1],
            "fast_level": fast_level,
            "level": level,
            "slow_level": slow_level,
            "prior_level": prior_level,
            "contracted_hours": contracted_hours,
            "experience_weeks": self._experience[codes],
            "absence_spell": self._absence_spell[codes],
            "recent_absence_rate": absence[0],
            "absence_rate": absence[1],
            "relative_volatility": volatility,
            "closure_rate": self._closures[0, codes] / np.maximum(self._closures[1, codes], 1e-9),
            "prior_uncertainty": np.where(np.isnan(contracted_hours), 2.0, 1.0) / (1 + weeks),
        }

    def update(
        self,
        codes: np.ndarray,
        hours: np.ndarray,
        previous_features: Arrays,
        is_on_roster: np.ndarray,
        closures: np.ndarray,
    ) -> None:
        """Add one week of data. `hours` is NaN where the week is uninformative about usual hours."""
        has_worked, is_absent = hours > 0, hours == 0
        self._last_hours[:, codes] = hours, self._last_hours[0, codes]
        self._absence_spell[codes] = np.where(has_worked, 0, self._absence_spell[codes] + is_absent)
        is_observed = has_worked | (is_absent & is_on_roster)
        self._weeks_absent[:, codes[is_observed]] = (
            DECAY_FACTORS * self._weeks_absent[:, codes[is_observed]] + is_absent[is_observed]
        )
        self._weeks_observed[:, codes[is_observed]] = DECAY_FACTORS * self._weeks_observed[:, codes[is_observed]] + 1
        if not has_worked.any():
            return

        codes = codes[has_worked]
        hours = hours[has_worked]
        level = previous_features["level"][has_worked]
        ones = np.ones(has_worked.sum())
        self._hours[:, codes] = DECAY_FACTORS * self._hours[:, codes] + hours
        self._weeks_worked[:, codes] = DECAY_FACTORS * self._weeks_worked[:, codes] + 1
        self._closures[:, codes] = DECAY_FACTORS[0] * self._closures[:, codes] + [closures[has_worked], ones]
        self._staff_totals = DECAY_FACTORS[1] * self._staff_totals + [hours.sum(), len(hours)]
        contracted_hours = self._contracted_hours[codes]
        has_contract = np.isfinite(contracted_hours)
        contract_sums = [hours[has_contract].sum(), contracted_hours[has_contract].sum()]
        self._contract_totals = DECAY_FACTORS[1] * self._contract_totals + contract_sums

        is_experienced = self._experience[codes] >= 2
        squared_errors = (
            np.minimum((hours - level) ** 2 / (level * self._staff_totals[0] / self._staff_totals[1]), 2)
            * is_experienced
        )
        increments = np.stack([squared_errors, is_experienced])
        self._squared_errors[:, codes] = DECAY_FACTORS[2] * self._squared_errors[:, codes] + increments
        self._staff_squared_errors = DECAY_FACTORS[2] * self._staff_squared_errors + increments.sum(axis=1)
        self._experience[codes] += 1
