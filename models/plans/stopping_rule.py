"""The cost-error rule for stopping cases (Wagner et al. 2023).

It greedily stops the cases that most reduce psi, the wave's cost times its mean squared error. The published
rule counts every open case as an interview; here each counts by its interview probability and its weight.
"""

from collections.abc import Callable

import numpy as np

# Long lists are stopped in batches, so that the run time is linear in their length.
MAX_ITERATIONS = 1000
MAX_ITERATIONS_WITHOUT_IMPROVEMENT = 50


def compute_stopping_order(
    *,
    cost: np.ndarray,
    total_cost: float,
    contribution: np.ndarray,
    expected_totals: np.ndarray,
    extra_squared_bias: Callable[[np.ndarray], np.ndarray] = np.zeros_like,
) -> tuple[np.ndarray, int]:
    """Return the case indices from first to last to stop, and the number to stop.

    `contribution` has each open case's expected weight, squared weight and weighted key variables, standardised and
    centred on the whole sample. `expected_totals` has their totals over the wave if no case is stopped.
    `extra_squared_bias` maps the respondents' total weight to any additional squared bias.
    """

    def compute_psi(costs: np.ndarray, totals: np.ndarray) -> np.ndarray:
        weight = np.maximum(totals[..., 0], 1e-12)
        squared_error_sum = (totals[..., 2:] ** 2).sum(axis=-1) / max(totals.shape[-1] - 2, 1) + totals[..., 1]
        return np.where(
            totals[..., 0] > 1e-9, costs * (squared_error_sum / weight**2 + extra_squared_bias(weight)), np.inf
        )

    remaining, stopped = np.arange(len(cost)), np.zeros(0, int)
    current_cost, totals = np.array(total_cost), expected_totals
    stop_count, min_psi, iterations_without_improvement = 0, compute_psi(current_cost, totals), 0
    while len(remaining) and iterations_without_improvement < MAX_ITERATIONS_WITHOUT_IMPROVEMENT:
        order = np.argsort(compute_psi(current_cost - cost[remaining], totals - contribution[remaining]), kind="stable")
        batch = order[: -(-len(cost) // MAX_ITERATIONS)]
        current_cost = current_cost - cost[remaining[batch]].sum()
        totals = totals - contribution[remaining[batch]].sum(axis=0)
        stopped, remaining = np.append(stopped, remaining[batch]), np.delete(remaining, batch)
        iterations_without_improvement += 1
        if (current_psi := compute_psi(current_cost, totals)) < min_psi:
            stop_count, min_psi, iterations_without_improvement = len(stopped), current_psi, 0

    stopped = stopped[:stop_count]
    retained = np.setdiff1d(np.arange(len(cost)), stopped)
    current_cost, totals = total_cost - cost[stopped].sum(), expected_totals - contribution[stopped].sum(axis=0)
    psi_if_stopped = compute_psi(current_cost - cost[retained], totals - contribution[retained])
    return np.append(stopped, retained[np.argsort(psi_if_stopped, kind="stable")]), stop_count
