"""Cross-validation of weighting schemes over predictors, which reports call the rehearsal.

Each group of predictors is held out in turn, and a scheme is scored by its imbalance on that group.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fieldcast.models.weights.encoding import MIN_CASES_PER_LEVEL, EncodedPredictors
from fieldcast.models.weights.sample import Cases, compute_effective_sample_size

HOLDOUT_GROUP_COUNT = 5
# Predictors with at least this mean correlation, such as a battery of questions, are held out together.
MIN_CLUSTER_CORRELATION = 0.3
# Outcomes correlate with the predictors more than the predictors do with each other. Without this weight on the gaps
# of included predictors, a few uncorrelated predictors would favour no adjustment at all.
INCLUDED_GAP_WEIGHT = 0.25
# Scores within this fraction of the best count as tied.
TIE_TOLERANCE = 0.01


def build_holdout_groups(predictors: EncodedPredictors, seed: int) -> list[np.ndarray]:
    """Partition the variable indices into groups of similar size, keeping correlated variables together."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    variable_count = len(predictors.variables)
    if variable_count < 2:
        return [np.arange(variable_count)]
    cluster_ids = (
        fcluster(
            linkage(squareform(1 - compute_variable_correlations(predictors), checks=False), "average"),
            1 - MIN_CLUSTER_CORRELATION,
            "distance",
        )
        - 1
    )
    cluster_sizes, groups = np.bincount(cluster_ids), [np.zeros(0, int)] * HOLDOUT_GROUP_COUNT
    for cluster_id in np.lexsort((np.random.default_rng(seed).random(len(cluster_sizes)), -cluster_sizes)):
        smallest_index = int(np.argmin([len(group) for group in groups]))
        groups[smallest_index] = np.r_[groups[smallest_index], np.flatnonzero(cluster_ids == cluster_id)]
    return [group for group in groups if len(group)]


def compute_variable_correlations(predictors: EncodedPredictors) -> np.ndarray:
    """Return the largest absolute correlation of each pair of variables' main columns, over pairwise complete cases."""
    x, variable_index = predictors.x[:, predictors.is_main_column], predictors.variable_index[predictors.is_main_column]
    sums_of_squares = (x * x).T @ _build_observed_mask(predictors)
    # The constant shrinks correlations that rest on very few cases.
    correlation = np.abs(x.T @ x) / (np.sqrt(sums_of_squares * sums_of_squares.T) + MIN_CASES_PER_LEVEL)
    max_correlation = np.zeros((len(predictors.variables),) * 2)
    np.maximum.at(max_correlation, (variable_index[:, None], variable_index), correlation)
    return max_correlation.clip(0, 1)


def _build_observed_mask(predictors: EncodedPredictors) -> np.ndarray:
    """Return 1 where a value is observed and 0 where it is missing, with shape (case, main column)."""
    is_observed = np.array([variable.codes >= 0 for variable in predictors.variables])
    return is_observed[predictors.variable_index[predictors.is_main_column]].T.astype(np.float32)


@dataclass(frozen=True)
class SchemeScorer:
    """Scores weights by the imbalance between weighted respondents and the whole sample on the predictors."""

    cases: Cases
    predictors: EncodedPredictors

    def compute_squared_gaps(self, weights: np.ndarray) -> np.ndarray:
        """Return squared standardised mean differences, of shape (scheme, variable), ignoring missing values."""
        x, is_observed = self._main_columns
        weights = np.vstack([self.cases.weight, weights])
        weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
        means = weights @ x / np.maximum(weights @ is_observed, 1e-30)
        variance = (x * x).sum(axis=0) / np.maximum(is_observed.sum(axis=0), 1)
        membership = self.predictors.variable_index[self.predictors.is_main_column][:, None] == np.arange(
            len(self.predictors.variables)
        )
        return (means[1:] - means[0]) ** 2 @ membership / np.maximum(variance @ membership, 1e-30)

    def compute_scores(self, included_gaps: np.ndarray, held_out_gaps: np.ndarray) -> np.ndarray:
        """Combine the squared gaps into one score per scheme, in hundredths of a standard deviation."""
        answer_counts = np.array(
            [np.sum(self.cases.responded & (variable.codes >= 0)) for variable in self.predictors.variables]
        )
        # Variables are weighted by their answer counts, since a gap based on few answers is noisy.
        return (
            100
            * np.sqrt(INCLUDED_GAP_WEIGHT * included_gaps + (1 - INCLUDED_GAP_WEIGHT) * held_out_gaps)
            @ answer_counts
            / max(answer_counts.sum(), 1)
        )

    @cached_property
    def _main_columns(self) -> tuple[np.ndarray, np.ndarray]:
        return self.predictors.x[:, self.predictors.is_main_column], _build_observed_mask(self.predictors)


def find_best_scheme_index(scores: list[float], weights: list[np.ndarray]) -> int:
    """Return the index of the lowest score, breaking near-ties by the largest effective sample size."""
    tied_indices = [index for index, score in enumerate(scores) if score <= (1 + TIE_TOLERANCE) * min(scores)]
    return max(tied_indices, key=lambda index: compute_effective_sample_size(weights[index]))
