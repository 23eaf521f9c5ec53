"""Compares Fieldcast's BART sampler with dbarts, pymc-bart and bartz on simulated data, one chain on one core.

Run `python -m benchmarks.sampler` on Linux. dbarts needs Rscript, on PATH or named by RSCRIPT, and bartz needs
the `bench` dependency group.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks.sampler_engines import ENGINES, RSCRIPT, FitJob, FitResult, run_in_subprocess, simulate_data
from fieldcast.models.bart import BartPrior, compute_ess

type Measure = Callable[[FitJob], FitResult]
type TableRows = Iterator[list[str]]

# (burn-in, draws) by row count. Equal across engines, because ESS is overestimated for short chains.
# Only pymc-bart gets fewer, and each of its steps refits a tenth of the trees.
CHAIN_LENGTHS = {1_000: (500, 5000), 10_000: (500, 2500), 100_000: (200, 500)}
PYMC_CHAIN_LENGTHS = {1_000: (500, 500), 10_000: (200, 200), 100_000: (20, 20)}
PYMC_STEPS_PER_SWEEP = 10


def count_sweeps(job: FitJob) -> float:
    return (job.burn_in + job.draws * job.thin) / (PYMC_STEPS_PER_SWEEP if job.engine == "pymc-bart" else 1)


def build_mixing_job(engine: str, row_count: int) -> FitJob:
    return FitJob(engine, row_count, 200, *(PYMC_CHAIN_LENGTHS if engine == "pymc-bart" else CHAIN_LENGTHS)[row_count])


def benchmark_sweeps(measure: Measure, engines: list[str], row_counts: list[int]) -> TableRows:
    """Sweeps per second at the paper's size: 8,843 rows, 82 predictors, 300 trees, 187 groups"""
    yield ["Engine", "Sweeps", "CPU s", "Wall s", "Sweeps per CPU s", "Times dbarts"]
    baseline_job = FitJob("dbarts", 8843, 300, 500, 1000)
    jobs = {
        "dbarts": baseline_job,
        "dbarts, intercepts every 5th sweep": replace(baseline_job, burn_in=250, draws=100, thin=5),
        "Fieldcast": replace(baseline_job, engine="Fieldcast"),
        "Fieldcast, one move a tree like dbarts": replace(baseline_job, engine="Fieldcast", moves=1),
        "bartz": replace(baseline_job, engine="bartz", burn_in=250, draws=500),
        "pymc-bart": replace(baseline_job, engine="pymc-bart", burn_in=50, draws=50),
    }
    for name, job in jobs.items():
        if job.engine in engines:
            result = measure(job)
            rate = count_sweeps(job) / result.cpu_seconds
            ratio = (
                f"{rate / (count_sweeps(baseline_job) / measure(baseline_job).cpu_seconds):.2f}"
                if "dbarts" in engines
                else ""
            )
            yield [
                name,
                f"{count_sweeps(job):.0f}",
                f"{result.cpu_seconds:.2f}",
                f"{result.wall_seconds:.2f}",
                f"{rate:.1f}",
                ratio,
            ]


def benchmark_mixing(measure: Measure, engines: list[str], row_counts: list[int]) -> TableRows:
    """Effective samples per second, burn-in included: the median of 100 predictions, 200 trees"""
    yield ["Rows", "Engine", "Sweeps", "CPU s", "Wall s", "ESS", "ESS per CPU s", "Times dbarts", "RMSE"]

    def measure_ess(job: FitJob) -> tuple[float, float]:
        ess = np.median(compute_ess(measure(job).mean))
        return ess, ess / measure(job).cpu_seconds

    for row_count in row_counts:
        truth = simulate_data(row_count).true_mean
        for engine in engines:
            job = build_mixing_job(engine, row_count)
            result, (ess, rate) = measure(job), measure_ess(job)
            ratio = f"{rate / measure_ess(build_mixing_job('dbarts', row_count))[1]:.2f}" if "dbarts" in engines else ""
            error = compute_rms(result.mean.mean(axis=(0, 1)) - truth)
            times = f"{count_sweeps(job):.0f}", f"{result.cpu_seconds:.2f}", f"{result.wall_seconds:.2f}"
            yield [f"{row_count:,}", engine, *times, f"{ess:.0f}", f"{rate:.2f}", ratio, f"{error:.2f}"]


