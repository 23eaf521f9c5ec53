"""Logistic and linear mixed models with independent random effects, fitted by Laplace approximation as in lme4."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fieldcast.models.stats.laplace import BlockDesignMatrix, GroupedResponse, LaplacePosterior
from fieldcast.models.stats.lbfgs import minimize_deviance

# Prior sd of a fixed effect. On a standardised scale its only effect is to keep estimates finite under separation.
FLAT_PRIOR_SD = 100.0
# The optimiser works on log(variance + VARIANCE_SHIFT), whose gradient does not vanish at a variance of zero.
VARIANCE_SHIFT = 0.02
MIN_VARIANCE, MAX_VARIANCE = 1e-8, 100.0


@dataclass(frozen=True)
class ModelTerms:
    """A model's right-hand side. Predictors and a continuous response should have an sd near 1.

    There is one variance per column of `group_columns`, then one per entry of `factors`. Coefficients are ordered as
    group effects, factor effects, fixed effects. A level with no rows keeps its prior.
    """

    fixed: np.ndarray
    group: np.ndarray
    """The codes of the grouping factor with the most levels."""
    group_count: int
    factors: Sequence[np.ndarray] = ()
    """The other random effects, each of shape (row, level), for instance from `build_indicators`."""
    group_columns: np.ndarray | None = None
    """As in `BlockDesignMatrix`; a random intercept by default."""

    def __getitem__(self, rows: np.ndarray) -> ModelTerms:
        factors, group_columns = (
            [factor[rows] for factor in self.factors],
            None if self.group_columns is None else self.group_columns[rows],
        )
        return ModelTerms(self.fixed[rows], self.group[rows], self.group_count, factors, group_columns)

    @cached_property
    def matrix(self) -> BlockDesignMatrix:
        group_columns = np.ones((len(self.group), 1)) if self.group_columns is None else self.group_columns
        return BlockDesignMatrix(self.group, self.group_count, group_columns, np.hstack([*self.factors, self.fixed]))

    @cached_property
    def variance_index(self) -> np.ndarray:
        """For each random coefficient, the index of its variance component."""
        effect_count = self.matrix.group_columns.shape[1]
        factor_index = np.repeat(
            effect_count + np.arange(len(self.factors)), [factor.shape[1] for factor in self.factors]
        )
        return np.concatenate([np.tile(np.arange(effect_count), self.group_count), factor_index]).astype(int)

    def build_prior_sds(self, variances: np.ndarray, fixed_sd: np.ndarray | float = FLAT_PRIOR_SD) -> np.ndarray:
        """Return every coefficient's prior sd, for `LaplacePosterior`."""
        return np.concatenate([np.sqrt(variances)[self.variance_index], np.broadcast_to(fixed_sd, self.fixed.shape[1])])


@dataclass(frozen=True)
class MixedModelFit:
    """Estimated coefficients and variance components."""

    coefficients: np.ndarray
    fixed: np.ndarray
    variances: np.ndarray
    residual_variance: float
    """The variance of one continuous observation; 1 for a binary response."""
    deviance: float

    def compute_posterior(self, terms: ModelTerms, response: GroupedResponse) -> LaplacePosterior:
        """Return the posterior of all coefficients, treating the variances as known."""
        return LaplacePosterior(
            terms.matrix,
            response,
            terms.build_prior_sds(self.variances),
            self.residual_variance,
            start=self.coefficients,
        )


def build_indicators(codes: np.ndarray, level_count: int) -> np.ndarray:
    """One-hot encode `codes`. A code of -1 gives a row of zeros."""
    return (codes[:, None] == np.arange(level_count)).astype(float)


