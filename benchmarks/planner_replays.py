"""Scores the planner's forecasts and recommendations against replays of simulated surveys.

    python -m benchmarks.planner_replays [--first-seed 5000] [--surveys 60]

Each seed gives a survey with its own size, staff and behaviour; the history, phase-two effect, budget and
decision week cycle through the values below. A survey takes about 15 seconds.
"""

import argparse
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fieldcast.models import simulation
from fieldcast.models.hours.forecast import forecast_hours
from fieldcast.models.plans.fitting import fit_planner_model
from fieldcast.models.plans.recommendation import recommend_plan
from fieldcast.models.plans.results import PlanDesign, Recommendation

DECISION_WEEKS = (5, 6, 7, 8, 9, 10)
BUDGET_RATIOS = (0.85, 0.92, 0.98, 1.05, 1.25)
PHASE_TWO_EFFECTS = (1.0, 1.5, 2.2, 3.0)
# The number of earlier waves, and whether their phase-two designs vary.
HISTORIES = ((5, False), (0, False), (5, True), (1, False), (3, False), (3, True), (2, False))
PLANNED_DESIGN = simulation.Plan(11, 12, 1 / 3)
SCREENING_REPLICATES, FINAL_REPLICATES, FINALIST_COUNT = 60, 300, 3
BUDGET_PROBABILITY = 0.8


@dataclass(frozen=True)
class Experiment:
    """A simulated survey and the week in which the planner is run."""

    seed: int
    week: int
    simulated: simulation.Simulation

    def replay(self, design: PlanDesign, replicates: int, seed: int) -> simulation.Replay:
        plan = simulation.Plan(design.switch_week, design.end_week, design.fraction)
        return self.simulated.replay(self.week, plan, replicates, seed)

    def compute_recommendation(self) -> Recommendation:
        snapshot = self.simulated.snapshot(self.week)
        return recommend_plan(fit_planner_model(snapshot, forecast_hours(snapshot).draws))