def benchmark_scaling(measure: Measure, engines: list[str], row_counts: list[int]) -> TableRows:
    """Fieldcast's time and the process's peak memory, for 500 sweeps of 200 trees"""
    yield ["Rows", "CPU s", "Wall s", "CPU ms per 1,000 rows", "Peak MB"]
    for row_count in CHAIN_LENGTHS:
        result = measure(FitJob("Fieldcast", row_count, 200, 250, 250))
        times = f"{result.cpu_seconds:.2f}", f"{result.wall_seconds:.2f}", f"{result.cpu_seconds / row_count * 1e6:.0f}"
        yield [f"{row_count:,}", *times, f"{result.peak_megabytes:.0f}"]


def benchmark_agreement(measure: Measure, engines: list[str], row_counts: list[int]) -> TableRows:
    """Root mean square gap from Fieldcast's posterior means of 100 predictions"""
    yield ["Rows", "Against", "Gap", "Monte Carlo error", "Posterior sd", "Correlation"]
    for row_count in sorted({1_000, 10_000} & {*row_counts}):
        fieldcast_job, data = build_mixing_job("Fieldcast", row_count), simulate_data(row_count)
        pairs = {"Fieldcast, another seed": (fieldcast_job, replace(fieldcast_job, seed=2))}
        pairs |= {
            peer: (fieldcast_job, build_mixing_job(peer, row_count))
            for peer in ("dbarts", "pymc-bart")
            if peer in engines
        }
        if "dbarts" in engines:
            # rbart_vi scales its leaf prior to the range of y minus the intercepts, not to the range of y.
            y = data.inputs["y"]
            k = BartPrior.k * np.ptp(y) / np.ptp(y - data.intercepts[data.inputs["groups"]])
            pairs["dbarts, same leaf prior"] = replace(fieldcast_job, k=k), pairs["dbarts"][1]
        for name, jobs in pairs.items():
            draws = [measure(job).mean for job in jobs]
            first_mean, second_mean = (engine_draws.mean(axis=(0, 1)) for engine_draws in draws)
            error = np.sqrt(
                np.mean(sum(engine_draws.var(axis=(0, 1)) / compute_ess(engine_draws) for engine_draws in draws))
            )
            statistics = compute_rms(first_mean - second_mean), error, compute_rms(draws[0].std(axis=(0, 1)))
            yield [
                f"{row_count:,}",
                name,
                *(f"{value:.2f}" for value in statistics),
                f"{np.corrcoef(first_mean, second_mean)[0, 1]:.4f}",
            ]


def compute_rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def find_version(engine: str, python: str) -> str:
    """Return the engine's version, or an empty string if it is not installed."""
    if engine == "dbarts":
        command = [RSCRIPT or "false", "-e", "cat(format(packageVersion('dbarts')))"]
    else:
        command = [python, "-c", f"import importlib.metadata as m; print(m.version('{engine}'))"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def main() -> None:
    parts = {
        part.__name__.removeprefix("benchmark_"): part
        for part in (benchmark_sweeps, benchmark_mixing, benchmark_scaling, benchmark_agreement)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--rows", nargs="+", type=int, choices=CHAIN_LENGTHS, default=list(CHAIN_LENGTHS))
    parser.add_argument("--peer-python", default=sys.executable, help="the Python for pymc-bart and bartz")
    parser.add_argument("--core", type=int, default=max(os.sched_getaffinity(0)))
    options = parser.parse_args()
    os.sched_setaffinity(0, {options.core})
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

    def get_python(engine: str) -> str:
        return options.peer_python if engine in ("pymc-bart", "bartz") else sys.executable

    versions = {engine: find_version(engine, get_python(engine)) for engine in options.engines}
    print(", ".join(f"{engine} {version or 'is not installed'}" for engine, version in versions.items()))
    measure = cache(lambda job: run_in_subprocess(job, get_python(job.engine)))
    engines = [engine for engine in versions if versions[engine]]
    for name in options.parts:
        print(f"\n{parts[name].__doc__}\n")
        for index, row in enumerate(parts[name](measure, engines, options.rows)):
            print(f"| {' | '.join(row)} |", flush=True)
            if not index:
                print("|---" * len(row) + "|")


if __name__ == "__main__":
    main()
