"""The hours models' estimators and scoring rules against closed forms and reference implementations."""

import numpy as np
import pytest
from scipy.stats import norm

from fieldcast.models.hours.multilevel import fit_multilevel
from fieldcast.models.hours.predictors import PredictorMatrix
from fieldcast.models.hours.regression import Term, fit_glm
from fieldcast.models.hours.scoring import compute_crps, evaluate_draws, pool_scores

# lme4's `sleepstudy` (Belenky et al. 2003): reaction times in ms, by subject and day 0 to 9.
SLEEPSTUDY_REACTIONS = [
    [249.56, 258.7047, 250.8006, 321.4398, 356.8519, 414.6901, 382.2038, 290.1486, 430.5853, 466.3535],
    [222.7339, 205.2658, 202.9778, 204.707, 207.7161, 215.9618, 213.6303, 217.7272, 224.2957, 237.3142],
    [199.0539, 194.3322, 234.32, 232.8416, 229.3074, 220.4579, 235.4208, 255.7511, 261.0125, 247.5153],
    [321.5426, 300.4002, 283.8565, 285.133, 285.7973, 297.5855, 280.2396, 318.2613, 305.3495, 354.0487],
    [287.6079, 285.0, 301.8206, 320.1153, 316.2773, 293.3187, 290.075, 334.8177, 293.7469, 371.5811],
    [234.8606, 242.8118, 272.9613, 309.7688, 317.4629, 309.9976, 454.1619, 346.8311, 330.3003, 253.8644],
    [283.8424, 289.555, 276.7693, 299.8097, 297.171, 338.1665, 332.0265, 348.8399, 333.36, 362.0428],
    [265.4731, 276.2012, 243.3647, 254.6723, 279.0244, 284.1912, 305.5248, 331.5229, 335.7469, 377.299],
    [241.6083, 273.9472, 254.4907, 270.8021, 251.4519, 254.6362, 245.4523, 235.311, 235.7541, 237.2466],
    [312.3666, 313.8058, 291.6112, 346.1222, 365.7324, 391.8385, 404.2601, 416.6923, 455.8643, 458.9167],
    [236.1032, 230.3167, 238.9256, 254.922, 250.7103, 269.7744, 281.5648, 308.102, 336.2806, 351.6451],
    [256.2968, 243.4543, 256.2046, 255.5271, 268.9165, 329.7247, 379.4445, 362.9184, 394.4872, 389.0527],
    [250.5265, 300.0576, 269.8939, 280.5891, 271.8274, 304.6336, 287.7466, 266.5955, 321.5418, 347.5655],
    [221.6771, 298.1939, 326.8785, 346.8555, 348.7402, 352.8287, 354.4266, 360.4326, 375.6406, 388.5417],
    [271.9235, 268.4369, 257.2424, 277.6566, 314.8222, 317.2135, 298.1353, 348.1229, 340.28, 366.5131],
    [225.264, 234.5235, 238.9008, 240.473, 267.5373, 344.1937, 281.1481, 347.5855, 365.163, 372.2288],
    [269.8804, 272.4428, 277.8989, 281.7895, 279.1705, 284.512, 259.2658, 304.6306, 350.7807, 369.4692],
    [269.4117, 273.474, 297.5968, 310.6316, 287.1726, 329.6076, 334.4818, 343.2199, 369.1417, 364.1236],
]


