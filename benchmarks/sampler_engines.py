"""Times one fit of one BART engine on simulated data, in a subprocess, for benchmarks/sampler.py."""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from fieldcast.models.bart import BartPrior, Sampling, fit_bart
from fieldcast.models.bart.pymc_engine import fit_pymc_bart

PREDICTOR_COUNT = 82
NEW_ROW_COUNT = 100
ROWS_PER_GROUP = 47.2
RSCRIPT = os.environ.get("RSCRIPT") or shutil.which("Rscript")


@dataclass(frozen=True)
class FitJob:
    """The engine, data size and sampler settings of one fit."""

    engine: str
    row_count: int
    trees: int
    burn_in: int
    draws: int
    thin: int = 1
    moves: int = Sampling.moves
    k: float = BartPrior.k
    seed: int = 1


@dataclass(frozen=True)
class FitResult:
    """The resource use and posterior draws of one fit."""

    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float
    mean: np.ndarray  # (1, draw, new row)


@dataclass(frozen=True)
class SimulatedData:
    """The arguments of a fit, and the true parameter values."""

    inputs: dict[str, np.ndarray]
    intercepts: np.ndarray  # The true intercept of each group.
    true_mean: np.ndarray  # At the new rows.


def simulate_data(row_count: int) -> SimulatedData:
    """Simulate Friedman's five-predictor function, with the interviewer and noise variances of NSFG's hours."""
    rng = np.random.default_rng(row_count)
    group_count = round(row_count / ROWS_PER_GROUP)
    x = rng.random((row_count + NEW_ROW_COUNT, PREDICTOR_COUNT))
    groups = rng.integers(group_count, size=row_count + NEW_ROW_COUNT)
    intercepts = rng.normal(0, np.sqrt(32.3), group_count)
    mean = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    mean += intercepts[groups]
    y = mean[:row_count] + rng.normal(0, np.sqrt(98.6), row_count)
    inputs = {
        "x": x[:row_count],
        "y": y,
        "x_new": x[row_count:],
        "groups": groups[:row_count],
        "groups_new": groups[row_count:],
    }
    return SimulatedData(inputs, intercepts, mean[row_count:])


def run_in_subprocess(job: FitJob, python: str = sys.executable) -> FitResult:
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory, "result.npz")
        subprocess.run([python, "-m", __name__, json.dumps(asdict(job)), output], check=True)
        with np.load(output) as arrays:
            return FitResult(*arrays["cost"], arrays["mean"])


def read_clocks() -> np.ndarray:
    """Return (CPU seconds, wall seconds)."""
    return np.array([time.process_time(), time.perf_counter()])


def build_fit_options(job: FitJob) -> dict:
    sampling = Sampling(1, job.burn_in, job.draws, job.thin, job.moves)
    return {"prior": BartPrior(job.trees, job.k), "sampling": sampling, "seed": job.seed}


def time_fieldcast(job: FitJob, data: SimulatedData) -> tuple[np.ndarray, np.ndarray]:
    """Time the whole call, with the compiled code already loaded."""
    fit_bart(**simulate_data(100).inputs, sampling=Sampling(1, 1, 1))
    start = read_clocks()
    fit = fit_bart(**data.inputs, **build_fit_options(job))
    return read_clocks() - start, fit.mean


def time_dbarts(job: FitJob, data: SimulatedData) -> tuple[np.ndarray, np.ndarray]:
    """Time the whole call, storing neither trees nor training fits."""
    with tempfile.TemporaryDirectory() as directory:
        for name, values in data.inputs.items():
            values.astype(float).tofile(Path(directory, name))
        arguments = map(str, (job.trees, job.burn_in, job.draws, job.thin, job.seed))
        subprocess.run([RSCRIPT, Path(__file__).with_name("sampler_dbarts.R"), directory, *arguments], check=True)
        result = np.fromfile(Path(directory, "result"))
    return result[:2], result[2:].reshape(1, job.draws, NEW_ROW_COUNT)


def time_pymc_bart(job: FitJob, data: SimulatedData) -> tuple[np.ndarray, np.ndarray]:
    """Time from the first progress callback to the last, which excludes compilation and prediction."""
    timestamps = []
    fit = fit_pymc_bart(**data.inputs, **build_fit_options(job), progress=lambda _: timestamps.append(read_clocks()))
    return timestamps[-1] - timestamps[0], fit.mean


def time_bartz(job: FitJob, data: SimulatedData) -> tuple[np.ndarray, np.ndarray]:
    """Time from the end of the longest compilation. bartz has no random intercepts, so it is given the true ones."""
    import jax
    from bartz import Bart

    compilations = []

    def record_compilation(event: str, seconds: float, **_: object) -> None:
        if event.endswith("backend_compile_duration"):
            compilations.append((seconds, *read_clocks()))

    jax.monitoring.register_event_duration_secs_listener(record_compilation)
    inputs = data.inputs
    fit = Bart(
        inputs["x"].T.astype(np.float32),
        (inputs["y"] - data.intercepts[inputs["groups"]]).astype(np.float32),
        num_trees=job.trees,
        n_burn=job.burn_in,
        n_save=job.draws,
        num_chains=None,
        printevery=None,
        pbar=False,
        seed=job.seed,
    )
    jax.block_until_ready(fit)
    seconds = read_clocks() - max(compilations)[1:]
    tree_sums = np.asarray(fit.predict(inputs["x_new"].T.astype(np.float32), kind="mean_samples"))
    return seconds, tree_sums[None] + data.intercepts[inputs["groups_new"]]


ENGINES = {"Fieldcast": time_fieldcast, "dbarts": time_dbarts, "pymc-bart": time_pymc_bart, "bartz": time_bartz}

if __name__ == "__main__":
    job = FitJob(**json.loads(sys.argv[1]))
    seconds, mean = ENGINES[job.engine](job, simulate_data(job.row_count))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    np.savez(sys.argv[2], cost=[*seconds, peak], mean=mean)
