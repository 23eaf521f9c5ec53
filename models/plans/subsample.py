"""Draws the phase-two subsample with known inclusion probabilities."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.fieldwork.sampling import compute_pps_probabilities, draw_balanced_sample
from fieldcast.models.fieldwork.subgroups import bin_values
from fieldcast.models.plans.constraints import validate_fraction
from fieldcast.models.survey.case_status import compute_case_status
from fieldcast.models.survey.snapshot import Snapshot

# Each case's measure of size is clipped to within this factor of the mean.
MAX_SIZE_RATIO = 3.0


@dataclass(frozen=True)
class SubsampleDesign:
    """The sampling fraction, stratification and measure of size of a phase-two subsample."""

    fraction: float
    by: tuple[str, ...] = ("stratum", "screened")
    """Stratification variables: `stratum`, `screened` or covariates. The draw is also balanced by interviewer."""
    segments_first: bool = False
    """Two-stage sampling: each interviewer's segments, then cases within them, to reduce travel."""
    favour_weight: float = 0.0
    favour_propensity: float = 0.0
    """Exponents from 0 to 1: at 1 the probability is proportional to the base weight, or to the propensity."""


def draw_subsample(
    snapshot: Snapshot, design: SubsampleDesign, seed: int, propensity: np.ndarray | None = None
) -> pd.DataFrame:
    """Return a row for each pool case: `case_id`, `selected`, `probability`, `weight`, `owner`, `screened`.

    `weight` is the base weight divided by the probability, and 0 if not selected. `propensity` has a value for each
    row of `wave.cases`, and the result's index refers to those rows.
    """
    return SubsamplingFrame.from_snapshot(snapshot, design, propensity).draw_sample(seed)


@dataclass(frozen=True)
class SubsamplingFrame:
    """The cases from which phase two is sampled, with their inclusion probabilities."""

    case_ids: pd.Series
    status: pd.DataFrame
    probability: np.ndarray
    base_weight: np.ndarray
    stratum: np.ndarray
    interviewer_index: np.ndarray
    segment: np.ndarray | None

    @classmethod
    def from_snapshot(
        cls, snapshot: Snapshot, design: SubsampleDesign, propensity: np.ndarray | None = None
    ) -> SubsamplingFrame:
        wave = snapshot.wave
        _validate_design(snapshot, design)
        status = compute_case_status(wave, reissue=snapshot.settings.phase2.reissue)
        in_pool = status["in_pool"].to_numpy()
        if not in_pool.any():
            raise InsufficientDataError(
                f"Wave {wave.name} has no open cases, so there is nothing to draw a subsample from.",
                reason="no-open-cases",
            )
        cases, status = wave.cases[in_pool], status[in_pool]

        base_weight = cases["base_weight"].to_numpy()
        measure_of_size = _divide_by_mean(base_weight) ** design.favour_weight
        if design.favour_propensity:
            if propensity is None or len(propensity) != len(in_pool):
                raise InsufficientDataError(
                    f"Favouring likely respondents needs a propensity for each case of wave {wave.name}. Refit first.",
                    reason="propensities-missing",
                )
            measure_of_size = (
                measure_of_size * _divide_by_mean(np.asarray(propensity, float)[in_pool]) ** design.favour_propensity
            )
        measure_of_size = np.clip(_divide_by_mean(measure_of_size), 1 / MAX_SIZE_RATIO, MAX_SIZE_RATIO)

        strata = {"screened": status["screened"], "stratum": cases["stratum"]}
        keys = [strata[name] if name in strata else bin_values(cases[name]) for name in design.by]
        stratum = cases.groupby(keys, dropna=False).ngroup().to_numpy() if keys else np.zeros(len(cases), int)
        segment = None
        if design.segments_first:
            if cases["segment_id"].isna().all():
                raise InsufficientDataError(
                    f"Drawing segments first needs a segment_id in the cases table, and wave {wave.name} has none.",
                    reason="segments-missing",
                )
            # A `segment_id` may be unique only within its PSU. A case without one is its own segment.
            singleton_key = cases["case_id"].where(cases["segment_id"].isna())
            segment = (
                cases.groupby([cases["psu"], cases["segment_id"], singleton_key], dropna=False).ngroup().to_numpy()
            )
        probability = (
            compute_pps_probabilities(measure_of_size, design.fraction * len(measure_of_size))
            if np.ptp(measure_of_size)
            else measure_of_size * design.fraction
        )
        interviewer_index = pd.factorize(status["owner"], use_na_sentinel=False)[0]
        return cls(
            cases["case_id"],
            status[["owner", "screened"]],
            probability,
            base_weight,
            stratum,
            interviewer_index,
            segment,
        )

    def draw_sample(self, seed: int) -> pd.DataFrame:
        rng = np.random.default_rng(seed)
        conditional_probability = probability = self.probability
        if self.segment is not None:
            conditional_probability = _sample_segments(probability, self.segment, self.interviewer_index, rng)
        selected = draw_balanced_sample(conditional_probability, self.stratum, self.interviewer_index, rng)
        columns = {
            "selected": selected,
            "probability": probability,
            "weight": selected * self.base_weight / probability,
        }
        return pd.DataFrame({"case_id": self.case_ids, **columns, **self.status})


def _validate_design(snapshot: Snapshot, design: SubsampleDesign) -> None:
    if snapshot.wave.has_phase_two_started:
        raise InsufficientDataError(
            f"Phase two of wave {snapshot.wave.name} has begun, and its subsample is drawn only once.",
            reason="phase-two-started",
        )
    validate_fraction(design.fraction)
    for name, exponent in (("favour_weight", design.favour_weight), ("favour_propensity", design.favour_propensity)):
        if not 0 <= exponent <= 1:
            raise InsufficientDataError(
                f"{name} must be from 0 to 1, not {exponent:g}.", reason="exponent-out-of-range"
            )
    valid_names = ["stratum", "screened", *snapshot.covariates]
    for name in design.by:
        if name not in valid_names:
            raise InsufficientDataError(
                f"The subsample cannot be stratified by {name!r}. Choose from: {', '.join(valid_names)}.",
                reason="unknown-stratifier",
            )


def _divide_by_mean(values: np.ndarray) -> np.ndarray:
    """Return `values` divided by their mean, with 1 for non-finite values."""
    is_finite = np.isfinite(values)
    if not is_finite.any() or np.ptp(values[is_finite]) == 0:
        return np.ones(len(values))
    return np.where(is_finite, values / values[is_finite].mean(), 1)


def _sample_segments(
    probability: np.ndarray, segment: np.ndarray, interviewer_index: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Sample segments and return second-stage probabilities that preserve the inclusion probabilities.

    Each stage samples about the square root of the fraction. A segment's probability is proportional to its expected
    number of selected cases, so that an interviewer's caseload varies little between draws.
    """
    expected_counts = np.bincount(segment, probability)
    case_counts = np.zeros((len(expected_counts), interviewer_index.max() + 1), int)
    np.add.at(case_counts, (segment, interviewer_index), 1)
    segment_interviewer = case_counts.argmax(axis=1)
    segment_probability = np.zeros(len(expected_counts))
    for interviewer in np.unique(segment_interviewer):
        is_assigned = segment_interviewer == interviewer
        segment_probability[is_assigned] = compute_pps_probabilities(
            expected_counts[is_assigned], max(1, round(is_assigned.sum() * probability.mean() ** 0.5))
        )
    np.maximum.at(segment_probability, segment, probability)
    is_selected = draw_balanced_sample(
        segment_probability, np.zeros(len(segment_probability), int), segment_interviewer, rng
    )
    return is_selected[segment] * probability / segment_probability[segment]
