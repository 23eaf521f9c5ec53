"""The eligible sample at the end of a week, and the logistic regression of response within it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from fieldcast.models.fieldwork.dispositions import DispositionCode, compute_dispositions
from fieldcast.models.fieldwork.subgroups import bin_covariate
from fieldcast.models.stats.convergence import label_model
from fieldcast.models.stats.dense_glm import compute_max_coefficient_change, fit_dense_glm
from fieldcast.models.survey.leakage import compute_leave_one_out_r2
from fieldcast.models.survey.snapshot import Snapshot

MIN_GROUP_SIZE = 20
MAX_COLUMN_COUNT = 80
# An observation recorded for only a few early cases would exaggerate the imbalance of the whole sample.
MIN_OBSERVED_FRACTION = 0.8
# Just enough to keep coefficients finite under separation: shrinkage biases the R-indicator upwards.
RIDGE_PENALTY = 0.1


@dataclass(frozen=True)
class WeightedLogit:
    """A weighted logistic regression, with each case's influence on the coefficients."""

    x: np.ndarray
    fitted: np.ndarray
    inverse_information: np.ndarray
    influence: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, weight: np.ndarray) -> WeightedLogit:
        """Fit by penalised Newton steps. The first column of `x` is the intercept, and the others are centred."""
        scale = weight.sum() / (weight @ weight)
        weight = weight * scale
        penalty = np.r_[1e-6, np.full(x.shape[1] - 1, RIDGE_PENALTY)]
        start = np.zeros(x.shape[1])
        start[0] = logit(np.clip(weight @ y / weight.sum(), 1e-4, 1 - 1e-4))
        result = fit_dense_glm(
            "binomial",
            x,
            y,
            weight,
            penalty,
            start=start,
            compute_step_norm=compute_max_coefficient_change,
            max_step_norm=2.0,
            tol=1e-4,
        )
        fitted, inverse_hessian = expit(result.linear_predictor), np.linalg.inv(result.hessian)
        return cls(x, fitted, inverse_hessian * scale, (x * (weight * (y - fitted))[:, None]) @ inverse_hessian)


@dataclass(frozen=True)
class EligibleSample:
    """Predictors, weights and response indicators, with a row for each of the wave's cases."""

    groups: dict[str, pd.Categorical]
    x: np.ndarray
    """An intercept and centred group indicators. A variable's columns are 0 for a case in none of its groups."""
    column_slices: dict[str, slice]
    has_responded: np.ndarray
    is_active: np.ndarray
    design_weight: np.ndarray
    eligibility: np.ndarray
    """1 or 0 if known; otherwise a probability predicted from the groups, analogous to RR3's e."""
    eligibility_models: list[tuple[np.ndarray, WeightedLogit]]
    """Pairs of a mask of cases with unknown eligibility and the model applied to them."""

    @property
    def weight(self) -> np.ndarray:
        return self.design_weight * self.eligibility

    @classmethod
    @label_model("The model of eligibility")
    def from_dispositions(cls, cases: pd.DataFrame, groups: dict[str, pd.Categorical]) -> EligibleSample:
        """Build the sample from `cases`, a result of `compute_dispositions`."""
        code = cases["disposition"].cat.codes.to_numpy()
        weight = cases["weight"].to_numpy() * (code >= 0)
        is_eligible = (code >= 0) & (code < DispositionCode.UH)
        is_uh = code == DispositionCode.UH
        is_uo = code == DispositionCode.UO
        is_ineligible, is_nonsample = code == DispositionCode.INELIGIBLE, code == DispositionCode.NONSAMPLE
        stages = [(is_eligible, is_ineligible | is_nonsample, is_uh | is_uo)]
        if "screener_disposition" in cases:
            stages = [
                (is_eligible, is_ineligible, is_uh | is_uo),
                (is_eligible | is_ineligible | is_uo, is_nonsample, is_uh),
            ]

        eligibility, models = (is_eligible | is_uh | is_uo) * 1.0, []
        for is_positive, is_negative, is_unknown in stages:
            if weight @ is_negative and weight @ is_unknown:
                resolved_weight = weight * (is_positive | is_negative)
                model = WeightedLogit.fit(
                    _build_design_matrix(groups, resolved_weight)[0], is_positive * 1.0, resolved_weight
                )
                eligibility[is_unknown] *= model.fitted[is_unknown]
                models.append((is_unknown, model))
        has_responded = (code == DispositionCode.I) | (code == DispositionCode.P)
        x, column_slices = _build_design_matrix(groups, weight * eligibility)
        return cls(groups, x, column_slices, has_responded, cases["active"].to_numpy(), weight, eligibility, models)

    @label_model("The response model behind the R-indicator")
    def fit_response_propensity(self) -> WeightedLogit:
        """Fit response given eligibility. The influences include the error of the eligibility models."""
        fit = WeightedLogit.fit(self.x, self.has_responded * 1.0, self.weight)
        influence = fit.influence
        for is_unknown, model in self.eligibility_models:
            derivative = (self.weight * fit.fitted * (1 - model.fitted))[is_unknown, None]
            cross_jacobian = (model.x[is_unknown] * derivative).T @ self.x[is_unknown]
            influence = influence - model.influence @ (cross_jacobian @ fit.inverse_information)
        return replace(fit, influence=influence)


