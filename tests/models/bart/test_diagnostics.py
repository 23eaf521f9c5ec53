"""R-hat and effective sample size against ArviZ and closed forms."""

import numpy as np
import pytest
from scipy.signal import lfilter

from fieldcast.models.bart import compute_ess, compute_rhat


def simulate_ar1(correlation, shape, seed=0):
    return lfilter([1], [1, -correlation], np.random.default_rng(seed).normal(size=shape), axis=1)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("length", [8, 51, 400])
def test_rhat_and_ess_match_arviz(length):
    arviz = pytest.importorskip("arviz")
    draws = np.concatenate([simulate_ar1(correlation, (3, length, 4)) for correlation in (-0.6, 0, 0.5, 0.98)], axis=2)
    draws[0, :, 4] += 2
    draws[1, :, 5] *= 5
    draws[..., 6] = draws[..., 6].round()
    quantities = np.moveaxis(draws, 2, 0)

    assert compute_rhat(draws) == pytest.approx([float(arviz.rhat(quantity)) for quantity in quantities], rel=1e-6)
    assert compute_ess(draws) == pytest.approx([float(arviz.ess(quantity)) for quantity in quantities])


def test_ess_of_ar1_matches_closed_form():
    sizes = compute_ess(simulate_ar1(0.8, (4, 5000, 2, 5)))
    assert sizes.shape == (2, 5)
    assert sizes.mean() == pytest.approx(20_000 * 0.2 / 1.8, rel=0.06)


def test_rhat_is_one_for_constant_and_large_for_separated_chains():
    assert (compute_rhat(np.ones((2, 50))), compute_ess(np.ones((2, 50)))) == (1, 100)
    assert compute_rhat(np.repeat([[0.0], [1.0]], 50, axis=1)) > 2


def test_too_few_draws_give_nan():
    assert np.isnan([compute_rhat(np.ones((4, 3))), compute_ess(np.ones((4, 3)))]).all()
