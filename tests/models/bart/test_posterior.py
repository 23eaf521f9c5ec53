"""The sampler's draws against independently computed posteriors."""

from collections import defaultdict
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import stats

from fieldcast.models.bart import BartPrior, Sampling, compute_ess, fit_bart, fit_probit_bart
from fieldcast.models.bart.runner import ChainRunner
from fieldcast.models.bart.training_data import PriorScales, prepare_training_data

# The first predictor has two cut points; the second can only split on missingness.
TINY_X = np.array([[0, 1], [0, np.nan], [1, 1], [1, np.nan], [2, 1], [2, np.nan], [0, 1], [2, 1]])
TINY_Y = np.array([-0.5, -0.1, 0.1, 0.5, 0.2, -0.2, -0.3, 0.35])
TINY_GROUPS = np.array([0, 1, 2, 0, 1, 2, 1, 0])
TINY_RULES = [(0, 0.25, TINY_X[:, 0] < 1), (0, 0.25, TINY_X[:, 0] < 2), (1, 0.5, np.isnan(TINY_X[:, 1]))]


def enumerate_trees(rows, depth, prior):
    """Yield each subtree with no empty leaf, as (prior probability, leaf masks, split count per predictor)."""
    split_probability = prior.base / (1 + depth) ** prior.power
    yield 1 - split_probability, [rows], np.zeros(2)
    for predictor, probability, left in TINY_RULES:
        if (rows & left).any() and (rows & ~left).any():
            for left_tree, right_tree in product(
                *(enumerate_trees(rows & side, depth + 1, prior) for side in (left, ~left))
            ):
                yield (
                    split_probability * probability * left_tree[0] * right_tree[0],
                    left_tree[1] + right_tree[1],
                    left_tree[2] + right_tree[2] + np.eye(2)[predictor],
                )


def compute_exact_posterior(prior, weights, sigma_scale):
    """Sum over every forest, and over a grid of both variances, with leaves and intercepts integrated out."""
    partitions = defaultdict(lambda: np.zeros(3))
    for probability, leaves, splits in enumerate_trees(np.ones(8, bool), 0, prior):
        same_leaf = sum(np.outer(leaf, leaf) for leaf in leaves)
        partitions[tuple(same_leaf.ravel())] += probability * np.append(1, splits)
    intercept_sd = (np.arange(60)[:, None] + 0.5) / 12 * TINY_Y.std()
    noise_variance = np.geomspace(1e-4, 10, 70)[None, :]
    log_prior = stats.halfnorm.logpdf(intercept_sd, scale=TINY_Y.std()) + np.log(noise_variance)
    log_prior += stats.invgamma.logpdf(noise_variance, prior.sigma_df / 2, scale=prior.sigma_df * sigma_scale / 2)
    sqrt_weights, same_group = np.sqrt(weights), TINY_GROUPS[:, None] == TINY_GROUPS
    totals = defaultdict(float)
    for forest in product(partitions.items(), repeat=prior.trees):
        covariance = sum(np.reshape(key, (8, 8)) for key, _ in forest) * (0.5 / prior.k) ** 2 / prior.trees
        values, vectors = np.linalg.eigh(
            (covariance + intercept_sd[..., None] ** 2 * same_group) * np.outer(sqrt_weights, sqrt_weights)
        )
        rotated, values = ((sqrt_weights * TINY_Y) @ vectors)[:, None], values[:, None]
        variance = values + noise_variance[..., None]
        mass = np.exp(log_prior - (np.log(variance) + rotated**2 / variance).sum(axis=2) / 2)
        mass *= np.prod([sums[0] for _, sums in forest])
        mean = (values / variance * rotated) @ vectors.transpose(0, 2, 1) / sqrt_weights
        conditional_variance = (
            (values / variance * noise_variance[..., None]) @ vectors.transpose(0, 2, 1) ** 2 / weights
        )
        totals["mass"] += mass.sum()
        totals["mean"] += np.tensordot(mass, mean)
        totals["square"] += np.tensordot(mass, mean**2 + conditional_variance)
        totals["sigma"] += (mass * np.sqrt(noise_variance)).sum()
        totals["intercept_sd"] += (mass * intercept_sd).sum()
        totals["splits"] += mass.sum() * sum(sums[1:] / sums[0] for _, sums in forest)
    return {name: total / totals["mass"] for name, total in totals.items()}


