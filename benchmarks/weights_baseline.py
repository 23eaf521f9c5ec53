"""Baseline: the attrition paper's five models in standard scikit-learn. The paper does not give its settings."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fieldcast.models.weights.model_comparison import FOLD_COUNT
from fieldcast.models.weights.penalised_logistic import assign_stratified_folds


def _build_encoder(frame: pd.DataFrame) -> Pipeline:
    categorical = [name for name in frame if frame[name].nunique() <= 12]
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", min_frequency=10, sparse_output=False), categorical),
        (SimpleImputer(add_indicator=True), [name for name in frame if name not in categorical]),
    )
    return make_pipeline(columns, StandardScaler())


def predict_baseline_propensities(
    model: str, frame: pd.DataFrame, responded: np.ndarray, literature: list[str]
) -> np.ndarray:
    """Return out-of-fold propensities, on the folds that Fieldcast uses with seed 0."""
    core, other_predictors = _build_encoder(frame[literature]), frame.drop(columns=literature)
    components = make_pipeline(_build_encoder(other_predictors), PCA(20, random_state=0))
    lasso = LogisticRegressionCV(
        alphas=1 / np.geomspace(0.005, 0.08, 5),
        l1_ratios=[1],
        solver="liblinear",
        cv=3,
        scoring="neg_log_loss",
        intercept_scaling=10,
        random_state=0,
    )
    boosting = HistGradientBoostingClassifier(learning_rate=0.03, max_iter=150, random_state=0)
    estimator = {
        "logistic": make_pipeline(core, LogisticRegression(max_iter=1000)),
        "logistic_pca": make_pipeline(
            make_column_transformer((core, literature), (components, list(other_predictors))),
            LogisticRegression(max_iter=1000),
        ),
        "lasso": make_pipeline(_build_encoder(frame), lasso),
        "forest": RandomForestClassifier(500, min_samples_leaf=10, random_state=0),
        "boosting": GridSearchCV(boosting, {"max_depth": [2, 4]}, scoring="neg_log_loss", cv=3),
    }[model]
    folds = PredefinedSplit(assign_stratified_folds(responded, FOLD_COUNT, np.random.default_rng(0)))
    return cross_val_predict(estimator, frame, responded, cv=folds, method="predict_proba")[:, 1]
