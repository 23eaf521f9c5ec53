"""Design-based means and variances for a stratified, clustered, optionally two-phase sample."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit


@dataclass(frozen=True)
class SampleDesign:
    """A two-phase design. Unit arrays cover the first phase, including dropped units and nonrespondents."""

    weight: np.ndarray
    """The base weight divided by the second-phase probability; 0 if dropped."""
    cluster: np.ndarray
    stratum_by_cluster: np.ndarray
    fpc: np.ndarray
    """By stratum: the first phase's finite-population correction."""
    probability: np.ndarray
    subsample_stratum: np.ndarray

    @classmethod
    def from_weights(
        cls,
        base_weight: ArrayLike,
        *,
        stratum: ArrayLike | None = None,
        cluster: ArrayLike | None = None,
        population: ArrayLike | None = None,
        is_retained: ArrayLike = True,
        probability: ArrayLike = 1.0,
        subsample_stratum: ArrayLike | None = None,
    ) -> SampleDesign:
        """Build a design. Clusters are nested in strata, and a unit with no cluster is its own cluster.

        `population` is the number of clusters in each unit's stratum; without it, sampling is with replacement.
        `is_retained` and `probability` describe the second phase. Strata with one cluster are pooled.
        """
        base_weights = np.asarray(base_weight, float)
        unit_count = len(base_weights)
        strata = _factorize_labels(stratum, unit_count)
        cluster_codes = np.full(unit_count, -1) if cluster is None else pd.factorize(pd.Series(cluster))[0]
        if not cluster_codes.any() and not strata.any():
            # A single cluster would give every mean a standard error of 0, so treat the units as unclustered.
            cluster_codes = np.full(unit_count, -1)
        psu_codes = np.where(cluster_codes < 0, unit_count + np.arange(unit_count), cluster_codes)
        _, first_unit, clusters = np.unique(strata * 2 * unit_count + psu_codes, return_index=True, return_inverse=True)
        stratum_by_cluster = strata[first_unit]
        cluster_count = np.bincount(stratum_by_cluster)[stratum_by_cluster]
        pooled_stratum = pd.factorize(np.where(cluster_count == 1, -1, stratum_by_cluster))[0]
        sampling_fraction = (
            0
            if population is None
            else cluster_count / np.broadcast_to(np.asarray(population, float), unit_count)[first_unit]
        )
        phase_two_probability = np.where(is_retained, np.broadcast_to(probability, unit_count), 1.0)
        return cls(
            weight=base_weights * np.asarray(is_retained, bool) / phase_two_probability,
            cluster=clusters,
            stratum_by_cluster=pooled_stratum,
            fpc=np.bincount(pooled_stratum, np.ones(len(first_unit)) - sampling_fraction) / np.bincount(pooled_stratum),
            probability=phase_two_probability,
            subsample_stratum=_factorize_labels(subsample_stratum, unit_count),
        )

    @property
    def degrees_of_freedom(self) -> int:
        return max(1, len(self.stratum_by_cluster) - len(self.fpc))

    def compute_t_quantile(self, quantile: float = 0.975) -> float:
        return float(stdtrit(self.degrees_of_freedom, quantile))

    def estimate_mean(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the weighted mean of the values that are not NaN, and each unit's influence on it.

        The mean's variance is `estimate_variance(influence)`. That of a difference of means is the variance of the
        difference of their influences, for any overlap of the samples.
        """
        is_observed = ~np.isnan(values) & (self.weight > 0)
        weight = self.weight[is_observed]
        mean = float(weight @ values[is_observed] / weight.sum())
        return mean, np.where(is_observed, values - mean, 0) / weight.sum()

    def estimate_variance(self, values: np.ndarray) -> float:
        """Return the variance of the weighted total of `values`, over both phases."""
        return float(self.estimate_domain_variances(values, np.zeros(len(values), int), 1)[0])

    def estimate_domain_variances(self, values: np.ndarray, domain: np.ndarray, domain_count: int) -> np.ndarray:
        """Return the variance of the weighted total in each domain; `domain` has each unit's code.

        The between-cluster estimator includes second-phase variance within clusters but not between them, so that
        component is subtracted and added back in full. This is the unbiased Horvitz-Thompson estimator for a
        stratified random subsample, with Deville's approximation where probabilities vary within a stratum.
        """
        weighted = np.where(self.weight > 0, values, 0) * self.weight
        stratum_by_cluster = self.stratum_by_cluster
        cluster_count = np.bincount(stratum_by_cluster)
        scale = self.fpc * cluster_count / np.maximum(cluster_count - 1, 1)
        # A stratum with one cluster after pooling is not centred, which is conservative.
        centring = np.where(cluster_count > 1, scale / cluster_count, 0)

        def sum_squared_totals(group: np.ndarray, coefficient: np.ndarray) -> np.ndarray:
            cell_index, cells = pd.factorize(group * domain_count + domain)
            subsampling_variance = self._estimate_subsampling_variance(weighted, cell_index, len(cells))
            adjusted_squares = coefficient[cells // domain_count] * (
                np.bincount(cell_index, weighted) ** 2 - subsampling_variance
            )
            return np.bincount(cells % domain_count, adjusted_squares, domain_count)

        first_phase_variance = sum_squared_totals(self.cluster, scale[stratum_by_cluster]) - sum_squared_totals(
            stratum_by_cluster[self.cluster], centring
        )
        return np.maximum(first_phase_variance, 0) + np.maximum(
            self._estimate_subsampling_variance(weighted, domain, domain_count), 0
        )

    def _estimate_subsampling_variance(self, weighted: np.ndarray, group: np.ndarray, group_count: int) -> np.ndarray:
        """Return the variance of each group's total, conditional on the first phase."""
        is_subsampled = self.probability < 1
        if not is_subsampled.any():
            return np.zeros(group_count)
        unit_fpc, values, group = 1 - self.probability[is_subsampled], weighted[is_subsampled], group[is_subsampled]
        stratum = np.unique(self.subsample_stratum[is_subsampled], return_inverse=True)[1]
        stratum_size = np.bincount(stratum)
        inflation = stratum_size / np.maximum(stratum_size - 1, 1)
        centring = np.where(stratum_size > 1, inflation / np.bincount(stratum, unit_fpc), 0)
        cells, cell_index = np.unique(group * len(stratum_size) + stratum, return_inverse=True)
        centring_terms = np.bincount(cell_index, unit_fpc * values) ** 2 * centring[cells % len(stratum_size)]
        sum_of_squares = np.bincount(group, inflation[stratum] * unit_fpc * values**2, group_count)
        return sum_of_squares - np.bincount(cells // len(stratum_size), centring_terms, group_count)


def _factorize_labels(labels: ArrayLike | None, size: int) -> np.ndarray:
    return np.zeros(size, int) if labels is None else pd.factorize(pd.Series(labels), use_na_sentinel=False)[0]
