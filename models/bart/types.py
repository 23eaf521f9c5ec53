"""Settings and result types of the BART engines."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

type SamplerProgressCallback = Callable[[float], None]


@dataclass(frozen=True)
class BartPrior:
    """The prior of Chipman, George and McCulloch (2010), plus a prior on the random intercepts' sd."""

    trees: int = 200
    k: float = 2.0  # Half the range of y is this many prior standard deviations of the sum of trees.
    sigma_df: float = 3.0
    sigma_quantile: float = 0.9  # Prior probability that sigma is below a linear regression's.
    base: float = 0.95  # A node at depth d splits with probability base / (1 + d) ** power.
    power: float = 2.0
    cuts: int = 100  # Maximum number of cut points per predictor, placed at its quantiles.
    intercept_scale: float = 1.0  # The intercepts' sd is half-normal with this many sds of y as scale.

    def __post_init__(self) -> None:
        for name in ("trees", "k", "sigma_df", "cuts", "intercept_scale"):
            if not 0 < getattr(self, name) < np.inf:
                raise ValueError(f"{name} must be positive and finite, got {getattr(self, name)}.")
        for name in ("sigma_quantile", "base"):
            if not 0 < getattr(self, name) < 1:
                raise ValueError(f"{name} must be strictly between 0 and 1, got {getattr(self, name)}.")
        if not 0 <= self.power < np.inf:
            raise ValueError(f"power must be non-negative and finite, got {self.power}.")


@dataclass(frozen=True)
class Target:
    """Convergence thresholds: a maximum R-hat and a minimum effective sample size.

    `quantities` maps draws of the mean, of shape (chain, draw, new row), to draws of the reported quantities, of
    shape (chain, draw, ...). By default every new row is checked.
    """

    quantities: Callable[[np.ndarray], np.ndarray] | None = None
    rhat: float = 1.05
    ess: float = 200.0
    doublings: int = 3  # Maximum number of times that the chain length after burn-in is doubled.


@dataclass(frozen=True)
class Sampling:
    """MCMC settings. Each chain runs `burn_in + draws * thin` sweeps, or more to reach `until`."""

    chains: int = 4
    burn_in: int = 200
    draws: int = 250
    thin: int = 1
    moves: int = 2  # Structure proposals per tree per sweep.
    until: Target | None = None
    threads: int | None = None  # Defaults to the CPU count. Does not affect the result.

    def __post_init__(self) -> None:
        for name, minimum in (("chains", 1), ("burn_in", 0), ("draws", 1), ("thin", 1), ("moves", 1)):
            if getattr(self, name) < minimum:
                raise ValueError(f"{name} must be at least {minimum}, got {getattr(self, name)}.")


@dataclass(frozen=True)
class Convergence:
    """The worst R-hat and effective sample size among the target's quantities."""

    rhat: float
    ess: float
    reached: bool


@dataclass(frozen=True)
class BartFit:
    """Posterior draws, in the units of y."""

    mean: np.ndarray  # (chain, draw, new row): trees plus intercept, without noise.
    sigma: np.ndarray  # (chain, draw): sd of the noise on a row of weight 1.
    intercept_sd: np.ndarray  # (chain, draw): zero without groups.
    intercepts: np.ndarray  # (chain, draw, group), in the order of `group_codes`.
    group_codes: np.ndarray  # The distinct training codes, ascending.
    fitted: np.ndarray  # (training row): posterior mean, intercept included.
    split_shares: np.ndarray  # (predictor): sums to 1, or to 0 if no tree ever split.
    sweeps: int  # Per chain, including burn-in.
    convergence: Convergence | None = None  # Present when `Sampling.until` was given.
