"""Damped Newton iteration for penalised models with a linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fieldcast.models.stats.convergence import report_convergence

# The line search accepts this relative increase of the objective, which rounding error can cause near the minimum.
OBJECTIVE_RTOL = 1e-9


@dataclass(frozen=True)
class NewtonStep[H]:
    """The undamped Newton step from one iterate."""

    coefficient_change: np.ndarray
    predictor_change: np.ndarray
    """The design matrix times `coefficient_change`."""
    norm: float
    """The step's length in a norm that the model chooses. `tol` and `max_step_norm` are in its units."""
    hessian: H
    """The Hessian at the iterate, in any representation."""


@dataclass(frozen=True)
class NewtonResult[H]:
    """The last iterate, and the Hessian of the last step that was computed."""

    coefficients: np.ndarray
    linear_predictor: np.ndarray
    hessian: H
    objective: float
    """NaN without `compute_objective`."""
    iteration_count: int
    converged: bool


def minimize_newton[H](
    compute_step: Callable[[np.ndarray, np.ndarray], NewtonStep[H]],
    coefficients: np.ndarray,
    linear_predictor: np.ndarray,
    *,
    tol: float,
    max_iter: int,
    max_step_norm: float = np.inf,
    compute_objective: Callable[[np.ndarray, np.ndarray], float] | None = None,
    apply_last_step: bool = True,
) -> NewtonResult[H]:
    """Iterate from `coefficients` until an undamped step's norm is below `tol`, and report the convergence.

    Both callbacks take the coefficients and the linear predictor. A step is shortened to `max_step_norm`, and then
    halved while it increases `compute_objective`, if that is given. With `apply_last_step=False`, the result is the
    iterate at which `hessian` was evaluated. A step that is not finite is discarded, and ends the iteration.
    """
    objective = compute_objective(coefficients, linear_predictor) if compute_objective else np.nan
    for iteration_count in range(1, max_iter + 1):
        step = compute_step(coefficients, linear_predictor)
        converged = bool(step.norm < tol)
        if not np.isfinite(step.norm) or (not apply_last_step and (converged or iteration_count == max_iter)):
            break
        scale = max_step_norm / step.norm if step.norm > max_step_norm else 1.0
        max_objective = objective + OBJECTIVE_RTOL * abs(objective)
        while True:
            trial = coefficients + scale * step.coefficient_change, linear_predictor + scale * step.predictor_change
            if compute_objective is None:
                break
            objective = compute_objective(*trial)
            if objective <= max_objective or scale * step.norm < tol:
                break
            scale /= 2
        coefficients, linear_predictor = trial
        if converged:
            break
    report_convergence(converged)
    return NewtonResult(coefficients, linear_predictor, step.hessian, objective, iteration_count, converged)
