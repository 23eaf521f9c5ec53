"""Standard errors of weighted estimates, against published values, simulation and the bootstrap."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

from fieldcast.app.datasets.reader import read_table_file
from fieldcast.app.weights.options import WeightOptions
from fieldcast.app.weights.weighting_request import prepare_table_weighting
from fieldcast.models.fieldwork.sample_design import SampleDesign
from fieldcast.models.progress import ignore_progress
from fieldcast.models.weights.bootstrap import draw_bootstrap_multipliers
from fieldcast.models.weights.encoding import EncodedPredictors, Predictor
from fieldcast.models.weights.entropy_balancing import fit_entropy_balancing
from fieldcast.models.weights.estimates import compute_means_and_standard_errors
from fieldcast.models.weights.raking import build_sample_margin
from fieldcast.models.weights.schemes import Balancer, build_raked_scheme, build_scaled_scheme
from tests.support.reference_data import build_two_phase_frame
from tests.support.synthetic_samples import PREDICTORS, build_sample, simulate_sample_frame


def test_raking_matches_published_mean_and_standard_error(shared_directory, tmp_path):
    pd.read_csv(shared_directory / "data/reference/apiclus1.csv").assign(done=1).to_csv(
        tmp_path / "api.csv", index=False
    )
    (tmp_path / "margins.csv").write_text(
        "variable,level,total\nstype,E,4421\nstype,H,755\nstype,M,1018\nsch.wide,No,1072\nsch.wide,Yes,5122\n"
    )
    options = WeightOptions(responded="done", base_weight="pw", cluster="dnum", population_size="fpc", outcomes="api00")
    weighting = prepare_table_weighting(
        read_table_file(tmp_path / "api.csv"), options, read_table_file(tmp_path / "margins.csv")
    ).run_weighting(ignore_progress)
    result = {entry.scheme: entry for entry in weighting.report.estimates[0].by_scheme}[weighting.report.recommended]
    assert (round(result.estimate.mean, 2), round(result.standard_error, 3)) == (641.23, 23.704)
    assert weighting.weights_by_scheme["population"].sum() == pytest.approx(6194)


def test_two_phase_design_matches_published_variance(tmp_path):
    rows = build_two_phase_frame()
    rows.assign(base=rows["N"] / len(rows), done=1).to_csv(tmp_path / "t.csv", index=False)
    design = {"base_weight": "base", "population_size": "N", "phase2_selected": "sub", "phase2_strata": "h"}
    sample = prepare_table_weighting(
        read_table_file(tmp_path / "t.csv"), WeightOptions(responded="done", **design)
    ).sample
    assert sample.design.estimate_variance(rows["y"].to_numpy()) == pytest.approx(36522.63, abs=0.005)


def test_entropy_balancing_matches_primal_solution():
    rng = np.random.default_rng(0)
    x, start, target = rng.normal(size=(25, 4)).astype(np.float32), rng.uniform(1, 2, 25), np.array([0.5, 0, -0.3, 0])

    def compute_objective(weights):
        return weights @ np.log(weights * start.sum() / start) + np.sum((weights @ x - target) ** 2) / (2 * 0.2)

    constraints = {"bounds": [(1e-6, 1)] * 25, "constraints": {"type": "eq", "fun": lambda weights: weights.sum() - 1}}
    expected = minimize(compute_objective, start / start.sum(), method="SLSQP", tol=1e-12, **constraints).x
    assert fit_entropy_balancing(x, start, target, 0.2)[0] == pytest.approx(expected, abs=1e-4)


def test_bootstrap_variance_of_total_matches_design_variance():
    rng = np.random.default_rng(0)
    stratum, cluster, values = np.repeat([0, 1, 2], [20, 30, 50]), np.arange(100) // 10, rng.normal(size=100)
    design = SampleDesign.from_weights(np.ones(100), stratum=stratum, cluster=cluster, population=12)
    totals = np.array([factors[design.cluster] @ values for factors in draw_bootstrap_multipliers(design, 6000, rng)])
    assert np.mean((totals - values.sum()) ** 2) == pytest.approx(design.estimate_variance(values), rel=0.06)


def build_schemes(sample, noise_column_count=0):
    cases = sample.cases
    variables = [Predictor.from_series(name, cases.frame[name]) for name in PREDICTORS]
    x = EncodedPredictors.fit(variables, np.ones(len(cases), bool)).x
    x = np.hstack(
        [x, np.random.default_rng(len(cases)).normal(size=(len(cases), noise_column_count)).astype(np.float32)]
    )
    base = build_scaled_scheme("base", cases, 1)
    margins = [build_sample_margin(name, cases, True)[0] for name in ("item_0", "item_1", "region")]
    return [
        base,
        build_raked_scheme("raking", cases, base, margins),
        *Balancer(cases, x).fit_path("balancing", base, [0.3]),
    ]


def simulate_two_phase_sample(seed):
    frame, rng = simulate_sample_frame(600, seed), np.random.default_rng([seed, 1])
    frame["answer"] = 2 * frame["item_0"] + frame["answer"] + 0.5 * rng.normal(size=40)[np.arange(600) % 40]
    in_phase2_pool = (frame["responded"] == 0) | (rng.random(600) < 0.3)
    return build_sample(
        frame, is_retained=~in_phase2_pool | (rng.random(600) < 0.5), probability=np.where(in_phase2_pool, 0.5, 1)
    )


def get_respondent_answers(sample):
    return sample.cases.frame[["answer"]].to_numpy()[sample.cases.responded]


@pytest.mark.long
def test_standard_errors_match_empirical_sd_over_two_phase_samples():
    samples = map(simulate_two_phase_sample, range(400))
    results = np.array(
        [
            [
                compute_means_and_standard_errors(sample, scheme, get_respondent_answers(sample))
                for scheme in build_schemes(sample, noise_column_count=100)
            ]
            for sample in samples
        ]
    )
    ratios = np.sqrt(np.mean(results[:, :, 1] ** 2, axis=0)) / results[:, :, 0].std(axis=0)
    assert ratios.ravel() == pytest.approx([1, 1, 1], abs=0.1)


def test_replicate_weights_agree_with_linearisation():
    sample = simulate_two_phase_sample(0)
    cases, cluster, values = sample.cases, sample.design.cluster[sample.in_scope], get_respondent_answers(sample)[:, 0]
    for scheme in build_schemes(sample):
        (mean,), (standard_error,) = compute_means_and_standard_errors(sample, scheme, get_respondent_answers(sample))
        replicates = (
            scheme.reweight(cases.weight * factors[cluster])
            for factors in draw_bootstrap_multipliers(sample.design, 300, np.random.default_rng(0))
        )
        means = np.array([np.average(values, weights=weights[cases.responded]) for weights in replicates])
        assert np.sqrt(np.mean((means - mean) ** 2)) == pytest.approx(standard_error, rel=0.2), scheme.name
