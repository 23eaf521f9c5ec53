"""Accuracy and coverage of the hours forecasts, on real weekly hours and on simulated surveys.

python -m benchmarks.hours_accuracy real DIRECTORY [--first W23 --last W38]
python -m benchmarks.hours_accuracy simulated [--first-seed 1000 --surveys 80]
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from fieldcast.models.cache import Arrays, Cache
from fieldcast.models.hours.backtest import DEFAULT_MODELS, BacktestModelName, evaluate_fold
from fieldcast.models.hours.backtest_fold import BacktestFold, get_decision_week
from fieldcast.models.hours.scoring import pool_scores
from fieldcast.models.simulation import simulate, varied_design
from fieldcast.models.survey.csv_directory import read_survey
from fieldcast.models.survey.snapshot import Snapshot, truncate_survey
from fieldcast.models.survey.survey import Survey

EARLY_WEEK = 6
BEFORE_PHASE_TWO = "the week before phase two"
type Evaluations = dict[tuple[str, str, str], list[Arrays]]
"""Forecast evaluations by (wave group, origin, model)."""


def take_final_snapshot(survey: Survey) -> Snapshot:
    return truncate_survey(survey, survey.waves[-1].name, survey.waves[-1].weeks)


def evaluate_wave(
    evaluations: Evaluations,
    group: str,
    snapshot: Snapshot,
    wave_name: str,
    models: Sequence[BacktestModelName],
    cache: Cache,
) -> None:
    """Evaluate `models` from the week before phase two, and the ensemble from week 6."""
    wave = snapshot.get_wave(wave_name)
    decision_week = get_decision_week(snapshot, wave)
    origins = {
        BEFORE_PHASE_TWO: (decision_week, models),
        f"week {EARLY_WEEK}": (min(EARLY_WEEK, decision_week), ["ensemble"]),
    }
    for label, (origin, origin_models) in origins.items():
        fold = BacktestFold(snapshot, wave, origin, cache)
        for model in origin_models:
            if evaluation := evaluate_fold(fold, model, None, seed=0):
                evaluations[group, label, model].append(evaluation)


def evaluate_real_survey(
    directory: Path, first_wave: str, last_wave: str, models: Sequence[BacktestModelName]
) -> Evaluations:
    snapshot, cache = take_final_snapshot(read_survey(directory)), Cache()
    wave_names = [wave.name for wave in snapshot.waves]
    evaluations: Evaluations = defaultdict(list)
    for name in wave_names[wave_names.index(first_wave) : wave_names.index(last_wave) + 1]:
        evaluate_wave(evaluations, f"{first_wave} to {last_wave}", snapshot, name, models, cache)
    return evaluations


def evaluate_simulated_surveys(
    seeds: Iterable[int], wave_count: int | None, models: Sequence[BacktestModelName]
) -> Evaluations:
    """Simulate one random design per seed, and evaluate its first two waves and up to its last three others."""
    evaluations: Evaluations = defaultdict(list)
    for seed in seeds:
        design = varied_design(seed, waves=wave_count) if wave_count else varied_design(seed)
        snapshot, cache = take_final_snapshot(simulate(design, seed).survey), Cache()
        first_wave, second_wave, *later_waves = (wave.name for wave in snapshot.waves)
        for group, name in [
            ("first", first_wave),
            ("second", second_wave),
            *(("later", name) for name in later_waves[-3:]),
        ]:
            evaluate_wave(evaluations, group, snapshot, name, models if group == "later" else ["ensemble"], cache)
    return evaluations


def print_table(evaluations: Evaluations) -> None:
    print(
        "| Waves | As of | Model | MSE | Over the paper's | MAE | CRPS | Interviewers covered | Totals covered |",
        end="",
    )
    print(" Totals' interval score |\n|---|---|---|---|---|---|---|---|---|---|")
    for (group, origin, model), group_evaluations in sorted(evaluations.items(), key=lambda item: item[0][:2]):
        score = pool_scores(model, group_evaluations)
        paper_score = pool_scores("paper", evaluations.get((group, origin, "paper"), []))
        assert score
        cells = [group, origin, model, f"{score.mse:.1f}", f"{score.mse / paper_score.mse:.3f}" if paper_score else ""]
        cells.append(f"{score.mae:.2f}")
        if score.total_coverage is not None:
            fold_count = len(group_evaluations)
            coverage_text = f"{round(score.total_coverage * fold_count)} of {fold_count} ({score.total_coverage:.1%})"
            cells += [f"{score.crps:.2f}", f"{score.interviewer_coverage:.1%}", coverage_text]
            cells.append(f"{score.total_interval_score:,.0f}")
        print("|", " | ".join(cells + [""] * (10 - len(cells))), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", choices=["real", "simulated"])
    parser.add_argument("directory", nargs="?", type=Path, help="a survey in Fieldcast's layout, for `real`")
    parser.add_argument("--first", default="W23")
    parser.add_argument("--last", default="W38")
    parser.add_argument("--first-seed", type=int, default=1000, help="seeds below 1000 were used in development")
    parser.add_argument("--surveys", type=int, default=80)
    parser.add_argument("--waves", type=int, help="of each simulated survey, at least 2; by default 3 to 8")
    parser.add_argument("--models", nargs="+", default=DEFAULT_MODELS)
    options = parser.parse_args()
    if options.data == "real":
        print_table(evaluate_real_survey(options.directory, options.first, options.last, options.models))
    else:
        print_table(
            evaluate_simulated_surveys(
                range(options.first_seed, options.first_seed + options.surveys), options.waves, options.models
            )
        )


if __name__ == "__main__":
    main()