def test_multilevel_fit_matches_anova_on_balanced_design():
    rng = np.random.default_rng(0)
    interviewer_count, week_count = 30, 10
    day = np.arange(week_count) - 4.5
    y = 20 + rng.normal(0, 5, (interviewer_count, 1)) + 1.5 * day + rng.normal(0, 3, (interviewer_count, week_count))
    slope = (y * day).sum() / (interviewer_count * day @ day)
    residuals = y - y.mean(axis=1, keepdims=True) - slope * day
    within_variance = np.square(residuals).sum() / (interviewer_count * (week_count - 1) - 1)
    between_variance = y.mean(axis=1).var(ddof=1) - within_variance / week_count

    predictors = PredictorMatrix(["Day"], np.tile(day, interviewer_count)[:, None], np.zeros((2, 1)))
    replicates, fit = fit_multilevel(
        predictors, y.ravel(), np.repeat(np.arange(interviewer_count), week_count), np.array([0, 99]), seed=0
    )
    assert (fit.interviewer_variance, fit.residual_variance) == pytest.approx(
        (between_variance, within_variance), rel=1e-3
    )
    assert fit.icc == pytest.approx(between_variance / (between_variance + within_variance), rel=1e-3)
    assert fit.coefficients[1].estimate == pytest.approx(slope)
    assert fit.coefficients[1].high - slope == pytest.approx(
        1.96 * np.sqrt(within_variance / (interviewer_count * day @ day)), rel=1e-3
    )
    reliability = between_variance / (between_variance + within_variance / week_count)
    assert replicates.mean(axis=0) == pytest.approx(
        [y.mean() + reliability * (y[0].mean() - y.mean()), y.mean()], rel=1e-3
    )
    assert replicates.std(axis=0) == pytest.approx(
        np.sqrt([reliability * within_variance / week_count, between_variance]), rel=0.15
    )


def test_multilevel_fit_matches_lme4_on_sleepstudy():
    reactions = np.ravel(SLEEPSTUDY_REACTIONS)
    days, subject = np.tile(np.arange(10.0), 18)[:, None], np.repeat(np.arange(18), 10)
    _, fit = fit_multilevel(PredictorMatrix(["Days"], days, days), reactions, subject, subject, seed=0)
    # lmer(Reaction ~ Days + (1 | Subject), sleepstudy)
    assert [coefficient.estimate for coefficient in fit.coefficients] == pytest.approx([251.4051, 10.4673], abs=1e-4)
    assert [(coefficient.high - coefficient.estimate) / 1.96 for coefficient in fit.coefficients] == pytest.approx(
        [9.7467, 0.8042], rel=1e-3
    )
    assert (fit.interviewer_variance, fit.residual_variance) == pytest.approx((1378.18, 960.46), rel=1e-3)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "gamma"])
def test_glm_with_flat_priors_matches_statsmodels(family):
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    mean = np.exp(0.5 + 0.4 * x)
    y, statsmodels_family = {
        "gaussian": (rng.normal(mean), families.Gaussian()),
        "binomial": (rng.binomial(1, mean / (1 + mean)), families.Binomial()),
        "poisson": (rng.poisson(mean), families.Poisson()),
        "gamma": (rng.exponential(mean), families.Gamma(families.links.Log())),
    }[family]
    fit = fit_glm(family, [Term(1.0, 0, 1e3), Term(x, 0, 1e3)], y * 1.0, np.ones(500))
    expected = GLM(y, np.column_stack([np.ones(500), x]), statsmodels_family).fit(scale=1.0)
    assert fit.coefficients == pytest.approx(expected.params, abs=2e-3)
    assert np.sqrt(np.diag(fit.covariance_root @ fit.covariance_root.T)) == pytest.approx(expected.bse, rel=0.01)


def test_glm_without_data_returns_prior():
    fit = fit_glm("poisson", [Term(1.0, 0.3, 0.2, is_shared=True)], np.zeros(0), np.zeros(0), design_effect=4)
    assert (fit.coefficients[0], fit.covariance_root[0, 0]) == pytest.approx((0.3, 0.2))


def test_crps_matches_closed_form_for_normal_forecast():
    draws, z = norm.ppf((np.arange(5000) + 0.5) / 5000)[:, None], np.array([0.0, 1.5])
    expected = z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - 1 / np.sqrt(np.pi)
    assert compute_crps(draws, z) == pytest.approx(expected, abs=1e-3)


def test_scores_skip_missing_outcomes_and_match_manual_interval_score():
    draws = np.broadcast_to(np.linspace(0, 10, 1001)[:, None, None], (1001, 2, 2))
    score = pool_scores("any", [evaluate_draws(draws, np.array([[5, np.nan], [15, 20]]), np.array([True, True]))])
    assert (score.interviewer_weeks, score.mse, score.mae) == pytest.approx((3, (0 + 100 + 225) / 3, 25 / 3))
    assert (score.week_coverage, score.interviewer_coverage, score.total_coverage) == pytest.approx((1 / 3, 1 / 2, 0))
    assert score.total_interval_score == pytest.approx(28.5 + 40 * (40 - 29.25))
