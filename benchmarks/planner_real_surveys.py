"""Scores the planner's forecast of final interviews on real surveys, beside a naive rule.

    python -m benchmarks.planner_real_surveys SURVEY_DIRECTORY...

Each survey is forecast with a `CompletionPrior` fitted to the others only. The prior fitted to all is printed last.
"""

import argparse
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from fieldcast.models.cache import Cache
from fieldcast.models.completion.evidence import CompletionEvidence, collect_evidence
from fieldcast.models.completion.posterior import CompletionPrior, compute_posterior
from fieldcast.models.hours.forecast import forecast_hours
from fieldcast.models.hours.work_to_date import compute_work_to_date
from fieldcast.models.plans.case_ranking import rank_cases
from fieldcast.models.plans.fitting import fit_planner_model
from fieldcast.models.plans.recommendation import recommend_plan
from fieldcast.models.survey.csv_directory import read_survey
from fieldcast.models.survey.snapshot import Snapshot, truncate_survey

ORIGIN_FRACTIONS = (0.15, 0.22, 0.3, 0.37, 0.44, 0.59, 0.7)
# The fitted prior is shrunk towards these values, with this standard deviation on the log scale.
INITIAL_PRIOR, LOG_PARAMETER_SD = CompletionPrior(2.0, 0.8, 0.6, 0.3, 1.0, 0.25, 0.02), 0.5
# A survey's origins are correlated, so together they count as this many observations.
OBSERVATIONS_PER_SURVEY = 3


@dataclass(frozen=True)
class Origin:
    """A snapshot of a wave in the field, and that of the same wave at its end."""

    snapshot: Snapshot
    final_snapshot: Snapshot
    evidence: CompletionEvidence

    @property
    def remaining_interviews(self) -> int:
        return int(self.final_snapshot.wave.is_interviewed.sum()) - self.evidence.interview_count


def list_origins(directory: Path) -> list[Origin]:
    """Return origins at fixed fractions of each wave, and before the start of each wave but the first."""
    survey, origins = read_survey(directory), []
    for wave_index, wave in enumerate(survey.waves):
        weeks = {max(round(wave.weeks * fraction), 1) for fraction in ORIGIN_FRACTIONS} | ({0} if wave_index else set())
        final_snapshot = truncate_survey(survey, wave.name, wave.weeks)
        for week in sorted(weeks):
            snapshot = truncate_survey(survey, wave.name, week)
            origins.append(Origin(snapshot, final_snapshot, collect_evidence(snapshot)))
    return origins


def fit_prior(origins_by_survey: list[list[Origin]]) -> CompletionPrior:
    """Maximise the log score of the true remaining interviews, with equal weight for each survey."""
    initial_parameters = np.log(astuple(INITIAL_PRIOR))

    def compute_log_score(origin: Origin, prior: CompletionPrior) -> float:
        posterior = compute_posterior(origin.evidence, prior)
        probability = np.interp(origin.remaining_interviews, posterior.remaining_interviews, posterior.probabilities)
        return np.log(probability + 1e-12)

    def compute_loss(parameters: np.ndarray) -> float:
        prior = CompletionPrior(*np.exp(parameters))
        score = sum(np.mean([compute_log_score(origin, prior) for origin in origins]) for origins in origins_by_survey)
        return (((parameters - initial_parameters) / LOG_PARAMETER_SD) ** 2).sum() / 2 - OBSERVATIONS_PER_SURVEY * score

    result = minimize(compute_loss, initial_parameters, method="L-BFGS-B", options={"ftol": 1e-5})
    return CompletionPrior(*np.exp(result.x).round(3).tolist())


def forecast_naively(snapshot: Snapshot) -> float:
    """Apply the previous wave's yield on its remaining cases; in a first wave, continue the average week."""
    wave, interview_count = snapshot.wave, snapshot.wave.is_interviewed.sum()
    if not snapshot.other_waves:
        return min(interview_count * wave.weeks / snapshot.week, len(wave.cases))
    previous_wave = snapshot.other_waves[-1]
    previous_count = truncate_survey(snapshot, previous_wave.name, snapshot.week).wave.is_interviewed.sum()
    previous_yield = (previous_wave.is_interviewed.sum() - previous_count) / (len(previous_wave.cases) - previous_count)
    return interview_count + previous_yield * (len(wave.cases) - interview_count)


def score_origin(origin: Origin, prior: CompletionPrior) -> dict[str, object]:
    snapshot, final_wave, cache = origin.snapshot, origin.final_snapshot.wave, Cache()
    hours_draws = forecast_hours(snapshot, cache=cache).draws
    model = fit_planner_model(snapshot, hours_draws, prior=prior, cache=cache)
    recommendation, ranking = recommend_plan(model), rank_cases(snapshot, model, cache)
    planned = next(plan for plan in recommendation.plans if plan.planned)
    open_cases = ranking[ranking["active"]]
    is_open_case_interviewed = open_cases["case_id"].isin(final_wave.cases["case_id"][final_wave.is_interviewed])
    actual = final_wave.is_interviewed.sum()

    work = compute_work_to_date(origin.final_snapshot)
    actual_hours = work.hours[np.isin(work.interviewers, hours_draws.interviewers), snapshot.week :].sum() or np.nan
    unlimited_hours = hours_draws.select_hours(final_wave.phase2_week)[:, :, : final_wave.weeks - snapshot.week]
    assert recommendation.best is not None
    return {
        "wave": final_wave.name,
        "week": snapshot.week,
        "error": planned.interviews.mean / actual - 1,
        "naive_error": forecast_naively(snapshot) / actual - 1,
        "is_covered": planned.interviews.low <= actual <= planned.interviews.high,
        "interval_width": (planned.interviews.high - planned.interviews.low) / actual,
        "propensity_error": open_cases["propensity"].mean() - is_open_case_interviewed.mean(),
        "advised_loss": max(1 - recommendation.best.interviews.mean / planned.interviews.mean, 0),
        "hours_error": planned.hours.mean / actual_hours - 1,
        "unlimited_hours_error": unlimited_hours.sum(axis=(1, 2)).mean() / actual_hours - 1,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path)
    origins_by_survey = {directory: list_origins(directory) for directory in parser.parse_args().directories}
    rows = []
    for directory, origins in origins_by_survey.items():
        prior = fit_prior([origins_by_survey[other] for other in origins_by_survey if other != directory])
        rows += [{"survey": directory.name, **score_origin(origin, prior)} for origin in origins]
    table = pd.DataFrame(rows).set_index(["survey", "wave", "week"]).astype(float)
    print(table.round(3).to_string(), "\n\nMeans of absolute values:")
    print(table.abs().groupby(["survey", "wave"], sort=False).mean().round(3).to_string())
    print(table.abs().mean().round(3).to_string(), f"\n{len(table)} origins")
    print(fit_prior(list(origins_by_survey.values())))


if __name__ == "__main__":
    main()
