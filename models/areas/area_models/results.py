"""Results of the area-level models."""

from dataclasses import dataclass

from fieldcast.models.estimate import Estimate

REFERENCE, TELEPHONE, NONTELEPHONE, LARGE = SOURCES = ("reference", "telephone", "nontelephone", "large")


@dataclass(frozen=True)
class AreaValue:
    """The value among all households of one area in one period, with its 95% interval."""

    area: str
    period: str
    mean: float
    low: float
    high: float
    cv: float | None
    """Coefficient of variation; None where the mean is zero."""


@dataclass(frozen=True)
class Parameter:
    """An estimated model parameter, with its 95% interval if available."""

    name: str
    label: str
    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class AreaModelFit:
    """Estimates and parameters of one fitted model."""

    name: str
    label: str
    values: list[AreaValue]
    """Ordered by area, as in the input, and then by period."""
    bias: Estimate | None
    """The large survey's proportion minus the true one, averaged over the areas and periods that it covers."""
    parameters: list[Parameter]
    rhat: float | None = None
    """The largest R-hat, for a model fitted by MCMC."""


@dataclass(frozen=True)
class AreaModelResults:
    """All models fitted to one table of direct estimates."""

    models: list[AreaModelFit]
    default_model: str
    """Name of the model to report unless another is requested."""
    periods: list[str]
    predictors: list[str]
    """The predictors that were retained."""
    notes: list[str]
