"""Weighted generalised linear models with a dense design matrix, a known dispersion and fixed normal priors."""

from collections.abc import Callable

import numpy as np

from fieldcast.models.stats.families import Family, apply_inverse_link, compute_information, compute_score
from fieldcast.models.stats.newton import NewtonResult, NewtonStep, minimize_newton

MAX_ITERATIONS = 50


def compute_rms_predictor_change(coefficient_change: np.ndarray, predictor_change: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(predictor_change)))) if len(predictor_change) else 0.0


def compute_max_coefficient_change(coefficient_change: np.ndarray, predictor_change: np.ndarray) -> float:
    return float(np.abs(coefficient_change).max())


def fit_dense_glm(
    family: Family,
    x: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    prior_precision: np.ndarray,
    *,
    start: np.ndarray,
    prior_mean: np.ndarray | float = 0.0,
    offset: np.ndarray | float = 0.0,
    compute_step_norm: Callable[[np.ndarray, np.ndarray], float],
    max_step_norm: float,
    tol: float,
) -> NewtonResult[np.ndarray]:
    """Return the posterior mode and precision, by Fisher scoring. `weight` includes the inverse dispersion.

    `compute_step_norm` takes a step's changes to the coefficients and to the linear predictor.
    """

    def compute_step(coefficients: np.ndarray, linear_predictor: np.ndarray) -> NewtonStep[np.ndarray]:
        mean = apply_inverse_link(family, linear_predictor)
        weighted_x = x * np.sqrt(weight * compute_information(family, mean))[:, None]
        hessian = weighted_x.T @ weighted_x + np.diag(prior_precision)
        gradient = x.T @ (weight * compute_score(family, y, mean)) - prior_precision * (coefficients - prior_mean)
        coefficient_change = np.linalg.solve(hessian, gradient)
        predictor_change = x @ coefficient_change
        norm = compute_step_norm(coefficient_change, predictor_change)
        return NewtonStep(coefficient_change, predictor_change, norm, hessian)

    if family == "gaussian":
        # The objective is quadratic, so one undamped step of any finite length is exact.
        tol = max_step_norm = np.inf
    return minimize_newton(
        compute_step, start, offset + x @ start, tol=tol, max_iter=MAX_ITERATIONS, max_step_norm=max_step_norm
    )
