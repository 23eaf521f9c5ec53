"""`fit_bart`: determinism, missing values, weights, input validation and stopping rules."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from fieldcast.models.bart import BartPrior, Sampling, Target, compute_rhat, fit_bart, runner

FAST_OPTIONS = {"prior": BartPrior(trees=30), "sampling": Sampling(chains=2, burn_in=100, draws=200)}


def make_data(row_count=400, seed=0):
    rng = np.random.default_rng(seed)
    x, groups = rng.random((row_count, 3)), rng.integers(20, size=row_count) * 7
    y = 10 * (x[:, 0] > 0.5) + rng.normal(0, 3, 140)[groups] + rng.normal(size=row_count)
    return {"x": x, "y": y, "x_new": x[:30], "groups": groups, "groups_new": groups[:30]}


def test_result_depends_on_seed_but_not_on_threads_or_batch_size(monkeypatch):
    def sample_mean(seed, threads):
        return fit_bart(**make_data(), sampling=Sampling(3, 20, 20, threads=threads), seed=seed).mean

    baseline = sample_mean(seed=1, threads=1)
    monkeypatch.setattr(runner, "ROW_UPDATES_PER_BATCH", 3e6)
    assert np.array_equal(baseline, sample_mean(seed=1, threads=3))
    assert not np.array_equal(baseline, sample_mean(seed=2, threads=1))
    assert not np.array_equal(baseline[0], baseline[1])


def test_informative_predictor_has_largest_split_share():
    shares = fit_bart(**make_data(), prior=BartPrior(trees=5)).split_shares
    assert shares.argmax() == 0
    assert shares.sum() == pytest.approx(1)


def test_residuals_stay_consistent_with_trees_in_long_run():
    data = make_data(700)
    data |= {"x_new": data["x"], "groups_new": data["groups"]}
    fit = fit_bart(**data, prior=BartPrior(trees=50), sampling=Sampling(1, burn_in=10_000, draws=5))
    assert fit.fitted == pytest.approx(fit.mean.mean(axis=(0, 1)), abs=0.01)


def test_unseen_groups_draw_one_intercept_per_code():
    data = make_data() | {"x_new": np.zeros((5, 3)), "groups_new": [-1, -1, -2, 8, 7]}
    fit = fit_bart(**data, **FAST_OPTIONS)
    tree_sums = fit.mean[..., 4] - fit.intercepts[..., list(fit.group_codes).index(7)]
    standardized_intercepts = ((fit.mean[..., :4] - tree_sums[..., None]) / fit.intercept_sd[..., None]).reshape(-1, 4)
    assert np.array_equal(standardized_intercepts[:, 0], standardized_intercepts[:, 1])
    assert np.cov(standardized_intercepts[:, 1:].T) == pytest.approx(np.eye(3), abs=0.25)


def test_missingness_is_used_as_predictor():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(500) < 0.3, np.nan, rng.random(500))
    y = np.where(np.isnan(x), 20, 5 * x) + rng.normal(size=500)
    fit = fit_bart(x[:, None], y, [[np.nan], [0.1], [0.5], [0.9]], **FAST_OPTIONS)
    assert fit.mean.mean(axis=(0, 1)) == pytest.approx([20, 0.5, 2.5, 4.5], abs=0.7)


def test_value_missing_only_in_new_rows_is_treated_as_median():
    x = np.arange(101.0)[:, None]
    fit = fit_bart(x, x[:, 0], [[np.nan], [50]], **FAST_OPTIONS)
    assert np.array_equal(fit.mean[..., 0], fit.mean[..., 1])


@pytest.mark.parametrize("unit", [1e-30, 1.0, 1e30])
def test_weights_are_precisions_at_any_scale(unit):
    rng = np.random.default_rng(0)
    weights = rng.choice([0.01, 4.0], 2000)
    y = 3 + rng.normal(0, 2 / np.sqrt(weights))
    fit = fit_bart(np.empty((2000, 0)), y, np.empty((1, 0)), weights=weights * unit, **FAST_OPTIONS)
    assert fit.sigma.mean() / np.sqrt(unit) == pytest.approx(2, rel=0.05)
    assert fit.mean.mean() == pytest.approx(np.average(y, weights=weights), abs=0.01)
    assert fit.mean.std() == pytest.approx(2 / np.sqrt(weights.sum()), rel=0.2)


@pytest.mark.parametrize(
    ("x", "y", "groups"),
    [
        ([[1.0]], [5], [0]),
        ([[1], [2], [3]], [4, 5, 6], [0, 1, 2]),
        ([[1], [2], [3], [4], [5]], [5] * 5, [0, 0, 1, 1, 1]),
        ([[1], [2], [3], [4], [5]], [3, 4, 5, 6, 7], None),
        ([[1, np.nan]] * 8, [4, 6] * 4, [3] * 8),
        ([[-np.inf], [1e308], [np.inf], [0], [np.nan]], [4, 5, 6, 5, 5], None),
        (np.empty((4, 0)), [4, 6, 4, 6], [0, 0, 1, 1]),
    ],
    ids=["one row", "three rows", "constant y", "exact line", "useless columns", "infinities", "no columns"],
)
def test_degenerate_input_gives_finite_draws_near_mean(x, y, groups):
    fit = fit_bart(x, y, x, groups=groups, groups_new=groups, **FAST_OPTIONS)
    assert np.isfinite([fit.sigma, fit.intercept_sd]).all()
    assert fit.mean.mean() == pytest.approx(5, abs=0.3)
    assert np.abs(fit.mean - 5).max() <= 3 * np.ptp(y) + 1e-3
    assert fit.split_shares.shape == (np.shape(x)[1],)


def test_fit_accepts_empty_x_new():
    data = make_data() | {"x_new": np.empty((0, 3)), "groups_new": None}
    fit = fit_bart(**data, sampling=Sampling(2, 50, 50, until=Target(ess=10)))
    assert fit.mean.shape == (2, 50, 0)
    assert np.std(fit.fitted - data["y"]) < 1.5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.full(400, np.nan)}, "y must be finite, got nan"),
        ({"y": np.zeros(3)}, r"y .* got shape \(3,\)"),
        ({"x_new": np.zeros((30, 2))}, "same columns"),
        ({"weights": np.zeros(400)}, "weights must be positive"),
        ({"weights": np.ones(3)}, r"weights .* got \(3,\)"),
        ({"groups_new": None}, "groups_new"),
        ({"groups": np.full(400, 0.5)}, "integer"),
        ({"groups": np.full(400, -1)}, "negative"),
    ],
)
def test_invalid_input_raises_value_error(change, message):
    with pytest.raises(ValueError, match=message):
        fit_bart(**make_data() | change)


def test_chains_extend_until_target_quantities_converge():
    sampling = Sampling(2, 100, 151, until=Target(rhat=1.1, ess=100, doublings=8))
    extended_fit = fit_bart(**make_data(), prior=FAST_OPTIONS["prior"], sampling=sampling)
    assert extended_fit.convergence.reached
    assert extended_fit.sweeps > 251
    assert extended_fit.mean.shape == (2, 151, 30)
    assert extended_fit.convergence.rhat == compute_rhat(extended_fit.mean).max() <= 1.1

    # Rows that differ only in an unseen group differ by independent draws, which need no more sweeps.
    unseen_group_data = make_data() | {"x_new": np.zeros((2, 3)), "groups_new": [-1, -2]}
    unextended_fit = fit_bart(**unseen_group_data, sampling=replace(sampling, until=Target(np.diff, 1.1, 100)))
    assert (unextended_fit.convergence.reached, unextended_fit.sweeps) == (True, 251)


def test_unreachable_target_stops_at_max_doublings_and_reports_failure():
    fractions = []
    sampling = Sampling(2, 10, 20, until=Target(ess=1e6, doublings=2))
    fit = fit_bart(**make_data(), sampling=sampling, progress=fractions.append)
    assert (fit.convergence.reached, fit.sweeps) == (False, 10 + 80)
    assert fractions == sorted(fractions)
    assert 0 < fractions[0] < fractions[-1] == 1


def test_import_does_not_load_numba_pymc_or_scipy():
    code = "import sys, fieldcast.models.bart.pymc_engine; print({'numba', 'pymc', 'scipy'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
