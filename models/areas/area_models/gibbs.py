"""Collapsed Gibbs sampler for normal measurements of latent components that vary by area and period.

Each component is a sum of shared effects (intercept, period, predictors, region) and local effects (area, and area by
period). Local effects are weakly identified, so a sampler that conditions on them mixes slowly. They are integrated
out of every step, and drawn only for output.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular

TRUTH, BIAS, GAP = range(3)
"""The components: the value in telephone households, the large survey's bias, and how other households differ."""

# Scales of the half-normal priors on the effects' sds, by component. Near a proportion of 0.5, 0.1 is ten points.
LOCAL_PRIOR_SD = 0.2
PERIOD_PRIOR_SDS = (0.2, 0.05, 0.05)
PREDICTOR_PRIOR_SDS = (0.1, 0.03, 0.03)
REGION_PRIOR_SDS = (0.1, 0.1)
INTERCEPT_SD = 2.0
LOG_CONTRAST_SD = 0.3


@dataclass(frozen=True)
class Measurements:
    """Direct estimates sorted by area. Each is `loadings` times its area's and period's components, plus noise."""

    area: np.ndarray
    period: np.ndarray
    value: np.ndarray
    variance: np.ndarray
    loadings: np.ndarray
    predictors: np.ndarray
    """Shape (area, predictor), including areas without measurements."""
    region: np.ndarray | None
    period_count: int


