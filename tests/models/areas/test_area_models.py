"""Area-level models, against published values, closed forms and simulations."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pydantic import TypeAdapter

from fieldcast.models.areas.area_models import hierarchical
from fieldcast.models.areas.area_models.fitting import fit_area_models
from fieldcast.models.areas.area_models.gibbs import GibbsChain, Measurements
from fieldcast.models.areas.area_models.inputs import SourceEstimates, estimate_all_households, prepare_inputs
from fieldcast.models.areas.area_models.results import AreaModelResults
from fieldcast.models.areas.area_models.transforms import to_arcsine
from fieldcast.models.errors import InsufficientDataError
from tests.support.errors import raises_reason
from tests.support.reference_data import build_milk_frame
from tests.support.synthetic_survey_pairs import (
    build_milk_tables,
    compute_mse_and_coverage,
    fit_single_source,
    simulate_survey_pair,
)


def fit_models(direct, context, is_proportion=True):
    return fit_area_models(direct, context, is_proportion=is_proportion, seed=0)


def build_single_survey(estimates, **columns):
    names = [f"a{number}" for number in range(len(estimates))]
    direct = pd.DataFrame({"area": names, "period": "all", "source": "reference", "estimate": estimates, **columns})
    return direct, pd.DataFrame(index=[*names, "unsampled"])


def get_parameters(model):
    return {parameter.name: parameter.value for parameter in model.parameters}


def assert_valid_proportions(result):
    for model in result.models:
        assert all(0 <= value.low <= value.mean <= value.high <= 1 and value.low < value.high for value in model.values)


@cache
def fit_simulated_pair(process):
    pair = simulate_survey_pair(process, seed=11)
    return pair, fit_models(pair.direct, pair.context)


def test_fay_herriot_matches_published_milk_fit():
    (model,) = fit_models(*build_milk_tables(build_milk_frame()), is_proportion=False).models
    assert get_parameters(model)["area_variance"] == pytest.approx(0.018550, abs=1e-6)
    assert get_parameters(model)["intercept"] == pytest.approx(0.968189, abs=1e-6)


def test_fay_herriot_with_equal_errors_matches_closed_form():
    values = np.random.default_rng(0).normal(50_000, 3000, 40)
    (model,) = fit_models(*build_single_survey(values, se=1500.0), is_proportion=False).models
    total, noise = values.var(ddof=1), 1500**2
    shrink = noise / total
    mean, cv = np.array([(value.mean, value.cv) for value in model.values]).T
    assert mean == pytest.approx([*(values - shrink * (values - values.mean())), values.mean()])
    assert (mean * cv)[0] ** 2 == pytest.approx(noise * (1 - shrink + shrink / 40 + 4 * shrink / 40), rel=1e-5)
    assert (mean * cv)[-1] ** 2 == pytest.approx(total - noise + total / 40, rel=1e-5)


def test_longitudinal_fay_herriot_matches_linear_mixed_model():
    rng = np.random.default_rng(1)
    context = pd.DataFrame({"x": rng.normal(5, 2, 60)})
    area, period = np.nonzero(rng.random((60, 3)) < 0.8)
    values = context["x"].to_numpy()[area] + period + rng.normal(0, 2, 60)[area] + rng.normal(0, 1, len(area))
    direct = pd.DataFrame({"area": area, "period": period, "source": "reference", "estimate": values, "se": 0.5})
    estimates = get_parameters(fit_models(direct.sort_values("period"), context, is_proportion=False).models[0])
    reference = sm.MixedLM(
        values, np.column_stack([period >= 0, period == 1, period == 2, context["x"][area]]), area
    ).fit()
    assert list(estimates.values()) == pytest.approx(
        [reference.cov_re[0, 0], reference.scale - 0.25, *reference.fe_params], rel=2e-3
    )


def test_zero_area_variance_does_not_collapse_intervals():
    result = fit_models(*build_single_survey([10.0, 10.1, 9.9] * 10, se=1.0), is_proportion=False)
    unsampled = result.models[0].values[-1]
    assert get_parameters(result.models[0])["area_variance"] == 0
    assert (unsampled.mean * unsampled.cv) ** 2 > 5 / 30  # The error of the overall mean alone is 1 / 30.
    assert "could not be told from zero" in result.notes[0]


def test_standard_error_and_effective_size_are_equivalent():
    proportions = np.linspace(0.1, 0.8, 12)
    by_size = fit_models(*build_single_survey(proportions, effective_n=40.0)).models[0].values
    by_error = (
        fit_models(*build_single_survey(proportions, se=np.sqrt(proportions * (1 - proportions) / 40))).models[0].values
    )
    assert [value.low for value in by_error] == pytest.approx([value.low for value in by_size])


def test_boundary_estimates_with_zero_se_keep_wide_intervals():
    result = fit_models(*build_single_survey([0, 1, 0.5, 0.3, 0.6, 0.4, 0.5], se=[0, 0, 0, 0.1, 0.2, 0.1, 0.15]))
    assert_valid_proportions(result)
    assert all(value.high - value.low > 0.2 for value in result.models[0].values[:3])
    assert "a0, a1, a2" in result.notes[0]
    assert_valid_proportions(fit_models(*build_single_survey([0.0] * 8, effective_n=20)))


def test_arcsine_transform_corrects_small_sample_bias():
    rng = np.random.default_rng(2)
    angles = rng.normal(0.23, 0.04, (20_000, 1))
    proportions = rng.binomial(15, np.sin(angles) ** 2) / 15
    assert np.arcsin(np.sqrt(proportions)).mean() < 0.19
    assert to_arcsine(SourceEstimates(proportions, np.full(proportions.shape, 15.0))).estimate.mean() == pytest.approx(
        0.23, abs=0.004
    )


def test_gibbs_draws_match_exact_posterior_at_fixed_sds():
    rng = np.random.default_rng(3)
    area, period, source = np.nonzero(rng.random((6, 2, 3)) < 0.6)
    loadings = np.array([[1.1, 0.9, 0], [1, 0, 0], [1, 0, 1]])[source]
    x, region, noise = rng.normal(size=(7, 1)), np.arange(7) % 2, rng.uniform(0.001, 0.01, len(area))
    chain = GibbsChain(Measurements(area, period, rng.normal(1, 0.2, len(area)), noise, loadings, x, region, 2), rng)
    chain.local_parameters[0] = 0
    areas, periods = np.divmod(np.arange(14), 2)

    def match_pairs(codes):
        return codes[:, None] == codes

    prior = np.zeros((14, 3, 14, 3))
    for k in range(3):
        effect_sds = [*chain.shared_sds[3 * k : 3 * k + 3], [*chain.shared_sds[9:], 0][k], *chain.local_sds[:, k]]
        structures = [
            1,
            match_pairs(periods),
            x[areas] @ x[areas].T,
            match_pairs(region[areas]),
            match_pairs(areas),
            np.eye(14),
        ]
        prior[:, k, :, k] = sum(
            effect_sd**2 * structure for effect_sd, structure in zip(effect_sds, structures, strict=True)
        )
    prior = prior.reshape(42, 42)
    design = (np.eye(14)[2 * area + period, :, None] * loadings[:, None]).reshape(-1, 42)
    gain = prior @ design.T @ np.linalg.inv(design @ prior @ design.T + np.diag(noise))
    sd = np.sqrt(np.diag(prior - gain @ design @ prior))

    equations, draws = chain._build_normal_equations(), []
    for _ in range(2000):
        chain._draw_coefficients(*equations)
        draws.append(chain.draw_components()[0].ravel())
    assert np.abs((np.mean(draws, axis=0) - gain @ chain.data.value) / sd).max() < 0.09
    assert np.std(draws, axis=0) == pytest.approx(sd, rel=0.07)


@pytest.mark.parametrize("process", ["arcsine", "logit", "neither"])
def test_two_survey_models_recover_bias_and_outperform_single_survey(process):
    pair, result = fit_simulated_pair(process)
    assert [model.name for model in result.models] == ["bayes", "glmm"]
    assert result.default_model == "bayes" and result.models[0].rhat < 1.05
    single_survey_mses = [
        compute_mse_and_coverage(fit_single_source(pair, source), pair.truth)[0] for source in ("reference", "large")
    ]
    for model in result.models:
        mse, coverage = compute_mse_and_coverage(model, pair.truth)
        assert model.bias.mean == pytest.approx(pair.bias, abs=0.02)
        assert 0.01 < model.bias.high - model.bias.low < 0.05
        assert 0.87 < coverage < 0.995
        assert mse < min(single_survey_mses)


def test_result_is_reproducible_and_round_trips_through_json():
    pair, result = fit_simulated_pair("logit")
    fractions = []
    second_result = fit_area_models(
        pair.direct, pair.context, is_proportion=True, seed=0, progress=lambda fraction, _: fractions.append(fraction)
    )
    assert TypeAdapter(AreaModelResults).validate_json(TypeAdapter(AreaModelResults).dump_json(second_result)) == result
    assert fractions == sorted(fractions) and 0.9 < fractions[-1] <= 1


def test_reference_parts_are_weighted_by_telephone_share():
    pair = simulate_survey_pair("arcsine", seed=12, area_count=600, period_count=1, sampled_fraction=1)
    parts = pair.direct[pair.direct["source"].isin(["telephone", "nontelephone"])]
    combined = estimate_all_households(prepare_inputs(parts, pair.context, is_proportion=True))
    assert np.average(combined.estimate - pair.truth, weights=combined.size) == pytest.approx(0, abs=0.007)


def test_models_fit_single_period_without_predictors_or_regions():
    pair = simulate_survey_pair("arcsine", seed=13, area_count=60, period_count=1, sampled_fraction=0.6)
    result = fit_models(pair.direct[pair.direct["source"] != "reference"], pair.context[["telephone_share"]])
    assert_valid_proportions(result)
    assert all(model.bias.mean == pytest.approx(pair.bias, abs=0.04) for model in result.models)


def test_bias_is_corrected_in_period_without_reference_survey():
    pair = simulate_survey_pair("logit", seed=14, area_count=100, period_count=3, sampled_fraction=0.7)
    result = fit_models(pair.direct.query("source == 'large' or period != '2'"), pair.context)
    for model in result.models:
        latest = np.mean([value.mean for value in model.values if value.period == "2"])
        assert latest == pytest.approx(pair.truth[:, 2].mean(), abs=0.025)


def test_unconverged_sampler_falls_back_to_glmm(monkeypatch):
    monkeypatch.setattr(hierarchical, "DRAW_COUNT", 6)
    pair = simulate_survey_pair("logit", seed=15, area_count=30)
    result = fit_models(pair.direct, pair.context)
    assert result.default_model == "glmm" and "did not settle" in result.notes[-1]


def test_collinear_predictors_are_dropped_and_reported():
    direct, context = build_single_survey(np.linspace(0.2, 0.7, 12), effective_n=50)
    x = np.random.default_rng(4).normal(size=13)
    result = fit_models(direct, context.assign(x=x, twice=2 * x + 1, constant=[0] * 12 + [1]))
    assert result.predictors == ["x"] and "twice, constant" in result.notes[0]


def set_first_row(**values):
    def mutate(pair):
        direct = pair.direct.astype(object)
        direct.loc[0, list(values)] = list(values.values())
        return replace(pair, direct=direct)

    return mutate


def filter_rows(query):
    return lambda pair: replace(pair, direct=pair.direct.query(query))


def set_context_columns(**values):
    return lambda pair: replace(pair, context=pair.context.assign(**values))


@pytest.mark.parametrize(
    ("change", "reason", "expected_values"),
    [
        (set_first_row(area="area 1"), "duplicate-estimate", ["area 1 (telephone, 0)"]),
        (set_first_row(area="Atlantis"), "unmatched-labels", ["Atlantis"]),
        (set_first_row(source="web"), "unknown-source", ["web"]),
        (set_first_row(estimate=45), "proportion-out-of-range", ["area 0"]),
        (set_first_row(estimate="n/a"), "invalid-number", ["estimate", "area 0"]),
        (set_first_row(effective_n=np.nan), "missing-standard-errors", ["area 0"]),
        (set_first_row(se=-1), "negative-value", [" se ", "area 0"]),
        (set_context_columns(income=[np.nan] + [1] * 19), "invalid-predictor", ["income", "area 0"]),
        (set_context_columns(telephone_share=90), "proportion-out-of-range", ["telephone_share"]),
        (set_context_columns(region=[None] + ["north"] * 19), "missing-value", ["region", "area 0"]),
        (set_context_columns(**{f"d{k}": np.eye(20)[k] for k in range(20)}), "too-few-areas", ["20", "23"]),
        (filter_rows("(source == 'large') == (period == '0')"), "too-few-shared-areas", []),
        (filter_rows("source in ['nontelephone', 'large']"), "incomplete-reference-survey", []),
        (filter_rows("source == 'none'"), "no-estimates", []),
        (
            lambda pair: replace(filter_rows("source != 'reference'")(pair), context=pair.context[["x0"]]),
            "missing-telephone-share",
            ["telephone_share"],
        ),
    ],
)
def test_invalid_tables_are_rejected_with_offending_value(change, reason, expected_values):
    pair = change(simulate_survey_pair("arcsine", seed=16, area_count=20, sampled_fraction=1))
    with raises_reason(InsufficientDataError, reason) as error:
        fit_models(pair.direct, pair.context)
    assert [value for value in expected_values if value not in str(error.value)] == []
