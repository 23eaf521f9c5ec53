"""Run time of the hours forecasts on simulated surveys, from an in-memory snapshot.

python -m benchmarks.hours_speed
"""

import resource
import time
from collections.abc import Callable

from fieldcast.models.cache import Cache
from fieldcast.models.hours.backtest import run_backtest
from fieldcast.models.hours.forecast import forecast_hours
from fieldcast.models.simulation import LARGE_STAFF, NSFG, Design, simulate
from fieldcast.models.survey.snapshot import Snapshot, take_snapshot
from fieldcast.models.survey.survey import build_survey


def create_snapshot_factory(design: Design) -> Callable[[int], Snapshot]:
    """Return a function that rebuilds the snapshot for a week, so that no cached property is reused."""
    simulation = simulate(design, seed=0)
    return lambda week: take_snapshot(build_survey(simulation.tables(week), simulation.settings))


def time_task(survey: str, task: str, snapshot: Snapshot, run_task: Callable[[Snapshot], object]) -> None:
    wall_seconds, cpu_seconds = time.perf_counter(), time.process_time()
    run_task(snapshot)
    wall_seconds, cpu_seconds = time.perf_counter() - wall_seconds, time.process_time() - cpu_seconds
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"| {survey} | {task} | {wall_seconds:.1f} | {cpu_seconds:.1f} | {peak_megabytes:,.0f} |", flush=True)


def main() -> None:
    build_small_snapshot = create_snapshot_factory(Design(waves=5))
    for model in ("ri-bart", "multilevel"):
        forecast_hours(build_small_snapshot(8), model=model)  # Loads the compiled sampler and statsmodels.
    print("| Survey | Task | Seconds | CPU seconds | Peak MB so far, with the simulator |\n|---|---|---|---|---|")
    time_task("5 waves", "`ensemble`, cold cache", build_small_snapshot(8), forecast_hours)

    build_nsfg_snapshot, cache, name = create_snapshot_factory(NSFG), Cache(), "27 waves, 930,000 calls"
    time_task(
        name,
        "`ri-bart`, cold cache",
        build_nsfg_snapshot(8),
        lambda snapshot: forecast_hours(snapshot, model="ri-bart"),
    )
    time_task(
        name, "`ensemble`, cold cache", build_nsfg_snapshot(8), lambda snapshot: forecast_hours(snapshot, cache=cache)
    )
    time_task(
        name,
        "The first backtest, all models",
        build_nsfg_snapshot(8),
        lambda snapshot: run_backtest(snapshot, cache=cache),
    )
    time_task(
        name,
        "A new week: `ensemble` and backtest",
        build_nsfg_snapshot(9),
        lambda snapshot: (forecast_hours(snapshot, cache=cache), run_backtest(snapshot, cache=cache)),
    )
    del build_nsfg_snapshot
    time_task(
        "3 waves, 500 interviewers", "`ensemble`, cold cache", create_snapshot_factory(LARGE_STAFF)(8), forecast_hours
    )


if __name__ == "__main__":
    main()
