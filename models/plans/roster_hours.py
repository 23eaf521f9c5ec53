"""Summaries of each interviewer's forecast hours under a plan."""

from dataclasses import astuple, dataclass

import numpy as np

from fieldcast.models.estimate import Estimate
from fieldcast.models.hours.draws import HoursDraws
from fieldcast.models.plans.results import PlanDesign


@dataclass(frozen=True)
class RosterHours:
    """Total hours, and (interviewer, 3) arrays with the mean, low and high of an `Estimate`."""

    total: Estimate
    total_phase_two: Estimate
    hours: np.ndarray
    phase_two_hours: np.ndarray
    phase_two_cost: np.ndarray

    @classmethod
    def from_draws(cls, hours: np.ndarray, cost: np.ndarray, is_phase_two: np.ndarray) -> RosterHours:
        """Summarise (draw, interviewer, week) arrays; `is_phase_two` is (week,)."""

        def summarise_by_interviewer(values: np.ndarray) -> np.ndarray:
            return np.array([astuple(Estimate.from_draws(draws)) for draws in values.sum(axis=2).T])

        totals = (Estimate.from_draws(values.sum(axis=(1, 2))) for values in (hours, hours[..., is_phase_two]))
        return cls(
            next(totals),
            next(totals),
            summarise_by_interviewer(hours),
            summarise_by_interviewer(hours[..., is_phase_two]),
            summarise_by_interviewer(cost[..., is_phase_two]),
        )


def summarise_planned_hours(draws: HoursDraws, design: PlanDesign) -> RosterHours:
    weeks, hours = np.array(draws.weeks), draws.select_hours(design.switch_week)
    is_in_plan = weeks <= design.end_week
    is_phase_two = weeks[is_in_plan] >= (design.switch_week or np.inf)
    return RosterHours.from_draws(hours[..., is_in_plan], draws.compute_cost(hours)[..., is_in_plan], is_phase_two)
