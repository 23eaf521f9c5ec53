"""Mean squared error of the respondents' weighted mean as an estimate of the eligible sample's mean.

Key variables are standardised, and the error is averaged over them.
"""

from dataclasses import dataclass

import numpy as np

from fieldcast.models.plans.cohorts import CohortAssignment
from fieldcast.models.response.case_predictions import CasePredictions
from fieldcast.models.response.history import TrainingHistory
from fieldcast.models.response.key_variable_models import KeyVariableModels
from fieldcast.models.response.sample_moments import (
    COUNT,
    PHASE_TWO_WEIGHT,
    SQUARED_WEIGHT,
    WEIGHT,
    SampleMoments,
    compute_case_contributions,
    compute_sample_moments,
)


@dataclass(frozen=True)
class MseComponents:
    """Each array has one value for each quadrature node of the phase-two effect."""

    squared_bias: np.ndarray
    variance: np.ndarray
    weighted_mse: np.ndarray
    """The mean squared error after calibrating the respondents to the sample's covariate means."""


@dataclass(frozen=True)
class ErrorModel:
    """Maps each cohort's expected interviews to the bias and variance of the respondents' mean."""

    sample: SampleMoments
    totals_per_interview: np.ndarray
    """(cohort, column): one more respondent's contribution to the respondent totals."""
    cohort_size: np.ndarray
    slope_moments: np.ndarray
    """Second moments of the key variables' slopes on the covariates and the two response-order terms."""
    residual_variance: float

    def compute_mse(
        self, phase_one_interviews: np.ndarray, phase_two_interviews: np.ndarray, fraction: float
    ) -> MseComponents:
        """Compute the error from each cohort's remaining interviews.

        `phase_one_interviews` is (cohort,). `phase_two_interviews` is (effect, cohort), as if all cases were selected.
        """
        phase_two_totals = phase_two_interviews @ self.totals_per_interview
        phase_two_totals[:, COUNT] *= fraction
        phase_two_totals[:, SQUARED_WEIGHT] /= fraction
        phase_two_totals[:, PHASE_TWO_WEIGHT] = phase_two_totals[:, WEIGHT]
        totals = self.sample.respondent_totals + phase_one_interviews @ self.totals_per_interview + phase_two_totals
        imbalance = self.sample.compute_imbalance(totals)
        # The remaining respondents are random, so the part explained by covariates also has variance.
        selection_variance = (
            phase_one_interviews
            + phase_two_interviews / fraction
            - (phase_one_interviews + phase_two_interviews) ** 2 / self.cohort_size
        ) @ self.totals_per_interview[:, SQUARED_WEIGHT]
        selection_variance = np.clip(selection_variance / np.maximum(totals[:, WEIGHT], 1e-12) ** 2, 0, 1)
        residual_squared_bias = ((imbalance[:, -2:] @ self.slope_moments[-2:, -2:]) * imbalance[:, -2:]).sum(axis=1)
        return MseComponents(
            squared_bias=((imbalance @ self.slope_moments) * imbalance).sum(axis=1),
            variance=self.residual_variance * self.sample.compute_difference_variance(totals)
            + (1 - self.residual_variance) * selection_variance,
            weighted_mse=residual_squared_bias
            + self.residual_variance * self.sample.compute_difference_variance(totals, calibrated=True),
        )


def build_error_model(
    history: TrainingHistory,
    case_predictions: CasePredictions,
    key_variable_models: KeyVariableModels,
    assignment: CohortAssignment,
) -> ErrorModel:
    case_contributions = compute_case_contributions(history, case_predictions)
    return ErrorModel(
        compute_sample_moments(history, case_predictions),
        assignment.average_by_cohort(case_contributions, case_predictions.eligibility),
        np.maximum(np.bincount(assignment.cohort_by_case, minlength=len(assignment.group_by_cohort)), 1),
        *key_variable_models.compute_average_moments(),
    )
