"""Response propensity models. Each is tuned and fitted on one training fold and predicts that fold's test cases."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit, ndtr

from fieldcast.models.stats.convergence import report_convergence
from fieldcast.models.weights.encoding import EncodedPredictors
from fieldcast.models.weights.penalised_logistic import INNER_FOLD_COUNT, assign_stratified_folds, fit_logistic_cv

DEFAULT_CORE_PREDICTOR_COUNT = 20
MAX_COMPONENTS = 20
# Above these training sizes, more cases add much run time and little accuracy.
MAX_TREE_TRAINING_CASES = 10_000
MAX_KERNEL_TRAINING_CASES = 4_000
MAX_BART_TRAINING_CASES = 20_000


@dataclass(frozen=True)
class Fold:
    """One cross-validation split. Each `*_features` property is a pair (training matrix, test matrix).

    The test rows are stacked once per entry of `holdout_groups`, with those variables set to their mean or median.
    """

    predictors: EncodedPredictors
    responded: np.ndarray
    fitting_weight: np.ndarray
    holdout_groups: list[np.ndarray]
    core_indices: np.ndarray
    """Predictors of the plain logistic regression; if empty, those most associated with response in this fold."""
    seed: int

    @cached_property
    def y(self) -> np.ndarray:
        return self.responded[self.predictors.is_training]

    @cached_property
    def weight(self) -> np.ndarray:
        return self.fitting_weight[self.predictors.is_training]

    @property
    def fit_kwargs(self) -> dict[str, np.ndarray]:
        """Keyword arguments of `fit`. Constant weights are omitted, since scikit-learn is faster without them."""
        return {"sample_weight": self.weight} if np.ptp(self.weight) else {}

    @cached_property
    def linear_features(self) -> tuple[np.ndarray, np.ndarray]:
        return self._split_train_test(self.predictors.x, self.predictors.variable_index, 0)

    @cached_property
    def tree_features(self) -> tuple[np.ndarray, np.ndarray]:
        x, variable_index = self.predictors.tree_matrix
        return self._split_train_test(x, variable_index, np.median(x[self.predictors.is_training], axis=0))

    @cached_property
    def core_features(self) -> tuple[np.ndarray, np.ndarray]:
        return self.linear_features[0][:, self._is_core_column], self.linear_features[1][:, self._is_core_column]

    @cached_property
    def pca_features(self) -> tuple[np.ndarray, np.ndarray]:
        """The core predictors, followed by the principal components of the other predictors."""
        from sklearn.utils.extmath import randomized_svd

        non_core_x = self.linear_features[0][:, ~self._is_core_column]
        if not non_core_x.size:
            return self.core_features
        _, singular_values, axes = randomized_svd(
            non_core_x, min(MAX_COMPONENTS, *non_core_x.shape), n_iter=3, random_state=self.seed
        )
        rotation = np.zeros((len(self._is_core_column), len(axes)), np.float32)
        rotation[~self._is_core_column] = axes.T / np.maximum(singular_values / len(non_core_x) ** 0.5, 1)
        x_train, x_test = (
            np.column_stack([core_x, x @ rotation])
            for core_x, x in zip(self.core_features, self.linear_features, strict=True)
        )
        return x_train, x_test

    @cached_property
    def inner_folds(self) -> list[tuple[np.ndarray, np.ndarray]]:
        fold_by_case = assign_stratified_folds(self.y, INNER_FOLD_COUNT, np.random.default_rng(self.seed))
        return [
            (np.flatnonzero(fold_by_case != fold_index), np.flatnonzero(fold_by_case == fold_index))
            for fold_index in range(INNER_FOLD_COUNT)
        ]

    def subsample_training_rows(self, max_size: int) -> np.ndarray:
        """Return the indices of at most `max_size` training cases, sampled at random and stratified by response."""
        fold_count = -(-len(self.y) // max_size)
        return np.flatnonzero(assign_stratified_folds(self.y, fold_count, np.random.default_rng(self.seed)) == 0)

    @cached_property
    def _is_core_column(self) -> np.ndarray:
        association = self.predictors.compute_response_association(self.responded, self.fitting_weight)
        is_requested = np.isin(self.predictors.variable_index, self.core_indices)
        return (
            is_requested
            if is_requested.any()
            else np.isin(self.predictors.variable_index, np.argsort(-association)[:DEFAULT_CORE_PREDICTOR_COUNT])
        )

    def _split_train_test(
        self, x: np.ndarray, variable_index: np.ndarray, fill_value: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        x_test = x[~self.predictors.is_training]
        return x[self.predictors.is_training], np.vstack(
            [np.where(np.isin(variable_index, group), fill_value, x_test) for group in self.holdout_groups]
        )


def _fit_and_predict(model: Any, fold: Fold, features: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    return model.fit(features[0], fold.y, **fold.fit_kwargs).predict_proba(features[1])[:, 1]


def _select_by_brier_score(fold: Fold, x: np.ndarray, candidates: list[Any]) -> Any:
    """Return the candidate with the lowest weighted Brier score over the inner folds."""

    def compute_brier_loss(model: Any) -> float:
        loss = 0.0
        for train, test in fold.inner_folds:
            propensity = model.fit(x[train], fold.y[train], sample_weight=fold.weight[train]).predict_proba(x[test])[
                :, 1
            ]
            loss += fold.weight[test] @ (propensity - fold.y[test]) ** 2
        return loss

    return min(candidates, key=compute_brier_loss)


def _predict_logistic(fold: Fold, features: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression

    # The slight penalty keeps the coefficients finite under separation.
    model = LogisticRegression(alpha=1, solver="newton-cholesky")
    propensities = _fit_and_predict(model, fold, (features[0].astype(float), features[1]))
    report_convergence(model.n_iter_.max() < model.max_iter)
    return propensities


def _predict_penalised_logistic(fold: Fold, is_lasso: bool) -> np.ndarray:
    beta = fit_logistic_cv(fold.linear_features[0], fold.y, fold.weight, is_lasso, fold.seed)
    return expit(fold.linear_features[1] @ beta[:-1] + beta[-1])


def _predict_decision_tree(fold: Fold) -> np.ndarray:
    from sklearn.tree import DecisionTreeClassifier

    min_leaf_size = max(10, len(fold.y) // 50)
    trees = [
        DecisionTreeClassifier(max_leaf_nodes=leaf_count, min_samples_leaf=min_leaf_size, random_state=fold.seed)
        for leaf_count in (2, 4, 8, 16, 32)
    ]
    return _fit_and_predict(_select_by_brier_score(fold, fold.tree_features[0], trees), fold, fold.tree_features)


def _predict_random_forest(fold: Fold) -> np.ndarray:
    from sklearn.ensemble import RandomForestClassifier

    row_count, column_count = fold.tree_features[0].shape
    bootstrap_size = min(row_count // 2, MAX_TREE_TRAINING_CASES)
    # With few predictors the trees are highly correlated, so averaging does not smooth small leaves.
    min_leaf_size = max(8, round(bootstrap_size**0.5 * min(1, 4 / column_count**0.5)))
    forest = RandomForestClassifier(
        200, min_samples_leaf=min_leaf_size, max_samples=bootstrap_size, random_state=fold.seed
    )
    return _fit_and_predict(forest, fold, fold.tree_features)


def _predict_gradient_boosting(fold: Fold) -> np.ndarray:
    from sklearn.ensemble import HistGradientBoostingClassifier

    x, x_test = fold.tree_features
    settings = {"learning_rate": 0.05, "max_depth": 3, "max_bins": 32, "min_samples_leaf": 20}
    settings |= {"max_features": min(1.0, max(0.2, 10 / x.shape[1])), "max_iter": 400, "n_iter_no_change": 20}
    propensities = []
    # Each inner fold is the early-stopping set of one fit; averaging the fits uses every training case.
    for train, test in fold.inner_folds:
        model = HistGradientBoostingClassifier(early_stopping=True, random_state=fold.seed, **settings)
        weight_kwargs = (
            {"sample_weight": fold.weight[train], "sample_weight_val": fold.weight[test]} if fold.fit_kwargs else {}
        )
        model.fit(x[train], fold.y[train], X_val=x[test], y_val=fold.y[test], **weight_kwargs)
        propensities.append(model.predict_proba(x_test)[:, 1])
    return np.mean(propensities, axis=0)


def _predict_svm(fold: Fold) -> np.ndarray:
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.svm import SVC

    rows, (x, x_test) = fold.subsample_training_rows(MAX_KERNEL_TRAINING_CASES), fold.pca_features
    x, y, weight = x[rows], fold.y[rows], fold.weight[rows]
    is_validation = assign_stratified_folds(y, INNER_FOLD_COUNT, np.random.default_rng(fold.seed)) == 0

    def build_svm(cost: float) -> SVC:
        return SVC(C=cost, class_weight="balanced")

    def score_cost(cost: float) -> float:
        margin = (
            build_svm(cost)
            .fit(x[~is_validation], y[~is_validation], weight[~is_validation])
            .decision_function(x[is_validation])
        )
        return float(np.corrcoef(margin, y[is_validation])[0, 1]) if np.ptp(margin) else -1.0

    calibrated = CalibratedClassifierCV(
        build_svm(max((0.1, 0.5, 2.5), key=score_cost)), cv=INNER_FOLD_COUNT, ensemble=False
    )
    return calibrated.fit(x, y, weight).predict_proba(x_test)[:, 1]


def _predict_neural_network(fold: Fold) -> np.ndarray:
    from sklearn.neural_network import MLPClassifier

    settings = {"activation": "tanh", "solver": "lbfgs", "max_iter": 100, "random_state": fold.seed}
    networks = [MLPClassifier((8,), alpha=decay, **settings) for decay in (1, 6, 30)]
    return _fit_and_predict(_select_by_brier_score(fold, fold.pca_features[0], networks), fold, fold.pca_features)


def _predict_bart(fold: Fold) -> np.ndarray:
    from fieldcast.models.bart import BartPrior, Sampling, fit_probit_bart

    rows, (x, x_test) = fold.subsample_training_rows(MAX_BART_TRAINING_CASES), fold.tree_features
    if fold.fit_kwargs:
        # The sampler does not accept weights, so cases are resampled systematically in proportion to them.
        cumulative_weight = np.cumsum(fold.weight[rows]) / fold.weight[rows].mean()
        rows = rows[np.searchsorted(cumulative_weight, np.arange(len(rows)) + 0.5)]
    sampling = Sampling(chains=2, burn_in=200, draws=100, thin=3)
    fit = fit_probit_bart(x[rows], fold.y[rows], x_test, prior=BartPrior(trees=50), sampling=sampling, seed=fold.seed)
    return ndtr(fit.mean).mean(axis=(0, 1))


CLASSIFIERS: dict[str, Callable[[Fold], np.ndarray]] = {
    "logistic": lambda fold: _predict_logistic(fold, fold.core_features),
    "logistic_pca": lambda fold: _predict_logistic(fold, fold.pca_features),
    "lasso": lambda fold: _predict_penalised_logistic(fold, is_lasso=True),
    "ridge": lambda fold: _predict_penalised_logistic(fold, is_lasso=False),
    "tree": _predict_decision_tree,
    "forest": _predict_random_forest,
    "boosting": _predict_gradient_boosting,
    "svm": _predict_svm,
    "network": _predict_neural_network,
    "bart": _predict_bart,
}
"""By model name, a function that returns the propensities of a fold's test rows."""
