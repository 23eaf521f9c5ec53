"""The Rao-Wu rescaled bootstrap, which resamples clusters within strata."""

from collections.abc import Iterator

import numpy as np

from fieldcast.models.fieldwork.sample_design import SampleDesign


def draw_bootstrap_multipliers(
    design: SampleDesign, replicate_count: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield each replicate's weight multiplier per cluster. A stratum of n clusters gets n - 1 draws."""
    stratum = design.stratum_by_cluster
    order, cluster_counts = np.argsort(stratum, kind="stable"), np.bincount(stratum)
    draw_counts = np.maximum(cluster_counts - 1, 1)
    stratum_starts = np.repeat(np.cumsum(cluster_counts) - cluster_counts, draw_counts)
    stratum_sizes = np.repeat(cluster_counts, draw_counts)
    scale, fpc_factor = (cluster_counts / draw_counts)[stratum], np.sqrt(design.fpc)[stratum]
    for _ in range(replicate_count):
        drawn_clusters = order[stratum_starts + (rng.random(len(stratum_starts)) * stratum_sizes).astype(int)]
        yield 1 - fpc_factor + fpc_factor * scale * np.bincount(drawn_clusters, minlength=len(stratum))
