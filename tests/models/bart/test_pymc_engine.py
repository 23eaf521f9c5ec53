"""The pymc-bart engine."""

import multiprocessing

import numpy as np
import pytest

from fieldcast.models.bart import BartPrior, Sampling, Target, fit_bart
from fieldcast.models.bart.pymc_engine import fit_pymc_bart


def test_pymc_bart_short_fit_recovers_a_step_function_with_distinct_chains():
    x = np.random.default_rng(0).random((60, 1))
    y = 10.0 * (x[:, 0] > 0.5) + np.random.default_rng(1).normal(size=60)
    fit = fit_pymc_bart(x, y, [[0.2], [0.8]], prior=BartPrior(trees=10), sampling=Sampling(2, 150, 50))
    assert not np.array_equal(*fit.mean)
    assert fit.mean.mean(axis=(0, 1)) == pytest.approx([0, 10], abs=2)


@pytest.mark.long
def test_pymc_bart_predictions_use_trees_of_matching_draw():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.random(400), rng.integers(3, size=400), np.ones(400), rng.random(400)])
    x[rng.random(400) < 0.3, 3] = np.nan
    groups = rng.integers(15, size=400)
    truth = 30 + 8 * x[:, 0] + 4 * x[:, 1] + 5 * np.isnan(x[:, 3]) + rng.normal(0, 3, 15)[groups]
    y = truth + rng.normal(size=400)
    data = {"x": x[:300], "y": y[:300], "x_new": x, "groups": groups[:300], "groups_new": groups}
    children, fractions = multiprocessing.active_children(), []

    sampling = Sampling(2, 300, 75, thin=2, until=Target())
    fit = fit_pymc_bart(**data, prior=BartPrior(trees=30), sampling=sampling, progress=fractions.append)

    assert fit.mean.shape == (2, 75, 400)
    predicted = fit.mean.mean(axis=(0, 1))
    # `fitted` comes from the trace, so only predictions from the same draws reproduce it.
    assert predicted[:300] == pytest.approx(fit.fitted, abs=1e-6)
    assert np.std(predicted[300:] - truth[300:]) < 0.25 * truth.std()
    assert np.std(predicted - fit_bart(**data).mean.mean(axis=(0, 1))) < 0.2 * truth.std()
    assert 0.8 < fit.sigma.mean() < 1.6
    assert 2 < fit.intercept_sd.mean() < 5
    assert fit.split_shares[2] == 0
    assert fit.split_shares.sum() == pytest.approx(1)
    assert fit.convergence.ess > 0
    assert fractions[-1] == 1
    assert multiprocessing.active_children() == children


@pytest.mark.long
@pytest.mark.parametrize(("columns", "y"), [(0, [4, 5, 6]), (1, [5, 5, 5])])
def test_pymc_bart_fits_three_weighted_rows(columns, y):
    x = np.arange(3.0)[:, None][:, :columns]
    fit = fit_pymc_bart(x, y, x, weights=[1, 2, 1], sampling=Sampling(1, 50, 50))
    assert fit.mean.mean() == pytest.approx(5, abs=1)


@pytest.mark.long
def test_pymc_bart_is_deterministic_given_seed():
    x = np.random.default_rng(0).random((50, 2))
    baseline, same_seed, other_seed = (
        fit_pymc_bart(x, x[:, 0], x, sampling=Sampling(1, 20, 20), seed=seed).mean for seed in (1, 1, 2)
    )
    assert np.array_equal(baseline, same_seed)
    assert not np.array_equal(baseline, other_seed)
