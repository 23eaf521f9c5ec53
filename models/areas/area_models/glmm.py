"""The binomial mixed model for two surveys, on effective sample sizes, after Parsons and Schenker.

Fixed effects: predictors, survey and period. Area effects: intercept, survey and period. Region effects: intercept
and survey. An area's true value is its prediction for the reference survey.

An area has an effect for each survey, which lets its bias be correlated with its true value. Beyond the paper's
model, the predictors have random slopes for the large survey, so that its bias can follow them.
"""

from dataclasses import astuple
from functools import cached_property

import numpy as np
from scipy.special import expit

from fieldcast.models.areas.area_models.inputs import AreaModelInputs, estimate_all_households
from fieldcast.models.areas.area_models.results import LARGE, AreaModelFit, Parameter
from fieldcast.models.areas.area_models.transforms import summarise_area_draws
from fieldcast.models.estimate import Estimate
from fieldcast.models.progress import ProgressCallback
from fieldcast.models.stats.convergence import label_model
from fieldcast.models.stats.laplace import GroupedResponse, LaplacePosterior
from fieldcast.models.stats.mixed_models import ModelTerms, build_indicators, fit_mixed_model

DRAW_COUNT = 1000
FIXED_EFFECT_PRIOR_SD = 10.0
SD_PRIOR_SCALE = 1.0
"""Scale of the half-normal prior on each random effect's sd, in logits."""
PARAMETER_LABELS = {
    "area_sd": "Spread between areas that both surveys show (logit scale)",
    "bias_sd": "Spread between areas that only the large survey shows (logit scale)",
    "missed_sd": "Spread between areas that the large survey misses (logit scale)",
    "period_sd": "Spread between an area's periods (logit scale)",
    "region_sd": "Spread between regions (logit scale)",
    "region_bias_sd": "Spread of the bias between regions (logit scale)",
    "predictor_bias_sd": "Typical effect of a predictor on the bias (logit scale)",
}


class _PooledPeriodTerms(ModelTerms):
    """Terms in which an area's effects after the first three, one per period, share a variance."""

    @cached_property
    def variance_index(self) -> np.ndarray:
        effect_count, index = self.matrix.group_columns.shape[1], super().variance_index
        return np.where(index < effect_count, np.minimum(index, 3), index - max(effect_count - 4, 0))


