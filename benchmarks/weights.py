"""Weights on the General Social Survey's 2016-2020 panel, against the attrition paper's tables.

python -m benchmarks.weights DATA [schemes] [models] [others]      (DATA is the directory gss-panel)
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from benchmarks.weights_baseline import predict_baseline_propensities
from fieldcast.app.datasets.data_table import DataTable
from fieldcast.app.datasets.reader import read_table_file
from fieldcast.app.weights.options import WeightOptions
from fieldcast.app.weights.weighting_request import WeightingInputs, prepare_table_weighting
from fieldcast.models.progress import ignore_progress
from fieldcast.models.weights.benchmark_gaps import build_benchmark_measures, compute_benchmark_gaps
from fieldcast.models.weights.catalog import MODEL_LABELS, QUICK_MODELS
from fieldcast.models.weights.encoding import Predictor
from fieldcast.models.weights.model_comparison import cross_validate_propensities, score_model
from fieldcast.models.weights.schemes import build_propensity_schemes

DESIGN_OPTIONS = {"responded": "reinterviewed", "base_weight": "base_weight", "strata": "vstrat", "cluster": "vpsu"}
PAPER_MODEL_NAMES = {
    "logistic": "logit_literature",
    "logistic_pca": "logit_pca",
    "lasso": "penalized_logit",
    "forest": "random_forest",
    "boosting": "boosting",
}
# Whole batteries: national spending, civil liberties, suicide, and women's roles.
OTHER_ITEMS = (
    "nat*,spkath,spkcom,spkhomo,spkmil,spkmslm,spkrac,colath,colcom,colhomo,colmil,colmslm,colrac,lib*,"
    "suicide*,fechld,fefam,fehire,fejobaff,fepol,fepresch"
)
FOLD_SEED_COUNT = 3


@cache
def load_panel(directory: Path) -> DataTable:
    return read_table_file(directory / "analysis.csv.gz")


def prepare_weighting(directory: Path, **options: Any) -> WeightingInputs:
    return prepare_table_weighting(
        load_panel(directory), WeightOptions(**DESIGN_OPTIONS, **{"benchmarks": "bench_*", "replicates": 0} | options)
    )


def load_paper_predictors(directory: Path, inputs: WeightingInputs) -> tuple[pd.DataFrame, list[str]]:
    roles = pd.read_csv(directory / "variables.csv")
    frame = inputs.sample.frame.loc[:, "age":].drop(columns=inputs.roles.benchmarks, errors="ignore")
    return frame, roles["variable"][roles["role"] == "literature"].tolist()


def measure_cpu_time(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start_time = process_time()
    return function(*arguments), process_time() - start_time


def print_table(headings: str, rows: list[list[Any]]) -> None:
    lines = [headings.split(";"), ["---"] * (headings.count(";") + 1), *rows]
    print("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines), end="\n\n", flush=True)


def compute_ipw_weights(inputs: WeightingInputs, propensity: np.ndarray) -> np.ndarray:
    return next(build_propensity_schemes("lasso", inputs.sample.cases, propensity)).weights


def compute_ipw_gap(inputs: WeightingInputs, propensity: np.ndarray) -> float:
    benchmarks = build_benchmark_measures(inputs.sample.cases, inputs.roles.benchmarks)
    return (
        compute_benchmark_gaps(inputs.sample, benchmarks, {"": compute_ipw_weights(inputs, propensity)}, 0)
        .compute_mean_abs_gap("")
        .mean
    )


def compare_schemes(directory: Path) -> None:
    inputs = prepare_weighting(directory, rake="rake_*", existing_weight="wtssnr_2")
    # As in the paper, NORC's weight is rescaled so that each cohort has its share of the base weights.
    frame = inputs.sample.frame
    totals = frame.groupby("baseline_year")[["base_weight", "wtssnr_2"]].transform("sum")
    frame = frame.assign(wtssnr_2=frame["wtssnr_2"] * totals["base_weight"] / totals["wtssnr_2"])
    weighting, seconds = measure_cpu_time(
        replace(inputs, sample=replace(inputs.sample, frame=frame)).run_weighting, ignore_progress
    )
    report, paper = weighting.report, pd.read_csv(directory / "expected_schemes.csv", index_col="scheme")
    names = {"unweighted": "unweighted", "base": "base", "existing": "norc", "raking": "raking"}
    rows = []
    for name in dict.fromkeys([*names, "balancing", "balancing_lasso", report.recommended]):
        score, published = report.get_scheme(name), paper.loc[names[name]] if name in names else None
        rows.append(
            [
                score.label + " (recommended)" * (name == report.recommended),
                "{:.3f} ({:.2f} to {:.2f})".format(*vars(score.gap_interval).values()),
                "" if published is None else "{:.3f} ({:.2f} to {:.2f})".format(*published.iloc[:3]),
                f"{score.effective_n:,.1f}",
                "" if published is None else f"{published['effective_n']:,.1f}",
            ]
        )
    rows.append(["Random loss", f"{report.random_loss_gap.mean:.3f}", paper.loc["random_attrition"].iloc[0], "", ""])
    print_table("Scheme;Mean gap;In the paper;Effective size;In the paper", rows)
    print(f"The whole weighting took {seconds:.0f} s of CPU, and chose {report.penalty=} and {report.overshoot=}.\n")


def compare_models(directory: Path) -> None:
    inputs = prepare_weighting(directory)
    cases, (frame, literature) = inputs.sample.cases, load_paper_predictors(directory, inputs)

    def run_cross_validation(seed: int) -> dict[str, tuple[np.ndarray, float]]:
        variables = [Predictor.from_series(name, frame[name]) for name in frame]
        propensities = cross_validate_propensities(cases, variables, QUICK_MODELS, literature, seed=seed)
        return {name: (rows[0], score_model(name, rows[0], cases).auc) for name, rows in propensities.items()}

    runs, times = zip(*(measure_cpu_time(run_cross_validation, seed) for seed in range(FOLD_SEED_COUNT)), strict=True)
    paper_aucs = pd.read_csv(directory / "expected_models.csv", index_col="model")["auc"]
    paper_gaps = pd.read_csv(directory / "expected_schemes.csv", index_col="scheme")["mean_abs_gap"]
    rows, baseline_seconds = [], 0.0
    for name, paper_name in PAPER_MODEL_NAMES.items():
        baseline, seconds = measure_cpu_time(predict_baseline_propensities, name, frame, cases.responded, literature)
        baseline_seconds += seconds
        run_aucs, run_gaps = [run[name][1] for run in runs], [compute_ipw_gap(inputs, run[name][0]) for run in runs]
        rows.append(
            [
                *(
                    MODEL_LABELS[name],
                    f"{paper_aucs[paper_name]:.3f}",
                    f"{roc_auc_score(cases.responded, baseline):.3f}",
                ),
                f"{np.mean(run_aucs):.3f} ({min(run_aucs):.3f} to {max(run_aucs):.3f})",
                *(f"{paper_gaps['ipw_' + paper_name]:.2f}", f"{compute_ipw_gap(inputs, baseline):.2f}"),
                f"{np.mean(run_gaps):.2f} ({min(run_gaps):.2f} to {max(run_gaps):.2f})",
                f"{seconds:.0f}",
            ]
        )
    print_table("Model;AUC: paper;Plain;Fieldcast;Gap: paper;Plain;Fieldcast;Plain, CPU s", rows)
    print(
        f"Fieldcast's six default models took {np.mean(times):.0f} s of CPU and the plain five {baseline_seconds:.0f} "
        f"s: a ratio of {np.mean(times) / baseline_seconds:.2f}.\n"
    )


def compare_on_other_items(directory: Path) -> None:
    inputs = prepare_weighting(directory, benchmarks=OTHER_ITEMS, related="bench_*")
    weighting, sample = inputs.run_weighting(ignore_progress), inputs.sample
    frame, literature = load_paper_predictors(directory, inputs)
    weights = {name: np.nan_to_num(weighting.weights_by_scheme[name]) for name in ("base", "ipw_lasso")}
    weights["plain lasso"] = compute_ipw_weights(
        inputs, predict_baseline_propensities("lasso", frame, sample.responded, literature)
    )
    recommended = weighting.report.recommended
    weights[recommended] = np.nan_to_num(weighting.weights_by_scheme[recommended])
    gaps = compute_benchmark_gaps(sample, build_benchmark_measures(sample.cases, inputs.roles.benchmarks), weights, 0)
    rows = [
        [
            name,
            f"{gaps.compute_mean_abs_gap(name).mean:.2f}",
            "{:.2f} ({:.2f} to {:.2f})".format(*vars(gaps.compute_mean_abs_gap(name, recommended)).values()),
        ]
        for name in weights
    ]
    rows.append(["random loss", f"{gaps.random_loss.mean:.2f}", ""])
    print_table(
        f"Scheme;Mean gap on {len(inputs.roles.benchmarks)} other items;Less {recommended}, the recommended", rows
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        comparisons = {"schemes": compare_schemes, "models": compare_models, "others": compare_on_other_items}
        for comparison_name in sys.argv[2:] or comparisons:
            comparisons[comparison_name](Path(sys.argv[1]))
