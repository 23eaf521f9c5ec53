"""Measures the planner's CPU time on one core with a cold cache.

python -m benchmarks.planner_speed
"""

import io
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from fieldcast.models import simulation
from fieldcast.models.hours.forecast import forecast_hours
from fieldcast.models.plans.fitting import fit_planner_model
from fieldcast.models.plans.forecast import forecast_plan
from fieldcast.models.plans.recommendation import recommend_plan

SURVEYS = {
    "3 waves of 1,100 cases": (simulation.Design(waves=3, interviewers=8, cases=1100), 8),
    "27 waves of 5,000 cases": (simulation.NSFG, 8),
    "The same, earlier": (simulation.NSFG, 5),
    "The same, with a fixed end": (replace(simulation.NSFG, fixed_end=True), 5),
    "2 waves of 27 weeks": (simulation.Design(waves=2, plan=simulation.Plan(20, 27, 1.0), cases=12_000), 12),
    "2 waves, 500 interviewers": (replace(simulation.LARGE_STAFF, waves=2), 8),
}


def measure_cpu_time[Result](function: Callable[[], Result]) -> tuple[Result, str]:
    start = time.process_time()
    return function(), f"{time.process_time() - start:.2f} s"


def main() -> None:
    print("| Simulated survey | As of week | Fitting | One plan | All plans | Plans | Stored |\n" + "|---" * 7 + "|")
    for name, (design, week) in SURVEYS.items():
        snapshot = simulation.simulate(design, 1).snapshot(week)
        model, fit_time = measure_cpu_time(partial(fit_planner_model, snapshot, forecast_hours(snapshot).draws))
        _, single_plan_time = measure_cpu_time(partial(forecast_plan, model))
        recommendation, all_plans_time = measure_cpu_time(partial(recommend_plan, model))
        np.savez(buffer := io.BytesIO(), **model.to_arrays())
        times = f"{fit_time} | {single_plan_time} | {all_plans_time}"
        print(f"| {name} | {week} | {times} | {len(recommendation.plans)} | {buffer.tell() / 1e6:.1f} MB |")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
