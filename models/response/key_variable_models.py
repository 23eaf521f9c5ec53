"""Regressions of each key variable on the covariates and response order, used to predict nonrespondents.

Response order is the wave's cumulative hazard of response, -log(1 - response rate), at the interview. Its mean is
1 over the whole sample, and its current value plus 1 among nonrespondents, so its slope extrapolates the trend
from early to late respondents. Phase-two respondents have an additional effect.
"""

from dataclasses import dataclass

import numpy as np

from fieldcast.models.fieldwork.dispositions import compute_dispositions, sum_by_disposition
from fieldcast.models.fieldwork.key_estimates import VariableKind
from fieldcast.models.fieldwork.rates import estimate_eligible_total
from fieldcast.models.response.covariates import CovariateEncoder, encode_column, list_common_levels
from fieldcast.models.stats.convergence import label_model
from fieldcast.models.stats.glm import GlmFit, Prior, fit_glm
from fieldcast.models.survey.columns import is_outcome_in
from fieldcast.models.survey.snapshot import Snapshot
from fieldcast.models.survey.wave import Wave

MAX_WAVE_COUNT = 8
TARGET_RESPONDENT_COUNT = 8000
MIN_ANSWER_COUNT = 20
# The priors, in standard deviations of a key variable.
RESPONSE_ORDER_PRIOR_SD = 0.1
PHASE_TWO_PRIOR_SD = 0.05
PHASE_TWO_ORDER_SHIFT = 0.3
"""Added to phase-two respondents' response order: they are expected to resemble nonrespondents more."""
PRIOR_R_SQUARED = 0.15
MAX_RESPONSE_RATE = 0.97


@dataclass(frozen=True)
class KeyVariableModel:
    """The regression of a numeric key variable, or of one level's indicator."""

    name: str
    level: str | None
    kind: VariableKind
    mean: float
    scale: float
    values: np.ndarray
    """A value for each row of `KeyVariableModels.columns`; NaN if missing."""
    model: GlmFit
    """Fitted to the standardised values."""

    @property
    def slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """The posterior mean and covariance of the coefficients on covariates, response order and phase two."""
        indices = np.r_[self.model.term_slices["covariates"], self.model.term_slices["response_order"]]
        return self.model.mean[indices], self.model.covariance[np.ix_(indices, indices)]


@dataclass(frozen=True)
class KeyVariableModels:
    """The regressions of all key variables, with their shared predictors and priors."""

    variables: list[KeyVariableModel]
    columns: dict[str, np.ndarray]
    """A row for each respondent; those of the current wave, which is wave 0, come first."""
    priors: dict[str, Prior]

    def compute_average_moments(self) -> tuple[np.ndarray, float]:
        """Return the slopes' second moments and the residual variance, averaged over the key variables.

        With no key variables these come from the priors, so that the error depends on covariate imbalance.
        """
        if not self.variables:
            sds = [
                np.broadcast_to(self.priors[term].sd, self.priors[term].size)
                for term in ("covariates", "response_order")
            ]
            return np.diag(np.concatenate(sds) ** 2), 1 - PRIOR_R_SQUARED * bool(len(sds[0]))
        names = [variable.name for variable in self.variables]
        weights = [1 / names.count(name) for name in names]
        moments = [
            np.outer(mean, mean) + covariance
            for mean, covariance in (key_variable.slopes for key_variable in self.variables)
        ]
        residual_variances = [min(variable.model.dispersion, 1.0) for variable in self.variables]
        return np.average(moments, axis=0, weights=weights), float(np.average(residual_variances, weights=weights))


def compute_response_order(response_rate: np.ndarray) -> np.ndarray:
    return -np.log1p(-np.minimum(response_rate, MAX_RESPONSE_RATE))


def compute_response_order_imbalance(response_rate: np.ndarray, phase_two_fraction: np.ndarray) -> np.ndarray:
    """Return the respondents' mean response-order terms minus the sample's, on a new last axis."""
    response_rate = np.clip(response_rate, 1e-6, 1 - 1e-9)
    return build_response_order_terms(
        (1 - response_rate) * np.log1p(-response_rate) / response_rate, phase_two_fraction
    )


