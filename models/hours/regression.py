"""Generalised linear models with normal priors on the coefficients. With no data, a fit equals the prior."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fieldcast.models.stats.dense_glm import compute_rms_predictor_change, fit_dense_glm
from fieldcast.models.stats.families import Family, apply_inverse_link


class Term(NamedTuple):
    """A predictor column and its coefficient's prior. A shared term is constant across interviewers in a week."""

    values: np.ndarray | float
    prior_mean: float
    prior_sd: float
    is_shared: bool = False


@dataclass(frozen=True)
class GlmFit:
    """The Laplace approximation to a GLM's posterior."""

    family: Family
    coefficients: np.ndarray
    covariance_root: np.ndarray
    """A lower-triangular square root of the coefficients' posterior covariance."""

    def predict(self, x: np.ndarray, offset: np.ndarray | float = 0.0) -> np.ndarray:
        return apply_inverse_link(self.family, offset + x @ self.coefficients)


def build_design_matrix(terms: list[Term], row_count: int) -> np.ndarray:
    x = np.empty((row_count, len(terms)), order="F")
    for column, term in enumerate(terms):
        x[:, column] = term.values
    return x


def fit_glm(
    family: Family,
    terms: list[Term],
    y: np.ndarray,
    weight: np.ndarray,
    offset: np.ndarray | float = 0.0,
    design_effect: float = 1.0,
) -> GlmFit:
    """Return the posterior mode and its normal approximation. `weight` includes the inverse dispersion.

    Errors are correlated between interviewers within a week, so the information about shared terms is divided by
    `design_effect`.
    """
    x = build_design_matrix(terms, len(y))
    prior_mean = np.array([term.prior_mean for term in terms], dtype=float)
    inflation = np.array([design_effect if term.is_shared else 1.0 for term in terms])
    precision = inflation / np.array([term.prior_sd for term in terms]) ** 2
    result = fit_dense_glm(
        family,
        x,
        y,
        weight,
        precision,
        start=prior_mean,
        prior_mean=prior_mean,
        offset=offset,
        compute_step_norm=compute_rms_predictor_change,
        max_step_norm=1.0,
        tol=0.01,
    )
    covariance_root = np.sqrt(inflation)[:, None] * np.linalg.cholesky(np.linalg.inv(result.hessian))
    return GlmFit(family, result.coefficients, covariance_root)
