"""Interpolates a Markov chain at the cumulative effort of each draw and subsampling fraction."""

import numpy as np

from fieldcast.models.plans.markov_chain import INTERVIEWED, IS_ACTIVE, MarkovChain

type _Position = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The step index, the fraction of the way to the next step, and the scale."""


class ChainTrajectory:
    """The position of each (fraction, draw, caseload group) on a chain, whose counts it scales to its own size.

    A series is the chain's sequence of values for one (effect, caseload group).
    """

    def __init__(self, chain: MarkovChain, open_cases: np.ndarray, effect_index: np.ndarray) -> None:
        self._chain = chain
        group_count = chain.open_cases[0].shape[1]
        self._series_index = effect_index[:, None] * group_count + np.arange(group_count)
        chain_open_cases = chain.open_cases[0].take(self._series_index)
        self._open_cases = open_cases.astype(np.float32)
        scale = np.where(chain_open_cases > 1e-6, self._open_cases / np.maximum(chain_open_cases, 1e-6), 1)
        self._scale = scale.astype(np.float32)
        self._initial_scale = self._scale
        self._effort = np.zeros_like(self._scale)
        self._interviews = np.zeros_like(self._scale)
        self._self_response_positions: list[_Position] = []
        self._step_index, self._step_fraction = np.zeros(open_cases.shape, int), np.zeros_like(self._scale)

    def get_open_cases(self) -> np.ndarray:
        return self._open_cases

    def advance(self, effort: np.ndarray, return_rate: float) -> np.ndarray:
        """Apply a week's `effort` and self-response at `return_rate`; return the expected new interviews."""
        chain = self._chain
        self._effort += effort / np.maximum(self._scale, 1e-6)
        max_effort = np.zeros(chain.open_cases[0].size, np.float32)
        np.maximum.at(max_effort, self._series_index.ravel(), self._effort.max(axis=0).ravel())
        chain.extend_to(max_effort.reshape(chain.open_cases[0].shape))

        # Offsets make the concatenated series increasing, so one `np.interp` call serves them all.
        effort_knots, step_count = _stack_series(chain.effort).astype(float), len(chain.effort)
        series_spacing = effort_knots.max() + 1
        offsets = series_spacing * np.arange(len(effort_knots))
        capped_effort = np.minimum(self._effort, effort_knots[:, -1].take(self._series_index))
        target_effort = capped_effort + offsets.take(self._series_index)
        flat_knots = (effort_knots + offsets[:, None]).ravel()
        position = np.interp(target_effort, flat_knots, np.arange(flat_knots.size)) - self._series_index * step_count
        self._step_index = position.astype(int).clip(0, step_count - 2)
        self._step_fraction = (position - self._step_index).astype(np.float32)

        interviews = self._interpolate(chain.interviews)
        new_interviews, self._interviews = np.maximum(interviews - self._interviews, 0) * self._scale, interviews
        self._open_cases = self._interpolate(chain.open_cases) * self._scale
        if return_rate:
            new_interviews += return_rate * self._open_cases
            self._self_response_positions.append((self._step_index, self._step_fraction, return_rate * self._scale))
            self._scale, self._open_cases = self._scale * (1 - return_rate), self._open_cases * (1 - return_rate)
        return new_interviews

    def compute_case_counts(self) -> np.ndarray:
        """Return (fraction, row, effect, cohort): the mean over draws, at the chain's scale."""
        values_by_step = np.stack([state.case_counts for state in self._chain.states])
        case_counts = self._average_over_draws(values_by_step, [self._position])
        if self._self_response_positions:
            self_response_counts = self._average_over_draws(values_by_step, self._self_response_positions)
            self_response_counts[:, INTERVIEWED] += self_response_counts[:, IS_ACTIVE].sum(axis=1)
            case_counts += self_response_counts * ~IS_ACTIVE[:, None, None]
        return case_counts

    def compute_history_totals(self) -> np.ndarray:
        """Return (2, state, effect, cohort) for the first fraction."""
        values_by_step = np.stack([state.history_totals for state in self._chain.states])
        flattened = values_by_step.reshape(len(values_by_step), -1, *values_by_step.shape[3:])
        return self._average_over_draws(flattened, [self._position])[0].reshape(values_by_step.shape[1:])

    def compute_attempts(self) -> np.ndarray:
        """Return (fraction, effect, cohort): the cumulative attempts, at the chain's scale."""
        values_by_step = np.stack(self._chain.attempts)[:, None]
        return self._average_over_draws(values_by_step, [self._position, *self._self_response_positions])[:, 0]

    @property
    def _position(self) -> _Position:
        return self._step_index, self._step_fraction, self._scale

    def _interpolate(self, values: list[np.ndarray]) -> np.ndarray:
        table, index = _stack_series(values).astype(np.float32), self._series_index * len(values) + self._step_index
        lower = table.take(index)
        return lower + (table.take(index + 1) - lower) * self._step_fraction

    def _average_over_draws(self, values_by_step: np.ndarray, positions: list[_Position]) -> np.ndarray:
        """Average a (step, row, effect, cohort) array over the draws' `positions`, weighted by their scales."""
        chain, fraction_count, step_count = self._chain, len(self._scale), len(values_by_step)
        series_count = chain.open_cases[0].size
        series_index = np.arange(fraction_count)[:, None, None] * series_count + self._series_index
        step_totals = np.zeros(fraction_count * series_count * step_count)
        for step_index, step_fraction, scale in positions:
            index = (series_index * step_count + step_index).ravel()
            step_totals += np.bincount(index, (scale * (1 - step_fraction)).ravel(), len(step_totals))
            step_totals += np.bincount(index + 1, (scale * step_fraction).ravel(), len(step_totals))
        total_scale = np.bincount(series_index.ravel(), self._initial_scale.ravel(), fraction_count * series_count)
        step_weights = step_totals.reshape(-1, step_count) / np.maximum(total_scale, 1e-12)[:, None]
        group_weights = step_weights.reshape(fraction_count, *chain.open_cases[0].shape, step_count).astype(np.float32)
        cohort_weights = group_weights[:, :, chain.transitions.caseload_group]
        cohort_means = cohort_weights.transpose(1, 2, 0, 3) @ np.ascontiguousarray(values_by_step.transpose(2, 3, 0, 1))
        return cohort_means.transpose(2, 3, 0, 1).astype(float)


def _stack_series(values: list[np.ndarray]) -> np.ndarray:
    """Stack one (effect, caseload group) array for each step into (series, step)."""
    return np.stack(values, axis=-1).reshape(-1, len(values))
