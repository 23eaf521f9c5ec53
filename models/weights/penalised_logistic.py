"""Lasso and ridge logistic regression with a cross-validated penalty.

The inner folds and the final fit are columns of one coefficient matrix, so one pass over the data updates them all.
The regularisation path stops after two penalties without improvement.
"""

import numpy as np
from scipy.special import expit, logit

from fieldcast.models.stats.convergence import report_convergence

INNER_FOLD_COUNT = 3
MAX_ITERATIONS = 500
# On the gradient, in standard errors of the response rate.
TOLERANCE = 0.01


def assign_stratified_folds(responded: np.ndarray, fold_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return a random fold index for each case, stratified by response."""
    fold_by_case = np.empty(len(responded), int)
    fold_by_case[np.lexsort((rng.random(len(responded)), responded))] = np.arange(len(responded)) % fold_count
    return fold_by_case


def fit_logistic_cv(x: np.ndarray, y: np.ndarray, weight: np.ndarray, is_lasso: bool, seed: int) -> np.ndarray:
    """Return the coefficients at the cross-validated penalty, with the intercept last. `x` must be centred."""
    x = np.column_stack([x, np.ones(len(x), np.float32)])
    is_test = assign_stratified_folds(y, INNER_FOLD_COUNT, np.random.default_rng(seed))[:, None] == np.arange(
        INNER_FOLD_COUNT + 1
    )
    training_weights = weight[:, None] * ~is_test
    response_rate, effective_n = np.average(y, weights=weight), weight.sum() ** 2 / (weight @ weight)
    standard_error = (response_rate * (1 - response_rate) / effective_n) ** 0.5
    if is_lasso:
        # From the penalty at which the first predictor enters, down to a tenth of a standard error.
        max_penalty = max(
            np.abs((weight * (y - response_rate)).astype(np.float32) @ x).max() / weight.sum(), standard_error
        )
        penalties = np.exp(np.arange(np.log(max_penalty), np.log(standard_error / 10), -0.25))
    else:
        # From a prior sd of the log odds of 0.1 up to one of 6.
        penalties = np.einsum("ij,ij", x, x) / len(x) / effective_n / np.geomspace(0.1, 6, 13) ** 2
    beta = np.zeros((x.shape[1], INNER_FOLD_COUNT + 1), np.float32)
    beta[-1] = logit(response_rate)
    best_beta, best_loss, non_improving_count = beta[:, -1], np.inf, 0
    lipschitz = 0.0 if is_lasso else _estimate_lipschitz_constant(x, training_weights)
    for penalty in penalties:
        beta = fit_penalised_logistic(
            x, y, training_weights, penalty, is_lasso, beta, TOLERANCE * standard_error, lipschitz
        )
        linear_predictor = (x @ beta)[is_test]
        loss = weight @ (np.logaddexp(0, linear_predictor) - y * linear_predictor)
        if loss < best_loss:
            best_beta, best_loss, non_improving_count = beta[:, -1], loss, 0
        elif (non_improving_count := non_improving_count + 1) == 2:
            break
    return best_beta


def fit_penalised_logistic(
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    penalty: float,
    is_lasso: bool,
    beta: np.ndarray,
    tol: float,
    lipschitz: float = 0.0,
) -> np.ndarray:
    """For each column of `weights`, minimise the mean log loss plus `penalty` times |beta| or beta²/2.

    The last column of `x` is the unpenalised intercept. `beta` is the warm start. `tol` bounds the gradient.
    """
    unit_weights, outcome = (weights / weights.sum(axis=0)).astype(np.float32), y.astype(np.float32)[:, None]
    penalties = np.r_[np.full(x.shape[1] - 1, penalty), 0].astype(np.float32)[:, None]
    if not is_lasso:
        return _minimize_fista(
            x,
            outcome,
            unit_weights,
            0 * penalties,
            penalties,
            beta,
            tol,
            lipschitz or _estimate_lipschitz_constant(x, unit_weights),
        )
    # Active-set method: most lasso coefficients stay at zero, so only the others are optimised.
    beta, is_active = beta.copy(), np.zeros(x.shape[1], bool)
    while True:
        gradient = np.abs((unit_weights * (expit(x @ beta) - outcome)).T @ x).max(axis=0)
        if is_active.any() and (gradient <= penalty + tol)[~is_active].all():
            return beta
        is_active |= (gradient >= penalties[:, 0]) | beta.any(axis=1)
        active_x, l1 = x[:, is_active], penalties[is_active]
        beta[is_active] = _minimize_fista(
            active_x,
            outcome,
            unit_weights,
            l1,
            0 * l1,
            beta[is_active],
            tol,
            _estimate_lipschitz_constant(active_x, unit_weights),
        )


def _estimate_lipschitz_constant(x: np.ndarray, weights: np.ndarray) -> float:
    """Return an upper bound on the largest eigenvalue of the loss's Hessian, by power iteration."""
    unit_weights = (weights / weights.sum(axis=0)).astype(np.float32)
    direction = np.random.default_rng(0).normal(size=(x.shape[1], unit_weights.shape[1])).astype(np.float32)
    for _ in range(10):
        direction = ((unit_weights * (x @ (direction / np.linalg.norm(direction, axis=0)))).T @ x).T
    return 0.3 * float(np.linalg.norm(direction, axis=0).max())


def _minimize_fista(
    x: np.ndarray,
    y: np.ndarray,
    unit_weights: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    beta: np.ndarray,
    tol: float,
    lipschitz: float,
) -> np.ndarray:
    """Accelerated proximal gradient descent (FISTA) with gradient-based adaptive restart."""
    extrapolated, momentum_steps = beta, np.zeros(beta.shape[1], np.float32)
    for _ in range(MAX_ITERATIONS):
        next_beta = extrapolated - ((unit_weights * (expit(x @ extrapolated) - y)).T @ x).T / lipschitz
        next_beta = np.sign(next_beta) * np.maximum(np.abs(next_beta) - l1 / lipschitz, 0) / (1 + l2 / lipschitz)
        if converged := np.abs(next_beta - extrapolated).max() * lipschitz < tol:
            break
        momentum_steps = (momentum_steps + 1) * (((extrapolated - next_beta) * (next_beta - beta)).sum(axis=0) <= 0)
        extrapolated, beta = next_beta + momentum_steps / (momentum_steps + 3) * (next_beta - beta), next_beta
    report_convergence(converged)
    return next_beta
