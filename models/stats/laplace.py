"""Laplace approximation to the posterior of logistic or linear model coefficients under independent normal priors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from fieldcast.models.stats.families import Family, apply_inverse_link, compute_information, compute_score
from fieldcast.models.stats.newton import NewtonStep, minimize_newton

MAX_ITERATIONS = 60
# On the Newton decrement: the length of the step in posterior standard deviations.
TOLERANCE = 1e-5


@dataclass(frozen=True)
class GroupedResponse:
    """Each row is the mean of `weight` observations, which need not be an integer."""

    mean: np.ndarray
    weight: np.ndarray
    is_binary: bool
    sum_of_squares: np.ndarray | float = 0.0
    """For a continuous response: each row's sum of squares about its mean."""

    def __getitem__(self, rows: np.ndarray) -> GroupedResponse:
        sum_of_squares = np.broadcast_to(self.sum_of_squares, self.mean.shape)[rows]
        return GroupedResponse(self.mean[rows], self.weight[rows], self.is_binary, sum_of_squares)

    @property
    def family(self) -> Family:
        return "binomial" if self.is_binary else "gaussian"

    def apply_inverse_link(self, eta: np.ndarray) -> np.ndarray:
        return apply_inverse_link(self.family, eta)

    def compute_deviance(self, eta: np.ndarray) -> float:
        """Return the binomial deviance, or the residual sum of squares, at the linear predictor `eta`."""
        if self.is_binary:
            return 2 * float(self.weight @ (np.logaddexp(0, eta) - self.mean * eta))
        return float(self.weight @ (self.mean - eta) ** 2 + np.sum(self.sum_of_squares))