class GibbsChain:
    """State of one Markov chain."""

    def __init__(self, data: Measurements, rng: np.random.Generator) -> None:
        self.data, self.rng = data, rng
        row_count, self.component_count = data.loadings.shape
        self.area_starts = np.append(np.unique(data.area, return_index=True)[1], row_count)
        self.is_large_survey = data.loadings[:, BIAS] != 0
        is_longitudinal = data.period_count > 1
        self.period_columns = np.eye(data.period_count)[:, : data.period_count * is_longitudinal]
        features = np.column_stack([np.ones(row_count), self.period_columns[data.period], data.predictors[data.area]])
        self.feature_count = features.shape[1]
        self.design = np.column_stack(
            [(data.loadings[:, :, None] * features[:, None]).reshape(row_count, -1), data.value]
        )
        self.region_count = 0 if data.region is None else data.region.max() + 1

        sizes = [1, self.period_columns.shape[1], data.predictors.shape[1]] * self.component_count + [
            self.region_count
        ] * 2
        priors = [sd for k in range(self.component_count) for sd in (0, PERIOD_PRIOR_SDS[k], PREDICTOR_PRIOR_SDS[k])]
        self.group = np.repeat(np.arange(len(sizes)), sizes)
        self.prior_sds = np.array([*priors, *REGION_PRIOR_SDS])
        self.sampled_groups = np.flatnonzero(self.prior_sds * sizes)
        self.shared_sds = np.where(self.prior_sds > 0, self.prior_sds * rng.uniform(0.2, 1, len(sizes)), INTERCEPT_SD)
        self.coefficients = np.zeros(len(self.group))

        # The log contrast, then for area and area-by-period effects: the large survey's total sd, the angle that splits
        # it into truth and bias, and the gap's sd. The total is better identified, so each has its own step.
        self.local_parameters = np.zeros(7)
        self.free_indices = [
            0,
            *(1 + 3 * level + k for level in range(1 + is_longitudinal) for k in range(self.component_count)),
        ]
        self.local_parameters[self.free_indices] = (rng.uniform(0.3, 1.5, 7) * [0.1, 0.06, 0.8, 0.06, 0.03, 0.8, 0.03])[
            self.free_indices
        ]
        self.step_sizes = np.array([0.2, 0.02, 0.3, 0.03, 0.02, 0.3, 0.03])

    @property
    def local_sds(self) -> np.ndarray:
        """Standard deviations of the local effects. Row 0 is area, row 1 is area by period; columns are components."""
        total, angle, gap = self.local_parameters[1:].reshape(2, 3).T
        sds = np.column_stack([total * np.cos(angle) / self.contrast, total * np.sin(angle), gap])
        return np.abs(sds[:, : self.component_count])

    @property
    def contrast(self) -> float:
        """Factor by which the large survey scales true local differences, which correlates bias with truth."""
        return float(np.exp(self.local_parameters[0]))

    @property
    def local_loadings(self) -> np.ndarray:
        loadings = self.data.loadings.copy()
        loadings[:, TRUTH] *= 1 + (self.contrast - 1) * self.is_large_survey
        return loadings

    def run_sweep(self, adaptation_rate: float = 0.0) -> None:
        """Update every parameter once. `adaptation_rate` tunes the Metropolis step sizes during warm-up."""
        gram, moments = self._build_normal_equations()
        self._draw_coefficients(gram, moments)
        self._draw_shared_sds(gram, moments)
        self._draw_local_sds(adaptation_rate)

    def compute_shared_effects(self) -> np.ndarray:
        """Return the sum of the shared effects, of shape (area, period, component)."""
        fixed_count, period_count = self.component_count * self.feature_count, self.period_columns.shape[1]
        fixed = self.coefficients[:fixed_count].reshape(self.component_count, -1).T
        by_area = fixed[0] + self.data.predictors @ fixed[1 + period_count :]
        if self.data.region is not None:
            by_area[:, :2] += self.coefficients[fixed_count:].reshape(2, -1).T[self.data.region]
        return by_area[:, None] + self.period_columns @ fixed[1 : 1 + period_count]

    def draw_components(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a draw of the components, of shape (area, period, component), and the fitted value of each row."""
        data, loadings, (area_sd, period_sd) = self.data, self.local_loadings, self.local_sds
        shared = self.compute_shared_effects()
        # Matheron's rule: a prior draw, corrected by the residual between the observed and the simulated data.
        local = period_sd * self.rng.standard_normal(shared.shape) + area_sd * self.rng.standard_normal(
            shared[:, :1].shape
        )
        fitted = self._predict_rows(shared, data.loadings)
        noise = np.sqrt(data.variance) * self.rng.standard_normal(len(fitted))
        by_cell = (np.eye(data.period_count)[data.period, :, None] * loadings[:, None]).reshape(len(fitted), -1)
        whitened, _ = self._whiten_columns(
            np.column_stack([by_cell, data.value - fitted - self._predict_rows(local, loadings) - noise])
        )
        scores = np.add.reduceat(whitened[:, :-1] * whitened[:, -1:], self.area_starts[:-1]).reshape(
            -1, *shared.shape[1:]
        )
        local[data.area[self.area_starts[:-1]]] += period_sd**2 * scores + area_sd**2 * scores.sum(
            axis=1, keepdims=True
        )
        return shared + local, fitted + self._predict_rows(local, loadings)

    def _predict_rows(self, effects: np.ndarray, loadings: np.ndarray) -> np.ndarray:
        cells = effects.reshape(-1, self.component_count).take(
            self.data.area * self.data.period_count + self.data.period, axis=0
        )
        return np.einsum("rk,rk->r", cells, loadings)

    def _whiten_columns(self, columns: np.ndarray) -> tuple[np.ndarray, float]:
        whitened, variances = columns.copy(), self.local_sds**2
        return whitened, _whiten_in_place(
            self.area_starts, self.data.period, self.data.variance, self.local_loadings, variances, whitened
        )

    def _build_normal_equations(self) -> tuple[np.ndarray, np.ndarray]:
        whitened, _ = self._whiten_columns(self.design)
        gram, value_index = whitened.T @ whitened, whitened.shape[1] - 1
        if self.data.region is None:
            return gram[:value_index, :value_index], gram[value_index, :value_index]
        # An area lies in one region, so a region's whitened column is the intercept's, within that region.
        row_indices = self.data.region[self.data.area, None] + [0, self.region_count]
        shape = (2 * self.region_count, len(whitened))
        values = whitened[:, [0, self.feature_count]]
        regions = sparse.csc_array((values.ravel(), row_indices.ravel(), 2 * np.arange(len(whitened) + 1)), shape)
        cross = regions @ whitened
        region_gram = np.zeros((shape[0], shape[0]))
        codes = np.arange(shape[0])
        region_gram[codes[:, None], codes[:, None] % self.region_count + [0, self.region_count]] = cross[
            :, [0, self.feature_count]
        ]
        full_gram = np.block(
            [[gram[:value_index, :value_index], cross[:, :value_index].T], [cross[:, :value_index], region_gram]]
        )
        return full_gram, np.concatenate([gram[value_index, :value_index], cross[:, value_index]])

    def _draw_coefficients(self, gram: np.ndarray, moments: np.ndarray) -> None:
        sd = self.shared_sds[self.group]
        cholesky_factor = cholesky(gram * np.outer(sd, sd) + np.eye(len(sd)), check_finite=False)
        whitened = solve_triangular(cholesky_factor, moments * sd, trans="T", check_finite=False)
        self.coefficients = sd * solve_triangular(
            cholesky_factor, whitened + self.rng.standard_normal(len(whitened)), check_finite=False
        )

    def _draw_shared_sds(self, gram: np.ndarray, moments: np.ndarray) -> None:
        """Interweave a centred and a non-centred update, since one of them mixes well (Yu and Meng 2011)."""
        rng, groups = self.rng, self.sampled_groups
        membership = self.group[:, None] == groups
        current_sds, prior_sds = self.shared_sds[groups], self.prior_sds[groups]
        proposed_sds = np.sqrt(self.coefficients**2 @ membership / rng.chisquare(membership.sum(axis=0)))
        is_accepted = -rng.exponential(size=len(proposed_sds)) < np.log(proposed_sds / current_sds) + (
            current_sds**2 - proposed_sds**2
        ) / (2 * prior_sds**2)
        standardised = membership * self.coefficients[:, None] / np.where(is_accepted, proposed_sds, current_sds)
        intercepts = self.coefficients * ~membership.any(axis=1)
        precision = standardised.T @ gram @ standardised + np.diag(prior_sds**-2.0)
        noise = np.linalg.cholesky(precision) @ rng.standard_normal(len(groups))
        signed_sds = np.linalg.solve(precision, (moments - gram @ intercepts) @ standardised + noise)
        self.coefficients, self.shared_sds[groups] = intercepts + standardised @ signed_sds, np.abs(signed_sds)

    def _draw_local_sds(self, adaptation_rate: float) -> None:
        residuals = (self.data.value - self._predict_rows(self.compute_shared_effects(), self.data.loadings))[:, None]
        prior_precision = np.array([LOG_CONTRAST_SD**-2, *[LOCAL_PRIOR_SD**-2, 0, LOCAL_PRIOR_SD**-2] * 2])

        def compute_deviance() -> float:
            whitened, log_determinant = self._whiten_columns(residuals)
            # A pair of half-normal sds has a Rayleigh length and a uniform angle.
            lengths = self.local_parameters[[1, 4] if self.data.period_count > 1 else [1]]
            prior = prior_precision @ self.local_parameters**2 - np.log(lengths**2).sum()
            return log_determinant + np.vdot(whitened, whitened) + prior

        current = compute_deviance()
        for index in self.free_indices:
            previous_value = self.local_parameters[index]
            self.local_parameters[index] += self.step_sizes[index] * self.rng.standard_normal()
            proposed = compute_deviance()
            acceptance = np.exp(min((current - proposed) / 2, 0))
            if self.rng.random() < acceptance:
                current = proposed
            else:
                self.local_parameters[index] = previous_value
            self.step_sizes[index] = min(self.step_sizes[index] * np.exp(adaptation_rate * (acceptance - 0.44)), 2)


@njit(cache=True, nogil=True, error_model="numpy")
def _whiten_in_place(
    starts: np.ndarray,
    period: np.ndarray,
    noise_variance: np.ndarray,
    loadings: np.ndarray,
    variances: np.ndarray,
    columns: np.ndarray,
) -> float:
    """Whiten each area's rows by the Cholesky factor of their covariance, and return its log determinant."""
    max_rows = 0
    for area in range(len(starts) - 1):
        max_rows = max(max_rows, starts[area + 1] - starts[area])
    factor = np.empty((max_rows, max_rows))
    log_determinant, product = 0.0, 1.0
    for area in range(len(starts) - 1):
        start = starts[area]
        for i in range(starts[area + 1] - start):
            row = start + i
            for j in range(i + 1):
                value = noise_variance[row] if i == j else 0.0
                is_same_period = period[row] == period[start + j]
                for k in range(loadings.shape[1]):
                    value += (
                        loadings[row, k] * loadings[start + j, k] * (variances[0, k] + is_same_period * variances[1, k])
                    )
                for k in range(j):
                    value -= factor[i, k] * factor[j, k]
                if j < i:
                    factor[i, j] = entry = value * factor[j, j]
                    for column in range(columns.shape[1]):
                        columns[row, column] -= entry * columns[start + j, column]
                else:
                    # Divisions and logarithms are slow: store the diagonal inverted, and take logs only near overflow.
                    factor[i, i] = entry = 1 / np.sqrt(value)
                    for column in range(columns.shape[1]):
                        columns[row, column] *= entry
                    product *= value
                    if not 1e-200 < product < 1e200:
                        log_determinant, product = log_determinant + np.log(product), 1.0
    return log_determinant + np.log(product)