def build_response_order_terms(response_order: np.ndarray, in_phase_two: np.ndarray) -> np.ndarray:
    return np.stack([response_order + PHASE_TWO_ORDER_SHIFT * in_phase_two, in_phase_two], axis=-1)


@label_model("The model of the key variables")
def fit_key_variable_models(snapshot: Snapshot, encoder: CovariateEncoder, has_screener: bool) -> KeyVariableModels:
    waves = [snapshot.wave]
    for other_wave in reversed(snapshot.other_waves):
        needs_more_data = (
            len(waves) < MAX_WAVE_COUNT and sum(len(wave.responses) for wave in waves) < TARGET_RESPONDENT_COUNT
        )
        if needs_more_data and other_wave.key_variables:
            waves.append(other_wave)
    columns_by_wave = [
        _build_respondent_predictors(wave, encoder, has_screener, snapshot.settings.phase2.reissue) for wave in waves
    ]
    columns = {
        term: np.concatenate([wave_columns[term] for wave_columns in columns_by_wave]) for term in columns_by_wave[0]
    }
    columns["wave"] = np.repeat(np.arange(len(waves)), [len(wave.responses) for wave in waves])
    covariate_count = len(encoder.columns)
    priors = {
        "covariates": Prior(covariate_count, np.sqrt(PRIOR_R_SQUARED / max(covariate_count, 1)), is_random=True),
        "response_order": Prior(2, [RESPONSE_ORDER_PRIOR_SD, PHASE_TWO_PRIOR_SD]),
        "wave": Prior(len(waves), 1.0),
    }
    variables = []
    reference_wave = next(
        (wave for wave in waves if len(wave.responses) >= MIN_ANSWER_COUNT and wave.key_variables), waves[0]
    )
    for name in reference_wave.key_variables:
        levels = list_common_levels(reference_wave.responses[name])
        has_two_values = reference_wave.responses[name].nunique() == 2
        for level in levels[-1:] if has_two_values else levels:
            values = np.concatenate([encode_column(wave.responses, name, [level])[:, 0] for wave in waves])
            is_answered = ~np.isnan(values)
            if is_answered.sum() < MIN_ANSWER_COUNT or np.ptp(values[is_answered]) == 0:
                continue
            mean, scale = float(values[is_answered].mean()), float(values[is_answered].std())
            rows = {term: column[is_answered] for term, column in columns.items()}
            model = fit_glm(rows, (values[is_answered] - mean) / scale, priors, "gaussian")
            is_binary = np.isin(values[is_answered], (0, 1)).all() and (level is None or has_two_values)
            kind: VariableKind = "binary" if is_binary else "continuous" if level is None else "categorical"
            variables.append(KeyVariableModel(name, level, kind, mean, scale, values, model))
    return KeyVariableModels(variables, columns, priors)


def _build_respondent_predictors(
    wave: Wave, encoder: CovariateEncoder, has_screener: bool, reissue: tuple[str, ...]
) -> dict[str, np.ndarray]:
    status = compute_dispositions(wave, has_screener=has_screener, reissue=reissue)
    weight = status["weight"].to_numpy()
    eligible_weight = float(estimate_eligible_total(sum_by_disposition(status["disposition"], weight), has_screener))
    interviews = wave.calls[is_outcome_in(wave.calls["outcome"], "interview", "partial")]
    interviews = interviews.sort_values("called_at", kind="stable").drop_duplicates("case")
    case = interviews["case"].to_numpy()
    response_order = compute_response_order((np.cumsum(weight[case]) - weight[case] / 2) / max(eligible_weight, 1e-12))
    in_phase_two = wave.is_phase_two(interviews["week"])
    # A response with no interview call gets the mean response order.
    terms = np.tile([response_order.mean() if len(response_order) else 0.0, 0.0], (len(wave.cases), 1))
    terms[case] = build_response_order_terms(response_order, in_phase_two * 1.0)
    respondent_indices = wave.responses.index.to_numpy()
    return {"covariates": encoder.transform(wave)[respondent_indices], "response_order": terms[respondent_indices]}
