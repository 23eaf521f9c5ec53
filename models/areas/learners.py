"""The five autoMrP learners. Each is tuned by cross-validation over areas, since areas are the prediction target."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import expit

from fieldcast.models.areas.data import AreaData, Cells
from fieldcast.models.areas.shrinkage import fit_pilot_model
from fieldcast.models.stats.convergence import report_convergence
from fieldcast.models.stats.laplace import BlockDesignMatrix, GroupedResponse, LaplacePosterior
from fieldcast.models.stats.mixed_models import FLAT_PRIOR_SD, MixedModelFit, fit_mixed_model

FOLD_COUNT = 5
# Above this many predictors, forward stepwise selection replaces the exhaustive search.
MAX_EXHAUSTIVE_PREDICTORS = 8
MAX_COMPONENTS = 10
MAX_LASSO_ITERATIONS = 20_000
MAX_KERNEL_TRAINING_ROWS = 3000

type CellPredictor = Callable[[Cells], np.ndarray]


@dataclass(frozen=True)
class TunedLearner:
    """A function that fits the learner with its tuned hyperparameters, and a description of them."""

    fit: Callable[[AreaData], CellPredictor]
    setting: str


@dataclass(frozen=True)
class Fold:
    """Training respondents, and the aggregated responses of the held-out areas."""

    train: AreaData
    test_cells: Cells
    test_response: GroupedResponse

    def compute_loss(self, predicted: np.ndarray) -> float:
        return float(self.test_response.weight @ (self.test_response.mean - predicted) ** 2)


def build_area_folds(data: AreaData, rng: np.random.Generator) -> list[Fold]:
    """Assign areas to folds round-robin in order of sample size, so that folds have similar respondent counts."""
    sizes = np.bincount(data.respondents.area, minlength=data.area_count)
    fold_count, fold_by_area = min(FOLD_COUNT, int(np.count_nonzero(sizes))), np.empty(data.area_count, int)
    fold_by_area[np.argsort(-sizes - rng.random(data.area_count))] = np.arange(data.area_count) % fold_count
    test_masks = (fold_by_area[data.respondents.area] == index for index in range(fold_count))
    return [Fold(data.select_respondents(~rows), *data.select_respondents(rows).cell_responses) for rows in test_masks]


def _build_linear_predictor(data: AreaData, coefficients: np.ndarray, predictors: np.ndarray) -> CellPredictor:
    area_part, profile_part = data.split_linear_predictor(coefficients, predictors)
    return lambda cells: data.cell_responses[1].apply_inverse_link(area_part[cells.area] + profile_part[cells.profile])


def _fit_multilevel(data: AreaData, predictors: np.ndarray, warm_start: MixedModelFit | None = None) -> MixedModelFit:
    cells, response = data.cell_responses
    return fit_mixed_model(data.build_terms(cells, predictors), response, warm_start=warm_start, tol=1e-2)


class PredictorScorer:
    """Cross-validates sets of area predictors. Each fold's last fit is the warm start of its next."""

    def __init__(self, folds: list[Fold]) -> None:
        self.folds = folds
        self.last_fits: list[MixedModelFit | None] = [None] * len(folds)

    def compute_cv_loss(self, predictors: np.ndarray) -> float:
        total = 0.0
        for index, fold in enumerate(self.folds):
            self.last_fits[index] = fit = _fit_multilevel(fold.train, predictors, self.last_fits[index])
            total += fold.compute_loss(
                _build_linear_predictor(fold.train, fit.coefficients, predictors)(fold.test_cells)
            )
        return total


def _build_multilevel_learner(predictors: np.ndarray, setting: str) -> TunedLearner:
    return TunedLearner(
        lambda data: _build_linear_predictor(data, _fit_multilevel(data, predictors).coefficients, predictors), setting
    )


def score_predictor_subsets(data: AreaData, folds: list[Fold]) -> dict[tuple[int, ...], float]:
    """Return the cross-validated loss by tuple of predictor indices."""
    scorer, context, predictor_count = PredictorScorer(folds), data.context.to_numpy(), data.context.shape[1]
    losses: dict[tuple[int, ...], float] = {}
    best_subset: tuple[int, ...] = ()
    for size in range(predictor_count + 1):
        if predictor_count <= MAX_EXHAUSTIVE_PREDICTORS or not size:
            subsets = list(combinations(range(predictor_count), size))
        elif len(best_subset) == size - 1:
            subsets = [(*best_subset, index) for index in range(predictor_count) if index not in best_subset]
        else:
            break
        losses |= {subset: scorer.compute_cv_loss(context[:, subset]) for subset in subsets}
        best_subset = min(losses, key=losses.__getitem__)
    return losses