@label_model("The binomial mixed model")
def fit_binomial_glmm(inputs: AreaModelInputs, rng: np.random.Generator, progress: ProgressCallback) -> AreaModelFit:
    """Fit the model, and draw area values over an approximate posterior of the variance components."""
    step = "Fitting the mixed model"
    progress(0.0, step)
    surveys = estimate_all_households(inputs), inputs.sources[LARGE]
    size, proportion = np.stack([survey.size for survey in surveys]), np.stack([survey.estimate for survey in surveys])
    is_observed = size > 0
    terms, response = (
        _build_terms(inputs, *np.nonzero(is_observed)),
        GroupedResponse(proportion[is_observed], size[is_observed], is_binary=True),
    )
    is_predicted = np.stack([np.ones_like(is_observed[0]), is_observed[1]])
    prediction_matrix = _build_terms(inputs, *np.nonzero(is_predicted)).matrix

    fit = fit_mixed_model(terms, response, fixed_prior_sd=FIXED_EFFECT_PRIOR_SD, tol=1e-2)
    mode_posterior = LaplacePosterior(
        terms.matrix, response, terms.build_prior_sds(fit.variances, FIXED_EFFECT_PRIOR_SD), start=fit.coefficients
    )
    sd_draws = _draw_effect_sds(terms, mode_posterior, fit.variances, rng)
    # Each draw of the variances costs a refit. Large tables estimate them precisely and need fewer draws.
    refit_count = 50 if is_observed.sum() < 1000 else 20 if is_observed.sum() < 4000 else 10
    truths, biases, odds_ratios = [], [], []
    for index, sds in enumerate(sd_draws[:refit_count]):
        progress(0.5 + 0.5 * index / refit_count, step)
        posterior = LaplacePosterior(
            terms.matrix, response, terms.build_prior_sds(sds**2, FIXED_EFFECT_PRIOR_SD), start=mode_posterior.mode
        )
        coefficients = posterior.draw_coefficients(DRAW_COUNT // refit_count, rng)
        truth, large = np.split(expit(prediction_matrix.matvec(coefficients)), [is_observed[0].size])
        truths.append(truth.T.astype(np.float32))
        biases.append((large - truth[is_observed[1].ravel()]).mean(axis=0))
        odds_ratios.append(np.exp(coefficients[-1]))

    is_absent = {
        "period": len(inputs.periods) == 1,
        "region": inputs.region is None,
        "predictor": inputs.predictors.empty,
    }
    names = [name for name in PARAMETER_LABELS if not is_absent.get(name.split("_")[0])]
    parameters = [
        Parameter("odds_ratio", "The large survey's odds ratio", *astuple(Estimate.from_draws(odds_ratios)))
    ] + [
        Parameter(name, PARAMETER_LABELS[name], *astuple(Estimate.from_draws(draws)))
        for name, draws in zip(names, sd_draws.T, strict=True)
    ]
    values = summarise_area_draws(inputs, np.concatenate(truths).reshape(-1, *is_observed[0].shape))
    return AreaModelFit("glmm", "Binomial mixed model", values, Estimate.from_draws(biases), parameters)


def _build_terms(inputs: AreaModelInputs, is_large: np.ndarray, area: np.ndarray, period: np.ndarray) -> ModelTerms:
    periods = build_indicators(period, len(inputs.periods))
    group_columns = np.column_stack(
        [np.ones(len(area)), is_large, 1 - is_large, *([periods] if len(inputs.periods) > 1 else [])]
    )
    predictors, factors = inputs.z_scores[area], []
    if inputs.region is not None:
        regions = build_indicators(inputs.region[area], inputs.region.max() + 1)
        factors = [regions, regions * is_large[:, None]]
    if predictors.size:
        factors.append(predictors * is_large[:, None])
    return _PooledPeriodTerms(
        np.column_stack([periods, predictors, is_large]), area, len(inputs.areas), factors, group_columns
    )


def _draw_effect_sds(
    terms: ModelTerms, posterior: LaplacePosterior, variances: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw the random effects' sds, of shape (draw, effect), without refitting.

    A variance's log likelihood is nearly quadratic in the log of the variance plus its effects' sampling variance.
    The Hessian is the average information (Gilmour et al. 1995), which is also valid at a variance of zero.
    """
    matrix, variance_index, variance_count = terms.matrix, terms.variance_index, len(variances)
    membership = np.zeros((len(posterior.mode), variance_count))
    membership[np.arange(len(variance_index)), variance_index] = 1
    working_variates = matrix.matvec(membership * matrix.rmatvec(posterior.score)[:, None])
    weighted = working_variates * posterior.working_weight[:, None]
    projections = [
        posterior.hessian.solve(matrix.rmatvec(column) * posterior.prior_sd) * posterior.prior_sd
        for column in weighted.T
    ]
    information = weighted.T @ (working_variates - matrix.matvec(np.column_stack(projections))) / 2
    effective_dof = (1 - posterior.hessian.compute_variances()) @ membership
    scale = np.maximum(effective_dof / (2 * variances * np.maximum(np.diag(information), 1e-12)), variances)
    gradient = posterior.compute_deviance_gradient()[1] @ membership / (4 * variances) * scale
    hessian = information * np.outer(scale, scale)

    radius = 6 * np.sqrt(np.diag(np.linalg.inv(hessian + 0.1 * np.eye(variance_count))))
    bounds = np.sqrt(np.clip(variances + scale * np.expm1([-radius, radius]), 0, variances + (4 * SD_PRIOR_SCALE) ** 2))
    grid = bounds[0, :, None] + (bounds[1] - bounds[0])[:, None] * (np.arange(100) + 0.5) / 100
    offsets = np.log1p((grid**2 - variances[:, None]) / scale[:, None])
    log_density = (
        -gradient[:, None] * offsets - np.diag(hessian)[:, None] * offsets**2 / 2 - grid**2 / (2 * SD_PRIOR_SCALE**2)
    )
    off_diagonal = hessian - np.diag(np.diag(hessian))
    position, sds = np.zeros((2, 200, variance_count))
    for effect in np.tile(np.arange(variance_count), 40):
        density = log_density[effect] - np.outer(position @ off_diagonal[effect], offsets[effect])
        cumulative = np.exp(density - density.max(axis=1, keepdims=True)).cumsum(axis=1)
        grid_index = (cumulative < cumulative[:, -1:] * rng.random((len(density), 1))).sum(axis=1)
        position[:, effect], sds[:, effect] = offsets[effect, grid_index], grid[effect, grid_index]
    return sds
