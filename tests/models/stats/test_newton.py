"""The Newton iteration's step control and stopping rule, and the dense GLM against scikit-learn."""

import numpy as np
import pytest
from scipy.special import expit

from fieldcast.models.stats.convergence import collect_convergence_failures, label_model
from fieldcast.models.stats.dense_glm import compute_max_coefficient_change, fit_dense_glm
from fieldcast.models.stats.newton import NewtonStep, minimize_newton


def compute_objective(coefficients, linear_predictor):
    """sqrt(1 + x²) has its minimum at 0. A full Newton step goes from x to -x³, which diverges if |x| > 1."""
    return float(np.hypot(1, coefficients[0]))


def compute_step(coefficients, linear_predictor):
    change = -coefficients * (1 + coefficients**2)
    return NewtonStep(change, 2 * change, abs(change[0]), hessian=(1 + coefficients[0] ** 2) ** -1.5)


def minimize_from(start, step_function=compute_step, **options):
    """Return the result and the labels of the reported failures."""
    with collect_convergence_failures() as failed_labels, label_model("Test model"):
        result = minimize_newton(
            step_function, np.array([start]), np.array([2 * start]), **{"tol": 1e-6, "max_iter": 20} | options
        )
    return result, failed_labels


@pytest.mark.parametrize("step_control", [{"compute_objective": compute_objective}, {"max_step_norm": 0.5}])
def test_step_control_converges_where_full_steps_diverge(step_control):
    result, failed_labels = minimize_from(3.2, **step_control)
    assert (result.converged, failed_labels) == (True, set())
    assert [*result.coefficients, *result.linear_predictor, result.hessian] == pytest.approx([0, 0, 1], abs=1e-9)


def test_divergence_is_reported_at_max_iter():
    result, failed_labels = minimize_from(2.0, max_iter=2)
    assert (result.converged, result.iteration_count, failed_labels) == (False, 2, {"Test model"})
    assert result.coefficients == pytest.approx([512])


def test_step_shortened_below_tol_is_not_convergence():
    def compute_ascent_step(coefficients, linear_predictor):
        return NewtonStep(np.ones(1), np.full(1, 2.0), 1.0, hessian=None)

    result, failed_labels = minimize_from(1.0, compute_ascent_step, compute_objective=compute_objective)
    assert (result.converged, failed_labels) == (False, {"Test model"})
    assert result.coefficients == pytest.approx([1], abs=1e-4)


def test_non_finite_step_is_discarded_and_reported():
    result, failed_labels = minimize_from(1.0, lambda *_: NewtonStep(np.full(1, np.nan), np.zeros(1), np.nan, None))
    assert (result.coefficients[0], result.iteration_count, failed_labels) == (1.0, 1, {"Test model"})


@pytest.mark.parametrize(("tol", "max_iter"), [(0.2, 20), (1e-6, 2)])
def test_hessian_belongs_to_result_without_last_step(tol, max_iter):
    result, _ = minimize_from(0.5, tol=tol, max_iter=max_iter, apply_last_step=False)
    assert (result.coefficients[0], result.hessian) == pytest.approx((-0.125, (1 + 0.125**2) ** -1.5))


def test_weighted_ridge_logistic_fit_matches_scikit_learn():
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=(300, 4)), rng.uniform(0.2, 3, 300)
    y = 1.0 * (rng.random(300) < expit(x @ [2, -1, 0.5, 0]))
    result = fit_dense_glm(
        "binomial",
        x,
        y,
        weight,
        np.full(4, 5.0),
        start=np.zeros(4),
        compute_step_norm=compute_max_coefficient_change,
        max_step_norm=0.5,
        tol=1e-6,
    )
    expected = LogisticRegression(alpha=5, fit_intercept=False, solver="newton-cholesky", tol=1e-12).fit(x, y, weight)
    assert result.converged
    assert result.coefficients == pytest.approx(expected.coef_[0], abs=1e-8)
