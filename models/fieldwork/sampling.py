"""Unequal-probability sampling with exact inclusion probabilities and two-way stratification."""

from itertools import pairwise

import numpy as np

EPSILON = 1e-9


def compute_pps_probabilities(size: np.ndarray, sample_size: float) -> np.ndarray:
    """Return inclusion probabilities proportional to positive `size`, capped at 1, that sum to `sample_size`."""
    is_certainty = np.zeros(len(size), bool)
    while not is_certainty.all():
        probability = np.where(is_certainty, 1, size * (sample_size - is_certainty.sum()) / size[~is_certainty].sum())
        if not (exceeds_one := ~is_certainty & (probability > 1 - EPSILON)).any():
            return probability
        is_certainty |= exceeds_one
    return np.ones(len(size))


def draw_balanced_sample(
    probability: np.ndarray, row: np.ndarray, column: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Select each unit with its `probability`; every row, column and cell count is within 1 of its expectation.

    Cell counts come from controlled rounding, then units from systematic sampling in a random order.
    """
    shape = (row.max() + 1, column.max() + 1)
    cell = np.ravel_multi_index((row, column), shape)
    expected_counts = np.bincount(cell, probability, shape[0] * shape[1])
    is_rounded_up = _apply_controlled_rounding(expected_counts.reshape(shape) % 1, rng).ravel()
    # A systematic sample's size is rounded up exactly when its start exceeds 1 - `remainder`.
    remainder, uniform = expected_counts % 1, rng.random(len(expected_counts))
    start = np.where(is_rounded_up, 1 - remainder * uniform, (1 - remainder) * uniform)

    order = np.lexsort((rng.random(len(cell)), cell))
    cumulative = np.cumsum(probability[order]) + (start - np.cumsum(expected_counts) + expected_counts)[cell[order]]
    is_selected = np.empty(len(cell), bool)
    is_selected[order] = np.floor(cumulative) > np.floor(cumulative - probability[order])
    return is_selected | (probability >= 1)


def _apply_controlled_rounding(remainders: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Round each entry to 0 or 1 without bias, keeping row, column and grand totals to within 1.

    With an extra row and column that make every total an integer, the fractional entries form cycles. Alternately
    adding and subtracting along a cycle preserves all totals and makes at least one entry an integer.
    """
    table = np.column_stack([remainders, -remainders.sum(axis=1) % 1])
    table = np.vstack([table, -table.sum(axis=0) % 1])
    # A bipartite graph: nodes are rows and columns (numbered from -1 downwards); edges are fractional entries.
    adjacency: dict[int, set[int]] = {}
    for row, column in np.argwhere((table > EPSILON) & (table < 1 - EPSILON)).tolist():
        adjacency.setdefault(row, set()).add(~column)
        adjacency.setdefault(~column, set()).add(row)

    def get_cell(first_node: int, other_node: int) -> tuple[int, int]:
        return max(first_node, other_node), ~min(first_node, other_node)

    def remove_edge(row: int, column: int) -> None:
        for node, other_node in ((row, ~column), (~column, row)):
            adjacency[node].remove(other_node)
            if not adjacency[node]:
                del adjacency[node]

    while adjacency:
        path = [next(iter(adjacency))]
        while path[-1] not in path[:-1] and (neighbours := adjacency[path[-1]].difference(path[-2:-1])):
            path.append(min(neighbours))
        if path[-1] not in path[:-1]:
            # An edge to a leaf node is already an integer, up to floating-point error.
            remove_edge(*get_cell(path[-2], path[-1]))
            continue
        cycle = path[path.index(path[-1]) :]
        cells = [get_cell(*edge) for edge in pairwise(cycle)]
        slack = [1 - table[cell] if index % 2 else table[cell] for index, cell in enumerate(cells)]
        max_decrease, max_increase = min(slack), 1 - max(slack)
        shift = max_increase if rng.random() * (max_increase + max_decrease) < max_decrease else -max_decrease
        for index, cell in enumerate(cells):
            table[cell] += -shift if index % 2 else shift
            if not EPSILON < table[cell] < 1 - EPSILON:
                remove_edge(*cell)
    return table[:-1, :-1] > 0.5
