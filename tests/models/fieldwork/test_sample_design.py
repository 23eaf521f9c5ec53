"""Design-based variances, compared with published values and repeated sampling."""

import numpy as np
import pytest

from fieldcast.models.fieldwork.sample_design import SampleDesign
from fieldcast.models.fieldwork.sampling import draw_balanced_sample
from fieldcast.models.simulation import Design, simulate
from fieldcast.models.simulation.fieldwork import is_interview


def test_two_phase_variance_matches_published_value():
    """From the tests of the R package survey: 20 of 300 units, of which 5 of 12 and 3 of 8 are subsampled."""
    values = np.array([1, 2, 3, 4, 5, *[np.nan] * 7, 6, 7, 8, *[np.nan] * 5])
    design = SampleDesign.from_weights(
        np.full(20, 300 / 20),
        population=300,
        is_retained=~np.isnan(values),
        probability=np.repeat([5 / 12, 3 / 8], [12, 8]),
        subsample_stratum=np.repeat([1, 2], [12, 8]),
    )
    assert design.estimate_variance(values) == pytest.approx(36522.63, abs=0.005)


@pytest.mark.parametrize("cluster", [None, ["the only one"] * 50])
def test_simple_random_sample_variance_matches_closed_form(cluster):
    values = np.random.default_rng(0).normal(size=50)
    design = SampleDesign.from_weights(np.full(50, 7.0), cluster=cluster)
    mean, influence = design.estimate_mean(values)
    assert (mean, design.estimate_variance(influence)) == pytest.approx((values.mean(), values.var(ddof=1) / 50))


def test_single_cluster_strata_are_pooled():
    design = SampleDesign.from_weights(np.ones(4), stratum=list("aabb"), cluster=list("1111"))
    assert design.estimate_variance(np.array([1.0, 2, 3, 5])) == pytest.approx((3 - 8) ** 2)


@pytest.mark.parametrize("unequal", [False, True])
def test_clustered_two_phase_variance_matches_repeated_sampling(unequal):
    rng = np.random.default_rng(1)
    cluster = np.repeat(np.arange(30), 20)
    stratum, means, variances, coverage_flags = cluster // 10, [], [], []
    base_weight = 1.0 + stratum
    for _ in range(1500):
        is_in_phase_two = rng.random(600) < 0.5
        values = stratum + 0.3 * rng.normal(size=30)[cluster] + rng.normal(size=600) + is_in_phase_two
        probability = np.where(is_in_phase_two, rng.uniform(0.15, 0.6, 600) if unequal else 0.3, 1)
        is_retained = draw_balanced_sample(probability, is_in_phase_two * 1, is_in_phase_two * 0, rng)
        design = SampleDesign.from_weights(
            base_weight, stratum=stratum, cluster=cluster, is_retained=is_retained, probability=probability
        )
        mean, influence = design.estimate_mean(np.where(is_retained, values, np.nan))
        means.append(mean)
        variances.append(design.estimate_variance(influence))
        coverage_flags.append(abs(mean - (8 / 6 + 0.5)) < design.compute_t_quantile() * variances[-1] ** 0.5)
    print("variance ratio", np.mean(variances) / np.var(means), "coverage", np.mean(coverage_flags))
    assert np.mean(variances) == pytest.approx(np.var(means), rel=0.1)
    assert 0.93 < np.mean(coverage_flags) < 0.97


@pytest.mark.long
def test_standard_errors_match_empirical_sd_over_simulated_waves():
    estimates = []
    for seed in range(600):
        (wave,) = simulate(Design(waves=1), seed).waves
        frame, final_state = wave.setup.sample.frame, wave.states[-1]
        design = SampleDesign.from_weights(
            frame["base_weight"],
            stratum=frame["stratum"],
            cluster=frame["psu"],
            is_retained=final_state.selection != 0,
            probability=np.where(final_state.selection == 1, wave.plan.fraction, 1),
        )
        for name in ("wellbeing_score", "ever_married"):
            mean, influence = design.estimate_mean(
                np.where(is_interview(final_state.cases), wave.setup.sample.answers[name], np.nan)
            )
            estimates.append((mean, design.estimate_variance(influence)))
    means, variances = np.array(estimates).reshape(-1, 2, 2).T
    ratios = np.sqrt(variances.mean(axis=1)) / means.std(axis=1)
    print("standard error over spread", ratios)
    assert ratios == pytest.approx(1, abs=0.08)
