"""Moments of the eligible sample, and the imbalance and variance of a set of respondents relative to it."""

from dataclasses import dataclass

import numpy as np

from fieldcast.models.response.case_predictions import CasePredictions
from fieldcast.models.response.history import TrainingHistory
from fieldcast.models.response.key_variable_models import compute_response_order_imbalance

# Columns of a respondent totals vector: the count and the sums of w, w², w * base weight and phase-two w.
# The weighted sums of the covariates follow.
COUNT, WEIGHT, SQUARED_WEIGHT, CROSS_WEIGHT, PHASE_TWO_WEIGHT = range(5)
COVARIATE_OFFSET = 5


@dataclass(frozen=True)
class SampleMoments:
    """Covariate moments and current respondent totals. Base weights sum to 1 over the eligible sample."""

    respondent_totals: np.ndarray
    covariate_means: np.ndarray
    precision: np.ndarray
    """The inverse covariance of the covariates."""
    sum_squared_weights: float

    def compute_imbalance(self, totals: np.ndarray) -> np.ndarray:
        """Return respondent means minus sample means: the covariates, then the two response-order terms."""
        weight = np.maximum(totals[..., WEIGHT], 1e-12)
        covariates = (totals[..., COVARIATE_OFFSET:] - totals[..., [WEIGHT]] * self.covariate_means) / weight[..., None]
        return np.concatenate(
            [covariates, compute_response_order_imbalance(weight, totals[..., PHASE_TWO_WEIGHT] / weight)], axis=-1
        )

    def compute_difference_variance(self, totals: np.ndarray, calibrated: bool = False) -> np.ndarray:
        """Return the variance of the respondent mean minus the sample mean, for i.i.d. unit-variance values."""
        weight = np.maximum(totals[..., WEIGHT], 1e-12)
        respondent_variance = totals[..., SQUARED_WEIGHT] / weight**2
        if calibrated:
            imbalance = self.compute_imbalance(totals)[..., :-2]
            respondent_variance = respondent_variance * (1 + ((imbalance @ self.precision) * imbalance).sum(axis=-1))
        variance = respondent_variance - 2 * totals[..., CROSS_WEIGHT] / weight + self.sum_squared_weights
        return np.where(totals[..., COUNT] < 1, 1.0, variance.clip(0, 1))

    def scale_totals(self, respondent_count: int) -> np.ndarray:
        """Return the respondent totals scaled down to `respondent_count` respondents."""
        return self.respondent_totals * min(respondent_count / max(self.respondent_totals[COUNT], 1), 1)


def compute_sample_moments(history: TrainingHistory, case_predictions: CasePredictions) -> SampleMoments:
    record, base_weight = history.current, _normalise_base_weights(history, case_predictions)[0]
    eligible_weight = base_weight * case_predictions.eligibility
    means = eligible_weight @ record.covariates
    centred = record.covariates - means
    return SampleMoments(
        respondent_totals=compute_case_contributions(history, case_predictions)[record.wave.is_interviewed].sum(axis=0),
        covariate_means=means,
        precision=np.linalg.inv(centred.T * eligible_weight @ centred + 0.02 * np.eye(len(means))),
        sum_squared_weights=float(eligible_weight @ base_weight),
    )


def compute_case_contributions(history: TrainingHistory, case_predictions: CasePredictions) -> np.ndarray:
    """Return (case, column): each case's contribution to the respondent totals if it responds."""
    base_weight, total_weight = _normalise_base_weights(history, case_predictions)
    weight = case_predictions.status["weight"].to_numpy() / total_weight
    is_selected = case_predictions.status["selected"].to_numpy()
    weight_columns = [np.ones(len(base_weight)), weight, weight**2, weight * base_weight, weight * is_selected]
    return np.column_stack([*weight_columns, weight[:, None] * history.current.covariates])


def _normalise_base_weights(history: TrainingHistory, case_predictions: CasePredictions) -> tuple[np.ndarray, float]:
    """Return the base weights divided by their total over the eligible sample, and that total."""
    base_weight = history.current.wave.cases["base_weight"].to_numpy()
    total_weight = max(base_weight @ case_predictions.eligibility, 1e-12)
    return base_weight / total_weight, total_weight
