"""One Markov chain: Gibbs sweeps over the trees, the random intercepts and the variances."""

import hashlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba import njit

from fieldcast.models.bart.rowsets import JIT_OPTIONS, add_masked, kernel, pad_to_blocks
from fieldcast.models.bart.split_rules import SplitRules, build_full_mask, build_split_rules
from fieldcast.models.bart.training_data import Draws, PriorScales, TrainingData
from fieldcast.models.bart.trees import (
    LEAF,
    MAX_DEPTH,
    MAX_NODES,
    NODE_DTYPE,
    ROOT,
    STATE_DTYPE,
    TreeBuffers,
    list_nodes,
    partition_rows,
    update_tree,
)
from fieldcast.models.bart.types import BartPrior


class SamplerModel(NamedTuple):
    """The data and prior shared by all chains."""

    rules: SplitRules
    scales: PriorScales
    split_odds: np.ndarray  # (node): prior odds of a split into two leaves against no split.
    moves_per_tree: int  # Proposals per tree per sweep.
    weights: np.ndarray  # Padded, or empty if all are 1.
    group_offsets: np.ndarray  # (group + 1): each group's first row. Without groups, all rows form one.
    group_weights: np.ndarray
    has_groups: bool
    new_row_count: int
    signs: np.ndarray  # Probit only: 1 where the latent outcome is above `threshold`, -1 where below.
    threshold: float


class Chain(NamedTuple):
    """The mutable state and scratch buffers of one chain."""

    forest: np.ndarray  # (tree, node)
    residuals: np.ndarray
    latents: np.ndarray  # Probit only: the current latent outcomes.
    intercepts: np.ndarray
    state: np.ndarray  # One record.
    buffers: TreeBuffers
    masks_new: np.ndarray  # (node, word)
    prediction: np.ndarray  # Padded.
    group_means: np.ndarray
    tree_levels: np.ndarray  # (2, tree)
    residual_sums: np.ndarray  # Accumulated over the recorded draws, like `split_counts`.
    split_counts: np.ndarray


def build_sampler_model(data: TrainingData, prior: BartPrior, moves_per_tree: int) -> SamplerModel:
    rules = build_split_rules(data.x, data.x_new, prior.cuts)
    split_probability = np.append(prior.base / (1.0 + np.arange(MAX_DEPTH)) ** prior.power, [0.0, 0.0])
    odds = split_probability[:-1] * (1 - split_probability[1:]) ** 2 / (1 - split_probability[:-1])
    return SamplerModel(
        rules=rules,
        scales=data.scales,
        split_odds=odds[np.log2(np.arange(MAX_NODES).clip(1)).astype(int)],
        moves_per_tree=moves_per_tree if len(rules.usable_predictors) else 0,
        weights=pad_to_blocks(np.zeros(0) if data.weights is None else data.weights),
        group_offsets=np.append(0, np.cumsum(np.bincount(data.groups))),
        group_weights=np.bincount(data.groups, data.weights).astype(float),
        has_groups=len(data.group_codes) > 0,
        new_row_count=len(data.x_new),
        signs=np.zeros(0) if data.signs is None else data.signs,
        threshold=-float(data.centre),
    )


def initialize_chain(model: SamplerModel, y: np.ndarray, tree_count: int) -> Chain:
    """Return a chain in which every tree is a single leaf with value 0."""
    # The 8 padding nodes prevent cache-set conflicts between the trees' roots.
    forest = np.zeros((tree_count, MAX_NODES + 8), NODE_DTYPE)
    forest["rule"][:, ROOT] = LEAF
    forest["weight"][:, ROOT] = model.group_weights.sum()
    weighted_y = y * model.weights[: len(y)] if len(model.weights) else y
    state = np.zeros(1, STATE_DTYPE)
    state["total"] = weighted_y.sum()
    state["variance"] = model.scales.sigma_scale + np.mean(weighted_y * y)
    state["intercept_sd"] = model.scales.intercept_scale / 2 if model.has_groups else 0.0

    def allocate_masks(row_count: int, node_count: int) -> np.ndarray:
        root_mask = build_full_mask(row_count)
        masks = np.zeros((node_count, len(root_mask)), np.uint64)
        masks[ROOT] = root_mask
        return masks

    return Chain(
        forest=forest,
        residuals=pad_to_blocks(weighted_y),
        latents=np.zeros(len(model.signs)),
        intercepts=np.zeros(len(model.group_weights)),
        state=state,
        buffers=TreeBuffers(
            allocate_masks(len(y), 2 * MAX_NODES),
            np.zeros(2 * MAX_NODES),
            np.zeros(MAX_NODES),
            np.zeros(MAX_NODES),
            np.zeros((2, MAX_NODES), int),
        ),
        masks_new=allocate_masks(model.new_row_count, MAX_NODES),
        prediction=pad_to_blocks(np.zeros(model.new_row_count)),
        group_means=np.zeros(len(model.group_weights)),
        tree_levels=np.zeros((2, tree_count)),
        residual_sums=np.zeros(len(y)),
        split_counts=np.zeros(len(model.rules.offsets) - 1),
    )


