"""Generalised linear models with numeric terms, factors and random effects, fitted at the posterior mode."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fieldcast.models.stats.families import apply_inverse_link, compute_information, compute_score
from fieldcast.models.stats.newton import NewtonStep, minimize_newton

type Columns = Mapping[str, np.ndarray]
"""Predictors by term: a numeric matrix, or a vector of integer factor levels in which -1 means no level."""

MAX_ITERATIONS = 25
MAX_PREDICTOR_CHANGE = 3.0
# The weight of a random effect's prior standard deviation, as a number of pseudo-observations.
PRIOR_DEGREES_OF_FREEDOM = 2.0


@dataclass(frozen=True)
class Prior:
    """A normal prior on a term's `size` coefficients. With `is_random`, `sd` is estimated from that initial value."""

    size: int
    sd: ArrayLike
    mean: ArrayLike = 0.0
    is_random: bool = False


@dataclass(frozen=True)
class GlmFit:
    """The Laplace approximation to the posterior of the coefficients. Indexing by term gives the mode."""

    mean: np.ndarray
    covariance: np.ndarray
    term_slices: dict[str, slice]
    random_effect_sd: dict[str, float]
    """The estimated standard deviation of each random term."""
    dispersion: float

    def __getitem__(self, term: str) -> np.ndarray:
        return self.mean[self.term_slices[term]]

    def get_coefficient_sd(self, term: str) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance)[self.term_slices[term]])

    def predict(self, columns: Columns) -> np.ndarray:
        """Return the linear predictor, summed over the terms that are in both `columns` and the model."""
        parts = [
            values @ self[term] if values.ndim == 2 else np.append(self[term], 0.0)[values]
            for term, values in columns.items()
            if term in self.term_slices
        ]
        return np.sum(parts, axis=0)

    def predict_sd(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the posterior standard deviation of the linear predictor; all terms must be matrices."""
        indices = np.concatenate([np.arange(len(self.mean))[self.term_slices[term]] for term in columns])
        design_matrix = np.hstack(list(columns.values()))
        return np.sqrt(((design_matrix @ self.covariance[np.ix_(indices, indices)]) * design_matrix).sum(axis=1))


def fit_glm(
    columns: Columns,
    outcome: np.ndarray,
    priors: Mapping[str, Prior],
    family: Literal["binomial", "poisson", "gaussian"],
    offset: np.ndarray | float = 0.0,
    tol: float = 0.02,
) -> GlmFit:
    """Fit by Newton's method, with MacKay's updates of the random-effect standard deviations.

    Poisson and Gaussian fits estimate their dispersion. Iteration stops after a step that changes no linear predictor
    by more than `tol`.
    """
    terms = sorted(priors, key=lambda term: columns[term].ndim == 1)
    ends = np.cumsum([priors[term].size for term in terms])
    term_slices = {term: slice(end - priors[term].size, end) for term, end in zip(terms, ends, strict=True)}
    design = _DesignMatrix({term: columns[term] for term in terms}, term_slices)
    prior_mean = np.concatenate([np.broadcast_to(priors[term].mean, priors[term].size) for term in terms]).astype(float)
    sd = np.concatenate([np.broadcast_to(priors[term].sd, priors[term].size) for term in terms]).astype(float)
    random_terms = [term for term in terms if priors[term].is_random and priors[term].size]

    dispersion = 1.0

    def compute_step(coefficients: np.ndarray, linear_predictor: np.ndarray) -> NewtonStep[np.ndarray]:
        """Update `dispersion` and `sd`, and return the step under them with the inverse Hessian."""
        nonlocal dispersion
        expected = apply_inverse_link(family, linear_predictor)
        residual, variance = compute_score(family, outcome, expected), compute_information(family, expected)
        if family != "binomial":
            dispersion = _estimate_dispersion(residual, variance, min_dispersion=1.0 if family == "poisson" else 1e-6)
        hessian = design.compute_weighted_gram(variance) / dispersion
        gradient = design.rmatvec(residual) / dispersion + hessian @ (coefficients - prior_mean)
        for _ in range(3 if random_terms else 1):
            covariance = np.linalg.inv(hessian + np.diag(sd**-2))
            effects = covariance @ gradient
            for term in random_terms:
                term_slice = term_slices[term]
                effective_parameters = np.sum(1 - np.diag(covariance)[term_slice] / sd[term_slice] ** 2)
                sum_of_squares = (
                    effects[term_slice] @ effects[term_slice]
                    + PRIOR_DEGREES_OF_FREEDOM * np.asarray(priors[term].sd, float).mean() ** 2
                )
                sd[term_slice] = np.sqrt(sum_of_squares / (effective_parameters + PRIOR_DEGREES_OF_FREEDOM))
        coefficient_change = prior_mean + effects - coefficients
        predictor_change = design.matvec(coefficient_change)
        return NewtonStep(coefficient_change, predictor_change, np.abs(predictor_change).max(initial=0.0), covariance)

    result = minimize_newton(
        compute_step,
        prior_mean,
        design.matvec(prior_mean) + offset,
        tol=tol,
        max_iter=MAX_ITERATIONS,
        max_step_norm=np.inf if family == "gaussian" else MAX_PREDICTOR_CHANGE,
    )
    random_effect_sd = {term: float(sd[term_slices[term]][0]) for term in random_terms}
    return GlmFit(result.coefficients, result.hessian, term_slices, random_effect_sd, dispersion)


def _estimate_dispersion(residual: np.ndarray, variance: np.ndarray, min_dispersion: float) -> float:
    """Estimate dispersion as a ratio of sums, which is robust to tiny expected counts, shrunk towards 1."""
    ratio = (residual @ residual + 3 * variance.mean()) / (variance.sum() + 3 * variance.mean()) if len(residual) else 1
    return float(max(ratio, min_dispersion))


class _DesignMatrix:
    """A design matrix with a dense block of numeric terms and a sparse block of factor indicators."""

    def __init__(self, columns: Columns, term_slices: dict[str, slice]) -> None:
        row_count = len(next(iter(columns.values())))
        self.dense = np.hstack([np.empty((row_count, 0)), *(values for values in columns.values() if values.ndim == 2)])
        self.dense_width = self.dense.shape[1]
        factors = {
            term: values
            for term, values in columns.items()
            if values.ndim == 1 and _get_slice_length(term_slices[term])
        }
        self.sparse_width = sum(_get_slice_length(term_slices[term]) for term in factors)
        levels = np.array(list(factors.values()), dtype=np.int32).reshape(len(factors), row_count).T
        starts = np.array([term_slices[term].start - self.dense_width for term in factors], dtype=np.int32)
        self.indicators = sparse.csr_array(
            (
                (levels >= 0).ravel() * 1.0,
                (np.maximum(levels, 0) + starts).ravel(),
                np.arange(row_count + 1) * len(factors),
            ),
            shape=(row_count, self.sparse_width),
        )
        self.indicators_transposed = self.indicators.T.tocsr()

    def matvec(self, coefficients: np.ndarray) -> np.ndarray:
        return self.dense @ coefficients[: self.dense_width] + self.indicators @ coefficients[self.dense_width :]

    def rmatvec(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate([values @ self.dense, self.indicators_transposed @ values])

    def compute_weighted_gram(self, weights: np.ndarray) -> np.ndarray:
        weighted = self.indicators_transposed.copy()
        weighted.data *= weights[weighted.indices]
        scaled = self.dense * np.sqrt(weights)[:, None]
        cross = weighted @ self.dense
        return np.block([[scaled.T @ scaled, cross.T], [cross, (weighted @ self.indicators).toarray()]])


def _get_slice_length(term_slice: slice) -> int:
    return term_slice.stop - term_slice.start
