"""Entropy balancing with a ridge penalty.

The weights minimise KL(weights, initial) + |imbalance|² / (2 penalty). They equal the initial weights times
exp(x beta), where beta minimises the dual, log sum(initial exp((x - target) beta)) + penalty |beta|² / 2.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import logsumexp

from fieldcast.models.stats.convergence import label_model
from fieldcast.models.stats.newton import NewtonStep, minimize_newton

MAX_ITERATIONS = 60
# On the standard deviation of a step in the log weights.
TOLERANCE = 2e-3
MAX_COMPONENTS, COMPONENT_SCALE = 60, 1.5
MAX_INTERACTING_COMPONENTS, INTERACTION_SCALE = 12, 0.7


def append_principal_components(x: np.ndarray) -> np.ndarray:
    """Append the leading principal components of `x` and their pairwise products as extra columns.

    An outcome is likely to load on factors that many predictors share, so those are balanced more tightly.
    """
    from sklearn.utils.extmath import randomized_svd

    if not x.any():
        return x
    scores, singular_values, _ = randomized_svd(x, min(MAX_COMPONENTS, *x.shape), n_iter=3, random_state=0)
    scores = scores[:, singular_values > 1e-3 * singular_values[0]] * len(x) ** 0.5
    first_index, second_index = np.triu_indices(min(MAX_INTERACTING_COMPONENTS, scores.shape[1]))
    products = (scores[:, first_index] * scores[:, second_index]).clip(-5, 5)
    return np.hstack([x, COMPONENT_SCALE * scores, INTERACTION_SCALE * products], dtype=np.float32)


@label_model("The balancing of the weights")
def fit_entropy_balancing(
    x: np.ndarray, initial_weights: np.ndarray, target_means: np.ndarray, penalty: float, beta: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the respondents' weights (summing to 1) and the dual coefficients, by Newton-CG.

    `x` has shape (respondent, predictor). `beta` is an optional warm start from a similar problem.
    """
    beta = np.zeros(x.shape[1]) if beta is None else beta
    with np.errstate(divide="ignore"):
        log_weights = np.log(initial_weights) + x @ beta.astype(np.float32)

    def compute_objective(beta: np.ndarray, log_weights: np.ndarray) -> float:
        return float(logsumexp(log_weights) - target_means @ beta + penalty * beta @ beta / 2)

    def compute_step(beta: np.ndarray, log_weights: np.ndarray) -> NewtonStep[LinearOperator]:
        weights = _normalise_log_weights(log_weights).astype(np.float32)

        def multiply_by_hessian(direction: np.ndarray) -> np.ndarray:
            scores = x @ direction.astype(np.float32)
            return (weights * (scores - weights @ scores)) @ x + penalty * direction

        hessian = LinearOperator((x.shape[1],) * 2, multiply_by_hessian, dtype=float)
        # A truncated conjugate gradient solution is still a descent direction, so its status is not a failure.
        beta_change, _ = cg(hessian, target_means - penalty * beta - weights @ x, rtol=0.03, maxiter=100)
        log_weight_change = x @ beta_change.astype(np.float32)
        return NewtonStep(beta_change, log_weight_change, float(log_weight_change.std()), hessian)

    result = minimize_newton(
        compute_step, beta, log_weights, tol=TOLERANCE, max_iter=MAX_ITERATIONS, compute_objective=compute_objective
    )
    return _normalise_log_weights(result.linear_predictor), result.coefficients


def _normalise_log_weights(log_weights: np.ndarray) -> np.ndarray:
    return np.exp(log_weights - logsumexp(log_weights))
