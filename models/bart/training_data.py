"""Input validation, scaling and data-dependent priors, shared by both engines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fieldcast.models.bart.types import BartFit, BartPrior, Convergence


class PriorScales(NamedTuple):
    """The prior's scale parameters for an outcome rescaled to [-0.5, 0.5]."""

    leaf_variance: float
    sigma_df: float
    sigma_scale: float  # sigma ** 2 is sigma_df * sigma_scale over a chi-squared variable.
    intercept_scale: float


class Draws(NamedTuple):
    """The draws of one chain, or of all chains with a leading chain axis."""

    mean: np.ndarray  # (draw, new row): the sum of trees, until `TrainingData.predict_mean` adds intercepts.
    sigma: np.ndarray
    intercept_sd: np.ndarray
    intercepts: np.ndarray

    @staticmethod
    def stack(chains: Sequence[Draws]) -> Draws:
        return Draws(*map(np.stack, zip(*chains, strict=True)))

    @staticmethod
    def concatenate(batches: Sequence[Draws]) -> Draws:
        return Draws(*(np.concatenate(parts, axis=1) for parts in zip(*batches, strict=True)))


@dataclass(frozen=True)
class TrainingData:
    """The training rows, sorted by group and rescaled for the engines."""

    order: np.ndarray  # Each row's index in the caller's arrays.
    x: np.ndarray
    y: np.ndarray  # (outcome - `centre`) / `span`.
    x_new: np.ndarray
    weights: np.ndarray | None  # Divided by `mean_weight`.
    group_codes: np.ndarray  # Empty without groups.
    groups: np.ndarray  # Indices into `group_codes`.
    groups_new: np.ndarray  # Likewise; unseen codes are numbered from `len(group_codes)`.
    centre: float
    span: float
    mean_weight: float
    scales: PriorScales
    signs: np.ndarray | None = None  # Probit only: 1 where the outcome is 1, else -1. `y` is then zero.

    def predict_mean(
        self, tree_sums: np.ndarray, intercepts: np.ndarray, intercept_sd: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return draws of trees plus intercept in the units of y. Unseen groups' intercepts come from the prior."""
        unseen_count = max(self.groups_new.max(initial=0) + 1 - len(self.group_codes), 0)
        unseen_intercepts = intercept_sd[..., None] * rng.standard_normal((*intercept_sd.shape, unseen_count))
        row_intercepts = np.concatenate([intercepts, unseen_intercepts], axis=-1)[..., self.groups_new]
        return self.centre + self.span * (tree_sums + row_intercepts)

    def build_fit(
        self,
        draws: Draws,
        fitted: np.ndarray,
        split_counts: np.ndarray,
        sweeps: int,
        convergence: Convergence | None,
    ) -> BartFit:
        """Convert an engine's output to the caller's units and row order. `draws.mean` is already converted."""
        return BartFit(
            mean=draws.mean,
            sigma=self.span * np.sqrt(self.mean_weight) * draws.sigma,
            intercept_sd=self.span * draws.intercept_sd,
            intercepts=self.span * draws.intercepts,
            group_codes=self.group_codes,
            fitted=self.centre + self.span * fitted[np.argsort(self.order)],
            split_shares=split_counts / max(split_counts.sum(), 1),
            sweeps=sweeps,
            convergence=convergence,
        )


def prepare_training_data(
    x: ArrayLike,
    y: ArrayLike,
    x_new: ArrayLike,
    groups: ArrayLike | None,
    groups_new: ArrayLike | None,
    weights: ArrayLike | None,
    prior: BartPrior,
) -> TrainingData:
    """Validate the inputs of `fit_bart`, sort the rows by group and rescale `y` to [-0.5, 0.5]."""
    x, y, x_new = (np.asarray(values, dtype=float) for values in (x, y, x_new))
    if x.ndim != 2 or x_new.ndim != 2 or x.shape[1] != x_new.shape[1]:
        raise ValueError(f"x and x_new must be matrices with the same columns, got shapes {x.shape} and {x_new.shape}.")
    if y.shape != (len(x),) or not len(y):
        raise ValueError(f"y must be non-empty with one value per row of x ({len(x)}), got shape {y.shape}.")
    if not np.isfinite(y).all():
        raise ValueError(f"y must be finite, got {y[~np.isfinite(y)][0]}.")
    if weights is not None:
        weights = np.asarray(weights, dtype=float)
        if weights.shape != y.shape:
            raise ValueError(f"weights must have shape {y.shape}, got {weights.shape}.")
        if not (is_valid := np.isfinite(weights) & (weights > 0)).all():
            raise ValueError(f"weights must be positive and finite, got {weights[~is_valid][0]}.")
    codes, group_indices, group_indices_new = _encode_groups(groups, groups_new, len(x), len(x_new))

    order = np.argsort(group_indices, kind="stable")
    centre = (y.min() + y.max()) / 2
    span = np.ptp(y) or 1e-6 * max(abs(centre), 1.0)
    x, y = x[order], (y[order] - centre) / span
    mean_weight = 1.0
    if weights is not None:
        # Normalised and floored to avoid float32 overflow and underflow.
        mean_weight = weights.mean()
        weights = np.maximum(weights[order] / mean_weight, 1e-10)
    scales = _compute_prior_scales(x, y, np.ones(len(y)) if weights is None else weights, prior)
    return TrainingData(
        order, x, y, x_new, weights, codes, group_indices[order], group_indices_new, centre, span, mean_weight, scales
    )


def convert_to_probit(data: TrainingData, y: ArrayLike, prior: BartPrior) -> TrainingData:
    """Return `data` for a latent outcome centred on the overall rate, where k prior sds of the trees equal 3."""
    from scipy.special import ndtri

    y = np.asarray(y, dtype=float)[data.order]
    if not (is_binary := np.isin(y, (0, 1))).all():
        raise ValueError(f"y must contain only 0 and 1, got {y[~is_binary][0]}.")
    scales = PriorScales((3 / prior.k) ** 2 / prior.trees, 1.0, 1.0, float(prior.intercept_scale))
    centre = ndtri((y.sum() + 0.5) / (len(y) + 1))
    return replace(data, y=np.zeros(len(y)), signs=2 * y - 1, centre=centre, span=1.0, scales=scales)


def _encode_groups(
    groups: ArrayLike | None, groups_new: ArrayLike | None, row_count: int, new_row_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if groups is None:
        if groups_new is not None:
            raise ValueError("groups_new was passed, but groups is None.")
        return np.zeros(0, int), np.zeros(row_count, int), np.zeros(new_row_count, int)
    groups, groups_new = np.asarray(groups), np.asarray([] if groups_new is None else groups_new)
    for name, values, expected_length in (("groups", groups, row_count), ("groups_new", groups_new, new_row_count)):
        if values.shape != (expected_length,) or (expected_length and values.dtype.kind not in "iu"):
            raise ValueError(
                f"{name} must be {expected_length} integer codes, got shape {values.shape} and dtype {values.dtype}."
            )
    if groups.min() < 0:
        raise ValueError(f"groups must not be negative (reserved for unseen groups), got {groups.min()}.")
    codes, group_indices = np.unique(groups, return_inverse=True)
    group_indices_new = np.searchsorted(codes, groups_new)
    is_unseen = ~np.isin(groups_new, codes)
    group_indices_new[is_unseen] = len(codes) + np.unique(groups_new[is_unseen], return_inverse=True)[1]
    return codes, group_indices, group_indices_new


def _compute_prior_scales(x: np.ndarray, y: np.ndarray, weights: np.ndarray, prior: BartPrior) -> PriorScales:
    from scipy.special import chdtri

    sd = y.std() or 0.5
    # The floor keeps sigma above the residuals' rounding error when the linear fit is exact.
    noise_variance = max(_estimate_residual_variance(x, y, weights), 1e-6 * sd**2)
    # Rounded, because the last digits of a matrix product depend on the number of threads.
    noise_variance = float(f"{noise_variance:.3g}")
    return PriorScales(
        leaf_variance=(0.5 / prior.k) ** 2 / prior.trees,
        sigma_df=float(prior.sigma_df),
        sigma_scale=float(noise_variance * chdtri(prior.sigma_df, prior.sigma_quantile) / prior.sigma_df),
        intercept_scale=float(prior.intercept_scale * sd),
    )


def _estimate_residual_variance(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """Return the residual variance of a linear regression, or the variance of `y` with too few rows."""
    sqrt_weights = np.sqrt(weights)
    y = (y - np.average(y, weights=weights)) * sqrt_weights
    if len(y) < 2 * (x.shape[1] + 1):
        return y @ y / max(len(y) - 1, 1)
    is_finite = np.isfinite(x)
    design = np.where(is_finite, x, 0.0)
    design /= np.maximum(np.abs(design).max(axis=0), 1e-300)
    design -= (weights @ design) / np.maximum(weights @ is_finite, 1e-300)
    design *= is_finite
    design *= sqrt_weights[:, None]
    slopes, _, rank, _ = np.linalg.lstsq(design.T @ design, design.T @ y, rcond=1e-12)
    return np.square(y - design @ slopes).sum() / (len(y) - rank - 1)
