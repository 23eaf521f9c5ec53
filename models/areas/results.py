"""The small-area report, common to all methods."""

from dataclasses import dataclass, field

from fieldcast.models.areas.area_models.results import Parameter
from fieldcast.models.estimate import Estimate


@dataclass(frozen=True)
class DirectEstimate:
    """An estimate from the area's own interviews. With a single cluster it has no standard error or interval."""

    mean: float
    low: float | None
    high: float | None
    standard_error: float | None
    effective_n: float | None


@dataclass(frozen=True)
class ModelEstimate:
    """One method's estimate for one area."""

    estimate: Estimate
    cv: float | None
    """Coefficient of variation: the standard error divided by the estimate."""


@dataclass(frozen=True)
class AreaEstimate:
    """The selected method's estimate for one area and period, with the direct estimate and other methods' estimates."""

    area: str
    estimate: Estimate
    cv: float | None
    unreliable: bool
    flags: list[str]
    direct: DirectEstimate | None
    methods: dict[str, ModelEstimate]
    period: str | None = None
    interviews: int | None = None
    population: float | None = None
    large_survey: float | None = None
    """The large survey's direct estimate, without bias correction."""


@dataclass(frozen=True)
class MethodSummary:
    """A fitted method and its parameters."""

    name: str
    label: str
    setting: str | None = None
    """The hyperparameters selected by cross-validation."""
    ensemble_weight: float | None = None
    bias: Estimate | None = None
    """The large survey's proportion minus the true one."""
    parameters: list[Parameter] = field(default_factory=list)


@dataclass(frozen=True)
class InterviewNeed:
    """The projected effect of more interviews on one area's precision."""

    area: str
    interviews: int
    open_cases: int
    width: float
    """Current width of the 95% interval."""
    width_after: float
    """Width after `ADDITIONAL_INTERVIEW_COUNT` more interviews, or one per open case if those are fewer."""
    interviews_to_reliable: int
    """Additional interviews needed for a reliable estimate; 0 if it is reliable already."""


ADDITIONAL_INTERVIEW_COUNT = 10


@dataclass(frozen=True)
class AreaReport:
    """The estimates of one outcome for every area."""

    method: str
    outcome: str
    is_share: bool
    areas: list[AreaEstimate]
    methods: list[MethodSummary]
    notes: list[str]
    overall: Estimate | None = None
    """The estimate for the whole population; null for area-level methods."""
    periods: list[str] = field(default_factory=list)
    needs: list[InterviewNeed] = field(default_factory=list)
    """For a wave in the field, with the largest gain first."""
