"""The update of one tree in a sweep: Metropolis moves on its structure, then a new draw of its leaves.

A tree is stored as a heap: node 1 is the root, and node i has children 2i and 2i + 1. Moves are accepted with
the leaf values integrated out. This module is independent of the outcome model that produces the residuals.
"""

import math
from typing import NamedTuple

import numpy as np

from fieldcast.models.bart.rowsets import add_masked, kernel, split_mask, sum_intersection_weight, sum_masked
from fieldcast.models.bart.split_rules import SplitRules

MAX_DEPTH = 7
MAX_NODES = 2 ** (MAX_DEPTH + 1)
ROOT = 1
LEAF = -1

# Move types, used in rotation: grow or prune; change a split's rule; perturb a split's cut point.
GROW_OR_PRUNE, CHANGE, PERTURB = MOVE_TYPES = 0, 1, 2
MAX_PERTURBATION = 16  # In rule indices.
# A leaf's new value is negatively correlated with its old one (Adler 1981), which speeds up mixing across trees.
OVERRELAXATION = -0.9

NODE_DTYPE = np.dtype([("rule", np.int64), ("value", np.float64), ("weight", np.float64)])
# Residuals are stored multiplied by their weight. `shift` is a pending offset to all of them, included in `total`.
STATE_DTYPE = np.dtype([(name, np.float64) for name in ("variance", "intercept_sd", "shift", "total")])


class TreeBuffers(NamedTuple):
    """Scratch arrays for the nodes of the tree being updated and of a proposed subtree."""

    masks: np.ndarray  # (2 * node, word): the tree's nodes, then the proposal's. Row 0 is scratch.
    sums: np.ndarray  # (2 * node): weighted sums of the partial residuals.
    weights: np.ndarray  # (node): of the proposal's nodes.
    scores: np.ndarray  # (node): each leaf's value as a standard score of its conditional posterior.
    nodes: np.ndarray  # (2, node): lists of nodes.


@kernel
def list_nodes(tree: np.ndarray, subtree_root: int, nodes: np.ndarray) -> int:
    """Write the subtree's nodes to `nodes` in breadth-first order, and return their count. The last is a leaf."""
    nodes[0] = subtree_root
    index, node_count = 0, 1
    while index < node_count:
        node = nodes[index]
        index += 1
        if tree[node].rule != LEAF:
            nodes[node_count] = 2 * node
            nodes[node_count + 1] = 2 * node + 1
            node_count += 2
    return node_count


@kernel
def partition_rows(tree: np.ndarray, nodes: np.ndarray, rule_masks: np.ndarray, masks: np.ndarray) -> None:
    """Fill `masks` for each of `nodes` by splitting the rows of the first one down the tree."""
    for node in nodes:
        if tree[node].rule != LEAF:
            split_mask(masks[node], rule_masks[tree[node].rule], masks[2 * node], masks[2 * node + 1])


@kernel
def _compute_shrinkage(weight: float, prior_weight: float) -> float:
    """Return the factor from a leaf's sum to its posterior mean, and from the noise to its posterior variance."""
    return 1 / (max(weight, 0.0) + prior_weight)


@kernel
def _is_prunable(tree: np.ndarray, node: int) -> bool:
    """Return whether both children of `node` are leaves."""
    return tree[node].rule != LEAF and tree[2 * node].rule == LEAF and tree[2 * node + 1].rule == LEAF


@kernel
def _get_grow_probability(split_count: int) -> float:
    """Most trees have one or two splits, so most proposals move between those sizes."""
    return 1.0 if split_count == 0 else 0.7 if split_count == 1 else 0.3


