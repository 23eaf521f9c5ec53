"""Posterior predictive draws of hours: the input to summaries and to the planner."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class HoursDraws:
    """Arrays of shape (draw, interviewer, week), for every week to which the wave could still run.

    The two phases use common random numbers, so that plans differ only by their design.
    """

    interviewers: list[str]
    weeks: list[int]
    phase_one: np.ndarray
    """Paid hours if the week is in phase one."""
    phase_two: np.ndarray
    """Paid hours if the week is in phase two."""
    field_fraction: np.ndarray
    """Shape (interviewer,): the fraction of paid hours spent on attempts."""
    hourly_cost: np.ndarray
    """Shape (interviewer, week): pay including overhead; NaN where no rate is known."""
    expenses_per_hour: np.ndarray
    """Shape (draw, interviewer)."""

    def select_hours(self, switch_week: int | None) -> np.ndarray:
        """Return the draws of paid hours if phase two starts in `switch_week`, or never if that is None."""
        if switch_week is None:
            return self.phase_one
        return np.where(np.array(self.weeks) >= switch_week, self.phase_two, self.phase_one)

    def compute_cost(self, hours: np.ndarray) -> np.ndarray:
        """Return pay, overhead and expenses for `hours` of shape (draw, interviewer, week)."""
        return hours * (self.hourly_cost + self.expenses_per_hour[:, :, None])
