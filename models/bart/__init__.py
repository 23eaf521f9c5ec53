"""Bayesian additive regression trees with random intercepts. docs/methods/sampler.md describes the method."""

from fieldcast.models.bart.diagnostics import compute_ess, compute_rhat
from fieldcast.models.bart.fit import fit_bart, fit_probit_bart
from fieldcast.models.bart.types import BartFit, BartPrior, Convergence, Sampling, Target

__all__ = [
    "BartFit",
    "BartPrior",
    "Convergence",
    "Sampling",
    "Target",
    "compute_ess",
    "compute_rhat",
    "fit_bart",
    "fit_probit_bart",
]