def build_experiment(seed: int) -> Experiment:
    earlier_wave_count, has_varied_history = HISTORIES[seed % len(HISTORIES)]
    design = simulation.varied_design(
        seed,
        waves=earlier_wave_count + 1,
        varied_history=has_varied_history,
        plan=PLANNED_DESIGN,
        budget_ratio=BUDGET_RATIOS[seed % len(BUDGET_RATIOS)],
        phase2_effect=PHASE_TWO_EFFECTS[seed // 2 % len(PHASE_TWO_EFFECTS)],
        target_interviews=None,
    )
    return Experiment(seed, DECISION_WEEKS[seed % len(DECISION_WEEKS)], simulation.simulate(design, seed))


def score_plans(
    experiment: Experiment, recommendation: Recommendation, replay_by_design: dict[PlanDesign, simulation.Replay]
) -> pd.DataFrame:
    rows = []
    for plan in recommendation.plans:
        replay = replay_by_design[plan.design]
        row = {"seed": experiment.seed, "design": plan.design, "extrapolated": plan.extrapolated, "mse": replay.mse}
        row |= {
            "first_wave": len(experiment.simulated.survey.waves) == 1,
            "predicted_probability": plan.p_within_budget,
        }
        row["true_probability"] = np.mean(replay.cost <= experiment.simulated.budget)
        for name, remaining in (("cost", replay.cost_to_come), ("interviews", replay.interviews_to_come)):
            row[f"{name}_error"] = (getattr(plan, name).mean - getattr(replay, name).mean()) / remaining.mean()
        row["response_rate_error"] = plan.response_rate.mean - replay.response_rate.mean()
        for name in ("cost", "interviews", "response_rate", "phase2_hours"):
            estimate, values = getattr(plan, name), getattr(replay, name)
            row[f"{name}_covered"] = np.mean((estimate.low <= values) & (values <= estimate.high))
        rows.append(row)
    return pd.DataFrame(rows)


def score_recommendation(
    experiment: Experiment, recommendation: Recommendation, plans: pd.DataFrame
) -> dict[str, float]:
    """Score the recommendation on independent replays of the finalists, to avoid selection bias."""
    finalists = list(plans[plans["true_probability"] >= BUDGET_PROBABILITY].nsmallest(FINALIST_COUNT, "mse")["design"])
    recommended = recommendation.best.design
    planned = next(plan.design for plan in recommendation.plans if plan.planned)
    replay_by_design = {
        design: experiment.replay(design, FINAL_REPLICATES, 1) for design in {*finalists, recommended, planned}
    }
    p_within_budget = {
        design: np.mean(replay.cost <= experiment.simulated.budget) for design, replay in replay_by_design.items()
    }
    feasible_designs = finalists + [recommended] * bool(p_within_budget[recommended] >= BUDGET_PROBABILITY)
    min_mse = min((replay_by_design[design].mse for design in feasible_designs), default=np.nan)
    return {
        "feasible": recommendation.best.feasible,
        "binding": p_within_budget[planned] < BUDGET_PROBABILITY,
        "regret": replay_by_design[recommended].mse / min_mse - 1,
        "predicted_probability": recommendation.best.p_within_budget,
        "true_probability": p_within_budget[recommended],
        "planned_true_probability": p_within_budget[planned],
        "cost_change": replay_by_design[recommended].cost.mean() / replay_by_design[planned].cost.mean() - 1,
        "mse_change": replay_by_design[recommended].mse / replay_by_design[planned].mse - 1,
    }


def print_report(plans: pd.DataFrame, recommendations: pd.DataFrame) -> None:
    print("| Plans | Surveys | Cost error | Interviews error | Response-rate error ", end="")
    print("| 95% intervals that cover: cost | Interviews | Response rate | Phase-two hours |\n" + "|---" * 9 + "|")
    subsets = {
        "All": plans,
        "Like those run before": plans[~plans["extrapolated"]],
        "Never run before": plans[plans["extrapolated"] & ~plans["first_wave"]],
        "In a first wave": plans[plans["first_wave"]],
    }
    for name, rows in subsets.items():
        # Average within surveys first, so that each has equal weight.
        mean = rows.filter(regex="_error|_covered").abs().groupby(rows["seed"]).mean().mean()
        cells = [f"{mean['cost_error']:.1%}", f"{mean['interviews_error']:.1%}"]
        cells += [f"{100 * mean['response_rate_error']:.1f} points", *map("{:.0%}".format, mean.filter(like="covered"))]
        print(f"| {name} | {rows['seed'].nunique()} | {' | '.join(cells)} |")

    print("\n| Stated chance of keeping the budget | Plans | Mean stated | Truly kept |\n" + "|---" * 4 + "|")
    for band, rows in plans.groupby(
        pd.cut(plans["predicted_probability"], [0, 0.05, 0.5, 0.8, 0.95, 1], include_lowest=True)
    ):
        band_label = f"{max(band.left, 0):.0%} to {band.right:.0%}"
        print(
            f"| {band_label} | {len(rows)} | {rows['predicted_probability'].mean():.0%} "
            f"| {rows['true_probability'].mean():.0%} |"
        )

    print("\n| Budget | Surveys | MSE above the best plan's | Worst | Stated chance | Truly kept ", end="")
    print("| Week 11 keeps it | Cost against week 11 | MSE against week 11 |\n" + "|---" * 9 + "|")
    feasible = recommendations[recommendations["feasible"]]
    for name, rows in {
        "All": feasible,
        "Binds": feasible[feasible["binding"]],
        "Does not bind": feasible[~feasible["binding"]],
    }.items():
        mean = rows.mean()
        cells = [f"{mean['regret']:.1%}", f"{rows['regret'].max():.0%}"]
        cells += [
            f"{mean[column]:.0%}"
            for column in ("predicted_probability", "true_probability", "planned_true_probability")
        ]
        print(
            f"| {name} | {len(rows)} | {' | '.join(cells)} | {mean['cost_change']:+.1%} | {mean['mse_change']:+.1%} |"
        )
    infeasible = recommendations[~recommendations["feasible"]]
    missed_count = infeasible["regret"].notna().sum()
    print(f"\nNo feasible plan was found in {len(infeasible)} surveys; {missed_count} of them had one.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=5000)
    parser.add_argument("--surveys", type=int, default=60)
    options = parser.parse_args()
    plan_scores, recommendation_scores = [], []
    for seed in range(options.first_seed, options.first_seed + options.surveys):
        experiment = build_experiment(seed)
        recommendation = experiment.compute_recommendation()
        replay_by_design = {
            plan.design: experiment.replay(plan.design, SCREENING_REPLICATES, 0) for plan in recommendation.plans
        }
        plan_scores.append(score_plans(experiment, recommendation, replay_by_design))
        recommendation_scores.append(score_recommendation(experiment, recommendation, plan_scores[-1]))
        print(f"seed {seed}: {recommendation.headline}", file=sys.stderr)
    print_report(pd.concat(plan_scores, ignore_index=True), pd.DataFrame(recommendation_scores))


if __name__ == "__main__":
    main()
