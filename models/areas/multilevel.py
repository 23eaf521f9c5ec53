"""The unit-level methods that produce posterior draws: standard MrP, MrP with shrinkage, and BART."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from fieldcast.models.areas.poststratification import AreaPosterior, Poststratifier
from fieldcast.models.areas.shrinkage import CoefficientDraws
from fieldcast.models.bart import BartPrior, Sampling, fit_bart, fit_probit_bart
from fieldcast.models.stats.convergence import label_model
from fieldcast.models.stats.mixed_models import fit_mixed_model

DRAW_COUNT = 2000
# Differences between areas are far smaller than the default prior, k = 2, assumes.
BART_PRIOR = BartPrior(trees=50, k=5.0, intercept_scale=0.3)
MAX_BART_ARRAY_SIZE = 100_000_000


@label_model("Standard MrP")
def fit_standard_mrp(poststratifier: Poststratifier, rng: np.random.Generator) -> AreaPosterior:
    """Fit MrP by maximum likelihood with every area predictor as a fixed effect. Variances are treated as known."""
    (cells, response), predictors = poststratifier.data.cell_responses, poststratifier.data.context.to_numpy()
    terms = poststratifier.data.build_terms(cells, predictors)
    fit = fit_mixed_model(terms, response)
    means = poststratifier.predict_area_means(
        fit.compute_posterior(terms, response).draw_coefficients(DRAW_COUNT, rng), predictors
    )
    return AreaPosterior(
        poststratifier.predict_area_means(fit.coefficients[:, None], predictors)[:, 0],
        poststratifier.add_finite_population_noise(means, fit.residual_variance, rng),
    )


def poststratify_shrinkage_draws(
    poststratifier: Poststratifier, coefficients: CoefficientDraws, rng: np.random.Generator
) -> AreaPosterior:
    means = poststratifier.predict_area_means(coefficients.draws, coefficients.predictors)
    return AreaPosterior(
        means.mean(axis=1), poststratifier.add_finite_population_noise(means, coefficients.residual_variance, rng)
    )


def fit_bart_mrp(poststratifier: Poststratifier, rng: np.random.Generator) -> AreaPosterior:
    """Fit BART on the individual-level and area predictors, with a random intercept per area, and poststratify."""
    data, cells = poststratifier.data, poststratifier.data.population
    draw_count = int(np.clip(MAX_BART_ARRAY_SIZE // (4 * len(cells)), 10, 250))
    kwargs: dict[str, Any] = {
        "groups": data.respondents.area,
        "groups_new": cells.area,
        "prior": BART_PRIOR,
        "sampling": Sampling(burn_in=200, draws=draw_count, thin=250 // draw_count),
        "seed": int(rng.integers(2**32)),
    }
    x, x_new = data.build_features(data.respondents), data.build_features(cells)
    # The probit sampler does not accept weights, so a weighted proportion is fitted as a continuous mean.
    if is_probit := data.is_binary and np.allclose(data.weight, 1):
        fit = fit_probit_bart(x, data.answer, x_new, **kwargs)
    else:
        fit = fit_bart(x, data.answer, x_new, weights=data.weight, **kwargs)
    latent = fit.mean.reshape(-1, len(cells)).T
    inverse_link = ndtr if is_probit else (lambda mean: np.clip(mean, 0, 1)) if data.is_binary else np.asarray
    means = poststratifier.compute_area_means(lambda batch: inverse_link(latent[batch.find_indices_in(cells)]))
    return AreaPosterior(
        means.mean(axis=1), poststratifier.add_finite_population_noise(means, fit.sigma.ravel() ** 2, rng)
    )
