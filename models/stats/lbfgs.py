"""Bounded quasi-Newton minimisation of a deviance over variance components."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from fieldcast.models.stats.convergence import report_convergence

MAX_ITERATIONS = 15_000
# Rounding error in the deviance can make the line search fail at the minimum, which SciPy reports as abnormal.
# On a parameter with a standard error near 1, this gradient leaves less than 0.001 of deviance to gain.
MAX_STATIONARY_GRADIENT = 0.05


def minimize_deviance(
    compute_deviance_and_gradient: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    bounds: Sequence[tuple[float, float]],
    **options: float,
) -> OptimizeResult:
    """Minimise by SciPy's L-BFGS-B with `options`, and report the convergence."""
    result = minimize(
        compute_deviance_and_gradient,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"maxiter": MAX_ITERATIONS, **options},
    )
    projected_gradient = result.x - np.clip(result.x - result.jac, *np.transpose(bounds))
    report_convergence(result.success or np.abs(projected_gradient).max() < MAX_STATIONARY_GRADIENT)
    return result
