"""Result types of hours diagnostics and tuning."""

from dataclasses import dataclass, field
from typing import Literal

from fieldcast.models.bart import Convergence

HoursSource = Literal["timesheets", "interviewer_weeks", "calls", "none"]


@dataclass(frozen=True)
class SplitShare:
    """The fraction of all tree splits that use a predictor."""

    predictor: str
    share: float


@dataclass(frozen=True)
class Coefficient:
    """The change in weekly hours per unit of a predictor, with its 95% confidence interval."""

    predictor: str
    estimate: float
    low: float
    high: float
    p_value: float


@dataclass(frozen=True)
class MultilevelSummary:
    """The fixed effects and variance components of the multilevel model."""

    coefficients: list[Coefficient]
    interviewer_variance: float
    residual_variance: float
    icc: float
    """The intraclass correlation: the fraction of unexplained variance that is between interviewers."""
    interviewers: int
    observations: int


@dataclass(frozen=True)
class MemberWeight:
    """An ensemble member's blend weight."""

    member: str
    weight: float
    mse: float | None
    """Out-of-sample error on earlier waves, each predicted from the waves before it."""


@dataclass(frozen=True)
class Calibration:
    """Multipliers of the noise standard deviations, estimated from the errors in `waves`. Above 1 widens."""

    waves: list[str]
    interviewer_factor: float
    shared_factor: float


@dataclass(frozen=True)
class HoursDiagnostics:
    """The data source and fit diagnostics of an hours forecast."""

    hours_source: HoursSource
    training_weeks: int
    """The number of interviewer-weeks in the training data."""
    convergence: Convergence | None = None
    """For the predictive draws of hours over the reported weeks, per interviewer and in total."""
    split_shares: list[SplitShare] = field(default_factory=list)
    multilevel: MultilevelSummary | None = None
    blend: list[MemberWeight] = field(default_factory=list)
    calibration: Calibration | None = None


@dataclass(frozen=True)
class Hyperparameters:
    """The tuned hyperparameters of the BART prior."""

    trees: int
    k: float
    sigma_df: float = 3.0
    sigma_quantile: float = 0.9


@dataclass(frozen=True)
class TuningTrial:
    """The validation result of one set of hyperparameters."""

    setting: Hyperparameters
    mean_rank: float
    """The rank by MSE within its stage (trees and k, or the variance prior), averaged over waves."""
    mse: float


@dataclass(frozen=True)
class TunedModel:
    """The selected hyperparameters of one model, and all its trials."""

    model: str
    chosen: Hyperparameters
    trials: list[TuningTrial]


@dataclass(frozen=True)
class Tuning:
    """The results of tuning on `waves`."""

    waves: list[str]
    models: list[TunedModel]


def find_tuned_hyperparameters(model: str, tuning: Tuning | None) -> Hyperparameters | None:
    """Return the tuned hyperparameters of `model`, if any. The ensemble uses those of `ri-bart`."""
    name = "ri-bart" if model == "ensemble" else model
    return (
        next((tuned_model.chosen for tuned_model in tuning.models if tuned_model.model == name), None)
        if tuning
        else None
    )
