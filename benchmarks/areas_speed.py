"""Standard MrP and autoMrP's best-subset search against the same fits in lme4, in CPU seconds on one core.

Run `python -m benchmarks.areas_speed`. It needs Rscript with lme4, on PATH or named by RSCRIPT, and the oil data.
"""

import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.areas_data import load_oil_census
from benchmarks.sampler_engines import RSCRIPT
from fieldcast.models.areas.data import AreaData, Cells
from fieldcast.models.areas.learners import build_area_folds, score_predictor_subsets
from fieldcast.models.areas.multilevel import fit_standard_mrp
from fieldcast.models.areas.poststratification import Poststratifier
from fieldcast.models.areas.preparation import prepare_area_data

SEEDS = range(2000, 2010)


def to_frame(data: AreaData, cells: Cells) -> pd.DataFrame:
    frame = data.context.iloc[cells.area].reset_index(drop=True).assign(area=cells.area, region=data.region[cells.area])
    return frame.assign(**dict(zip(data.levels, data.profiles[cells.profile].T, strict=True)))


def run_lme4(fits: list[tuple[AreaData, Cells, list[str]]]) -> tuple[float, list[np.ndarray]]:
    """Return lme4's CPU seconds and predictions. Each fit is (data, cells to predict, area predictor names)."""
    with TemporaryDirectory() as name:
        directory, manifest = Path(name), []
        for index, (data, new_cells, predictors) in enumerate(fits):
            cells, response = data.cell_responses
            to_frame(data, cells).assign(mean=response.mean, weight=response.weight).to_csv(directory / f"{index}.csv")
            to_frame(data, new_cells).to_csv(directory / f"{index}-new.csv")
            manifest.append((f"{index}.csv", f"{index}-new.csv", " + ".join(["1", *predictors])))
        pd.DataFrame(manifest, columns=["train", "new", "predictors"]).to_csv(directory / "fits.csv")
        subprocess.run([RSCRIPT, Path(__file__).with_name("areas_lme4.R"), directory], check=True)
        results = [np.fromfile(directory / f"{index + 1}.result") for index in range(len(fits))]
    return sum(result[0] for result in results), [result[1:] for result in results]


def main() -> None:
    census = load_oil_census()
    samples = [prepare_area_data(census.draw_sample(seed), census.population)[0] for seed in SEEDS]
    print("| | Fieldcast | lme4 | Ratio | Agreement |\n|---|---:|---:|---:|---|")

    poststratifiers = [Poststratifier.from_data(data, is_finite=False) for data in samples]
    start_time = time.process_time()
    area_means = [fit_standard_mrp(poststratifier, np.random.default_rng(0)).mean for poststratifier in poststratifiers]
    seconds = time.process_time() - start_time
    lme4_seconds, lme4_predictions = run_lme4([(data, data.population, list(data.context)) for data in samples])
    gap = max(
        np.abs(mean - poststratifier.unsampled_counts @ cells / poststratifier.population_size).max()
        for mean, poststratifier, cells in zip(area_means, poststratifiers, lme4_predictions, strict=True)
    )
    times = f"{seconds / len(samples):.3f} s | {lme4_seconds / len(samples):.2f} s | {seconds / lme4_seconds:.3f}"
    print(
        f"| Standard MrP, mean of {len(samples)} | {times} | States differ by at most {gap * 100:.2f} points |",
        flush=True,
    )

    data = samples[0]
    folds, start_time = build_area_folds(data, np.random.default_rng(0)), time.process_time()
    losses = score_predictor_subsets(data, folds)
    seconds = time.process_time() - start_time
    fits = [
        (fold.train, fold.test_cells, list(data.context.columns[list(subset)])) for subset in losses for fold in folds
    ]
    lme4_seconds, lme4_predictions = run_lme4(fits)
    lme4_losses = np.reshape(
        [fold.compute_loss(predicted) for fold, predicted in zip(folds * len(losses), lme4_predictions, strict=True)],
        (len(losses), -1),
    ).sum(axis=1)
    verdict = "The same" if lme4_losses.argmin() == np.argmin(list(losses.values())) else "Another"
    print(
        f"| Best subset, {len(fits)} fits | {seconds:.1f} s | {lme4_seconds:.0f} s | {seconds / lme4_seconds:.3f} | "
        f"{verdict} subset wins |"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