def tune_best_subset(data: AreaData, folds: list[Fold]) -> TunedLearner:
    losses = score_predictor_subsets(data, folds)
    selected = data.context.iloc[:, list(min(losses, key=losses.__getitem__))]
    return _build_multilevel_learner(selected.to_numpy(), ", ".join(selected.columns) or "no area predictors")


def tune_principal_components(data: AreaData, folds: list[Fold]) -> TunedLearner:
    scores, singular_values, _ = np.linalg.svd(data.context.to_numpy(), full_matrices=False)
    scores = scores[:, singular_values > 1e-6][:, :MAX_COMPONENTS] * data.area_count**0.5
    scorer = PredictorScorer(folds)
    count = min(range(scores.shape[1] + 1), key=lambda count: scorer.compute_cv_loss(scores[:, :count]))
    return _build_multilevel_learner(scores[:, :count], f"{count} of {len(singular_values)} components")


def tune_lasso(data: AreaData, folds: list[Fold]) -> TunedLearner:
    if not data.context.shape[1]:
        return _build_multilevel_learner(data.context.to_numpy(), "no area predictors")
    # From a penalty that excludes a signal of several standard errors, down to almost no penalty.
    penalties = np.sqrt(data.weight.sum()) / data.link_scale * np.geomspace(8, 0.06, 12)
    losses = sum(
        np.array([fold.compute_loss(predict(fold.test_cells)) for predict in _fit_lasso_path(fold.train, penalties)])
        for fold in folds
    )
    penalty = penalties[np.argmin(losses)]
    return TunedLearner(lambda data: next(_fit_lasso_path(data, np.array([penalty]))), f"penalty {penalty:.3g}")


def _fit_lasso_path(data: AreaData, penalties: np.ndarray) -> Iterator[CellPredictor]:
    """Solve the lasso on the quadratic approximation to the likelihood, for each penalty.

    A ridge prior with variance |slope| / penalty has the same solution, and gives the other coefficients.
    """
    from sklearn.linear_model import lasso_path

    (cells, response), predictors, pilot = data.cell_responses, data.context.to_numpy(), fit_pilot_model(data)
    terms, predictor_count = data.build_terms(cells, predictors), predictors.shape[1]
    unpenalised = LaplacePosterior(
        terms.matrix,
        response,
        terms.build_prior_sds(pilot.variances, 10.0),
        pilot.residual_variance,
        start=pilot.coefficients,
    )
    root = unpenalised.hessian.covariance_root[-predictor_count:] * 10.0
    whitened = np.linalg.inv(np.linalg.cholesky(root @ root.T))
    _, path, _, iteration_counts = lasso_path(
        whitened,
        whitened @ unpenalised.mode[-predictor_count:],
        alphas=penalties / predictor_count,
        max_iter=MAX_LASSO_ITERATIONS,
        tol=1e-3,
        return_n_iter=True,
    )
    report_convergence(max(iteration_counts) < MAX_LASSO_ITERATIONS)
    for penalty, slopes in zip(penalties, path.T, strict=True):
        prior_sd = terms.build_prior_sds(
            pilot.variances, np.r_[FLAT_PRIOR_SD, np.sqrt(np.abs(slopes) / penalty) + 1e-6]
        )
        yield _build_linear_predictor(
            data, LaplacePosterior(terms.matrix, response, prior_sd, pilot.residual_variance).mode, predictors
        )


