"""Preset designs: the demo survey, common survey types, and random designs for out-of-sample benchmarks."""

from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from fieldcast.models.simulation.design import Calling, Design, Plan, Staffing
from fieldcast.models.simulation.survey import Simulation, simulate
from fieldcast.models.survey.settings import SurveyPrices

NSFG = Design(waves=27, first_day=date(2011, 10, 3))
NO_SCREENER = Design(screener=False, cases=3000, eligible_share=0.95, calling=Calling(interview=-1.5))
LARGE_STAFF = Design(waves=3, interviewers=500, cases=70_000)
TELEPHONE = Design(
    interviewers=5,
    cases=3000,
    screener=False,
    telephone=True,
    eligible_share=0.9,
    other_costs=2000,
    prices=SurveyPrices(hourly_rate=17, overhead_rate=0.25, interview=10, phase2_interview=25, phase2_mailing=2),
    staffing=Staffing(
        mean_hours=24, level_sd=4, noise_sd=5, travel=0, expenses_per_hour=0, workdays=(*[0.95] * 5, 0, 0)
    ),
    calling=Calling(attempt_hours=0.06, interview_hours=0.5, scatter=0.0, contact=-1.6, interview=-2.0, refusal=0.5),
)

EXAMPLE_NAME = "simulated-example"
EXAMPLE_DESIGN = Design(
    waves=5,
    varied_history=True,
    budget_ratio=0.97,
    target_interviews=1100,
    records_leaving=True,
    first_day=date(2025, 1, 6),
)
EXAMPLE_WEEK = 8


def simulate_example() -> Simulation:
    return simulate(EXAMPLE_DESIGN, seed=1)


def write_example(folder: Path) -> None:
    """Write the survey for `fieldcast demo`: in week 8, with a budget that the planned design would exceed."""
    simulate_example().write(folder, EXAMPLE_WEEK)


def varied_design(seed: int, **overrides: object) -> Design:
    """Return a random, plausible face-to-face design. `overrides` set fields of `Design`, such as `waves=1`."""
    rng = np.random.default_rng([seed, 0x5EED])

    def draw_uniform(low: float, high: float) -> float:
        return float(rng.uniform(low, high))

    mean_hours, has_screener = draw_uniform(20, 36), rng.random() < 0.7
    staffing = Staffing(
        mean_hours=mean_hours,
        level_sd=mean_hours * draw_uniform(0.1, 0.25),
        drift_sd=mean_hours * draw_uniform(0.03, 0.18),
        drift_memory=draw_uniform(0.8, 0.98),
        noise_sd=mean_hours * draw_uniform(0.18, 0.36),
        noise_variety=draw_uniform(0.1, 0.45),
        tail_df=draw_uniform(4, 15),
        shock_sd=mean_hours * draw_uniform(0.01, 0.09),
        shock_memory=draw_uniform(0.2, 0.85),
        phase2_hours=mean_hours * draw_uniform(-0.15, 0.03),
        holiday_loss=draw_uniform(0.05, 0.45),
        light_load=draw_uniform(1, 8),
        absence=draw_uniform(0.005, 0.05),
        returning=draw_uniform(0.35, 0.8),
        leaving=draw_uniform(0.001, 0.012),
        leaving_between_waves=draw_uniform(0.03, 0.2),
        hiring=draw_uniform(0.05, 0.4),
        skill_sd=draw_uniform(0.1, 0.5),
        travel=draw_uniform(0, 0.2),
        expenses_per_hour=draw_uniform(1, 6),
    )
    calling = Calling(
        attempt_hours=draw_uniform(0.18, 0.32),
        interview_hours=draw_uniform(0.8, 2),
        scatter=draw_uniform(0, 14),
        contact=draw_uniform(-1.2, -0.3),
        prime_time=draw_uniform(0.2, 0.8),
        repeat_penalty=draw_uniform(0.08, 0.4),
        screening=draw_uniform(0, 1),
        interview=draw_uniform(-1.7, -0.7),
        appointment=draw_uniform(0.5, 1.5),
        concern=draw_uniform(-0.8, -0.2),
        refusal=draw_uniform(0.05, 0.35),
    )
    incentive = 5 * round(draw_uniform(2, 12))
    prices = SurveyPrices(
        hourly_rate=round(draw_uniform(15, 30)),
        overhead_rate=round(draw_uniform(0, 0.5), 2),
        interview=incentive,
        phase2_interview=incentive * int(rng.integers(1, 3)),
        phase2_mailing=round(draw_uniform(0, 12)),
        phase2_prepaid_unscreened=round(draw_uniform(0, 10)),
        phase2_prepaid_screened=5 * round(draw_uniform(0, 10)),
    )
    post_count = int(str(overrides.get("interviewers", rng.integers(18, 51))))
    design = Design(
        waves=int(rng.integers(3, 9)),
        interviewers=post_count,
        cases=round(post_count * mean_hours * draw_uniform(3.8, 5.8) * (1 if has_screener else 0.7)),
        plan=Plan(11, 12, round(draw_uniform(0.25, 0.6), 2)),
        varied_history=rng.random() < 0.5,
        screener=has_screener,
        eligible_share=draw_uniform(0.35, 0.7) if has_screener else draw_uniform(0.85, 1),
        vacant_share=draw_uniform(0.04, 0.16),
        reluctance_sd=draw_uniform(0.7, 1.5),
        covariate_effect=draw_uniform(0.5, 1.5),
        hidden_bias=draw_uniform(0, 0.25),
        phase2_effect=max(1, draw_uniform(0.7, 3.5)),
        budget_ratio=draw_uniform(0.85, 1.15),
        other_costs=round(post_count * draw_uniform(0, 800), -2),
        first_day=date(2020, 1, 6) + timedelta(weeks=int(rng.integers(52))),
        prices=prices,
        staffing=staffing,
        calling=calling,
    )
    return replace(design, **overrides)  # type: ignore[arg-type]
