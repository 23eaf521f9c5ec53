"""Random-intercept BART on pymc-bart: an independent implementation for cross-checking Fieldcast's sampler."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fieldcast.models.bart.diagnostics import check_convergence
from fieldcast.models.bart.training_data import Draws, TrainingData, prepare_training_data
from fieldcast.models.bart.types import BartFit, BartPrior, SamplerProgressCallback, Sampling

PYMC_PRIOR = BartPrior(trees=50)
PYMC_SAMPLING = Sampling(chains=2, burn_in=500, draws=500)


def fit_pymc_bart(
    x: ArrayLike,
    y: ArrayLike,
    x_new: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    groups_new: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    prior: BartPrior = PYMC_PRIOR,
    sampling: Sampling = PYMC_SAMPLING,
    seed: int = 0,
    progress: SamplerProgressCallback | None = None,
) -> BartFit:
    """Like `fit_bart`, with the following differences.

    pymc-bart sets its own leaf prior and cut points, so `prior.k` and `prior.cuts` are ignored. A sweep is one of
    its steps, which refits a tenth of the trees. Chains run sequentially, and `sampling.until` is evaluated but
    does not extend them. pymc-bart starts a child process, so the caller cannot be a daemon process.
    """
    data = prepare_training_data(x, y, x_new, groups, groups_new, weights, prior)
    columns, columns_new, source_indices = _encode_predictors(data.x, data.x_new)
    rng = np.random.default_rng(seed)
    sweeps = sampling.burn_in + sampling.draws * sampling.thin
    total_steps, completed_steps = sampling.chains * sweeps, 0

    def on_step(**_: Any) -> None:
        nonlocal completed_steps
        completed_steps += 1
        if progress and (total_steps - completed_steps) % max(total_steps // 100, 1) == 0:
            progress(completed_steps / total_steps)

    # One PyMC model per chain: otherwise pymc-bart's chains share and mix their trees.
    chains, fitted, split_counts = zip(
        *(_run_chain(data, columns, columns_new, prior, sampling, rng, on_step) for _ in range(sampling.chains)),
        strict=True,
    )
    draws = Draws.stack(chains)
    draws = draws._replace(mean=data.predict_mean(draws.mean, draws.intercepts, draws.intercept_sd, rng))
    splits_by_predictor = np.bincount(
        source_indices, np.sum(split_counts, axis=0)[: len(source_indices)], data.x.shape[1]
    )
    convergence = check_convergence(draws.mean, sampling.until) if sampling.until else None
    return data.build_fit(draws, np.mean(fitted, axis=0), splits_by_predictor, sweeps, convergence)


def _encode_predictors(x: np.ndarray, x_new: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `x` and `x_new` encoded for pymc-bart, and the source predictor of each column.

    pymc-bart drops rows with missing values at a split, so those become the median plus an indicator column.
    It jitters integers in training but not in prediction, so values become ranks plus 0.5.
    """
    all_rows, columns, source_indices = np.vstack([x, x_new]), [], []
    for predictor, values in enumerate(all_rows.T):
        is_missing = np.isnan(values)
        training_values = np.sort(values[: len(x)][~is_missing[: len(x)]])
        median = training_values[len(training_values) // 2] if len(training_values) else 0.0
        ranks = np.searchsorted(training_values, np.where(is_missing, median, values))
        for column in (ranks, is_missing):
            if len(np.unique(column[: len(x)])) > 1:
                columns.append(column + 0.5)
                source_indices.append(predictor)
    matrix = np.column_stack(columns or [np.full(len(all_rows), 0.5)])
    return matrix[: len(x)], matrix[len(x) :], np.array(source_indices, int)


def _run_chain(
    data: TrainingData,
    columns: np.ndarray,
    columns_new: np.ndarray,
    prior: BartPrior,
    sampling: Sampling,
    rng: np.random.Generator,
    on_step: Callable,
) -> tuple[Draws, np.ndarray, np.ndarray]:
    """Return one chain's draws, its posterior mean at the training rows, and its split count per column."""
    import pymc as pm
    import pymc_bart as pmb
    import pytensor
    from pymc_bart.utils import _decode_vi

    logging.getLogger("pymc").setLevel(logging.ERROR)
    scales, group_count = data.scales, len(data.group_codes)
    # With fastmath, freshly compiled and cached code round differently, so one seed would give two results.
    with pytensor.config.change_flags(numba__fastmath=False), pm.Model():
        trees = pmb.BART("trees", columns, data.y, m=prior.trees, alpha=prior.base, beta=prior.power)
        try:
            # Relative to the prior scale, which suits PyMC's initial values and step sizes.
            relative_variance = pm.InverseGamma("variance", scales.sigma_df / 2, scales.sigma_df / 2)
            sigma = pm.Deterministic("sigma", (scales.sigma_scale * relative_variance) ** 0.5)
            mean = trees
            if group_count:
                intercept_sd = pm.HalfNormal("intercept_sd", scales.intercept_scale)
                intercepts = pm.Deterministic("intercepts", intercept_sd * pm.Normal("scores", shape=group_count))
                mean = trees + intercepts[data.groups]
            noise_sd = sigma if data.weights is None else sigma / np.sqrt(data.weights)
            pm.Normal("y", mean, noise_sd, observed=data.y)
            trace = pm.sample(
                sampling.draws * sampling.thin,
                tune=sampling.burn_in,
                chains=1,
                cores=1,
                # PyMC copies a Generator without advancing it, which would make all chains identical.
                random_seed=int(rng.integers(2**32)),
                progressbar=False,
                compute_convergence_checks=False,
                callback=on_step,
            )
            draw_indices = range(sampling.thin - 1, sampling.draws * sampling.thin, sampling.thin)
            predicted = _predict_draws(trees.owner.op, columns_new, draw_indices)
        finally:
            trees.owner.op.all_trees._manager.shutdown()

    def get_posterior(name: str) -> np.ndarray:
        return trace.posterior[name].to_numpy()[0, draw_indices]

    fitted = get_posterior("trees").mean(axis=0)
    if group_count:
        draws = Draws(predicted, get_posterior("sigma"), get_posterior("intercept_sd"), get_posterior("intercepts"))
        fitted += draws.intercepts.mean(axis=0)[data.groups]
    else:
        draws = Draws(predicted, get_posterior("sigma"), np.zeros(len(draw_indices)), np.zeros((len(draw_indices), 0)))
    inclusion = trace.sample_stats["variable_inclusion"].to_numpy().ravel()
    return draws, fitted, np.sum([_decode_vi(step, columns.shape[1]) for step in inclusion], axis=0)


def _predict_draws(bart: Any, columns: np.ndarray, draw_indices: range) -> np.ndarray:
    """Predict `columns` from the trees of each draw in `draw_indices`.

    pymc-bart's public prediction API samples draws at random, which would mismatch trees and intercepts.
    """
    from pymc_bart.pymc_bart import PosteriorSampler

    if not len(columns):
        return np.zeros((len(draw_indices), 0))
    baseline, batches = bart.all_trees[0]
    sampler = PosteriorSampler.from_history(batches, baseline, bart.m, bart.n_outputs)
    return sampler.sample_posterior(np.ascontiguousarray(columns), list(draw_indices), None)[:, 0]
