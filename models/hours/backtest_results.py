"""Result types of backtests."""

from dataclasses import dataclass

from fieldcast.models.estimate import Estimate
from fieldcast.models.hours.results import SplitShare


@dataclass(frozen=True)
class BacktestScore:
    """Forecast accuracy. Errors are in hours per interviewer-week; coverage is that of the 95% interval."""

    model: str
    wave: str | None
    horizon: int | None
    """In weeks."""
    interviewer_weeks: int
    mse: float
    mae: float
    crps: float | None
    week_coverage: float | None
    interviewer_coverage: float | None
    """Coverage of each interviewer's phase-two sum or, if `horizon` is set, of that week."""
    total_coverage: float | None
    total_interval_score: float | None
    """The interval width plus 40 times the distance to an outcome outside it; lower is better."""


@dataclass(frozen=True)
class TotalForecast:
    """The forecast and observed total hours of all interviewers over `weeks`."""

    model: str
    wave: str
    as_of_week: int
    weeks: list[int]
    hours: Estimate
    observed: float


@dataclass(frozen=True)
class PredictionPoint:
    """The predicted and observed hours of one interviewer-week."""

    model: str
    wave: str
    interviewer_id: str
    week: int
    predicted: float
    observed: float


@dataclass(frozen=True)
class ForecastRevision:
    """The wave's phase-two hours (all hours, if no phase two is planned) as forecast at `as_of_week`."""

    as_of_week: int
    hours: Estimate


@dataclass(frozen=True)
class OneStepForecast:
    """An interviewer's hours in a past week, as forecast at the end of the previous week."""

    interviewer_id: str
    week: int
    hours: Estimate


@dataclass(frozen=True)
class ForecastRevisions:
    """The forecasts of the current wave from each recent origin."""

    model: str
    one_step_forecasts: list[OneStepForecast]
    revisions: list[ForecastRevision]


@dataclass(frozen=True)
class Backtest:
    """Backtest results. All except `by_horizon` are for phase two, forecast from the week before it."""

    waves: list[str]
    models: list[str]
    notes: list[str]
    overall: list[BacktestScore]
    by_wave: list[BacktestScore]
    by_horizon: list[BacktestScore]
    """Pools two origins: the week before phase two and the middle of phase one."""
    totals: list[TotalForecast]
    points: list[PredictionPoint]
    """For the latest wave only, like `split_shares`."""
    split_shares: dict[str, list[SplitShare]]
    movement: list[ForecastRevision]