def _build_design_matrix(groups: dict[str, pd.Categorical], weight: np.ndarray) -> tuple[np.ndarray, dict[str, slice]]:
    """Return an intercept and centred indicators without each largest group, and each variable's columns."""
    blocks, column_slices, column_count = [np.ones((1, len(weight)))], {}, 1
    for name, group in groups.items():
        has_group = group.codes >= 0
        is_member = group.codes == np.arange(len(group.categories))[:, None]
        proportion = is_member @ weight / max(weight @ has_group, 1e-300)
        block = np.delete(is_member - proportion[:, None] * has_group, proportion.argmax(), axis=0)
        blocks.append(block)
        column_slices[name], column_count = slice(column_count, column_count + len(block)), column_count + len(block)
    return np.vstack(blocks).T, column_slices


def select_balance_covariates(snapshot: Snapshot) -> tuple[dict[str, pd.Categorical], list[str]]:
    """Return the grouped covariates (else strata) used for balance, and the names of those over the limit.

    They are ranked by association with response in the last closed wave; using this wave would overstate imbalance.
    """
    wave = snapshot.wave
    candidates = {name: bin_covariate(snapshot, name, MIN_GROUP_SIZE) for name in snapshot.covariates or ["stratum"]}
    groups = {name: group for name, group in candidates.items() if len(group.categories) > 1}
    if sum(len(group.categories) - 1 for group in groups.values()) <= MAX_COLUMN_COUNT:
        return groups, []
    closed_waves = [
        other_wave for other_wave in snapshot.other_waves if other_wave.is_closed and other_wave.is_interviewed.any()
    ]

    def score_covariate(name: str) -> tuple[float, float]:
        has_history = (
            bool(closed_waves) and name in closed_waves[-1].covariates and not closed_waves[-1].is_interviewed.all()
        )
        association = (
            compute_leave_one_out_r2(closed_waves[-1].cases[name], closed_waves[-1].is_interviewed)
            if has_history
            else 0
        )
        return association, wave.cases[name].notna().mean()

    ranked_names = sorted(groups, key=score_covariate, reverse=True)
    is_within_limit = np.cumsum([len(groups[name].categories) - 1 for name in ranked_names]) <= MAX_COLUMN_COUNT
    return {name: groups[name] for name in sorted(ranked_names[: is_within_limit.sum()])}, sorted(
        ranked_names[is_within_limit.sum() :]
    )


def build_eligible_sample(snapshot: Snapshot, groups: dict[str, pd.Categorical], week: int) -> EligibleSample:
    """Return the sample at the end of `week`, omitting observations recorded for too few cases."""
    settings, cutoff_week = snapshot.settings, None if week == snapshot.week else week
    cases = compute_dispositions(
        snapshot.wave, cutoff_week, has_screener=snapshot.has_screener, reissue=settings.phase2.reissue
    )
    is_visited = cases["outcome"].notna().to_numpy()
    in_scope = cases["disposition"].cat.codes.between(DispositionCode.I, DispositionCode.UO).to_numpy() & (
        cases["weight"].to_numpy() > 0
    )
    groups = dict(groups)
    for name in groups.keys() & settings.covariates.observed:
        codes = np.where(is_visited, groups[name].codes, -1)
        groups[name] = pd.Categorical.from_codes(codes, dtype=groups[name].dtype)
        if np.count_nonzero(codes[in_scope] >= 0) < MIN_OBSERVED_FRACTION * in_scope.sum():
            del groups[name]
    return EligibleSample.from_dispositions(cases, groups)