@kernel
def _propose_move(
    move_type: int,
    tree: np.ndarray,
    nodes: np.ndarray,
    rules: SplitRules,
    split_odds: np.ndarray,
    rng: np.random.Generator,
) -> tuple[int, int, float]:
    """Return (node, new rule, prior ratio times proposal ratio). Node 0 means no move.

    New rules are drawn from their prior, so their probabilities cancel.
    """
    split_count, prunable_count = len(nodes) // 2, 0
    is_grow = is_prune = False
    if move_type == GROW_OR_PRUNE:
        is_grow = rng.random() < _get_grow_probability(split_count)
        is_prune = not is_grow
        for node in nodes:
            prunable_count += _is_prunable(tree, node)
    elif split_count == 0:
        return 0, LEAF, 1.0
    skip_count = int(rng.random() * (split_count + 1 if is_grow else prunable_count if is_prune else split_count))
    for node in nodes:
        skip_count -= _is_prunable(tree, node) if is_prune else (tree[node].rule == LEAF) == is_grow
        if skip_count < 0:
            break

    if is_prune:
        forward_probability = (1 - _get_grow_probability(split_count)) / prunable_count
        reverse_probability = _get_grow_probability(split_count - 1) / split_count
        return node, LEAF, reverse_probability / (forward_probability * split_odds[node])
    if move_type == PERTURB:
        step = int(rng.random() * 2 * MAX_PERTURBATION) - MAX_PERTURBATION
        rule = tree[node].rule + step + (step >= 0)
        predictor = rules.predictor[tree[node].rule]
        return node if rules.offsets[predictor] <= rule < rules.offsets[predictor + 1] else 0, rule, 1.0
    predictor = rules.usable_predictors[int(rng.random() * len(rules.usable_predictors))]
    rule = rules.offsets[predictor] + int(rng.random() * (rules.offsets[predictor + 1] - rules.offsets[predictor]))
    if move_type == CHANGE:
        return node, rule, 1.0
    prunable_count += node == ROOT or tree[node ^ 1].rule != LEAF
    forward_probability = _get_grow_probability(split_count) / (split_count + 1)
    reverse_probability = (1 - _get_grow_probability(split_count + 1)) / prunable_count
    return node if 2 * node < MAX_NODES else 0, rule, split_odds[node] * reverse_probability / forward_probability


@kernel
def _try_move(
    tree: np.ndarray,
    subtree_root: int,
    rule: int,
    odds: float,
    rule_masks: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
    state: np.record,
    prior_weight: float,
    buffers: TreeBuffers,
) -> bool:
    """Apply `rule` at `subtree_root` if the marginal likelihood ratio times `odds` exceeds 1; return whether so."""
    explained_change, determinant_ratio = 0.0, 1.0
    masks, sums = buffers.masks, buffers.sums
    old_nodes = buffers.nodes[1, : list_nodes(tree, subtree_root, buffers.nodes[1])]
    for node in old_nodes:
        if tree[node].rule == LEAF:
            shrinkage = _compute_shrinkage(tree[node].weight, prior_weight)
            explained_change -= shrinkage * sums[node] ** 2
            determinant_ratio /= shrinkage * prior_weight

    # A change move keeps the subtree's nodes but repartitions their rows.
    new_nodes = old_nodes[:1] if rule == LEAF else old_nodes
    if len(old_nodes) == 1:
        new_nodes = buffers.nodes[1, :3]
        new_nodes[1], new_nodes[2] = 2 * subtree_root, 2 * subtree_root + 1
        tree[2 * subtree_root].rule = tree[2 * subtree_root + 1].rule = LEAF
    sums[MAX_NODES + subtree_root], buffers.weights[subtree_root] = sums[subtree_root], tree[subtree_root].weight
    for node in new_nodes:
        node_rule = rule if node == subtree_root else tree[node].rule
        if node_rule == LEAF:
            shrinkage = _compute_shrinkage(buffers.weights[node], prior_weight)
            explained_change += shrinkage * sums[MAX_NODES + node] ** 2
            determinant_ratio *= shrinkage * prior_weight
            continue
        left = MAX_NODES + 2 * node
        if not split_mask(
            masks[subtree_root if node == subtree_root else MAX_NODES + node],
            rule_masks[node_rule],
            masks[left],
            masks[left + 1],
        ):
            return False
        total, weight = sum_masked(masks[left], residuals), 0.0
        for leaf in old_nodes:
            if tree[leaf].rule == LEAF:
                overlap_weight = sum_intersection_weight(masks[left], masks[leaf], weights, masks[0])
                total += overlap_weight * (tree[leaf].value + state.shift)
                weight += overlap_weight
        sums[left], sums[left + 1] = total, sums[MAX_NODES + node] - total
        buffers.weights[2 * node], buffers.weights[2 * node + 1] = weight, buffers.weights[node] - weight
    if not explained_change / state.variance + math.log(determinant_ratio * odds**2) > 0:
        return False

    # Set the old leaves to a common value, so that rows can move between them without residual updates.
    common_value = tree[old_nodes[-1]].value
    for leaf in old_nodes:
        if tree[leaf].rule == LEAF and tree[leaf].value != common_value:
            add_masked(masks[leaf], residuals, tree[leaf].value - common_value, weights)
            state.total += (tree[leaf].value - common_value) * tree[leaf].weight
    tree[subtree_root].rule, tree[subtree_root].value = rule, common_value
    for node in new_nodes[1:]:
        tree[node].value, tree[node].weight, sums[node] = common_value, buffers.weights[node], sums[MAX_NODES + node]
        for word in range(masks.shape[1]):
            masks[node, word] = masks[MAX_NODES + node, word]
    return True