def allocate_draws(model: SamplerModel, draw_count: int) -> Draws:
    shapes = (
        (draw_count, model.new_row_count),
        (draw_count,),
        (draw_count,),
        (draw_count, len(model.group_weights) * model.has_groups),
    )
    return Draws(*(np.empty(shape) for shape in shapes))


def _compile_advance(
    source_digest: str, is_probit: bool
) -> Callable[[SamplerModel, Chain, Draws, int, int, np.random.Generator], None]:
    @njit(cache=True, nogil=True, **JIT_OPTIONS)
    def advance_chain(
        model: SamplerModel, chain: Chain, draws: Draws, completed_sweeps: int, thin: int, rng: np.random.Generator
    ) -> None:
        """Run `thin` sweeps per draw in `draws`, or `thin` sweeps in total if `draws` is empty."""
        # Numba's cache key covers this file and the closure, but not the other kernels' files.
        _ = source_digest
        for draw in range(max(len(draws.sigma), 1)):
            for sweep in range(completed_sweeps + draw * thin, completed_sweeps + (draw + 1) * thin):
                _run_sweep(model, chain, range(sweep * model.moves_per_tree, (sweep + 1) * model.moves_per_tree), rng)
                if is_probit:
                    _draw_latents(model, chain, rng)
            if len(draws.sigma):
                _record_draw(model, chain, draws, draw)
                if is_probit:
                    for row in range(len(chain.latents)):
                        chain.residual_sums[row] -= chain.latents[row]

    return advance_chain


_KERNEL_SOURCES = b"".join(Path(__file__).with_name(name).read_bytes() for name in ("rowsets.py", "trees.py"))
# Each is compiled on its first call, without the other's branches.
advance_chain, advance_probit_chain = (
    _compile_advance(hashlib.sha256(_KERNEL_SOURCES).hexdigest(), is_probit) for is_probit in (False, True)
)


@kernel
def _run_sweep(model: SamplerModel, chain: Chain, moves: range, rng: np.random.Generator) -> None:
    state, scales = chain.state[0], model.scales
    for index in range(len(chain.forest)):
        update_tree(
            chain.forest[index], model.rules, model.split_odds, scales.leaf_variance, moves,
            chain.residuals, model.weights, state, chain.buffers, rng,
        )  # fmt: skip
    sum_of_squares = scales.sigma_df * scales.sigma_scale + _update_levels(model, chain, rng)
    state.variance = sum_of_squares / rng.chisquare(scales.sigma_df + model.group_offsets[-1])


@kernel
def _draw_latents(model: SamplerModel, chain: Chain, rng: np.random.Generator) -> None:
    """Draw unit-variance normal latents, truncated to the observed side of the threshold (Albert and Chib 1993)."""
    total = 0.0
    for row in range(len(chain.latents)):
        mean, sign = chain.latents[row] - chain.residuals[row], model.signs[row]
        noise = sign * _draw_truncated_normal(sign * (model.threshold - mean), rng)
        chain.residuals[row] = noise
        chain.latents[row] = mean + noise
        total += noise
    chain.state[0].total, chain.state[0].variance = total, 1.0


@kernel
def _draw_truncated_normal(lower_bound: float, rng: np.random.Generator) -> float:
    """Draw by rejection sampling, with a normal proposal or, in the tail, an exponential one (Robert 1995)."""
    while lower_bound < 0:
        value = rng.standard_normal()
        if value > lower_bound:
            return value
    rate = (lower_bound + math.sqrt(lower_bound * lower_bound + 4)) / 2
    while True:
        value = lower_bound - math.log(1 - rng.random()) / rate
        if rng.random() < math.exp(-0.5 * (value - rate) ** 2):
            return value


