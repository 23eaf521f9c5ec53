"""The weighting report. It holds aggregates only, never case-level data."""

from dataclasses import dataclass

from fieldcast.models.estimate import Estimate


@dataclass(frozen=True)
class ConfusionMatrix:
    """A case is classified as a respondent if its propensity exceeds the response rate."""

    true_positives: int
    false_negatives: int
    false_positives: int
    true_negatives: int
    accuracy: float
    sensitivity: float
    specificity: float
    balanced_accuracy: float


@dataclass(frozen=True)
class ModelScore:
    """Out-of-fold performance of one response propensity model."""

    name: str
    label: str
    auc: float
    brier: float
    calibration_slope: float | None
    confusion: ConfusionMatrix
    roc: list[tuple[float, float]]
    """Pairs of (false positive rate, true positive rate)."""
    calibration: list[tuple[float, float]]
    """Pairs of (predicted rate, observed rate), in quantile bins of the prediction."""


@dataclass(frozen=True)
class Benchmark:
    """One level or threshold of a held-out variable."""

    variable: str
    label: str
    target: float
    """The percentage in the whole eligible sample."""


@dataclass(frozen=True)
class SchemeScore:
    """Benchmark gaps and precision of one weighting scheme."""

    name: str
    label: str
    mean_abs_gap: float | None
    """In percentage points, on the held-out benchmarks."""
    effective_n: float
    gap_interval: Estimate | None
    against_base: Estimate | None
    """The mean gap minus that of the base weights."""
    against_recommended: Estimate | None
    gaps: list[Estimate]
    """Respondent percentage minus whole-sample percentage, in the order of `benchmarks`."""
    rehearsal_gap: float | None
    """The selection criterion, in hundredths of a standard deviation; null if the scheme is not a candidate."""
    largest_to_median: float


@dataclass(frozen=True)
class SchemeEstimate:
    """An outcome's weighted mean under one scheme."""

    scheme: str
    estimate: Estimate
    standard_error: float


@dataclass(frozen=True)
class OutcomeEstimate:
    """A key estimate, or a mean within-person change, under every scheme."""

    label: str
    is_share: bool
    respondents: int
    by_scheme: list[SchemeEstimate]


@dataclass(frozen=True)
class ExcludedPredictor:
    """A column excluded from the predictors. `gives_away_response` marks target leakage."""

    variable: str
    reason: str
    gives_away_response: bool


@dataclass(frozen=True)
class WeightingReport:
    """The recommendation, diagnostics and estimates of one weighting."""

    recommended: str
    reason: str
    delivered: str
    """The scheme of `weight` and the replicate weights: the recommended one, unless another was requested."""
    schemes: list[SchemeScore]
    cases: int
    respondents: int
    response_rate: float
    strata: int
    clusters: int
    two_phase: bool
    benchmarks: list[Benchmark]
    benchmarks_chosen_for_you: bool
    related: list[str]
    random_loss_gap: Estimate | None
    """The mean gap if nonresponse were completely at random, with the central 95% range."""
    models: list[ModelScore]
    estimates: list[OutcomeEstimate]
    changes: list[OutcomeEstimate]
    predictors: list[str]
    raked_on: list[str]
    left_out: list[ExcludedPredictor]
    penalty: float | None
    """If balancing is recommended: its ridge penalty."""
    overshoot: float
    """If balancing is recommended: the fraction of the initial imbalance by which its targets were extrapolated."""
    replicates: int
    seed: int
    warnings: list[str]
    notes: list[str]

    def get_scheme(self, name: str) -> SchemeScore:
        return next(scheme for scheme in self.schemes if scheme.name == name)
