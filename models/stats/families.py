"""GLM families. Binomial has the logit link, Poisson and gamma the log link, and Gaussian the identity."""

from typing import Literal

import numpy as np
from scipy.special import expit

type Family = Literal["gaussian", "binomial", "poisson", "gamma"]

# Keeps the mean positive and finite at iterates far from the mode.
MAX_LOG_MEAN = 20


def apply_inverse_link(family: Family, linear_predictor: np.ndarray) -> np.ndarray:
    if family == "gaussian":
        return linear_predictor
    if family == "binomial":
        return expit(linear_predictor)
    return np.exp(np.clip(linear_predictor, -MAX_LOG_MEAN, MAX_LOG_MEAN))


def compute_score(family: Family, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return the derivative of each row's log likelihood in its linear predictor, at a dispersion of 1."""
    return y / mean - 1 if family == "gamma" else y - mean


def compute_information(family: Family, mean: np.ndarray) -> np.ndarray:
    """Return each row's Fisher information about its linear predictor, at a dispersion of 1."""
    if family == "binomial":
        return mean * (1 - mean)
    return mean if family == "poisson" else np.ones(len(mean))
