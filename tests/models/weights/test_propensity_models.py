"""Response propensity models: agreement with reference libraries, and absence of leakage between folds."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from fieldcast.models.weights.catalog import MODEL_LABELS
from fieldcast.models.weights.encoding import Predictor
from fieldcast.models.weights.model_comparison import FOLD_COUNT, cross_validate_propensities, score_model
from fieldcast.models.weights.penalised_logistic import assign_stratified_folds, fit_penalised_logistic
from tests.support.synthetic_samples import PREDICTORS, build_sample, simulate_sample_frame


def predict_propensities(frame, models, names=PREDICTORS, holdout_groups=(), **design):
    cases = build_sample(frame, **design).cases
    return cross_validate_propensities(
        cases, [Predictor.from_series(name, cases.frame[name]) for name in names], models, holdout_groups=holdout_groups
    )


@pytest.mark.parametrize("lasso", [True, False])
def test_penalised_coefficients_match_scikit_learn(lasso):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(400, 30)) + rng.normal(size=(400, 1))).astype(np.float32)
    y, weight = rng.random(400) < expit(x[:, 0] - x[:, 1] + 0.5), rng.uniform(1, 3, 400)
    reference = LogisticRegression(
        alpha=0.02 * weight.sum(), l1_ratio=lasso * 1, solver="saga", tol=1e-7, max_iter=9999
    )
    reference.fit(x.astype(float), y, weight)
    x_with_intercept = np.column_stack([x, np.ones(400, np.float32)])
    coefficients = fit_penalised_logistic(
        x_with_intercept, y, weight[:, None], 0.02, lasso, np.zeros((31, 1), np.float32), 1e-6
    )
    assert coefficients[:, 0] == pytest.approx(np.r_[reference.coef_[0], reference.intercept_], abs=1e-3)


def test_model_scores_match_scikit_learn_and_statsmodels():
    rng, cases = np.random.default_rng(0), build_sample(simulate_sample_frame()).cases
    y = cases.responded
    propensity = expit(y + rng.normal(size=len(y)) - 0.4).round(2)
    score, predicted = score_model("lasso", propensity, cases), propensity > y.mean()
    assert (score.auc, score.brier) == pytest.approx(
        (metrics.roc_auc_score(y, propensity), np.mean((propensity - y) ** 2))
    )
    slope = sm.Logit(y, sm.add_constant(logit(propensity))).fit(disp=False).params[1]
    assert score.calibration_slope == pytest.approx(slope, rel=0.005)
    assert list(vars(score.confusion).values()) == pytest.approx(
        [
            *metrics.confusion_matrix(y, predicted, labels=[True, False]).ravel(),
            metrics.accuracy_score(y, predicted),
            metrics.recall_score(y, predicted),
            metrics.recall_score(~y, ~predicted),
            metrics.balanced_accuracy_score(y, predicted),
        ]
    )


@pytest.mark.parametrize(
    "model",
    [pytest.param(name, marks=[pytest.mark.long] * (name in ("forest", "svm", "bart"))) for name in MODEL_LABELS],
)
def test_model_detects_signal_and_corrects_for_phase_two(model):
    frame = simulate_sample_frame(700)
    # Half of the nonrespondents are dropped, so the raw response rate is far above the true one.
    is_nonrespondent = frame["responded"].to_numpy() == 0
    is_retained = ~is_nonrespondent | (np.arange(700) % 2 == 0)
    propensity = predict_propensities(
        frame, [model], is_retained=is_retained, probability=np.where(is_nonrespondent, 0.5, 1)
    )[model][0]
    assert metrics.roc_auc_score(~is_nonrespondent[is_retained], propensity) > (0.58 if model == "tree" else 0.64)
    assert np.average(propensity, weights=1 + is_nonrespondent[is_retained]) == pytest.approx(
        1 - is_nonrespondent.mean(), abs=0.035
    )


def test_selection_among_noise_predictors_does_not_inflate_auc():
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(300, 300))).add_prefix("noise_")
    frame = pd.concat([simulate_sample_frame(300), noise], axis="columns")
    for propensities in predict_propensities(frame, ["logistic", "lasso"], list(noise)).values():
        assert metrics.roc_auc_score(frame["responded"], propensities[0]) < 0.58


def test_prediction_is_independent_of_other_test_cases():
    frame, models = simulate_sample_frame(300), ["logistic_pca", "lasso", "ridge"]
    test_rows = np.flatnonzero(
        assign_stratified_folds(frame["responded"].to_numpy() == 1, FOLD_COUNT, np.random.default_rng(0)) == 0
    )
    perturbed = frame.copy()
    perturbed.loc[test_rows[1:], "item_0"] += 1000
    before, after = predict_propensities(frame, models), predict_propensities(perturbed, models)
    for model in models:
        assert after[model][0, test_rows[0]] == pytest.approx(before[model][0, test_rows[0]], abs=1e-5)


def test_held_out_variable_does_not_affect_propensity():
    frame = simulate_sample_frame(400)
    for propensities in predict_propensities(
        frame, ["ridge", "tree"], ["item_0"], holdout_groups=[np.array([0])]
    ).values():
        assert len(np.unique(propensities[1].round(6))) <= FOLD_COUNT < len(np.unique(propensities[0].round(6)))


def test_models_use_missingness_only_with_missing_indicator():
    frame, rng = simulate_sample_frame(600), np.random.default_rng(0)
    is_observed = (frame["responded"] == 1) | (rng.random(600) < 0.4)
    values = pd.Series(rng.choice(["house", "flat", "other"], 600)).where(is_observed)
    for has_missing_indicator in (True, False):
        propensities_by_model = cross_validate_propensities(
            build_sample(frame).cases,
            [Predictor.from_series("home", values, has_missing_indicator)],
            ["logistic", "tree"],
        )
        for propensities in propensities_by_model.values():
            assert (metrics.roc_auc_score(frame["responded"], propensities[0]) > 0.58) == has_missing_indicator
