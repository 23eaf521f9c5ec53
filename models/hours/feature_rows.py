"""The feature table of all hours models: one row per interviewer, origin and later week of the same wave."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fieldcast.models.cache import Arrays
from fieldcast.models.hours.history import WaveHistory

# Long horizons are thinned, because adjacent ones are nearly redundant.
TRAINING_HORIZONS = np.array([1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 26, 36, 52])
MAX_TRAINING_WEEKS = 12_000


@dataclass(frozen=True, eq=False)
class WaveFeatureRows:
    """The feature rows of one wave, as indices into its `history`."""

    history: WaveHistory
    interviewer_index: np.ndarray
    origin: np.ndarray
    week: np.ndarray
    is_phase_two: np.ndarray

    def take(self, selection: np.ndarray) -> WaveFeatureRows:
        return WaveFeatureRows(
            self.history,
            self.interviewer_index[selection],
            self.origin[selection],
            self.week[selection],
            self.is_phase_two[selection],
        )

    @cached_property
    def columns(self) -> Arrays:
        history = self.history
        wave = self.history.wave
        interviewer_index = self.interviewer_index
        origin = self.origin
        week = self.week
        columns = {name: values[interviewer_index, origin] for name, values in history.state_features.items()}
        columns |= {name: values[week - 1] for name, values in history.calendar_features.items()}
        is_origin_in_phase_two = wave.is_phase_two(origin)
        profile = history.calendar_features["wave_profile"]
        recent_profile = np.append(0, np.convolve(profile, [0.35, 0.25, 0.15, 0.1])[: len(profile)])
        # Future weeks index the NaN padding.
        outcomes = np.pad(history.training_hours, ((0, 0), (0, 1)), constant_values=np.nan)
        outcome_column = np.minimum(week - 1, wave.completed_weeks)
        is_switching = self.is_phase_two & ~is_origin_in_phase_two
        roster_size = history.is_on_roster.sum(axis=0)
        level, active, pool = (
            (history.state_features[name] * history.is_on_roster).sum(axis=0)[origin]
            / np.maximum(roster_size, 1)[origin]
            for name in ("level", "active_cases", "pool_cases")
        )
        return columns | {
            "hours": outcomes[interviewer_index, outcome_column],
            "interviewer_code": history.interviewer_codes[interviewer_index],
            "origin": origin,
            "week": week,
            "horizon": week - origin,
            "elapsed_fraction": np.minimum(week / wave.weeks, 1),
            "is_phase_two": self.is_phase_two * 1.0,
            "is_switching": is_switching * 1.0,
            "caseload": np.where(is_switching, columns["pool_cases"], columns["active_cases"]),
            "sampling_fraction": np.where(is_switching, wave.phase2_fraction, 1.0),
            "recent_wave_profile": recent_profile[origin],
            "wave_start": np.full(len(week), wave.start_date.toordinal() / 365.25),
            "year": np.full(len(week), wave.start_date.year),
            "roster_size": roster_size[origin],
            "staff_level": level,
            "staff_caseload": np.where(is_switching, pool, active),
        }


class FeatureRows:
    """The feature rows of several waves. `rows[name]` returns a column."""

    def __init__(self, parts: Sequence[WaveFeatureRows]) -> None:
        self.parts = list(parts)
        self._columns: Arrays = {}

    def __len__(self) -> int:
        return sum(len(part.week) for part in self.parts)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._columns:
            self._columns[name] = np.concatenate([part.columns[name] for part in self.parts])
        return self._columns[name]

    def take(self, mask: np.ndarray) -> FeatureRows:
        """Return the rows selected by a boolean `mask`."""
        ends = np.cumsum([len(part.week) for part in self.parts])
        return FeatureRows(
            [part.take(part_mask) for part, part_mask in zip(self.parts, np.split(mask, ends[:-1]), strict=True)]
        )

    @cached_property
    def wave_index(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.parts)), [len(part.week) for part in self.parts])

    def compute_group_index(self, *names: str) -> np.ndarray:
        """Return a 0-based group index for each combination of wave and the columns `names`."""
        key = self.wave_index
        for name in names:
            key = key * (self[name].max(initial=0) + 1) + self[name]
        return np.unique(key, return_inverse=True)[1]

    @cached_property
    def target_index(self) -> np.ndarray:
        """An index shared by the rows that forecast the same interviewer-week from different origins."""
        return self.compute_group_index("interviewer_code", "week")

    @cached_property
    def _weight_intervals(self) -> np.ndarray:
        """Shape (2, row): each row's subinterval of [0, 1], which the possible horizons of its week partition.

        It must not depend on the roster at other origins, which would leak who left.
        """
        cumulative_weights = np.append(0, np.cumsum(TRAINING_HORIZONS**-0.5))
        horizon_rank, horizon_count = (
            np.searchsorted(TRAINING_HORIZONS, self[name], side="right") for name in ("horizon", "week")
        )
        return cumulative_weights[np.stack([horizon_rank - 1, horizon_rank])] / cumulative_weights[horizon_count]

    @cached_property
    def weight(self) -> np.ndarray:
        """Row weights that sum to at most 1 per interviewer-week, and are largest at short horizons."""
        return self._weight_intervals[1] - self._weight_intervals[0]

    def sample_one_per_target(self) -> FeatureRows:
        """Return at most one row per interviewer-week, sampled by `weight`, so that no outcome is duplicated."""
        uniform_draws = np.random.default_rng(0).random(self.target_count)[self.target_index]
        return self.take((self._weight_intervals[0] <= uniform_draws) & (uniform_draws < self._weight_intervals[1]))

    @property
    def target_count(self) -> int:
        """The number of distinct interviewer-weeks."""
        return int(self.target_index.max(initial=-1)) + 1


def build_past_rows(history: WaveHistory) -> WaveFeatureRows:
    """Return the roster's rows with an observed outcome, sorted by origin, interviewer and horizon."""
    origin, interviewer_index = np.nonzero(history.is_on_roster.T)
    week = origin[:, None] + TRAINING_HORIZONS
    pair_index, horizon_index = np.nonzero(week <= history.wave.completed_weeks)
    week = week[pair_index, horizon_index]
    rows = WaveFeatureRows(
        history, interviewer_index[pair_index], origin[pair_index], week, history.wave.is_phase_two(week)
    )
    return rows.take(np.isfinite(history.training_hours[rows.interviewer_index, week - 1]))


def select_training_rows(rows_by_wave: Sequence[WaveFeatureRows]) -> FeatureRows:
    """Return the rows of the latest waves, up to `MAX_TRAINING_WEEKS` interviewer-weeks to bound the run time."""
    cumulative_sizes = np.cumsum([np.count_nonzero(rows.week - rows.origin == 1) for rows in reversed(rows_by_wave)])
    return FeatureRows(
        rows_by_wave[-max(2, int(np.searchsorted(cumulative_sizes, MAX_TRAINING_WEEKS, side="right"))) :]
    )


def build_future_rows(history: WaveHistory) -> FeatureRows:
    """Return the roster's remaining weeks from the latest origin, sorted by phase, interviewer and week."""
    origin = history.wave.completed_weeks
    weeks = np.arange(origin + 1, len(history.calendar_features["holiday_loss"]) + 1)
    grid = np.meshgrid([False, True], np.flatnonzero(history.is_on_roster[:, -1]), weeks, indexing="ij")
    is_phase_two, interviewer_index, week = (values.ravel() for values in grid)
    return FeatureRows([WaveFeatureRows(history, interviewer_index, np.full(len(week), origin), week, is_phase_two)])
