"""Multilevel regression with a horseshoe prior on the area predictors, averaged over the hyperparameters.

The sds of the area-level effects are sampled cheaply from a Gaussian summary of each area. The full model is then
solved for each sample, and its coefficients are drawn.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from fieldcast.models.areas.data import AreaData
from fieldcast.models.progress import ProgressCallback, ignore_progress
from fieldcast.models.stats.convergence import label_model
from fieldcast.models.stats.laplace import LaplacePosterior
from fieldcast.models.stats.mixed_models import FLAT_PRIOR_SD, MixedModelFit, fit_mixed_model

CHAIN_COUNT, SWEEP_COUNT, DRAWS_PER_CHAIN = 64, 40, 32
STEP_SIZES = (1.0, 0.7, 0.3, 0.1)
# Medians of half-Cauchy priors, in outcome sds. The last is divided by the root of the number of predictors.
AREA_SCALE, REGION_SCALE, CONTEXT_SCALE = 0.1, 0.07, 0.08
# The area sd is this power of a half-Cauchy variable, which keeps it away from zero, where intervals would collapse.
AREA_POWER = 0.5
MIN_CATEGORY_SD = 0.04


@dataclass(frozen=True)
class CoefficientDraws:
    """Posterior draws, with the transformed area predictors to which they apply."""

    draws: np.ndarray
    """Shape (coefficient, draw), in the order of `AreaData.build_terms`."""
    predictors: np.ndarray
    residual_variance: float


def fit_pilot_model(data: AreaData) -> MixedModelFit:
    """Fit the mixed model with a weak ridge prior on the area predictors."""
    (cells, response), predictors = data.cell_responses, data.context.to_numpy()
    ridge_sd = np.full(predictors.shape[1], 0.3 * data.link_scale / np.sqrt(max(predictors.shape[1], 1)))
    return fit_mixed_model(
        data.build_terms(cells, predictors), response, fixed_prior_sd=np.r_[FLAT_PRIOR_SD, ridge_sd], tol=1e-2
    )


@label_model("MrP with shrinkage")
def fit_shrinkage_model(
    data: AreaData, rng: np.random.Generator, progress: ProgressCallback = ignore_progress
) -> CoefficientDraws:
    (cells, response), context, pilot = data.cell_responses, data.context.to_numpy(), fit_pilot_model(data)
    predictors = _amplify_shared_components(context)
    area_part, profile_part = data.split_linear_predictor(pilot.coefficients, context)
    terms = data.build_terms(cells, predictors)
    fitted = response.apply_inverse_link(area_part[cells.area] + profile_part[cells.profile])
    link_derivative = fitted * (1 - fitted) if data.is_binary else 1.0
    information = np.maximum(np.bincount(cells.area, response.weight * link_derivative, data.area_count), 1e-12)
    summary = (
        area_part + np.bincount(cells.area, response.weight * (response.mean - fitted), data.area_count) / information
    )
    area_sds, column_sds = _sample_prior_sds(data, predictors, summary, pilot.residual_variance / information, rng)

    category_sds = np.maximum(pilot.variances[1 : 1 + len(data.levels)] ** 0.5, MIN_CATEGORY_SD * data.link_scale)
    category_sds = np.repeat(category_sds, [len(names) for names in data.levels.values()])
    draws, start = [], None
    for index, chain in enumerate(np.argsort(area_sds)):
        progress(index / CHAIN_COUNT, "Averaging over which predictors matter")
        prior_sd = np.concatenate([np.full(data.area_count, area_sds[chain]), category_sds, column_sds[chain]])
        posterior = LaplacePosterior(terms.matrix, response, prior_sd, pilot.residual_variance, start=start)
        draws.append(posterior.draw_coefficients(DRAWS_PER_CHAIN, rng))
        start = posterior.mode
    return CoefficientDraws(np.hstack(draws), predictors, pilot.residual_variance)


def _amplify_shared_components(context: np.ndarray) -> np.ndarray:
    """Scale up the leading principal components, since variation shared by several predictors is likelier to matter."""
    if not context.size:
        return context
    scores, singular_values, directions = np.linalg.svd(context, full_matrices=False)
    amplified = (scores * singular_values**1.5) @ directions
    return amplified / amplified.std()


def _sample_prior_sds(
    data: AreaData, predictors: np.ndarray, summary: np.ndarray, noise: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each chain, the sd of the area effects and the prior sd of each column of `build_area_matrix`.

    Each sd is a function of a standard normal, so a preconditioned Crank-Nicolson step preserves its prior and is
    accepted on the likelihood alone. The coefficients are integrated out, so a chain does not stick near an sd of zero.
    """
    sampled_areas, predictor_count = np.unique(data.respondents.area), data.context.shape[1]
    columns = np.column_stack([data.build_area_matrix(predictors), summary])[sampled_areas]
    region_count, noise = columns.shape[1] - predictor_count - 2, noise[sampled_areas]
    scales = np.r_[
        np.array([AREA_SCALE, REGION_SCALE, CONTEXT_SCALE / max(predictor_count, 1) ** 0.5]) * data.link_scale,
        np.ones(predictor_count),
    ]

    powers = np.r_[AREA_POWER, np.ones(len(scales) - 1)]

    def to_sds(normal: np.ndarray, index: int | slice) -> np.ndarray:
        return np.clip(scales[index] * np.tan(np.pi / 2 * ndtr(normal)) ** powers[index], 1e-4, 30)

    def expand_to_columns(sds: np.ndarray) -> np.ndarray:
        context = sds[:, 2:3] * sds[:, 3:]
        # Regularised horseshoe: the prior sd of a slope is capped at one outcome sd.
        context = context / np.hypot(1, context / data.link_scale)
        return np.column_stack([sds[:, 1:2].repeat(region_count, 1), np.full(CHAIN_COUNT, FLAT_PRIOR_SD), context])

    def compute_cross_products(sds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        variance = sds[:, :1] ** 2 + noise
        return np.array([(columns.T / row) @ columns for row in variance]), np.log(variance).sum(axis=1)

    def compute_deviance(sds: np.ndarray, cross: np.ndarray, constant: np.ndarray) -> np.ndarray:
        # With the summaries as the last column, the last pivot squared is 1 plus their unexplained sum of squares.
        scale = np.column_stack([expand_to_columns(sds), np.ones(CHAIN_COUNT)])
        root = np.linalg.cholesky(cross * scale[:, :, None] * scale[:, None, :] + np.eye(columns.shape[1]))
        pivots = np.diagonal(root, axis1=1, axis2=2)
        return constant + 2 * np.log(pivots[:, :-1]).sum(axis=1) + pivots[:, -1] ** 2

    normal = rng.standard_normal((CHAIN_COUNT, len(scales)))
    sds = to_sds(normal, slice(None))
    cross, constant = compute_cross_products(sds)
    current = compute_deviance(sds, cross, constant)
    free_indices = [0, *([1] if region_count else []), *(range(2, len(scales)) if predictor_count else [])]
    for index in free_indices * SWEEP_COUNT:
        step, trial_sds = rng.choice(STEP_SIZES, CHAIN_COUNT), sds.copy()
        proposal = np.sqrt(1 - step**2) * normal[:, index] + step * rng.standard_normal(CHAIN_COUNT)
        trial_sds[:, index] = to_sds(proposal, index)
        trial_products = compute_cross_products(trial_sds) if index == 0 else (cross, constant)
        proposed = compute_deviance(trial_sds, *trial_products)
        is_accepted = proposed - current < 2 * rng.standard_exponential(CHAIN_COUNT)
        normal[is_accepted, index], sds[is_accepted], current[is_accepted] = (
            proposal[is_accepted],
            trial_sds[is_accepted],
            proposed[is_accepted],
        )
        if index == 0:
            cross[is_accepted], constant[is_accepted] = trial_products[0][is_accepted], trial_products[1][is_accepted]
    return sds[:, 0], expand_to_columns(sds)