@kernel
def _update_levels(model: SamplerModel, chain: Chain, rng: np.random.Generator) -> float:
    """Jointly draw the intercept sd, each tree's offset and the intercepts. Return the residual sum of squares.

    The data identify only the sum of the offsets and intercepts, so single-site updates would mix slowly.
    """
    state, means, nodes = chain.state[0], chain.group_means, chain.buffers.nodes[0]
    for group in range(len(means)):
        total = _sum_values(chain.residuals[model.group_offsets[group] : model.group_offsets[group + 1]])
        means[group] = total / model.group_weights[group] + state.shift + chain.intercepts[group]
    if model.has_groups:
        state.intercept_sd = _draw_intercept_sd(model, means, state.intercept_sd, state.variance, rng)

    # Draw each tree's offset from its prior, then condition all of them on the data for their sum.
    offsets, variances = chain.tree_levels[0], chain.tree_levels[1]
    prior_offset = prior_variance = 0.0
    for index in range(len(chain.forest)):
        tree = chain.forest[index]
        node_count, total = list_nodes(tree, ROOT, nodes), 0.0
        for node in nodes[:node_count]:
            total += tree[node].value if tree[node].rule == LEAF else 0.0
        leaf_count = (node_count + 1) // 2
        variances[index] = model.scales.leaf_variance / leaf_count
        offsets[index] = math.sqrt(variances[index]) * rng.standard_normal() - total / leaf_count
        prior_offset += offsets[index]
        prior_variance += variances[index]
    precision = weighted_sum = 0.0
    for group in range(len(means)):
        group_precision = 1 / (state.intercept_sd**2 + state.variance / model.group_weights[group])
        precision += group_precision
        weighted_sum += group_precision * means[group]
    innovation = weighted_sum / precision + rng.standard_normal() / math.sqrt(precision) - prior_offset
    correction = innovation / (prior_variance + 1 / precision)
    for index in range(len(chain.forest)):
        tree = chain.forest[index]
        for node in nodes[: list_nodes(tree, ROOT, nodes)]:
            tree[node].value += offsets[index] + correction * variances[index]
    total_offset = prior_offset + correction * prior_variance

    sum_of_squares = state.total = 0.0
    for group in range(len(means)):
        noise_variance = state.variance / model.group_weights[group]
        reliability = state.intercept_sd**2 / (state.intercept_sd**2 + noise_variance)
        intercept = (
            reliability * (means[group] - total_offset)
            + math.sqrt(reliability * noise_variance) * rng.standard_normal()
        )
        start, end = model.group_offsets[group], model.group_offsets[group + 1]
        change = state.shift + chain.intercepts[group] - intercept - total_offset
        sum_of_squares += _shift_residuals(chain.residuals[start:end], change, model.weights[start:end])
        state.total += (means[group] - total_offset - intercept) * model.group_weights[group]
        chain.intercepts[group] = intercept
    state.shift = 0.0
    return sum_of_squares


@kernel
def _draw_intercept_sd(
    model: SamplerModel, means: np.ndarray, sd: float, variance: float, rng: np.random.Generator
) -> float:
    """Run Metropolis steps on log sd. The intercepts are integrated out, so the chain cannot stick near 0."""
    current_log_density = -np.inf
    for step in range(4):
        proposal = sd * math.exp(rng.standard_normal() * 2 / len(means) ** (step / 6)) if step else sd
        log_density = math.log(proposal) - 0.5 * (proposal / model.scales.intercept_scale) ** 2
        for group in range(len(means)):
            marginal_variance = proposal**2 + variance / model.group_weights[group]
            log_density -= 0.5 * (math.log(marginal_variance) + means[group] ** 2 / marginal_variance)
        if math.log(rng.random()) < log_density - current_log_density:
            sd, current_log_density = proposal, log_density
    return sd


@kernel
def _sum_values(values: np.ndarray) -> float:
    total = 0.0
    for row in range(len(values)):
        total += values[row]
    return total


@kernel
def _shift_residuals(residuals: np.ndarray, change: float, weights: np.ndarray) -> float:
    """Add `change` to every residual, and return their weighted sum of squares."""
    sum_of_squares = 0.0
    for row in range(len(residuals)):
        weight = weights[row] if len(weights) else 1.0
        shifted_residual = residuals[row] + change * weight
        residuals[row] = shifted_residual
        sum_of_squares += shifted_residual * shifted_residual / weight
    return sum_of_squares


@kernel
def _record_draw(model: SamplerModel, chain: Chain, draws: Draws, draw: int) -> None:
    draws.sigma[draw] = math.sqrt(chain.state[0].variance)
    draws.intercept_sd[draw] = chain.state[0].intercept_sd
    for group in range(draws.intercepts.shape[1]):
        draws.intercepts[draw, group] = chain.intercepts[group]
    for row in range(len(chain.residual_sums)):
        chain.residual_sums[row] += chain.residuals[row]

    baseline = 0.0
    for index in range(len(chain.forest)):
        tree = chain.forest[index]
        nodes = chain.buffers.nodes[0, : list_nodes(tree, ROOT, chain.buffers.nodes[0])]
        partition_rows(tree, nodes, model.rules.new_masks, chain.masks_new)
        last_leaf_value = tree[nodes[-1]].value
        baseline += last_leaf_value
        for node in nodes[:-1]:
            if tree[node].rule == LEAF:
                add_masked(
                    chain.masks_new[node], chain.prediction, tree[node].value - last_leaf_value, model.weights[:0]
                )
            else:
                chain.split_counts[model.rules.predictor[tree[node].rule]] += 1
    for row in range(model.new_row_count):
        draws.mean[draw, row] = chain.prediction[row] + baseline
        chain.prediction[row] = 0.0
