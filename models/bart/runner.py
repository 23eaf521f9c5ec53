"""Runs the chains in parallel threads, for a fixed length or until they converge."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fieldcast.models.bart.chain import (
    advance_chain,
    advance_probit_chain,
    allocate_draws,
    build_sampler_model,
    initialize_chain,
)
from fieldcast.models.bart.diagnostics import check_convergence
from fieldcast.models.bart.training_data import Draws, TrainingData
from fieldcast.models.bart.types import BartFit, BartPrior, Convergence, SamplerProgressCallback, Sampling, Target

# Chains return to Python, to report progress or be interrupted, after about this many row updates.
ROW_UPDATES_PER_BATCH = 1e9
TREE_OVERHEAD_ROWS = 2000


class ChainRunner:
    """Runs the burn-in and sampling of all chains in batches, and assembles the `BartFit`."""

    def __init__(
        self,
        data: TrainingData,
        prior: BartPrior,
        sampling: Sampling,
        seed: int,
        progress: SamplerProgressCallback | None,
    ) -> None:
        self.data, self.sampling, self.progress = data, sampling, progress
        self.model = build_sampler_model(data, prior, sampling.moves)
        self.chains = [initialize_chain(self.model, data.y, prior.trees) for _ in range(sampling.chains)]
        self.rng, *self.chain_rngs = np.random.default_rng(seed).spawn(1 + sampling.chains)
        row_updates_per_sweep = prior.trees * (len(data.y) + TREE_OVERHEAD_ROWS)
        self.sweeps_per_batch = max(1, int(ROW_UPDATES_PER_BATCH / row_updates_per_sweep))
        self.sweep_count = self.recorded_draw_count = 0

    def fit(self) -> BartFit:
        sampling, data = self.sampling, self.data
        while self.sweep_count < sampling.burn_in:
            self._run_batch(0, min(self.sweeps_per_batch, sampling.burn_in - self.sweep_count))
        draws, convergence = self._sample_draws(sampling.draws, sampling.thin), None
        if sampling.until:
            draws, convergence = self._extend_until_converged(draws, sampling.until)

        residuals = np.mean([chain.residual_sums for chain in self.chains], axis=0) / self.recorded_draw_count
        fitted = data.y - residuals / (1.0 if data.weights is None else data.weights)
        split_counts = np.sum([chain.split_counts for chain in self.chains], axis=0)
        return data.build_fit(draws, fitted, split_counts, self.sweep_count, convergence)

    def _extend_until_converged(self, draws: Draws, target: Target) -> tuple[Draws, Convergence]:
        """Repeatedly replace every second draw with new ones at twice the thinning, so array shapes are constant."""
        draw_count, thin = self.sampling.draws, self.sampling.thin
        convergence = check_convergence(draws.mean, target)
        for doubling in range(1, target.doublings + 1):
            if convergence.reached:
                break
            thinned_draws = Draws(*(part[:, 1 + draw_count % 2 :: 2] for part in draws))
            draws = Draws.concatenate([thinned_draws, self._sample_draws((draw_count + 1) // 2, thin * 2**doubling)])
            convergence = check_convergence(draws.mean, target)
        return draws, convergence

    def _sample_draws(self, draw_count: int, thin: int) -> Draws:
        batch_size = max(1, self.sweeps_per_batch // thin)
        draws = Draws.concatenate(
            [self._run_batch(min(batch_size, draw_count - start), thin) for start in range(0, draw_count, batch_size)]
        )
        mean = self.data.predict_mean(draws.mean, draws.intercepts, draws.intercept_sd, self.rng)
        return draws._replace(mean=mean)

    def _run_batch(self, draw_count: int, thin: int) -> Draws:
        """Take `draw_count` draws per chain, `thin` sweeps apart. If `draw_count` is 0, run `thin` sweeps."""

        def run_chain(index: int) -> Draws:
            draws = allocate_draws(self.model, draw_count)
            advance = advance_chain if self.data.signs is None else advance_probit_chain
            advance(self.model, self.chains[index], draws, self.sweep_count, thin, self.chain_rngs[index])
            return draws

        sampling = self.sampling
        with ThreadPoolExecutor(sampling.threads or os.cpu_count()) as pool:
            draws = Draws.stack(list(pool.map(run_chain, range(sampling.chains))))
        self.sweep_count += max(draw_count, 1) * thin
        self.recorded_draw_count += draw_count
        if self.progress:
            self.progress(min(self.sweep_count / (sampling.burn_in + sampling.draws * sampling.thin), 1.0))
        return draws
