"""`fit_probit_bart` against known probabilities and dbarts."""

import subprocess

import numpy as np
import pytest
from scipy.special import ndtr, ndtri

from benchmarks.sampler_engines import RSCRIPT
from fieldcast.models.bart import BartPrior, Sampling, fit_probit_bart

DBARTS_SCRIPT = """
data <- as.matrix(read.table(file("stdin")))
set.seed(1)
fit <- dbarts::bart(data[, -1], data[, 1], ntree = 50, ndpost = 4000, nskip = 500,
                    binaryOffset = as.numeric(commandArgs(TRUE)), verbose = FALSE)
cat(colMeans(pnorm(fit$yhat.train)), apply(pnorm(fit$yhat.train), 2, sd))
"""


def compute_latent_mean(x):
    return -1 + 1.5 * x[:, 0] + (x[:, 1] > 0.5) * x[:, 2]


def test_fit_recovers_probabilities_and_intercept_sd():
    rng = np.random.default_rng(0)
    x, groups = rng.random((4000, 4)), rng.integers(80, size=4000)
    truth = ndtr(compute_latent_mean(x) + rng.normal(0, 0.5, 80)[groups])
    y = rng.random(4000) < truth
    settings = {"prior": BartPrior(trees=50), "sampling": Sampling(chains=2)}

    fit = fit_probit_bart(x[300:], y[300:], x[:300], groups=groups[300:], groups_new=groups[:300], **settings)

    low, high = np.quantile(ndtr(fit.mean), [0.025, 0.975], axis=(0, 1))
    assert np.mean((low < truth[:300]) & (truth[:300] < high)) > 0.9
    assert np.std(ndtr(fit.mean).mean(axis=(0, 1)) - truth[:300]) < 0.4 * truth.std()
    assert fit.intercept_sd.mean() == pytest.approx(0.5, abs=0.12)


def test_all_zero_outcomes_give_small_probability():
    x = np.arange(50.0)[:, None]
    assert 0 < ndtr(fit_probit_bart(x, np.zeros(50), x).mean).mean() < 0.05


def test_non_binary_outcome_raises_value_error():
    with pytest.raises(ValueError, match="0 and 1"):
        fit_probit_bart([[0], [1]], [1, 2], [[0]])


@pytest.mark.long
@pytest.mark.skipif(not RSCRIPT, reason="needs R with dbarts")
def test_probabilities_match_dbarts():
    rng = np.random.default_rng(1)
    x = rng.random((600, 6))
    y = rng.random(600) < ndtr(compute_latent_mean(x))
    table = "\n".join(" ".join(map(str, row)) for row in np.column_stack([y, x]))
    command = [RSCRIPT, "-e", DBARTS_SCRIPT, str(ndtri(y.mean()))]
    output = subprocess.check_output(command, input=table, text=True)
    expected_mean, expected_sd = np.array(output.split(), float).reshape(2, -1)

    probabilities = ndtr(fit_probit_bart(x, y, x, prior=BartPrior(trees=50), sampling=Sampling(2, 500, 2000)).mean)

    assert np.sqrt(np.mean((probabilities.mean(axis=(0, 1)) - expected_mean) ** 2)) < 0.15 * expected_sd.mean()
    assert probabilities.std(axis=(0, 1)).mean() == pytest.approx(expected_sd.mean(), rel=0.05)