def tune_boosting(data: AreaData, folds: list[Fold]) -> TunedLearner:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    def fit_trees(data: AreaData, depth: int, tree_count: int) -> HistGradientBoostingRegressor:
        model_class = HistGradientBoostingClassifier if data.is_binary else HistGradientBoostingRegressor
        model = model_class(
            learning_rate=0.08, max_iter=tree_count, max_depth=depth, max_bins=63, early_stopping=False, random_state=0
        )
        return model.fit(
            data.build_features(data.respondents), data.answer, None if np.allclose(data.weight, 1) else data.weight
        )

    def compute_staged_losses(fold: Fold, depth: int) -> list[float]:
        model, x = fit_trees(fold.train, depth, 150), data.build_features(fold.test_cells)
        staged = map(expit, model.staged_decision_function(x)) if data.is_binary else model.staged_predict(x)
        return [fold.compute_loss(predicted) for predicted in staged]

    losses = np.array([np.sum([compute_staged_losses(fold, depth) for fold in folds], axis=0) for depth in (1, 2, 3)])
    depth, tree_count = (int(index) + 1 for index in np.unravel_index(losses.argmin(), losses.shape))

    def fit(data: AreaData) -> CellPredictor:
        model = fit_trees(data, depth, tree_count)
        if data.is_binary:
            return lambda cells: expit(model.decision_function(data.build_features(cells)))
        return lambda cells: model.predict(data.build_features(cells))

    return TunedLearner(fit, f"{tree_count} trees of depth {depth}")


def tune_svm(data: AreaData, folds: list[Fold]) -> TunedLearner:
    """Tune an RBF support vector machine. Margins are calibrated by a regression on held-out areas."""
    from sklearn.svm import SVC, SVR

    def fit_margin_function(data: AreaData, cost: float, kernel_scale: float) -> CellPredictor:
        rows = np.random.default_rng(0).permutation(len(data.respondents))[:MAX_KERNEL_TRAINING_ROWS]
        x, y = data.build_features(data.respondents[rows]), data.answer[rows]
        if y.min() == y.max():
            return lambda cells: np.zeros(len(cells))
        gamma = kernel_scale / max(x.var(axis=0).sum(), 1e-9)
        model = SVC(C=cost, gamma=gamma, class_weight="balanced") if data.is_binary else SVR(C=cost, gamma=gamma)
        model.fit(x, y, data.weight[rows])
        return lambda cells: (model.decision_function if data.is_binary else model.predict)(data.build_features(cells))

    def calibrate_margins(cost: float, kernel_scale: float) -> LaplacePosterior:
        margin = np.concatenate(
            [fit_margin_function(fold.train, cost, kernel_scale)(fold.test_cells) for fold in folds]
        )
        return _regress_on_margin(margin, folds, data.is_binary)

    calibrations = {
        (cost, kernel_scale): calibrate_margins(cost, kernel_scale)
        for cost in (0.3, 3.0)
        for kernel_scale in (0.03, 0.3)
    }
    (cost, kernel_scale), calibration = min(
        calibrations.items(), key=lambda item: item[1].response.compute_deviance(item[1].linear_predictor)
    )

    def fit(data: AreaData) -> CellPredictor:
        margin, slope = fit_margin_function(data, cost, kernel_scale), calibration.mode[1]
        cells, response = data.cell_responses
        intercept = _fit_intercept(response, slope * margin(cells))
        return lambda cells: response.apply_inverse_link(intercept + slope * margin(cells))

    return TunedLearner(fit, f"cost {cost:g}, kernel scale {kernel_scale:g}")


def _build_intercept_matrix(row_count: int, *predictors: np.ndarray) -> BlockDesignMatrix:
    return BlockDesignMatrix(
        np.zeros(row_count, int), 1, np.ones((row_count, 1)), np.array(predictors).reshape(-1, row_count).T
    )


def _regress_on_margin(margin: np.ndarray, folds: list[Fold], is_binary: bool) -> LaplacePosterior:
    mean, weight = (
        np.concatenate([getattr(fold.test_response, name) for fold in folds]) for name in ("mean", "weight")
    )
    return LaplacePosterior(
        _build_intercept_matrix(len(margin), margin), GroupedResponse(mean, weight, is_binary), np.full(2, 10.0)
    )


def _fit_intercept(response: GroupedResponse, offset: np.ndarray) -> float:
    return float(
        LaplacePosterior(_build_intercept_matrix(len(offset)), response, np.full(1, 10.0), offset=offset).mode[0]
    )


TUNER_BY_LEARNER = {
    "best_subset": tune_best_subset,
    "pca": tune_principal_components,
    "lasso": tune_lasso,
    "boosting": tune_boosting,
    "svm": tune_svm,
}
