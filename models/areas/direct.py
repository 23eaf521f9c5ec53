"""Direct estimates: each area's weighted mean of its own interviews, with a design-based standard error."""

import numpy as np
from scipy.special import betaincinv, stdtrit

from fieldcast.models.areas.results import DirectEstimate
from fieldcast.models.fieldwork.sample_design import SampleDesign


def compute_direct_estimates(
    design: SampleDesign, answer: np.ndarray, area: np.ndarray, area_count: int, is_binary: bool
) -> list[DirectEstimate | None]:
    """Return each area's estimate, or None if it has no interviews. Rows whose `area` is -1 are excluded.

    Proportions get the Korn-Graubard interval, and means a t interval.
    """
    has_area = area >= 0
    code, weight, values = np.maximum(area, 0), design.weight * has_area, np.where(has_area, answer, 0)
    weight_total, interview_counts = np.bincount(code, weight, area_count), np.bincount(code, has_area, area_count)
    cluster_counts = np.bincount(
        np.unique(design.cluster[has_area] * area_count + code[has_area]) % area_count, minlength=area_count
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.bincount(code, weight * values, area_count) / weight_total
        deviation = np.where(has_area, values - mean[code], 0)
        variance = design.estimate_domain_variances(
            np.where(has_area, deviation / weight_total[code], 0), code, area_count
        )
        unit_variance = np.bincount(code, weight * deviation**2, area_count) / weight_total
        kish_n = weight_total**2 / np.bincount(code, weight**2, area_count)
        # A variance near zero makes the ratio undefined or too large: fall back to Kish's size, and cap at the count.
        effective_n = np.minimum(
            np.where(variance > 1e-12 * (mean**2 + unit_variance), unit_variance / variance, kish_n), interview_counts
        )
        critical = stdtrit(cluster_counts - 1, 0.975)
        low, high = mean - critical * variance**0.5, mean + critical * variance**0.5
        if is_binary:
            mean = mean.clip(0, 1)
            low, high = compute_clopper_pearson_interval(
                mean, effective_n * (stdtrit(interview_counts - 1, 0.975) / critical) ** 2
            )
    rows = np.column_stack([mean, low, high, variance**0.5, effective_n]).tolist()
    return [
        DirectEstimate(*row)
        if cluster_count > 1
        else DirectEstimate(row[0], None, None, None, None)
        if cluster_count
        else None
        for row, cluster_count in zip(rows, cluster_counts, strict=True)
    ]


def compute_clopper_pearson_interval(proportion: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the 95% Clopper-Pearson interval. `size` need not be an integer."""
    successes, failures = size * proportion, size * (1 - proportion)
    return np.where(successes < 1e-9, 0, betaincinv(successes, failures + 1, 0.025)), np.where(
        failures < 1e-9, 1, betaincinv(successes + 1, failures, 0.975)
    )
