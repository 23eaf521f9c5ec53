"""Calibrates the plan simulator, so that the planned design's interviews follow the forecast from the cases."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.optimize import brentq

from fieldcast.models.plans.case_limit import CaseLimit
from fieldcast.models.plans.planner_model import PlannerModel
from fieldcast.models.plans.scenario import DEFAULT_SCENARIO
from fieldcast.models.plans.simulator import PlanSimulator

MAX_LOG_YIELD = 4.0
MAX_DRAW_FACTOR = 5.0


def calibrate_model(model: PlannerModel, limit: CaseLimit) -> PlannerModel:
    """Return `model` with the `log_yield` that matches the mean, and the `draw_factors` that match the distribution.

    Every plan uses the same calibration, so the simulator still determines how plans differ.
    """
    # An assumed phase-two effect changes the forecast, as a what-if does, and must not be calibrated away.
    settings = model.constraints.planner.model_copy(update={"phase2_effect": None})
    reference_model = replace(model, constraints=replace(model.constraints, planner=settings))

    @cache
    def simulate_interviews(log_yield: float) -> np.ndarray:
        simulator = PlanSimulator(replace(reference_model, log_yield=log_yield), DEFAULT_SCENARIO)
        (result,) = simulator.simulate([model.planned_design])
        return np.sum([week.interviews for week in result.weeks], axis=0)

    uncalibrated = np.sort(simulate_interviews(0.0))
    case_quantiles = limit.posterior.compute_quantiles((np.arange(len(uncalibrated)) + 0.5) / len(uncalibrated))
    target = limit.weight * case_quantiles + (1 - limit.weight) * uncalibrated

    def compute_excess(log_yield: float) -> float:
        return np.log((simulate_interviews(log_yield).mean() + 0.01) / (target.mean() + 0.01))

    log_yield = -MAX_LOG_YIELD * float(np.sign(compute_excess(0.0)))
    if compute_excess(0.0) * compute_excess(log_yield) < 0:
        log_yield = brentq(compute_excess, 0.0, log_yield, xtol=0.01)
    interviews = simulate_interviews(log_yield)
    draw_factors = target[interviews.argsort().argsort()] / np.maximum(interviews, 1e-9)
    return replace(model, log_yield=log_yield, draw_factors=np.minimum(draw_factors, MAX_DRAW_FACTOR))
