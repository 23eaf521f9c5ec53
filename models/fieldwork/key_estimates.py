"""Weekly two-phase weighted estimates of the key variables."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from fieldcast.models.estimate import Estimate
from fieldcast.models.fieldwork.sample_design import SampleDesign
from fieldcast.models.fieldwork.subgroups import build_level_indicators, is_binary
from fieldcast.models.survey.case_status import compute_phase_two_selection
from fieldcast.models.survey.columns import is_outcome_in
from fieldcast.models.survey.snapshot import Snapshot
from fieldcast.models.survey.wave import Wave

VariableKind = Literal["continuous", "binary", "categorical"]
MIN_ANSWER_COUNT = 10


@dataclass(frozen=True)
class WeekEstimate:
    """A key variable's estimate from the interviews up to the end of one week."""

    week: int
    respondents: int
    estimate: Estimate
    """With its 95% confidence interval."""
    standard_error: float


@dataclass(frozen=True)
class KeyEstimate:
    """The weekly estimates of one key variable or level."""

    name: str
    level: str | None
    """A categorical variable has an estimate for each level's proportion."""
    kind: VariableKind
    weeks: list[WeekEstimate]
    """Cumulative estimates, from the first week with ten answers."""


@dataclass(frozen=True)
class KeyVariableValues:
    """One key variable, or one level's indicator, for each of a wave's cases; NaN if missing."""

    name: str
    level: str | None
    kind: VariableKind
    values: np.ndarray


@dataclass(frozen=True)
class WeeklySamples:
    """Each case's response week, and the sample design that applies in each week."""

    wave: Wave
    response_week: np.ndarray
    phase_one_design: SampleDesign
    current_design: SampleDesign

    @classmethod
    def from_snapshot(cls, snapshot: Snapshot) -> WeeklySamples:
        wave, cases = snapshot.wave, snapshot.wave.cases
        interviews = wave.calls[is_outcome_in(wave.calls["outcome"], "interview", "partial")]
        response_week = np.full(len(cases), wave.weeks)
        np.minimum.at(response_week, interviews["case"].to_numpy(), interviews["week"].to_numpy())
        cluster = cases["psu"] if cases["psu"].nunique() > 1 else cases["segment_id"]
        design_options = {"stratum": cases["stratum"], "cluster": cluster if cluster.nunique() > 1 else None}
        phase_one_design = current_design = SampleDesign.from_weights(cases["base_weight"], **design_options)
        if wave.has_phase_two_started:
            _, is_dropped, probability = compute_phase_two_selection(wave, snapshot.settings.phase2.reissue)
            current_design = SampleDesign.from_weights(
                cases["base_weight"], **design_options, is_retained=~is_dropped, probability=probability
            )
        return cls(wave, response_week, phase_one_design, current_design)

    def get_design(self, week: int) -> SampleDesign:
        return self.current_design if week >= (self.wave.phase2_week or 0) else self.phase_one_design

    def get_values_as_of(self, variable: KeyVariableValues, week: int) -> np.ndarray:
        return np.where((self.response_week <= week) & (self.get_design(week).weight > 0), variable.values, np.nan)


def extract_key_variables(wave: Wave) -> list[KeyVariableValues]:
    variables = []
    for name in wave.key_variables:
        column: pd.Series = wave.responses[name].reindex(range(len(wave.cases)))
        if column.dtype.kind == "f":
            variables.append(
                KeyVariableValues(name, None, "binary" if is_binary(column) else "continuous", column.to_numpy())
            )
        else:
            variables += [
                KeyVariableValues(name, level, "categorical", values)
                for level, values in build_level_indicators(column).items()
            ]
    return variables


def compute_key_estimates(snapshot: Snapshot) -> list[KeyEstimate]:
    """Return respondents' means under base and phase-two weights, with no nonresponse adjustment."""
    if not (variables := extract_key_variables(snapshot.wave)):
        return []
    samples, estimates = WeeklySamples.from_snapshot(snapshot), []
    for variable in variables:
        weeks = []
        for week in range(1, snapshot.week + 1):
            design, values = samples.get_design(week), samples.get_values_as_of(variable, week)
            if (respondent_count := count_non_missing(values)) >= MIN_ANSWER_COUNT:
                mean, influence = design.estimate_mean(values)
                standard_error = design.estimate_variance(influence) ** 0.5
                interval = compute_confidence_interval(
                    mean, standard_error * design.compute_t_quantile(), variable.kind, respondent_count
                )
                weeks.append(WeekEstimate(week, respondent_count, interval, standard_error))
        estimates.append(KeyEstimate(variable.name, variable.level, variable.kind, weeks))
    return estimates


def count_non_missing(values: np.ndarray) -> int:
    return int(np.count_nonzero(~np.isnan(values)))


def compute_confidence_interval(mean: float, margin: float, kind: VariableKind, respondent_count: int) -> Estimate:
    """Return `mean` ± `margin` for a continuous variable, and a logit interval for a proportion."""
    if kind == "continuous":
        return Estimate.from_margin(mean, margin)
    if not 1e-9 < mean < 1 - 1e-9:
        # All answers are equal, so the standard error is 0: use the exact binomial bound.
        proportion, half_width = float(round(mean)), 1 - 0.025 ** (1 / respondent_count)
        return Estimate(proportion, max(0.0, proportion - half_width), min(1.0, proportion + half_width))
    half_width = margin / (mean * (1 - mean))
    return Estimate.from_interval(mean, expit(logit(mean) - half_width), expit(logit(mean) + half_width))
