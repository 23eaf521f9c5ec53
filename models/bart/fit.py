"""Entry points for fitting random-intercept BART with Fieldcast's sampler."""

from numpy.typing import ArrayLike

from fieldcast.models.bart.training_data import convert_to_probit, prepare_training_data
from fieldcast.models.bart.types import BartFit, BartPrior, SamplerProgressCallback, Sampling


def fit_bart(
    x: ArrayLike,
    y: ArrayLike,
    x_new: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    groups_new: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    prior: BartPrior = BartPrior(),  # noqa: B008
    sampling: Sampling = Sampling(),  # noqa: B008
    seed: int = 0,
    progress: SamplerProgressCallback | None = None,
) -> BartFit:
    """Sample the posterior of `y = trees(x) + intercept[group] + noise`, and predict at `x_new`.

    `x` may contain NaN. Noise is normal with variance `sigma ** 2 / weight`. Rows of `x_new` with the same unseen
    group code share one intercept drawn from the prior. `progress` is called in the caller's thread with the
    completed fraction of the planned sweeps. The result is deterministic given `seed`.
    """
    # Imported lazily, so that importing the package does not load Numba.
    from fieldcast.models.bart.runner import ChainRunner

    data = prepare_training_data(x, y, x_new, groups, groups_new, weights, prior)
    return ChainRunner(data, prior, sampling, seed, progress).fit()


def fit_probit_bart(
    x: ArrayLike,
    y: ArrayLike,
    x_new: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    groups_new: ArrayLike | None = None,
    prior: BartPrior = BartPrior(),  # noqa: B008
    sampling: Sampling = Sampling(),  # noqa: B008
    seed: int = 0,
    progress: SamplerProgressCallback | None = None,
) -> BartFit:
    """Like `fit_bart`, for `P(y = 1) = Phi(trees(x) + intercept[group])` with y of 0 or 1.

    Results are on the latent scale, where sigma is 1: `scipy.special.ndtr(fit.mean)` gives draws of the
    probabilities. The prior's `sigma_df` and `sigma_quantile` are unused.
    """
    from fieldcast.models.bart.runner import ChainRunner

    data = convert_to_probit(prepare_training_data(x, y, x_new, groups, groups_new, None, prior), y, prior)
    return ChainRunner(data, prior, sampling, seed, progress).fit()