def fit_mixed_model(
    terms: ModelTerms,
    response: GroupedResponse,
    *,
    fixed_prior_sd: np.ndarray | float | None = None,
    warm_start: MixedModelFit | None = None,
    tol: float = 1e-4,
) -> MixedModelFit:
    """Maximise the Laplace marginal likelihood by L-BFGS-B with exact gradients.

    With `fixed_prior_sd`, the fixed effects have normal priors and are integrated out; `FLAT_PRIOR_SD` gives REML.
    `warm_start` is a fit with the same random effects. Iteration stops when the gradient is below 10 `tol`.
    """
    random_count, variance_count = len(terms.variance_index), terms.variance_index.max() + 1
    variances, initial_residual = (
        (warm_start.variances, warm_start.residual_variance) if warm_start else (np.full(variance_count, 0.1), 1.0)
    )
    joint = LaplacePosterior(
        terms.matrix,
        response,
        terms.build_prior_sds(variances, FLAT_PRIOR_SD if fixed_prior_sd is None else fixed_prior_sd),
        initial_residual,
    )
    matrix, last_mode = terms.matrix, joint.mode
    fixed_root: np.ndarray = np.zeros((terms.fixed.shape[1], 0))
    if fixed_prior_sd is None:
        # The fixed effects are optimised too, whitened by their covariance so that the problem is well conditioned.
        root = joint.hessian.covariance_root[random_count - matrix.group_coefficient_count :] * FLAT_PRIOR_SD
        fixed_root = np.linalg.cholesky(root @ root.T / 2)
        matrix, last_mode = (
            replace(
                matrix, shared_columns=matrix.shared_columns[:, : random_count - matrix.group_coefficient_count].copy()
            ),
            last_mode[:random_count],
        )
    residual_scale = 0 if response.is_binary else 1 / np.sqrt(response.weight.sum())
    scales = 1 / np.sqrt(
        np.clip(np.bincount(terms.variance_index, 1 - joint.hessian.compute_variances()[:random_count]) / 2, 1, None)
    )

    def evaluate_fit(point: np.ndarray) -> tuple[MixedModelFit, np.ndarray]:
        nonlocal last_mode
        shifted = np.exp(point[:variance_count] * scales)
        variances, residual_variance = (
            np.maximum(shifted - VARIANCE_SHIFT, MIN_VARIANCE),
            initial_residual * np.exp(point[variance_count] * residual_scale),
        )
        if fixed_prior_sd is None:
            fixed = joint.mode[random_count:] + fixed_root @ point[variance_count + 1 :]
            posterior = LaplacePosterior(
                matrix,
                response,
                terms.build_prior_sds(variances)[:random_count],
                residual_variance,
                terms.fixed @ fixed,
                last_mode,
            )
            coefficients, deviance = (
                np.concatenate([posterior.mode, fixed]),
                posterior.deviance + fixed @ fixed / FLAT_PRIOR_SD**2,
            )
        else:
            posterior = LaplacePosterior(
                matrix, response, terms.build_prior_sds(variances, fixed_prior_sd), residual_variance, start=last_mode
            )
            coefficients, fixed, deviance = posterior.mode, posterior.mode[random_count:], posterior.deviance
        last_mode = posterior.mode
        offset_gradient, sd_gradient, residual_gradient = posterior.compute_deviance_gradient()
        variance_gradient = (
            np.bincount(terms.variance_index, sd_gradient[:random_count]) * shifted / (2 * variances) * scales
        )
        fixed_gradient = (offset_gradient @ terms.fixed + 2 * fixed / FLAT_PRIOR_SD**2) @ fixed_root
        gradient = np.concatenate([variance_gradient, [residual_gradient * residual_scale], fixed_gradient])
        return MixedModelFit(coefficients, fixed, variances, float(residual_variance), float(deviance)), gradient

    fits: list[MixedModelFit] = []

    def compute_objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        fit, gradient = evaluate_fit(point)
        fits[:] = [min([*fits, fit], key=lambda candidate: candidate.deviance)]
        return fit.deviance, gradient

    start = np.concatenate([np.log(variances + VARIANCE_SHIFT) / scales, np.zeros(1 + fixed_root.shape[1])])
    bounds = [tuple(np.log(np.array([MIN_VARIANCE, MAX_VARIANCE]) + VARIANCE_SHIFT) / scale) for scale in scales]
    residual_bounds = (
        0 if response.is_binary else (np.log(MIN_VARIANCE / initial_residual), np.log(MAX_VARIANCE / initial_residual))
    )
    bounds += [tuple(np.broadcast_to(residual_bounds, 2) / (residual_scale or 1))] + [
        (-np.inf, np.inf)
    ] * fixed_root.shape[1]
    minimize_deviance(compute_objective, start, bounds, gtol=tol * 10, ftol=1e-13, maxcor=20)
    return fits[0]
