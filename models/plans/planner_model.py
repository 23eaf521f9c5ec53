"""The fitted inputs of the plan simulator, as stored in a run."""

from dataclasses import dataclass

import numpy as np

from fieldcast.models.cache import Arrays
from fieldcast.models.plans.cohorts import Cohorts
from fieldcast.models.plans.constraints import PlanConstraints
from fieldcast.models.plans.error_model import ErrorModel
from fieldcast.models.plans.markov_chain import TransitionModel
from fieldcast.models.plans.results import PlanDesign
from fieldcast.models.plans.roster_hours import RosterHours
from fieldcast.models.plans.serialization import deserialize_from_arrays, serialize_to_arrays
from fieldcast.models.plans.staffing import StaffDraws
from fieldcast.models.response.effort import EffortFunction
from fieldcast.models.survey.settings import Prices

# The prefix of every array name in a stored planner model.
STORAGE_PREFIX = "outlook"


@dataclass(frozen=True)
class PlannerModel:
    """Fitted parameters and initial state from which any plan can be simulated without refitting."""

    constraints: PlanConstraints
    staff: StaffDraws
    planned_hours: RosterHours
    """Computed from all draws of the hours forecast, so that the two agree exactly."""
    cohorts: Cohorts
    transitions: TransitionModel
    effort_function: EffortFunction
    error_model: ErrorModel
    return_rates: np.ndarray
    """(phase, week): the proportion of open cases that respond without an interviewer."""
    persistent_yield_sd: float
    """Standard deviation of the shock to log interviews per hour shared by all remaining weeks."""
    weekly_yield_sd: float
    """Standard deviation of the independent weekly shock to log interviews per hour."""
    cost_to_date: np.ndarray
    """(draw,); NaN if no pay rate is known."""
    hours_worked: float
    seed: int
    log_yield: float
    """Added to log effort, log self-response and the logit of an interview; set by `calibrate_model`."""
    draw_factors: np.ndarray
    """(draw,) multipliers of the interviews, or one for all draws; set by `calibrate_model`."""

    @property
    def planned_design(self) -> PlanDesign:
        return self.constraints.planned_design

    @property
    def prices(self) -> Prices:
        return self.constraints.prices

    @property
    def interviewers(self) -> list[str]:
        return self.staff.interviewers

    @property
    def notes(self) -> list[str]:
        return self.constraints.notes

    def to_arrays(self) -> Arrays:
        return serialize_to_arrays(self, PlannerModel, STORAGE_PREFIX)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> PlannerModel:
        return deserialize_from_arrays(arrays, cls, STORAGE_PREFIX)
