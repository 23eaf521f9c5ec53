"""Mixed models and the Laplace approximation, against lme4, statsmodels and numerical integration."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

from fieldcast.models.stats.laplace import GroupedResponse, LaplacePosterior
from fieldcast.models.stats.mixed_models import FLAT_PRIOR_SD, ModelTerms, build_indicators, fit_mixed_model
from tests.models.stats import cbpp


def test_binomial_model_matches_published_cbpp_fit():
    herds = cbpp.build_cbpp_frame()
    periods = np.column_stack([np.ones(len(herds)), build_indicators(herds["period"].to_numpy() - 2, 3)])
    response = GroupedResponse(
        (herds["incidence"] / herds["size"]).to_numpy(), herds["size"].to_numpy(float), is_binary=True
    )
    fit = fit_mixed_model(ModelTerms(periods, herds["herd"].to_numpy() - 1, 15), response)
    assert fit.fixed == pytest.approx(cbpp.FIXED_EFFECTS, abs=3e-4)
    assert fit.variances == pytest.approx([cbpp.HERD_VARIANCE], abs=1e-4)


def simulate_crossed_design(is_binary, size=400):
    rng = np.random.default_rng(3)
    rows = pd.DataFrame({"a": rng.integers(12, size=size), "b": rng.integers(6, size=size), "x": rng.normal(size=size)})
    linear = 0.5 * rows["x"] + rng.normal(0, 0.7, 12)[rows["a"]] + rng.normal(0, 0.5, 6)[rows["b"]]
    rows["y"] = 1.0 * (rng.random(size) < expit(linear)) if is_binary else linear + rng.normal(size=size)
    terms = ModelTerms(
        np.column_stack([np.ones(size), rows["x"]]),
        rows["a"].to_numpy(),
        12,
        [build_indicators(rows["b"].to_numpy(), 6)],
    )
    return rows, terms, GroupedResponse(rows["y"].to_numpy(), np.ones(size), is_binary)


@pytest.mark.parametrize("is_reml", [False, True])
def test_linear_model_with_crossed_effects_matches_statsmodels(is_reml):
    rows, terms, response = simulate_crossed_design(is_binary=False)
    effects = {"a": "0 + C(a)", "b": "0 + C(b)"}
    reference = smf.mixedlm("y ~ x", rows, groups=np.ones(len(rows)), re_formula="0", vc_formula=effects)
    reference, fit = (
        reference.fit(reml=is_reml),
        fit_mixed_model(terms, response, fixed_prior_sd=FLAT_PRIOR_SD if is_reml else None),
    )
    assert fit.fixed == pytest.approx(reference.fe_params.to_numpy(), abs=1e-3)
    assert [*fit.variances, fit.residual_variance] == pytest.approx([*reference.vcomp, reference.scale], rel=0.01)


@pytest.mark.parametrize("is_binary", [False, True])
def test_deviance_gradient_matches_finite_difference(is_binary):
    _, terms, response = simulate_crossed_design(is_binary)
    prior_sd, rng = terms.build_prior_sds(np.array([0.3, 0.2]), 2.0), np.random.default_rng(0)
    offset, log_sd, residual = rng.normal(size=400), rng.normal(size=len(prior_sd)), 0.0 if is_binary else 0.5
    log_sd[:12] = log_sd[0]

    def fit_at_step(step):
        return LaplacePosterior(
            terms.matrix, response, prior_sd * np.exp(step * log_sd), np.exp(step * residual), step * offset
        )

    offset_gradient, sd_gradient, residual_gradient = fit_at_step(0).compute_deviance_gradient()
    numeric = (fit_at_step(1e-3).deviance - fit_at_step(-1e-3).deviance) / 2e-3
    assert offset_gradient @ offset + sd_gradient @ log_sd + residual_gradient * residual == pytest.approx(
        numeric, rel=2e-3
    )


def test_draws_for_rare_outcome_centre_on_posterior_mean():
    terms, response = (
        ModelTerms(np.empty((1, 0)), np.zeros(1, int), 1),
        GroupedResponse(np.array([0.02]), np.array([100.0]), True),
    )
    grid = np.linspace(-12, 0, 4001)
    density = expit(grid) ** 2 * expit(-grid) ** 98 * np.exp(-(grid**2) / 200)
    posterior = LaplacePosterior(terms.matrix, response, np.array([10.0]))
    exact_mean = np.average(grid, weights=density)
    assert abs(posterior.mode[0] - exact_mean) > 0.2
    assert posterior.draw_coefficients(100, np.random.default_rng(0)).mean() == pytest.approx(exact_mean, abs=0.03)