@dataclass(frozen=True)
class BlockDesignMatrix:
    """A design matrix with a few columns for each of many groups, followed by dense columns shared by all rows.

    Coefficients form one vector in that order. The groups' part of the Hessian is block diagonal and is eliminated
    first, so the cost is linear in the number of groups.
    """

    group: np.ndarray
    group_count: int
    group_columns: np.ndarray
    """Shape (row, effect): covariates of the effects of the row's group. A column of ones is an intercept."""
    shared_columns: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> BlockDesignMatrix:
        return replace(
            self,
            group=self.group[rows],
            group_columns=self.group_columns[rows],
            shared_columns=self.shared_columns[rows],
        )

    @property
    def group_coefficient_count(self) -> int:
        """The number of leading coefficients that belong to groups."""
        return self.group_count * self.group_columns.shape[1]

    @cached_property
    def group_transpose(self) -> sparse.csr_array:
        """The groups' part of the matrix, transposed and sparse."""
        row_count, effect_count = self.group_columns.shape
        index = (self.group[:, None] * effect_count + np.arange(effect_count)).ravel()
        return sparse.csr_array(
            (self.group_columns.ravel(), (index, np.arange(row_count).repeat(effect_count))),
            (self.group_coefficient_count, row_count),
        )

    def matvec(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the matrix times `coefficients`, which is a vector or has one column per draw."""
        effects = coefficients[: self.group_coefficient_count].reshape(self.group_count, -1, *coefficients.shape[1:])[
            self.group
        ]
        return (
            np.einsum("re,re...->r...", self.group_columns, effects)
            + self.shared_columns @ coefficients[self.group_coefficient_count :]
        )

    def rmatvec(self, values: np.ndarray) -> np.ndarray:
        """Return the transposed matrix times `values`."""
        return np.concatenate([self.group_transpose @ values, values @ self.shared_columns])


class FactoredHessian:
    """Block factorisation of the posterior precision of the coefficients divided by their prior sds."""

    def __init__(self, matrix: BlockDesignMatrix, weight: np.ndarray, prior_sd: np.ndarray) -> None:
        effect_count, self.matrix = matrix.group_columns.shape[1], matrix
        self.group_sd, self.shared_sd = group_sd, shared_sd = (
            prior_sd[:effect_count],
            prior_sd[matrix.group_coefficient_count :],
        )
        weighted = matrix.shared_columns * weight[:, None]
        blocks = (matrix.group_transpose @ (matrix.group_columns * weight[:, None])).reshape(
            -1, effect_count, effect_count
        )
        blocks = blocks * np.outer(group_sd, group_sd) + np.eye(effect_count)
        self.inverse_blocks = 1 / blocks if effect_count == 1 else np.linalg.inv(blocks)
        cross = (matrix.group_transpose @ weighted) * prior_sd[: matrix.group_coefficient_count, None] * shared_sd
        self.coupling = (self.inverse_blocks @ cross.reshape(matrix.group_count, effect_count, -1)).reshape(cross.shape)
        """The inverse group blocks times the cross block: how group effects offset the shared coefficients."""
        schur_complement = (
            (matrix.shared_columns.T @ weighted) * np.outer(shared_sd, shared_sd)
            + np.eye(len(shared_sd))
            - cross.T @ self.coupling
        )
        self.covariance_root = np.linalg.inv(np.linalg.cholesky(schur_complement)).T
        """Times its transpose, the covariance of the shared coefficients."""

    @property
    def log_determinant(self) -> float:
        return -float(np.linalg.slogdet(self.inverse_blocks)[1].sum() + 2 * np.log(np.diag(self.covariance_root)).sum())

    def solve(self, values: np.ndarray) -> np.ndarray:
        group_part, shared_part = values[: len(self.coupling)], values[len(self.coupling) :]
        shared_part = self.covariance_root @ ((shared_part - group_part @ self.coupling) @ self.covariance_root)
        group_part = (self.inverse_blocks @ group_part.reshape(len(self.inverse_blocks), -1, 1)).ravel()
        return np.concatenate([group_part - self.coupling @ shared_part, shared_part])

    def compute_variances(self) -> np.ndarray:
        """Return the diagonal of the inverse Hessian."""
        group_part = np.diagonal(self.inverse_blocks, axis1=1, axis2=2).ravel() + (
            (self.coupling @ self.covariance_root) ** 2
        ).sum(axis=1)
        return np.concatenate([group_part, (self.covariance_root**2).sum(axis=1)])

    def compute_row_variances(self) -> np.ndarray:
        """Return the posterior variance of each row's linear predictor."""
        group, group_part = self.matrix.group, self.matrix.group_columns * self.group_sd
        coupling = self.coupling.reshape(*self.inverse_blocks.shape[:2], -1)[group]
        shared_part = (
            self.matrix.shared_columns * self.shared_sd - np.einsum("re,res->rs", group_part, coupling)
        ) @ self.covariance_root
        return np.einsum("re,ref,rf->r", group_part, self.inverse_blocks[group], group_part) + np.einsum(
            "rs,rs->r", shared_part, shared_part
        )

    def draw_noise(self, draw_count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw zero-mean normal vectors whose covariance is the inverse Hessian, as (coefficient, draw)."""
        shared_part = self.covariance_root @ rng.standard_normal((len(self.covariance_root), draw_count))
        group_part = np.linalg.cholesky(self.inverse_blocks) @ rng.standard_normal(
            (*self.inverse_blocks.shape[:2], draw_count)
        )
        return np.vstack([group_part.reshape(-1, draw_count) - self.coupling @ shared_part, shared_part])


class LaplacePosterior:
    """Finds the posterior mode by Newton's method. Priors are normal with mean 0 and sd `prior_sd`.

    `prior_sd` must be the same for every group. `residual_variance` is that of one continuous observation.
    `start` is an optional warm start.
    """

    def __init__(
        self,
        matrix: BlockDesignMatrix,
        response: GroupedResponse,
        prior_sd: np.ndarray,
        residual_variance: float = 1.0,
        offset: np.ndarray | float = 0.0,
        start: np.ndarray | None = None,
    ) -> None:
        self.matrix, self.response = matrix, response
        self.prior_sd, self.residual_variance = prior_sd, residual_variance
        self.hessian: FactoredHessian
        row_precision, is_hessian_current = response.weight / residual_variance, False

        def compute_objective(scaled: np.ndarray, eta: np.ndarray) -> float:
            return response.compute_deviance(eta) / residual_variance + float(scaled @ scaled)

        def compute_step(scaled: np.ndarray, eta: np.ndarray) -> NewtonStep[FactoredHessian]:
            nonlocal is_hessian_current
            self.fitted = response.apply_inverse_link(eta)
            self.score = row_precision * compute_score(response.family, response.mean, self.fitted)
            if not is_hessian_current:
                self.working_weight = row_precision * compute_information(response.family, self.fitted)
                self.hessian = FactoredHessian(matrix, self.working_weight, prior_sd)
                # A linear model's Hessian does not depend on the coefficients.
                is_hessian_current = not response.is_binary
            gradient = matrix.rmatvec(self.score) * prior_sd - scaled
            change = self.hessian.solve(gradient)
            return NewtonStep(change, matrix.matvec(change * prior_sd), np.sqrt(abs(gradient @ change)), self.hessian)

        # The solver works on the coefficients divided by their prior sds.
        scaled_start = np.zeros(len(prior_sd)) if start is None else start / prior_sd
        result = minimize_newton(
            compute_step,
            scaled_start,
            offset + matrix.matvec(scaled_start * prior_sd),
            tol=TOLERANCE,
            max_iter=MAX_ITERATIONS,
            compute_objective=compute_objective,
            apply_last_step=False,
        )
        self.scaled_mode, self.linear_predictor = result.coefficients, result.linear_predictor
        self.mode = self.scaled_mode * prior_sd
        constant = 0 if response.is_binary else float(response.weight.sum() * np.log(2 * np.pi * residual_variance))
        self.deviance = result.objective + self.hessian.log_determinant + constant
        """Minus twice the log of the likelihood, with the coefficients integrated out."""

    @cached_property
    def _skew_correction(self) -> tuple[np.ndarray, np.ndarray]:
        """The log determinant's gradient in each row's linear predictor, and the Newton step for that gradient."""
        if not self.response.is_binary:
            return np.zeros(len(self.linear_predictor)), np.zeros(len(self.mode))
        row_gradient = self.hessian.compute_row_variances() * self.working_weight * (1 - 2 * self.fitted)
        return row_gradient, self.hessian.solve(self.matrix.rmatvec(row_gradient) * self.prior_sd)

    def compute_deviance_gradient(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the deviance's gradients in the offsets, the log prior sds and the log residual variance."""
        row_gradient, mode_shift = self._skew_correction
        offset_gradient = (
            row_gradient - self.working_weight * self.matrix.matvec(mode_shift * self.prior_sd) - 2 * self.score
        )
        effective_dof = 1 - self.hessian.compute_variances()
        sd_gradient = (
            self.matrix.rmatvec(offset_gradient) * self.mode + 2 * effective_dof + mode_shift * self.scaled_mode
        )
        deviance = self.response.compute_deviance(self.linear_predictor) / self.residual_variance
        return offset_gradient, sd_gradient, float(self.response.weight.sum() - deviance - effective_dof.sum())

    def draw_coefficients(self, draw_count: int, rng: np.random.Generator) -> np.ndarray:
        """Return (coefficient, draw), centred on the mean, which for a rare outcome is well below the mode."""
        mean = self.scaled_mode - self._skew_correction[1] / 2
        noise = self.hessian.draw_noise((draw_count + 1) // 2, rng)
        # Antithetic pairs give a stable mean from few draws.
        return (mean[:, None] + np.hstack([noise, -noise])[:, :draw_count]) * self.prior_sd[:, None]