@pytest.mark.parametrize(
    ("trees", "weights", "moves"), [(1, None, 2), (2, None, 1), (2, [3, 1, 0.5, 2, 1, 4, 0.25, 1], 3)]
)
def test_draws_match_exact_posterior_of_tiny_dataset(trees, weights, moves):
    prior = BartPrior(trees=trees, k=1, base=0.9, power=0.5)
    inputs = {"groups": TINY_GROUPS, "groups_new": TINY_GROUPS, "weights": weights, "prior": prior}
    data = prepare_training_data(TINY_X, TINY_Y, TINY_X, **inputs)
    sigma_scale = data.scales.sigma_scale * data.mean_weight
    expected = compute_exact_posterior(prior, np.array(weights or [1.0] * 8), sigma_scale)

    sampling = Sampling(chains=2, draws=20_000, thin=10, moves=moves)
    fit = fit_bart(TINY_X, TINY_Y, TINY_X, **inputs, sampling=sampling)

    draws_by_name = {"mean": fit.mean, "square": fit.mean**2, "sigma": fit.sigma, "intercept_sd": fit.intercept_sd}
    for name, draws in draws_by_name.items():
        monte_carlo_error = draws.std(axis=(0, 1)) / np.sqrt(compute_ess(draws))
        assert np.abs((draws.mean(axis=(0, 1)) - expected[name]) / monte_carlo_error).max() < 4, name
    assert fit.split_shares == pytest.approx(expected["splits"] / expected["splits"].sum(), abs=0.005)
    assert fit.fitted == pytest.approx(fit.mean.mean(axis=(0, 1)), abs=1e-3)


def test_probit_draws_match_importance_sampling():
    rng, count = np.random.default_rng(0), 400_000
    prior, y = BartPrior(trees=2, base=0.9, power=0.5), np.array([0, 1, 1, 1, 1, 0, 0, 1])
    probabilities, shapes, _ = zip(*enumerate_trees(np.ones(8, bool), 0, prior), strict=True)
    leaf_of_row = np.array([np.argmax(leaves, axis=0) for leaves in shapes])
    intercept_sd = np.abs(rng.normal(size=(count, 1)))
    latent = stats.norm.ppf(5.5 / 9) + (intercept_sd * rng.normal(size=(count, 3)))[:, TINY_GROUPS]
    for _ in range(prior.trees):
        leaves = leaf_of_row[rng.choice(len(shapes), count, p=np.divide(probabilities, sum(probabilities)))]
        latent += np.take_along_axis(rng.normal(0, 1.5 / np.sqrt(2), (count, 6)), leaves, axis=1)
    likelihood = stats.norm.cdf(latent * (2 * y - 1)).prod(axis=1)

    sampling = Sampling(chains=2, draws=20_000, thin=5)
    groups = {"groups": TINY_GROUPS, "groups_new": TINY_GROUPS}
    fit = fit_probit_bart(TINY_X, y, TINY_X, **groups, prior=prior, sampling=sampling)

    for draws, values in (fit.mean, latent), (fit.mean**2, latent**2), (fit.intercept_sd, intercept_sd[:, 0]):
        expected = np.average(values, axis=0, weights=likelihood)
        assert draws.mean(axis=(0, 1)) == pytest.approx(expected, rel=0.04, abs=0.02)
    assert fit.fitted == pytest.approx(fit.mean.mean(axis=(0, 1)), abs=1e-3)
    assert (fit.sigma == 1).all()


