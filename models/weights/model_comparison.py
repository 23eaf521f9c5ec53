"""Cross-validates the response propensity models on shared folds and scores their predictions."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from fieldcast.models.fieldwork.eligible_sample import WeightedLogit
from fieldcast.models.progress import ProgressCallback, ignore_progress
from fieldcast.models.stats.convergence import label_model
from fieldcast.models.weights.catalog import MODEL_LABELS
from fieldcast.models.weights.classifiers import CLASSIFIERS, Fold
from fieldcast.models.weights.encoding import EncodedPredictors, Predictor
from fieldcast.models.weights.penalised_logistic import assign_stratified_folds
from fieldcast.models.weights.results import ConfusionMatrix, ModelScore
from fieldcast.models.weights.sample import Cases

FOLD_COUNT = 5
NO_HOLDOUT = np.zeros(0, int)


def cross_validate_propensities(
    cases: Cases,
    variables: list[Predictor],
    models: Sequence[str],
    core_names: Sequence[str] = (),
    holdout_groups: Sequence[np.ndarray] = (),
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> dict[str, np.ndarray]:
    """Return out-of-fold response propensities by model name, each of shape (1 + holdout groups, case).

    Row 0 uses all variables; row i is predicted without the variables in `holdout_groups[i - 1]`.
    """
    from sklearn.exceptions import ConvergenceWarning

    fold_by_case = assign_stratified_folds(cases.responded, FOLD_COUNT, np.random.default_rng(seed))
    core_indices = np.flatnonzero([variable.name in core_names for variable in variables])
    propensities = {model: np.empty((len(holdout_groups) + 1, len(cases))) for model in models}
    for fold_index in range(FOLD_COUNT):
        predictors = EncodedPredictors.fit(variables, fold_by_case != fold_index)
        fold = Fold(
            predictors, cases.responded, cases.fitting_weight, [NO_HOLDOUT, *holdout_groups], core_indices, seed
        )
        for model_index, model in enumerate(models):
            progress(
                (fold_index + model_index / len(models)) / FOLD_COUNT,
                f"{MODEL_LABELS[model]}, fold {fold_index + 1} of {FOLD_COUNT}",
            )
            with (
                label_model(f"The response model “{MODEL_LABELS[model]}”"),
                # The logistic models report their own convergence, and the network's `max_iter` is an early stop.
                warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
            ):
                predictions = CLASSIFIERS[model](fold) if predictors.x.size else np.average(fold.y, weights=fold.weight)
            propensities[model][:, fold_by_case == fold_index] = np.reshape(
                predictions, (len(holdout_groups) + 1, -1) if predictors.x.size else ()
            )
    return propensities


def score_model(name: str, propensity: np.ndarray, cases: Cases) -> ModelScore:
    """Compute AUC, Brier score, calibration and the confusion matrix of out-of-fold propensities.

    Rates are weighted for phase two and unknown eligibility, but not by base weights. Counts are unweighted.
    """
    from sklearn.metrics import auc, roc_curve

    y, weight = cases.responded, cases.fitting_weight
    false_positive_rate, true_positive_rate, _ = roc_curve(y, propensity, sample_weight=weight)
    grid = np.linspace(0, 1, 51)
    bin_count = 10 if len(y) >= 2000 else 5
    bin_edges = np.quantile(propensity, np.arange(1, bin_count) / bin_count)
    bin_index = np.unique(np.searchsorted(bin_edges, propensity), return_inverse=True)[1]
    predicted, observed = (
        np.bincount(bin_index, weight * values) / np.bincount(bin_index, weight) for values in (propensity, y)
    )
    return ModelScore(
        name=name,
        label=MODEL_LABELS[name],
        auc=float(auc(false_positive_rate, true_positive_rate)),
        brier=float(np.average((propensity - y) ** 2, weights=weight)),
        calibration_slope=_compute_calibration_slope(propensity, y, weight),
        confusion=_compute_confusion_matrix(propensity > np.average(y, weights=weight), y, weight),
        roc=list(
            zip(grid.tolist(), np.interp(grid, false_positive_rate, true_positive_rate).round(4).tolist(), strict=True)
        ),
        calibration=list(zip(predicted.tolist(), observed.tolist(), strict=True)),
    )


@label_model("The calibration check of the response models")
def _compute_calibration_slope(propensity: np.ndarray, y: np.ndarray, weight: np.ndarray) -> float | None:
    """Return the slope of response on the predicted log odds, or None if the predictions are nearly constant."""
    log_odds = logit(propensity.clip(1e-4, 1 - 1e-4))
    if log_odds.std() < 0.01:
        return None
    z_score = (log_odds - log_odds.mean()) / log_odds.std()
    fitted = WeightedLogit.fit(np.column_stack([np.ones(len(y)), z_score]), y * 1.0, weight).fitted
    return float(np.mean(logit(fitted.clip(1e-12, 1 - 1e-12)) * z_score) / log_odds.std())


def _compute_confusion_matrix(predicted: np.ndarray, y: np.ndarray, weight: np.ndarray) -> ConfusionMatrix:
    def compute_accuracy(mask: np.ndarray | bool) -> float:
        return float(np.average(predicted == y, weights=weight * mask))

    sensitivity, specificity = compute_accuracy(y), compute_accuracy(~y)
    true_positives, false_negatives, false_positives, true_negatives = np.bincount(
        2 * ~y + ~predicted, minlength=4
    ).tolist()
    balanced_accuracy = (sensitivity + specificity) / 2
    return ConfusionMatrix(
        true_positives,
        false_negatives,
        false_positives,
        true_negatives,
        compute_accuracy(True),
        sensitivity,
        specificity,
        balanced_accuracy,
    )
