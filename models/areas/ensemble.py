"""autoMrP: five learners, combined by ensemble Bayesian model averaging."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from fieldcast.models.areas.learners import TUNER_BY_LEARNER, CellPredictor, build_area_folds
from fieldcast.models.areas.poststratification import Poststratifier
from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.progress import ProgressCallback, ignore_progress
from fieldcast.models.stats.convergence import label_model, report_convergence

MIN_AREAS, MIN_CLASS_SIZE = 5, 15


@dataclass(frozen=True)
class EnsembleMember:
    """One learner's area estimates, ensemble weight and tuned hyperparameters."""

    mean: np.ndarray
    """One value per area."""
    weight: float
    setting: str


@label_model("A part of the autoMrP ensemble")
def fit_auto_mrp(
    poststratifier: Poststratifier, rng: np.random.Generator, progress: ProgressCallback = ignore_progress
) -> dict[str, EnsembleMember]:
    """Tune the learners on two thirds of the respondents, weight them on the other third, and refit them on all."""
    data = poststratifier.data
    if (area_count := len(np.unique(data.respondents.area))) < MIN_AREAS:
        raise InsufficientDataError(
            f"autoMrP requires interviews in at least {MIN_AREAS} areas, and has them in {area_count}.",
            reason="too-few-areas",
        )
    if data.is_binary and (minority_count := min(data.answer.sum(), (1 - data.answer).sum())) < MIN_CLASS_SIZE:
        raise InsufficientDataError(
            f"autoMrP requires at least {MIN_CLASS_SIZE} answers of each value, and the rarer one has "
            f"{minority_count:.0f}.",
            reason="too-few-answers",
        )
    is_validation = np.zeros(len(data.respondents), bool)
    is_validation[np.lexsort((rng.random(len(is_validation)), data.respondents.area))[2::3]] = True
    training, validation = data.select_respondents(~is_validation), data.select_respondents(is_validation)
    folds, tuned_by_name = build_area_folds(training, rng), {}
    for index, (name, tune) in enumerate(TUNER_BY_LEARNER.items()):
        progress(index / len(TUNER_BY_LEARNER), f"Tuning learner {index + 1} of {len(TUNER_BY_LEARNER)}")
        tuned_by_name[name] = tune(training, folds)
    predictions = np.column_stack([learner.fit(training)(validation.respondents) for learner in tuned_by_name.values()])
    weights = fit_ensemble_weights(predictions, validation.answer, validation.weight, data.is_binary)
    return {
        name: EnsembleMember(
            _poststratify_predictions(poststratifier, learner.fit(data)), float(weight), learner.setting
        )
        for (name, learner), weight in zip(tuned_by_name.items(), weights, strict=True)
    }


def _poststratify_predictions(poststratifier: Poststratifier, predict: CellPredictor) -> np.ndarray:
    return poststratifier.compute_area_means(lambda cells: predict(cells)[:, None])[:, 0]


def fit_ensemble_weights(
    predictions: np.ndarray, answer: np.ndarray, weight: np.ndarray, is_binary: bool
) -> np.ndarray:
    """Return the maximum a posteriori mixture weights of `predictions`, of shape (row, learner), by EM.

    Each learner gets a pseudo-count of one row, so that noise does not decide between nearly identical learners.
    """
    errors, mixture = answer[:, None] - predictions, np.full(predictions.shape[1], 1 / predictions.shape[1])
    variance = float(np.average(errors**2 @ mixture, weights=weight))
    for _ in range(5000):
        log_likelihood = (
            np.log(np.maximum(1 - np.abs(errors), 1e-12)) if is_binary else -(errors**2) / (2 * max(variance, 1e-12))
        )
        responsibility = softmax(log_likelihood + np.log(mixture), axis=1) * weight[:, None]
        previous, mixture = mixture, (responsibility.sum(axis=0) + 1) / (weight.sum() + len(mixture))
        variance = float((responsibility * errors**2).sum() / weight.sum())
        if converged := np.abs(mixture - previous).max() < 1e-6:
            break
    report_convergence(converged)
    return mixture
