"""The area-level models on simulated pairs of surveys with a known truth, and Fay-Herriot on the milk data.

python -m benchmarks.areas_combining [--pairs N] [--milk milk.csv] [SCENARIO ...]
"""

import argparse
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fieldcast.models.areas.area_models.fitting import fit_area_models
from tests.support.synthetic_survey_pairs import (
    SurveyPair,
    build_milk_tables,
    compute_mse_and_coverage,
    fit_single_source,
    simulate_survey_pair,
)

# The models were developed and are tested on seeds below this.
FIRST_SEED = 1000
SCENARIOS: dict[str, dict[str, Any]] = {
    "arcsine": {"process": "arcsine"},
    "logit": {"process": "logit"},
    "neither": {"process": "neither"},
    "rare": {"process": "rare"},
    "small": {"process": "neither", "area_count": 50, "period_count": 1, "region_count": 1, "sampled_fraction": 0.8},
    "national": {
        "process": "neither",
        "area_count": 3000,
        "region_count": 50,
        "predictor_count": 20,
        "sampled_fraction": 0.25,
    },
}
SURVEYS = ("reference", "large")


def compute_direct_mse(pair: SurveyPair, source: str) -> float:
    """Return the MSE of one source's direct estimates, over the areas that it sampled."""
    rows = pair.direct[pair.direct["source"] == source]
    truth = pair.truth[pair.context.index.get_indexer(rows["area"]), rows["period"].astype(int)]
    return float(np.mean((rows["estimate"] - truth) ** 2))


def evaluate_pair(pair: SurveyPair, seed: int) -> dict[str, float]:
    start = process_time()
    result = fit_area_models(pair.direct, pair.context, is_proportion=True, seed=seed)
    metrics = {"seconds": process_time() - start, "bias": pair.bias, "unconverged": result.default_model != "bayes"}
    for source in SURVEYS:
        metrics[f"direct {source}"] = compute_direct_mse(pair, source)
        metrics[f"fay_herriot {source}"], metrics[f"fay_herriot {source} coverage"] = compute_mse_and_coverage(
            fit_single_source(pair, source), pair.truth
        )
    best_single_mse = min(metrics[f"{method} {source}"] for method in ("direct", "fay_herriot") for source in SURVEYS)
    for model in result.models:
        metrics[model.name], metrics[f"{model.name} coverage"] = compute_mse_and_coverage(model, pair.truth)
        metrics[f"{model.name} wins"] = metrics[model.name] < best_single_mse
        metrics[f"{model.name} bias"] = model.bias.mean
        metrics[f"{model.name} bias coverage"] = model.bias.low <= pair.bias <= model.bias.high
    return metrics


def print_table(title: str, rows: list[dict[str, str]]) -> None:
    print(f"\n{title}\n")
    for cells in [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]:
        print(f"| {' | '.join(cells)} |")


def run_simulations(names: list[str], pair_count: int) -> None:
    error_rows, coverage_rows = [], []
    for name in names:
        count = max(pair_count // 10, 1) if name == "national" else pair_count
        seeds = FIRST_SEED * (1 + list(SCENARIOS).index(name)) + np.arange(count)
        runs = pd.DataFrame([evaluate_pair(simulate_survey_pair(seed=seed, **SCENARIOS[name]), seed) for seed in seeds])
        mean = runs.mean()

        def format_both_models(column: str, format_spec: str, values: pd.Series = mean) -> str:
            return " / ".join(format(values[f"{model} {column}"], format_spec) for model in ("bayes", "glmm"))

        methods = {
            **{f"Direct, {source}": f"direct {source}" for source in SURVEYS},
            **{f"Fay-Herriot, {source}": f"fay_herriot {source}" for source in SURVEYS},
            "Bayes": "bayes",
            "GLMM": "glmm",
        }
        error_rows.append(
            {"Scenario": name, "Pairs": str(count)}
            | {label: f"{100 * np.sqrt(mean[column]):.2f}" for label, column in methods.items()}
            | {"Pairs won, Bayes / GLMM": format_both_models("wins", ".0f", runs.sum())}
        )
        coverage_rows.append(
            {
                "Scenario": name,
                "True bias": f"{100 * mean['bias']:.1f}",
                "Estimated": format_both_models("bias", ".1f", 100 * mean),
                "Bias covered": format_both_models("bias coverage", ".0%"),
                "Areas covered": format_both_models("coverage", ".1%"),
                "By Fay-Herriot, reference": f"{mean['fay_herriot reference coverage']:.1%}",
                "Unsettled": str(runs["unconverged"].sum()),
                "CPU seconds": f"{runs['seconds'].median():.1f}",
            }
        )
    print_table(
        "Root mean squared error in points. A pair is won by beating all four one-survey estimates.", error_rows
    )
    print_table("Bias in points, and how often 95% intervals hold the truth (Bayes / GLMM).", coverage_rows)


def print_milk_comparison(path: Path) -> None:
    (model,) = fit_area_models(*build_milk_tables(pd.read_csv(path)), is_proportion=False, seed=0).models
    estimates = {parameter.name: parameter.value for parameter in model.parameters}
    published = {"area_variance": 0.018550, "intercept": 0.968189}
    rows = [
        {"": name, "Fieldcast": f"{estimates[name]:.6f}", "R's sae": f"{published[name]:.6f}"} for name in published
    ]
    print_table("Fay-Herriot on the milk data.", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS), help=", ".join(SCENARIOS))
    parser.add_argument("--pairs", type=int, default=40, help="for each scenario; national takes a tenth")
    parser.add_argument("--milk", type=Path)
    options = parser.parse_args()
    with threadpool_limits(1):
        run_simulations(options.scenarios, options.pairs)
        if options.milk:
            print_milk_comparison(options.milk)


if __name__ == "__main__":
    main()
