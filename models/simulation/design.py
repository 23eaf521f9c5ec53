"""Parameters of a simulated survey. The defaults describe the US National Survey of Family Growth."""

from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from fieldcast.models.survey.settings import ReissuableOutcome, SurveyPrices

NSFG_PRICES = SurveyPrices(
    hourly_rate=20,
    overhead_rate=0.3,
    interview=40,
    phase2_mailing=8,
    phase2_prepaid_unscreened=5,
    phase2_prepaid_screened=40,
)


@dataclass(frozen=True)
class Plan:
    """A wave's phase-two start, last week and subsampling fraction."""

    switch_week: int | None
    """The first week of phase two; None for a single-phase wave."""
    end_week: int
    fraction: float = 1.0


@dataclass(frozen=True)
class Staffing:
    """Parameters of interviewers' hours and turnover. Hours and probabilities are per week unless stated."""

    mean_hours: float = 31.0
    level_sd: float = 6.3
    drift_sd: float = 3.5
    drift_memory: float = 0.95
    noise_sd: float = 9.8
    noise_variety: float = 0.3
    """The standard deviation across interviewers of the log of their individual `noise_sd`."""
    tail_df: float = 6.0
    shock_sd: float = 1.6
    """The standard deviation of the shock shared by all staff."""
    shock_memory: float = 0.6
    phase2_hours: float = -1.8
    holiday_loss: float = 0.25
    light_load: float = 2.0
    """The active caseload below which an interviewer works fewer hours."""
    absence: float = 0.022
    returning: float = 0.55
    leaving: float = 0.005
    leaving_between_waves: float = 0.19
    hiring: float = 0.2
    """The probability of filling a vacant post during a wave. All are filled between waves."""
    skill_sd: float = 0.3
    travel: float = 0.1
    """The probability of a week with overnight travel."""
    expenses_per_hour: float = 3.5
    workdays: tuple[float, ...] = (0.75, 0.8, 0.8, 0.8, 0.65, 0.75, 0.45)
    """The probability of working on each weekday, from Monday."""
    closed_days: tuple[date, ...] = ()
    """Dates with no work or pay. The lost hours are not recovered on other days."""


class Calling(NamedTuple):
    """Parameters of call attempts. Effects are log odds. All fields are floats, so that Numba compiles once."""

    attempt_hours: float = 0.234
    interview_hours: float = 1.5
    scatter: float = 8.0
    """The active caseload at which travel between cases doubles the duration of an attempt."""
    contact: float = -0.75
    prime_time: float = 0.5
    repeat_penalty: float = 0.22
    """Subtracted from the log odds of contact for each earlier attempt in the same week."""
    screening: float = 0.8
    interview: float = -1.2
    appointment: float = 1.0
    concern: float = -0.5
    refusal: float = 0.12
    """The probability that a repeated concern becomes a final refusal."""
    attempt_limit: float = 40.0


@dataclass(frozen=True)
class Design:
    """All parameters of a simulated survey."""

    waves: int = 6
    interviewers: int = 35
    """The number of posts. Absence and vacancies leave about 33 of 35 working."""
    cases: int = 5000
    plan: Plan = Plan(11, 12, 1 / 3)
    varied_history: bool = False
    """Whether earlier waves switch up to three weeks earlier, with fractions from 0.2 to 0.8."""
    fixed_end: bool = False
    reissue: tuple[ReissuableOutcome, ...] = ()
    screener: bool = True
    telephone: bool = False
    """Whether calls are by phone from one shared queue, with no interviewer observations."""
    eligible_share: float = 0.49
    """The eligible fraction of occupied dwellings."""
    vacant_share: float = 0.12
    late_share: float = 0.0
    """The fraction of segments that are released in week 3."""
    reluctance_sd: float = 1.1
    covariate_effect: float = 1.0
    """Scales the effects of covariates on contact, eligibility and cooperation."""
    hidden_bias: float = 0.08
    """The effect of one standard deviation of latent reluctance on key variables, in standard deviations."""
    phase2_effect: float = 2.5
    """The odds ratio of phase two on cooperation; 1 means no effect."""
    budget_ratio: float | None = 1.05
    """The last wave's budget divided by its expected cost under `plan`."""
    other_costs: float = 15_000.0
    target_interviews: int | None = None
    records_leaving: bool = False
    """Whether leavers get an `end_date`, which reveals departures to backtests in advance."""
    first_day: date = date(2024, 1, 8)
    prices: SurveyPrices = NSFG_PRICES
    staffing: Staffing = field(default_factory=Staffing)
    calling: Calling = field(default_factory=Calling)