def draw_prior_tree(x, rows, depth, prior, leaf_sd, rng):
    """Return a random tree's value at each row, or NaN if a leaf is empty, which the prior excludes."""
    if not rows.any():
        return np.full(len(x), np.nan)
    if depth == 7 or rng.random() > prior.base / (1 + depth) ** prior.power:
        return rows * rng.normal(0, leaf_sd)
    column = x[:, rng.integers(x.shape[1])]
    left = column <= rng.choice(np.unique(column)[:-1])
    return sum(draw_prior_tree(x, rows & side, depth + 1, prior, leaf_sd, rng) for side in (left, ~left))


def count_distinct_values(forests):
    """Return a proxy for tree size, to which the fitted values themselves are insensitive."""
    return (np.diff(np.sort(forests)) > 1e-9).sum(axis=-1)


def test_simulation_based_calibration_ranks_are_uniform():
    """Talts et al. (2018), with more rows than one 256-row block."""
    rng = np.random.default_rng(1)
    x, groups = rng.integers(0, [2, 6, 40], (300, 3)), np.sort(rng.integers(8, size=300))
    prior, scales = BartPrior(trees=5), PriorScales(0.01, sigma_df=8.0, sigma_scale=0.25, intercept_scale=0.2)
    data = replace(
        prepare_training_data(x, x[:, 0], x, groups, groups, None, prior), centre=0.0, span=1.0, scales=scales
    )
    ranks = []
    for seed in range(400):
        trees = (draw_prior_tree(x, np.ones(300, bool), 0, prior, 0.1, rng) for _ in range(1000))
        valid_trees = (tree for tree in trees if not np.isnan(tree).any())
        intercept_sd, sigma = abs(rng.normal(0, 0.2)), np.sqrt(8 * 0.25 / rng.chisquare(8))
        intercepts = rng.normal(0, intercept_sd, 8)
        forest = sum(next(valid_trees) for _ in range(prior.trees))
        y = forest + intercepts[groups] + rng.normal(0, sigma, 300)

        sampling = Sampling(chains=1, burn_in=100, draws=19, thin=20)
        fit = ChainRunner(replace(data, y=y), prior, sampling, seed, None).fit()

        forests = fit.mean[0] - fit.intercepts[0][:, groups]
        pairs = [
            (fit.sigma[0], sigma),
            (fit.intercept_sd[0], intercept_sd),
            (fit.intercepts[0, :, 0], intercepts[0]),
            (forests[:, -1], forest[-1]),
            (forests.std(axis=1), forest.std()),
            (count_distinct_values(forests) + rng.random(19), count_distinct_values(forest) + rng.random()),
            (np.square(y - fit.mean[0]).sum(axis=1), np.square(y - forest - intercepts[groups]).sum()),
        ]
        ranks.append([(draws < truth).sum() for draws, truth in pairs])
    for quantity in np.transpose(ranks):
        assert stats.chisquare(np.bincount(quantity // 4, minlength=5)).pvalue > 0.001


def test_fit_recovers_variance_components_and_mean():
    rng = np.random.default_rng(2)
    x, groups = rng.random((4200, 6)), rng.integers(150, size=4200)
    intercepts = rng.normal(0, np.sqrt(32.3), 150)
    mean = 30 + 12 * np.sin(3 * x[:, 0]) + 10 * (x[:, 1] > 0.5) * x[:, 2] + intercepts[groups]
    y = mean + rng.normal(0, np.sqrt(98.6), 4200)

    fit = fit_bart(x[200:], y[200:], x[:200], groups=groups[200:], groups_new=groups[:200], sampling=Sampling(chains=2))

    for draws, truth in (fit.sigma, 98.6), (fit.intercept_sd, 32.3):
        low, high = np.quantile(draws**2, [0.005, 0.995])
        assert 0.55 * truth < low < truth < high < 1.7 * truth
    assert np.corrcoef(fit.intercepts.mean(axis=(0, 1)), intercepts)[0, 1] > 0.9
    low, high = np.quantile(fit.mean, [0.025, 0.975], axis=(0, 1))
    assert np.mean((low < mean[:200]) & (mean[:200] < high)) > 0.9
    assert np.std(fit.mean.mean(axis=(0, 1)) - mean[:200]) < 2.8
