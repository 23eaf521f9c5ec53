"""The penalised GLM fit, compared with statsmodels, lme4 and known parameters."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fieldcast.models.stats.glm import Prior, fit_glm
from tests.models.stats import cbpp


@pytest.mark.parametrize("family", ["binomial", "poisson", "gaussian"])
def test_fit_matches_statsmodels_with_flat_priors(family):
    import statsmodels.api as sm

    rng = np.random.default_rng(0)
    numeric, level = rng.normal(size=(3000, 3)), rng.integers(-1, 3, 3000)
    design = np.column_stack([numeric, level[:, None] == np.arange(3)])
    linear_predictor = design @ [0.5, -0.3, 0, 0.4, -0.5, 0.1]
    outcome, reference_family = {
        "binomial": (rng.random(3000) < expit(linear_predictor), sm.families.Binomial()),
        "poisson": (rng.poisson(np.exp(linear_predictor)), sm.families.Poisson()),
        "gaussian": (rng.normal(linear_predictor, 2), sm.families.Gaussian()),
    }[family]
    priors = {"level": Prior(3, 1e3), "numeric": Prior(3, 1e3)}

    actual = fit_glm({"numeric": numeric, "level": level}, outcome * 1.0, priors, family, tol=1e-6)

    expected = sm.GLM(outcome * 1.0, design, reference_family).fit()
    np.testing.assert_allclose(np.r_[actual["numeric"], actual["level"]], expected.params, atol=1e-5)
    np.testing.assert_allclose(
        np.r_[actual.get_coefficient_sd("numeric"), actual.get_coefficient_sd("level")], expected.bse, rtol=0.03
    )


def test_random_effects_match_lme4_on_cbpp():
    herds = cbpp.build_cbpp_frame()
    cows = herds.loc[herds.index.repeat(herds["size"])]
    is_infected = cows.groupby(level=0).cumcount() < cows["incidence"]
    period = np.column_stack([np.ones(len(cows)), pd.get_dummies(cows["period"]).iloc[:, 1:]]).astype(float)
    priors = {"period": Prior(4, 100.0), "herd": Prior(15, 0.5, is_random=True)}

    model = fit_glm(
        {"period": period, "herd": cows["herd"].to_numpy() - 1}, is_infected.to_numpy(float), priors, "binomial"
    )

    np.testing.assert_allclose(model["period"], cbpp.FIXED_EFFECTS, atol=0.06)
    assert model.random_effect_sd["herd"] ** 2 == pytest.approx(cbpp.HERD_VARIANCE, abs=0.06)


def test_random_effect_sd_is_recovered_from_wrong_initial_value():
    rng = np.random.default_rng(1)
    effects, group = rng.normal(0, 0.7, 200), rng.integers(0, 200, 20_000)
    outcome = (rng.random(20_000) < expit(effects[group])) * 1.0
    model = fit_glm({"interviewer": group}, outcome, {"interviewer": Prior(200, 0.1, is_random=True)}, "binomial")
    assert model.random_effect_sd["interviewer"] == pytest.approx(effects.std(), rel=0.07)


def test_posterior_equals_prior_without_data():
    columns = {"numeric": np.empty((0, 2)), "level": np.empty(0, int)}
    model = fit_glm(
        columns, np.empty(0), {"numeric": Prior(2, 0.5, [1, 2]), "level": Prior(3, 0.2, is_random=True)}, "poisson"
    )
    np.testing.assert_allclose(
        [*model["numeric"], *model.get_coefficient_sd("numeric"), model.random_effect_sd["level"]],
        [1, 2, 0.5, 0.5, 0.2],
    )