@kernel
def update_tree(
    tree: np.ndarray,
    rules: SplitRules,
    split_odds: np.ndarray,
    leaf_variance: float,
    moves: range,
    residuals: np.ndarray,
    weights: np.ndarray,
    state: np.record,
    buffers: TreeBuffers,
    rng: np.random.Generator,
) -> None:
    masks, sums, scores = buffers.masks, buffers.sums, buffers.scores
    nodes = buffers.nodes[0, : list_nodes(tree, ROOT, buffers.nodes[0])]
    partition_rows(tree, nodes, rules.training_masks, masks)

    # The last leaf needs no pass over the rows: its sum is the total minus the other leaves' sums.
    remaining_total = state.total
    for node in nodes[::-1][1:]:
        if tree[node].rule == LEAF:
            total = sum_masked(masks[node], residuals) + state.shift * tree[node].weight
            sums[node] = total + tree[node].value * tree[node].weight
            remaining_total -= total
    sums[nodes[-1]] = remaining_total + tree[nodes[-1]].value * tree[nodes[-1]].weight
    prior_weight, sigma = state.variance / leaf_variance, math.sqrt(state.variance)
    for node in nodes[::-1]:
        if tree[node].rule == LEAF:
            shrinkage = _compute_shrinkage(tree[node].weight, prior_weight)
            scores[node] = (tree[node].value - shrinkage * sums[node]) / (sigma * math.sqrt(shrinkage))
        else:
            sums[node] = sums[2 * node] + sums[2 * node + 1]

    for move in moves:
        subtree_root, rule, ratio = _propose_move(move % len(MOVE_TYPES), tree, nodes, rules, split_odds, rng)
        odds, is_grow = ratio / rng.random(), tree[subtree_root].rule == LEAF
        is_accepted = subtree_root and _try_move(
            tree, subtree_root, rule, odds, rules.training_masks, residuals, weights, state, prior_weight, buffers
        )
        if is_accepted and (is_grow or rule == LEAF):
            nodes = buffers.nodes[0, : list_nodes(tree, ROOT, buffers.nodes[0])]
            for new_leaf in (
                range(2 * subtree_root, 2 * subtree_root + 2) if is_grow else range(subtree_root, subtree_root + 1)
            ):
                scores[new_leaf] = rng.standard_normal()

    # The last leaf again needs no pass: its change is applied to all rows through `state.shift`.
    common_change = 0.0
    for node in nodes[::-1]:
        leaf = tree[node]
        if leaf.rule == LEAF:
            shrinkage = _compute_shrinkage(leaf.weight, prior_weight)
            score = OVERRELAXATION * scores[node] + math.sqrt(1 - OVERRELAXATION**2) * rng.standard_normal()
            change = leaf.value - (shrinkage * sums[node] + sigma * math.sqrt(shrinkage) * score)
            leaf.value -= change
            state.total += change * leaf.weight
            if node == nodes[-1]:
                common_change = change
            else:
                add_masked(masks[node], residuals, change - common_change, weights)
    state.shift += common_change
